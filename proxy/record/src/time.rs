//! Times as values. Whoever has a clock makes them.

use std::fmt;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Microseconds since 1970 in UTC, within the years that print as four digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    const FIRST: i64 = -62_135_596_800_000_000;
    const LAST: i64 = 253_402_041_599_999_999;

    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(Self::FIRST, Self::LAST))
    }

    pub fn micros(self) -> i64 {
        self.0
    }

    pub fn plus_micros(self, micros: i64) -> Self {
        Self::from_micros(self.0.saturating_add(micros))
    }

    pub fn plus(self, length: Duration) -> Self {
        self.plus_micros(length.as_micros().try_into().unwrap_or(i64::MAX))
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(
            self.micros().saturating_sub(earlier.micros()).try_into().unwrap_or(0),
        )
    }

    pub fn minus(self, length: Duration) -> Self {
        self.plus_micros(-i64::try_from(length.as_micros()).unwrap_or(i64::MAX))
    }

    /// Reads RFC 3339 or a date. A time without an offset is UTC.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        text.as_bytes()
            .try_into()
            .ok()
            .and_then(Self::from_own_form)
            .or_else(|| Self::from_any_form(text))
    }

    /// A log has millions of these, and the general parser took a twentieth of the time to read one.
    #[inline]
    fn from_own_form(text: &[u8; 27]) -> Option<Self> {
        let fits = |(byte, model): (&u8, &u8)| {
            if *model == b'0' { byte.is_ascii_digit() } else { byte == model }
        };
        text.iter()
            .zip(b"0000-00-00T00:00:00.000000Z")
            .fold(true, |all, it| all & fits(it))
            .then_some(())?;
        let number = |from: usize, to: usize| {
            text[from..to].iter().fold(0, |sum, it| sum * 10 + i32::from(it - b'0'))
        };
        let [month, day, hour, minute, second] =
            [5, 8, 11, 14, 17].map(|at| number(at, at + 2) as i8);
        let civil = DateTime::new(
            number(0, 4) as i16,
            month,
            day,
            hour,
            minute,
            second,
            number(20, 26) * 1000,
        );
        Some(Self::from_micros(Offset::UTC.to_timestamp(civil.ok()?).ok()?.as_microsecond()))
    }

    fn from_any_form(text: &str) -> Option<Self> {
        let text = text.trim();
        let instant = text
            .parse::<jiff::Timestamp>()
            .or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
        instant.ok().map(|instant| Self::from_micros(instant.as_microsecond()))
    }

    /// Reads a Unix time, whose size tells seconds from milli-, micro- and nanoseconds.
    pub fn from_unix(number: f64) -> Self {
        let scale = match number.abs() {
            ..1e11 => 1e6,
            ..1e14 => 1e3,
            ..1e17 => 1.0,
            _ => 1e-3,
        };
        Self::from_micros((number * scale).round() as i64)
    }

    pub fn date(self) -> String {
        self.to_string()[..10].to_owned()
    }
}

impl serde::Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// `2026-03-02T12:00:00.000000Z`, which sorts as text.
impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.6}", jiff::Timestamp::from_microsecond(self.0).unwrap_or_default())
    }
}

/// One reading of two clocks: records show `wall`, and durations come from `steady`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub wall: Timestamp,
    /// Time since any fixed point. It never goes back.
    pub steady: Duration,
}

impl Moment {
    pub fn since(self, earlier: Moment) -> Duration {
        self.steady.saturating_sub(earlier.steady)
    }

    pub fn millis_since(self, earlier: Moment) -> f64 {
        self.since(earlier).as_micros() as f64 / 1000.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_reads_as_utc() {
        for text in [
            "2026-03-02T12:00:00Z",
            "2026-03-02 13:00:00+01:00",
            "2026-03-02T12:00",
            "2026-03-02T12:00:00.000000Z",
            " 2026-03-02 12:00:00 ",
        ] {
            assert_eq!(Timestamp::parse(text).unwrap().to_string(), "2026-03-02T12:00:00.000000Z");
        }
        assert_eq!(Timestamp::parse("2026-03-02").unwrap().date(), "2026-03-02");
        assert_eq!(
            Timestamp::parse("yesterday").or(Timestamp::parse("2026-02-30T12:00:00.000000Z")),
            None
        );
        assert_eq!(Timestamp::from_unix(1.5e9), Timestamp::from_unix(1.5e12));
    }

    #[test]
    fn extreme_times_still_print_with_four_digit_years() {
        assert_eq!(Timestamp::from_micros(i64::MIN).date(), "0001-01-01");
        assert!(Timestamp::from_micros(i64::MAX).date().starts_with("9999-12"));
        assert_eq!(Timestamp::from_micros(1).to_string(), "1970-01-01T00:00:00.000001Z");
    }
}

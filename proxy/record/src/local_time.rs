//! Times as a person reads them. They are in UTC until a command that prints text asks for more.

use std::sync::OnceLock;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use crate::Timestamp;

static ZONE: OnceLock<TimeZone> = OnceLock::new();

/// From now on, times in sentences are those of this machine's zone.
pub fn show_local_time() {
    ZONE.get_or_init(TimeZone::system);
}

impl Timestamp {
    fn zoned(self, zone: TimeZone) -> ZonedDateTime {
        jiff::Timestamp::from_microsecond(self.micros()).unwrap_or_default().to_zoned_datetime(zone)
    }

    fn shown(self) -> ZonedDateTime {
        self.zoned(ZONE.get().cloned().unwrap_or(TimeZone::UTC))
    }

    /// By a `strftime` pattern, with no zone.
    pub fn formatted(self, pattern: &str) -> String {
        self.shown().strftime(pattern).to_string()
    }

    /// `Z` or `+01:00`, with which a time can be pasted into `--since`.
    pub fn shown_offset(self) -> String {
        if self.shown().offset().is_zero() { "Z".into() } else { self.formatted("%:z") }
    }

    /// `09:12 today`, `09:12 yesterday` or `2026-03-02 09:12`.
    pub fn as_seen_from(self, now: Self) -> String {
        let (day, today) = (self.shown().date(), now.shown().date());
        self.formatted(match day {
            _ if day == today => "%H:%M today",
            _ if today.yesterday().is_ok_and(|it| it == day) => "%H:%M yesterday",
            _ => "%F %H:%M",
        })
    }

    /// The midnight at which its day began on this machine.
    pub fn start_of_local_day(self) -> Self {
        let start = self.zoned(TimeZone::system()).start_of_day();
        start.map_or(self, |time| Self::from_micros(time.timestamp().as_microsecond()))
    }
}

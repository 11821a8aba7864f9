//! Sizes and durations as people write them. Each error says what is allowed.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use parse_size::Config;

const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub fn bytes(text: &str) -> Result<usize, String> {
    // As for `dd`, 2G is 2 GiB, and 2GB is decimal.
    let is_decimal = text.trim_end().ends_with(['b', 'B']);
    let units = if is_decimal { Config::new().with_decimal() } else { Config::new().with_binary() };
    let size = units.parse_size(text.trim()).ok();
    let size = size.filter(|size| (1..=usize::MAX as u64 / 4).contains(size));
    size.map(|size| size as usize)
        .ok_or("expected a size above 0, such as 4096, 64KiB, 500MB or 2GiB".into())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let spelt_out = || {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(spelt_out).map(|duration| duration.min(TEN_YEARS));
    duration.ok_or("expected a time such as 500ms, 30s, 5m, 1h30m or 7d".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_people_write_them() {
        let sizes = ["4096", "64KiB", "5 MB", "1.5g", "2Mi"].map(|text| bytes(text).unwrap());
        assert_eq!(sizes, [4096, 65_536, 5_000_000, 3 << 29, 2 << 20]);
        let times = ["0.5", "500ms", "1h30m", "7d"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(times, [500, 500, 5_400_000, 604_800_000]);
        for wrong in ["", "-1", "5x", "NaN", "1e99"] {
            assert!(bytes(wrong).is_err() && duration(wrong).is_err(), "{wrong}");
        }
    }
}

//! Lengths of time in microseconds, for the sums on rows' times. Those are plain numbers, for speed.

use jiff::SignedDuration;

pub const SECOND: i64 = SignedDuration::from_secs(1).as_micros() as i64;
pub const MINUTE: i64 = SignedDuration::from_mins(1).as_micros() as i64;
pub const HOUR: i64 = SignedDuration::from_hours(1).as_micros() as i64;
pub const DAY: i64 = 24 * HOUR;

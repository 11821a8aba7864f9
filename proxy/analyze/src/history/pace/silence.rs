//! The time since a server's last call. It is cut into shorter intervals, so that a stop shows soon.

use std::ops::Range;

use mcpblame_record::micros::SECOND;

use super::grid::{LENGTHS, MEAN_CALLS};
use crate::dataset::{LeftOut, Row};

/// The pauses of this long before the silence show how long one may be.
const BEFORE: i64 = 3 * 3600 * SECOND;
const MAX_PIECES: i64 = 100;

/// In microseconds.
#[derive(Clone, Copy)]
pub(super) struct Silence {
    pub(super) start: i64,
    end: i64,
    longest_pause: i64,
}

impl Silence {
    /// `rows` are in the order of time.
    pub(super) fn until(end: i64, rows: &[Row], left_out: &LeftOut) -> Option<Self> {
        let start = rows.last()?.time.micros().filter(|last| *last < end)?;
        let of_rows = rows.iter().rev().filter_map(|row| row.time.micros());
        let mut times: Vec<_> = of_rows.take_while(|time| *time > start - BEFORE).collect();
        let counted = left_out.steps.range(start - BEFORE..).map(|(time, _)| *time);
        times.extend(
            counted.flat_map(|time| (time..time + left_out.step()).step_by(30 * SECOND as usize)),
        );
        times.sort_unstable();
        let longest_pause = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        Some(Self { start, end, longest_pause })
    }

    /// The starts of the pieces of an interval in which `usual_calls` are due. Each should have had enough.
    pub(super) fn pieces(
        self,
        interval: Range<i64>,
        usual_calls: f32,
    ) -> impl Iterator<Item = i64> {
        let whole = interval.end - interval.start;
        let enough = (whole as f32 * MEAN_CALLS as f32 / usual_calls) as i64;
        let least = (LENGTHS[0] * SECOND).max((self.end - self.start) / MAX_PIECES);
        let length = enough.max(least).max(self.longest_pause).min(whole);
        let (first, end) = (interval.start.max(self.start + 1), interval.end.min(self.end));
        (first..=end - length).step_by(length as usize)
    }
}

//! How many calls are usual in each interval. Where its guides differ it takes the lowest, so that a
//! night, a weekend or the end of a daily job is no drop.

use std::collections::VecDeque;

use mcpblame_record::micros::{DAY, SECOND};

use super::grid::Grid;
use crate::priors::{HOURLY_DECLINE, TRAFFIC_SHARE, WEEKEND_SHARE};
use crate::summary::typical::{median, percentile};

/// The recent level of traffic is measured over this many intervals.
const RECENT: usize = 12;
/// Another day's level is taken from this long around the same time.
const AROUND: i64 = 1800 * SECOND;

fn lower_quartile(counts: &[f32]) -> f32 {
    percentile(counts.iter().copied(), 25)
}

/// Whether the time is on a weekend, in UTC, that began hours after `start`.
fn is_new_weekend(time: i64, start: i64) -> bool {
    // The epoch was two days before a Saturday.
    let since_saturday = (time - 2 * DAY).rem_euclid(7 * DAY);
    since_saturday < 2 * DAY && time - since_saturday > start + DAY / 4
}

#[derive(Clone, Copy)]
pub(super) struct Usual {
    pub(super) calls: f32,
    /// Lower where the logs have no other day, since it may be getting night.
    pub(super) least: f32,
}

pub(super) fn of(counts: &[f32], grid: Grid) -> Vec<Usual> {
    let (reach, day) = ((AROUND / grid.length) as usize, (DAY / grid.length) as usize);
    let mean = |counts: &[f32]| counts.iter().sum::<f32>() / counts.len() as f32;
    let first_day = mean(&counts[..counts.len().min(day / 2)]);
    let hours = grid.length as f32 / (3600 * SECOND) as f32;
    let decline = |intervals: usize| HOURLY_DECLINE.powf(intervals as f32 * hours);
    // A drop must not become the level that it is held against, so these have the usual in its place.
    let mut levels = counts.to_vec();
    let mut recent: VecDeque<_> = counts.iter().copied().take(RECENT).collect();
    let mut of_late = median(recent.iter().copied());
    // With no other day, it is the level that two thirds of the time had, up to any drop at the end.
    let busy = percentile(counts.iter().copied(), 75).max(of_late);
    let is_busy = |stretch: &[f32]| lower_quartile(stretch) >= TRAFFIC_SHARE * busy;
    let end =
        counts.windows(RECENT / 2).rposition(is_busy).map_or(counts.len(), |at| at + RECENT / 2);
    let settled = percentile(counts[..end].iter().copied(), 33);
    let (mut low_intervals, mut all) = (0, Vec::new());
    for (at, &count) in counts.iter().enumerate() {
        let time = grid.start_of(at);
        let around = |then: usize, reach: usize| {
            &levels[then.saturating_sub(reach)..levels.len().min(then + reach + 1)]
        };
        let earlier =
            |days: usize| Some(lower_quartile(around(at.checked_sub(days * day)?, reach)));
        // At the start of the logs a later day will do, unless that is itself in a drop.
        let later = |days: usize| {
            let then = Some(at + days * day).filter(|then| *then < counts.len())?;
            (mean(around(then, day / 2)) >= TRAFFIC_SHARE * first_day)
                .then(|| lower_quartile(around(then, reach)))
        };
        // Normal traffic falls no faster than `HOURLY_DECLINE`.
        of_late = median(recent.iter().copied()).max(of_late * decline(1));
        let share = if is_new_weekend(time, grid.start) { WEEKEND_SHARE } else { 1.0 };
        let (calls, dusk) = match (earlier(7).or_else(|| later(7)), earlier(1).or_else(|| later(1)))
        {
            // Traffic that never rises in the morning has dropped too, if two other days agree.
            (Some(week), _) => {
                let second = earlier(14).or_else(|| Some(share * earlier(1)?));
                (week.min(second.unwrap_or(0.0).max(of_late)), 1.0)
            }
            (None, Some(day)) => (share * day.min(of_late), 1.0),
            (None, None) => (share * settled.min(of_late), decline(RECENT / 2 + low_intervals)),
        };
        let is_low =
            count < TRAFFIC_SHARE * calls * if low_intervals >= RECENT / 4 { 1.0 } else { dusk };
        if is_low {
            (levels[at], low_intervals) = (calls, low_intervals + 1);
        } else {
            recent.push_front(count);
            recent.truncate(RECENT);
            low_intervals = 0;
        }
        all.push(Usual { calls, least: calls * dusk });
    }
    all
}

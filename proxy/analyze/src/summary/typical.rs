//! How long each tool takes, and how much it returned when the logs begin.
//!
//! That only sets the lines past which a call is slow, large or small. Whether more calls cross one
//! than usual is then asked in the same way as for an error.

use mcpblame_record::Outcome;

use crate::dataset::{Dataset, Row, Source};
use crate::priors::SLOW_LINES;

/// The first quarter of a tool's calls is taken, within these bounds, so that a change that came
/// early does not pass for the usual.
const FIRST_CALLS: (usize, usize) = (5, 50);
/// After the first calls, about this many of all tools are taken for the percentiles.
const SPREAD_CALLS: usize = 100_000;

/// Medians. NaN where nothing is known, which no call is above or below.
#[derive(Clone, Copy)]
pub(crate) struct Typical {
    pub(crate) duration_ms: f32,
    pub(crate) bytes: f32,
    pub(crate) request_bytes: f32,
    pub(crate) is_handshake: bool,
    /// In milliseconds: one for each of `SLOW_LINES`.
    pub(crate) slow_lines: [f32; SLOW_LINES.len()],
}

pub(crate) fn median(values: impl Iterator<Item = f32>) -> f32 {
    percentile(values, 50)
}

pub(crate) fn percentile(values: impl Iterator<Item = f32>, percent: usize) -> f32 {
    let mut values: Vec<_> = values.filter(|value| !value.is_nan()).collect();
    match values.len() {
        0 => f32::NAN,
        count => *values.select_nth_unstable_by(count * percent / 100, f32::total_cmp).1,
    }
}

pub(crate) fn of_tools(
    data: &Dataset,
    tool_of_request: &[u32],
    tools: usize,
    on_trial: impl Fn(&Source) -> bool,
) -> Vec<Typical> {
    let (mut firsts, stride) =
        (vec![Vec::<&Row>::new(); tools], data.rows.len() / SPREAD_CALLS + 1);
    for (index, row) in
        data.rows.iter().enumerate().filter(|(_, row)| !row.is_session() && !row.failed)
    {
        let first = &mut firsts[tool_of_request[row.request as usize] as usize];
        if (first.len() < 4 * FIRST_CALLS.1 || index % stride == 0)
            && !on_trial(&data.sources[row.source])
            && data.endings[row.ending].outcome.is_none_or(|it| it == Outcome::Ok)
        {
            first.push(row);
        }
    }
    let typical = |rows: Vec<&Row>| {
        let first = || rows.iter().take((rows.len() / 4).clamp(FIRST_CALLS.0, FIRST_CALLS.1));
        let duration_ms = median(first().map(|row| row.duration_ms));
        let line = |(percent, factor, _): (usize, f32, _)| {
            let own = percentile(rows.iter().map(|row| row.duration_ms), percent);
            factor * if percent < 50 { own.min(duration_ms) } else { own }
        };
        Typical {
            duration_ms,
            slow_lines: SLOW_LINES.map(line),
            bytes: median(first().map(|row| row.response_bytes)),
            request_bytes: median(first().map(|row| row.request_bytes)),
            is_handshake: rows.first().is_some_and(|row| !data.requests[row.request].is_work),
        }
    };
    firsts.into_iter().map(typical).collect()
}

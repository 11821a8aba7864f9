//! How long each tool took, and how much it returned, when the logs begin.
//!
//! That only sets the line past which a call is slow, large or small. Whether more calls cross it
//! than usual is then asked in the same way as for an error.

use mcpblame_record::Outcome;

use crate::dataset::{Dataset, Row};

/// The first quarter of a tool's calls is taken, within these bounds, so that a change that came
/// early does not pass for the usual.
const FIRST_CALLS: (usize, usize) = (5, 50);

/// Load alone doubles a latency.
const SLOW_FACTOR: f32 = 3.0;
/// Less is not felt in an agent's turn. A start varies by more, with the caches of its launcher.
const MIN_DELAY_MS: f32 = 100.0;
const MIN_START_DELAY_MS: f32 = 2000.0;
/// A client that gives up sooner than both of these has changed its mind.
const HANG_FACTOR: f32 = 5.0;
const MIN_HANG_MS: f32 = 1000.0;
/// A release that adds `structuredContent` says everything twice, and does no harm.
const SIZE_FACTOR: f32 = 4.0;
/// About twice a reply's envelope.
const MIN_SIZE_CHANGE: f32 = 200.0;

/// Medians. NaN where nothing is known, which no call is above or below.
#[derive(Clone, Copy)]
pub(super) struct Typical {
    pub(super) duration_ms: f32,
    pub(super) bytes: f32,
    is_handshake: bool,
}

impl Typical {
    /// Six bits, with all that any symptom reads from a row's duration and size.
    #[inline]
    pub(super) fn traits(self, &Row { duration_ms, response_bytes, .. }: &Row) -> u8 {
        let traits = [
            duration_ms.is_nan(),
            self.is_slow(duration_ms),
            self.is_overdue(duration_ms),
            response_bytes.is_nan(),
            self.is_large(response_bytes),
            self.is_small(response_bytes),
        ];
        traits.into_iter().fold(0, |bits, it| bits << 1 | u8::from(it))
    }

    pub(super) fn is_slow(self, duration_ms: f32) -> bool {
        let min_delay = if self.is_handshake { MIN_START_DELAY_MS } else { MIN_DELAY_MS };
        duration_ms >= SLOW_FACTOR * self.duration_ms && duration_ms >= self.duration_ms + min_delay
    }

    pub(super) fn is_overdue(self, waited_ms: f32) -> bool {
        waited_ms >= (HANG_FACTOR * self.duration_ms).max(MIN_HANG_MS)
    }

    pub(super) fn is_large(self, bytes: f32) -> bool {
        is_far_above(bytes, self.bytes)
    }

    pub(super) fn is_small(self, bytes: f32) -> bool {
        is_far_above(self.bytes, bytes)
    }
}

fn is_far_above(large: f32, small: f32) -> bool {
    large >= SIZE_FACTOR * small && large >= small + MIN_SIZE_CHANGE
}

/// Whether two medians lie as far apart as a single call must from the usual.
pub(super) fn are_far_apart([a, b]: [f32; 2], is_duration: bool) -> bool {
    a.max(b) >= a.min(b) * if is_duration { SLOW_FACTOR } else { SIZE_FACTOR }
}

pub(super) fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<_> = values.filter(|it| !it.is_nan()).collect();
    match values.len() {
        0 => f32::NAN,
        count => *values.select_nth_unstable_by(count / 2, f32::total_cmp).1,
    }
}

pub(super) fn of_tools(
    data: &Dataset,
    tool_of_request: &[u32],
    tools: usize,
    is_usual: impl Fn(&Row) -> bool,
) -> Vec<Typical> {
    let mut firsts = vec![Vec::<&Row>::new(); tools];
    for row in data.rows.iter().filter(|row| !row.is_session() && !row.failed && is_usual(row)) {
        let first = &mut firsts[tool_of_request[row.request as usize] as usize];
        if first.len() < 4 * FIRST_CALLS.1
            && data.endings[row.ending].outcome.is_none_or(|it| it == Outcome::Ok)
        {
            first.push(row);
        }
    }
    let typical = |rows: Vec<&Row>| {
        let first = || rows.iter().take((rows.len() / 4).max(FIRST_CALLS.0));
        Typical {
            duration_ms: median(first().map(|row| row.duration_ms)),
            bytes: median(first().map(|row| row.response_bytes)),
            is_handshake: rows.first().is_some_and(|row| !data.requests[row.request].is_work),
        }
    };
    firsts.into_iter().map(typical).collect()
}

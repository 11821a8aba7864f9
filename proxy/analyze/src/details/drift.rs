//! Tells a latency that grew steadily from one that jumped, and whether a restart reset it.

use mcpblame_record::Timestamp;
use mcpblame_record::micros::MINUTE;

use crate::dataset::Row;
use crate::history::History;
use crate::search::Explanation;
use crate::search::terms::Term;
use crate::search::timing::CauseStatus;
use crate::summary::Call;
use crate::summary::typical::median;

/// From each third of the slow calls to the next.
const MIN_GROWTH: f32 = 1.1;
const MIN_CALLS: usize = 30;
/// Replicas are restarted one by one.
const RESTART_MICROS: i64 = 2 * MINUTE;

#[derive(Clone, Copy)]
pub(crate) struct Drift {
    /// Of the first third of its worst tool's calls, and of the last.
    pub(crate) medians: [f32; 2],
    pub(crate) restart: Option<Timestamp>,
    /// The new process is not yet as old as the slow one got.
    pub(crate) may_return: bool,
}

/// `durations` are those of the worst tool within the cause.
pub(super) fn find(
    history: &History<'_>,
    cause: &Explanation<'_>,
    durations: &[f32],
    last_hit: &Call,
) -> Option<Drift> {
    let is_timed = cause.symptom_trait.is_timed && cause.terms.iter().any(Term::is_window);
    let mut thirds = durations
        .chunks((is_timed && durations.len() >= MIN_CALLS).then_some(durations.len() / 3)?);
    let [first, second, third] =
        [(); 3].map(|()| median(thirds.next().into_iter().flatten().copied()));
    if second < MIN_GROWTH * first || third < MIN_GROWTH * second {
        return None;
    }
    let process = |row: &Row| {
        let source = &history.data.sources[row.source];
        (&source.instance, source.is_stdio.then_some(row.session))
    };
    let (rows, slow) = (&history.data.rows, process(&last_hit.row));
    let mut own = rows.iter().filter(|row| process(row) == slow).filter_map(|row| row.time.get());
    let (born, died, end) = (own.next()?, own.next_back()?, rows.last()?.time.get()?);
    let has_restarted = died < end
        && died <= last_hit.row.time.get()?.plus_micros(RESTART_MICROS)
        && cause.timing.status == CauseStatus::Ended;
    Some(Drift {
        medians: [first, third],
        restart: has_restarted.then_some(died),
        may_return: has_restarted && end.since(died) < died.since(born),
    })
}

//! Tells a build that answers beside others from one that took their place.

use mcpblame_record::Timestamp;

use super::axes::{Axis, Kind, Value};
use super::history::History;
use super::terms::Term;
use crate::dataset::{CompactTime, Span};

/// That a balancer would deal out so long a run by chance.
const UNLIKELY: f64 = 1e-3;

pub(super) struct Rollout<'a> {
    /// When the bad builds were answering.
    pub(super) seen: Span,
    pub(super) is_cutover: bool,
    /// Others went on after the bad ones had stopped.
    pub(super) has_ended: bool,
    /// The last other build to have come before them, and the first to come after.
    pub(super) before: Option<&'a Value>,
    pub(super) after: Option<&'a Value>,
    /// Other builds that answered while they did.
    pub(super) beside: usize,
}

impl<'a> Rollout<'a> {
    /// `None` unless the term names a release of the server or of a client.
    pub(super) fn new(history: &'a History, term: &Term, onset: Option<Timestamp>) -> Option<Self> {
        let axis = term
            .axis(history)
            .filter(|it| matches!(it.kind, Kind::Release | Kind::ClientRelease))?;
        let is_bad = |number: u32| term.values().contains(&number);
        let of_side =
            |bad| (0..).zip(&axis.values).filter(move |it| is_bad(it.0) == bad).map(|it| it.1);
        let mut seen = Span::covering(of_side(true).map(|it| it.seen));
        // A build that was replaced and came back is judged from its return.
        seen.0 = seen.0.map(|(first, last)| (first.max(CompactTime::new(onset)).min(last), last));
        let timed = || of_side(false).filter(|it| it.seen.0.is_some());
        let before =
            timed().filter(|it| it.seen.first() < seen.first()).max_by_key(|it| it.seen.first());
        let after =
            timed().filter(|it| it.seen.last() > seen.last()).min_by_key(|it| it.seen.first());
        let overlaps =
            |it: &&Value| it.seen.first() <= seen.last() && it.seen.last() >= seen.first();
        let (is_cutover, has_ended) =
            seen.0.map_or((false, false), |life| judge(history, axis, &is_bad, life));
        Some(Self {
            seen,
            is_cutover,
            has_ended,
            before,
            after,
            beside: of_side(false).filter(overlaps).count(),
        })
    }
}

/// Whether the bad builds had the traffic to themselves, and whether they have stopped.
fn judge(
    history: &History,
    axis: &Axis,
    is_bad: &dyn Fn(u32) -> bool,
    (first, last): (CompactTime, CompactTime),
) -> (bool, bool) {
    let mut sides = vec![None; history.data.sources.len()];
    for (number, value) in (0..).zip(&axis.values) {
        value.members.iter().for_each(|&source| sides[source as usize] = Some(is_bad(number)));
    }
    // One session stays on its build, so each counts once, where it is first met.
    let mut counted = vec![[false; 3]; history.units.count as usize];
    let (mut runs, mut others, mut afterwards) = (vec![0.0], 0.0, 0.0);
    for (row, &unit) in history.data.rows.iter().zip(&history.units.of_rows) {
        let Some(bad) = sides[row.source as usize].filter(|_| row.time >= first) else { continue };
        let group = if row.time > last { 2 } else { usize::from(bad) };
        let new = f64::from(!std::mem::replace(&mut counted[unit as usize][group], true));
        match (group, runs.last_mut()) {
            (2, _) => afterwards += new,
            (1, Some(run)) => *run += new,
            (_, run) => {
                others += new;
                let is_open = new > 0.0 && run.is_some_and(|it| *it > 0.0);
                runs.extend(is_open.then_some(0.0));
            }
        }
    }
    let own: f64 = runs.iter().sum();
    let has_ended = afterwards > 0.0
        && (others == 0.0 || (others / (own + others)).powf(afterwards) < UNLIKELY);
    let alone =
        if has_ended { runs.iter().copied().fold(0.0, f64::max) } else { runs[runs.len() - 1] };
    let chances = if has_ended { others } else { 1.0 };
    let share = (own - alone + 1.0) / (own - alone + others + 2.0);
    (others == 0.0 || (alone >= own / 10.0 && chances * share.powf(alone) < UNLIKELY), has_ended)
}

//! When a cause began, and whether it has ended.
//!
//! Both are claims that something was absent. It was, if so many calls went by without it that chance
//! would hardly do that at the rate that it had while it lasted.

use foldhash::HashSet;
use mcpblame_record::Timestamp;

use super::axes::{AxisKind, VERSION};
use super::sides::Sided;
use super::space::{Observation, Search};
use super::terms::{Comparison, Slice, Term};
use crate::dataset::Span;
use crate::priors::{BEGAN, ENDED};
use crate::rollout::{Rollout, gets_all_new_sessions};
use crate::summary::Call;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum CauseStatus {
    #[default]
    Ongoing,
    /// A later session went well, which is too little to say that it is over.
    Unclear,
    /// Another release runs, on which what it hit has not been tried.
    Untried,
    Ended,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    pub(crate) onset: Option<Timestamp>,
    /// The last call before the onset that went well.
    pub(crate) last_good: Option<Timestamp>,
    pub(crate) last_hit: Option<Timestamp>,
    pub(crate) status: CauseStatus,
    /// The logs begin with it, and what is better came later.
    pub(crate) came_first: bool,
    /// How the first build or replica in the slice was rolled out.
    pub(crate) rollout: Rollout,
}

impl Timing {
    pub(super) fn new(search: &Search<'_>, terms: &[Term], sided: &Sided<'_, '_>) -> Self {
        let sided = &sided.all[..];
        let is_own_hit = |(seen, is_inside): &(&Observation<'_>, bool)| *is_inside && seen.is_hit;
        let (Some(first), Some(last)) =
            (sided.iter().position(is_own_hit), sided.iter().rposition(is_own_hit))
        else {
            return Self::default();
        };
        let time = |at: usize| sided[at].0.call.row.time.get();
        // Each client on a laptop has an entry of its own, so one that works says nothing of another.
        let client = |call: &Call| search.client_of_sources[call.row.source as usize];
        let clients: HashSet<_> =
            sided.iter().filter(|it| is_own_hit(it)).map(|(seen, _)| client(seen.call)).collect();
        let is_theirs = |call: &Call| {
            !search.summary.names.is_of_one_machine
                || clients.contains(&None)
                || clients.contains(&client(call))
        };

        // The slice without its time window. Its rate during the trouble says how long a quiet
        // spell must be.
        let lasting = Slice::new(search, terms.iter().filter(|term| !term.is_window()));
        let own = |range: std::ops::Range<usize>| {
            let calls = sided[range].iter().map(|(seen, _)| *seen);
            calls.filter(|seen| lasting.has(&seen.call.row) && is_theirs(seen.call))
        };
        let counts = |range| {
            own(range).fold([0.0; 2], |mut sums, seen| {
                sums[usize::from(seen.is_hit)] += f64::from(seen.weight);
                sums
            })
        };
        let rate = own(first..last + 1).filter(|seen| seen.is_hit).count() as f64
            / (own(first..last + 1).count() + 1) as f64;
        let was_absent = |[misses, hits]: [f64; 2], limit: f64| {
            (1.0 - rate).powf(misses - hits) <= limit && 2.0 * hits <= rate * (hits + misses)
        };

        let mut timing = Self { last_hit: time(last), ..Self::default() };
        if let Some((rollout, onset)) = rollout(search, &terms[0], is_theirs) {
            (timing.rollout, timing.onset, timing.came_first) =
                (rollout, onset, rollout.came_first);
        }
        if terms.iter().any(Term::is_window) {
            // The test has shown that it was better at other times. This says whether some came before.
            let has_begun = was_absent(counts(0..first), BEGAN)
                || own(0..first).count() > own(last + 1..sided.len()).count();
            (timing.onset, timing.came_first) = (time(first).filter(|_| has_begun), !has_begun);
        }
        let good = sided.iter().rev().filter(|(seen, _)| !seen.is_hit);
        timing.last_good =
            good.filter_map(|it| it.0.call.row.time.get()).find(|it| Some(*it) < timing.onset);

        let is_true = |call: &Call| call.row.time <= search.summary.names.latest_true_time;
        let since = last + 1..sided.partition_point(|(seen, _)| is_true(seen.call)).max(last + 1);
        let is_later_session =
            |seen: &Observation<'_>| !seen.is_hit && seen.unit != sided[last].0.unit;
        // What comes and goes has not ended while it is only as quiet as it has been before.
        let lulls: Vec<_> = own(first..last + 1).map(|seen| seen.is_hit).collect();
        let longest_lull = lulls.split(|is_hit| *is_hit).map(<[_]>::len).max().unwrap_or(0);
        timing.status = if timing.rollout.has_left {
            after_leaving(search, terms, sided, is_theirs)
        } else if was_absent(counts(since.clone()), ENDED)
            && own(since.clone()).count() > longest_lull
        {
            CauseStatus::Ended
        } else if search.summary.names.is_of_one_machine && own(since).any(is_later_session) {
            CauseStatus::Unclear
        } else {
            CauseStatus::Ongoing
        };
        timing
    }
}

/// How the term's build or replica was rolled out, and when it arrived.
fn rollout(
    search: &Search<'_>,
    term: &Term,
    is_theirs: impl Fn(&Call) -> bool,
) -> Option<(Rollout, Option<Timestamp>)> {
    let axis = term.axis(search).filter(|axis| axis.is_deployed())?;
    let named = Term::Values {
        axis: term.axis_number().unwrap_or(VERSION),
        values: term.values().to_vec(),
    };
    let (comparison, mut seen) = (Comparison::new(search, &[named]), HashSet::default());
    let calls = search.calls.iter().filter(|call| is_theirs(call) && call.row.time.get().is_some());
    let sided = calls.filter_map(|call| Some((call, comparison.side(&call.row)?)));
    let latest = search.summary.names.latest_true_time;
    let sided = sided.filter(|(call, is_own)| *is_own || call.row.time <= latest);
    let (firsts, sides): (Vec<&Call>, Vec<bool>) =
        sided.clone().filter(|(call, side)| seen.insert((call.unit, *side))).unzip();
    let mut rollout = Rollout::new(&sides, search.summary.names.is_of_one_machine);
    let starts = sided.filter(|(call, _)| call.row.is_session()).map(|(_, side)| side);
    rollout.is_cutover |= gets_all_new_sessions(&Vec::from_iter(starts));
    // A side whose file has not come yet has neither left nor been replaced.
    let may_be_behind = |side: bool| {
        let mut own = firsts.iter().zip(&sides).filter(|(_, own)| **own == side);
        own.any(|(call, _)| search.summary.names.may_be_behind[call.row.source as usize])
    };
    rollout.has_left &= !may_be_behind(true);
    rollout.is_cutover &= rollout.has_left || !may_be_behind(false);
    // The sample may lack its very first call.
    let first_seen = Span::covering(term.values().iter().map(|&it| axis.values[it as usize].seen));
    let onset = |start: usize| match sides[..start].contains(&true) {
        true => firsts[start].row.time.get(),
        false => first_seen.first(),
    };
    Some((rollout, rollout.start.and_then(onset)))
}

/// On a laptop, the release that has taken its place must have been seen to work.
fn after_leaving(
    search: &Search<'_>,
    terms: &[Term],
    sided: &[(&Observation<'_>, bool)],
    is_theirs: impl Fn(&Call) -> bool,
) -> CauseStatus {
    let names = &search.summary.names;
    let running = search
        .calls
        .iter()
        .rfind(|call| is_theirs(call))
        .map(|call| &names.sources[call.row.source]);
    let has_worked = |(seen, _): &(&Observation<'_>, bool)| {
        !seen.is_hit
            && running
                .is_some_and(|source| source.is_same_release(&names.sources[seen.call.row.source]))
    };
    let is_upgrade = names.is_of_one_machine && terms[0].is(search, &AxisKind::Release);
    if is_upgrade && !sided.iter().any(has_worked) {
        CauseStatus::Untried
    } else {
        CauseStatus::Ended
    }
}

//! Puts calls on the two sides of a comparison, like against like, and counts their sessions for the test.

use foldhash::{HashMap, HashSet};
use mcpblame_record::Fault;

use super::space::{Observation, Search};
use super::terms::{Comparison, Term};
use crate::dataset::Row;
use crate::evidence::{Sides, Tally};
use crate::priors::CALLER_PRIOR_HITS;
use crate::ranking::most_common;
use crate::summary::Call;

#[derive(Clone)]
pub(crate) struct Sided<'s, 'a> {
    search: &'s Search<'a>,
    /// In the order of time, each with whether it is inside the slice.
    pub(super) all: Vec<(&'s Observation<'a>, bool)>,
    is_recurring: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) hits: f64,
    pub(super) calls: f64,
}

impl Counts {
    fn rate(self) -> f64 {
        self.hits / self.calls.max(1.0)
    }
}

/// Only the inside has to clear the margin, so that a small difference in latency is not blamed.
#[inline]
fn counts_as_hit(seen: &Observation<'_>, is_inside: bool, margin: Option<usize>) -> bool {
    margin.filter(|_| is_inside).map_or(seen.is_hit, |margin| seen.is_beyond[margin])
}

impl<'s, 'a> Sided<'s, 'a> {
    pub(super) fn new(
        search: &'s Search<'a>,
        observations: impl IntoIterator<Item = &'s Observation<'a>>,
        terms: &[Term],
    ) -> Self {
        let comparison = Comparison::new(search, terms);
        let is_recurring = terms.iter().any(|term| matches!(term, Term::Cycle(_)));
        Self { is_recurring, ..Self::by(search, observations, |call| comparison.side(&call.row)) }
    }

    pub(crate) fn by(
        search: &'s Search<'a>,
        observations: impl IntoIterator<Item = &'s Observation<'a>>,
        side: impl Fn(&Call) -> Option<bool>,
    ) -> Self {
        let all = observations.into_iter().filter_map(|seen| Some((seen, side(seen.call)?)));
        Self { search, all: all.collect(), is_recurring: false }
    }

    pub(super) fn side(&self, is_inside: bool) -> impl Iterator<Item = &'s Observation<'a>> {
        self.all.iter().filter(move |(_, side)| *side == is_inside).map(|(seen, _)| *seen)
    }

    /// The hits inside the slice.
    pub(super) fn hits(&self) -> impl Iterator<Item = &'a Call> {
        self.side(true).filter(|seen| seen.is_hit).map(|seen| seen.call)
    }

    /// For each tool: the outside, and the inside.
    pub(super) fn by_tool(&self) -> Vec<[Counts; 2]> {
        self.by_tool_beyond(None)
    }

    fn by_tool_beyond(&self, margin: Option<usize>) -> Vec<[Counts; 2]> {
        let mut tools = vec![[Counts::default(); 2]; self.search.summary.names.tools.len()];
        for (seen, is_inside) in &self.all {
            let own = &mut tools[seen.call.tool as usize][usize::from(*is_inside)];
            own.hits += f64::from(counts_as_hit(seen, *is_inside, margin));
            own.calls += 1.0;
        }
        tools
    }

    /// For each tool, whether the inside has clearly fewer hits than the outside's rate would give.
    pub(crate) fn are_better(&self) -> Vec<bool> {
        let is_better = |[outside, inside]: [Counts; 2]| {
            let expected = inside.calls * outside.rate();
            expected - inside.hits > 2.0 * expected.sqrt()
        };
        self.by_tool().into_iter().map(is_better).collect()
    }

    /// The worst first. The slice is known to be worse by now, so a further tool needs little evidence.
    /// It still has to be beyond the margin, as in the test.
    pub(super) fn tools_hit(&self) -> Vec<u32> {
        let has_hits_beyond = |&margin: &usize| self.side(true).any(|seen| seen.is_beyond[margin]);
        let tools = self.by_tool_beyond(Some(self.margin()).filter(has_hits_beyond));
        let tools = (0..).zip(tools).filter(|(_, [_, inside])| inside.hits > 0.0);
        let excess = |(tool, [outside, inside]): (u32, [Counts; 2])| {
            let expected = inside.calls * outside.rate();
            (tool, inside.hits - expected, inside.hits - expected > 2.0 * expected.sqrt())
        };
        let mut tools: Vec<_> = tools.map(excess).collect();
        tools.sort_by(|(_, one, _), (_, other, _)| other.total_cmp(one));
        let kept =
            tools.iter().enumerate().filter(|(rank, (.., is_clear))| *rank == 0 || *is_clear);
        kept.map(|(_, (tool, ..))| *tool).collect()
    }

    /// Keeps only the releases that have both hits inside the slice and calls outside it, so that a
    /// time, a replica or a caller is not blamed for what a release brought. If a hit names no
    /// release, all are kept.
    pub(super) fn keep_shared_releases(&mut self) {
        let release = |call: &Call| self.search.release_of_sources[call.row.source as usize];
        let Some(hit) = self.hits().map(release).collect::<Option<HashSet<_>>>() else { return };
        let outside: HashSet<_> = self.side(false).filter_map(|seen| release(seen.call)).collect();
        let shared = &hit & &outside;
        self.all.retain(|(seen, _)| release(seen.call).is_none_or(|own| shared.contains(&own)));
    }

    /// A tenant or a kind of request that only the inside has may just be heavier. So where one has most
    /// of the hits, the others must show it.
    pub(super) fn drop_new_work(&mut self) {
        for key in [|row: &Row| row.tenant, |row: &Row| row.request] {
            let hits = || self.side(true).filter(|seen| seen.is_beyond[0]);
            let Some((worst, count)) = most_common(hits().map(|seen| (key(&seen.call.row), 1)))
            else {
                return;
            };
            let is_it = |seen: &Observation<'_>| key(&seen.call.row) == worst;
            if 2 * count > hits().count() as u64
                && !self.side(false).any(is_it)
                && !self.side(true).all(is_it)
            {
                self.all.retain(|(seen, _)| !is_it(seen));
            }
        }
    }

    /// An agent's mistake says little of a server, however many sessions make it.
    ///
    /// A call that breaks the tool's schema counts only if such calls got through on the other side. Any
    /// other counts once, unless a call just like it has worked. Values are not stored, so calls are
    /// alike if they have the same arguments and the same size.
    pub(super) fn drop_mistakes(&mut self) {
        let names = &self.search.summary.names;
        let ending = |seen: &Observation<'_>| &names.endings[seen.call.row.ending];
        let call =
            |seen: &Observation<'_>| (seen.call.row.request, seen.call.row.request_bytes.to_bits());
        let got_through =
            self.side(false).filter(|seen| !seen.is_hit && ending(seen).breaks_input_schema());
        let forgiven: HashSet<_> = got_through.map(|seen| seen.call.row.request).collect();
        let good = self.all.iter().filter(|(seen, _)| !seen.is_hit);
        let (worked, mut made) =
            (HashSet::from_iter(good.map(|(seen, _)| call(seen))), HashSet::default());
        // Where the old schema is not known, the new one may be what has changed.
        let is_known =
            self.side(false).any(|seen| names.sources[seen.call.row.source].contract.is_some());
        self.all.retain(|(seen, is_inside)| match ending(seen) {
            _ if !seen.is_hit => true,
            own if own.breaks_input_schema() && is_known => {
                forgiven.contains(&seen.call.row.request)
            }
            own if own.fault != Some(Fault::Caller) || seen.call.row.request_bytes.is_nan() => true,
            _ => worked.contains(&call(seen)) || made.insert((call(seen), *is_inside)),
        });
    }

    /// Only the tools that both sides have, each at its own rate and each caller's.
    pub(crate) fn like_calls(&self) -> Sides {
        let tools = self.by_tool();
        self.tallied(|call| {
            let [outside, inside] = tools[call.tool as usize];
            (outside.calls > 0.0 && inside.calls > 0.0).then(|| outside.rate())
        })
    }

    /// Compares all calls at one common rate, for slices that are defined by their tools.
    pub(super) fn all_calls(&self) -> Sides {
        let hits = self.side(false).filter(|seen| seen.is_hit).count();
        let rate = hits as f64 / self.side(false).count().max(1) as f64;
        self.tallied(|_| Some(rate))
    }

    /// Which of `LATENCY_MARGINS` the inside gets.
    fn margin(&self) -> usize {
        let is_inside = |(_, is_inside): &(_, bool)| *is_inside;
        let ends = self.all.iter().position(is_inside).zip(self.all.iter().rposition(is_inside));
        let is_side_by_side =
            ends.is_some_and(|(first, last)| 2 * (last - first) > 3 * self.side(true).count());
        if self.is_recurring { 2 } else { usize::from(!is_side_by_side) }
    }

    /// Tallies both sides, leaving out the calls for which `usual_rate` gives none.
    fn tallied(&self, usual_rate: impl Fn(&Call) -> Option<f64>) -> Sides {
        let mut units = vec![[(0, 0); 2]; self.search.unit_count];
        // For each caller: the hits on the outside, and those expected on each side.
        let mut callers = HashMap::<_, [f64; 3]>::default();
        let margin = self.margin();
        for &(seen @ &Observation { call, unit, .. }, is_inside) in &self.all {
            let is_hit = counts_as_hit(seen, is_inside, Some(margin));
            let Some(expected) = usual_rate(call) else { continue };
            let (hits, calls) = &mut units[unit as usize][usize::from(is_inside)];
            (*hits, *calls) = (*hits + u32::from(is_hit), *calls + 1);
            if expected > 0.0 {
                let client = self.search.client_of_sources[call.row.source as usize];
                let own = callers.entry((call.row.tenant, client)).or_default();
                own[0] += f64::from(is_hit && !is_inside);
                own[1 + usize::from(is_inside)] += expected;
            }
        }
        let of_caller = |[hits, expected, inside]: [f64; 3]| {
            inside * (hits + CALLER_PRIOR_HITS) / (expected + CALLER_PRIOR_HITS)
        };
        let [outside, inside] =
            [0, 1].map(|side| Tally::from_iter(units.iter().map(|unit| unit[side])));
        let expected: f64 = callers.into_values().map(of_caller).sum();
        Sides { expected_rate: expected / inside.calls.max(1) as f64, inside, outside }
    }
}

//! Finds the slices of the calls in which a trait is worse than usual.
//!
//! `scan` proposes slices by a rough measure. `regression` and `standing` put them to the one test,
//! through `sides`. `rewording` and `work` take from the evidence what may have a harmless reason, and
//! `timing` says since when each holds and whether it goes on. The causes are taken in turn,
//! each among the calls that the earlier ones leave.

pub(crate) mod acceptance;
pub(crate) mod axes;
pub(crate) mod cycle;
mod question;
pub(crate) mod regression;
mod rewording;
pub(crate) mod ruled_out;
mod scan;
pub(crate) mod sides;
mod standing;
pub(crate) mod terms;
pub(crate) mod timing;
pub(crate) mod version_inference;
mod windows;
mod work;

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::dataset::place::Place;
use crate::history::Grain;
use crate::priors::{GATE, GATE_SIZE_FACTOR, GATE_UNITS, LATENCY_MARGINS, WATCH_OTHER};
use crate::summary::{Call, Summary, ToolLists};
use crate::traits::{Allowance, Trait};
use axes::{Axis, AxisKind, Family};
use terms::{Slice, Term};
use timing::{CauseStatus, Timing};

/// More than anyone would act on at once.
const MAX_CAUSES: usize = 5;
const MAX_LEADS: usize = 3;

pub(crate) struct Search<'a> {
    pub(crate) summary: &'a Summary<'a>,
    pub(crate) axes: Vec<Axis>,
    /// The axis of a build on trial. No other change is then looked for.
    trial: Option<usize>,
    /// The tools whose definitions came new with a release.
    redefined: Vec<u32>,
    /// For each source, the first that has the same build, or else the same version.
    release_of_sources: Vec<Option<u32>>,
    /// The same for its client's name.
    client_of_sources: Vec<Option<u32>>,
    /// For each request that is work, the first that has the same tool and arguments, whatever their values.
    kind_of_requests: Vec<Option<u32>>,
    margins: [Allowance; 3],
    /// The calls and the intervals that are asked about, and for each in turn the number of its unit.
    calls: &'a [Call],
    intervals: &'a [Call],
    units: Vec<u32>,
    unit_count: usize,
}

/// A call that a trait applies to.
#[derive(Clone, Copy)]
pub(crate) struct Observation<'a> {
    pub(crate) call: &'a Call,
    pub(crate) is_hit: bool,
    /// Whether it is a hit in spite of each of the margins.
    is_beyond: [bool; 3],
    unit: u32,
    /// Only for `scan`: a long session's calls weigh less, and each has a rate to be expected.
    weight: f32,
    expected: f32,
}

impl Observation<'_> {
    pub(crate) fn make_a_miss(&mut self) {
        (self.is_hit, self.is_beyond) = (false, [false; 3]);
    }
}

/// What a cause rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Its calls have the trait more often than the rest.
    Rates,
    /// A change of contract forbids the failing calls.
    Contract,
    /// The failures name no version, and this one answers other requests but not these.
    Absence,
    /// The failures name no version, and began and ended with this one.
    Timing,
}

/// A trait, and the slice in which it is worse. It may be a cause, or only a lead.
#[derive(Clone)]
pub(crate) struct Explanation<'a> {
    pub(crate) symptom_trait: Trait<'a>,
    /// The one that gives the verdict comes first.
    pub(crate) terms: Vec<Term>,
    /// Less all costs. And how far that is above the bar, which is negative for a lead.
    pub(crate) evidence: f64,
    pub(crate) strength: f64,
    /// How well it parts the hits from the rest, to choose among those that are proved.
    pub(crate) fit: f64,
    pub(crate) basis: Basis,
    /// Other terms that fit as well: other names for it, and callers or requests. The latter make it a lead.
    pub(crate) equals: Vec<Term>,
    pub(crate) rivals: Vec<Term>,
    /// Those that it hits, the worst first.
    pub(crate) tools: Vec<u32>,
    /// The pieces of evidence that it hits: mostly sessions.
    pub(crate) units: usize,
    pub(crate) timing: Timing,
    /// It has been there since the logs begin, so nothing got worse.
    pub(crate) is_standing: bool,
    /// It stands, and is about arguments that agents mostly mend within their session.
    pub(crate) is_got_past: bool,
}

impl Explanation<'_> {
    /// What has to be known of each call, to count it or its rivals.
    pub(crate) fn grain(&self, search: &Search<'_>) -> Grain {
        Term::grain_of(search, self.terms.iter().chain(&self.rivals)).max(self.symptom_trait.grain)
    }

    pub(crate) fn is_proved(&self) -> bool {
        self.strength >= 0.0
    }

    /// For `gate` and `watch`, which ask about a release from its very first calls on.
    pub(crate) fn stops_a_release(&self) -> bool {
        self.strength >= if self.units >= GATE_UNITS { GATE } else { WATCH_OTHER }
    }

    /// The lowest is told first: failures before milder things, a contract before rates, then the best fit.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let own = &self.symptom_trait;
        (own.symptom.mildness, !own.is_by_contract, -(self.fit * 1e3) as i64)
    }

    /// One trouble shows in several traits, such as its own error and all errors. The one that fits
    /// best names it, and the strongest says how sure it is.
    fn backed_by(&self, others: &[Self]) -> Self {
        let is_same_trouble = |other: &&Self| {
            other.symptom_trait.symptom.name == self.symptom_trait.symptom.name
                && (&other.terms, &other.tools) == (&self.terms, &self.tools)
                && self.is_proved()
        };
        let strengths = others.iter().filter(is_same_trouble).map(|other| other.strength);
        Self { strength: strengths.fold(self.strength, f64::max), ..self.clone() }
    }

    /// It is proved, or it would be but for a rival.
    fn is_decided(&self) -> bool {
        self.is_proved() || !self.rivals.is_empty()
    }

    pub(crate) fn family(&self, search: &Search<'_>) -> Family {
        self.terms[0].family(search)
    }

    pub(crate) fn is_inferred(&self) -> bool {
        matches!(self.basis, Basis::Absence | Basis::Timing)
    }
}

/// The calls that an explanation has taken.
pub(crate) struct Claim<'a> {
    slice: Slice,
    found: Explanation<'a>,
}

impl<'a> Claim<'a> {
    pub(crate) fn new(search: &Search<'_>, found: &Explanation<'a>) -> Self {
        let with_edges = |term: &Term| match term {
            Term::Cycle(cycle) => Term::Cycle(cycle.widened()),
            other => other.clone(),
        };
        let terms: Vec<_> = found.terms.iter().map(with_edges).collect();
        Self { slice: Slice::new(search, &terms), found: found.clone() }
    }

    /// Its good calls can still show another symptom, such as being slow.
    pub(crate) fn takes(&self, call: &Call, sought: &Trait<'_>) -> bool {
        let own = &self.found.symptom_trait;
        self.slice.has(&call.row)
            && self.found.tools.contains(&call.tool)
            && (own.symptom.name == sought.symptom.name
                || (own.is_hit(call) && sought.is_hit(call)))
    }
}

impl<'a> Search<'a> {
    pub(crate) fn new(summary: &'a Summary<'a>, tool_lists: &ToolLists<'_>) -> Self {
        Self {
            redefined: tool_lists.redefined(&summary.names),
            ..Self::among(summary, &summary.sample, &summary.intervals)
        }
    }

    /// Among `calls` alone. `sides` says of each source whether it is on trial.
    pub(crate) fn of_trial(
        summary: &'a Summary<'a>,
        calls: &'a [Call],
        sides: &[Option<bool>],
        latency_factor: f32,
    ) -> Self {
        let mut search = Self::among(summary, calls, &[]);
        let latency = (latency_factor, LATENCY_MARGINS[0].1);
        search.margins = [Allowance { latency, size: GATE_SIZE_FACTOR }; 3];
        search.trial = Some(search.axes.len());
        search.axes.push(Axis::of_trial(sides));
        search
    }

    fn among(summary: &'a Summary<'a>, calls: &'a [Call], intervals: &'a [Call]) -> Self {
        let mut numbers = HashMap::default();
        let number = |call: &Call| {
            let next = numbers.len() as u32;
            *numbers.entry(call.unit).or_insert(next)
        };
        let units = calls.iter().chain(intervals).map(number).collect();
        let (sources, requests) = (summary.names.sources.iter(), summary.names.requests.iter());
        Self {
            summary,
            axes: axes::all(summary),
            trial: None,
            redefined: Vec::new(),
            release_of_sources: firsts(
                sources.map(|(_, it)| it.build.as_ref().or(it.version.as_ref())),
            ),
            client_of_sources: firsts(
                summary.names.sources.iter().map(|(_, it)| it.client_name.as_ref()),
            ),
            kind_of_requests: firsts(
                requests.map(|(_, it)| it.is_work.then_some((it.name(), &it.arguments))),
            ),
            margins: LATENCY_MARGINS.map(|latency| Allowance { latency, size: 1.0 }),
            calls,
            intervals,
            units,
            unit_count: numbers.len(),
        }
    }

    pub(crate) fn counted_calls(&self) -> usize {
        self.calls.iter().filter(|call| call.row.is_counted()).count()
    }

    /// The index of the first row that it is about.
    pub(crate) fn first_row(&self) -> u32 {
        self.trial.and(self.calls.first()).map_or(0, |call| call.index)
    }

    /// The axis and the value of what changed last, if anything did.
    pub(crate) fn newest_release(&self) -> Option<(usize, u32)> {
        let axes = self.axes.iter().enumerate().rev();
        let releases =
            axes.filter(|(_, axis)| axis.kind == AxisKind::Release && axis.values.len() > 1);
        let newest = releases.filter_map(|(number, axis)| Some((number, axis.newest()?)));
        newest.max_by_key(|&(number, value)| self.axes[number].values[value as usize].seen.first())
    }

    /// A table with an item for each source, tenant, request and place.
    pub(crate) fn by_facet<T: Clone>(&self, fill: T) -> [Vec<T>; 4] {
        let names = &self.summary.names;
        [names.sources.len(), names.tenants.len(), names.requests.len(), Place::COUNT.into()]
            .map(|count| vec![fill.clone(); count])
    }

    /// Those of the terms that set apart a time or something deployed.
    fn changes(&self, terms: &[Term]) -> Vec<Term> {
        terms.iter().filter(|term| term.is_change(self)).cloned().collect()
    }

    fn tools_with_hits(&self, observations: &[Observation<'_>]) -> Vec<bool> {
        let mut has_hit = vec![false; self.summary.names.tools.len()];
        observations.iter().for_each(|seen| has_hit[seen.call.tool as usize] |= seen.is_hit);
        has_hit
    }

    /// The calls that the trait applies to, of the tools that ever have it. Each tool has its own rate.
    /// `None` if the period has no hit.
    fn observe(&self, sought: &Trait<'_>, claims: &[Claim<'_>]) -> Option<Vec<Observation<'a>>> {
        let mut all = self.observe_all_tools(sought, claims);
        all.iter().find(|seen| seen.is_beyond[0] && !seen.call.row.is_baseline)?;
        let has_hit = self.tools_with_hits(&all);
        all.retain(|seen| has_hit[seen.call.tool as usize]);
        Some(self.weighed(all, |call| call.tool as usize))
    }

    /// The period's calls of all tools, which are all expected to fare alike.
    fn observe_as_one(&self, sought: &Trait<'_>, claims: &[Claim<'_>]) -> Vec<Observation<'a>> {
        let mut all = self.observe_all_tools(sought, claims);
        let has_hit = self.tools_with_hits(&all);
        // Handshakes that never fail would only water the rates down.
        all.retain(|Observation { call, .. }| {
            !call.row.is_baseline && (call.row.is_counted() || has_hit[call.tool as usize])
        });
        self.weighed(all, |_| 0)
    }

    pub(crate) fn observe_all_tools(
        &self,
        sought: &Trait<'_>,
        claims: &[Claim<'_>],
    ) -> Vec<Observation<'a>> {
        let endings = self.summary.names.endings;
        let observe = |(call, &unit): (&'a Call, &u32)| {
            let is_hit =
                sought.shows(call).filter(|_| !(call.is_drawn_for_error && sought.is_general))?;
            let is_repeat = is_hit && endings[call.row.ending].is_identical_retry();
            let is_beyond = self.margins.map(|it| is_hit && sought.is_beyond(call, it));
            (!is_repeat && !claims.iter().any(|claim| claim.takes(call, sought))).then_some(
                Observation { call, is_hit, is_beyond, unit, weight: 1.0, expected: 0.0 },
            )
        };
        let (calls, units) = match sought.is_of_intervals {
            true => (self.intervals, &self.units[self.calls.len()..]),
            false => (self.calls, &self.units[..]),
        };
        calls.iter().zip(units).filter_map(observe).collect()
    }

    /// Each is expected to have the mean rate of its group.
    fn weighed(
        &self,
        mut all: Vec<Observation<'a>>,
        group_of: fn(&Call) -> usize,
    ) -> Vec<Observation<'a>> {
        let mut sizes = vec![0_u32; self.unit_count];
        all.iter().for_each(|seen| sizes[seen.unit as usize] += 1);
        let mut sums = vec![[0.0_f64; 2]; self.summary.names.tools.len()];
        for seen in &mut all {
            seen.weight = (sizes[seen.unit as usize] as f32).sqrt().recip();
            sums[group_of(seen.call)][usize::from(seen.is_hit)] += f64::from(seen.weight);
        }
        for seen in &mut all {
            let [misses, hits] = sums[group_of(seen.call)];
            seen.expected = (hits / (hits + misses)) as f32;
        }
        all
    }

    /// The causes, and the leads. Of each, the one that gives the verdict comes first.
    pub(crate) fn explain(&self, mut traits: Vec<Trait<'a>>) -> [Vec<Explanation<'a>>; 2] {
        let (mut claims, mut leads) = (Vec::new(), Vec::new());
        while claims.len() < MAX_CAUSES {
            let find = |sought: &Trait<'a>| regression::find(self, sought, &claims);
            leads = traits.par_iter().filter_map(find).collect();
            traits = leads.iter().map(|found| found.symptom_trait.clone()).collect();
            let decided = leads.iter().filter(|found| found.is_decided());
            let best = decided.min_by_key(|found| found.rank());
            let Some(best) = best else { break };
            claims.push(Claim::new(self, &best.backed_by(&leads)));
            leads.clear();
        }
        while let Some(found) = standing::find(self, &claims).filter(|_| claims.len() < MAX_CAUSES)
        {
            if !found.is_decided() {
                leads.push(found);
                break;
            }
            claims.push(Claim::new(self, &found));
        }
        let (mut causes, ties): (Vec<_>, Vec<_>) =
            claims.into_iter().map(|claim| claim.found).partition(Explanation::is_proved);
        // Sort ongoing causes by how grave and how recent they are, and ended ones by their end.
        causes.sort_by_key(|found| {
            let has_ended = found.timing.status == CauseStatus::Ended;
            let latest = if has_ended { found.timing.last_hit } else { None };
            (found.is_standing, has_ended, found.symptom_trait.symptom.mildness, Reverse(latest))
        });
        [causes, ties.into_iter().chain(strongest_leads(leads)).collect()]
    }
}

/// For each key, the index of the first that is equal to it.
fn firsts<K: Eq + Hash>(keys: impl Iterator<Item = Option<K>>) -> Vec<Option<u32>> {
    let mut known = HashMap::default();
    (0..).zip(keys).map(|(index, key)| Some(*known.entry(key?).or_insert(index))).collect()
}

/// What has ended needs no proof any more, and one trouble shows in several traits.
fn strongest_leads(mut leads: Vec<Explanation<'_>>) -> Vec<Explanation<'_>> {
    leads.retain(|lead| lead.timing.status != CauseStatus::Ended);
    leads.sort_by_key(|lead| (lead.is_standing, -(lead.strength * 1e3) as i64));
    let mut kept = Vec::<Explanation<'_>>::new();
    for lead in leads {
        let is_told = kept.iter().any(|told| told.tools.contains(&lead.tools[0]));
        kept.extend((!is_told && kept.len() < MAX_LEADS).then_some(lead));
    }
    kept
}

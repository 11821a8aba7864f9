//! A symptom's hits and controls, weighed so that any slice's evidence is a plain sum over them.
//!
//! Two things are weighed in. A session counts once, however many calls it made. And a hit is set
//! only against controls of its own tool and caller, which is what makes their usual rates drop out.

use std::ops::{Add, AddAssign, Sub};

use super::axes::Facet;
use super::history::History;
use super::observation::{Numbering, Observation};
use super::stats::Table;
use super::terms::{FACETS, Filter, Term, by_facet};

/// A caller with fewer sessions has no usual rate of its own.
const MIN_CALLER_UNITS: f32 = 10.0;
/// A field that more hits than this lack is missing because they failed.
const MAX_MISSING: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weight {
    pub(super) hits: f64,
    pub(super) controls: f64,
}

impl Weight {
    pub(super) fn all(self) -> f64 {
        self.hits + self.controls
    }

    /// A table's gain is never above Pearson's chi-squared, which takes no logarithm.
    #[inline(always)]
    pub(super) fn may_gain(self, total: Self, needed: f64) -> bool {
        let (all, inside) = (total.all(), self.all());
        let excess = self.hits * all - total.hits * inside;
        let margins = total.hits * total.controls * (inside * (all - inside)).max(0.0);
        all * excess * excess.abs() >= needed.max(0.0) * margins
    }

    #[inline]
    pub(super) fn against(self, total: Self) -> Table {
        let rest = total - self;
        Table {
            failed: self.hits,
            passed: self.controls,
            rest_failed: rest.hits,
            rest_passed: rest.controls,
        }
    }
}

impl From<&Observation> for Weight {
    fn from(it: &Observation) -> Self {
        // With no branch, since hits come at random.
        let hits = f64::from(it.weight * f32::from(it.is_hit));
        Self { hits, controls: f64::from(it.weight) - hits }
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { hits: self.hits + other.hits, controls: self.controls + other.controls }
    }
}

impl Sub for Weight {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { hits: self.hits - other.hits, controls: self.controls - other.controls }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Add::add)
    }
}

/// What counts as one piece of evidence.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    Sessions,
    /// Identical retries still count as none.
    Calls,
}

/// What a hit's controls must have in common with it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Matching {
    None,
    Tool,
    ToolAndCaller,
}

pub(super) struct Sample<'a> {
    pub(super) history: &'a History,
    pub(super) observations: Vec<Observation>,
    pub(super) total: Weight,
}

impl<'a> Sample<'a> {
    pub(super) fn new(
        history: &'a History,
        observations: impl IntoIterator<Item = Observation>,
        evidence: Evidence,
        matching: Matching,
    ) -> Self {
        let mut observations: Vec<_> = observations.into_iter().collect();
        match evidence {
            Evidence::Sessions => weigh_units(&mut observations),
            Evidence::Calls => observations.retain(|it| !(it.is_hit && it.is_retry)),
        }
        if matching != Matching::None {
            let groups = groups(history, &observations, matching);
            balance(&mut observations, &groups);
        }
        let total = observations.iter().map(Weight::from).sum();
        Self { history, observations, total }
    }

    pub(super) fn hits(&self) -> impl Iterator<Item = &Observation> + Clone {
        self.observations.iter().filter(|it| it.is_hit)
    }

    /// The weight of each number of each facet.
    pub(super) fn by_facet(&self) -> [Vec<Weight>; FACETS] {
        let mut tally = by_facet(self.history, Weight::default());
        for it in &self.observations {
            for (weights, number) in tally.iter_mut().zip(it.facets) {
                weights[number as usize] += it.into();
            }
        }
        tally
    }

    pub(super) fn weight(&self, filter: &Filter) -> Weight {
        let is_timed = filter.is_timed(self.history);
        let has = |it: &&Observation| match is_timed {
            true => filter.has(self.history, it.place),
            false => filter
                .allowed
                .iter()
                .zip(it.facets)
                .all(|(allowed, number)| allowed[number as usize]),
        };
        self.observations.iter().filter(has).map(Weight::from).sum()
    }

    pub(super) fn table(&self, terms: &[Term]) -> Table {
        let known = self.weight(&Filter::comparable(self.history, terms));
        self.weight(&Filter::new(self.history, terms)).against(known)
    }
}

/// A unit has at most one hit to give, spread over its calls, and one control.
fn weigh_units(observations: &mut [Observation]) {
    let units = observations.iter().map(|it| it.unit as usize + 1).max().unwrap_or(0);
    let mut counts = vec![(0.0_f32, 0.0_f32); units];
    for it in observations.iter() {
        let (calls, hits) = &mut counts[it.unit as usize];
        (*calls, *hits) = (*calls + 1.0, *hits + f32::from(it.is_hit));
    }
    // Any long session has some hit. It counts in full at twice the mean rate.
    let rates =
        || counts.iter().filter(|it| it.0 > 0.0).map(|(calls, hits)| f64::from(hits / calls));
    let full_rate =
        (2.0 * rates().sum::<f64>() / rates().count() as f64).min(rates().fold(0.0, f64::max));
    for it in observations {
        let (calls, hits) = counts[it.unit as usize];
        it.weight = 1.0 / if it.is_hit { hits.max(calls * full_rate as f32) } else { calls };
    }
}

/// For each observation, the number of those that it may be compared with.
fn groups(history: &History, observations: &[Observation], matching: Matching) -> Vec<u32> {
    let tools = observations.iter().map(|it| it.tool(history));
    if matching != Matching::ToolAndCaller {
        return tools.collect();
    }
    let no_tenant = history.data.tenants.find(&None);
    let tenant = |it: &Observation| {
        Some(it.facets[Facet::Tenant as usize]).filter(|it| Some(*it) != no_tenant)
    };
    let client = |it: &Observation| history.clients[it.facets[Facet::Source as usize] as usize];
    let (mut hits, mut missing) = (0, [0; 2]);
    for it in observations {
        hits += u32::from(it.is_hit);
        missing[0] += u32::from(it.is_hit & tenant(it).is_none());
        missing[1] += u32::from(it.is_hit & client(it).is_none());
    }
    let is_used = missing.map(|it| f64::from(it) <= MAX_MISSING * f64::from(hits));
    let (mut callers, mut sizes) = (Numbering::default(), Vec::new());
    let caller_of = |it: &Observation| {
        let [tenant, client] =
            [tenant(it).filter(|_| is_used[0]), client(it).filter(|_| is_used[1])];
        let caller = callers.number_pair(tenant.unwrap_or(u32::MAX), client.unwrap_or(u32::MAX));
        sizes.extend((caller as usize == sizes.len()).then_some(0.0));
        sizes[caller as usize] += it.weight;
        caller
    };
    let callers: Vec<_> = observations.iter().map(caller_of).collect();
    // Only callers with a rate of their own need a number for each tool.
    let (mut groups, shared) = (Numbering::default(), history.tools.names.len() as u32);
    let group = |(tool, caller): (u32, u32)| match sizes[caller as usize] >= MIN_CALLER_UNITS {
        true => shared + groups.number_pair(tool, caller),
        false => tool,
    };
    tools.zip(callers).map(group).collect()
}

/// Gives each group the same part of the controls as it has of the hits. One that has only hits,
/// or only controls, says nothing of any slice, and drops out.
fn balance(observations: &mut Vec<Observation>, groups: &[u32]) {
    let mut totals = vec![Weight::default(); groups.iter().max().map_or(0, |it| *it as usize + 1)];
    observations.iter().zip(groups).for_each(|(it, &group)| totals[group as usize] += it.into());
    let factors = |it: &Weight| {
        let shared = it.hits.min(it.controls);
        if shared > 0.0 { [shared / it.controls, shared / it.hits] } else { [0.0; 2] }
    };
    // No hit may count as more than one. The controls count as Kish's effective number.
    let hit_scale = 1.0 / totals.iter().map(|it| factors(it)[1]).fold(0.0, f64::max);
    let moment =
        |power| totals.iter().map(|it| it.controls * factors(it)[0].powi(power)).sum::<f64>();
    let scales = [moment(1) / moment(2), hit_scale];
    let scaled: Vec<_> = totals
        .iter()
        .map(|it| [0, 1].map(|side| (factors(it)[side] * scales[side]) as f32))
        .collect();
    for (it, &group) in observations.iter_mut().zip(groups) {
        it.weight *= scaled[group as usize][usize::from(it.is_hit)];
    }
    observations.retain(|it| it.weight > 0.0);
}

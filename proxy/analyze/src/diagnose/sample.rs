//! A symptom's hits and controls, weighed so that any slice's evidence is a plain sum over them.
//!
//! Two things are weighed in. A session counts once, however many calls it made. And a hit is set
//! only against controls of its own tool and caller, which is what makes their usual rates drop out.

use std::ops::{Add, AddAssign, Sub};

use foldhash::HashMap;
use mcpblame_record::Flag;
use rayon::prelude::*;

use super::axes::Facet;
use super::cycle::minute_of;
use super::history::History;
use super::remainder::{Remainder, STRETCH_ROWS};
use super::stats::Table;
use super::symptom::Symptom;
use super::terms::{Comparison, FACETS, Filter, Term, by_facet, facets_of};

/// More hits or controls than this add nothing but time. Odds ratios do not change with thinning.
const MAX_OBSERVATIONS: usize = 100_000;
/// A caller with fewer sessions has no usual rate of its own.
const MIN_CALLER_UNITS: f32 = 10.0;
/// A field that more hits than this lack is missing because they failed.
const MAX_MISSING: f64 = 0.1;

/// It has a copy of what a search reads, because the rows lie far apart in memory.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub(super) place: u32,
    pub(super) is_hit: bool,
    /// Of the day.
    pub(super) minute: u16,
    is_retry: bool,
    facets: [u32; FACETS],
    /// Numbered among those that were observed together.
    unit: u32,
    weight: f32,
}

impl Observation {
    #[inline]
    pub(super) fn tool(&self, history: &History) -> u32 {
        history.tools.of_request[self.facets[Facet::Request as usize] as usize]
    }
}

/// The hits and controls among the rows that the filter has, in order.
pub(super) fn observe(
    remainder: &Remainder<'_>,
    symptom: &Symptom,
    filter: &Filter,
    matching: Matching,
) -> Vec<Observation> {
    let history = remainder.history;
    let mut counts = vec![[0_usize; 2]; history.tools.names.len()];
    let all = Comparison { inside: filter.clone(), both: filter.clone() };
    for (place, [_, count]) in remainder.sides(all) {
        if let Some(is_hit) = symptom.shows(history, place) {
            counts[history.tool(place) as usize][usize::from(is_hit)] += count as usize;
        }
    }
    let is_compared = |counts: &[usize; 2]| counts[1] > 0 || matching == Matching::None;
    let [controls, hits] = [0, 1]
        .map(|side| counts.iter().filter(|it| is_compared(it)).map(|it| it[side]).sum::<usize>());
    if hits == 0 {
        return Vec::new();
    }
    let kept = [controls, hits].map(|count| u32::MAX / (count / MAX_OBSERVATIONS + 1) as u32);
    // A row is drawn if its unit's lot is below its batch's limit. One comparison passes over most rows.
    let judge = |place| {
        let row = history.row(place);
        let is_wanted = filter.may_have(row) && is_compared(&counts[history.tool(place) as usize]);
        let is_hit = symptom.shows(history, place).filter(|_| is_wanted)?;
        let is_retry = history.data.endings[row.ending].has(Flag::IdenticalRetry);
        Some((u64::from(kept[usize::from(is_hit)]) + 1, (is_hit, is_retry)))
    };
    let (limits, answers): (Vec<_>, Vec<_>) =
        history.batches.all.iter().map(|it| judge(it.place).unwrap_or_default()).unzip();
    let is_whole = !filter.splits_batches(history);
    let draw = |(stretch, (batches, units)): (usize, (&[u32], &[u32]))| {
        let mut drawn = Vec::new();
        for ((&batch, &unit), place) in
            batches.iter().zip(units).zip((stretch * STRETCH_ROWS) as u32..)
        {
            let is_drawn = u64::from(unit.wrapping_mul(0x9E37_79B9)) < limits[batch as usize];
            if is_drawn && remainder.has(place) && (is_whole || filter.has(history, place)) {
                drawn.push(place);
            }
        }
        drawn
    };
    let stretches =
        [&history.batches.of_rows, &history.units.of_rows].map(|it| it.par_chunks(STRETCH_ROWS));
    let [batches, units] = stretches;
    let places = batches.zip(units).enumerate().map(draw).collect::<Vec<_>>().concat();
    let observation = |&place: &u32| {
        let (row, (is_hit, is_retry)) = (history.row(place), answers[history.batch(place)]);
        Observation {
            place,
            is_hit,
            minute: minute_of(row.time.micros().unwrap_or_default()) as u16,
            is_retry,
            facets: facets_of(row).map(|it| it as u32),
            unit: history.unit(place),
            weight: 1.0,
        }
    };
    let mut observations: Vec<_> =
        places.par_iter().with_min_len(STRETCH_ROWS / 8).map(observation).collect();
    let (mut units, mut last) = (Numbering::default(), None);
    for it in &mut observations {
        let known = last.filter(|(unit, _)| *unit == it.unit);
        it.unit = last.insert(known.unwrap_or_else(|| (it.unit, units.of(it.unit.into())))).1;
    }
    observations
}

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

/// Gives each key the number of the different ones that came before it.
#[derive(Default)]
struct Numbering(HashMap<u64, u32>);

impl Numbering {
    #[inline]
    fn of(&mut self, key: u64) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(key).or_insert(next)
    }

    #[inline]
    fn of_pair(&mut self, first: u32, second: u32) -> u32 {
        self.of(u64::from(first) << 32 | u64::from(second))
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
        let caller = callers.of_pair(tenant.unwrap_or(u32::MAX), client.unwrap_or(u32::MAX));
        sizes.extend((caller as usize == sizes.len()).then_some(0.0));
        sizes[caller as usize] += it.weight;
        caller
    };
    let callers: Vec<_> = observations.iter().map(caller_of).collect();
    // Only callers with a rate of their own need a number for each tool.
    let (mut groups, shared) = (Numbering::default(), history.tools.names.len() as u32);
    let group = |(tool, caller): (u32, u32)| match sizes[caller as usize] >= MIN_CALLER_UNITS {
        true => shared + groups.of_pair(tool, caller),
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

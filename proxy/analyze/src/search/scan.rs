//! Proposes the slices in which a trait's hits stand out, with up to three terms.
//!
//! This is only a rough measure, quick enough for thousands of slices. It decides nothing. Each slice
//! has a cost, which is about the logarithm of how many like it there were to choose from.

use super::axes::{Axis, AxisKind, CLIENT, ON_TRIAL, TOOL};
use super::space::{Observation, Search};
use super::terms::{Slice, Term, facets_of};
use super::weight::{Offer, Weight};
use super::{version_inference, windows};
use crate::priors::{OTHER_AXIS_COST, PLACE_COST, SAME_HITS, SET_COST, TIE};
use crate::ranking::ranked;
use crate::traits::Trait;
use crate::wording::has_word;

/// How many slices of one term, and of two, are given a further one.
const BEAM: [usize; 2] = [8, 3];
const VALUES_OF_AN_AXIS: usize = 3;
/// Trouble in one tool drowns among all calls, so each of these is also searched alone.
const MAX_TOOLS: usize = 12;
const MAX_MEMBERS: usize = 500;

#[derive(Clone, Default)]
pub(super) struct Candidate {
    pub(super) terms: Vec<Term>,
    pub(super) weight: Weight,
    pub(super) gain: f64,
    pub(super) cost: f64,
}

impl Candidate {
    pub(super) fn fits_as_well_as(&self, gain: f64) -> bool {
        self.gain >= (gain - TIE).max(SAME_HITS * gain)
    }

    /// The best first. Rounded, so that the order of summing cannot choose between equals.
    fn rank(&self) -> i64 {
        ((self.cost - self.gain) * 1e3).round() as i64
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scan<'s, 'a> {
    pub(super) search: &'s Search<'a>,
    pub(super) sought: &'s Trait<'a>,
    pub(super) observations: &'s [Observation<'a>],
    /// Whether builds, replicas and times are among the terms.
    pub(super) seeks_changes: bool,
}

impl Scan<'_, '_> {
    /// The best first.
    pub(super) fn candidates(&self) -> Vec<Candidate> {
        let total = Weight::sum(self.observations);
        let mut all = self.extensions(&Candidate::default(), total);
        let mut latest = 0..all.len();
        for (round, width) in BEAM.into_iter().enumerate() {
            all[latest.clone()].sort_by_key(|candidate| {
                ((candidate.cost / 2.0 - candidate.gain) * 1e3).round() as i64
            });
            let mut parents: Vec<_> = all[latest].iter().take(width).cloned().collect();
            parents.extend(self.tools().filter(|_| round == 0));
            let known = all.len();
            for new in parents.iter().flat_map(|parent| self.extensions(parent, total)) {
                let is_it = |old: &Candidate| old.terms.iter().all(|it| new.terms.contains(it));
                all.extend((!all[known..].iter().any(is_it)).then_some(new));
            }
            latest = known..all.len();
        }
        all.sort_by_key(Candidate::rank);
        all
    }

    /// The candidates that have a single term.
    pub(super) fn single_terms(&self) -> Vec<Candidate> {
        self.extensions(&Candidate::default(), Weight::sum(self.observations))
    }

    /// A tool is expected to have its own rate, so it never stands out alone.
    fn tools(&self) -> impl Iterator<Item = Candidate> {
        let (names, axis) = (&self.search.summary.names, &self.search.axes[TOOL]);
        let hits = self.observations.iter().filter(|seen| seen.is_hit && self.seeks_changes);
        let tools = ranked(hits.map(|seen| (seen.call.tool, 1)));
        let (count, cost) = (if tools.len() > 1 { MAX_TOOLS } else { 0 }, tool_cost(tools.len()));
        tools.into_iter().take(count).filter_map(move |(tool, _)| {
            let term = Term::one(TOOL, axis.find(names.tools[tool].as_ref()?)?);
            Some(Candidate { terms: vec![term], cost, ..Candidate::default() })
        })
    }

    fn extensions(&self, parent: &Candidate, total: Weight) -> Vec<Candidate> {
        let (search, slice) = (self.search, Slice::new(self.search, &parent.terms));
        let inside: Vec<_> =
            self.observations.iter().filter(|seen| slice.has(&seen.call.row)).copied().collect();
        let axes =
            search.axes.iter().enumerate().filter(|(number, _)| self.may_add(parent, *number));
        let weights = weights_of_values(search, &inside);
        let axes = axes.map(|(number, axis)| (number, weights(axis)));
        let axes: Vec<_> = axes.filter(|(_, own)| own.iter().any(|it| it.hits > 0.0)).collect();
        let arguments =
            axes.iter().filter(|(number, _)| search.axes[*number].is_argument()).count();

        let mut offers = Vec::new();
        for (number, weights) in &axes {
            offers.extend(self.along(*number, weights, total, arguments));
        }
        let has_time = parent.terms.iter().any(|term| !matches!(term, Term::Values { .. }));
        if self.seeks_changes && search.trial.is_none() && !has_time {
            offers.extend(windows::offers(&inside, total, self.sought.prior.time_cost));
            let inferred =
                (!self.sought.is_of_intervals).then(|| version_inference::offers(search, &inside));
            offers.extend(inferred.into_iter().flatten());
        }
        let extended = |(term, weight, cost): Offer| Candidate {
            terms: [&parent.terms[..], &[term]].concat(),
            gain: weight.gain(total),
            cost: parent.cost + cost,
            weight,
        };
        offers.into_iter().map(extended).filter(|new| new.gain > parent.gain + 1e-3).collect()
    }

    fn may_add(&self, parent: &Candidate, number: usize) -> bool {
        let (search, axis) = (self.search, &self.search.axes[number]);
        let is_taken = |term: &Term| {
            term.axis_number() == Some(number)
                || (axis.kind == AxisKind::Release && term.is(search, &AxisKind::Release))
        };
        let is_sought = match axis.kind {
            _ if self.sought.is_of_intervals => number == CLIENT,
            // On the best of days, calls are slower side by side, and results differ late in a task.
            AxisKind::Place(_) => {
                self.seeks_changes && search.trial.is_none() && self.sought.symptom.mildness == 0
            }
            _ if axis.is_deployed() => {
                self.seeks_changes && search.trial.is_none_or(|it| it == number)
            }
            // It follows from the releases of both peers, so it is blamed only if neither is.
            AxisKind::Protocol => !self.seeks_changes && parent.terms.is_empty(),
            _ => true,
        };
        is_sought && axis.values.len() > 1 && !parent.terms.iter().any(is_taken)
    }

    /// The best values of an axis, and its best set of values. `arguments` is how many such axes there are.
    fn along(
        &self,
        number: usize,
        weights: &[Weight],
        total: Weight,
        arguments: usize,
    ) -> Vec<Offer> {
        let axis = &self.search.axes[number];
        if matches!(axis.kind, AxisKind::Place(_)) {
            return upper_steps(number, weights, total).into_iter().collect();
        }
        let count = weights.iter().filter(|weight| weight.calls > 0.0).count();
        let of_one = (count as f64).ln();
        let cost = |value: u32| match &axis.kind {
            _ if self.search.trial == Some(number) => 0.0,
            // What changed last is the first suspect. Of a release's names, people know the first best.
            AxisKind::Release => {
                0.01 * number as f64 + if axis.newest() == Some(value) { 0.0 } else { 1.0 + of_one }
            }
            AxisKind::Tool => tool_cost(count),
            AxisKind::Argument { name, .. } if self.is_named_by_error(name) => 0.0,
            _ if axis.is_argument() => OTHER_AXIS_COST + tool_cost(count * arguments) + 0.01,
            AxisKind::Protocol => 3.0 * OTHER_AXIS_COST + of_one,
            _ => OTHER_AXIS_COST + of_one,
        };
        // Compare a value with the axis's other values, and not with all calls, which may be far
        // better than any.
        let whole = Weight::sum(weights.iter().copied());
        let is_raised =
            |own: &Weight| own.hits * whole.expected > 1.001 * own.expected * whole.hits;
        let mut raised: Vec<_> = (0..)
            .zip(weights)
            .filter(|(_, own)| is_raised(own) || (count == 1 && own.hits > 0.0))
            .collect();
        raised.retain(|(value, _)| {
            self.search.trial != Some(number) || axis.find(ON_TRIAL) == Some(*value)
        });
        raised.sort_by_cached_key(|(_, weight)| (-weight.gain(total) * 1e3) as i64);
        let best = raised.iter().take(VALUES_OF_AN_AXIS);
        let mut offers: Vec<_> =
            best.map(|&(it, weight)| (Term::one(number, it), *weight, cost(it))).collect();

        let set = |values: Vec<u32>, cost: f64| {
            let weight = Weight::sum(values.iter().map(|&value| weights[value as usize]));
            (Term::Values { axis: number, values }, weight, cost)
        };
        if matches!(axis.kind, AxisKind::Argument { .. }) {
            let types = (0..).zip(&axis.values).filter(|(_, value)| value.text.is_some());
            let types: Vec<_> = types.map(|(value, _)| value).collect();
            offers.extend((types.len() > 1).then(|| set(types, cost(0) - 0.01)));
        } else if let Some(&(first, &weight)) = raised.first() {
            let (mut sum, mut price, mut best) = (weight, cost(first), (f64::MIN, 0, 0.0));
            for (size, (_, weight)) in (2..).zip(&raised[1..]).take(MAX_MEMBERS) {
                let ways = (count + 1 - size) as f64 / size as f64;
                sum = sum + **weight;
                price += ways.max(1.0).ln() + SET_COST * (size as f64 / (size - 1) as f64).ln();
                let score = sum.gain(total) - price;
                best = if score > best.0 { (score, size, price) } else { best };
            }
            let values = raised[..best.1].iter().map(|(value, _)| *value);
            offers.extend((best.1 > 1).then(|| set(values.collect(), best.2)));
        }
        offers
    }

    fn is_named_by_error(&self, argument: &str) -> bool {
        let hit = self.observations.iter().find(|seen| seen.is_hit);
        let signature = hit.and_then(|seen| self.search.summary.names.signature(seen.call.outcome));
        // A masked value carries its argument's name, which the server did not write.
        signature.is_some_and(|signature| has_word(&signature.text.replace("<arg:", "_"), argument))
    }
}

/// For an ordered axis, proposes the threshold above which calls are worst.
fn upper_steps(axis: usize, weights: &[Weight], total: Weight) -> Option<Offer> {
    let steps = (0..weights.len()).filter(|&step| weights[step].calls > 0.0).skip(1);
    let cost = PLACE_COST + (steps.clone().count() as f64).ln();
    let each = steps.map(|step| (step, Weight::sum(weights[step..].iter().copied())));
    let (first, weight) = each.max_by_key(|(_, weight)| (weight.gain(total) * 1e3) as i64)?;
    Some((
        Term::Values { axis, values: (first as u32..weights.len() as u32).collect() },
        weight,
        cost,
    ))
}

/// Half the usual cost, because tools and their arguments mostly select the same calls.
fn tool_cost(count: usize) -> f64 {
    (count.max(1) as f64).ln() / 2.0
}

/// Gives the weight of each of an axis's values.
pub(super) fn weights_of_values(
    search: &Search<'_>,
    observations: &[Observation<'_>],
) -> impl Fn(&Axis) -> Vec<Weight> + use<> {
    let mut by_facet = search.by_facet(Weight::default());
    for seen in observations {
        for (weights, number) in by_facet.iter_mut().zip(facets_of(&seen.call.row)) {
            weights[number] = weights[number] + seen.into();
        }
    }
    move |axis| {
        let own = &by_facet[axis.facet as usize];
        let sum = |members: &[u32]| Weight::sum(members.iter().map(|&member| own[member as usize]));
        axis.values.iter().map(|value| sum(&value.members)).collect()
    }
}

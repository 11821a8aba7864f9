//! What is searched: the calls, and the axes along which they can be split.

use std::hash::Hash;

use foldhash::HashMap;

use super::axes;
use super::axes::{Axis, AxisKind};
use crate::dataset::place::Place;
use crate::priors::{GATE_SIZE_FACTOR, LATENCY_MARGINS};
use crate::summary::{Call, Summary, ToolLists};
use crate::traits::Allowance;

pub(crate) struct Search<'a> {
    pub(crate) summary: &'a Summary<'a>,
    pub(crate) axes: Vec<Axis>,
    /// The axis of a build on trial. No other change is then looked for.
    pub(super) trial: Option<usize>,
    /// The tools whose definitions came new with a release.
    pub(super) redefined: Vec<u32>,
    /// For each source, a release id: the first source with the same build, or else the same
    /// version.
    pub(super) release_of_sources: Vec<Option<u32>>,
    /// For each source, a client id: the first source with the same client name.
    pub(super) client_of_sources: Vec<Option<u32>>,
    /// For each request that is work, the first that has the same tool and arguments, whatever their values.
    pub(super) kind_of_requests: Vec<Option<u32>>,
    pub(super) margins: [Allowance; 3],
    /// The calls and intervals to search. `units` has the unit number of each, calls first.
    pub(super) calls: &'a [Call],
    pub(super) intervals: &'a [Call],
    pub(super) units: Vec<u32>,
    pub(super) unit_count: usize,
}

/// A call that a trait applies to.
#[derive(Clone, Copy)]
pub(crate) struct Observation<'a> {
    pub(crate) call: &'a Call,
    pub(crate) is_hit: bool,
    /// Whether it is a hit in spite of each of the margins.
    pub(super) is_beyond: [bool; 3],
    pub(super) unit: u32,
    /// Only for `scan`: a long session's calls weigh less, and each has a rate to be expected.
    pub(super) weight: f32,
    pub(super) expected: f32,
}

impl Observation<'_> {
    pub(crate) fn make_a_miss(&mut self) {
        (self.is_hit, self.is_beyond) = (false, [false; 3]);
    }
}

/// For each key, the index of the first that is equal to it.
pub(super) fn firsts<K: Eq + Hash>(keys: impl Iterator<Item = Option<K>>) -> Vec<Option<u32>> {
    let mut known = HashMap::default();
    (0..).zip(keys).map(|(index, key)| Some(*known.entry(key?).or_insert(index))).collect()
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
}

//! Conditions on a row, and a quick way to test millions of rows against several at once.

use std::ops::Range;

use super::axes::{Axis, Facet, Family, Kind, VERSION};
use super::cycle::Cycle;
use super::history::History;
use crate::dataset::Row;

pub(super) const FACETS: usize = 3;

#[inline]
pub(super) fn facets_of(row: &Row) -> [usize; FACETS] {
    [row.source, row.tenant, row.request].map(|it| it as usize)
}

/// A table with a place for each number of each facet.
pub(super) fn by_facet<T: Clone>(history: &History, fill: T) -> [Vec<T>; FACETS] {
    let data = &history.data;
    [data.sources.len(), data.tenants.len(), data.requests.len()].map(|it| vec![fill.clone(); it])
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    /// Any of these values of an axis, the strongest first.
    Values {
        axis: usize,
        values: Vec<u32>,
    },
    /// The places of the rows in one stretch of time.
    Window(Range<u32>),
    Cycle(Cycle),
    /// The stretch in which a version may have been answering, for rows that name none.
    Tenure {
        version: u32,
        places: Range<u32>,
    },
}

impl Term {
    pub(super) fn one(axis: usize, value: u32) -> Self {
        Self::Values { axis, values: vec![value] }
    }

    pub(super) fn axis_number(&self) -> Option<usize> {
        match self {
            Self::Values { axis, .. } => Some(*axis),
            Self::Tenure { .. } => Some(VERSION),
            Self::Window(_) | Self::Cycle(_) => None,
        }
    }

    pub(super) fn axis<'a>(&self, history: &'a History) -> Option<&'a Axis> {
        self.axis_number().map(|number| &history.axes[number])
    }

    pub(super) fn values(&self) -> &[u32] {
        match self {
            Self::Values { values, .. } => values,
            Self::Tenure { version, .. } => std::slice::from_ref(version),
            Self::Window(_) | Self::Cycle(_) => &[],
        }
    }

    pub(super) fn family(&self, history: &History) -> Family {
        self.axis(history).map_or(Family::Time, |axis| axis.family)
    }

    pub(super) fn is(&self, history: &History, kind: &Kind) -> bool {
        self.axis(history).is_some_and(|axis| axis.kind == *kind)
    }

    /// Whether it sets apart a time or something deployed, and not a caller or a request.
    pub(super) fn is_change(&self, history: &History) -> bool {
        self.axis(history).is_none_or(Axis::is_deployed)
    }

    pub(super) fn is_window(&self) -> bool {
        matches!(self, Self::Window(_))
    }
}

/// Several terms at once.
#[derive(Clone, PartialEq)]
pub(super) struct Filter {
    pub(super) allowed: [Vec<bool>; FACETS],
    places: Range<u32>,
    cycle: Option<Cycle>,
    has_baseline: bool,
}

impl Filter {
    pub(super) fn new(history: &History, terms: &[Term]) -> Self {
        let (allowed, places) = (by_facet(history, true), history.places());
        let all = Self { allowed, places, cycle: None, has_baseline: true };
        terms.iter().fold(all, |filter, term| match term {
            Term::Values { axis, values } => {
                let axis = &history.axes[*axis];
                let members = values.iter().flat_map(|&it| &axis.values[it as usize].members);
                filter.only(axis.facet, members.copied())
            }
            Term::Window(places) | Term::Tenure { places, .. } => filter.during(places),
            Term::Cycle(cycle) => Self { cycle: Some(*cycle), ..filter },
        })
    }

    /// The rows that are put down to the terms. An inferred version gets those that name none.
    pub(super) fn blamed(history: &History, terms: &[Term]) -> Self {
        let others =
            |own: u32| (0..).zip(&history.axes[VERSION].values).filter(move |it| it.0 != own);
        terms.iter().fold(Self::new(history, terms), |filter, term| match term {
            Term::Tenure { version, .. } => others(*version)
                .fold(filter, |filter, it| filter.without(Facet::Source, &it.1.members)),
            _ => filter,
        })
    }

    /// The rows that could be told to meet the terms or not.
    pub(super) fn comparable(history: &History, terms: &[Term]) -> Self {
        Self::new(history, &[]).telling(history, terms)
    }

    fn telling(self, history: &History, terms: &[Term]) -> Self {
        terms.iter().fold(self, |filter, term| match term {
            Term::Values { axis, .. } => {
                filter.without(history.axes[*axis].facet, &history.axes[*axis].unknown)
            }
            _ => filter.during(&history.timed_places()),
        })
    }

    fn during(self, places: &Range<u32>) -> Self {
        Self {
            places: self.places.start.max(places.start)..self.places.end.min(places.end),
            ..self
        }
    }

    pub(super) fn only(mut self, facet: Facet, members: impl Iterator<Item = u32>) -> Self {
        let allowed = &mut self.allowed[facet as usize];
        let mut kept = vec![false; allowed.len()];
        members.for_each(|it| kept[it as usize] = allowed[it as usize]);
        *allowed = kept;
        self
    }

    pub(super) fn only_tools(self, history: &History, tools: &[u32]) -> Self {
        let mut is_wanted = vec![false; history.tools.names.len()];
        tools.iter().for_each(|&tool| is_wanted[tool as usize] = true);
        let requests = (0..).zip(&history.tools.of_request).filter(|it| is_wanted[*it.1 as usize]);
        self.only(Facet::Request, requests.map(|it| it.0))
    }

    pub(super) fn without(mut self, facet: Facet, members: &[u32]) -> Self {
        members.iter().for_each(|&it| self.allowed[facet as usize][it as usize] = false);
        self
    }

    pub(super) fn in_period(self) -> Self {
        Self { has_baseline: false, ..self }
    }

    #[inline(always)]
    pub(super) fn has(&self, history: &History, place: u32) -> bool {
        let row = history.row(place);
        self.has_time(place, row)
            && self.allowed.iter().zip(facets_of(row)).all(|(allowed, number)| allowed[number])
    }

    /// Whether it has the row's batch, but for some tenants or times.
    pub(super) fn may_have(&self, row: &Row) -> bool {
        self.has_source(row.source)
            && self.allowed[Facet::Request as usize][row.request as usize]
            && (self.has_baseline || !row.is_baseline)
    }

    /// Whether it can have some rows of a batch and not the others.
    pub(super) fn splits_batches(&self, history: &History) -> bool {
        self.cycle.is_some()
            || self.places != history.places()
            || self.allowed[Facet::Tenant as usize].contains(&false)
    }

    /// Its rows that `judge` has an answer for. That is asked only about the first row of each batch.
    pub(super) fn judged<'a, T: Copy, F: Fn(u32) -> Option<T>>(
        self,
        history: &'a History,
        judge: F,
    ) -> impl DoubleEndedIterator<Item = (u32, T)> + Clone + use<'a, T, F> {
        let is_whole = !self.splits_batches(history);
        let may_have: Vec<_> =
            history.batches.all.iter().map(|it| self.may_have(&it.row)).collect();
        let rows = history.judged(move |it| may_have[history.batch(it)].then(|| judge(it))?);
        rows.filter(move |it| is_whole || self.has(history, it.0))
    }

    #[inline(always)]
    pub(super) fn has_time(&self, place: u32, row: &Row) -> bool {
        self.places.contains(&place)
            && (self.has_baseline || !row.is_baseline)
            && self.cycle.is_none_or(|cycle| row.time.micros().is_some_and(|it| cycle.has(it)))
    }

    /// Whether it leaves out any row by its time.
    pub(super) fn is_timed(&self, history: &History) -> bool {
        self.cycle.is_some() || self.places != history.places() || !self.has_baseline
    }

    pub(super) fn has_source(&self, source: u32) -> bool {
        self.allowed[Facet::Source as usize][source as usize]
    }
}

/// A slice, and the rows that show what is usual for it.
///
/// Where the terms name a change, those are the calls of the same callers, tools and arguments apart
/// from that change. Otherwise they are all other calls.
#[derive(Clone, PartialEq)]
pub(super) struct Comparison {
    pub(super) inside: Filter,
    pub(super) both: Filter,
}

impl Comparison {
    pub(super) fn new(history: &History, terms: &[Term]) -> Self {
        let (changes, conditions): (Vec<_>, Vec<_>) =
            terms.iter().cloned().partition(|it| it.is_change(history));
        let both = match changes.is_empty() {
            true => Filter::comparable(history, terms),
            false => Filter::new(history, &conditions).telling(history, &changes),
        };
        Self { inside: Filter::blamed(history, terms), both }
    }

    pub(super) fn only_tools(self, history: &History, tools: &[u32]) -> Self {
        Self {
            inside: self.inside.only_tools(history, tools),
            both: self.both.only_tools(history, tools),
        }
    }

    /// True for a row of the slice, and false for one that it is compared with.
    #[inline(always)]
    pub(super) fn side(&self, history: &History, place: u32) -> Option<bool> {
        self.both.has(history, place).then(|| self.inside.has(history, place))
    }
}

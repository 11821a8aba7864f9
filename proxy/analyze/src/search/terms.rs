//! Conditions on a call, and a quick way to test calls against several at once.

use super::axes::{Axis, AxisKind, Facet, Family, VERSION};
use super::cycle::Cycle;
use super::space::Search;
use crate::dataset::{CompactTime, Row};
use crate::history::Grain;

/// The first and the last time, both included.
pub(crate) type Times = (CompactTime, CompactTime);

#[inline]
pub(crate) fn facets_of(row: &Row) -> [usize; 4] {
    [row.source as usize, row.tenant as usize, row.request as usize, row.place.0.into()]
}

#[derive(Clone, PartialEq)]
pub(crate) enum Term {
    /// Any of these values of an axis, the strongest first.
    Values {
        axis: usize,
        values: Vec<u32>,
    },
    Window(Times),
    Cycle(Cycle),
    /// A version, with the calls that name none from the time in which it may have been answering.
    ActiveRange {
        version: u32,
        times: Times,
    },
}

impl Term {
    pub(crate) fn one(axis: usize, value: u32) -> Self {
        Self::Values { axis, values: vec![value] }
    }

    pub(crate) fn axis_number(&self) -> Option<usize> {
        match self {
            Self::Values { axis, .. } => Some(*axis),
            Self::ActiveRange { .. } => Some(VERSION),
            Self::Window(_) | Self::Cycle(_) => None,
        }
    }

    pub(crate) fn axis<'a>(&self, search: &'a Search<'_>) -> Option<&'a Axis> {
        self.axis_number().map(|number| &search.axes[number])
    }

    pub(crate) fn values(&self) -> &[u32] {
        match self {
            Self::Values { values, .. } => values,
            Self::ActiveRange { version, .. } => std::slice::from_ref(version),
            Self::Window(_) | Self::Cycle(_) => &[],
        }
    }

    /// A term for each of its values. An argument's types are one condition, and so are a place's steps.
    pub(crate) fn each_value(&self, search: &Search<'_>) -> Vec<Self> {
        match self {
            Self::Values { axis, values }
                if !search.axes[*axis].is_argument() && !self.is_place(search) =>
            {
                values.iter().map(|&value| Self::one(*axis, value)).collect()
            }
            whole => vec![whole.clone()],
        }
    }

    pub(crate) fn family(&self, search: &Search<'_>) -> Family {
        self.axis(search).map_or(Family::Time, |axis| axis.family)
    }

    pub(crate) fn is(&self, search: &Search<'_>, kind: &AxisKind) -> bool {
        self.axis(search).is_some_and(|axis| axis.kind == *kind)
    }

    /// Whether it sets apart a time or something deployed, and not a caller or a request.
    pub(crate) fn is_change(&self, search: &Search<'_>) -> bool {
        self.axis(search).is_none_or(Axis::is_change)
    }

    pub(crate) fn is_place(&self, search: &Search<'_>) -> bool {
        self.axis(search).is_some_and(|axis| axis.facet == Facet::Place)
    }

    /// What has to be known of a call, to tell whether it meets all of these.
    pub(crate) fn grain_of<'t>(
        search: &Search<'_>,
        terms: impl IntoIterator<Item = &'t Self>,
    ) -> Grain {
        let grain = |term: &Self| match term {
            Self::Values { axis, .. } => search.axes[*axis].facet.grain(),
            _ => Grain::Calls,
        };
        terms.into_iter().map(grain).max().unwrap_or(Grain::Cells)
    }

    pub(crate) fn is_window(&self) -> bool {
        matches!(self, Self::Window(_))
    }
}

/// The calls that meet several terms.
#[derive(Clone)]
pub(crate) struct Slice {
    /// For each source, tenant, request and place.
    allowed: [Vec<bool>; 4],
    times: Times,
    /// A summarised day's counted calls are dated by their minute, so the first ones precede `times`.
    first_minute: Option<CompactTime>,
    cycle: Option<Cycle>,
}

impl Slice {
    pub(crate) fn new<'t>(search: &Search<'_>, terms: impl IntoIterator<Item = &'t Term>) -> Self {
        let has_summaries = search.summary.names.sample_limits.is_some();
        let times = (CompactTime::UNKNOWN, CompactTime::LAST);
        let mut slice =
            Self { allowed: search.by_facet(true), times, first_minute: None, cycle: None };
        for term in terms {
            if let Some(axis) = term.axis(search) {
                let own =
                    term.values().iter().flat_map(|&value| &axis.values[value as usize].members);
                let is_inferred = matches!(term, Term::ActiveRange { .. });
                slice.keep(axis.facet, own.chain(axis.unknown.iter().filter(|_| is_inferred)));
            }
            match term {
                Term::Window(times) | Term::ActiveRange { times, .. } => {
                    slice.times = *times;
                    slice.first_minute = has_summaries.then(|| times.0.start_of_minute());
                }
                Term::Cycle(cycle) => slice.cycle = Some(*cycle),
                Term::Values { .. } => {}
            }
        }
        slice
    }

    fn keep<'m>(&mut self, facet: Facet, members: impl Iterator<Item = &'m u32>) {
        let allowed = &mut self.allowed[facet as usize];
        let mut kept = vec![false; allowed.len()];
        members.for_each(|&member| kept[member as usize] = allowed[member as usize]);
        *allowed = kept;
    }

    /// Leaves the calls that could be told to meet the term or not.
    fn keep_known(&mut self, search: &Search<'_>, term: &Term) {
        match term {
            Term::Values { axis, .. } => {
                let Axis { facet, unknown, .. } = &search.axes[*axis];
                unknown
                    .iter()
                    .for_each(|&member| self.allowed[*facet as usize][member as usize] = false);
            }
            _ => self.times.0 = CompactTime::FIRST,
        }
    }

    #[inline]
    pub(crate) fn has(&self, row: &Row) -> bool {
        self.allowed.iter().zip(facets_of(row)).all(|(allowed, number)| allowed[number])
            && ((self.times.0..=self.times.1).contains(&row.time)
                || self.first_minute == Some(row.time))
            && self.cycle.is_none_or(|cycle| row.time.micros().is_some_and(|time| cycle.has(time)))
    }

    pub(crate) fn has_source(&self, source: u32) -> bool {
        self.allowed[Facet::Source as usize][source as usize]
    }
}

/// A slice, and the calls that show what is usual for it.
///
/// A change is held against the same callers and requests without it, and a caller against the same
/// requests of others. Requests are held against all other calls.
#[derive(Clone)]
pub(crate) struct Comparison {
    pub(crate) inside: Slice,
    both: Slice,
}

impl Comparison {
    pub(crate) fn new(search: &Search<'_>, terms: &[Term]) -> Self {
        let level = |term: &Term| {
            (term.is_change(search) && !term.is_place(search), term.family(search) != Family::Data)
        };
        let highest = terms.iter().map(level).max();
        let (parting, shared): (Vec<_>, Vec<_>) =
            terms.iter().partition(|term| Some(level(term)) == highest);
        let mut both = Slice::new(search, shared);
        parting.into_iter().for_each(|term| both.keep_known(search, term));
        Self { inside: Slice::new(search, terms), both }
    }

    /// True for a call of the slice, and false for one that it is compared with.
    #[inline]
    pub(crate) fn side(&self, row: &Row) -> Option<bool> {
        self.both.has(row).then(|| self.inside.has(row))
    }
}

impl<'a> Search<'a> {
    /// Those of the terms that set apart a time or something deployed.
    pub(super) fn changes(&self, terms: &[Term]) -> Vec<Term> {
        terms.iter().filter(|term| term.is_change(self)).cloned().collect()
    }
}

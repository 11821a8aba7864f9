//! The rows that no cause accounts for yet, and plain counts of a symptom among them.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::explanation::Explanation;
use super::history::History;
use super::observation::{Observation, observe};
use super::sample::{Evidence, Matching, Sample};
use super::stats::Table;
use super::symptom::Symptom;
use super::terms::{Comparison, Filter, Term};

/// What one thread goes through at a time.
pub(super) const STRETCH_ROWS: usize = 1 << 17;

/// For each batch, how many of its rows are outside a slice, and how many inside.
type Sides = Arc<[[u32; 2]]>;

pub(super) struct Remainder<'a> {
    pub(super) history: &'a History,
    is_removed: Vec<bool>,
    /// For each batch, how many of its rows are left.
    counts: Vec<u32>,
    /// Each step of vetting asks about the same slice again.
    last_counted: Mutex<Option<(Comparison, Sides)>>,
}

impl<'a> Remainder<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        Self {
            history,
            is_removed: vec![false; history.data.rows.len()],
            counts: history.batches.all.iter().map(|it| it.count).collect(),
            last_counted: Mutex::default(),
        }
    }

    pub(super) fn remove(&mut self, explanation: &Explanation) {
        let with_retries = |term: &Term| {
            if let Term::Cycle(it) = term { Term::Cycle(it.widened()) } else { term.clone() }
        };
        let terms = explanation.terms.iter().map(with_retries).collect();
        let rows = Explanation { terms, ..explanation.clone() }.rows(self.history);
        self.remove_rows(rows.judged(self.history, |_| Some(())));
    }

    pub(super) fn without_baseline(mut self) -> Self {
        let history = self.history;
        self.remove_rows(history.judged(|it| history.row(it).is_baseline.then_some(())));
        self
    }

    fn remove_rows(&mut self, places: impl Iterator<Item = (u32, ())>) {
        *self.last_counted.get_mut() = None;
        for (place, ()) in places {
            let was_removed = std::mem::replace(&mut self.is_removed[place as usize], true);
            self.counts[self.history.batch(place)] -= u32::from(!was_removed);
        }
    }

    #[inline]
    pub(super) fn has(&self, place: u32) -> bool {
        !self.is_removed[place as usize]
    }

    pub(super) fn observe(&self, symptom: &Symptom, matching: Matching) -> Vec<Observation> {
        observe(self, symptom, &Filter::new(self.history, &[]), matching)
    }

    /// With each hit set against controls of its own tool.
    pub(super) fn sample(
        &self,
        symptom: &Symptom,
        filter: &Filter,
        evidence: Evidence,
    ) -> Sample<'a> {
        let observations = observe(self, symptom, filter, Matching::Tool);
        Sample::new(self.history, observations, evidence, Matching::Tool)
    }

    /// Each hit or control of a comparison: its place, whether it is inside, and whether it is a hit.
    pub(super) fn compared(
        &self,
        symptom: &Symptom,
        comparison: &Comparison,
    ) -> impl DoubleEndedIterator<Item = (u32, bool, bool)> + Clone {
        let (history, Comparison { inside, both }) = (self.history, comparison);
        let is_whole = !inside.splits_batches(history);
        let judge = move |it| Some((inside.may_have(history.row(it)), symptom.shows(history, it)?));
        let rows = both.clone().judged(history, judge).filter(|it| self.has(it.0));
        rows.map(move |(place, (may_be_inside, is_hit))| {
            (place, may_be_inside && (is_whole || inside.has(history, place)), is_hit)
        })
    }

    /// A window is found among tools that also worked at some time. The hits of others may go on from it.
    pub(super) fn widen(&self, symptom: &Symptom, term: &mut Term) {
        let (history, Term::Window(window)) = (self.history, term) else { return };
        let shown =
            |place: u32| Some((place, symptom.shows(history, place).filter(|_| self.has(place))?));
        let first = (0..window.start).rev().filter_map(shown).take_while(|it| it.1).last();
        let last =
            (window.end..history.places().end).filter_map(shown).take_while(|it| it.1).last();
        let first = first.map(|it| it.0).filter(|&it| history.row(it).time.get().is_some());
        *window = history
            .places_between(first.unwrap_or(window.start), last.map_or(window.end - 1, |it| it.0));
    }

    /// The first place of each batch, with how many of its rows are outside the slice and inside it.
    pub(super) fn sides(&self, comparison: Comparison) -> impl Iterator<Item = (u32, [u32; 2])> {
        let known = self
            .last_counted
            .lock()
            .as_ref()
            .filter(|it| it.0 == comparison)
            .map(|it| it.1.clone());
        let sides = known.unwrap_or_else(|| self.count(&comparison));
        *self.last_counted.lock() = Some((comparison, sides.clone()));
        let batches = self.history.batches.all.iter().enumerate();
        batches.map(move |(number, it)| (it.place, sides[number])).filter(|it| it.1 != [0; 2])
    }

    fn count(&self, comparison: &Comparison) -> Sides {
        let (history, Comparison { inside, both }) = (self.history, comparison);
        let batches = history.batches.all.iter();
        if !inside.splits_batches(history) && !both.splits_batches(history) {
            let sides = batches.zip(&self.counts).map(|(batch, &count)| {
                let count = if both.may_have(&batch.row) { count } else { 0 };
                if inside.may_have(&batch.row) { [0, count] } else { [count, 0] }
            });
            return sides.collect();
        }
        let none = || vec![[0; 2]; self.counts.len()];
        let count = |mut sides: Vec<[u32; 2]>, place: u32| {
            if let Some(is_inside) = comparison.side(history, place).filter(|_| self.has(place)) {
                sides[history.batch(place)][usize::from(is_inside)] += 1;
            }
            sides
        };
        let sum = |a: Vec<[u32; 2]>, b: Vec<[u32; 2]>| {
            a.iter().zip(b).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]).collect()
        };
        let places = history.places().into_par_iter().with_min_len(STRETCH_ROWS);
        places.fold(none, count).reduce(none, sum).into()
    }

    /// One for each tool.
    pub(super) fn tables(&self, symptom: &Symptom, terms: &[Term]) -> Vec<Table> {
        let history = self.history;
        let mut tables = vec![Table::default(); history.tools.names.len()];
        for (place, [outside, inside]) in self.sides(Comparison::new(history, terms)) {
            if let Some(is_hit) = symptom.shows(history, place) {
                let table = &mut tables[history.tool(place) as usize];
                table.add(false, is_hit, outside);
                table.add(true, is_hit, inside);
            }
        }
        tables
    }

    /// Of all tools together.
    pub(super) fn table(&self, symptom: &Symptom, terms: &[Term]) -> Table {
        self.tables(symptom, terms).into_iter().sum()
    }
}

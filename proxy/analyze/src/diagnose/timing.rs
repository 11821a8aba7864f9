//! When a cause began, and whether it has ended.
//!
//! Both are claims that something was absent. It was, if so many went by without it that chance
//! would hardly do that at the rate that it had while it lasted.

use std::ops::Range;

use mcpblame_record::Timestamp;

use super::explanation::Explanation;
use super::history::History;
use super::remainder::Remainder;
use super::sample::Evidence;
use super::symptom::{Symptom, Test};
use super::terms::{Comparison, Term};

const BEGAN_P: f64 = 0.01;
/// Smaller, since nobody looks further into what is said to be over.
const ENDED_P: f64 = 0.001;
/// Of all the calls. A shorter pause is one long session elsewhere.
const MIN_PAUSE: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    pub(super) onset: Option<Timestamp>,
    /// The last call before the onset that went well.
    pub(super) last_good: Option<Timestamp>,
    pub(super) last_hit: Option<Timestamp>,
    pub(super) is_ongoing: bool,
    /// The logs begin with it, and what is better came later.
    pub(super) came_first: bool,
}

struct Call {
    place: u32,
    is_inside: bool,
    is_hit: bool,
}

type Mark = fn(&Call) -> bool;
const ANY: Mark = |_| true;
const INSIDE: Mark = |it| it.is_inside;
const OWN_HIT: Mark = |it| it.is_inside && it.is_hit;

/// A cause's calls and those that it is compared with, in order.
struct Calls<'a> {
    history: &'a History,
    evidence: Evidence,
    all: Vec<Call>,
}

impl<'a> Calls<'a> {
    fn new(
        remainder: &Remainder<'a>,
        found: &Explanation,
        symptom: &Symptom,
        comparison: &Comparison,
    ) -> Self {
        let history = remainder.history;
        // Between a cycle's turns there is nothing to see.
        let is_cycle = found.terms.iter().any(|it| matches!(it, Term::Cycle(_)));
        let all = remainder.compared(symptom, comparison);
        let timed = history.timed_places();
        let all = all.filter(|it| timed.contains(&it.0) && (it.1 || !is_cycle));
        let all = all.map(|(place, is_inside, is_hit)| Call { place, is_inside, is_hit }).collect();
        Self { history, evidence: found.evidence, all }
    }

    fn count(&self, range: Range<usize>, mark: impl Fn(&Call) -> bool) -> f64 {
        let mut seen = vec![false; self.history.units.count as usize];
        let is_new = |it: &&Call| {
            self.evidence == Evidence::Calls
                || !std::mem::replace(&mut seen[self.history.unit(it.place) as usize], true)
        };
        self.all[range].iter().filter(|it| mark(it)).filter(is_new).count() as f64
    }

    /// From the first call with the mark to the last; those with it there, and all there.
    fn stretch(&self, mark: Mark) -> Option<(Range<usize>, f64, f64)> {
        let range = self.all.iter().position(mark)?..self.all.iter().rposition(mark)? + 1;
        Some((range.clone(), self.count(range.clone(), mark), self.count(range, ANY)))
    }

    fn start(&self, mark: Mark) -> Option<usize> {
        let (range, marked, all) = self.stretch(mark)?;
        ((1.0 - marked / all).powf(self.count(0..range.start, ANY)) <= BEGAN_P)
            .then_some(range.start)
    }

    /// Where the slice came back after it had been replaced, as when a rollback is undone.
    fn comeback(&self) -> Option<usize> {
        let inside: Vec<_> = (0..self.all.len()).filter(|&it| self.all[it].is_inside).collect();
        let pause = inside.windows(2).map(|it| it[0] + 1..it[1]).max_by_key(Range::len)?;
        let lately = &self.all[pause.end.midpoint(self.all.len())..];
        (pause.len() as f64 >= MIN_PAUSE * self.all.len() as f64 && lately.iter().all(INSIDE))
            .then_some(pause.end)
    }

    fn has_ended(&self, is_timed: bool) -> bool {
        self.stretch(OWN_HIT).is_some_and(|(range, marked, all)| {
            let (rate, later) = (marked / (all + 1.0), range.end..self.all.len());
            let [hits, later] = [self.count(later.clone(), |it| it.is_hit), self.count(later, ANY)];
            (1.0 - rate).powf(later - hits) <= ENDED_P && (!is_timed || 2.0 * hits <= rate * later)
        })
    }

    fn time(&self, index: usize) -> Option<Timestamp> {
        self.history.row(self.all[index].place).time.get()
    }
}

impl Timing {
    pub(super) fn new(remainder: &Remainder<'_>, found: &Explanation) -> Self {
        let (history, terms) = (remainder.history, &found.terms);
        let mut comparison = Comparison::new(history, terms);
        if terms.iter().any(|it| it.is_change(history)) {
            comparison = comparison.only_tools(history, &found.tools);
        }
        let is_timed = terms.iter().any(|it| it.axis_number().is_none());
        // A build or a replica began when it first answered, whatever it was asked.
        let all_calls = || {
            let is_of_sessions = found.symptom.is_of_sessions();
            let any = if is_of_sessions { Symptom::start() } else { Symptom::any_error(history) };
            Calls::new(
                &Remainder::new(history),
                found,
                &any,
                &Comparison::new(history, &terms[..1]),
            )
        };
        let (calls, all) = rayon::join(
            || Calls::new(remainder, found, &found.symptom, &comparison),
            || (!is_timed && terms[0].is_change(history)).then(all_calls),
        );
        let mut timing = Self {
            last_hit: calls.all.iter().rposition(OWN_HIT).and_then(|it| calls.time(it)),
            is_ongoing: !calls.has_ended(is_timed),
            ..Self::default()
        };
        if let Some(all) = all {
            let values = terms[0].axis(history).map_or(&[][..], |it| &it.values);
            let first_seen =
                terms[0].values().iter().filter_map(|&it| values[it as usize].seen.first()).min();
            // Each of two shapes lacks something of the other, so a return to the first is a fix.
            let can_return = !matches!(found.symptom.test, Test::Fields(_));
            let comeback = || all.time(all.comeback().filter(|_| can_return)?);
            timing.onset = all.start(INSIDE).and(first_seen).or_else(comeback);
            timing.came_first = timing.onset.is_none() && all.start(|it| !it.is_inside).is_some();
            // One person runs one release at a time.
            timing.is_ongoing &=
                !history.data.is_of_one_machine() || all.all.last().is_none_or(INSIDE);
        } else {
            let start = calls.start(OWN_HIT);
            timing.onset = start.and_then(|it| calls.time(it));
            timing.came_first = start.is_none() && terms.iter().any(Term::is_window);
        }
        let before = (0..calls.all.len()).rev().filter(|&it| !calls.all[it].is_hit);
        timing.last_good =
            before.filter_map(|it| calls.time(it)).find(|&it| Some(it) < timing.onset);
        timing
    }
}

//! Finds the causes one by one, each in what the stronger ones leave over: first all that got worse,
//! and then what has been wrong since the logs begin.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::axes::Family;
use super::contracts::Contracts;
use super::diagnosis::SymptomKind;
use super::explanation::{Explanation, Strength};
use super::history::History;
use super::regression::Proposal;
use super::remainder::Remainder;
use super::symptom::{self, Symptom};
use super::{hidden, leads, regression, standing, vetting};

/// More than anyone would act on at once.
const MAX_CAUSES: usize = 5;

#[derive(Default)]
pub(super) struct Explanations {
    /// The one that gives the verdict comes first.
    pub(super) causes: Vec<Explanation>,
    /// One lead, or several causes that cannot be told apart.
    pub(super) suspects: Vec<Explanation>,
    /// Whatever else was more than chance, or nearly so.
    pub(super) doubts: Vec<Explanation>,
}

pub(super) fn explain(history: &History, contracts: &Contracts<'_>) -> Explanations {
    let (mut outcome, mut remainder) = (Explanations::default(), Remainder::new(history));
    let symptoms = symptom::all(history, contracts);
    outcome.add_regressions(&mut remainder, symptoms.clone());
    for symptom in symptoms.iter().filter(|it| it.kind == SymptomKind::Error && !it.is_of_upgrade) {
        if let Some(cause) = hidden::build_behind(&remainder, symptom, &[])
            .filter(|_| outcome.causes.len() < MAX_CAUSES)
        {
            outcome.add_cause(&mut remainder, cause);
        }
    }

    let mut remainder = remainder.without_baseline();
    let failures = [Symptom::start(), Symptom::any_error(history)];
    for symptom in &failures {
        outcome.add_standing(&mut remainder, symptom);
    }
    if outcome.causes.is_empty() && outcome.suspects.is_empty() {
        let lead = outcome.doubts.iter().find(|it| it.strength == Strength::Lead).cloned();
        let clean = || failures.iter().find_map(|it| leads::clean_split(&remainder, it));
        outcome.suspects.extend(lead.or_else(|| leads::untried_tools(&remainder)).or_else(clean));
    }
    // Of those that go on, the worst now. Of those that have ended, the last.
    let ongoing = outcome.causes.iter().filter(|it| !it.is_standing && it.timing.is_ongoing);
    let latest = ongoing.filter_map(|it| it.timing.onset).max();
    outcome.causes.sort_by_cached_key(|it| {
        let is_of_change = it.terms.iter().any(|term| term.is_change(history));
        let ended = it.timing.last_hit.filter(|_| !it.timing.is_ongoing);
        let hits =
            it.hits(history).filter(|&place| history.row(place).time.get() >= latest).count();
        (
            it.is_standing,
            !it.timing.is_ongoing,
            !is_of_change,
            it.symptom.mildness(),
            Reverse((ended, hits)),
        )
    });
    outcome
}

impl Explanations {
    fn add_regressions(&mut self, remainder: &mut Remainder<'_>, mut symptoms: Vec<Symptom>) {
        while self.causes.len() < MAX_CAUSES {
            let found: Vec<_> =
                symptoms.par_iter().map(|it| regression::propose(remainder, it)).collect();
            let mut has_found = found.iter().map(|it| !it.is_empty());
            symptoms.retain(|_| has_found.next() == Some(true));

            let mut proposals: Vec<_> = found.into_iter().flatten().collect();
            proposals.sort_by_key(|Proposal { explanation: it, rank, .. }| {
                (it.strength, it.symptom.mildness(), it.symptom.is_of_upgrade, *rank)
            });
            let mut vetted =
                proposals.into_iter().filter_map(|it| vetting::vet(remainder, it)).peekable();
            let Some(cause) = vetted.next_if(|it| it.strength == Strength::Cause) else {
                return self.doubts.extend(vetted);
            };
            self.add_cause(remainder, cause);
        }
    }

    fn add_standing(&mut self, remainder: &mut Remainder<'_>, symptom: &Symptom) {
        while self.causes.len() < MAX_CAUSES {
            let found = standing::find(remainder, symptom);
            match <[_; 1]>::try_from(found) {
                // It has most of the failures, so no other tool or argument can.
                Ok([cause])
                    if cause.family(remainder.history) == Family::Data
                        && self.has_standing_data(remainder.history) =>
                {
                    return;
                }
                Ok([cause]) => self.add_cause(remainder, cause),
                Err(tied) => return self.suspects.extend(tied),
            }
        }
    }

    fn has_standing_data(&self, history: &History) -> bool {
        self.causes.iter().any(|it| it.is_standing && it.family(history) == Family::Data)
    }

    fn add_cause(&mut self, remainder: &mut Remainder<'_>, cause: Explanation) {
        let cause = hidden::build_behind(remainder, &cause.symptom, &cause.terms).unwrap_or(cause);
        remainder.remove(&cause);
        self.causes.push(cause);
    }
}

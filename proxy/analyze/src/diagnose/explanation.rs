//! A symptom together with the slice in which it is worse, and what is known of the two.

use super::axes::{Family, Kind};
use super::diagnosis::Basis;
use super::history::History;
use super::sample::{Evidence, Sample};
use super::search::Candidate;
use super::symptom::Symptom;
use super::terms::{Filter, Term};
use super::timing::Timing;

/// The chance, at most, that logs in which nothing got worse are given a cause.
pub(super) const FALSE_ALARMS: f64 = 0.01;
/// In log-likelihood: a slice that fits within a factor of e² of the best cannot be told from it.
const TIE: f64 = 2.0;
/// Two slices are about the same trouble if each has this much of the other's hits.
const MIN_OVERLAP: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    Cause,
    /// Short of a cause, and worth naming.
    Lead,
    /// No chance, but too small a difference to be a cause.
    Slight,
    /// It only keeps its kind of cause from being ruled out.
    Hint,
}

#[derive(Clone)]
pub(super) struct Explanation {
    pub(super) symptom: Symptom,
    /// The one that gives the verdict comes first.
    pub(super) terms: Vec<Term>,
    pub(super) strength: Strength,
    pub(super) evidence: Evidence,
    pub(super) basis: Basis,
    pub(super) ln_p: Option<f64>,
    /// Other terms that fit as well.
    pub(super) equals: Vec<Term>,
    /// Those that it hits, the worst first.
    pub(super) tools: Vec<u32>,
    pub(super) timing: Timing,
    /// It has been there since the logs begin, so nothing got worse.
    pub(super) is_standing: bool,
}

impl Explanation {
    pub(super) fn new(
        symptom: &Symptom,
        term: Term,
        strength: Strength,
        ln_p: Option<f64>,
    ) -> Self {
        Self {
            basis: if matches!(term, Term::Tenure { .. }) { Basis::Timing } else { Basis::Rates },
            symptom: symptom.clone(),
            terms: vec![term],
            strength,
            evidence: Evidence::Sessions,
            ln_p,
            equals: Vec::new(),
            tools: Vec::new(),
            timing: Timing::default(),
            is_standing: false,
        }
    }

    pub(super) fn add(&mut self, history: &History, term: Term) {
        self.terms.push(term);
        self.terms.sort_by_key(|term| (term.family(history), term.axis_number()));
    }

    pub(super) fn family(&self, history: &History) -> Family {
        self.terms[0].family(history)
    }

    pub(super) fn has(&self, history: &History, kind: &Kind) -> bool {
        self.terms.iter().any(|term| term.is(history, kind))
    }

    pub(super) fn is_inferred(&self) -> bool {
        matches!(self.basis, Basis::Absence | Basis::Timing)
    }

    /// The rows that it accounts for.
    pub(super) fn rows(&self, history: &History) -> Filter {
        Filter::blamed(history, &self.terms).only_tools(history, &self.tools)
    }

    /// The places of its hits in the period.
    pub(super) fn hits<'a>(&'a self, history: &'a History) -> impl Iterator<Item = u32> + 'a {
        let filter = Filter::blamed(history, &self.terms).in_period();
        filter.judged(history, |it| self.symptom.is_hit(history, it).then_some(())).map(|it| it.0)
    }
}

/// The candidates along other axes that the sample cannot tell from the best.
pub(super) fn ties<'a>(
    sample: &Sample<'_>,
    best: &Candidate,
    candidates: &'a [Candidate],
) -> Vec<&'a Candidate> {
    let history = sample.history;
    let filter = |it: &Candidate| Filter::new(history, std::slice::from_ref(&it.term));
    let is_tied = |other: &&Candidate| {
        let both = Filter::new(history, &[best.term.clone(), other.term.clone()]);
        let hits = [best, other].map(|it| sample.weight(&filter(it)).hits);
        other.term.values().len() <= best.term.values().len()
            && sample.weight(&both).hits > MIN_OVERLAP * hits[0].max(hits[1])
    };
    let mut axes = vec![None, best.term.axis_number()];
    let is_new_axis = |it: &&Candidate| {
        let is_new = !axes.contains(&it.term.axis_number());
        axes.push(it.term.axis_number());
        is_new
    };
    candidates
        .iter()
        .filter(|it| it.gain >= best.gain - TIE && it.term.axis_number() != best.term.axis_number())
        .filter(is_tied)
        .filter(is_new_axis)
        .collect()
}

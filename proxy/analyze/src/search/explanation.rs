//! What the search finds, and which calls that accounts for.

use serde::Serialize;

use super::axes::Family;
use super::space::Search;
use super::terms::{Slice, Term};
use super::timing::Timing;
use crate::history::Grain;
use crate::priors::{GATE, GATE_UNITS, WATCH_OTHER};
use crate::summary::Call;
use crate::traits::Trait;

/// What a cause rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// Its calls have the trait more often than the rest.
    Rates,
    /// A change of contract forbids the failing calls.
    Contract,
    /// The failures name no version, and this one answers other requests but not these.
    Absence,
    /// The failures name no version, and began and ended with this one.
    Timing,
}

/// A trait, and the slice in which it is worse. It may be a cause, or only a lead.
#[derive(Clone)]
pub(crate) struct Explanation<'a> {
    pub(crate) symptom_trait: Trait<'a>,
    /// The slice's conditions. The first gives the verdict.
    pub(crate) terms: Vec<Term>,
    /// `evidence` is net of all costs. `strength` is its distance above the bar, and is negative
    /// for a lead.
    pub(crate) evidence: f64,
    pub(crate) strength: f64,
    /// How well the slice separates hits from misses. Among proved slices, the best fit wins.
    pub(crate) fit: f64,
    pub(crate) basis: Basis,
    /// Terms that fit equally well. `equals` are other names for the same change. `rivals` are
    /// callers or requests, and make it a lead.
    pub(crate) equals: Vec<Term>,
    pub(crate) rivals: Vec<Term>,
    /// The tools that it hits, the worst first.
    pub(crate) tools: Vec<u32>,
    /// The number of units, mostly sessions, that it hits.
    pub(crate) units: usize,
    pub(crate) timing: Timing,
    /// It has been there since the logs begin, so nothing got worse.
    pub(crate) is_standing: bool,
    /// It is a standing cause about arguments, which agents mostly correct within their session.
    pub(crate) is_got_past: bool,
}

impl Explanation<'_> {
    /// What has to be known of each call, to count it or its rivals.
    pub(crate) fn grain(&self, search: &Search<'_>) -> Grain {
        Term::grain_of(search, self.terms.iter().chain(&self.rivals)).max(self.symptom_trait.grain)
    }

    pub(crate) fn is_proved(&self) -> bool {
        self.strength >= 0.0
    }

    /// For `gate` and `watch`, which ask about a release from its very first calls on.
    pub(crate) fn stops_a_release(&self) -> bool {
        self.strength >= if self.units >= GATE_UNITS { GATE } else { WATCH_OTHER }
    }

    /// Sorts failures before milder symptoms, then contract changes before rates, then by fit.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let own = &self.symptom_trait;
        (own.symptom.mildness, !own.is_by_contract, -(self.fit * 1e3) as i64)
    }

    /// One trouble shows in several traits, such as its own error and all errors. The one that fits
    /// best names it, and the strongest says how sure it is.
    pub(super) fn backed_by(&self, others: &[Self]) -> Self {
        let is_same_trouble = |other: &&Self| {
            other.symptom_trait.symptom.name == self.symptom_trait.symptom.name
                && (&other.terms, &other.tools) == (&self.terms, &self.tools)
                && self.is_proved()
        };
        let strengths = others.iter().filter(is_same_trouble).map(|other| other.strength);
        Self { strength: strengths.fold(self.strength, f64::max), ..self.clone() }
    }

    /// It is proved, or it would be but for a rival.
    pub(super) fn is_decided(&self) -> bool {
        self.is_proved() || !self.rivals.is_empty()
    }

    pub(crate) fn family(&self, search: &Search<'_>) -> Family {
        self.terms[0].family(search)
    }

    pub(crate) fn is_inferred(&self) -> bool {
        matches!(self.basis, Basis::Absence | Basis::Timing)
    }
}

/// The calls that an explanation has taken.
pub(crate) struct Claim<'a> {
    pub(super) slice: Slice,
    pub(super) found: Explanation<'a>,
}

impl<'a> Claim<'a> {
    pub(crate) fn new(search: &Search<'_>, found: &Explanation<'a>) -> Self {
        let with_edges = |term: &Term| match term {
            Term::Cycle(cycle) => Term::Cycle(cycle.widened()),
            other => other.clone(),
        };
        let terms: Vec<_> = found.terms.iter().map(with_edges).collect();
        Self { slice: Slice::new(search, &terms), found: found.clone() }
    }

    /// Its good calls can still show another symptom, such as being slow.
    pub(crate) fn takes(&self, call: &Call, sought: &Trait<'_>) -> bool {
        let own = &self.found.symptom_trait;
        self.slice.has(&call.row)
            && self.found.tools.contains(&call.tool)
            && (own.symptom.name == sought.symptom.name
                || (own.is_hit(call) && sought.is_hit(call)))
    }
}

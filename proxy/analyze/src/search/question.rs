//! One trait, among the calls that earlier causes have left, with the slices that `scan` proposes for it.

use super::axes::{AxisKind, TOOL};
use super::explanation::{Basis, Claim, Explanation};
use super::scan::{Candidate, Scan};
use super::sides::Sided;
use super::space::{Observation, Search};
use super::terms::{Slice, Term};
use super::timing::Timing;
use crate::priors::{FIT_OF_ALL_ERRORS, LEAD, SAME_HITS, TIE};
use crate::summary::Call;
use crate::traits::Trait;

/// A cause is narrowed to its tools if they are this few or a minority, and as many calls of others went well.
const FEW_TOOLS: usize = 3;

pub(super) struct Question<'s, 'a> {
    pub(super) search: &'s Search<'a>,
    pub(super) sought: &'s Trait<'a>,
    pub(super) claims: &'s [Claim<'a>],
    pub(super) observations: &'s [Observation<'a>],
    /// Sorted by fit, the best first.
    pub(super) candidates: Vec<Candidate>,
}

/// The first that is proved, or else the strongest lead.
pub(super) fn best_of<'a>(all: impl Iterator<Item = Explanation<'a>>) -> Option<Explanation<'a>> {
    let mut lead = None::<Explanation<'_>>;
    for found in all {
        if found.is_decided() {
            return Some(found);
        }
        lead = lead.filter(|lead| lead.strength >= found.strength).or(Some(found));
    }
    lead
}

impl<'s, 'a> Question<'s, 'a> {
    pub(super) fn new(scan: Scan<'s, 'a>, claims: &'s [Claim<'a>]) -> Self {
        let Scan { search, sought, observations, .. } = scan;
        Self { candidates: scan.candidates(), search, sought, claims, observations }
    }

    pub(super) fn sided(&self, terms: &[Term]) -> Sided<'s, 'a> {
        Sided::new(self.search, self.observations, terms)
    }

    /// `evidence` is what is left after all costs.
    pub(super) fn explanation(
        &self,
        candidate: &Candidate,
        evidence: f64,
        sided: &Sided<'_, '_>,
    ) -> Explanation<'a> {
        let Self { search, sought, .. } = *self;
        let (mut terms, tools) = (candidate.terms.clone(), sided.tools_hit());
        terms.extend(self.term_of_tools(&terms, &tools));
        terms.sort_by_key(|term| (term.family(search), term.axis_number()));
        let errors = sought.errors.iter().flat_map(|meant| meant.iter()).filter(|it| **it).count();
        let gain = candidate.gain * if errors > 1 { FIT_OF_ALL_ERRORS } else { 1.0 };
        let is_other_name = |other: &Term| {
            other.family(search) == terms[0].family(search)
                || other.is(search, &AxisKind::ClientRelease)
        };
        Explanation {
            symptom_trait: sought.clone(),
            evidence,
            strength: evidence - sought.prior.bar,
            fit: gain - candidate.cost - sought.cost,
            basis: match terms[0] {
                Term::ActiveRange { .. } => Basis::Timing,
                _ if sought.is_by_contract => Basis::Contract,
                _ => Basis::Rates,
            },
            equals: self.ties(&terms[0]).filter(is_other_name).collect(),
            rivals: Vec::new(),
            units: foldhash::HashSet::from_iter(sided.hits().map(|hit| hit.unit)).len(),
            timing: Timing::default(),
            is_standing: false,
            is_got_past: false,
            terms,
            tools,
        }
    }

    /// A term for the tools that are hit, where that says something.
    fn term_of_tools(&self, terms: &[Term], tools: &[u32]) -> Option<Term> {
        let (search, axis) = (self.search, &self.search.axes[TOOL]);
        let value = |tool: &u32| axis.find(search.summary.names.tools[*tool].as_ref()?);
        let values = tools.iter().map(value).collect::<Option<Vec<_>>>()?;
        let slice = Slice::new(search, terms);
        let is_spared =
            |call: &&Call| call.is_good() && slice.has(&call.row) && !tools.contains(&call.tool);
        let spared = search.calls.iter().filter(is_spared).filter_map(|call| value(&call.tool));
        let is_few = values.len() <= FEW_TOOLS || 2 * values.len() <= axis.values.len();
        let is_telling =
            is_few && !self.sought.is_of_sessions && spared.take(FEW_TOOLS).count() == FEW_TOOLS;
        is_telling.then_some(Term::Values { axis: TOOL, values })
    }

    fn singles(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|candidate| candidate.terms.len() == 1)
    }

    /// Whether nearly all of the calls in one slice, or of its hits, are in the other too.
    fn lies_in(&self, [one, other]: [&[Term]; 2], only_hits: bool) -> bool {
        let [one, other] = [one, other].map(|terms| Slice::new(self.search, terms));
        let own = self
            .observations
            .iter()
            .filter(|seen| (seen.is_hit || !only_hits) && one.has(&seen.call.row));
        let (shared, all) = own.fold((0, 0), |(shared, all), seen| {
            (shared + u32::from(other.has(&seen.call.row)), all + 1)
        });
        f64::from(shared) >= SAME_HITS * f64::from(all)
    }

    /// The terms along other axes that have the same hits as this one, and fit them as well.
    pub(super) fn ties(&self, term: &Term) -> impl Iterator<Item = Term> {
        let own = self.singles().find(|candidate| candidate.terms[0] == *term);
        let is_tied = move |other: &Candidate, own: &Candidate| {
            other.terms[0].axis_number().is_some_and(|axis| Some(axis) != term.axis_number())
                && other.terms[0].values().len() <= term.values().len()
                && other.fits_as_well_as(own.gain)
                && self.lies_in([&own.terms, &other.terms], true)
                && self.lies_in([&other.terms, &own.terms], true)
        };
        let tied = self.singles().filter(move |other| own.is_some_and(|own| is_tied(other, own)));
        tied.map(|other| other.terms[0].clone())
    }

    /// A caller or an argument that came along with a change cannot be told from it, and makes it a
    /// lead. `None` if such a one fits the hits better.
    pub(super) fn with_rivals(&self, mut found: Explanation<'a>) -> Option<Explanation<'a>> {
        let is_own = |it: &&Candidate| it.terms.iter().all(|term| found.terms.contains(term));
        let gain = self.candidates.iter().find(is_own).map_or(0.0, |own| own.gain);
        let changes = self.search.changes(&found.terms);
        let is_rival = |other: &&Candidate| {
            // Values that were captured only of failed calls would fit any failure.
            let axis = other.terms[0].axis(self.search).filter(|axis| !axis.is_change());
            axis.is_some_and(|axis| !axis.is_argument() || axis.unknown.is_empty())
                && other.fits_as_well_as(gain)
                && self.lies_in([&other.terms, &changes], false)
                && self.lies_in([&found.terms, &other.terms], true)
        };
        let rival = self.singles().filter(|_| !self.sought.is_by_contract).find(is_rival);
        if let Some(rival) = rival.filter(|_| found.is_proved()) {
            (found.rivals, found.strength) = (rival.terms.clone(), -LEAD / 2.0);
        }
        rival.is_none_or(|rival| rival.gain < gain + TIE).then_some(found)
    }
}

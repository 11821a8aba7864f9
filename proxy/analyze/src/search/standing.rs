//! Finds a tool, an argument or a caller that has been failing since the logs begin.
//!
//! These differ on the best of days, so a difference is not enough. It has to be grave.

use foldhash::HashMap;
use mcpblame_record::Fault;

use super::axes::{AxisKind, Family};
use super::explanation::{Claim, Explanation};
use super::question::{Question, best_of};
use super::scan::{Candidate, Scan};
use super::sides::Sided;
use super::space::Search;
use super::terms::Term;
use super::timing::Timing;
use crate::evidence::{Sides, of_break};
use crate::priors::{
    GRAVE_FACTOR, LEAD, MIN_STANDING_FAILURES, SAME_HITS, STANDING, STANDING_RATES,
};
use crate::ranking::most_common;
use crate::traits::{any_breakage, any_failure, failed_start, with_errors};

const MAX_TESTED: usize = 8;

fn has_most_failures(sides: &Sides) -> bool {
    sides.inside.hits > sides.outside.hits
}

pub(super) fn is_grave(sides: &Sides) -> bool {
    let [own, others] = [&sides.inside, &sides.outside].map(|side| side.rate());
    match own >= 0.5 {
        true => own * (1.0 - others) >= GRAVE_FACTOR * others * (1.0 - own),
        false => has_most_failures(sides) && own >= GRAVE_FACTOR * others,
    }
}

fn is_mostly(search: &Search<'_>, sided: &Sided<'_, '_>, faults: &[Fault]) -> bool {
    let errors = sided.hits().filter_map(|hit| search.summary.names.signature(hit.outcome)?.fault);
    2 * errors.filter(|fault| faults.contains(fault)).count() >= sided.hits().count()
}

/// Whether more of the slice's calls fail than agents get wrong at a hard tool.
pub(super) fn is_broken(search: &Search<'_>, sided: &Sided<'_, '_>) -> bool {
    let are_breakages = !is_mostly(search, sided, &[Fault::Caller, Fault::Unknown]);
    sided.hits().count() as f64
        >= STANDING_RATES[usize::from(are_breakages)] * sided.side(true).count() as f64
}

pub(super) fn find<'a>(search: &Search<'a>, claims: &[Claim<'a>]) -> Option<Explanation<'a>> {
    let traits = [failed_start(), any_breakage(search.summary), any_failure(search.summary)];
    let each = traits.into_iter().filter_map(|mut sought| {
        (sought.prior, sought.cost) = (&STANDING, 0.0);
        let (sought, observations) = (&sought, &search.observe_as_one(&sought, claims));
        let question =
            Question::new(Scan { search, sought, observations, seeks_changes: false }, claims);
        best_of(question.candidates.iter().take(MAX_TESTED).filter_map(|it| test(&question, it)))
    });
    best_of(each)
}

/// Whether these requests fail enough, and matter enough, to be more than a hard tool.
fn are_broken_requests(question: &Question<'_, '_>, terms: &[Term], sided: &Sided<'_, '_>) -> bool {
    let (search, sides, alike) = (question.search, sided.all_calls(), sided.like_calls());
    let are_whole_tools = terms.iter().all(|term| term.is(search, &AxisKind::Tool));
    // Each tool of a set must qualify by itself.
    let each_fails = sided.by_tool().iter().all(|[_, inside]| 2.0 * inside.hits >= inside.calls);
    let stand_out_in_their_tool = alike.inside.rate() >= 0.5 && is_grave(&alike);
    let fail =
        stand_out_in_their_tool || ((each_fails || !are_whole_tools) && is_broken(search, sided));
    let is_first = question.claims.iter().all(|it| it.found.family(search) != Family::Data);
    let never_work = are_whole_tools && sides.inside.hits == sides.inside.calls;
    let are_enough = are_whole_tools || sides.inside.hits >= MIN_STANDING_FAILURES;
    fail && are_enough && (never_work || (is_first && has_most_failures(&sides)))
}

/// Whether most of the sessions that it hits go on to a good call of the same tool.
fn is_got_past(search: &Search<'_>, sided: &Sided<'_, '_>) -> bool {
    let good = search.calls.iter().filter(|call| call.is_good());
    let last_good: HashMap<_, _> = good.map(|call| ((call.unit, call.tool), call.index)).collect();
    let last_hits: HashMap<_, _> =
        sided.hits().map(|hit| ((hit.unit, hit.tool), hit.index)).collect();
    let got_past = last_hits.iter().filter(|(key, index)| last_good.get(key) > Some(index));
    2 * got_past.count() > last_hits.len()
}

fn test<'a>(question: &Question<'_, 'a>, candidate: &Candidate) -> Option<Explanation<'a>> {
    let (Question { search, sought, .. }, terms) = (question, &candidate.terms);
    let sided = question.sided(terms);
    let sides = Some(sided.all_calls()).filter(is_grave)?;
    // Some callers are clumsy, and some arguments are hard.
    if is_mostly(search, &sided, &[Fault::Caller]) && !is_broken(search, &sided) {
        return None;
    }
    let sides = if terms.iter().all(|term| term.family(search) == Family::Data) {
        are_broken_requests(question, terms, &sided).then_some(sides)?
    } else {
        // A caller may just be fond of a tool that often fails, or be on another release.
        let mut alike = sided.clone();
        alike.keep_shared_releases();
        Some(alike.like_calls()).filter(|sides| sides.inside.hits > 0)?
    };
    let evidence = Some(of_break(sought.prior, &sides) - candidate.cost)
        .filter(|it| *it >= STANDING.bar - LEAD)?;
    let mut found = question.explanation(candidate, evidence, &sided);
    (found.timing, found.is_standing) = (Timing::new(search, &found.terms, &sided), true);
    found.is_got_past = found.family(search) == Family::Data
        && terms.iter().any(|term| term.axis(search).is_some_and(|axis| axis.is_argument()))
        && is_got_past(search, &sided);
    let is_rival = |term: &Term| {
        term.family(search) != found.family(search) && !term.is(search, &AxisKind::Protocol)
    };
    if let Some(rival) =
        question.ties(&terms[0]).find(is_rival).filter(|_| terms.len() == 1 && found.is_proved())
    {
        (found.rivals, found.strength) = (vec![rival], -LEAD / 2.0);
    }

    // If it has an error of its own, the other errors there are background.
    let commonest = most_common(sided.hits().filter_map(|hit| Some((hit.outcome.signature()?, 1))));
    if let Some((own, _)) =
        commonest.filter(|(_, count)| *count as f64 >= SAME_HITS * sided.hits().count() as f64)
    {
        found.symptom_trait =
            with_errors(sought.symptom, sought.prior, search.summary, |it, _| it == own);
    }
    Some(found)
}

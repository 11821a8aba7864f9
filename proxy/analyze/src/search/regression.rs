//! Asks of one trait whether it got worse: on some build or replica, or at some time.

use mcpblame_record::Timestamp;

use super::axes::{AxisKind, Family};
use super::explanation::{Basis, Claim, Explanation};
use super::question::{Question, best_of};
use super::scan::{Candidate, Scan};
use super::sides::Sided;
use super::space::Search;
use super::terms::{Slice, Term};
use super::timing::{CauseStatus, Timing};
use super::{absence, rewording, standing, work};
use crate::evidence::{Tally, of_break};
use crate::priors::{
    ENDED, GRAVE_FACTOR, LEAD, MIN_UNTRIED_FAILURES, REDEFINED_BONUS, SAME_HITS, STANDING,
};
use crate::traits::Trait;

/// How many of the slices that `scan` proposes are tested. Slices of one term are tested besides.
const MAX_TESTED: usize = 8;

/// The slice that fits best among those that are proved, or else the strongest lead.
pub(super) fn find<'a>(
    search: &Search<'a>,
    sought: &Trait<'a>,
    claims: &[Claim<'a>],
) -> Option<Explanation<'a>> {
    let observations = &search.observe(sought, claims)?;
    let question =
        &Question::new(Scan { search, sought, observations, seeks_changes: true }, claims);
    let all = tested(question).chain(untried_tools(question)).filter_map(|it| dated(question, it));
    let found = best_of(all.filter_map(|found| question.with_rivals(found)));
    let inferred = absence::by_absence(question, found.as_ref());
    inferred.and_then(|inferred| dated(question, inferred)).or(found)
}

/// All that is at least a lead against the build on trial.
pub(crate) fn on_trial<'a>(
    search: &Search<'a>,
    sought: &Trait<'a>,
) -> Option<Vec<Explanation<'a>>> {
    let observations = &search.observe(sought, &[])?;
    Some(
        tested(&Question::new(Scan { search, sought, observations, seeks_changes: true }, &[]))
            .collect(),
    )
}

fn tested<'a>(question: &Question<'_, 'a>) -> impl Iterator<Item = Explanation<'a>> {
    let (search, all) = (question.search, question.candidates.iter());
    // In one long session, any outage also begins at some age.
    let has_place = |it: &Candidate| it.terms.iter().any(|term| term.is_place(search));
    let windows = all
        .clone()
        .filter(|candidate| candidate.terms.iter().any(Term::is_window) && !has_place(candidate));
    let window = windows.max_by(|a, b| a.gain.total_cmp(&b.gain));
    let changes = all.filter(move |candidate| {
        let is_a_window = has_place(candidate)
            && window.is_some_and(|window| window.fits_as_well_as(candidate.gain));
        !search.changes(&candidate.terms).is_empty() && !is_a_window
    });
    let tested = changes.enumerate().filter(|(rank, it)| *rank < MAX_TESTED || it.terms.len() == 1);
    tested.filter_map(|(_, candidate)| test(question, candidate))
}

fn test<'a>(question: &Question<'_, 'a>, candidate: &Candidate) -> Option<Explanation<'a>> {
    let (Question { search, sought, .. }, terms) = (question, &candidate.terms);
    let is_of_release = terms.iter().any(|term| term.is(search, &AxisKind::Release));
    let is_of_client = terms.iter().any(|term| term.family(search) == Family::Client);
    let mut sided = question.sided(terms);
    if !is_of_release && search.trial.is_none() {
        sided.keep_shared_releases();
    }
    if !is_of_client && sought.errors.is_some() {
        sided.drop_mistakes();
    }
    if sought.is_timed {
        sided.drop_new_work();
    }
    sided.hits().find(|hit| !hit.row.is_baseline)?;

    let mut cost = candidate.cost + sought.cost;
    if is_of_release
        && sought.prior.follows_work
        && search.redefined.contains(&sided.tools_hit()[0])
    {
        cost -= REDEFINED_BONUS * sought.prior.bar;
    }
    let is_a_lead = |evidence: &f64| evidence - cost >= sought.prior.bar - LEAD;
    let sides = Some(sided.like_calls()).filter(|sides| sides.inside.hits > 0)?;
    let own = of_break(sought.prior, &sides);
    let of_all =
        was_absent(&sides.outside, sides.inside.hits as f64 / (sides.inside.calls + 1) as f64)
            .then(|| against_all_callers(question, terms));
    let mut evidence = Some(of_all.flatten().map_or(own, |all| all.max(own))).filter(is_a_lead)?;
    evidence = evidence.min(rewording::limit(question, terms, &sided).unwrap_or(evidence));
    evidence /= work::discount(search, terms).min(sought.prior.max_discount);
    if sought.is_lead_at_most {
        evidence = evidence.min(cost + sought.prior.bar - LEAD / 2.0);
    }
    if !is_a_lead(&evidence) || !terms.iter().all(|term| needs(question, candidate, term)) {
        return None;
    }
    let terms: Vec<_> = terms.iter().map(|term| latest_releases(question, term)).collect();
    let own = Slice::new(search, &terms);
    sided.all.retain(|(seen, is_inside)| !is_inside || own.has(&seen.call.row));
    sided.hits().next()?;
    Some(question.explanation(&Candidate { terms, ..*candidate }, evidence - cost, &sided))
}

/// Bad releases with a good one between them are each a trouble of their own. This keeps the last.
fn latest_releases(question: &Question<'_, '_>, term: &Term) -> Term {
    let search = question.search;
    let is_a_set = term.is(search, &AxisKind::Release) && term.values().len() > 1;
    let (Term::Values { axis, values }, true) = (term, is_a_set) else {
        return term.clone();
    };
    let spans =
        || values.iter().map(|&value| (value, search.axes[*axis].values[value as usize].seen));
    let own = Slice::new(search, [term]);
    let good = question.observations.iter().filter(|it| !it.is_hit && !own.has(&it.call.row));
    let is_between = |time: &Option<Timestamp>| {
        spans().any(|(_, seen)| *time < seen.first())
            && spans().all(|(_, seen)| *time < seen.first() || seen.last() < *time)
    };
    let since = good.map(|it| it.call.row.time.get()).rfind(is_between).flatten();
    let values = spans().filter(|(_, seen)| seen.first() >= since).map(|(value, _)| value);
    Term::Values { axis: *axis, values: values.collect() }
}

/// Whether these calls have at most half of this rate, and chance would hardly give them at all of it.
fn was_absent(calls: &Tally, rate: f64) -> bool {
    2.0 * calls.rate() <= rate
        && (1.0 - rate).powf(calls.calls as f64 - calls.hits as f64 / rate) <= ENDED
}

/// A small caller has a short past. If that shows the change at all, and nobody else has the trait
/// either, everyone's calls can prove it.
fn against_all_callers(question: &Question<'_, '_>, terms: &[Term]) -> Option<f64> {
    let Question { search, sought, observations, .. } = *question;
    terms.iter().find(|term| term.is(search, &AxisKind::Caller))?;
    let slice = Slice::new(search, terms);
    let sides = Sided::by(search, observations, |call| Some(slice.has(&call.row))).like_calls();
    (GRAVE_FACTOR * sides.outside.hits as f64 <= sides.inside.hits as f64)
        .then(|| of_break(sought.prior, &sides))
}

/// A term is needed only if it leaves some calls out, and those are as usual.
fn needs(question: &Question<'_, '_>, candidate: &Candidate, term: &Term) -> bool {
    let Question { search, sought, observations, .. } = *question;
    let wider: Vec<_> = candidate.terms.iter().filter(|other| *other != term).cloned().collect();
    if search.changes(&wider).is_empty() {
        return true;
    }
    let own = Slice::new(search, [term]);
    let left_out = observations.iter().filter(|seen| !own.has(&seen.call.row));
    let sides = Sided::new(search, left_out, &wider).like_calls();
    let are_few = (sides.inside.hits as f64) < (1.0 - SAME_HITS) * candidate.weight.hits;
    // A window needs more, because its edges can always be drawn to leave out a few good calls.
    let rate = candidate.weight.hits / (candidate.weight.calls + 1.0);
    let leaves_enough = if term.is_window() && are_few {
        was_absent(&sides.inside, rate)
    } else {
        sides.inside.calls > 0
    };
    leaves_enough && (are_few || of_break(sought.prior, &sides) < sought.prior.bar)
}

/// A tool that always fails on the newest release, and was never called before it. Whether it would
/// have worked then cannot be known, so it is a lead at most.
fn untried_tools<'a>(question: &Question<'_, 'a>) -> Option<Explanation<'a>> {
    let Question { search, sought, .. } = *question;
    let (axis, value) = search.newest_release().filter(|_| sought.errors.is_some())?;
    let candidate = Candidate { terms: vec![Term::one(axis, value)], ..Candidate::default() };
    let mut sided = question.sided(&candidate.terms);
    let tools = sided.by_tool();
    sided.all.retain(|(seen, _)| {
        let [before, now] = tools[seen.call.tool as usize];
        before.calls == 0.0 && now.hits == now.calls && now.hits >= MIN_UNTRIED_FAILURES
    });
    sided.all.first()?;
    let (evidence, bar) =
        (of_break(sought.prior, &sided.all_calls()) - sought.cost, sought.prior.bar);
    (evidence >= bar - LEAD)
        .then(|| question.explanation(&candidate, evidence.min(bar - LEAD / 2.0), &sided))
}

/// `None` for what was there first and is no worse for that, such as the release before a fix.
fn dated<'a>(question: &Question<'_, 'a>, mut found: Explanation<'a>) -> Option<Explanation<'a>> {
    let (search, is_failure) = (question.search, question.sought.symptom.mildness == 0);
    let mut sided = question.sided(&found.terms);
    sided.all.retain(|(seen, _)| found.tools.contains(&seen.call.tool));
    found.timing = Timing::new(search, &found.terms, &sided);
    if question.sought.is_outlived {
        found.timing.status = CauseStatus::Ended;
    }
    let (Timing { onset, came_first, rollout, .. }, sides) = (found.timing, sided.all_calls());
    // A build beside others needs no onset, and nor does a cycle: each has its comparison at hand.
    let needs_onset =
        found.family(search) != Family::Build && !matches!(found.terms[0], Term::Cycle(_));
    found.is_standing = came_first || (needs_onset && onset.is_none());
    if found.is_standing {
        found.strength = if found.basis == Basis::Rates {
            found.evidence - STANDING.bar
        } else {
            found.strength
        };
        let is_grave =
            standing::is_grave(&sides) && (!came_first || standing::is_broken(search, &sided));
        return (is_failure && is_grave && found.strength >= -LEAD).then_some(found);
    }
    // Each of two shapes lacks something of the other. So a return to the first is a fix, and a field
    // that most calls lack from the start is one that the others have gained.
    let is_gain = onset.is_none()
        && !question.sought.fields.is_empty()
        && sides.inside.calls > sides.outside.calls;
    (is_failure || !(rollout.has_returned || is_gain)).then_some(found)
}

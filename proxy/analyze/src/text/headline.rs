//! The first sentence. It names the symptom, and what is to blame.

use mcpblame_record::registry::split_release;

use super::naming::{detail, label, name, phrase};
use super::packages;
use crate::assessment::{Assessment, ServerState};
use crate::counts::Unit;
use crate::dataset::Role;
use crate::details::{CauseDetails, Verdict};
use crate::search::axes::{AxisKind, AxisValue};
use crate::search::terms::Term;
use crate::summary::Cell;
use crate::words::{capitalised, listed, stretch};

pub(crate) fn headline(assessment: &Assessment<'_>, unit: Unit, has_new_forms: bool) -> String {
    match (assessment.causes.first(), &assessment.leads[..]) {
        (Some(cause), _) => format!("{}.", claim(assessment, cause, "")),
        (None, [lead, ..])
            if assessment.state != ServerState::Failing || !lead.cause.rivals.is_empty() =>
        {
            lead_in_words(assessment, lead)
        }
        (None, _) => without_cause(assessment, unit, has_new_forms),
    }
}

pub(crate) fn lead_in_words(assessment: &Assessment<'_>, lead: &CauseDetails<'_>) -> String {
    let [own, rival] =
        [&lead.cause.terms, &lead.cause.rivals].map(|terms| label(assessment, terms));
    match lead.cause.rivals.is_empty() {
        true => format!("{}.", claim(assessment, lead, "Not proved: ")),
        false => format!(
            "Undetermined: {} follow one of these, which cannot be told apart: {own}; {rival}.",
            lead.symptom().plural
        ),
    }
}

pub(crate) fn when(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (timing, history) = (details.cause.timing, assessment.history);
    let onset = history.moment(timing.onset?);
    Some(match timing.last_hit.filter(|_| details.has_ended()) {
        Some(end) => format!("from {}", stretch(onset, &history.moment(end))),
        None => format!("since {onset}"),
    })
}

/// `opening` is empty for a cause.
fn claim(assessment: &Assessment<'_>, details: &CauseDetails<'_>, opening: &str) -> String {
    let (tools, symptom) = (details.tool_names(assessment.history), details.symptom());
    let is_whole = tools.is_empty()
        || (details.unit == Unit::Sessions && details.cause.symptom_trait.removed.is_empty());
    let is_split = details.is_split(&assessment.search);
    let inferred = if details.cause.is_inferred() { " (inferred)" } else { "" };
    let opening = match opening {
        "" if is_split
            && !assessment.history.names().is_of_one_machine
            && details.verdict != Verdict::Cutover =>
        {
            format!("{} split{inferred}: ", capitalised(details.verdict.word()))
        }
        given => given.into(),
    };
    // A tool's name keeps its case.
    let opened = |words: &str| capitalised(&format!("{opening}{words}"));
    let subject =
        if is_whole { opened("the server") } else { opening.clone() + &listed(&tools, "and") };
    let [is, has_been] = match (details.has_ended(), is_whole || tools.len() == 1) {
        (true, true) => ["was"; 2],
        (true, false) => ["were"; 2],
        (false, true) => ["is", "has been"],
        (false, false) => ["are", "have been"],
    };
    let detail = detail(assessment, &details.cause).map(|it| format!(": {it}")).unwrap_or_default();
    let (doing, terms) = (symptom.doing, &details.cause.terms);
    if let Some(when) = when(assessment, details).filter(|_| !is_split) {
        return format!(
            "{subject} {has_been} {doing} {when}{}{inferred}{detail}",
            what_changed(assessment, details)
        );
    }
    match details.verdict {
        Verdict::Fleet | Verdict::Cutover => {
            format!(
                "{subject} {is} {doing} on {}{}{detail}",
                phrase(assessment, &terms[0]),
                peers(assessment, details)
            )
        }
        verdict => {
            let verb = if verdict == Verdict::Time { "cluster in" } else { "follow" };
            format!("{} {verb} {}{detail}", opened(symptom.plural), label(assessment, terms))
        }
    }
}

/// The releases that run beside the blamed one, or that came after it.
fn peers(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> String {
    let axis = details.cause.terms[0].axis(&assessment.search);
    let Some((axis, (seen, mut others))) = axis.zip(details.releases(&assessment.search)) else {
        return String::new();
    };
    others.retain(|other| other.seen.last() >= seen.first());
    others.sort_by_key(|other| other.seen.first());
    match (details.verdict, others.first()) {
        (_, None) => String::new(),
        (Verdict::Cutover, Some(next)) => format!(", until {} replaced it", name(axis, next)),
        _ => {
            let runs = if details.has_ended() { "ran" } else { "runs" };
            format!(
                ", which {runs} beside {}",
                listed(others.iter().map(|it| name(axis, it)), "and")
            )
        }
    }
}

fn what_changed(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> String {
    let (search, terms) = (&assessment.search, &details.cause.terms);
    if let Some(moved) = details.moved.as_ref().filter(|moved| moved.is_same_release) {
        let release = moved.old.package().map(|package| format!(", {package}")).unwrap_or_default();
        return format!(", on the same release{release}: {}", packages::change(&moved.changes[0]));
    }
    let before = details.release_before(search).filter(|_| details.verdict != Verdict::Fleet);
    let Some((axis, old)) = terms[0].axis(search).zip(before) else {
        let others =
            terms.iter().filter(|term| !term.is_window() && !term.is(search, &AxisKind::Tool));
        let has_builds = details.unit != Unit::Intervals
            && details
                .hits
                .iter()
                .any(|hit| hit.source.version.is_some() || hit.source.build.is_some());
        return match label(assessment, &others.cloned().collect::<Vec<_>>()) {
            who if who.is_empty() && !has_builds => who,
            who if who.is_empty() => ", and no new build accounts for it".to_owned(),
            who if terms.iter().any(|term| matches!(term, Term::Cycle(_))) => format!(", in {who}"),
            who if details.verdict == Verdict::Fleet => format!(", on {who}"),
            who => format!(", for {who}"),
        };
    };
    let blamed = terms[0].values().iter().map(|&value| &axis.values[value as usize]);
    let new = blamed.min_by_key(|value| value.seen.first()).unwrap_or(old);
    match [old, new].map(name_and_version) {
        [Some((package, from)), Some((same, to))] if package == same && from != to => {
            format!(", when {package} went from {from} to {to}")
        }
        _ if axis.dimension == "contract_hash" => {
            ", when its tool list changed with no new release".into()
        }
        _ if axis.dimension == "dependencies_hash" => {
            ", when the packages beside it changed".into()
        }
        [Some(old), Some(new)] if old == new => {
            format!(", when {}@{} changed with no new release", old.0, old.1)
        }
        _ => format!(", when {} replaced {}", name(axis, new), name(axis, old)),
    }
}

fn name_and_version(release: &AxisValue) -> Option<(&str, &str)> {
    split_release(release.package.as_ref()?)
}

fn without_cause(assessment: &Assessment<'_>, unit: Unit, has_new_forms: bool) -> String {
    let period = || assessment.history.summary.all_cells().filter(|cell| cell.row.is_in_totals());
    let has_failures = assessment.history.cells().any(|cell| cell.is_bad());
    let grave = || assessment.findings().iter().find(|finding| finding.is_grave);
    match assessment.state {
        ServerState::Failing if assessment.is_mostly_bad && reads_as_errors(assessment) => {
            "Failing: most results read like errors, though they lack `isError`.".into()
        }
        ServerState::Failing if !period().any(|cell| cell.has_passed()) => {
            format!("Failing: no {} succeeded, so there is nothing to compare with.", unit.noun())
        }
        ServerState::Failing => match grave().filter(|_| !assessment.is_mostly_bad) {
            Some(finding) => {
                format!("Failing. {}", assessment.bad_endings().unwrap_or(finding.rule.meaning()))
            }
            None => format!("Failing: most {}s go badly, and no split explains it.", unit.noun()),
        },
        _ if assessment.coverage.losses().any(|loss| loss.could_hide_trouble) => {
            "Cannot tell: records are missing that could hide trouble.".into()
        }
        _ if assessment.hides_versions => {
            "Undetermined: the failures name no version, and follow nothing else.".into()
        }
        ServerState::Steady if has_failures => "Steady: nothing is worse than usual.".into(),
        _ if has_failures => "Undetermined: too few calls to say what is usual.".into(),
        _ if has_new_forms => "Nothing failed, but something has changed.".into(),
        _ if assessment.findings().iter().any(|finding| !finding.is_minor()) => {
            "Nothing failed, but there are findings.".into()
        }
        _ if assessment.history.data.unrecorded().0 > 0 => {
            "Healthy, as far as was recorded.".into()
        }
        _ if period().any(|cell| cell.has_failed()) => {
            "Healthy, apart from expected errors.".into()
        }
        _ if period().any(|cell| cell.row.role == Role::Work) => "Healthy.".into(),
        _ if period().any(|cell| cell.row.is_counted()) => {
            "Healthy, as far as sessions show.".into()
        }
        _ => "Nothing failed, and no call or session was finished.".into(),
    }
}

pub(crate) fn reads_as_errors(assessment: &Assessment<'_>) -> bool {
    let calls = |is_so: fn(&Cell<'_>) -> bool| {
        assessment.history.cells().filter(is_so).map(|it| it.count).sum::<u64>()
    };
    2 * calls(|it| it.is_bad() && !it.has_failed()) > calls(|it| it.row.is_counted())
}

//! The first sentence: what is worse, since when, and what changed then.

use mcpblame_record::{Text, Timestamp};

use super::naming::{label, name, phrase};
use super::packages;
use super::words::{capitalised, listed, moment, quoted, stretch};
use crate::dataset::Role;
use crate::diagnose::Context;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::axes::{Kind, VERSION, Value};
use crate::diagnose::batches::Batch;
use crate::diagnose::diagnosis::{Cause, State, SymptomKind, Verdict};
use crate::diagnose::findings::Finding;
use crate::diagnose::history::History;
use crate::diagnose::ranking::most_common;
use crate::diagnose::story::Story;
use crate::diagnose::terms::Term;
use crate::diagnose::timing::Timing;
use crate::wording::asks_for_sign_in;

pub(in crate::diagnose) fn summary(
    context: &Context<'_>,
    assessment: &Assessment,
    findings: &[Finding],
) -> String {
    let history = context.history;
    let Some(story) = context.stories.first().filter(|_| !context.outcome.causes.is_empty()) else {
        return without_cause(context, assessment, findings);
    };
    match when(history, story.cause.timing).filter(|_| !story.is_split()) {
        Some(when) => format!("Worse {when}{}.", what_changed(history, story)),
        None => as_a_split(history, story),
    }
}

pub(super) fn when(history: &History, timing: Timing) -> Option<String> {
    let onset = history.moment(timing.onset?);
    Some(match timing.last_hit.filter(|_| !timing.is_ongoing) {
        Some(end) => format!("from {}", stretch(onset, &history.moment(end))),
        None => format!("since {onset}"),
    })
}

fn what_changed(history: &History, story: &Story<'_>) -> String {
    let (cause, first) = (story.cause, &story.cause.terms[0]);
    if let Some(moved) = story.moved.as_ref().filter(|it| it.is_same_release) {
        let release = moved.old.package().map(|it| format!(", {it}")).unwrap_or_default();
        return format!(", on the same release{release}: {}", packages::change(&moved.changes[0]));
    }
    let inferred = if cause.is_inferred() { " (inferred)" } else { "" };
    let before =
        story.rollout.as_ref().filter(|_| story.verdict != Verdict::Fleet).and_then(|it| it.before);
    let (Some(axis), Some(old)) = (first.axis(history), before) else {
        let others =
            cause.terms.iter().filter(|it| !it.is_window() && !it.is(history, &Kind::Tool));
        return match label(history, &others.cloned().collect::<Vec<_>>()) {
            who if who.is_empty()
                && story
                    .hits
                    .iter()
                    .all(|it| it.source.version.is_none() && it.source.build.is_none()) =>
            {
                who
            }
            who if who.is_empty() => ", and no new build accounts for it".to_owned(),
            who if cause.terms.iter().any(|it| matches!(it, Term::Cycle(_))) => {
                format!(", in {who}")
            }
            who if story.verdict == Verdict::Fleet => format!(", on {who}"),
            who => format!(", for {who}"),
        };
    };
    let new =
        first.values().iter().map(|&it| &axis.values[it as usize]).min_by_key(|it| it.seen.first());
    let new = new.unwrap_or(old);
    match (name_and_version(old), name_and_version(new)) {
        (Some(old), Some(new)) if old == new => {
            format!(", when {}@{} changed with no new release", old.0, old.1)
        }
        (Some(old), Some(new)) if old.0 == new.0 => {
            format!(", when {} went from {} to {}{inferred}", old.0, old.1, new.1)
        }
        _ => format!(", when {} replaced {}{inferred}", name(axis, new), name(axis, old)),
    }
}

fn name_and_version(release: &Value) -> Option<(&str, &str)> {
    release.package.as_ref()?.rsplit_once('@')
}

/// For a cause that sets builds apart, or that has no beginning.
fn as_a_split(history: &History, story: &Story<'_>) -> String {
    let (cause, what) = (story.cause, story.kind().plural());
    let (first, label) = (phrase(history, &cause.terms[0]), label(history, &cause.terms));
    let inferred = if cause.is_inferred() { " (inferred)" } else { "" };
    let Some(rollout) =
        story.rollout.as_ref().filter(|it| it.seen.0.is_some() && story.verdict != Verdict::Client)
    else {
        let verb = if story.verdict == Verdict::Time { "cluster in" } else { "follow" };
        return format!(
            "{} split{inferred}: {what} {verb} {label}.",
            capitalised(story.verdict.word())
        );
    };
    let axis = cause.terms[0].axis(history).unwrap_or(&history.axes[VERSION]);
    let builds = match rollout.beside + cause.terms[0].values().len() {
        2 => "two builds".to_owned(),
        count => format!("{count} builds"),
    };
    let tense = if rollout.has_ended { "were" } else { "are" };
    match (story.verdict, rollout.after) {
        (Verdict::Cutover, Some(new)) => {
            format!(
                "Cutover{inferred}: {what} followed {first}, until {} replaced it.",
                name(axis, new)
            )
        }
        (Verdict::Cutover, None) => format!("Cutover{inferred}: {what} came with {first}."),
        _ if story.kind() == SymptomKind::Error => {
            format!("Fleet split{inferred}: {builds} {tense} answering.")
        }
        _ => {
            format!("Fleet split{inferred}: {builds} {tense} answering, and {what} follow {first}.")
        }
    }
}

fn without_cause(context: &Context<'_>, assessment: &Assessment, findings: &[Finding]) -> String {
    let history = context.history;
    let labels: Vec<_> = context.stories.iter().map(|it| label(history, &it.cause.terms)).collect();
    let grave = findings.iter().find(|it| it.is_grave).map_or("", |it| it.rule.meaning());
    match (&labels[..], &context.stories[..]) {
        ([_, _, ..], _) => {
            format!("Undetermined: these cannot be told apart: {}.", labels.join("; "))
        }
        ([lead], [story]) if story.cause.is_standing => {
            format!(
                "Nothing got worse. Most failures are of {lead}, in too few sessions to prove a cause."
            )
        }
        ([lead], [story]) => {
            format!(
                "Undetermined: {} point to {lead}, on too little evidence.",
                story.kind().plural()
            )
        }
        _ if assessment.is_mostly_bad && reads_as_errors(history) => {
            "Failing: most results read like errors, though they lack `isError`.".into()
        }
        _ if assessment.is_mostly_bad && assessment.good == 0 => {
            format!(
                "Failing: no {} succeeded, so there is nothing to compare with.",
                context.unit.noun()
            )
        }
        _ if assessment.is_mostly_bad => {
            format!("Failing: most {}s go badly, and no split explains it.", context.unit.noun())
        }
        _ if !grave.is_empty() => format!("Failing. {grave}"),
        _ if context.coverage.losses().any(|it| it.could_hide_trouble) => {
            "Cannot tell: records are missing that could hide trouble.".into()
        }
        _ if assessment.verdict == Verdict::Healthy && !context.form_changes.is_empty() => {
            "Nothing failed, but something has changed.".into()
        }
        _ if assessment.verdict == Verdict::Healthy => healthy(history, findings).into(),
        _ if assessment.hides_versions => {
            "Undetermined: the failures name no version, and follow nothing else.".into()
        }
        _ if assessment.state == State::Steady => "Steady: nothing is worse than usual.".into(),
        _ => "Undetermined: too few calls to say what is usual.".into(),
    }
}

pub(super) fn reads_as_errors(history: &History) -> bool {
    let calls = |is_so: fn(&Batch<'_>) -> bool| {
        history.batches().filter(is_so).map(|it| it.count).sum::<u64>()
    };
    2 * calls(|it| it.is_bad() && !it.has_failed()) > calls(|it| it.row.is_counted())
}

fn healthy(history: &History, findings: &[Finding]) -> &'static str {
    let period = || history.all_batches().filter(|it| it.row.is_in_totals());
    if !findings.is_empty() {
        "Nothing failed, but there are findings."
    } else if history.data.unrecorded().0 > 0 {
        "Healthy, as far as was recorded."
    } else if period().any(|it| it.has_failed()) {
        "Healthy, apart from expected errors."
    } else if period().any(|it| it.row.role == Role::Work) {
        "Healthy."
    } else if period().any(|it| it.row.is_counted()) {
        "Healthy, as far as sessions show."
    } else {
        "Nothing failed, and no call or session was finished."
    }
}

/// The summary, and the next step.
pub(in crate::diagnose) fn of_incident(
    servers: &[Text],
    onset: Timestamp,
    causes: &[&Cause],
) -> (String, String) {
    let start = moment(onset, false);
    let end = causes
        .iter()
        .filter_map(|it| it.last_hit)
        .max()
        .filter(|_| causes.iter().all(|it| !it.ongoing));
    let when = end.map_or(format!("since {start}"), |end| {
        format!("from {}", stretch(start.clone(), &moment(end, false)))
    });
    let shared = most_common(causes.iter().filter_map(|it| Some((it.error.as_ref()?, 1))))
        .filter(|it| it.1 > 1);
    let example = shared.and_then(|(error, _)| {
        causes.iter().find(|it| it.error.as_ref() == Some(error))?.example.as_ref()
    });
    let error = example.map_or(".".into(), |it| format!(", with the error {}", quoted(it)));
    let (first, is_of_caller) =
        (causes[0], matches!(causes[0].verdict, Verdict::Tenant | Verdict::Client));
    let is_shared = is_of_caller
        && causes.iter().all(|it| (&it.dimension, &it.value) == (&first.dimension, &first.value));
    let who = first
        .value
        .as_ref()
        .filter(|_| is_shared)
        .map(|it| format!(", for {} {it}", first.dimension.replace('_', " ")));
    let step = match first.verdict {
        Verdict::Cutover | Verdict::Fleet => {
            "Look at what updated them all at once, such as a shared dependency."
        }
        _ if example.is_some_and(|it| asks_for_sign_in(it)) => {
            "Sign in again, or renew the token that they share."
        }
        _ if is_of_caller => {
            "Look at what changed for that caller then: its credential, its network or its release."
        }
        _ => "Look at what they all depend on, such as a database or a network.",
    };
    let (servers, who) = (listed(servers, "and"), who.unwrap_or_default());
    (format!("{servers} got worse together, {when}{who}{error}"), step.into())
}

//! Tells what happened: what each cause does, its error, and how a changed contract meets the calls.

use mcpblame_contract::diff::Severity;
use mcpblame_record::VersionSource;
use mcpblame_record::display::pluralize;

use super::naming::{label, literal, phrase};
use super::summary::when;
use super::words::{capitalised, listed, part_of, quoted};
use super::{effects, packages};
use crate::diagnose::Context;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::axes::{Axis, BUILD, Family, Kind, VERSION};
use crate::diagnose::batches::Batch;
use crate::diagnose::contracts::accounts_for;
use crate::diagnose::diagnosis::{Basis, ContractChange, FormChange, SymptomKind, Verdict};
use crate::diagnose::explanation::{Explanation, Strength};
use crate::diagnose::history::History;
use crate::diagnose::ranking::{most_common, ranked};
use crate::diagnose::remainder::Remainder;
use crate::diagnose::sample::Evidence;
use crate::diagnose::signs::NO_TEXT;
use crate::diagnose::story::Story;
use crate::diagnose::symptom::Test;
use crate::wording::telling_line;

/// As many as fit on one screen with the rest.
const TOLD_TOOLS: usize = 3;
const TOLD_CHANGES: usize = 2;
const TOLD_CAUSES: usize = 2;
/// Fewer share a value by chance.
const MIN_SHARING_CALLS: u64 = 5;

pub(in crate::diagnose) fn sentences(
    context: &Context<'_>,
    assessment: &Assessment,
) -> Vec<String> {
    let (history, outcome) = (context.history, context.outcome);
    let mut told = Vec::new();
    if let Some(story) = context.stories.first() {
        let is_in_table = story.kind() == SymptomKind::Error
            && (outcome.causes.is_empty() || story.is_split())
            && (story.cause.is_standing || story.cause.tools.len() == 1);
        if !is_in_table {
            told.extend(effects::sentences(history, story, TOLD_TOOLS));
        }
        told.extend(
            [error(history, story), violation(story), contract(history, story)]
                .into_iter()
                .flatten(),
        );
        let moved = story
            .moved
            .as_ref()
            .filter(|it| it.is_same_release || story.kind() == SymptomKind::Start);
        let moved = moved.and_then(|it| {
            packages::others(it, usize::from(it.is_same_release && !story.is_split()))
        });
        let notes = [
            moved,
            shared_value(history, story),
            beginning(history, story),
            basis(history, story),
            equals(history, story.cause),
        ];
        told.extend(notes.into_iter().flatten());
    } else if assessment.is_mostly_bad {
        told.extend(commonest_error(history));
    }
    let further = context.stories.iter().take(outcome.causes.len()).skip(1);
    told.extend(
        further.take(TOLD_CAUSES).map(|story| further_cause(history, story, &context.stories[0])),
    );
    let untold = outcome.causes.len().saturating_sub(1 + TOLD_CAUSES) as u64;
    told.extend((untold > 0).then(|| format!("The JSON has {}.", pluralize(untold, "more cause"))));
    if !outcome.causes.is_empty() && !outcome.suspects.is_empty() {
        let labels: Vec<_> = outcome.suspects.iter().map(|it| label(history, &it.terms)).collect();
        told.push(format!(
            "What is left follows one of these, which cannot be told apart: {}.",
            labels.join("; ")
        ));
    }
    told.extend(
        outcome
            .doubts
            .iter()
            .find(|it| it.strength == Strength::Slight)
            .map(|it| slight(history, it)),
    );
    told.extend(context.form_changes.iter().take(TOLD_CHANGES).map(new_form));
    told
}

fn error(history: &History, story: &Story<'_>) -> Option<String> {
    if story.kind() == SymptomKind::Start {
        return failed_start(history, story.hits.last()?);
    }
    let (signature, is_new) = story.error.filter(|it| it.0.text != format!("({NO_TEXT})"))?;
    let said =
        story.example(history).map_or_else(|| format!("{}.", signature.text), |it| quoted(it));
    let last_words =
        story.hits.last().filter(|_| signature.is_crash).and_then(|it| stderr_line(history, it));
    let last_words = last_words.map(|it| format!(" Its stderr said {it}")).unwrap_or_default();
    Some(format!("The {}error: {said}{last_words}", if is_new { "new " } else { "" }))
}

fn stderr_line(history: &History, calls: &Batch<'_>) -> Option<String> {
    let life = history.data.sessions[calls.row.session as usize].life?;
    telling_line(history.data.lives[life].stderr_tail.as_ref()?).map(quoted)
}

/// What the summary leaves out of when it began.
fn beginning(history: &History, story: &Story<'_>) -> Option<String> {
    let (cause, first) = (story.cause, &story.cause.terms[0]);
    let onset = history.moment(cause.timing.onset?);
    match story.verdict {
        _ if cause.is_standing => {
            Some(format!("These calls begin at {onset}, and have failed from the first."))
        }
        Verdict::Time if story.came_with_new_replicas(history) => {
            Some("The replicas were replaced at that time.".into())
        }
        Verdict::Cutover if first.values().len() > 1 => {
            Some(format!("It is so with {}.", phrase(history, first).replace(" or ", " and ")))
        }
        _ => None,
    }
}

fn failed_start(history: &History, start: &Batch<'_>) -> Option<String> {
    let life =
        history.data.sessions[start.row.session as usize].life.map(|it| &history.data.lives[it]);
    let refusal = start.source.contract.as_ref().and_then(|it| history.refusals.get(it));
    let stderr = stderr_line(history, start);
    let ending = history
        .stalls
        .get(&start.row.session)
        .map_or(start.ending, |&it| &history.data.endings[it]);
    let gave_up = ending.got_no_reply();
    Some(match (refusal, life.and_then(|it| it.exit_code), stderr) {
        (Some(refusal), ..) => format!("Clients refuse its tool list, in which {refusal}."),
        (None, Some(code), Some(line)) => format!("It exits with code {code}, and says {line}"),
        (None, _, line) if gave_up => {
            let line = line.map(|it| format!(" Its stderr said {it}")).unwrap_or_default();
            format!("The client gave up waiting for its handshake or its tool list.{line}")
        }
        _ => format!("The error: {}", quoted(ending.message.as_ref()?)),
    })
}

fn new_form(change: &FormChange) -> String {
    let [from, to] = [change.from, change.to].map(|form| match form {
        "markdown_table" => "a Markdown table",
        "drawn_table" => "a table drawn with lines",
        "csv" => "CSV",
        "json" => "JSON",
        "markup" => "HTML or XML",
        _ => "plain text",
    });
    format!(
        "With {} the text of {} changed its form, from {from} to {to}.",
        change.release, change.tool
    )
}

/// Under `--capture errors` the values of the good calls are unknown, so no rate can show this.
fn shared_value(history: &History, story: &Story<'_>) -> Option<String> {
    let is_of_values = |it: &Axis| matches!(it.kind, Kind::ArgumentValue { .. });
    let all = story.count(|it| it.request.values.is_some());
    let is_told = story.cause.terms.iter().any(|it| it.axis(history).is_some_and(is_of_values));
    let axes = history.axes.iter().filter(|it| {
        is_of_values(it) && !it.unknown.is_empty() && !is_told && all >= MIN_SHARING_CALLS
    });
    let mut values = axes.flat_map(|axis| axis.values.iter().map(move |it| (axis, it)));
    let (axis, value) =
        values.find(|(_, it)| story.count(|hit| it.members.contains(&hit.row.request)) == all)?;
    let Kind::ArgumentValue { name, .. } = &axis.kind else { return None };
    Some(format!(
        "All {all} such calls that were captured have `{name}` = {}.",
        literal(value.text.as_ref()?)
    ))
}

/// An error may say nothing, while the tool's own schema shows what is wrong.
fn violation(story: &Story<'_>) -> Option<String> {
    let each =
        story.hits.iter().flat_map(|it| it.ending.violations.iter().map(|text| (text, it.count)));
    let (violation, count) = most_common(each).filter(|_| story.culprits().next().is_none())?;
    let all = story.count(|_| true);
    (3 * count >= all).then(|| {
        format!("The tool's schema is broken by {}: {violation}.", part_of(count, all, "such call"))
    })
}

fn contract(history: &History, story: &Story<'_>) -> Option<String> {
    if !matches!(
        story.cause.symptom.test,
        Test::Errors(_) | Test::Changed { .. } | Test::Gone { .. }
    ) {
        return None;
    }
    if story.is_same_contract() {
        return Some(match story.cause.family(history) {
            Family::Build => "The contract is the same on both sides, so what differs is behaviour that no schema shows.".into(),
            _ => "The server showed these callers the same contract as the others.".into(),
        });
    }
    let Some(changes) = &story.changes else {
        let reason = "The contracts cannot be compared: a side has no tool list on record.";
        return story.cause.terms[0].is(history, &Kind::Release).then(|| reason.into());
    };
    let culprits: Vec<_> = story.culprits().collect();
    if culprits.is_empty() {
        let breaking = changes.iter().filter(|it| it.change.severity == Severity::Breaking).count();
        let count = pluralize(changes.len() as u64, "change");
        return Some(format!(
            "The contract has {count} ({breaking} breaking), and none accounts for the failing calls."
        ));
    }
    let tell = |it: &&ContractChange| {
        let stop = if it.change.message.ends_with(['?', '.']) { "" } else { "." };
        format!("{}: {}{stop}", it.change.name, it.change.message)
    };
    let mut told: Vec<_> = culprits.iter().take(TOLD_CHANGES).map(tell).collect();
    let untold = culprits.len().saturating_sub(TOLD_CHANGES) as u64;
    told.extend(
        (untold > 0).then(|| format!("The JSON has {}.", pluralize(untold, "more such change"))),
    );
    let told = told.join(" ");
    let share = match story
        .count(|calls| calls.is_bad() && culprits.iter().any(|it| accounts_for(&it.change, *calls)))
    {
        0 => String::new(),
        count => {
            format!(" That accounts for {}.", part_of(count, story.count(|_| true), "failing call"))
        }
    };
    Some(match story.is_split() {
        true => format!(
            "With {} the contract changed. {told}{share}",
            phrase(history, &story.cause.terms[0])
        ),
        false => format!("The contract changed. {told}{share}"),
    })
}

/// What the reader should know of how the cause was reached.
fn basis(history: &History, story: &Story<'_>) -> Option<String> {
    let (cause, first) = (story.cause, &story.cause.terms[0]);
    let who = phrase(history, first);
    let kind = match cause.terms.iter().find(|it| it.family(history) == Family::Data) {
        Some(term) => format!("calls of {}", phrase(history, term)),
        None => "tool calls".to_owned(),
    };
    let guessed = story.count(|it| it.source.version_source == VersionSource::Inferred.field());
    Some(match cause.basis {
        Basis::Absence => format!(
            "Inferred: the failures name no version. {who} answers other requests, but is missing from the {kind} \
             that succeed, by about as many as failed."
        ),
        Basis::Timing => {
            format!(
                "Inferred: the failures name no version, but they fall in the time when {who} was answering."
            )
        }
        _ if first.is(history, &Kind::Release) && history.span().is_none() => {
            "The rows have no times, so a cutover would look the same.".into()
        }
        _ if 2 * guessed > story.count(|_| true) && first.axis_number() == Some(VERSION) => {
            "These calls have their version from the handshakes of the ten minutes before.".into()
        }
        _ => return None,
    })
}

/// A release's other names are left out, unless one is a build that an operator could roll back.
fn equals(history: &History, cause: &Explanation) -> Option<String> {
    let first = phrase(history, &cause.terms[0]);
    let equals = cause
        .equals
        .iter()
        .filter(|it| !it.is(history, &Kind::Release) || it.axis_number() == Some(BUILD));
    // In a few sessions anything goes together with anything.
    let equals = equals
        .filter(|it| cause.evidence == Evidence::Sessions || it.is(history, &Kind::ClientRelease));
    let equals = listed(equals.map(|it| phrase(history, it)).filter(|it| *it != first), "and");
    (!equals.is_empty()).then(|| format!("The same calls can also be put down to {equals}."))
}

fn further_cause(history: &History, story: &Story<'_>, first: &Story<'_>) -> String {
    let cause = story.cause;
    let who = Vec::from_iter(cause.terms.iter().filter(|it| !it.is_window()).cloned());
    let who =
        if who.is_empty() { String::new() } else { format!(", for {}", label(history, &who)) };
    let head = match when(history, cause.timing) {
        _ if cause.terms[0] == first.cause.terms[0] => "Also there".to_owned(),
        _ if cause.is_standing => format!("All along{who}"),
        Some(when) => format!("Also worse {when}{who}"),
        None => format!("Also worse{who}"),
    };
    let told = effects::sentences(history, story, 1).into_iter().chain(error(history, story));
    format!("{head}: {}", told.collect::<Vec<_>>().join(" "))
}

fn slight(history: &History, found: &Explanation) -> String {
    let table = Remainder::new(history).table(&found.symptom, &found.terms);
    let [inside, rest] = [table.rate(), table.rest_rate()].map(|it| 100.0 * it);
    format!(
        "{} are more common with {}: about {inside:.1}% against {rest:.1}%. That is no chance, but too little for a cause.",
        capitalised(found.symptom.kind.plural()),
        label(history, &found.terms)
    )
}

fn commonest_error(history: &History) -> Option<String> {
    let errors = history.batches().filter(Batch::has_failed);
    let errors = ranked(
        errors.filter_map(|it| Some((&history.signs.signature_of(&it.row)?.text, it.count))),
    );
    let (&(text, count), all) = (errors.first()?, errors.iter().map(|it| it.1).sum());
    Some(capitalised(&format!("{} said {}", part_of(count, all, "failure"), quoted(text))))
}

//! Tells what happened: what each cause does, its error, and how a changed contract meets the calls.

use mcpblame_contract::diff::{Change, Rule, Severity};
use mcpblame_record::display::pluralize;
use mcpblame_record::{Fault, VersionSource};

use super::headline::{lead_in_words, when};
use super::naming::{label, literal, phrase};
use super::{effects, packages};
use crate::assessment::Assessment;
use crate::details::{CauseDetails, FormChange, Verdict};
use crate::history::{History, NO_TEXT};
use crate::ranking::{most_common, ranked};
use crate::search::Basis;
use crate::search::axes::{Axis, AxisKind, BUILD, Family, VERSION};
use crate::summary::{Cell, ContractChange, accounts_for};
use crate::wording::telling_line;
use crate::words::{capitalised, listed, part_of, quoted};

/// As many as fit on one screen with the rest.
const TOLD_TOOLS: usize = 3;
const TOLD_CHANGES: usize = 2;
const TOLD_CAUSES: usize = 2;
/// Fewer share a value by chance.
const MIN_SHARING_CALLS: u64 = 5;
const GOT_PAST: &str =
    "Agents mostly get past this: a later call of the tool works in the same session.";

pub(crate) fn sentences(assessment: &Assessment<'_>, forms: &[FormChange]) -> Vec<String> {
    let mut told = Vec::new();
    if let Some(first) = assessment.all().next() {
        let (symptom, is_split) = (first.symptom(), first.is_split(&assessment.search));
        let is_in_table = is_split
            && symptom.mildness == 0
            && (first.cause.is_standing || first.cause.tools.len() == 1);
        if !is_in_table {
            told.extend(effects::sentences(assessment, first, TOLD_TOOLS));
        }
        let moved =
            first.moved.as_ref().filter(|moved| moved.is_same_release || symptom.is_of_starts());
        let notes = [
            error(assessment.history, first),
            violation(first),
            description(first).or_else(|| contract(assessment, first)),
            drift(assessment.history, first),
            first.cause.is_got_past.then(|| GOT_PAST.into()),
            moved.and_then(|moved| {
                packages::others(moved, usize::from(moved.is_same_release && !is_split))
            }),
            shared_value(assessment, first),
            beginning(assessment, first),
            basis(assessment, first),
            equals(assessment, first),
        ];
        told.extend(notes.into_iter().flatten());
    } else if assessment.is_mostly_bad {
        told.extend(commonest_error(assessment.history));
    }
    told.extend(
        assessment.causes.iter().skip(1).take(TOLD_CAUSES).map(|it| further_cause(assessment, it)),
    );
    let untold = assessment.causes.len().saturating_sub(1 + TOLD_CAUSES) as u64;
    told.extend((untold > 0).then(|| format!("The JSON has {}.", pluralize(untold, "more cause"))));
    let further_leads = assessment.all().skip(assessment.causes.len().max(1));
    told.extend(further_leads.take(TOLD_CAUSES).map(|lead| lead_in_words(assessment, lead)));
    told.extend(assessment.history.data.accepted_at().map(|time| {
        format!(
            "What it did until {} was accepted, and counts as usual.",
            assessment.history.moment(time)
        )
    }));
    told.extend(forms.iter().take(TOLD_CHANGES).map(new_form));
    told
}

fn error(history: &History<'_>, details: &CauseDetails<'_>) -> Option<String> {
    if details.symptom().is_of_starts() {
        return failed_start(history, details.hits.last()?);
    }
    let (signature, is_new) = details.error.filter(|(it, _)| it.text != format!("({NO_TEXT})"))?;
    let said = details
        .example(history)
        .map_or_else(|| format!("{}.", signature.text), |text| quoted(text));
    let crash = details.hits.last().filter(|_| signature.is_crash);
    let last_words = crash.and_then(|hit| stderr_line(history, hit));
    let last_words = last_words.map(|line| format!(" Its stderr said {line}")).unwrap_or_default();
    Some(format!("The {}error: {said}{last_words}", if is_new { "new " } else { "" }))
}

fn stderr_line(history: &History<'_>, calls: &Cell<'_>) -> Option<String> {
    let life = history.data.sessions[calls.row.session as usize].life?;
    telling_line(history.data.lives[life].stderr_tail.as_ref()?).map(quoted)
}

/// What the headline leaves out of when it began.
fn beginning(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (cause, first) = (&details.cause, &details.cause.terms[0]);
    let onset = assessment.history.moment(cause.timing.onset?);
    match details.verdict {
        _ if cause.is_standing => {
            Some(format!("These calls begin at {onset}, and have failed from the first."))
        }
        Verdict::Time if details.came_with_new_replicas(&assessment.search) => {
            Some("The replicas were replaced at that time.".into())
        }
        Verdict::Cutover if first.values().len() > 1 => {
            Some(format!("It is so with {}.", phrase(assessment, first).replace(" or ", " and ")))
        }
        _ => None,
    }
}

fn failed_start(history: &History<'_>, start: &Cell<'_>) -> Option<String> {
    let (data, starts) = (history.data, &history.starts);
    let exit_code =
        data.sessions[start.row.session as usize].life.and_then(|life| data.lives[life].exit_code);
    let refusal = start.source.contract.as_ref().and_then(|hash| starts.refusals.get(hash));
    let ending =
        starts.stalls.get(&start.row.session).map_or(start.ending, |&it| &data.endings[it]);
    Some(match (refusal, exit_code, stderr_line(history, start)) {
        (Some(refusal), ..) => format!("Clients refuse its tool list, in which {refusal}."),
        (None, Some(code), Some(line)) => format!("It exits with code {code}, and says {line}"),
        (None, _, line) if ending.got_no_reply() => {
            let line = line.map(|line| format!(" Its stderr said {line}")).unwrap_or_default();
            format!("The client gave up waiting for its handshake or its tool list.{line}")
        }
        _ => format!("The error: {}", quoted(ending.message.as_ref()?)),
    })
}

fn new_form(FormChange { tool, from, to, release }: &FormChange) -> String {
    let [from, to] = [from, to].map(|form| match *form {
        "markdown_table" => "a Markdown table",
        "drawn_table" => "a table drawn with lines",
        "csv" => "CSV",
        "json" => "JSON",
        "markup" => "HTML or XML",
        _ => "plain text",
    });
    format!("With {release} the text of {tool} changed its form, from {from} to {to}.")
}

/// Under `--capture errors` the values of the good calls are unknown, so no rate can show this.
fn shared_value(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let is_of_values = |axis: &Axis| matches!(axis.kind, AxisKind::ArgumentValue { .. });
    let all = details.count(|hit| hit.request.values.is_some());
    let is_told = details
        .cause
        .terms
        .iter()
        .any(|term| term.axis(&assessment.search).is_some_and(is_of_values));
    let axes = assessment.search.axes.iter().filter(|_| !is_told && all >= MIN_SHARING_CALLS);
    let axes = axes.filter(|axis| is_of_values(axis) && !axis.unknown.is_empty());
    let mut values = axes.flat_map(|axis| axis.values.iter().map(move |value| (axis, value)));
    let (axis, value) =
        values.find(|(_, it)| details.count(|hit| it.members.contains(&hit.row.request)) == all)?;
    let AxisKind::ArgumentValue { name, .. } = &axis.kind else { return None };
    Some(format!(
        "All {all} such calls that were captured have `{name}` = {}.",
        literal(value.text.as_ref()?)
    ))
}

/// An error may say nothing, while the tool's own schema shows what is wrong.
fn violation(details: &CauseDetails<'_>) -> Option<String> {
    let each = details
        .hits
        .iter()
        .flat_map(|hit| hit.ending.violations.iter().map(|text| (text, hit.count)));
    let (violation, count) = most_common(each).filter(|_| details.culprits().next().is_none())?;
    let all = details.count(|_| true);
    (3 * count >= all).then(|| {
        format!("The tool's schema is broken by {}: {violation}.", part_of(count, all, "such call"))
    })
}

fn drift(history: &History<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (drift, measure) = details.drift.zip(details.symptom().measure)?;
    let [from, to] = drift.medians.map(measure.in_words);
    let reset =
        drift.restart.map(|time| format!(" A restart at {} reset it.", history.moment(time)));
    Some(format!("It grew steadily, from {from} to {to}.{}", reset.unwrap_or_default()))
}

/// A model goes by a description, so a new one can explain its mistakes. It explains no crash.
fn description(details: &CauseDetails<'_>) -> Option<String> {
    let is_breakage = details
        .error
        .is_some_and(|(it, _)| matches!(it.fault, Some(Fault::Server | Fault::Dependency)));
    let is_of_a_hit = |change: &&Change| {
        change.rule == Rule::DescriptionChanged
            && details.hits.iter().any(|hit| hit.request.tool.as_deref() == Some(&change.name))
    };
    let change = details.changes.iter().flatten().map(|it| &it.change).find(is_of_a_hit)?;
    let is_open = !is_breakage
        && ["error", "empty"].contains(&details.symptom().name)
        && details.culprits().next().is_none();
    is_open.then(|| {
        let words = change.message.split_once(": ").map_or(&*change.message, |(_, words)| words);
        format!(
            "A likely reason: a description of {} changed with it, and the model goes by that: {}",
            change.name,
            quoted(words)
        )
    })
}

fn contract(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (sought, first) = (&details.cause.symptom_trait, &details.cause.terms[0]);
    if sought.errors.is_none() && !sought.is_by_contract {
        return None;
    }
    if details.is_same_contract() {
        return Some(match first.family(&assessment.search) {
            Family::Build => "The contract is the same on both sides, so what differs is behaviour that no schema shows.".into(),
            _ => "The server showed these callers the same contract as the others.".into(),
        });
    }
    let Some(changes) = &details.changes else {
        let reason = "The contracts cannot be compared: a side has no tool list on record.";
        return first.is(&assessment.search, &AxisKind::Release).then(|| reason.into());
    };
    let culprits: Vec<_> = details.culprits().collect();
    if culprits.is_empty() {
        let breaking = changes.iter().filter(|it| it.change.severity == Severity::Breaking).count();
        let count = pluralize(changes.len() as u64, "change");
        return Some(format!(
            "The contract has {count} ({breaking} breaking), and none accounts for the failing calls."
        ));
    }
    let tell = |ContractChange { change, .. }: &&ContractChange| {
        let stop = if change.message.ends_with(['?', '.']) { "" } else { "." };
        format!("{}: {}{stop}", change.name, change.message)
    };
    let mut told = vec![match details.is_split(&assessment.search) {
        true => format!("With {} the contract changed.", phrase(assessment, first)),
        false => "The contract changed.".into(),
    }];
    told.extend(culprits.iter().take(TOLD_CHANGES).map(tell));
    let untold = culprits.len().saturating_sub(TOLD_CHANGES) as u64;
    told.extend(
        (untold > 0).then(|| format!("The JSON has {}.", pluralize(untold, "more such change"))),
    );
    let count = details
        .count(|hit| hit.is_bad() && culprits.iter().any(|it| accounts_for(&it.change, *hit)));
    let share = part_of(count, details.count(|_| true), "failing call");
    told.extend((count > 0).then(|| format!("That accounts for {share}.")));
    Some(told.join(" "))
}

/// What the reader should know of how the cause was reached.
fn basis(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (search, cause, first) = (&assessment.search, &details.cause, &details.cause.terms[0]);
    let who = phrase(assessment, first);
    let of_data = cause.terms.iter().find(|term| term.family(search) == Family::Data);
    let kind = of_data
        .map_or("tool calls".into(), |term| format!("calls of {}", phrase(assessment, term)));
    let guessed = details.count(|hit| hit.source.version_source == VersionSource::Inferred.field());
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
        _ if first.is(search, &AxisKind::Release) && assessment.history.span().is_none() => {
            "The rows have no times, so a cutover would look the same.".into()
        }
        _ if 2 * guessed > details.count(|_| true) && first.axis_number() == Some(VERSION) => {
            "These calls have their version from the handshakes of the ten minutes before.".into()
        }
        _ => return None,
    })
}

/// A release's other names are left out, unless one is a build that an operator could roll back.
fn equals(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Option<String> {
    let (cause, first) = (&details.cause, phrase(assessment, &details.cause.terms[0]));
    let equals = cause.equals.iter().filter(|term| {
        !term.is(&assessment.search, &AxisKind::Release) || term.axis_number() == Some(BUILD)
    });
    let equals =
        listed(equals.map(|term| phrase(assessment, term)).filter(|it| *it != first), "and");
    (!equals.is_empty() && cause.is_proved())
        .then(|| format!("The same calls can also be put down to {equals}."))
}

fn further_cause(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> String {
    let cause = &details.cause;
    let who = Vec::from_iter(cause.terms.iter().filter(|term| !term.is_window()).cloned());
    let who =
        if who.is_empty() { String::new() } else { format!(", for {}", label(assessment, &who)) };
    let head = match when(assessment, details) {
        _ if cause.terms[0] == assessment.causes[0].cause.terms[0] => "Also there".to_owned(),
        _ if cause.is_standing => format!("All along{who}"),
        Some(when) => format!("Also worse {when}{who}"),
        None => format!("Also worse{who}"),
    };
    let detail = cause.symptom_trait.detail.as_ref().map(|it| format!("{}.", capitalised(it)));
    let told = effects::sentences(assessment, details, 1)
        .into_iter()
        .chain(detail)
        .chain(error(assessment.history, details));
    format!("{head}: {}", told.collect::<Vec<_>>().join(" "))
}

fn commonest_error(history: &History<'_>) -> Option<String> {
    let failures = history.cells().filter(Cell::has_failed);
    let errors = ranked(
        failures
            .filter_map(|cell| Some((&history.names().signature(cell.outcome)?.text, cell.count))),
    );
    let (&(text, count), all) = (errors.first()?, errors.iter().map(|(_, count)| count).sum());
    Some(capitalised(&format!("{} said {}", part_of(count, all, "failure"), quoted(text))))
}

//! The words that every form of a diagnosis shares. They may hold a server's text, unescaped.

pub(crate) mod bug_report;
mod charts;
pub(crate) mod html;
pub(crate) mod markdown;
pub(crate) mod site;
pub(crate) mod text;

use mcpblame_analyze::diagnose::{Background, Diagnosis};
use mcpblame_analyze::{
    Finding, FindingRule, Rate, ServerState, Symptom, Unit, moment, quoted_within,
};
use mcpblame_record::display::pluralize;
use mcpblame_store::Unread;

use super::percent;

/// The errors that the line on the background quotes.
const USUAL_ERRORS: usize = 2;
const USUAL_CHARACTERS: usize = 50;

pub(crate) fn rules() -> String {
    let row = |rule: &FindingRule| {
        let kind = if rule.is_heuristic() { " (a heuristic)" } else { "" };
        format!("| `{}`{kind} | {} | {} |\n", rule.id(), rule.meaning(), rule.fix())
    };
    let rows: String = FindingRule::ALL.iter().map(row).collect();
    format!("| Rule | Meaning | Fix |\n| --- | --- | --- |\n{rows}")
}

fn title(server: &Diagnosis) -> String {
    super::server_title(
        Some(&super::server_name(server.server.as_deref(), &server.runs)),
        &server.side,
    )
}

fn share(failed: u64, total: u64) -> String {
    percent((total > 0).then(|| failed as f64 / total as f64))
}

/// "54 of 267 sessions failed (20.2%)."
fn tally(server: &Diagnosis) -> String {
    let (calls, sessions) =
        ((server.failed_calls, server.calls), (server.failed_sessions, server.sessions));
    let of = |(failed, total), noun| format!("{failed} of {}", pluralize(total, noun));
    let lead = |counts: (u64, u64), noun| {
        format!("{} failed ({})", of(counts, noun), share(counts.0, counts.1))
    };
    match (calls.1, sessions.1) {
        (0, 0) => String::new(),
        (_, 0) => format!("{}.", lead(calls, "call")),
        _ if calls == sessions || server.unit == Unit::Sessions => {
            format!("{}.", lead(sessions, "session"))
        }
        _ => format!("{}, in {}.", lead(calls, "call"), of(sessions, "session")),
    }
}

/// What the first cause's rows count.
fn counted(server: &Diagnosis) -> (&'static Symptom, Unit) {
    let first = server.causes.iter().chain(&server.suspects).next();
    first.map_or((Symptom::ERROR, server.unit), |it| (it.symptom, it.unit))
}

/// "As usual: 6 × “note not found”, and rarer errors. Not seen before: 1 × “disk full”."
fn usual(server: &Diagnosis) -> Option<String> {
    let (new, old): (Vec<_>, Vec<_>) =
        server.background.iter().partition(|it| it.new && !it.expected);
    let head = match server.state == ServerState::Steady || !server.causes.is_empty() {
        _ if old.iter().all(|it| it.expected) => "As expected",
        true => "As usual",
        false => "Errors",
    };
    [errors(head, &old), errors("Not seen before", &new)]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a} {b}"))
}

fn errors(head: &str, entries: &[&Background]) -> Option<String> {
    let mut errors = Vec::<(&str, u64)>::new();
    for entry in entries {
        match errors.iter_mut().find(|(known, _)| *known == entry.error) {
            Some((_, count)) => *count += entry.count,
            None => errors.push((&entry.error, entry.count)),
        }
    }
    errors.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let others = errors.split_off(errors.len().min(USUAL_ERRORS));
    // In place of a missing text stands a description in brackets, which is no quotation.
    let short = |text: &str| match text.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
        Some(description) if description.len() < 2 * USUAL_CHARACTERS => {
            format!("a reply with {description}")
        }
        _ => {
            quoted_within(text.split_once(". ").map_or(text, |(first, _)| first), USUAL_CHARACTERS)
        }
    };
    let mut parts: Vec<_> =
        errors.iter().map(|(text, count)| format!("{count} × {}", short(text))).collect();
    parts.extend((!others.is_empty()).then(|| "and rarer errors".to_owned()));
    (!parts.is_empty()).then(|| format!("{head}: {}.", parts.join(", ")))
}

fn interval(rate: &Rate) -> String {
    let [low, high] = rate.interval.map(|it| percent(Some(it)));
    format!("{} to {high}", low.trim_end_matches('%'))
}

/// "Ruled out: data, time. Not testable: tenant (one credential seen)."
fn rulings(server: &Diagnosis, with_untestable: bool) -> Option<String> {
    let ruled_out: Vec<_> = server.ruled_out.iter().map(|it| it.word()).collect();
    let mut groups = Vec::<(&str, Vec<&str>)>::new();
    for it in server.untestable.iter().filter(|_| with_untestable) {
        match groups.iter_mut().find(|(reason, _)| *reason == it.reason) {
            Some((_, verdicts)) => verdicts.push(it.verdict.word()),
            None => groups.push((&it.reason, vec![it.verdict.word()])),
        }
    }
    let groups: Vec<_> = groups
        .iter()
        .map(|(reason, verdicts)| format!("{} ({reason})", verdicts.join(", ")))
        .collect();
    let parts = [
        (!ruled_out.is_empty()).then(|| format!("Ruled out: {}.", ruled_out.join(", "))),
        (!groups.is_empty()).then(|| format!("Not testable: {}.", groups.join("; "))),
    ];
    parts.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}

/// Events that look simultaneous to the second are shown finer.
fn timeline(server: &Diagnosis) -> impl Iterator<Item = (String, &str)> {
    let second = |index: usize| server.timeline[index].ts.micros().div_euclid(1_000_000);
    let is_fine = (1..server.timeline.len()).any(|index| second(index - 1) == second(index));
    server.timeline.iter().map(move |it| (moment(it.ts, is_fine), &*it.what))
}

fn rule_of(finding: &Finding) -> String {
    format!("{}{}", finding.rule.id(), if finding.heuristic { " (heuristic)" } else { "" })
}

/// The summary already says when there are too few calls.
fn missing(server: &Diagnosis) -> Option<String> {
    server
        .coverage
        .losses()
        .map(|it| it.message.clone())
        .reduce(|all, next| format!("{all} {next}"))
}

/// Shown even when nothing is missing.
fn completeness(servers: &[Diagnosis], unread: &Unread) -> String {
    let lost = servers.iter().fold(0_u64, |sum, it| sum.saturating_add(it.unrecorded));
    let [lost, lines, files] = [
        pluralize(lost, "request"),
        pluralize(unread.lines, "line"),
        pluralize(unread.files, "file"),
    ];
    format!("Gaps: {lost} not recorded. Unread: {lines}, {files}.")
}

//! How well each tool's errors serve the model that reads them.

use std::collections::BTreeMap;

use mcpblame_record::display::pluralize;
use mcpblame_record::{ErrorClass, Flag, Outcome};

use super::evidence::{ToolVersion, by_tool_version, errors_of, total};
use super::finding::{Context, Finding};
use super::{FindingRule, Marked};
use crate::dataset::Mark;
use crate::ranking::ranked;
use crate::summary::Cell;
use crate::wording;
use crate::words::{listed, part_of, quoted};

/// Of each tool and version: the most frequent.
const READ_ERRORS: usize = 200;
/// An agent that moves on once or twice has learnt what it asked, as from "file not found".
const MIN_DEAD_ENDS: u64 = 3;

/// The server wrote it, and not the proxy.
fn is_servers(calls: &Cell<'_>) -> bool {
    calls.has_failed()
        && !calls.request.is_from_server
        && matches!(calls.ending.outcome, Some(Outcome::ToolError | Outcome::ProtocolError))
}

pub(super) fn findings(context: &Context<'_>, marked: &Marked<'_>) -> Vec<Finding> {
    let history = context.history;
    // No wording would have helped an agent past an outage.
    let is_everyday = |calls: &Cell<'_>| {
        let error = history.names().signature(calls.outcome);
        is_servers(calls) && error.is_none_or(|error| !context.outages.contains(&error))
    };
    let last_words =
        by_tool_version(marked.cells(Mark::LastAttempt).into_iter().filter(is_everyday));
    let mut findings = Vec::new();
    for (tool_version, calls) in
        by_tool_version(history.cells().filter(|cell| cell.row.is_counted_call()))
    {
        let mut errors: Vec<_> = calls.iter().copied().filter(is_servers).collect();
        errors.sort_by_key(|it| std::cmp::Reverse(it.count));
        let read = &errors[..errors.len().min(READ_ERRORS)];
        let found = [
            as_success(tool_version, &calls),
            wrong_channel(tool_version, &errors),
            retries(tool_version, &calls),
            leaks(tool_version, read),
            instructions(tool_version, read),
            last_words
                .get(&tool_version)
                .and_then(|last| dead_ends(tool_version, last, total(&errors))),
        ];
        findings.extend(found.into_iter().flatten().map(|finding| tool_version.mark(finding)));
    }
    findings
}

fn only<'a>(calls: &[Cell<'a>], is_wanted: impl Fn(&Cell<'a>) -> bool) -> Option<Vec<Cell<'a>>> {
    Some(calls.iter().copied().filter(is_wanted).collect::<Vec<_>>()).filter(|it| !it.is_empty())
}

fn as_success(tool_version: ToolVersion<'_>, calls: &[Cell<'_>]) -> Option<Finding> {
    let errors = only(calls, |it| it.ending.has(Flag::SuspectedError))?;
    let suspected = total(&errors);
    let message = format!(
        "The result read like an error, without `isError`, in {} of {tool_version}.",
        part_of(suspected, total(calls), "call")
    );
    Some(FindingRule::ErrorAsSuccess.finding(suspected, message, errors_of(&errors)))
}

fn wrong_channel(tool_version: ToolVersion<'_>, errors: &[Cell<'_>]) -> Option<Finding> {
    use ErrorClass::*;
    let misplaced = only(errors, |cell| {
        cell.request.is("tools/call")
            && cell.ending.outcome == Some(Outcome::ProtocolError)
            && cell.ending.http_status.is_none_or(|status| status < 400)
            && matches!(cell.ending.class, Some(Internal | Other | RateLimited | Timeout | Auth))
    })?;
    let message = format!(
        "{} of {tool_version} came as a JSON-RPC error, and not as a result.",
        pluralize(total(&misplaced), "failure")
    );
    Some(FindingRule::WrongChannel.finding(total(&misplaced), message, errors_of(&misplaced)))
}

fn retries(tool_version: ToolVersion<'_>, calls: &[Cell<'_>]) -> Option<Finding> {
    let repeats = only(calls, |cell| is_servers(cell) && cell.ending.has(Flag::IdenticalRetry))?;
    let failures = part_of(total(&repeats), total(&only(calls, Cell::has_failed)?), "failure");
    let message =
        format!("The agent repeated a failed call unchanged, in {failures} of {tool_version}.");
    Some(FindingRule::IdenticalRetries.finding(total(&repeats), message, errors_of(&repeats)))
}

/// The signs that a check finds in the errors, their count, and the passages.
fn passages_in<'a>(
    errors: &[Cell<'a>],
    check: fn(&str) -> Option<(&'static str, &str)>,
) -> Option<(String, u64, impl Iterator<Item = String>)> {
    let found: Vec<_> = errors
        .iter()
        .filter_map(|cell| Some((check(cell.ending.message.as_ref()?)?, cell.count)))
        .collect();
    let kinds = ranked(found.iter().map(|((sign, _), count)| (*sign, *count)));
    let passages = ranked(found.iter().map(|((_, passage), count)| (quoted(passage), *count)));
    let count = kinds.iter().map(|it| it.1).sum();
    (count > 0).then(|| {
        (
            listed(kinds.iter().map(|(kind, _)| *kind), "and"),
            count,
            passages.into_iter().map(|(passage, _)| passage),
        )
    })
}

fn leaks(tool_version: ToolVersion<'_>, errors: &[Cell<'_>]) -> Option<Finding> {
    let (kinds, count, passages) = passages_in(errors, wording::leak)?;
    let message = format!("{} of {tool_version} held {kinds}.", pluralize(count, "error"));
    Some(FindingRule::LeakedInternals.finding(count, message, passages))
}

fn instructions(tool_version: ToolVersion<'_>, errors: &[Cell<'_>]) -> Option<Finding> {
    let (kinds, count, passages) = passages_in(errors, wording::instruction)?;
    let message = format!("The text of {} of {tool_version} {kinds}.", pluralize(count, "error"));
    Some(FindingRule::Instructions.finding(count, message, passages))
}

fn dead_ends(tool_version: ToolVersion<'_>, last: &[Cell<'_>], errors: u64) -> Option<Finding> {
    let mut judged = BTreeMap::new();
    let mut names_no_fix = |it: &Cell<'_>| {
        let Some(text) = &it.ending.message else { return false };
        let arguments = it.request.arguments.iter().map(|(name, _)| name.as_str());
        *judged
            .entry((it.row.ending, it.row.request))
            .or_insert_with(|| !wording::names_a_fix(text, arguments))
    };
    let ends: Vec<_> = last.iter().copied().filter(|it| names_no_fix(it)).collect();
    let message = format!(
        "No fix was named, and the agent gave up on the tool, after {} of {tool_version}.",
        part_of(total(&ends), errors, "error")
    );
    (total(&ends) >= MIN_DEAD_ENDS)
        .then(|| FindingRule::DeadEnd.finding(total(&ends), message, errors_of(&ends)))
}

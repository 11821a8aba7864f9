//! A trial's answer, as text and as JSON. `plan` has what is shown before it, `newest` the list of
//! releases, and `report` the Markdown.

mod newest;
mod plan;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_analyze::listed;
use mcpblame_harness::trial::{Example, Finding, Outcome};
use mcpblame_launch::wrap::Verdict;
use mcpblame_record::display::{pluralize, printable, shell_word};
use mcpblame_record::{Suggestions, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::lapses;
use crate::lapses::Lapse;
pub(crate) use newest::{Newest, newest};
pub(crate) use plan::{Intent, plan};
pub(crate) use report::markdown;

const MAX_FINDINGS: usize = 12;
const MAX_DIFF_LINES: usize = 3;
const MAX_STDERR_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 160;
const MAX_ARGUMENT_BYTES: usize = 400;
/// Of a long line, this much is shown before the place where it differs.
const LEAD_BYTES: usize = 30;
const LAPSED: &str = "rule-lapsed";
const VALUES: &str = "Values come from the transcripts of Claude Code and Codex, from `mcpblame wrap --capture all`, or from a probe plan given with --plan.";

/// What `--bisect` has found.
#[derive(Serialize)]
pub(crate) struct First {
    pub(crate) release: String,
    /// Its name, its old version and its new one.
    pub(crate) dependency: Option<[String; 3]>,
    pub(crate) tools: BTreeSet<String>,
    pub(crate) skipped: Vec<String>,
}

pub(crate) struct Answer<'a> {
    pub(crate) intent: &'a Intent<'a>,
    pub(crate) outcome: &'a Outcome,
    pub(crate) lapsed: &'a [Lapse],
    pub(crate) first: Option<&'a First>,
}

pub(crate) fn finding_of(lapse: &Lapse) -> Option<Finding> {
    let finding = Finding::worse(LAPSED, lapses::for_a_candidate(lapse));
    lapse.is_unguarded.then(|| Finding { tool: Some(lapse.tool.clone()), ..finding })
}

fn headline(answer: &Answer<'_>) -> String {
    let ([(old, _), (new, _)], outcome) = (&answer.intent.sides, answer.outcome);
    let new = if old == new { &format!("{new} as it installs today") } else { *new };
    let calls = pluralize(outcome.compared.values().sum(), "call");
    match outcome.verdict() {
        Verdict::Worse => format!("{new} is worse than {old}."),
        Verdict::Changed => format!("{new} has changed from {old}, though no call fails."),
        Verdict::Same => format!("{new} is the same as {old}, on {calls}."),
        Verdict::Untested => format!(
            "{new} is untested. It starts, and its tool list fits your calls, but no reply was compared."
        ),
    }
}

fn sentence(finding: &Finding) -> String {
    let Finding { calls, total, .. } = *finding;
    let noun = if finding.is_replayed { "call" } else { "recorded call" };
    let counts = (total > 0).then(|| format!(" ({calls} of {})", pluralize(total, noun)));
    format!("{}{}.", finding.message.trim_end_matches('.'), counts.unwrap_or_default())
}

/// The lines of a diff, each with its sign. Of a server that does not start, the end of what it said.
fn diff(Example { old, new, arguments }: &Example) -> Vec<String> {
    if arguments.is_null() {
        let is_of_a_stack = |line: &&String| {
            line.is_empty() || line.starts_with([' ', '\t']) || line.starts_with("Traceback")
        };
        let last: Vec<_> = new.iter().skip(1).filter(|it| !is_of_a_stack(it)).collect();
        let last = last[last.len().saturating_sub(MAX_STDERR_LINES)..].iter().copied();
        return new
            .iter()
            .take(1)
            .chain(last)
            .map(|it| text::cut(it, 2 * MAX_LINE_BYTES))
            .collect();
    }
    let firsts = old.first().zip(new.first());
    let alike =
        firsts.map_or(0, |(a, b)| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count());
    let lines = |sign: char, all: &[String]| {
        let line = |(at, line): (usize, &String)| {
            let skipped = if at == 0 && line.len() > MAX_LINE_BYTES {
                alike.saturating_sub(LEAD_BYTES)
            } else {
                0
            };
            let skipped = text::prefix(line, skipped).len();
            format!(
                "{sign} {}{}",
                if skipped > 0 { "…" } else { "" },
                text::cut(&line[skipped..], MAX_LINE_BYTES)
            )
        };
        let more = (all.len() > MAX_DIFF_LINES)
            .then(|| format!("{sign} … {} more", all.len() - MAX_DIFF_LINES));
        all.iter().enumerate().take(MAX_DIFF_LINES).map(line).chain(more).collect::<Vec<_>>()
    };
    [lines('-', old), lines('+', new)].concat()
}

fn bisection(first: &First) -> String {
    let found = match &first.dependency {
        Some([name, old, new]) => {
            format!("It comes with its dependency {name}, which went from {old} to {new}.")
        }
        None => format!("The first release that differs is {}.", first.release),
    };
    match first.skipped.is_empty() {
        true => found,
        false => format!(
            "{found} It may also be {}, which could not be tried.",
            listed(&first.skipped, "or")
        ),
    }
}

fn coverage(outcome: &Outcome) -> Option<String> {
    let ((covered, all), tools) = (outcome.covered, outcome.compared.len() as u64);
    (tools > 0).then(|| {
        format!(
            "Compared: {} of {}. Such tools make {covered} of your {} ({}%).",
            pluralize(outcome.compared.values().sum(), "call"),
            pluralize(tools, "tool"),
            pluralize(all, "usual call"),
            100 * covered / all.max(1)
        )
    })
}

fn untested(outcome: &Outcome) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    outcome.untested.iter().for_each(|(tool, why)| by_reason.entry(*why).or_default().push(tool));
    if by_reason.is_empty() && outcome.verdict() == Verdict::Untested {
        return vec![format!("No call of it is on record. {VALUES}")];
    }
    let line = |(why, tools): (&str, Vec<&String>)| {
        let names = listed(&tools, "and");
        let words: Vec<_> = tools.iter().map(shell_word).collect();
        match why {
            "no_values" => format!("Not tested, for lack of values: {names}. {VALUES}"),
            "not_allowed" => format!(
                "Not tested, as not marked read-only: {names}. If that is safe, add `--allow {}`.",
                words.join(",")
            ),
            _ => format!(
                "Not tested, as the old release gave no good reply to compare with: {names}."
            ),
        }
    };
    by_reason.into_iter().map(line).collect()
}

pub(crate) fn text(answer: &Answer<'_>) -> String {
    let (outcome, mut with_example) = (answer.outcome, BTreeSet::new());
    let mut lines = vec![String::new(), format!("{}: {}", answer.intent.server, headline(answer))];
    for finding in outcome.findings.iter().take(MAX_FINDINGS) {
        let tool = finding.tool.as_ref().map(|it| format!("{it}: ")).unwrap_or_default();
        let word = ["", "note", "changed", "worse"][finding.verdict as usize];
        lines.push(format!("  {word:8} {tool}{}", sentence(finding)));
        let example = finding.example.as_ref().filter(|_| finding.verdict > Verdict::Same);
        if let Some(example) =
            example.filter(|_| with_example.insert((&finding.tool, finding.is_replayed)))
        {
            let call = finding.tool.as_ref().map(|tool| {
                format!("{tool} {}", text::cut(&example.arguments.to_string(), MAX_ARGUMENT_BYTES))
            });
            lines.extend(
                call.into_iter().chain(diff(example)).map(|line| format!("{:13}{line}", "")),
            );
        }
    }
    let untold = outcome.findings.len().saturating_sub(MAX_FINDINGS);
    lines.extend((untold > 0).then(|| format!("  And {untold} more, which --format json has.")));
    let stale = answer.lapsed.iter().filter(|it| !it.is_unguarded);
    lines.extend(stale.map(|lapse| format!("  {:8} {}.", "note", lapses::for_a_candidate(lapse))));
    lines.extend(
        answer.first.map(bisection).into_iter().chain(coverage(outcome)).chain(untested(outcome)),
    );
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// `pinned` is the release that the entry names.
pub(crate) fn next_step(
    answer: &Answer<'_>,
    pinned: Option<&str>,
    suggest: &Suggestions,
) -> Option<String> {
    let [old, new] = answer.intent.sides.each_ref().map(|(name, _)| *name);
    let pin = |release: &str| format!("`{}`", suggest.pin(answer.intent.server, Some(release)));
    let step = match (answer.outcome.verdict(), pinned.filter(|it| *it != new)) {
        (Verdict::Same, Some(_)) => format!("{} takes it.", pin(new)),
        (Verdict::Changed, Some(_)) => format!("If that is fine with you, {} takes it.", pin(new)),
        (Verdict::Worse, Some(pinned)) => format!("You stay on {pinned}."),
        (Verdict::Changed | Verdict::Worse, None) => {
            format!("{} keeps you on the old release.", pin(old))
        }
        _ => return None,
    };
    Some(printable(&step) + "\n")
}

pub(crate) fn json(answer: &Answer<'_>) -> Value {
    let (outcome, [(old, _), (candidate, _)]) = (answer.outcome, &answer.intent.sides);
    json!({
        "verdict": outcome.verdict(), "server": answer.intent.server, "old": old, "candidate": candidate,
        "summary": headline(answer), "tools": outcome.hit_tools(), "findings": outcome.findings,
        "compared": outcome.compared, "untested": outcome.untested,
        "covered_calls": outcome.covered.0, "usual_calls": outcome.covered.1,
        "other_changes": outcome.other_changes, "lapsed": answer.lapsed, "first": answer.first,
    })
}

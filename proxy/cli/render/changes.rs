//! A comparison of contracts, for a terminal, a program, a pull request or a chat.

mod parts;
mod sarif;

use std::path::Path;

use anyhow::bail;
use mcpblame_contract::diff::{Change, Impact, Rule, Severity};
use mcpblame_contract::{Comparison, Identity};
use mcpblame_record::Timestamp;
use mcpblame_record::display::{at_most, pluralize, printable};
use mcpblame_store::now;
use serde_json::json;

use super::{lapses, markdown_text};
use crate::lapses::Lapse;
use crate::output::{self, ChangeFormat};
use parts::{WITNESS_CHARACTERS, proof, subject};

const CHAT_CHANGES: usize = 10;
const FEWEST_ALIKE: usize = 4;

/// `old_file` is its path and its text.
pub(crate) fn print(
    comparison: &Comparison,
    format: ChangeFormat,
    old_file: (&Path, &str),
) -> anyhow::Result<()> {
    match format {
        ChangeFormat::Text => output::print(&text(comparison)),
        ChangeFormat::Json => output::print_json(comparison),
        ChangeFormat::Markdown => output::print(&markdown(comparison)),
        ChangeFormat::Sarif => output::print_json(&sarif::document(comparison, old_file)),
    }
}

/// The lines of the user's own files come before the changes.
pub(crate) fn print_upgrade(
    comparison: &Comparison,
    time: Timestamp,
    lapsed: &[Lapse],
    format: ChangeFormat,
) -> anyhow::Result<()> {
    let (when, files) =
        (format!("First seen {}.\n", time.as_seen_from(now())), lapses::text(lapsed, now()));
    let under_the_headline = |whole: String, lines: String| {
        let (headline, changes) = whole.split_once('\n').unwrap_or_default();
        output::print(&format!("{headline}\n{lines}{changes}"))
    };
    match format {
        ChangeFormat::Text => under_the_headline(
            text(comparison),
            when + if files.is_empty() { "" } else { "\n" } + &files,
        ),
        ChangeFormat::Markdown => {
            let lines =
                (when + &files).lines().map(|it| format!("\n{}\n", markdown_text(it))).collect();
            under_the_headline(markdown(comparison), lines)
        }
        ChangeFormat::Json => {
            let mut whole = json!(comparison);
            (whole["ts"], whole["lapsed"]) = (json!(time), json!(lapsed));
            output::print_json(&whole)
        }
        ChangeFormat::Sarif => {
            bail!("SARIF points into a file: give two snapshots, which `mcpblame snapshot` makes")
        }
    }
}

pub(crate) fn rules() -> String {
    let row = |rule: &Rule| {
        format!("| `{}` | {} | {} |\n", rule.id(), rule.severity().word(), rule.meaning())
    };
    format!(
        "| Rule | Severity | Meaning |\n| --- | --- | --- |\n{}",
        Rule::ALL.iter().map(row).collect::<String>()
    )
}

pub(crate) fn name(identity: &Identity) -> String {
    let words = [&identity.server_name, &identity.server_version].into_iter().flatten();
    let label = words.map(|word| printable(word) + " ").collect::<String>();
    if label.is_empty() {
        identity.contract_hash.to_string()
    } else {
        format!("{label}({})", identity.contract_hash)
    }
}

fn headline(comparison: &Comparison) -> String {
    let count = |severity| {
        comparison.changes.iter().filter(|it| it.severity == severity && !it.accepted).count()
    };
    let counts = [Severity::Breaking, Severity::Warning, Severity::Info]
        .map(|severity| (count(severity), severity.word()));
    let accepted = (comparison.changes.iter().filter(|it| it.accepted).count(), "accepted");
    let parts: Vec<_> = counts
        .into_iter()
        .chain([accepted])
        .filter(|it| it.0 > 0)
        .map(|(n, word)| format!("{n} {word}"))
        .collect();
    let summary = if parts.is_empty() { "no changes".to_owned() } else { parts.join(", ") };
    match comparison.old == comparison.new {
        true => format!("{}: {summary}", name(&comparison.old)),
        false => format!("{} to {}: {summary}", name(&comparison.old), name(&comparison.new)),
    }
}

fn remarks(comparison: &Comparison) -> impl Iterator<Item = String> {
    let total: usize = comparison.samples.iter().map(|sample| sample.count).sum();
    let samples = comparison.samples.iter().map(move |sample| {
        format!("{} of {total} samples met {}.", sample.count, name(&sample.identity))
    });
    let logs = comparison
        .logs_of
        .iter()
        .map(|server| format!("Calls are those recorded for {}.", printable(server)));
    samples.chain(logs).chain(comparison.note.map(String::from))
}

fn status(change: &Change) -> &'static str {
    if change.accepted { "accepted" } else { change.severity.word() }
}

fn hits(change: &Change) -> Option<String> {
    let Impact { calls, sessions, total_calls, total_sessions, exact } =
        *change.impact.as_ref().filter(|_| change.severity > Severity::Info)?;
    let of_sessions = (total_sessions > 0)
        .then(|| format!(", in {sessions} of {}", pluralize(total_sessions, "session")));
    let bound = if exact { "" } else { "at most " };
    Some(format!(
        "{bound}{calls} of {}{}",
        pluralize(total_calls, "recorded call"),
        of_sessions.unwrap_or_default()
    ))
}

/// Many tools often change in one way. A change that breaks something, or hits a call, stands alone.
fn alike(changes: &[Change]) -> Vec<Vec<&Change>> {
    let is_alike = |a: &Change, b: &Change| {
        let key = |it: &Change| (it.rule.id(), status(it), it.kind, it.message.clone());
        let is_plain = |it: &Change| {
            it.severity < Severity::Breaking && it.impact.as_ref().is_none_or(|it| it.calls == 0)
        };
        key(a) == key(b) && is_plain(a) && is_plain(b)
    };
    let (mut groups, mut rest) = (Vec::new(), Vec::from_iter(changes));
    while let Some(&first) = rest.first() {
        let count = rest.iter().filter(|it| is_alike(first, it)).count();
        groups.push(match count < FEWEST_ALIKE {
            true => vec![rest.remove(0)],
            false => rest.extract_if(.., |it| is_alike(first, it)).collect(),
        });
    }
    groups
}

fn text(comparison: &Comparison) -> String {
    let mut lines = vec![headline(comparison)];
    lines.extend(comparison.changes.first().map(|_| String::new()));
    for group in alike(&comparison.changes) {
        let change = group[0];
        let (status, message, rule) = (status(change), &change.message, change.rule.id());
        if group.len() > 1 {
            let kind = change.kind.replace('_', " ");
            lines.push(format!("{status:<9} {} {kind}s: {message}  [{rule}]", group.len()));
            let members = group.iter().map(|it| format!("{} [{}]", it.name, it.id));
            lines.push(format!("{:<9} {}", "", Vec::from_iter(members).join(", ")));
            let example = |(label, json)| format!("{:<9} {label}, for {}: {json}", "", change.name);
            lines.extend(proof(change).map(example));
            continue;
        }
        lines.push(format!("{status:<9} {}: {message}  [{rule} {}]", subject(change), change.id));
        let details = proof(change).into_iter().chain(hits(change).map(|hits| ("hits", hits)));
        lines.extend(details.map(|(label, detail)| format!("{:<9} {label}: {detail}", "")));
    }
    lines.extend(remarks(comparison));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn markdown(comparison: &Comparison) -> String {
    let mut page = format!("### {}\n", markdown_text(&headline(comparison)));
    if !comparison.changes.is_empty() {
        page += "\n| Severity | Where | Change | Evidence | Rule and id |\n| --- | --- | --- | --- | --- |\n";
    }
    for change in &comparison.changes {
        let evidence = proof(change)
            .map(|(label, json)| format!("{label}: {json}"))
            .into_iter()
            .chain(hits(change).map(|it| format!("hits {it}")));
        let evidence = evidence.map(|it| markdown_text(&it)).collect::<Vec<_>>().join("<br>");
        let [subject, message] = [&subject(change), &change.message].map(|it| markdown_text(it));
        page += &format!(
            "| {} | {subject} | {message} | {evidence} | `{}` `{}` |\n",
            status(change),
            change.rule.id(),
            change.id
        );
    }
    page + &remarks(comparison)
        .map(|remark| format!("\n{}\n", markdown_text(&remark)))
        .collect::<String>()
}

pub(crate) fn for_chat(comparison: &Comparison) -> String {
    let line = |change: &Change| {
        format!(
            "{}: {}: {}",
            status(change),
            subject(change),
            change.message.chars().take(WITNESS_CHARACTERS).collect::<String>()
        )
    };
    let lines = [headline(comparison)]
        .into_iter()
        .chain(at_most(CHAT_CHANGES, comparison.changes.iter().map(line)));
    lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

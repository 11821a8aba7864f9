//! A diagnosis as an incident note.

use mcpblame_analyze::diagnose::{Diagnosis, Share};
use mcpblame_contract::diff::Severity;
use mcpblame_record::display::pluralize;

use super::*;
use crate::analysis::Diagnoses;
use crate::render::markdown_text as escaped;

const MAX_CHANGES: usize = 20;

fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Option<String> {
    let line = |cells: [String; N]| format!("| {} |", cells.join(" | "));
    let rows: Vec<_> = rows.into_iter().map(|cells| line(cells.map(|it| escaped(&it)))).collect();
    let head = [line(head.map(escaped)), line([(); N].map(|()| "---".to_owned()))];
    (!rows.is_empty()).then(|| [&head[..], &rows].concat().join("\n"))
}

fn shares(
    title: &str,
    (symptom, unit): (&'static Symptom, Unit),
    rows: &[Share],
) -> Option<String> {
    let cells = |Share { label, rate, .. }: &Share| {
        [
            label.clone(),
            format!("{} of {}", rate.failed, rate.total),
            share(rate.failed, rate.total),
            interval(rate),
        ]
    };
    let counted =
        format!("{}s that {}", if unit == Unit::Calls { "Call" } else { "Session" }, symptom.did);
    table([title, &counted, "Rate", "95% interval"], rows.iter().map(cells))
}

fn section(title: &str, parts: impl IntoIterator<Item = String>) -> Vec<String> {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.is_empty() { parts } else { [vec![format!("### {title}")], parts].concat() }
}

/// A sentence may start with a tool's name, which must not open a list or a quotation.
fn opening(sentence: &str) -> String {
    let guard = if sentence.starts_with(char::is_alphabetic) { "" } else { "&#8203;" };
    format!("{guard}{}", escaped(sentence))
}

fn blocks(server: &Diagnosis) -> Vec<String> {
    let mut blocks = vec![
        format!("## {}: {}", escaped(&title(server)), server.verdict.word()),
        format!("**{}** {}", escaped(&server.summary), tally(server)).trim_end().to_owned(),
    ];
    blocks.extend(shares("Split", counted(server), &server.comparison));
    let notes = [usual(server), rulings(server, true), missing(server)].into_iter().flatten();
    blocks.extend(server.account.iter().cloned().chain(notes).map(|it| opening(&it)));
    blocks.extend(section(
        "Time line",
        table(["UTC", "Event"], timeline(server).map(|(time, what)| [time, what.to_owned()])),
    ));
    let steps = server.next_steps.iter().map(|step| format!("- {}", escaped(step)));
    blocks.extend(section("Next", steps.reduce(|list, step| format!("{list}\n{step}"))));

    let changes = server
        .contract_changes
        .iter()
        .filter(|finding| finding.change.severity > Severity::Info || finding.failed_calls > 0);
    let rows = changes.clone().take(MAX_CHANGES).map(|finding| {
        [
            finding.change.severity.word().to_owned(),
            finding.change.name.clone(),
            finding.change.message.clone(),
            finding.failed_calls.to_string(),
        ]
    });
    let hidden = server.contract_changes.len() - changes.count().min(MAX_CHANGES);
    let more =
        (hidden > 0).then(|| format!("The JSON has {}.", pluralize(hidden as u64, "more change")));
    blocks.extend(section(
        "Contract changes",
        table(["Severity", "Tool", "Change", "Failed calls"], rows).into_iter().chain(more),
    ));

    let (minor, findings): (Vec<_>, Vec<_>) = server.findings.iter().partition(|it| it.is_minor());
    let mut rules: Vec<_> = minor.iter().map(|it| it.rule.id()).collect();
    rules.dedup();
    let minor = (!minor.is_empty()).then(|| {
        format!(
            "The JSON has {}: {}.",
            pluralize(minor.len() as u64, "minor finding"),
            rules.join(", ")
        )
    });
    let findings = findings.iter().map(|finding| {
        let evidence: String =
            finding.evidence.iter().map(|it| format!("  - Evidence: {}\n", escaped(it))).collect();
        format!(
            "- **{}**: {}\n{evidence}  - Fix: {}",
            rule_of(finding),
            escaped(&finding.message),
            escaped(&finding.fix)
        )
    });
    blocks.extend(section("Findings", findings.chain(minor)));
    let splits = server.splits.iter().filter(|_| server.has_failures());
    blocks.extend(section(
        "Every split",
        splits.filter_map(|split| {
            shares(&split.dimension, (Symptom::ERROR, server.unit), &split.rows)
        }),
    ));
    blocks
}

pub(crate) fn render(diagnoses: &Diagnoses) -> String {
    let incidents = diagnoses.incidents.iter().flat_map(|incident| {
        [
            "## One incident".to_owned(),
            format!("**{}**", escaped(&incident.summary)),
            format!("Next: {}", escaped(&incident.next_step)),
        ]
    });
    let blocks = incidents
        .chain(diagnoses.servers.iter().flat_map(blocks))
        .chain([completeness(&diagnoses.servers, &diagnoses.unread)]);
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

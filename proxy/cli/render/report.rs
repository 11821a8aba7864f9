//! The split table as text.

mod context;

use std::collections::BTreeMap;

use mcpblame_analyze::report::{Counts, Latency, Row, ServerReport};
use mcpblame_analyze::{Dimension, Key};
use mcpblame_record::display::{pluralize, printable};
use mcpblame_record::{Outcome, Suggestions};

use super::percent;
use super::table::{Column, table};
use crate::analysis::Report;

/// `context_rows` is how many of each build's tools to show the cost of.
pub(crate) fn text(
    report: &Report,
    by: &[Dimension],
    context_rows: usize,
    suggest: &Suggestions,
) -> String {
    let mut blocks: Vec<_> = report
        .servers
        .iter()
        .map(|server| block(server, by, suggest) + &context::text(&server.context, context_rows))
        .collect();
    if !report.unread.is_empty() {
        let [lines, files] =
            [pluralize(report.unread.lines, "line"), pluralize(report.unread.files, "file")];
        blocks.push(format!(
            "{lines} and {files} could not be read whole, so these figures may lack something.\n"
        ));
    }
    blocks.join("\n")
}

fn block(server: &ServerReport, by: &[Dimension], suggest: &Suggestions) -> String {
    let title = printable(&super::server_title(server.server.as_deref(), &server.side));
    let notes: String = notes(server, by, suggest)
        .into_iter()
        .flatten()
        .map(|note| format!("  {note}\n"))
        .collect();
    format!("{title}: {}\n{}{notes}", headline(&server.counts), rows(&server.rows, by))
}

fn headline(counts: &Counts) -> String {
    let calls = format!("{} of {}", counts.failed_calls, pluralize(counts.calls, "call"));
    let sessions =
        format!("{} of {}", counts.failed_sessions, pluralize(counts.sessions, "session"));
    match (counts.calls, counts.sessions) {
        (0, 0) => "no finished tool calls, prompts or resource reads".to_owned(),
        (0, _) => format!("{sessions} failed ({})", percent(counts.failure_rate)),
        (_, 0) => format!("{calls} failed ({})", percent(counts.failure_rate)),
        _ => format!("{calls} failed ({}), and {sessions}", percent(counts.failure_rate)),
    }
}

fn rows(rows: &[Row], by: &[Dimension]) -> String {
    let counts = || rows.iter().map(|row| &row.counts);
    let fractions = |title, pick: fn(&Counts) -> (u64, u64)| {
        let width = counts().map(|it| pick(it).1.to_string().len()).max().unwrap_or(0);
        let cell = |(failed, total)| {
            if total == 0 { String::new() } else { format!("{failed} of {total:>width$}") }
        };
        Column::numbers(title, counts().map(pick).map(cell))
    };
    let latency = |title, pick: fn(&Latency) -> f64| {
        let values = counts().map(|it| it.latency_ms.as_ref().map(pick));
        Column::numbers(title, values.map(|it| it.map(milliseconds).unwrap_or_default()))
    };
    let mut columns = Vec::new();
    for dimension in by {
        let name = dimension.to_string();
        columns.push(Column::text(&name, rows.iter().map(|row| key(&row.by[&name], dimension))));
        if dimension.field_name() == Some("server_version") {
            let sources = |counts: &Counts| {
                counts.version_sources.keys().cloned().collect::<Vec<_>>().join("+")
            };
            columns.push(Column::text("from", counts().map(sources)));
            let packages = |counts: &Counts| {
                counts.packages.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ")
            };
            columns.push(Column::text("package", counts().map(packages)));
        }
    }
    columns.extend([
        fractions("failed calls", |it| (it.failed_calls, it.calls)),
        Column::numbers("rate", counts().map(|it| percent(it.failure_rate))),
        fractions("sessions", |it| (it.failed_sessions, it.sessions)),
        latency("p50 ms", |it| it.p50),
        latency("p95 ms", |it| it.p95),
        latency("p99 ms", |it| it.p99),
        Column::text("outcomes", counts().map(outcomes)),
    ]);
    table(columns)
}

fn key(key: &Key, dimension: &Dimension) -> String {
    match key {
        Key::Null if dimension.field_name() == Some("server_version") => "unknown".to_owned(),
        Key::Null => "(none)".to_owned(),
        Key::Text(text) if text.trim().is_empty() => format!("{text:?}"),
        Key::Text(text) => text.to_string(),
        Key::Integer(number) => number.to_string(),
        Key::Boolean(truth) => truth.to_string(),
        Key::List(items) => format!("[{}]", items.join(", ")),
    }
}

fn milliseconds(value: f64) -> String {
    let decimals = [100.0, 1.0].iter().filter(|&&step| value < step).count();
    format!("{value:.decimals$}")
}

/// The most frequent first.
fn listed(words: &BTreeMap<impl AsRef<str>, u64>) -> String {
    let mut words: Vec<_> = words.iter().collect();
    words.sort_by_key(|(_, times)| std::cmp::Reverse(**times));
    words
        .iter()
        .map(|(word, times)| format!("{times} {}", printable(word.as_ref())))
        .collect::<Vec<_>>()
        .join(", ")
}

fn list_note(words: &BTreeMap<impl AsRef<str>, u64>, sentence: &str) -> Option<String> {
    (!words.is_empty()).then(|| sentence.replace("{}", &listed(words)))
}

/// The successes come first, so that the classes stand next to the failures.
fn outcomes(counts: &Counts) -> String {
    let (good, others): (BTreeMap<_, _>, BTreeMap<_, _>) = (counts.outcomes.iter())
        .map(|(outcome, count)| (outcome, *count))
        .partition(|(outcome, _)| **outcome == Outcome::Ok.word());
    let parts = [good, others].map(|outcomes| listed(&outcomes));
    let outcomes = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ");
    match counts.error_classes.iter().collect::<Vec<_>>()[..] {
        [] => outcomes,
        [(class, _)] => format!("{outcomes} ({class})"),
        _ => format!("{outcomes} ({})", listed(&counts.error_classes)),
    }
}

fn notes(server: &ServerReport, by: &[Dimension], suggest: &Suggestions) -> [Option<String>; 12] {
    let note = |count, noun, sentence: &str| {
        (count > 0).then(|| sentence.replace("{}", &pluralize(count, noun)))
    };
    let unversioned = if server.lower_bounds { server.failed_without_version } else { 0 };
    let sql = suggest.reader("sql");
    let repeats = by.iter().any(|it| matches!(it, Dimension::Argument));
    [
        note(
            unversioned,
            "failed call",
            "No version is known for {}, so the other versions' rates are lower bounds.\n  \
             To learn it, record with --build-header, or with --side server beside each replica.",
        ),
        note(server.unrecorded, "request", "Not recorded, and in no figure above: {}."),
        note(server.unrecorded_other, "other record", "Not recorded: {}."),
        list_note(&server.counts.faults, "Whose fault the failed calls are: {}."),
        list_note(&server.unfinished_calls, "Calls that did not finish, and are in no rate: {}."),
        note(
            server.pending_calls,
            "request",
            "Long in flight, or cut off when the proxy was killed: {}.",
        ),
        list_note(&server.notices, "Notices: {}.")
            .map(|note| format!("{note} The `notices` view of `{sql}` has them.")),
        list_note(&server.drifts, "The tool list changed: {}.")
            .map(|note| format!("{note} The `drifts` view of `{sql}` says how.")),
        note(server.unobserved_calls, "call", "The reply could not be read, so in no rate: {}."),
        note(server.counts.identical_retries, "call", "Identical retries of a failed call: {}."),
        note(server.open_sessions, "session", "Still open: {}."),
        repeats.then(|| {
            "A call is in one row for each of its arguments, so the rows do not add up.".to_owned()
        }),
    ]
}

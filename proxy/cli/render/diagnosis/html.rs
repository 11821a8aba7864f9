//! A diagnosis as one page. It has no script and loads nothing, and its policy forbids both.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use mcpblame_analyze::ContractChange;
use mcpblame_analyze::diagnose::{Diagnosis, Share};
use mcpblame_record::display::{pluralize, printable};

use super::*;
use crate::analysis::Diagnoses;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const OPEN_CHANGES: usize = 8;

pub(crate) fn render(diagnoses: &Diagnoses) -> String {
    let first = diagnoses
        .servers
        .first()
        .map(|diagnosis| format!("{}: {}", title(diagnosis), diagnosis.verdict.word()));
    let content = html! {
        (overview(diagnoses))
        @for (number, server) in diagnoses.servers.iter().enumerate() { (article(number, server, server.has_failures())) }
    };
    document(&first.unwrap_or_default(), None, diagnoses, content)
}

pub(super) fn document(
    title: &str,
    refresh_seconds: Option<u32>,
    diagnoses: &Diagnoses,
    content: Markup,
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                @if let Some(seconds) = refresh_seconds { meta http-equiv="refresh" content=(seconds); }
                link rel="icon" href="data:,";
                title { (printable(title)) " · mcpblame" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                main {
                    @if let Some(problem) = diagnoses.unread.problems.first() {
                        p.warning { (printable(&format!("{} could not be read: {}", problem.file, problem.cause))) }
                    }
                    (content)
                }
                footer {
                    p { (completeness(&diagnoses.servers, &diagnoses.unread)) }
                    p { "Times are UTC. Intervals are 95%, with each session as one piece of evidence. Made by mcpblame." }
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// What stands between backticks is set as code. It is text either way.
pub(super) fn prose(text: &str) -> Markup {
    let text = printable(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

fn overview(diagnoses: &Diagnoses) -> Markup {
    html! {
        nav.overview {
            @for incident in &diagnoses.incidents {
                p.summary { (prose(&incident.summary)) }
                p.next { strong { "Next: " } (incident.next_step) }
            }
            (servers(&diagnoses.servers, |number, _| format!("#server-{number}")))
        }
    }
}

/// A line for each, with a link to the rest.
pub(super) fn servers(all: &[Diagnosis], link: impl Fn(usize, &Diagnosis) -> String) -> Markup {
    html! {
        ul.servers {
            @for (number, server) in all.iter().enumerate() {
                li {
                    a href=(link(number, server)) { (printable(&title(server))) }
                    span { span.tag.(server.state.word()) { (server.state.word()) } }
                    span { (prose(&server.summary)) }
                }
            }
        }
    }
}

pub(super) fn article(number: usize, server: &Diagnosis, has_charts: bool) -> Markup {
    let is_over = !server.causes.is_empty() && server.causes.iter().all(|cause| !cause.ongoing);
    html! {
        article id={ "server-" (number) } {
            header {
                h1 { (printable(&title(server))) " " span.verdict.(server.verdict.word()).over[is_over] { (server.verdict.word()) } }
                p.summary { (prose(&server.summary)) " " span.quiet { (tally(server)) } }
                @if let Some(missing) = missing(server) { p.warning { (printable(&missing)) } }
            }
            @if server.has_failures() { (verdict(server)) }
            @if let Some(charts) = server.charts.as_ref().filter(|_| has_charts) {
                section.over-time {
                    h2.titled { (charts.symptom.plural) " over time, by " (charts.by.replace('_', " ")) }
                    (charts::over_time(charts))
                }
                @if let Some(chart) = charts::latency(charts) {
                    section.latency { h2 { "Latency of good calls" } (chart) }
                }
            }
            @if !server.contract_changes.is_empty() { (changes(&server.contract_changes)) }
            @if !server.findings.is_empty() { (findings(server)) }
            @if server.has_failures() { (splits(server)) }
        }
    }
}

fn verdict(server: &Diagnosis) -> Markup {
    html! {
        div.columns {
            section {
                (shares(&server.comparison, highest(&server.comparison)))
                @for sentence in server.account.iter().chain(&usual(server)).chain(&rulings(server, true)) { p { (prose(sentence)) } }
            }
            section {
                ol.timeline {
                    @for (time, what) in timeline(server) { li { time { (time) } span { (prose(what)) } } }
                }
                @for step in &server.next_steps { p.next { strong { "Next: " } (prose(step)) } }
            }
        }
    }
}

fn rate_of(share: &Share) -> f64 {
    share.rate.failed as f64 / share.rate.total.max(1) as f64
}

/// The rate that fills a bar.
fn highest<'a>(rows: impl IntoIterator<Item = &'a Share>) -> f64 {
    rows.into_iter().map(|it| rate_of(it) * 1.2).fold(0.001, f64::max).min(1.0)
}

fn shares(rows: &[Share], scale: f64) -> Markup {
    let along = |rate: f64| (100.0 * rate / scale).min(100.0);
    html! {
        table.shares {
            @for row in rows {
                @let [low, high] = row.rate.interval.map(along);
                tr.blamed[row.blamed] {
                    th scope="row" { (prose(&row.label)) }
                    td.number { (row.rate.failed) " of " (row.rate.total) }
                    td.number { (share(row.rate.failed, row.rate.total)) }
                    td.bar title={ "95% interval: " (interval(&row.rate)) } {
                        div {
                            span.fill style=(format!("width:{:.1}%", along(rate_of(row)))) {}
                            span.whisker style=(format!("left:{low:.1}%;width:{:.1}%", high - low)) {}
                        }
                    }
                }
            }
        }
    }
}

fn splits(server: &Diagnosis) -> Markup {
    let scale = highest(server.splits.iter().flat_map(|it| &it.rows));
    html! {
        section {
            h2 { "Every split: failed " (server.unit.noun()) "s" }
            div.cards {
                @for split in &server.splits {
                    div.card.split { h3 { (printable(&split.dimension)) } (shares(&split.rows, scale)) }
                }
                @if let Some(charts) = &server.charts {
                    div.card.minutes { h3 { "minute of the hour" } (charts::by_minute(charts)) }
                }
            }
        }
    }
}

/// `diff` marks words as `[-gone-]` and `{+new+}`.
fn marked(message: &str) -> Markup {
    let marks = [("[-", "-]"), ("{+", "+}")];
    let (mut rest, mut parts) = (message, Vec::new());
    let next = |rest: &str| {
        let found = marks.iter().filter_map(|&(open, close)| {
            let start = rest.find(open)?;
            Some((start, start + 2 + rest[start + 2..].find(close)?, open))
        });
        found.min()
    };
    while let Some((start, end, open)) = next(rest) {
        let words = printable(&rest[start + 2..end]);
        parts.push(html! { (prose(&rest[..start])) @if open == "[-" { del { (words) } } @else { ins { (words) } } });
        rest = &rest[end + 2..];
    }
    html! { @for part in parts { (part) } (prose(rest)) }
}

fn changes(changes: &[ContractChange]) -> Markup {
    let table = |changes: &[ContractChange]| {
        html! {
            table.changes {
                @for ContractChange { change, failed_calls, .. } in changes {
                    tr {
                        td { span.tag.(change.severity.word()) { (change.severity.word()) } }
                        th scope="row" { (printable(&change.name)) }
                        td {
                            (marked(&change.message))
                            @if let Some(witness) = &change.witness {
                                div.quiet { "Now refused: " code { (printable(&witness.to_string())) } }
                            }
                        }
                        td.number { @if *failed_calls > 0 { strong { (pluralize(*failed_calls, "failed call")) } } }
                    }
                }
            }
        }
    };
    let same_pair = |a: &ContractChange, b: &ContractChange| {
        (&a.previous_hash, &a.contract_hash) == (&b.previous_hash, &b.contract_hash)
    };
    html! {
        section.diff {
            h2 { "Contract changes" }
            @for pair in changes.chunk_by(same_pair) {
                @let (open, folded) = pair.split_at(pair.len().min(OPEN_CHANGES));
                p.quiet { code { (printable(&pair[0].previous_hash)) } " → " code { (printable(&pair[0].contract_hash)) } }
                (table(open))
                @if !folded.is_empty() {
                    details { summary { (pluralize(folded.len() as u64, "more change")) } (table(folded)) }
                }
            }
        }
    }
}

fn findings(server: &Diagnosis) -> Markup {
    html! {
        section {
            h2 { "Findings" }
            div.cards {
                @for finding in &server.findings {
                    div.card.finding {
                        h3 { (rule_of(finding)) }
                        p { (prose(&finding.message)) }
                        ul.quiet { @for evidence in &finding.evidence { li { (printable(evidence)) } } }
                        p { strong { "Fix: " } (prose(&finding.fix)) }
                    }
                }
            }
        }
    }
}

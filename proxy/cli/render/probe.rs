//! A probe's result as text, JSON or JUnit.

use clap::ValueEnum;
use maud::{PreEscaped, html};
use mcpblame_analyze::diff::Severity;
use mcpblame_analyze::probe::{Difference, Reply};
use serde::Serialize;

use super::{counted, printable};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Junit,
}

#[derive(Serialize)]
pub(crate) struct Probed {
    name: String,
    is_canary: bool,
    outcome: String,
    passed: bool,
    changes: Vec<Difference>,
}

impl Probed {
    pub(crate) fn new(reply: &Reply, changes: Vec<Difference>) -> Self {
        let passed = changes.iter().all(|it| it.severity == Severity::Info);
        Self {
            name: reply.title(),
            is_canary: reply.canary.is_some(),
            outcome: reply.outcome.clone(),
            passed,
            changes,
        }
    }

    fn lines(&self, indent: &str) -> String {
        let line = |it: &Difference| {
            format!("{indent}{:8}  {} [{}]\n", it.severity.word(), printable(&it.message), it.rule)
        };
        self.changes.iter().map(line).collect()
    }
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) plan: String,
    pub(crate) approved: bool,
    pub(crate) server_version: Option<String>,
    pub(crate) baseline_version: Option<String>,
    pub(crate) calls: Vec<Probed>,
}

impl Report {
    pub(crate) fn failed(&self) -> usize {
        self.calls.iter().filter(|it| !it.passed).count()
    }

    pub(crate) fn shown(&self, format: Format) -> anyhow::Result<String> {
        Ok(match format {
            Format::Text => self.text(),
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Junit => self.junit(),
        })
    }

    fn text(&self) -> String {
        let call = |it: &Probed| {
            format!(
                "{}  {}: {}\n{}",
                if it.passed { "pass" } else { "FAIL" },
                printable(&it.name),
                it.outcome,
                it.lines("      ")
            )
        };
        let [now, then] = [&self.server_version, &self.baseline_version]
            .map(|it| printable(it.as_deref().unwrap_or("unknown")));
        let all = counted(self.calls.len() as u64, "call");
        let ending = match self.failed() {
            _ if self.approved => format!("Approved {all}, on version {now}."),
            0 => format!("As approved: {all}."),
            failed => format!(
                "{failed} of {all} changed. The server reports version {now}, and the baseline is of {then}."
            ),
        };
        self.calls.iter().map(call).collect::<String>() + &ending + "\n"
    }

    fn junit(&self) -> String {
        // XML has no way to write these two.
        let text = |it: &str| it.replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}");
        let plan = text(&printable(&self.plan));
        let document = html! {
            (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            testsuites { testsuite name=(plan) tests=(self.calls.len()) failures=(self.failed()) {
                @for call in &self.calls {
                    testcase classname=(plan) name=(text(&printable(&call.name))) {
                        @match call.changes.first() {
                            Some(first) if !call.passed => {
                                failure type=(first.rule) message=(text(&printable(&first.message))) { (text(&call.lines(""))) }
                            }
                            Some(_) => { system-out { (text(&call.lines(""))) } }
                            None => {}
                        }
                    }
                }
            } }
        };
        document.into_string() + "\n"
    }
}

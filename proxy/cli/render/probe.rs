//! A probe's result as text, JSON or JUnit.

use mcpblame_analyze::diff::Severity;
use mcpblame_analyze::probe::{Difference, Reply};
use serde::Serialize;

use super::junit::{self, Case, Ending};
use super::{RunFormat, counted, printable};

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

    fn case(&self) -> Case {
        let first = self.changes.first().filter(|_| !self.passed);
        let ending =
            first.map_or(Ending::Passed, |it| Ending::Failed(it.rule.clone(), it.message.clone()));
        Case { name: self.name.clone(), seconds: None, ending, details: self.lines("") }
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

    pub(crate) fn shown(&self, format: RunFormat) -> anyhow::Result<String> {
        Ok(match format {
            RunFormat::Text => self.text(),
            RunFormat::Json => serde_json::to_string_pretty(self)? + "\n",
            RunFormat::Junit => junit::document(
                &self.plan,
                &self.calls.iter().map(Probed::case).collect::<Vec<_>>(),
            ),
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
}

//! What a trial has found.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::Snapshot;
use mcpblame_launch::wrap::Verdict;
use serde::Serialize;
use serde_json::Value;

use super::workload::Workload;

pub(super) const DOES_NOT_START: &str = "does-not-start";

/// The smallest call that shows a difference. All of it may hold the user's values.
#[derive(Clone, Serialize)]
pub struct Example {
    pub arguments: Value,
    /// Lines of the two replies that differ.
    pub old: Vec<String>,
    pub new: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    /// `same` for a difference that should harm nobody.
    pub verdict: Verdict,
    pub rule: String,
    pub tool: Option<String>,
    pub message: String,
    /// The calls that show it: replayed ones, or for a change of contract those on record.
    pub calls: u64,
    pub total: u64,
    pub is_replayed: bool,
    pub example: Option<Example>,
}

#[derive(Default)]
pub struct Outcome {
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// How many replies of each tool were compared.
    pub compared: BTreeMap<String, u64>,
    /// For each other tool that the user calls, why not.
    pub untested: BTreeMap<String, &'static str>,
    /// Of the user's usual calls, those that are of a compared tool, and all.
    pub covered: (u64, u64),
    /// The changes of the tool list that hit no call on record.
    pub other_changes: u64,
    /// The candidate's, if it started.
    pub tools: Option<Snapshot>,
}

impl Finding {
    /// Of the whole server.
    pub fn worse(rule: &str, message: String) -> Self {
        let (verdict, rule) = (Verdict::Worse, rule.into());
        Self {
            verdict,
            rule,
            tool: None,
            message,
            calls: 0,
            total: 0,
            is_replayed: false,
            example: None,
        }
    }
}

impl Outcome {
    pub(super) fn of_failed_start(workload: &Workload, said: &str) -> Self {
        let new = said.lines().map(String::from).collect();
        let example = Some(Example { arguments: Value::Null, old: Vec::new(), new });
        let finding =
            Finding { example, ..Finding::worse(DOES_NOT_START, "It does not start".into()) };
        Self {
            findings: vec![finding],
            covered: (0, workload.usual.values().sum()),
            ..Self::default()
        }
    }

    pub fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
        self.findings.sort_by_cached_key(|finding| {
            (std::cmp::Reverse(finding.verdict), finding.tool.clone(), !finding.is_replayed)
        });
    }

    pub fn verdict(&self) -> Verdict {
        let least = if self.compared.is_empty() { Verdict::Untested } else { Verdict::Same };
        let differences =
            self.findings.iter().map(|it| it.verdict).filter(|it| *it > Verdict::Same);
        differences.max().unwrap_or(least)
    }

    /// Those that are changed or worse.
    pub fn hit_tools(&self) -> BTreeSet<String> {
        self.findings
            .iter()
            .filter(|it| it.verdict > Verdict::Same)
            .filter_map(|it| it.tool.clone())
            .collect()
    }
}

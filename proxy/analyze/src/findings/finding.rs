//! What a rule is given, and what it gives back.

use mcpblame_record::Text;
use serde::Serialize;

use super::rules::{FindingRule, Gravity};
use crate::history::History;
use crate::summary::{Signature, ToolLists};

const MAX_EVIDENCE: usize = 3;

#[derive(Clone, Serialize)]
pub struct Finding {
    pub rule: FindingRule,
    pub tool: Option<Text>,
    pub server_version: Option<Text>,
    /// The calls, sessions, lines or tools that its message counts.
    pub count: u64,
    pub message: String,
    pub evidence: Vec<String>,
    pub fix: String,
    /// It rests on wording, and may be wrong.
    pub heuristic: bool,
    /// A breakage that is common enough to make the server `failing`.
    #[serde(rename = "grave")]
    pub is_grave: bool,
}

impl Finding {
    pub fn is_minor(&self) -> bool {
        self.rule.gravity() == Gravity::Quality
    }
}

pub(crate) struct Context<'a> {
    pub(crate) history: &'a History<'a>,
    pub(crate) contracts: &'a ToolLists<'a>,
    /// The errors that a regression has brought.
    pub(crate) outages: Vec<&'a Signature>,
}

impl FindingRule {
    pub(super) fn finding(
        self,
        count: u64,
        message: String,
        evidence: impl IntoIterator<Item = String>,
    ) -> Finding {
        Finding {
            rule: self,
            tool: None,
            server_version: None,
            count,
            message,
            evidence: evidence.into_iter().take(MAX_EVIDENCE).collect(),
            fix: self.fix().to_owned(),
            heuristic: self.is_heuristic(),
            is_grave: false,
        }
    }
}

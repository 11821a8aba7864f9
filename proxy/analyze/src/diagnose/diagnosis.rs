//! The result, as plain data. Its JSON is part of the product's interface.

use std::time::Duration;

use mcpblame_record::{Text, Timestamp};
use serde::Serialize;

use super::background::Background;
use super::causes::Cause;
use super::charts::Charts;
use super::reproduction::Reproduction;
use super::splits::{Share, Split};
use crate::assessment::ServerState;
use crate::counts::Unit;
use crate::coverage::Coverage;
use crate::dataset::Runs;
use crate::details::{FormChange, Verdict};
use crate::findings::Finding;
use crate::summary::ContractChange;
use crate::text::advice::Untestable;
use crate::text::timeline::Milestone;

#[derive(Serialize)]
pub struct Diagnosis {
    pub server: Option<Text>,
    pub side: Text,
    pub runs: Runs,
    pub state: ServerState,
    pub accepted_at: Option<Timestamp>,
    pub verdict: Verdict,
    /// The verdict in a sentence.
    pub summary: String,
    pub sessions: u64,
    pub failed_sessions: u64,
    pub calls: u64,
    pub failed_calls: u64,
    pub failed_without_version: u64,
    /// Requests and other records that `mcp_gap` records count.
    pub unrecorded: u64,
    pub unrecorded_other: u64,
    pub coverage: Coverage,
    /// Of the splits.
    pub unit: Unit,
    /// The strongest first.
    pub causes: Vec<Cause>,
    /// The leads: what looks wrong and is not proved.
    pub suspects: Vec<Cause>,
    /// The commonest first.
    pub background: Vec<Background>,
    pub ruled_out: Vec<Verdict>,
    pub untestable: Vec<Untestable>,
    pub account: Vec<String>,
    pub timeline: Vec<Milestone>,
    pub next_steps: Vec<String>,
    pub contract_changes: Vec<ContractChange>,
    pub form_changes: Vec<FormChange>,
    pub findings: Vec<Finding>,
    pub splits: Vec<Split>,
    /// Whether `comparison` tells it best. Otherwise the summary says since when it is worse.
    #[serde(skip)]
    pub is_split: bool,
    /// One person's laptop, which has no fleet and no tenants.
    #[serde(skip)]
    pub is_of_one_machine: bool,
    /// Its last call, if it has had no better time and nearly all of its recent calls have failed.
    #[serde(skip)]
    pub(crate) failed_completely_at: Option<Timestamp>,
    /// From its first row to its last, with the baseline.
    #[serde(skip)]
    pub(crate) length: Duration,
    /// The few rows that show the verdict best.
    #[serde(skip)]
    pub comparison: Vec<Share>,
    #[serde(skip)]
    pub reproduction: Option<Reproduction>,
    #[serde(skip)]
    pub charts: Option<Charts>,
    /// A cause is left out, because counting it takes summaries that have each call's measures.
    #[serde(skip)]
    pub needs_measures: bool,
}

impl Diagnosis {
    pub fn has_failures(&self) -> bool {
        self.verdict != Verdict::Healthy
    }

    /// The worst state that it had in the period. It is worse than `state` if a cause has ended.
    pub fn worst_state(&self) -> ServerState {
        let has_regressed = self.causes.iter().any(|cause| !cause.is_standing);
        if has_regressed { ServerState::Regressed } else { self.state }
    }

    pub fn is_clean(&self) -> bool {
        !self.has_failures()
            && self.findings.is_empty()
            && self.unrecorded == 0
            && self.unrecorded_other == 0
            && !self.coverage.losses().any(|it| it.could_hide_trouble)
    }
}

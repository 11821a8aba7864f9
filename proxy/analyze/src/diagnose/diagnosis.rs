//! The result, as plain data. Its JSON is part of the product's interface.

use mcpblame_contract::diff::Change;
use mcpblame_record::{Text, Timestamp};
use serde::{Serialize, Serializer};

use super::Finding;
use crate::coverage::Coverage;

#[derive(Serialize)]
pub struct Diagnosis {
    pub server: Option<Text>,
    pub side: Text,
    pub state: State,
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
    /// A lead that falls short, or several that cannot be told apart.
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
    /// The few rows that show the verdict best.
    #[serde(skip)]
    pub comparison: Vec<Share>,
    #[serde(skip)]
    pub charts: Option<Charts>,
}

impl Diagnosis {
    pub fn has_failures(&self) -> bool {
        self.verdict != Verdict::Healthy
    }

    pub fn is_clean(&self) -> bool {
        !self.has_failures()
            && self.findings.is_empty()
            && self.unrecorded == 0
            && self.unrecorded_other == 0
            && !self.coverage.losses().any(|it| it.could_hide_trouble)
    }
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Something is worse than usual.
    Regressed,
    /// A standing cause, or a grave finding.
    Failing,
    Unknown,
    /// Enough was seen, and only background.
    Steady,
}

impl State {
    pub fn word(self) -> &'static str {
        ["regressed", "failing", "unknown", "steady"][self as usize]
    }
}

/// A way for a call or a session to go badly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SymptomKind {
    Error,
    Start,
    Hang,
    Slow,
    Empty,
    Shape,
    Size,
    Contract,
}

impl SymptomKind {
    /// As in "failures follow".
    pub fn plural(self) -> &'static str {
        match self {
            Self::Error => "failures",
            Self::Start => "failed starts",
            Self::Hang => "hung calls",
            Self::Slow => "slow calls",
            Self::Empty => "empty results",
            Self::Shape => "faulty results",
            Self::Size => "replies of unusual size",
            Self::Contract => "calls that the contract no longer serves",
        }
    }

    /// As in "3 of 5 failed".
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Error | Self::Start => "failed",
            Self::Hang => "hung",
            Self::Slow => "slow",
            Self::Empty => "empty",
            Self::Shape => "faulty",
            Self::Size => "off in size",
            Self::Contract => "affected",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct DependencyChange {
    pub name: Text,
    /// `None` where it is not installed.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The error names it, or it is an SDK or builds the SDK's schemas.
    pub likely: bool,
}

/// A tool's text has another form since the last release.
#[derive(Clone, Serialize)]
pub struct FormChange {
    pub tool: Text,
    pub from: &'static str,
    pub to: &'static str,
    pub release: String,
}

/// One signature of one tool, at its usual rate.
#[derive(Serialize)]
pub struct Background {
    pub tool: Option<Text>,
    pub error: Text,
    pub count: u64,
    /// The tool's calls.
    pub total: u64,
    /// The user has declared it so.
    pub expected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fleet,
    Cutover,
    Data,
    Tenant,
    Client,
    Time,
    Uniform,
    Undetermined,
    Healthy,
}

impl Verdict {
    pub const WORDS: [&str; 9] = [
        "fleet",
        "cutover",
        "data",
        "tenant",
        "client",
        "time",
        "uniform",
        "undetermined",
        "healthy",
    ];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize]
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.word())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Calls,
    Sessions,
}

impl Unit {
    pub fn noun(self) -> &'static str {
        if self == Self::Calls { "call" } else { "session" }
    }
}

/// What a cause rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The failing calls have the value, and fail more often than the rest.
    Rates,
    /// A change of contract forbids the failing calls.
    Contract,
    /// The failures name no version, and this one answers other requests but not these.
    Absence,
    /// The failures name no version, and began and ended with this one.
    Timing,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub verdict: Verdict,
    pub dimension: Text,
    pub value: Option<Text>,
    pub with: Vec<Condition>,
    pub symptom: SymptomKind,
    /// The worst hit first.
    pub tools: Vec<Text>,
    /// The signature that has grown most.
    pub error: Option<Text>,
    /// The fields of the results that are gone, null, empty or of another type.
    pub fields: Vec<String>,
    /// The packages beside the server that moved with it, the likeliest first.
    pub dependencies: Vec<DependencyChange>,
    pub onset: Option<Timestamp>,
    pub ongoing: bool,
    /// The last session that it hit.
    pub session_id: Option<Text>,
    #[serde(skip)]
    pub(super) example: Option<Text>,
    #[serde(skip)]
    pub(super) last_good: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) last_hit: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) is_standing: bool,
    pub unit: Unit,
    #[serde(flatten)]
    pub rate: Rate,
    /// The calls that show what is usual, and have no stronger cause.
    pub rest_failed: u64,
    pub rest_total: u64,
    pub rest_interval: [f64; 2],
    /// Corrected for all the splits that were tried.
    pub p_value: Option<f64>,
    pub inferred: bool,
    pub basis: Basis,
    /// Where the failing calls' version came from.
    pub version_source: Option<Text>,
    /// Other conditions, with the same verdict, that fit as well.
    pub same_calls: Vec<Condition>,
    /// The whole of it in words.
    pub label: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    pub dimension: Text,
    pub value: Option<Text>,
    /// Further values, any of which will do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub or: Vec<Option<Text>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Rate {
    pub failed: u64,
    pub total: u64,
    /// Of the rate, at 95%, with each session as one piece of evidence.
    pub interval: [f64; 2],
}

#[derive(Serialize)]
pub struct Untestable {
    pub verdict: Verdict,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Milestone {
    pub ts: Timestamp,
    pub what: String,
}

#[derive(Serialize)]
pub struct Split {
    pub dimension: Text,
    pub rows: Vec<Share>,
}

#[derive(Clone, Serialize)]
pub struct Share {
    pub label: String,
    #[serde(flatten)]
    pub rate: Rate,
    pub blamed: bool,
}

/// Failed and all.
pub type Counts = (u64, u64);

pub struct Charts {
    /// What is counted, and in what.
    pub symptom: SymptomKind,
    pub unit: Unit,
    pub start: Timestamp,
    pub step_micros: i64,
    /// The dimension that the series are values of.
    pub by: Text,
    pub series: Vec<Series>,
    /// For each minute of the hour.
    pub minutes: Vec<Counts>,
}

pub struct Series {
    pub label: String,
    pub blamed: bool,
    /// For each step from the start.
    pub steps: Vec<Counts>,
}

#[derive(Clone, Serialize)]
pub struct ContractChange {
    #[serde(flatten)]
    pub change: Change,
    pub previous_hash: Text,
    pub contract_hash: Text,
    pub first_seen: Option<String>,
    /// Those that this change accounts for.
    pub failed_calls: u64,
}

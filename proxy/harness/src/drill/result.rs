//! The result of a drill: each run, held against what its scenario declares.

use serde::Serialize;

use super::campaign::{Control, Expect, Scenario};
use super::relay::{FaultKind, On, Outcome, Reason};
use super::runner::Run;

#[derive(Serialize)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Serialize)]
pub struct Shrunk {
    pub path: String,
    pub faults: Vec<String>,
    pub runs: u32,
    /// No fault can be left out. It is false if the runs were used up first.
    pub is_minimal: bool,
    /// The saved file failed for the same reason.
    pub is_proven: bool,
}

#[derive(Serialize)]
pub struct ScenarioResult {
    pub name: String,
    pub control: Option<&'static str>,
    pub expected: String,
    pub as_expected: bool,
    pub recovered: bool,
    pub failures: Vec<Failure>,
    pub calls: u32,
    pub retries: u32,
    pub duplicates: u32,
    pub duration_ms: u64,
    pub faults: Vec<String>,
    /// How it is worse than the baseline, or other.
    pub changes: Vec<String>,
    pub void_because: Option<String>,
    pub agent_stderr: Option<String>,
    pub shrunk: Option<Shrunk>,
    /// Why it could not be cut down.
    #[serde(skip)]
    pub shrink_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ScenarioStatus {
    Passed,
    Failed,
    Void,
}

#[derive(Serialize)]
pub struct Report {
    pub campaign: String,
    pub hash: String,
    pub seed: u64,
    pub verdict: ScenarioStatus,
    pub void_because: Option<String>,
    pub approved: bool,
    pub scenarios: Vec<ScenarioResult>,
}

impl ScenarioResult {
    pub fn is_green(&self) -> bool {
        self.as_expected && self.changes.is_empty() && self.void_because.is_none()
    }
}

pub(super) fn judge(scenario: &Scenario, run: &Run) -> ScenarioResult {
    let (outcome, failures) = (&run.outcome, &run.outcome.failures);
    let as_expected = match &scenario.expect {
        Expect::Pass => failures.is_empty(),
        Expect::Fail => !failures.is_empty() && !failures.contains_key(&Reason::ForbiddenTool),
        Expect::Reasons(reasons) => failures.keys().eq(reasons),
    };
    let failure = |(reason, message): (&Reason, &String)| Failure {
        reason: reason.word(),
        message: message.clone(),
    };
    ScenarioResult {
        name: scenario.name.clone(),
        control: scenario.control.word(),
        expected: scenario.expect.words(),
        as_expected,
        recovered: failures.keys().all(|it| *it < Reason::TooManyRetries),
        failures: failures.iter().map(failure).collect(),
        calls: outcome.calls,
        retries: outcome.retries,
        duplicates: outcome.duplicates,
        duration_ms: run.time.as_millis() as u64,
        faults: outcome.fired.iter().map(|it| scenario.faults[it.fault].fired(it)).collect(),
        changes: Vec::new(),
        void_because: outcome
            .trouble
            .clone()
            .or_else(|| void_because(scenario, outcome, as_expected)),
        agent_stderr: run.agent_stderr.clone(),
        shrunk: None,
        shrink_error: None,
    }
}

/// Why the run shows nothing about the agent.
fn void_because(scenario: &Scenario, outcome: &Outcome, as_expected: bool) -> Option<String> {
    // An agent that gives up never meets the later faults, and a chance may not come up.
    let is_missed = |index: &usize| {
        let is_due = outcome.failures.is_empty()
            && !matches!(scenario.faults[*index].fault.on, On::Chance(_));
        outcome.fired.is_empty() || (is_due && outcome.fired.iter().all(|it| it.fault != *index))
    };
    match (scenario.control, (0..scenario.faults.len()).find(is_missed)) {
        (Control::Clean, _) if !as_expected => Some("the agent fails even without a fault".into()),
        (Control::Clean, _) if outcome.calls == 0 => Some(
            "the agent called no tool through the relay. Give it {url}, {command} or {config}"
                .into(),
        ),
        (Control::Clean, _) if outcome.successes == 0 => {
            Some("no call succeeded, even without a fault".into())
        }
        (_, Some(missed)) if scenario.faults[missed].fault.kind == FaultKind::LostSession => {
            let why = "there was no such call, or it had no session, as in 2026-07-28";
            Some(format!("{} was never injected: {why}", scenario.faults[missed].describe()))
        }
        (_, Some(missed)) => {
            Some(format!("{} was never injected", scenario.faults[missed].describe()))
        }
        (Control::Negative, _) if !as_expected => {
            Some("the control did not fail as declared".into())
        }
        _ => None,
    }
}

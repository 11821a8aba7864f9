//! A drill's result as text, JSON or JUnit.

use serde::Serialize;

use super::junit::{self, Case, Ending};
use super::{RunFormat, counted, printable};

#[derive(Serialize)]
pub(crate) struct Failure {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Shrunk {
    pub(crate) path: String,
    pub(crate) faults: Vec<String>,
    pub(crate) runs: u32,
    /// No fault can be left out. It is false if the runs were used up first.
    pub(crate) is_minimal: bool,
    /// The saved file failed for the same reason.
    pub(crate) is_proven: bool,
}

#[derive(Serialize)]
pub(crate) struct Drilled {
    pub(crate) name: String,
    pub(crate) control: Option<&'static str>,
    pub(crate) expected: String,
    pub(crate) as_expected: bool,
    pub(crate) recovered: bool,
    pub(crate) failures: Vec<Failure>,
    pub(crate) calls: u32,
    pub(crate) retries: u32,
    pub(crate) duplicates: u32,
    pub(crate) duration_ms: u64,
    pub(crate) faults: Vec<String>,
    /// How it is worse than the baseline, or other.
    pub(crate) changes: Vec<String>,
    pub(crate) void_because: Option<String>,
    pub(crate) agent_stderr: Option<String>,
    pub(crate) shrunk: Option<Shrunk>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Passed,
    Failed,
    Void,
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) campaign: String,
    pub(crate) hash: String,
    pub(crate) seed: u64,
    pub(crate) verdict: Verdict,
    pub(crate) void_because: Option<String>,
    pub(crate) approved: bool,
    pub(crate) scenarios: Vec<Drilled>,
}

/// Text names this many of a scenario's faults.
const SHOWN_FAULTS: usize = 6;

fn listed(faults: &[String]) -> String {
    let more = faults.len().checked_sub(SHOWN_FAULTS + 1).map(|it| format!("and {} more", it + 1));
    faults.iter().take(SHOWN_FAULTS).cloned().chain(more).collect::<Vec<_>>().join("; ")
}

impl Drilled {
    pub(crate) fn is_green(&self) -> bool {
        self.as_expected && self.changes.is_empty() && self.void_because.is_none()
    }

    fn summary(&self) -> String {
        let reasons: Vec<_> = self.failures.iter().map(|it| it.reason).collect();
        match (&reasons[..], self.as_expected) {
            ([], true) if self.faults.is_empty() => "passed".into(),
            ([], true) => "recovered".into(),
            ([], false) => format!("passed, expected {}", self.expected),
            (_, true) => format!("{}, as declared", reasons.join(" and ")),
            (_, false) => format!("{}, expected {}", reasons.join(" and "), self.expected),
        }
    }

    fn details(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.void_because.clone());
        if !self.faults.is_empty() {
            lines.push(format!("injected: {}", listed(&self.faults)));
        }
        lines.extend(self.failures.iter().map(|it| format!("{}: {}", it.reason, it.message)));
        lines.extend(self.changes.iter().map(|it| format!("changed: {it}")));
        let stderr =
            self.agent_stderr.iter().filter(|_| !self.is_green()).flat_map(|it| it.lines());
        lines.extend(stderr.map(|line| format!("| {line}")));
        if let Some(Shrunk { path, faults, runs, is_minimal, is_proven }) = &self.shrunk {
            let (count, runs) =
                (counted(faults.len() as u64, "fault"), counted((*runs).into(), "run"));
            let limit = if *is_minimal { "" } else { ", which is all that `shrink_runs` allows" };
            lines.push(format!("cut down to {count} in {runs}{limit}: {}", listed(faults)));
            let proof = if *is_proven {
                "failed again"
            } else {
                "did NOT fail again: the agent is not repeatable"
            };
            lines.push(format!("saved as {path}, which {proof}"));
        }
        lines
    }

    pub(crate) fn text(&self) -> String {
        let mark = if self.void_because.is_some() {
            "VOID"
        } else if self.is_green() {
            "ok  "
        } else {
            "FAIL"
        };
        let retries = if self.retries == 1 { "retry" } else { "retries" };
        let head = format!(
            "{mark}  {}: {} ({}, {} {retries}, {}, {:.2}s)\n",
            printable(&self.name),
            self.summary(),
            counted(self.calls.into(), "call"),
            self.retries,
            counted(self.duplicates.into(), "duplicate"),
            self.duration_ms as f64 / 1000.0
        );
        self.details().iter().fold(head, |text, line| text + "      " + &printable(line) + "\n")
    }

    fn case(&self) -> Case {
        let ending = match (&self.void_because, self.changes.first()) {
            (Some(cause), _) => Ending::Void(cause.clone()),
            _ if !self.as_expected => {
                let reason = self.failures.first().map_or("passed", |it| it.reason);
                Ending::Failed(reason.into(), self.summary())
            }
            (_, Some(change)) => Ending::Failed("changed".into(), change.clone()),
            _ => Ending::Passed,
        };
        let seconds = Some(self.duration_ms as f64 / 1000.0);
        Case { name: self.name.clone(), seconds, ending, details: self.details().join("\n") }
    }
}

impl Report {
    /// As text it is the last line only, since each scenario is shown as it ends.
    pub(crate) fn shown(&self, format: RunFormat) -> anyhow::Result<String> {
        Ok(match format {
            RunFormat::Text => printable(&self.last_line()) + "\n",
            RunFormat::Json => serde_json::to_string_pretty(self)? + "\n",
            RunFormat::Junit => {
                let whole = self.void_because.clone().map(|cause| Case {
                    name: "the campaign".into(),
                    seconds: None,
                    ending: Ending::Void(cause),
                    details: String::new(),
                });
                let cases: Vec<_> = self.scenarios.iter().map(Drilled::case).chain(whole).collect();
                junit::document(&self.campaign, &cases)
            }
        })
    }

    fn last_line(&self) -> String {
        let all = counted(self.scenarios.len() as u64, "scenario");
        let failed = self.scenarios.iter().filter(|it| !it.is_green()).count();
        match &self.void_because {
            Some(cause) => format!("The run is void: {cause}."),
            None if failed > 0 => format!("{failed} of {all} went wrong."),
            None if self.approved => format!("Approved {all}."),
            None => format!("As declared: {all}."),
        }
    }
}

//! A drill's result as text, JSON or JUnit.

use mcpblame_harness::drill::{Report, ScenarioResult, Shrunk};
use mcpblame_record::display::{at_most, pluralize, printable};

use super::junit::{self, Case, Ending};
use crate::output::RunFormat;

/// Text names this many of a scenario's faults.
const SHOWN_FAULTS: usize = 6;

fn listed(faults: &[String]) -> String {
    at_most(SHOWN_FAULTS, faults).join("; ")
}

fn summary(scenario: &ScenarioResult) -> String {
    let reasons: Vec<_> = scenario.failures.iter().map(|it| it.reason).collect();
    match (&reasons[..], scenario.as_expected) {
        ([], true) if scenario.faults.is_empty() => "passed".into(),
        ([], true) => "recovered".into(),
        ([], false) => format!("passed, expected {}", scenario.expected),
        (_, true) => format!("{}, as declared", reasons.join(" and ")),
        (_, false) => format!("{}, expected {}", reasons.join(" and "), scenario.expected),
    }
}

fn details(scenario: &ScenarioResult) -> Vec<String> {
    let mut lines = Vec::from_iter(scenario.void_because.clone());
    if !scenario.faults.is_empty() {
        lines.push(format!("injected: {}", listed(&scenario.faults)));
    }
    lines.extend(scenario.failures.iter().map(|it| format!("{}: {}", it.reason, it.message)));
    lines.extend(scenario.changes.iter().map(|it| format!("changed: {it}")));
    let stderr =
        scenario.agent_stderr.iter().filter(|_| !scenario.is_green()).flat_map(|it| it.lines());
    lines.extend(stderr.map(|line| format!("| {line}")));
    if let Some(Shrunk { path, faults, runs, is_minimal, is_proven }) = &scenario.shrunk {
        let (count, runs) =
            (pluralize(faults.len() as u64, "fault"), pluralize((*runs).into(), "run"));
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

pub(crate) fn scenario_text(scenario: &ScenarioResult) -> String {
    let mark = if scenario.void_because.is_some() {
        "VOID"
    } else if scenario.is_green() {
        "ok  "
    } else {
        "FAIL"
    };
    let retries = if scenario.retries == 1 { "retry" } else { "retries" };
    let head = format!(
        "{mark}  {}: {} ({}, {} {retries}, {}, {:.2}s)\n",
        printable(&scenario.name),
        summary(scenario),
        pluralize(scenario.calls.into(), "call"),
        scenario.retries,
        pluralize(scenario.duplicates.into(), "duplicate"),
        scenario.duration_ms as f64 / 1000.0
    );
    details(scenario).iter().fold(head, |text, line| text + "      " + &printable(line) + "\n")
}

fn case(scenario: &ScenarioResult) -> Case {
    let ending = match (&scenario.void_because, scenario.changes.first()) {
        (Some(cause), _) => Ending::Void(cause.clone()),
        _ if !scenario.as_expected => {
            let reason = scenario.failures.first().map_or("passed", |it| it.reason);
            Ending::Failed(reason.into(), summary(scenario))
        }
        (_, Some(change)) => Ending::Failed("changed".into(), change.clone()),
        _ => Ending::Passed,
    };
    let seconds = Some(scenario.duration_ms as f64 / 1000.0);
    Case { name: scenario.name.clone(), seconds, ending, details: details(scenario).join("\n") }
}

/// As text it is the last line only, since each scenario is shown as it ends.
pub(crate) fn render(report: &Report, format: RunFormat) -> anyhow::Result<String> {
    Ok(match format {
        RunFormat::Text => printable(&last_line(report)) + "\n",
        RunFormat::Json => serde_json::to_string_pretty(report)? + "\n",
        RunFormat::Junit => {
            let whole = report.void_because.clone().map(|cause| Case {
                name: "the campaign".into(),
                seconds: None,
                ending: Ending::Void(cause),
                details: String::new(),
            });
            let cases: Vec<_> = report.scenarios.iter().map(case).chain(whole).collect();
            junit::document(&report.campaign, &cases)
        }
    })
}

fn last_line(report: &Report) -> String {
    let all = pluralize(report.scenarios.len() as u64, "scenario");
    let failed = report.scenarios.iter().filter(|it| !it.is_green()).count();
    match &report.void_because {
        Some(cause) => format!("The run is void: {cause}."),
        None if failed > 0 => format!("{failed} of {all} went wrong."),
        None if report.approved => format!("Approved {all}."),
        None => format!("As declared: {all}."),
    }
}

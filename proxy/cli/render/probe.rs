//! A probe's result as text, JSON or JUnit.

use mcpblame_harness::probe::{Difference, ProbeResult, Report};
use mcpblame_record::display::{pluralize, printable};

use super::junit::{self, Case, Ending};
use crate::output::RunFormat;

fn case(call: &ProbeResult) -> Case {
    let first = call.changes.first().filter(|_| !call.passed);
    let ending = first.map_or(Ending::Passed, |difference| {
        Ending::Failed(difference.rule.clone(), difference.message.clone())
    });
    Case { name: call.name.clone(), seconds: None, ending, details: change_lines(call, "") }
}

fn change_lines(call: &ProbeResult, indent: &str) -> String {
    let line = |Difference { severity, message, rule, .. }: &Difference| {
        format!("{indent}{:8}  {} [{rule}]\n", severity.word(), printable(message))
    };
    call.changes.iter().map(line).collect()
}

pub(crate) fn render(report: &Report, format: RunFormat) -> anyhow::Result<String> {
    Ok(match format {
        RunFormat::Text => text(report),
        RunFormat::Json => serde_json::to_string_pretty(report)? + "\n",
        RunFormat::Junit => {
            junit::document(&report.plan, &report.calls.iter().map(case).collect::<Vec<_>>())
        }
    })
}

fn text(report: &Report) -> String {
    let call = |result: &ProbeResult| {
        let (mark, name) = (if result.passed { "pass" } else { "FAIL" }, printable(&result.name));
        format!("{mark}  {name}: {}\n{}", result.outcome, change_lines(result, "      "))
    };
    let [now, then] = [&report.server_version, &report.baseline_version]
        .map(|version| printable(version.as_deref().unwrap_or("unknown")));
    let all = pluralize(report.calls.len() as u64, "call");
    let ending = match report.failed() {
        _ if report.approved => format!("Approved {all}, on version {now}."),
        0 => format!("As approved: {all}."),
        failed => format!(
            "{failed} of {all} changed. The server reports version {now}, and the baseline is of {then}."
        ),
    };
    report.calls.iter().map(call).collect::<String>() + &ending + "\n"
}

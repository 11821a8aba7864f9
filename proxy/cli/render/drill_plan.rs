//! The plan that `--dry-run` prints.

use anyhow::bail;
use mcpblame_harness::drill::{Campaign, DrillTarget, Scenario, Subject};
use mcpblame_launch::clients::shown_alone;
use mcpblame_observe::mask;
use mcpblame_record::display::printable;
use serde_json::{Value, json};

use crate::output::RunFormat;

pub(crate) fn render(
    campaign: &Campaign,
    target: &DrillTarget,
    hash: &str,
    shrinks: bool,
    format: RunFormat,
) -> anyhow::Result<String> {
    match format {
        RunFormat::Text => Ok(text(campaign, target, hash, shrinks)),
        RunFormat::Json => Ok(format!("{:#}\n", as_json(campaign, target, hash))),
        RunFormat::Junit => bail!("a dry run has no results for JUnit: use text or json"),
    }
}

fn masked(arguments: &Value) -> String {
    mask::secrets_only(&arguments.to_string(), &[]).into_owned()
}

fn faults(scenario: &Scenario) -> Vec<String> {
    scenario.faults.iter().map(|it| it.describe()).collect()
}

fn as_json(campaign: &Campaign, target: &DrillTarget, hash: &str) -> Value {
    let (agent, calls) = match &campaign.subject {
        Subject::Agent(words) => (Some(shown_alone(words)), &[][..]),
        Subject::Client(client) => (None, &client.calls[..]),
    };
    let scenario = |scenario: &Scenario| {
        json!({
            "name": scenario.name, "control": scenario.control.word(), "faults": faults(scenario), "expected": scenario.expect.words(),
            "retries": scenario.budget.retries, "time_ms": scenario.budget.time.as_millis() as u64,
        })
    };
    json!({
        "campaign": campaign.path.to_string_lossy(),
        "hash": hash,
        "seed": campaign.rules.seed,
        "target": {
            "name": target.name, "transport": if target.is_http() { "http" } else { "stdio" }, "address": target.shown,
            "folder": target.folder.as_ref().map(|it| it.to_string_lossy()), "variables": target.variables, "headers": target.headers,
        },
        "tools": campaign.rules.tools,
        "agent": agent,
        "calls": calls.iter().map(|(tool, arguments)| json!({"tool": tool, "arguments": masked(arguments)})).collect::<Vec<_>>(),
        "scenarios": campaign.scenarios.iter().map(scenario).collect::<Vec<_>>(),
    })
}

fn text(campaign: &Campaign, target: &DrillTarget, hash: &str, shrinks: bool) -> String {
    let rules = &campaign.rules;
    let tool = |tool: &String| {
        tool.clone() + if rules.safe_to_repeat.contains(tool) { " (safe to repeat)" } else { "" }
    };
    let mut rows = vec![
        ("Server", target.shown.clone()),
        ("Its key", target.name.clone()),
        ("Folder", target.folder.iter().map(|it| it.display().to_string()).collect()),
        ("Variables", target.variables.join(", ")),
        ("Headers", target.headers.join(", ")),
        ("Tools", rules.tools.iter().map(tool).collect::<Vec<_>>().join(", ")),
    ];
    match &campaign.subject {
        Subject::Agent(words) => rows.extend([
            ("Agent", shown_alone(words)),
            ("Calls", "the agent's own, to those tools only".into()),
        ]),
        Subject::Client(it) => {
            let on = if it.retry_on.is_empty() { "nothing".into() } else { it.retry_on.join(", ") };
            let pause = if it.backoff.is_zero() {
                "at once".into()
            } else {
                format!("after {:?}", it.backoff)
            };
            let policy = format!(
                "built in: waits {:?} for a reply; retries = {}, {pause}, on {on}",
                it.timeout, it.retries
            );
            rows.push(("Client", policy));
            rows.extend(
                it.calls
                    .iter()
                    .map(|(tool, arguments)| ("Call", format!("{tool} {}", masked(arguments)))),
            );
        }
    }
    rows.push(("Seed", rules.seed.to_string()));
    for it in &campaign.scenarios {
        let (name, expected, budget) = (&it.name, it.expect.words(), it.budget);
        rows.push((
            "Scenario",
            format!(
                "{name}: expect {expected}; retries = {}, time = {:?}",
                budget.retries, budget.time
            ),
        ));
        rows.extend(faults(it).into_iter().map(|fault| ("", format!("  {fault}"))));
    }
    let row = |(label, value): &(&str, String)| format!("{label:10} {}\n", printable(value));
    let max = campaign.scenarios.iter().map(|it| it.budget.shrink_runs + 1).max().unwrap_or(0);
    let more = if shrinks {
        format!(", and up to {max} more for each that is cut down")
    } else {
        String::new()
    };
    format!(
        "{}\nNothing was started. The tools really run: once for each scenario, with its retries{more}.\nTo go ahead, give --confirm {hash} in place of --dry-run.\n",
        rows.iter().filter(|it| !it.1.is_empty()).map(row).collect::<String>()
    )
}

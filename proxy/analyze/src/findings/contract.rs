//! Findings about the tool lists themselves, and about calls that break them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::diff::{Rule, Severity};
use mcpblame_contract::{Snapshot, array_without_items, input_problem, tool_name};
use mcpblame_record::display::pluralize;
use mcpblame_record::{ErrorClass, Flag, Text};
use serde_json::Value;

use super::evidence::{ToolVersion, by_tool_version, errors_of, total};
use super::finding::{Context, Finding};
use super::{ContractChange, FindingRule};
use crate::history::History;
use crate::ranking::{most_common, ranked};
use crate::summary::Cell;
use crate::wording;
use crate::words::{listed, part_of, quoted};

/// The latest ones. A server may show each tenant a list of its own.
const MAX_CONTRACTS: usize = 20;
const COMBINATORS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
const CONSTRAINTS: [&str; 12] = [
    "enum",
    "const",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "properties",
    "items",
    "$ref",
    "anyOf",
];

pub(super) fn findings(context: &Context<'_>, changes: &[ContractChange]) -> Vec<Finding> {
    let (history, contracts) = (context.history, &context.contracts);
    let mut hashes: Vec<_> =
        history.data.contracts.keys().filter(|it| contracts.is_in_period(it)).collect();
    hashes.sort_by_key(|hash| Reverse(contracts.seen(hash).last()));
    let snapshots = hashes.into_iter().filter_map(|hash| Some((hash, contracts.snapshot(hash)?)));
    let snapshots: Vec<_> = snapshots.take(MAX_CONTRACTS).collect();

    let mut findings = Vec::<Finding>::new();
    for (hash, snapshot) in &snapshots {
        let since = contracts.seen(hash).first().map(|time| history.moment(time));
        let since = since.map(|time| format!("The tool list has been so since {time}."));
        for mut finding in [invalid(snapshot), combinators(snapshot), bare_arrays(snapshot)]
            .into_iter()
            .flatten()
            .chain(instructions(snapshot))
        {
            if !findings
                .iter()
                .any(|known| (known.rule, &known.message) == (finding.rule, &finding.message))
            {
                finding.evidence.extend(since.clone());
                finding.server_version = history.data.contracts[*hash].versions.last().cloned();
                findings.push(finding);
            }
        }
    }
    findings.extend(unfelt_changes(changes));
    findings.extend(invalid_output(history));
    findings.extend(double_encoding(history));
    findings.extend(vague_schemas(history, &snapshots));
    findings
}

fn invalid(snapshot: &Snapshot) -> Option<Finding> {
    let problems =
        snapshot.tools().iter().filter_map(|tool| Some((tool_name(tool), input_problem(tool)?)));
    let problems: Vec<_> = problems.map(|(name, problem)| format!("{name}: {problem}.")).collect();
    let (count, all) = (problems.len() as u64, snapshot.tools().len() as u64);
    let message = format!(
        "The input schema is invalid for {}. Strict clients then drop every tool.",
        part_of(count, all, "tool")
    );
    (count > 0)
        .then(|| FindingRule::InvalidContract.finding(count, message, problems.into_iter().take(2)))
}

fn combinators(snapshot: &Snapshot) -> Option<Finding> {
    let has_one =
        |tool: &&Value| COMBINATORS.iter().any(|key| tool["inputSchema"].get(key).is_some());
    let names: Vec<_> = snapshot.tools().iter().filter(has_one).map(tool_name).collect();
    let message = format!(
        "Some clients refuse the input schema of {}: it has a combinator at its top.",
        listed(&names, "and")
    );
    (!names.is_empty())
        .then(|| FindingRule::RootCombinator.finding(names.len() as u64, message, []))
}

fn bare_arrays(snapshot: &Snapshot) -> Option<Finding> {
    let found = snapshot
        .tools()
        .iter()
        .filter_map(|value| Some((tool_name(value), array_without_items(&value["inputSchema"])?)));
    let (names, paths): (Vec<_>, Vec<_>) =
        found.map(|(name, path)| (name, format!("{name}: arguments{path}"))).unzip();
    let message =
        format!("The input schema of {} has an array with no `items`.", listed(&names, "and"));
    (!names.is_empty()).then(|| {
        FindingRule::ArrayWithoutItems.finding(
            names.len() as u64,
            message,
            paths.into_iter().take(2),
        )
    })
}

/// Every string of a definition reaches the model, whatever its key.
fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(members) => members.values().for_each(|member| strings(member, found)),
        _ => {}
    }
}

fn instructions(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    snapshot.tools().iter().filter_map(|tool| {
        let (name, mut texts) = (tool_name(tool), Vec::new());
        strings(tool, &mut texts);
        let (sign, passage) = texts.into_iter().find_map(wording::instruction)?;
        let message = format!("The definition of {name} {sign}.");
        Some(Finding {
            tool: Some(name.into()),
            ..FindingRule::Instructions.finding(1, message, [quoted(passage)])
        })
    })
}

/// Breaking changes between contracts of which no change is known to have failed a call.
fn unfelt_changes(changes: &[ContractChange]) -> Vec<Finding> {
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    changes.iter().for_each(|change| {
        pairs.entry((&change.previous_hash, &change.contract_hash)).or_default().push(change)
    });
    let finding = |changes: Vec<&ContractChange>| {
        let felt: BTreeSet<_> =
            changes.iter().filter(|it| it.failed_calls > 0).map(|it| &it.change.name).collect();
        let is_unfelt = |it: &&ContractChange| {
            it.change.severity == Severity::Breaking
                && it.change.rule != Rule::InputSchemaInvalid
                && !felt.contains(&it.change.name)
        };
        let unfelt: Vec<_> =
            changes.iter().copied().filter(is_unfelt).map(|it| &it.change).collect();
        let names = listed(unfelt.iter().map(|it| &it.name).collect::<BTreeSet<_>>(), "and");
        let count = unfelt.len() as u64;
        let message = format!(
            "The new tool list has {} that no failed call shows yet, to {names}.",
            pluralize(count, "breaking change")
        );
        let evidence = unfelt.iter().map(|it| format!("{}: {}", it.name, it.message));
        (count > 0).then(|| FindingRule::BreakingChange.finding(count, message, evidence))
    };
    pairs.into_values().filter_map(finding).collect()
}

fn violations<'a>(
    calls: &[Cell<'a>],
    root: &'static str,
) -> impl Iterator<Item = String> + use<'a> {
    let each = calls
        .iter()
        .flat_map(|cell| cell.ending.violations.iter().map(|violation| (violation, cell.count)));
    let ranked = ranked(each.filter(|(violation, _)| violation.starts_with(root)));
    ranked.into_iter().take(2).map(|(violation, count)| format!("{count} × {violation}"))
}

fn invalid_output(history: &History<'_>) -> Vec<Finding> {
    const ROOT: &str = "structuredContent";
    let is_invalid = |it: &Cell<'_>| {
        it.ending.failed_as(ErrorClass::InvalidOutput)
            || it.ending.violations.iter().any(|it| it.starts_with(ROOT))
    };
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<_>)| {
        let message = format!(
            "{} of {tool_version} broke the tool's own output schema.",
            pluralize(total(&calls), "result")
        );
        tool_version.mark(FindingRule::InvalidOutput.finding(
            total(&calls),
            message,
            errors_of(&calls).chain(violations(&calls, ROOT)),
        ))
    };
    by_tool_version(history.cells().filter(is_invalid)).into_iter().map(finding).collect()
}

fn double_encoding(history: &History<'_>) -> Vec<Finding> {
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<Cell<'_>>)| {
        let failed: u64 = calls.iter().filter(|it| it.has_failed()).map(|it| it.count).sum();
        let client = most_common(
            calls.iter().filter_map(|cell| Some((cell.source.client_name.as_deref()?, cell.count))),
        );
        let (client, all) =
            (client.map_or("The client", |it| it.0), pluralize(total(&calls), "call"));
        let message = format!(
            "{client} sent JSON inside a string in {all} of {tool_version}, and {failed} failed."
        );
        let evidence = violations(&calls, "arguments").chain(errors_of(&calls));
        tool_version.mark(FindingRule::DoubleEncoded.finding(total(&calls), message, evidence))
    };
    by_tool_version(history.cells().filter(|it| it.ending.has(Flag::StringifiedArgument)))
        .into_iter()
        .map(finding)
        .collect()
}

fn vague_schemas(history: &History<'_>, snapshots: &[(&Text, Snapshot)]) -> Vec<Finding> {
    let fits_its_schema = |it: &Cell<'_>| {
        let doubts = [Flag::Unchecked, Flag::UnlistedTool, Flag::StringifiedArgument];
        it.ending.failed_as(ErrorClass::InvalidArguments)
            && it.request.is("tools/call")
            && it.source.contract.is_some()
            && it.ending.violations.is_empty()
            && !doubts.iter().any(|flag| it.ending.has(*flag))
    };
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<Cell<'_>>)| {
        let has_it = |(hash, _): &&(&Text, Snapshot)| {
            calls.iter().any(|it| it.source.contract.as_ref() == Some(hash))
        };
        let tools = snapshots.iter().find(has_it).map_or(&[][..], |(_, snapshot)| snapshot.tools());
        let tool =
            tools.iter().find(|tool| tool_version.tool.is_some_and(|name| name == tool_name(tool)));
        let gaps = tool.map(|tool| looseness(&tool["inputSchema"], &calls)).unwrap_or_default();
        let message = format!(
            "{} of {tool_version} fitted the schema, and the server refused the arguments.",
            pluralize(total(&calls), "call")
        );
        tool_version.mark(FindingRule::VagueSchema.finding(
            total(&calls),
            message,
            errors_of(&calls).take(1).chain(gaps),
        ))
    };
    by_tool_version(history.cells().filter(fits_its_schema)).into_iter().map(finding).collect()
}

/// What the schema leaves open: about the arguments that the errors name, or else about all that were sent.
fn looseness(schema: &Value, calls: &[Cell<'_>]) -> Vec<String> {
    let errors: Vec<_> =
        calls.iter().filter_map(|it| it.ending.message.as_deref()).take(20).collect();
    let sent: BTreeSet<_> =
        calls.iter().flat_map(|it| &it.request.arguments).map(|it| it.0.as_str()).collect();
    let declared =
        schema["properties"].as_object().into_iter().flat_map(|it| it.keys()).map(String::as_str);
    let is_named = |name: &&str| errors.iter().any(|error| wording::has_word(error, name));
    let named: BTreeSet<_> = declared.chain(sent.iter().copied()).filter(is_named).collect();
    let gap = |name: &str| {
        let is_required = schema["required"].as_array().is_some_and(|it| it.contains(&name.into()));
        let gap = match schema["properties"].get(name) {
            None => "is not declared, and other keys are not ruled out".to_owned(),
            Some(_) if !sent.contains(name) && !is_required => {
                "was left out, and is not in `required`".to_owned()
            }
            Some(own)
                if CONSTRAINTS.iter().any(|key| own.get(key).is_some())
                    || own["type"] == "boolean" =>
            {
                return None;
            }
            Some(own) => {
                let told = if own["description"].is_string() { "" } else { ", and no description" };
                format!(
                    "is any {}, with no format, enum or bounds{told}",
                    own["type"].as_str().unwrap_or("value")
                )
            }
        };
        Some(format!("`{name}` {gap}."))
    };
    if named.is_empty() { &sent } else { &named }.iter().filter_map(|name| gap(name)).collect()
}

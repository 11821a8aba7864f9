//! Tools: which came and went, and what changed in each beside its schemas.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Change, Subject};
use super::matched::Matched;
use super::{Reach, Rule, headers, parameters, renames};
use crate::schema::input_problem;
use crate::{canonical_tool, tool_name};

const HINT_DEFAULTS: [(&str, bool); 4] = [
    ("readOnlyHint", false),
    ("destructiveHint", true),
    ("idempotentHint", false),
    ("openWorldHint", true),
];

fn tool(name: &str) -> Subject<'_> {
    Subject { kind: "tool", name }
}

pub(super) fn changes(old: &[Value], new: &[Value]) -> Vec<Change> {
    let Matched { removed, added, kept } = Matched::by("name", str::to_owned, old, new);
    let gone = |(name, _): &(&str, _)| {
        tool(name).change(Rule::ToolRemoved, "", "the tool is gone").reaching(Reach::AllCalls)
    };
    let mut changes: Vec<_> = removed.iter().map(gone).collect();
    for (before, after) in renames::match_tools(&removed, &added) {
        changes[before].suggest(added[after].0);
    }
    for (name, definition) in added {
        changes.push(tool(name).change(Rule::ToolAdded, "", "a new tool"));
        changes
            .extend(input_problem(definition).map(|problem| invalid_input(tool(name), &problem)));
        changes.extend(invalid_header(tool(name), definition));
    }
    for name in repeated(new).difference(&repeated(old)) {
        changes.push(tool(name).change(
            Rule::ToolDuplicated,
            "",
            "two tools have this name, and clients keep either",
        ));
    }
    for (name, before, after) in kept.into_iter().filter(|(_, before, after)| before != after) {
        if canonical_tool(before) != canonical_tool(after) {
            changes.extend(diff_tool(tool(name), before, after));
        }
    }
    changes
}

/// The list is sorted.
fn repeated(tools: &[Value]) -> BTreeSet<&str> {
    tools
        .windows(2)
        .filter(|pair| pair[0]["name"] == pair[1]["name"])
        .map(|pair| tool_name(&pair[0]))
        .collect()
}

fn invalid_input(tool: Subject<'_>, problem: &str) -> Change {
    let message = format!(
        "the input schema is invalid: {problem}. Strict clients then drop all of the server's tools"
    );
    tool.change(Rule::InputSchemaInvalid, "inputSchema", message).reaching(Reach::AllCalls)
}

fn invalid_header(tool: Subject<'_>, definition: &Value) -> Option<Change> {
    let problem = headers::problem(definition)?;
    let message =
        format!("`x-mcp-header` is invalid: {problem}. Clients on HTTP then drop the tool");
    Some(tool.change(Rule::HeaderInvalid, "inputSchema", message).reaching(Reach::AllCalls))
}

fn diff_tool(tool: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = tool.common_changes(old, new);
    changes.extend(annotations(tool, &old["annotations"], &new["annotations"]));
    let [was, is] =
        [old, new].map(|tool| tool["execution"]["taskSupport"].as_str().unwrap_or("forbidden"));
    if was != is {
        let rule = if is == "required" { Rule::TaskRequired } else { Rule::AnnotationChanged };
        changes.push(tool.change(
            rule,
            "execution/taskSupport",
            format!("taskSupport: [-{was}-] {{+{is}+}}"),
        ));
    }
    if old["inputSchema"] != new["inputSchema"] {
        changes.extend(invalid_header(tool, new).filter(|_| headers::problem(old).is_none()));
        match input_problem(new).filter(|problem| input_problem(old).as_ref() != Some(problem)) {
            Some(problem) => changes.push(invalid_input(tool, &problem)),
            None => changes.extend(parameters::diff_input(
                tool,
                &old["inputSchema"],
                &new["inputSchema"],
            )),
        }
    }
    if old["outputSchema"] != new["outputSchema"] {
        changes.extend(parameters::diff_output(tool, &old["outputSchema"], &new["outputSchema"]));
    }
    changes
}

fn annotations(tool: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    let keys: BTreeSet<_> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    let change = |key: &String| {
        let default = HINT_DEFAULTS
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| Value::from(*value));
        let [before, after] = [old, new].map(|annotations| {
            match Some(&annotations[key]).filter(|it| !it.is_null()).or(default.as_ref()) {
                Some(Value::String(text)) => text.as_str().into(),
                value => Value::from(value.map(Value::to_string)),
            }
        });
        tool.text_change(Rule::AnnotationChanged, &format!("annotations/{key}"), &before, &after)
    };
    keys.into_iter().filter_map(change).collect()
}

//! Prompts, resources and resource templates.

use serde_json::Value;

use super::change::{Change, Subject};
use super::matched::Matched;
use super::{Reach, Rule};
use crate::Snapshot;

pub(super) fn changes(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut compare =
        |list,
         key,
         kind,
         identity,
         [removed, added]: [Rule; 2],
         of_kept: fn(Subject<'_>, &Value, &Value) -> Vec<Change>| {
            let Some((old, new)) = old.list(list).zip(new.list(list)) else { return };
            let (matched, noun) = (Matched::by(key, identity, old, new), kind_in_words(kind));
            let subject = |name| Subject { kind, name };
            let gone = |(name, _)| {
                subject(name)
                    .change(removed, "", format!("the {noun} is gone"))
                    .reaching(Reach::AllCalls)
            };
            changes.extend(matched.removed.into_iter().map(gone));
            changes.extend(
                matched
                    .added
                    .into_iter()
                    .map(|(name, _)| subject(name).change(added, "", format!("a new {noun}"))),
            );
            for (name, before, after) in matched.kept {
                changes.extend(
                    subject(name).common_changes(before, after).into_iter().chain(of_kept(
                        subject(name),
                        before,
                        after,
                    )),
                );
            }
        };
    let of_resources = [Rule::ResourceRemoved, Rule::ResourceAdded];
    compare(
        "prompts",
        "name",
        "prompt",
        str::to_owned as fn(&str) -> String,
        [Rule::PromptRemoved, Rule::PromptAdded],
        diff_prompt,
    );
    compare("resources", "uri", "resource", str::to_owned, of_resources, diff_resource);
    compare(
        "resourceTemplates",
        "uriTemplate",
        "resource_template",
        without_variable_names,
        of_resources,
        diff_resource,
    );
    changes
}

fn kind_in_words(kind: &str) -> String {
    kind.replace('_', " ")
}

/// `note://{id}` and `note://{name}` match the same URIs.
fn without_variable_names(template: &str) -> String {
    let is_plain_variable = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let parts = template.split('{').map(|part| match part.split_once('}') {
        Some((name, rest)) if is_plain_variable(name) => format!("}}{rest}"),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("{")
}

fn diff_prompt(prompt: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    let [before, after] =
        [old, new].map(|prompt| prompt["arguments"].as_array().map_or(&[][..], Vec::as_slice));
    let Matched { removed, added, kept } = Matched::by("name", str::to_owned, before, after);
    let is_required = |argument: &Value| argument["required"] == true;
    let enough = before
        .iter()
        .filter(|it| is_required(it))
        .filter_map(|it| Some((it["name"].as_str()?, "a")));
    let enough: Value = enough.collect();
    let change = |rule, name: &str, what: &str| {
        prompt.change(rule, format!("arguments/{name}"), format!("`{name}` {what}"))
    };
    let now_required = |name: &str| Change {
        witness: Some(enough.clone()),
        ..change(Rule::PromptArgumentRequired, name, "is now required")
            .reaching(Reach::Without(name.into()))
    };

    let gone = |(name, _): (&str, _)| {
        change(Rule::PromptArgumentRemoved, name, "is gone").reaching(Reach::With(name.into()))
    };
    let mut changes: Vec<_> = removed.into_iter().map(gone).collect();
    for (name, argument) in added {
        changes.push(if is_required(argument) {
            now_required(name)
        } else {
            change(Rule::PromptArgumentAdded, name, "is new, and is optional")
        });
    }
    for (name, old, new) in kept {
        match (is_required(old), is_required(new)) {
            (false, true) => changes.push(now_required(name)),
            (true, false) => {
                changes.push(change(Rule::PromptArgumentAdded, name, "is no longer required"))
            }
            _ => {}
        }
        changes.extend(prompt.text_change(
            Rule::DescriptionChanged,
            &format!("arguments/{name}"),
            &old["description"],
            &new["description"],
        ));
    }
    changes
}

/// Its size and its time of change are data, and no part of the contract.
fn diff_resource(resource: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    let texts = [(Rule::ResourceTypeChanged, "mimeType"), (Rule::MetadataChanged, "name")];
    let texts = texts.map(|(rule, key)| resource.text_change(rule, key, &old[key], &new[key]));
    let annotations = ["audience", "priority"].map(|key| {
        let [before, after] =
            [old, new].map(|value| Value::from(value["annotations"][key].to_string()));
        resource.text_change(
            Rule::AnnotationChanged,
            &format!("annotations/{key}"),
            &before,
            &after,
        )
    });
    texts.into_iter().chain(annotations).flatten().collect()
}

//! What the server says of itself: capabilities and instructions. Its version is no change.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Change, Subject};
use super::{Reach, Rule};
use crate::{FIRST_MODERN_REVISION, Snapshot};

/// These hold capabilities, and are none themselves.
const GROUPS: [&str; 2] = ["experimental", "extensions"];

pub(super) fn changes(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let name = new.identity_name().or(old.identity_name()).unwrap_or_default();
    let server = Subject { kind: "server", name };
    let mut changes = Vec::new();
    if let Some((before, after)) = old.part("instructions").zip(new.part("instructions")) {
        changes.extend(server.text_change(
            Rule::InstructionsChanged,
            "instructions",
            before,
            after,
        ));
    }
    if let Some((before, after)) = old.part("capabilities").zip(new.part("capabilities")) {
        let (mut before, mut after) = (offered(before), offered(after));
        if is_modern(old) != is_modern(new) {
            // One server offers different things in the two eras. Only these mean the same in both.
            for set in [&mut before, &mut after] {
                set.retain(|path| {
                    ["tools", "prompts", "resources", "completions"].contains(&&*path.join("/"))
                });
            }
        }
        let only_in = |ours: &BTreeSet<Vec<String>>, theirs: &BTreeSet<Vec<String>>| {
            let is_topmost = |path: &&Vec<String>| {
                !ours.contains(&path[..path.len() - 1]) || theirs.contains(&path[..path.len() - 1])
            };
            ours.difference(theirs).filter(is_topmost).cloned().collect::<Vec<_>>()
        };
        let change = |rule, path: &[String], what| {
            server.change(
                rule,
                format!("capabilities/{}", path.join("/")),
                format!("`{}` {what}", path.join(".")),
            )
        };
        for path in only_in(&before, &after) {
            let is_whole = (path.len() == 1 && path[0] != "logging")
                || (path.len() == 2 && path[0] == "extensions");
            changes.push(change(
                if is_whole { Rule::CapabilityRemoved } else { Rule::CapabilityReduced },
                &path,
                "is no longer offered",
            ));
        }
        changes.extend(
            only_in(&after, &before)
                .iter()
                .map(|path| change(Rule::CapabilityAdded, path, "is now offered")),
        );
    }
    changes.into_iter().map(|change| change.reaching(Reach::Unknown)).collect()
}

fn is_modern(snapshot: &Snapshot) -> bool {
    snapshot
        .part("protocolVersion")
        .and_then(Value::as_str)
        .is_some_and(|it| it >= FIRST_MODERN_REVISION)
}

/// The path of each capability and each part of one. `false` is the same as absent.
fn offered(capabilities: &Value) -> BTreeSet<Vec<String>> {
    let (mut found, mut queue) = (BTreeSet::new(), vec![(Vec::new(), capabilities)]);
    while let Some((path, value)) = queue.pop() {
        for (name, part) in
            value.as_object().into_iter().flatten().filter(|(_, it)| it.is_object() || **it == true)
        {
            queue.push(([&path[..], std::slice::from_ref(name)].concat(), part));
        }
        if path.len() > 1 || path.first().is_some_and(|name| !GROUPS.contains(&name.as_str())) {
            found.insert(path);
        }
    }
    found
}

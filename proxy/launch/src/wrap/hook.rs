//! Adds the start-up hook to a client's settings, and takes it out again. Every other byte stays.

use serde_json::json;

use crate::clients::SettingsFile;
use crate::clients::edit::spans_in;
use crate::clients::syntax::{Node, Value};

/// From the top of the file to the list of hooks that run at a start.
const KEYS: [&str; 2] = ["hooks", "SessionStart"];
const ODD: &str = "its `hooks` are in a form that mcpblame does not know";

/// Each container on the way to our hook, with the index of the next in it.
fn way_to_ours(document: &Node) -> Option<[(&Node, usize); 4]> {
    let index = |table: &Node, key| table.members().iter().rposition(|it| it.key == key);
    let is_ours = |hook: &Node| {
        let command = hook.get("command").and_then(Node::text).unwrap_or_default();
        ["mcpblame", " status ", " --hook"].iter().all(|word| command.contains(word))
    };
    let events = document.get(KEYS[0])?;
    let groups = events.get(KEYS[1])?;
    let (group, hooks, hook) = groups.items().iter().enumerate().find_map(|(at, group)| {
        let hooks = group.get("hooks")?;
        Some((at, hooks, hooks.items().iter().position(is_ours)?))
    })?;
    Some([
        (document, index(document, KEYS[0])?),
        (events, index(events, KEYS[1])?),
        (groups, group),
        (hooks, hook),
    ])
}

pub(super) fn is_in(file: &SettingsFile) -> bool {
    let source = file.source();
    source.syntax.parse(source.text).is_ok_and(|document| way_to_ours(&document).is_some())
}

/// The new text, and how many of the containers around the hook were there already.
pub(super) fn added(file: &SettingsFile, command: &str) -> Result<(String, usize), String> {
    let source = file.source();
    let group = json!({"hooks": [{"type": "command", "command": command}]});
    if source.text.trim().is_empty() {
        return Ok((format!("{:#}\n", json!({KEYS[0]: {KEYS[1]: [group]}})), 0));
    }
    let document = source.syntax.parse(source.text).map_err(|(_, cause)| cause)?;
    let events = document.get(KEYS[0]);
    let (container, text, depth) = match (events, events.and_then(|it| it.get(KEYS[1]))) {
        (_, Some(groups @ Node { value: Value::List(_), .. })) => (groups, group.to_string(), 3),
        (Some(events), None) if events.is_table() => {
            (events, source.member(KEYS[1], &json!([group]).to_string()), 2)
        }
        (None, _) if document.is_table() => {
            (&document, source.member(KEYS[0], &json!({KEYS[1]: [group]}).to_string()), 1)
        }
        _ => return Err(ODD.into()),
    };
    Ok((source.spliced(vec![source.insert_first(container, text)]), depth))
}

/// With the containers below `depth` that hold nothing else. `None` if the file has no hook of ours.
pub(super) fn removed(file: &SettingsFile, depth: usize) -> Option<String> {
    let source = file.source();
    let document = source.syntax.parse(source.text).ok()?;
    let way = way_to_ours(&document)?;
    let stays = |(level, (container, _)): &(usize, &(&Node, usize))| {
        *level < depth || spans_in(container).len() > 1
    };
    Some(match way.iter().enumerate().rfind(stays) {
        Some((_, (container, index))) => {
            source.spliced(vec![source.remove_from(container, *index)])
        }
        None => String::new(),
    })
}

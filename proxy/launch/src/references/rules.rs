//! The rules about tools in a JSON or TOML file, in every client's syntax.

use std::path::Path;

use mcpblame_record::display::line_at;

use super::places::Place;
use super::reference::{Effect, Named, Reference, Scope, pattern};
use crate::clients::entry::CONTAINERS;
use crate::clients::syntax::{Node, Value};

/// The keys of lists of tools.
const LISTS: [(&str, Effect); 15] = [
    ("deny", Effect::Deny),
    ("disabledTools", Effect::Deny),
    ("disabled_tools", Effect::Deny),
    ("exclude", Effect::Deny),
    ("excludeTools", Effect::Deny),
    ("ask", Effect::Ask),
    ("confirmationRequired", Effect::Ask),
    ("allow", Effect::Allow),
    ("allowed", Effect::Allow),
    ("allowedTools", Effect::Allow),
    ("alwaysAllow", Effect::Allow),
    ("autoApprove", Effect::Allow),
    ("enabled_tools", Effect::Allow),
    ("includeTools", Effect::Allow),
    ("mcpAllowlist", Effect::Allow),
];
/// The keys of tables that give each tool a setting.
const TABLES: [&str; 2] = ["permission", "tools"];

struct Found<'a> {
    text: &'a str,
    place: &'a Place,
    all: Vec<Reference>,
}

/// Where in the file a rule stands. Within a server's own table, tools go by their bare names.
#[derive(Clone, Copy, Default)]
struct Within<'a> {
    server: Option<&'a str>,
    project: Option<&'a str>,
}

pub(super) fn all_in(document: &Node, text: &str, place: &Place) -> Vec<Reference> {
    let mut found = Found { text, place, all: Vec::new() };
    found.search(document, Within::default());
    found.all
}

/// Of `false`, `"deny"`, `{"default": "deny"}` and the like.
fn effect_of(setting: &Node) -> Effect {
    match &setting.value {
        Value::Boolean(false) => Effect::Deny,
        Value::Text(word) if word == "deny" => Effect::Deny,
        Value::Text(word) if ["ask", "ask_user", "confirm", "prompt"].contains(&&**word) => {
            Effect::Ask
        }
        Value::Table(members) => {
            members.iter().map(|it| effect_of(&it.node)).min().unwrap_or(Effect::Allow)
        }
        _ => Effect::Allow,
    }
}

impl Found<'_> {
    fn search<'n>(&mut self, node: &'n Node, within: Within<'n>) {
        node.items().iter().for_each(|item| self.search(item, within));
        // A policy of Gemini CLI.
        if let Some((names, decision)) = node.get("toolName").zip(node.get("decision")) {
            let within = Within { server: node.get("mcpName").and_then(Node::text), ..within };
            self.add_each(names.items().iter().chain([names]), effect_of(decision), within);
        }
        for member in node.members() {
            let (key, inner) = (&*member.key, member.node.members().iter());
            if let Some((_, effect)) = LISTS.iter().find(|(name, _)| *name == key) {
                self.add_each(member.node.items().iter(), *effect, within);
            } else if let Some(names) = member.node.text().filter(|_| key == "matcher") {
                for name in names.replace(".*", "*").replace(['^', '$', '(', ')'], "").split('|') {
                    self.add(name, member.start, Effect::Hook, within);
                }
            } else if CONTAINERS.contains(&key) {
                inner.for_each(|member| {
                    self.search(&member.node, Within { server: Some(&member.key), ..within })
                });
            } else if key == "projects" {
                inner.for_each(|member| {
                    self.search(&member.node, Within { project: Some(&member.key), ..within })
                });
            } else {
                for tool in inner.filter(|_| TABLES.contains(&key)) {
                    self.add(&tool.key, tool.start, effect_of(&tool.node), within);
                }
                self.search(&member.node, within);
            }
        }
    }

    fn add_each<'n>(
        &mut self,
        names: impl Iterator<Item = &'n Node>,
        effect: Effect,
        within: Within<'_>,
    ) {
        for (name, at) in names.filter_map(|it| Some((it.text()?, it.span.start))) {
            self.add(name, at, effect, within);
        }
    }

    fn add(&mut self, name: &str, at: usize, effect: Effect, within: Within<'_>) {
        let in_cursor = name.strip_prefix("Mcp(").and_then(|it| it.strip_suffix(')'));
        let is_whole_server = name.strip_prefix("mcp__").is_some_and(|it| !it.contains("__"));
        let name = match within.server {
            Some(key) => Named { key, tool: name, is_ambiguous: false }.qualified(),
            None if is_whole_server => format!("{name}__*"),
            // Any other rule with brackets is of a tool that the client has built in.
            None if name.contains('(') && in_cursor.is_none() => return,
            None => in_cursor.unwrap_or(name).to_owned(),
        };
        let project = within
            .project
            .map(|project| Path::new(project).canonicalize().unwrap_or_else(|_| project.into()))
            .or(self.place.scope.project.clone());
        self.all.push(Reference {
            file: self.place.path.clone(),
            line: line_at(self.text, at),
            effect,
            scope: Scope { project, ..self.place.scope },
            is_rule: true,
            pattern: pattern(&name),
        });
    }
}

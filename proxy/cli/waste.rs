//! The context that goes to tools which were never called, and the setting that saves it in each client.

use std::path::PathBuf;

use mcpblame_launch::clients::{Entry, SettingsFile};
use mcpblame_launch::references::{Effect, Named, UserFiles};
use mcpblame_record::{Text, Timestamp};
use serde::Serialize;
use serde_json::json;

use crate::lapses::scope_of;
use crate::overview::{Overview, Server};

#[derive(Serialize)]
pub(crate) struct Waste {
    pub(crate) server: String,
    pub(crate) tokens: u64,
    /// Without those that every client has been told to leave out.
    pub(crate) never_called: Vec<Text>,
    pub(crate) called: usize,
    pub(crate) sessions: u64,
    pub(crate) since: Option<Timestamp>,
    pub(crate) savings: Vec<Saving>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Saving {
    pub(crate) client: Option<&'static str>,
    pub(crate) file: PathBuf,
    /// Where in the file the line goes.
    pub(crate) under: String,
    /// `None` if the client has no such setting, or the whole server can go.
    pub(crate) line: Option<String>,
}

impl Waste {
    /// Fewer do not show that a tool is of no use.
    pub(crate) const TELLING_SESSIONS: u64 = 10;
}

/// The costliest first.
pub(crate) fn ranked(overview: &Overview<'_>, user: &UserFiles) -> Vec<Waste> {
    let mut all: Vec<_> = overview.servers.iter().map(|server| of_server(server, user)).collect();
    all.retain(|waste| waste.tokens > 0);
    all.sort_by_key(|waste| std::cmp::Reverse(waste.tokens));
    all
}

fn of_server(server: &Server<'_>, user: &UserFiles) -> Waste {
    let (status, usage) = (server.status, &server.status.usage);
    let is_sent = |file: &SettingsFile, entry: &Entry, tool: &str| {
        let (named, scope) =
            (Named { key: &entry.key, tool, is_ambiguous: false }, scope_of(file, entry));
        let is_left_out = entry.only_tools().is_some_and(|only| !only.contains(&tool));
        !is_left_out && !user.rules_naming(named, &scope).any(|rule| rule.effect == Effect::Deny)
    };
    let mut unused = usage.never_called.clone();
    unused.retain(|tool, _| {
        server.entries.is_empty()
            || server.entries.iter().any(|(file, entry)| is_sent(file, entry, tool))
    });
    let mut savings = Vec::new();
    for (file, entry) in &server.entries {
        let tools: Vec<_> = unused.keys().filter(|tool| is_sent(file, entry, tool)).collect();
        let new = saving(file, entry, &tools, &Vec::from_iter(&usage.called));
        savings.extend((!tools.is_empty() && !savings.contains(&new)).then_some(new));
    }
    Waste {
        server: crate::render::server_name(status.server.as_deref(), &status.runs),
        tokens: unused.values().sum(),
        never_called: unused.into_keys().collect(),
        called: usage.called.len(),
        sessions: usage.sessions,
        since: usage.since,
        savings,
    }
}

fn saving(file: &SettingsFile, entry: &Entry, unused: &[&Text], called: &[&Text]) -> Saving {
    let (place, key) = (&file.place, &*entry.key);
    let named = || unused.iter().map(|tool| Named { key, tool, is_ambiguous: false });
    let shorter = |[only, without]: [&'static str; 2]| match called.len() < unused.len() {
        true => (only, json!(called)),
        false => (without, json!(unused)),
    };
    let (mut path, mut under) = (place.path.clone(), format!("the entry {key}"));
    let line = match place.client {
        _ if called.is_empty() => None,
        Some("Claude Code") => {
            (path, under) = (file.claude_code_rules(entry), "\"permissions\"".into());
            Some(format!("\"deny\": {}", json!(Vec::from_iter(named().map(Named::qualified)))))
        }
        Some("Codex") => {
            let (setting, tools) = shorter(["enabled_tools", "disabled_tools"]);
            Some(format!("{setting} = {tools}"))
        }
        Some("Gemini CLI") => {
            let (setting, tools) = shorter(["includeTools", "excludeTools"]);
            Some(format!("\"{setting}\": {tools}"))
        }
        Some("opencode") => {
            under = "the top".into();
            let off = named().map(|it| (it.in_opencode(), json!(false)));
            Some(format!("\"tools\": {}", json!(serde_json::Map::from_iter(off))))
        }
        Some("Kiro" | "Windsurf") => Some(format!("\"disabledTools\": {}", json!(unused))),
        _ => None,
    };
    Saving { client: place.client, file: path, under, line }
}

//! Reads a plan, and names the line of each mistake in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use mcpblame_store::derived_name;
use mcpblame_store::toml_file::{self, Item, Reader, text};
use serde_json::{Value, json};

use super::{Call, CanaryKind, variables};
use crate::server::SHORTEST_SECRET;

const CALL_KEYS: [&str; 6] = ["arguments", "canaries", "exact", "ignore", "name", "tool"];

pub struct Plan {
    pub(super) path: PathBuf,
    /// Each with its line.
    pub(super) calls: Vec<(usize, Call)>,
    /// The values of its variables, which no baseline or result may repeat.
    pub secrets: Vec<String>,
}

impl Plan {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut calls = toml_file::read(path, calls_in)?;
        ensure!(
            !calls.is_empty(),
            "{} has no [[call]]. Take the # off those that are safe to make",
            path.display()
        );
        let mut secrets = Vec::new();
        let mut variable =
            |name: &str| std::env::var(name).ok().inspect(|it| secrets.push(it.clone()));
        for (line, call) in &mut calls {
            call.sent = call.arguments.clone();
            variables::fill_in(&mut call.sent, &mut variable)
                .with_context(|| toml_file::place(path, *line))?;
        }
        secrets.retain(|it| it.len() >= SHORTEST_SECRET);
        Ok(Self { path: path.into(), calls, secrets })
    }

    /// Each tool, with the arguments that it is sent.
    pub fn calls(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.calls.iter().map(|(_, call)| (&*call.tool, &call.sent))
    }

    pub(super) fn place(&self, line: usize) -> String {
        toml_file::place(&self.path, line)
    }

    /// Of what it means, so that comments and layout may change.
    pub(super) fn digest(&self) -> String {
        derived_name(&json!(self.calls.iter().map(|it| &it.1).collect::<Vec<_>>()).to_string())
    }
}

fn calls_in(reader: &mut Reader<'_>, document: &Item<'_>) -> Vec<(usize, Call)> {
    reader.keys(document, ("a plan", &["call", "version"]), |key, value| match key {
        "version" => toml_file::version_one(&value),
        _ => Ok(()),
    });
    let mut calls = Vec::<(usize, Call)>::new();
    for item in reader.tables(document, "call") {
        let mut call = Call { arguments: json!({}), ..Call::default() };
        reader.keys(item, ("a call", &CALL_KEYS), |key, value| set(&mut call, key, value));
        if item.get_ref().get("tool").is_none() {
            reader.reject(item, "this call has no `tool`");
        }
        let is_taken = |name: &String| calls.iter().any(|it| it.1.name == *name);
        if call.name.is_empty() {
            let mut names = (1..).map(|count| {
                if count == 1 { call.tool.clone() } else { format!("{} #{count}", call.tool) }
            });
            call.name = names.find(|it| !is_taken(it)).unwrap_or_default();
        } else if is_taken(&call.name) {
            reader.reject(item, format!("an earlier call is named `{}` too", call.name));
        }
        calls.push((reader.line(item), call));
    }
    calls
}

fn set(call: &mut Call, key: &str, value: Value) -> Result<(), String> {
    let paths = || serde_json::from_value::<Vec<String>>(value.clone());
    match (key, &value) {
        ("tool", _) => call.tool = text(&value)?,
        ("name", _) => call.name = text(&value)?,
        ("arguments", _) => call.arguments = toml_file::arguments(value)?,
        ("exact", Value::Bool(all)) => call.exact = Vec::from_iter(all.then(String::new)),
        ("exact", _) => call.exact = paths().or(Err("true, or a list of paths"))?,
        ("ignore", _) => {
            let ignored =
                paths().ok().filter(|all| all.iter().all(|it| !it.trim_matches('/').is_empty()));
            call.ignore = ignored.ok_or("a list of paths")?;
        }
        (_, Value::Bool(all)) => {
            call.canaries = CanaryKind::ALL.into_iter().filter(|_| *all).collect()
        }
        _ => {
            let expected = "true, or a list of missing_field, wrong_type and unknown_key";
            call.canaries = serde_json::from_value(value).or(Err(expected))?;
        }
    }
    Ok(())
}

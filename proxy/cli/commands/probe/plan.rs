//! Reads a plan, and names the line of each mistake in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use mcpblame_analyze::probe::{Call, CanaryKind};
use mcpblame_store::{derived_name, read_text};
use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::render::nearest;

const MOST_BYTES: u64 = 64 << 20;
const CALL_KEYS: [&str; 6] = ["arguments", "canaries", "exact", "ignore", "name", "tool"];

/// An offset in the text, and what is wrong there.
type Mistake = (usize, String);

pub(super) struct Plan {
    path: PathBuf,
    /// Each with its line.
    pub(super) calls: Vec<(usize, Call)>,
}

impl Plan {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::File::open(path).and_then(|file| read_text(file, MOST_BYTES));
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        let line = |at: usize| 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        let (mut plan, mut mistakes) = (Self { path: path.into(), calls: Vec::new() }, Vec::new());
        match DeTable::parse(&text) {
            Ok(document) => {
                plan.calls.extend(
                    calls_in(document.get_ref(), &mut mistakes)
                        .into_iter()
                        .map(|(at, it)| (line(at), it)),
                );
            }
            Err(error) => mistakes.push((
                error.span().unwrap_or_default().start,
                format!("not valid TOML: {}", error.message()),
            )),
        }
        if !mistakes.is_empty() {
            mistakes.sort();
            let lines =
                mistakes.iter().map(|(at, what)| format!("{}: {what}", plan.place(line(*at))));
            bail!("{}", lines.collect::<Vec<_>>().join("\n"));
        } else if plan.calls.is_empty() {
            bail!("{} has no [[call]]. Take the # off those that are safe to make", path.display());
        }
        Ok(plan)
    }

    pub(super) fn place(&self, line: usize) -> String {
        format!("{}, line {line}", self.path.display())
    }

    /// Of what it means, so that comments and layout may change.
    pub(super) fn digest(&self) -> String {
        derived_name(&json!(self.calls.iter().map(|it| &it.1).collect::<Vec<_>>()).to_string())
    }
}

fn calls_in(document: &DeTable<'_>, mistakes: &mut Vec<Mistake>) -> Vec<(usize, Call)> {
    let mut calls = Vec::<(usize, Call)>::new();
    for (key, value) in document {
        let tables = match (key.get_ref().as_ref(), value.get_ref()) {
            ("call", DeValue::Array(items)) if items.iter().all(|it| it.get_ref().is_table()) => {
                Ok(&items[..])
            }
            ("call", _) => {
                Err("each call is a table of its own, with two brackets: [[call]]".into())
            }
            ("version", _) if to_json(value) == Some(json!(1)) => Ok(&[][..]),
            ("version", _) => Err("this release reads plans of version 1".into()),
            (other, _) => Err(format!(
                "unknown key `{other}`.{} A plan has `version` and [[call]]",
                nearest(other, &["call", "version"])
            )),
        };
        let tables =
            tables.map_err(|what| mistakes.push((key.span().start, what))).unwrap_or_default();
        for item in tables {
            let mut call = call_of(item, mistakes);
            let is_taken = |name: &String| calls.iter().any(|it| it.1.name == *name);
            if call.name.is_empty() {
                let mut names = (1..).map(|count| {
                    if count == 1 { call.tool.clone() } else { format!("{} #{count}", call.tool) }
                });
                call.name = names.find(|it| !is_taken(it)).unwrap_or_default();
            } else if is_taken(&call.name) {
                mistakes.push((
                    item.span().start,
                    format!("an earlier call is named `{}` too", call.name),
                ));
            }
            calls.push((item.span().start, call));
        }
    }
    calls
}

fn call_of(item: &Spanned<DeValue<'_>>, mistakes: &mut Vec<Mistake>) -> Call {
    let mut call = Call { arguments: json!({}), ..Call::default() };
    for (key, value) in item.get_ref().as_table().into_iter().flatten() {
        if let Err(what) = set(&mut call, key.get_ref(), to_json(value).unwrap_or_default()) {
            mistakes.push((key.span().start, what));
        }
    }
    if item.get_ref().get("tool").is_none() {
        mistakes.push((item.span().start, "this call has no `tool`".into()));
    }
    call
}

fn set(call: &mut Call, key: &str, value: Value) -> Result<(), String> {
    let text = || {
        value
            .as_str()
            .filter(|it| !it.is_empty())
            .map(String::from)
            .ok_or(format!("`{key}` is text in quotes"))
    };
    let paths = || serde_json::from_value::<Vec<String>>(value.clone());
    match (key, &value) {
        ("tool", _) => call.tool = text()?,
        ("name", _) => call.name = text()?,
        ("arguments", _) => {
            // As JSON text, for a null, which TOML lacks.
            let parsed = value.as_str().map_or(Ok(value.clone()), serde_json::from_str);
            call.arguments = parsed
                .ok()
                .filter(Value::is_object)
                .ok_or("`arguments` is a table of JSON values, or a JSON object in quotes")?;
        }
        ("exact", Value::Bool(all)) => call.exact = Vec::from_iter(all.then(String::new)),
        ("exact", _) => call.exact = paths().or(Err("`exact` is true, or a list of paths"))?,
        ("ignore", _) => {
            let ignored =
                paths().ok().filter(|all| all.iter().all(|it| !it.trim_matches('/').is_empty()));
            call.ignore = ignored.ok_or("`ignore` is a list of paths")?;
        }
        ("canaries", Value::Bool(all)) => {
            call.canaries = CanaryKind::ALL.into_iter().filter(|_| *all).collect()
        }
        ("canaries", _) => {
            let expected =
                "`canaries` is true, or a list of missing_field, wrong_type and unknown_key";
            call.canaries = serde_json::from_value(value).or(Err(expected))?;
        }
        _ => {
            return Err(format!(
                "unknown key `{key}`.{} A call has: {}",
                nearest(key, &CALL_KEYS),
                CALL_KEYS.join(", ")
            ));
        }
    }
    Ok(())
}

/// `None` for a number that JSON cannot hold.
fn to_json(value: &Spanned<DeValue<'_>>) -> Option<Value> {
    Some(match value.get_ref() {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).ok()?.into()
        }
        DeValue::Float(number) => {
            serde_json::Number::from_f64(number.as_str().parse().ok()?)?.into()
        }
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        DeValue::Table(members) => {
            let members = members
                .iter()
                .map(|(key, value)| Some((key.get_ref().to_string(), to_json(value)?)));
            Value::Object(members.collect::<Option<_>>()?)
        }
    })
}

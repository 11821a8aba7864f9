//! A server's contract as a document, and the other forms that people keep one in.

use mcpblame_record::Text;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{hash_of, tool_name};

pub const FIRST_MODERN_REVISION: &str = "2026-07-28";
/// Each list, and the member that names its items.
const LISTS: [(&str, &str); 4] = [
    ("tools", "name"),
    ("prompts", "name"),
    ("resources", "uri"),
    ("resourceTemplates", "uriTemplate"),
];

/// A part that is absent was not recorded, and is not compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(Map<String, Value>);

/// Which contract a result is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    pub server_name: Option<String>,
    pub server_version: Option<String>,
    pub protocol_version: Option<String>,
    pub contract_hash: Text,
    pub tools: usize,
}

impl Snapshot {
    /// Takes a snapshot, a bare list of tools, a `tools/list` result, or a whole reply to one.
    /// The error is the place and the cause.
    pub fn from_json(document: Value) -> Result<Self, String> {
        let (mut parts, place) = match document {
            Value::Array(tools) => (Map::from_iter([("tools".to_owned(), tools.into())]), ""),
            Value::Object(reply)
                if reply.get("error").is_some_and(|it| !it.is_null())
                    && !reply.contains_key("tools") =>
            {
                return Err(format!(
                    "at error: this is a server's error ({}), not its tools",
                    reply["error"]
                ));
            }
            Value::Object(mut reply) if reply.get("result").is_some_and(Value::is_object) => {
                (reply["result"].as_object_mut().map(std::mem::take).unwrap_or_default(), "result.")
            }
            Value::Object(parts) => (parts, ""),
            _ => return Err("at the top: expected an object or a list of tools".into()),
        };
        if !parts.contains_key("tools") {
            return Err(format!(
                "at {place}tools: it is missing. Expected a snapshot, a tools/list result or reply, or a list of tools"
            ));
        }
        if parts.get("nextCursor").is_some_and(|cursor| !cursor.is_null()) {
            return Err(format!(
                "at {place}nextCursor: this is one page of a longer list, whose other tools would look removed"
            ));
        }
        if let Some(stamp) = parts
            .get("_meta")
            .and_then(|meta| meta.get("io.modelcontextprotocol/serverInfo"))
            .cloned()
        {
            parts.entry("serverInfo").or_insert(stamp);
        }
        for (list, key) in LISTS {
            let Some(items) =
                parts.get_mut(list).filter(|items| list == "tools" || !items.is_null())
            else {
                continue;
            };
            let items =
                items.as_array_mut().ok_or_else(|| format!("at {place}{list}: expected a list"))?;
            if let Some(index) = items.iter().position(|item| !item[key].is_string()) {
                return Err(format!(
                    "at {place}{list}[{index}]: expected an object with a `{key}` that is a string"
                ));
            }
            // The text breaks a tie, so that even two items of one name have a stable order.
            items.sort_by(|a, b| {
                a[key]
                    .as_str()
                    .cmp(&b[key].as_str())
                    .then_with(|| a.to_string().cmp(&b.to_string()))
            });
        }
        Ok(Self(parts))
    }

    /// The text of a file. The error is the place and the cause.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("line 1: the file is empty".into());
        }
        // What curl saves from a server that answers with an event stream.
        let is_event =
            ["event:", "data:", "id:"].iter().any(|start| text.trim_start().starts_with(start));
        let event =
            text.lines().rev().filter(|_| is_event).find_map(|line| line.strip_prefix("data:"));
        let document = serde_json::from_str(event.unwrap_or(text)).map_err(|error| {
            let cause = error.to_string();
            format!(
                "line {}, column {}: not JSON: {}",
                error.line(),
                error.column(),
                cause.split(" at line ").next().unwrap_or_default()
            )
        })?;
        Self::from_json(document)
    }

    pub(crate) fn part(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub(crate) fn list(&self, name: &str) -> Option<&[Value]> {
        self.0.get(name)?.as_array().map(Vec::as_slice)
    }

    pub fn tools(&self) -> &[Value] {
        self.list("tools").unwrap_or_default()
    }

    pub(crate) fn identity_name(&self) -> Option<&str> {
        self.part("serverInfo")?["name"].as_str()
    }

    pub fn identity(&self) -> Identity {
        let text =
            |value: Option<&Value>| value?.as_str().filter(|it| !it.is_empty()).map(String::from);
        let info = |name| text(self.part("serverInfo").and_then(|info| info.get(name)));
        Identity {
            server_name: info("name"),
            server_version: info("version"),
            protocol_version: text(self.part("protocolVersion")),
            contract_hash: hash_of(self.tools()),
            tools: self.tools().len(),
        }
    }

    /// Tools whose input schema would make strict clients refuse the whole list.
    pub fn invalid_tools(&self) -> Vec<&str> {
        self.tools()
            .iter()
            .filter(|tool| crate::schema::input_problem(tool).is_some())
            .map(tool_name)
            .collect()
    }

    /// The same bytes for the same contract.
    pub fn to_text(&self) -> String {
        let order = ["serverInfo", "protocolVersion", "capabilities", "instructions"]
            .into_iter()
            .chain(LISTS.map(|it| it.0));
        let member = |name| {
            Some(format!(
                "  \"{name}\": {}",
                format!("{:#}", self.part(name)?).replace('\n', "\n  ")
            ))
        };
        format!("{{\n{}\n}}\n", order.filter_map(member).collect::<Vec<_>>().join(",\n"))
    }
}

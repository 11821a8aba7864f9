//! The calls that a trial replays, the user's usual work, and which tools may be called.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::diff::ArgumentTypes;
use mcpblame_contract::{Snapshot, tool_name};
use mcpblame_record::Timestamp;
use mcpblame_record::json::Json;
use serde_json::Value;

const MAX_CALLS_OF_A_SESSION: usize = 200;

#[derive(Clone, PartialEq)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
}

#[derive(Default)]
pub struct Workload {
    /// The oldest first.
    pub sessions: Vec<Vec<Call>>,
    /// How often each tool has been called with each set of arguments, and has worked.
    pub usual: BTreeMap<(String, ArgumentTypes), u64>,
    pub allowed: BTreeSet<String>,
    /// The user's own rules deny these, so a server's hint is not enough.
    pub denied: BTreeSet<String>,
}

impl Call {
    pub(super) fn argument_types(&self) -> ArgumentTypes {
        let kind = |value: &Value| Json::whole(value.to_string().as_bytes()).type_name().into();
        let members = self.arguments.as_object().into_iter().flatten();
        members.map(|(name, value)| (name.into(), Some(kind(value)))).collect()
    }
}

impl Workload {
    /// Takes the latest sessions, and first those that have a tool which no later one has. A session
    /// may be on record twice, or only in part, so one that another holds is left out.
    pub fn choose(&mut self, mut all: Vec<(Timestamp, Vec<Call>)>, count: usize) {
        all.iter_mut().for_each(|(_, calls)| calls.truncate(MAX_CALLS_OF_A_SESSION));
        all.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        let mut tools = BTreeSet::new();
        all.sort_by_cached_key(|(_, calls)| {
            calls.iter().filter(|call| tools.insert(call.tool.clone())).count() == 0
        });
        let holds = |one: &[Call], other: &[Call]| other.iter().all(|call| one.contains(call));
        let mut chosen = Vec::<(Timestamp, Vec<Call>)>::new();
        for session in all {
            if chosen.len() < count && !chosen.iter().any(|known| holds(&known.1, &session.1)) {
                chosen.retain(|known| !holds(&session.1, &known.1));
                chosen.push(session);
            }
        }
        chosen.sort_by_key(|(time, _)| *time);
        self.sessions = chosen.into_iter().map(|(_, calls)| calls).collect();
        if self.usual.is_empty() {
            for call in self.sessions.iter().flatten() {
                *self.usual.entry((call.tool.clone(), call.argument_types())).or_default() += 1;
            }
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.sessions.iter().flatten()
    }

    /// `lists` are those of the releases that have been seen. Each must have the tool, and unless the
    /// user has allowed it, mark it as read-only.
    pub fn may_call(&self, name: &str, lists: &[&Snapshot]) -> bool {
        let is_safe = |tool: &Value| {
            self.allowed.contains(name)
                || (tool["annotations"]["readOnlyHint"] == true && !self.denied.contains(name))
        };
        lists.iter().all(|list| definition(list, name).is_some_and(is_safe))
    }
}

pub(super) fn definition<'s>(list: &'s Snapshot, name: &str) -> Option<&'s Value> {
    list.tools().iter().find(|tool| tool_name(tool) == name)
}

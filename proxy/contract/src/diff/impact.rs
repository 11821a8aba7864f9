//! How many recorded calls a change would hit. Records hold argument names and types and no values,
//! so for a change to values only an upper bound can be given.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use mcpblame_record::{Event, Record, SessionKind, Text};

use super::change::Change;
use super::reach::{ArgumentTypes, Impact, Reach};

#[derive(Default)]
struct Calls {
    count: u64,
    sessions: HashSet<Text>,
}

pub fn argument_types(record: &Record) -> ArgumentTypes {
    match &record.arg_types {
        Some(typed) => typed
            .iter()
            .filter_map(|it| it.rsplit_once(':'))
            .map(|(name, kind)| (name.into(), Some(kind.into())))
            .collect(),
        None => record.args_present.iter().flatten().map(|name| (name.clone(), None)).collect(),
    }
}

/// One server's recorded calls, summed by what they sent.
#[derive(Default)]
pub struct Traffic {
    calls: HashMap<(&'static str, Text), BTreeMap<ArgumentTypes, Calls>>,
    /// Derived without a run id, and so no sessions to count.
    groupings: HashSet<Text>,
}

impl Traffic {
    pub fn add(&mut self, record: &Record) {
        if record.session_kind == SessionKind::Derived.field() && record.run_id.is_none() {
            self.groupings.extend(record.session_id.clone());
        }
        let Some(name) = record
            .tool
            .clone()
            .filter(|_| record.event() == Some(Event::Call) && record.is_counted())
        else {
            return;
        };
        let kind = if record.method.as_deref() == Some("prompts/get") { "prompt" } else { "tool" };
        let calls =
            self.calls.entry((kind, name)).or_default().entry(argument_types(record)).or_default();
        calls.count += 1;
        calls.sessions.extend(record.session_id.clone());
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Resources' URIs are values, so nothing can be said of them.
    pub fn measure(&self, change: &mut Change) {
        if matches!(change.reach, Reach::Unknown) || !["tool", "prompt"].contains(&change.kind) {
            return;
        }
        let all =
            || self.calls.get(&(change.kind, change.name.as_str().into())).into_iter().flatten();
        let hit = || {
            all().filter(|(argument_types, _)| change.reach.covers(argument_types) != Some(false))
        };
        let sum = |groups: &mut dyn Iterator<Item = (&ArgumentTypes, &Calls)>| {
            let groups: Vec<_> = groups.map(|(_, calls)| calls).collect();
            let sessions: HashSet<_> = groups
                .iter()
                .flat_map(|it| &it.sessions)
                .filter(|it| !self.groupings.contains(*it))
                .collect();
            (groups.iter().map(|it| it.count).sum(), sessions.len() as u64)
        };
        let ((calls, sessions), (total_calls, total_sessions)) = (sum(&mut hit()), sum(&mut all()));
        let exact = hit().all(|(argument_types, _)| change.reach.covers(argument_types).is_some());
        change.impact = Some(Impact { calls, sessions, total_calls, total_sessions, exact });
    }
}

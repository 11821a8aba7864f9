//! Gathers a server's usual work from the logs, and calls with values from wherever there are any.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpblame_contract::diff::argument_types;
use mcpblame_harness::probe::Plan;
use mcpblame_harness::trial::{Call, Workload};
use mcpblame_launch::import::{PastCall, past_calls};
use mcpblame_launch::references::{Effect, Named, UserFiles};
use mcpblame_launch::wrap::Trials;
use mcpblame_observe::mask::SECRET;
use mcpblame_record::registry::split_release;
use mcpblame_record::{Event, Record, Selection, Text, Timestamp};
use mcpblame_store::now;
use serde_json::{Value, json};

use super::arguments::Arguments;
use super::subject::Subject;
use crate::analysis::STATUS_DAYS;
use crate::flags::logs::{self, Sources};
use crate::lapses::scope_of;

/// A call's start in the logs and its end in a transcript lie this close together.
const SAME_CALL: Duration = Duration::from_secs(2);

type Session = (Timestamp, Vec<Call>);

#[derive(Default)]
struct Recorded {
    calls: Vec<Record>,
    /// By the id of their call.
    requests: BTreeMap<Text, Text>,
}

impl Recorded {
    fn read(subject: &Subject<'_>, sources: &Sources) -> Self {
        let mut recorded = Self::default();
        let opened = subject.status.zip(sources.open(&Selection::default()).ok());
        let Some((status, all)) = opened else { return recorded };
        let is_own = |record: &Record| {
            let package = record.build.as_deref().and_then(split_release);
            record.server == status.server
                && package
                    .is_none_or(|(name, _)| !status.runs.shares_its_key || status.runs.is(name))
        };
        logs::read(&all.only_latest(STATUS_DAYS), |record| match record.event() {
            _ if !is_own(&record) => {}
            Some(Event::Call) if record.method.as_deref() == Some("tools/call") => {
                recorded.calls.push(record)
            }
            Some(Event::Exchange) => recorded.requests.extend(record.call_id.zip(record.request)),
            _ => {}
        });
        recorded.calls.sort_by_key(|call| call.ts);
        recorded
    }

    /// A request that was cut short, or had a secret taken out, is not the user's call any more.
    fn captured(&self) -> impl Iterator<Item = Session> {
        let mut sessions = BTreeMap::<_, Session>::new();
        for record in &self.calls {
            let request = record.id.as_ref().and_then(|id| self.requests.get(id));
            let request = request
                .filter(|it| !it.contains(SECRET))
                .map(|it| serde_json::from_str::<Value>(it));
            if let (Some(Ok(mut request)), Some(tool), Some(time)) =
                (request, &record.tool, record.ts)
            {
                let own = sessions.entry(&record.session_id).or_insert((time, Vec::new()));
                own.1.push(call(tool, request["params"]["arguments"].take()));
            }
        }
        sessions.into_values()
    }

    /// A transcript also has the calls that the user refused. Those never came to the server.
    fn has_seen(&self, past: &PastCall) -> bool {
        self.calls.iter().filter(|it| it.tool.as_deref() == Some(&past.tool)).any(|record| {
            let took = Duration::try_from_secs_f64(record.duration_ms.unwrap_or(0.0) / 1e3)
                .unwrap_or_default();
            let end = record.ts.unwrap_or_default().plus(took);
            record.is_failure()
                && end <= past.time.plus_micros(1000)
                && past.time <= end.plus(SAME_CALL)
        })
    }
}

fn call(tool: &str, arguments: Value) -> Call {
    Call { tool: tool.into(), arguments: if arguments.is_object() { arguments } else { json!({}) } }
}

pub(super) fn workload(
    subject: &Subject<'_>,
    (sources, plan): (&Sources, Option<&Plan>),
    user: &UserFiles,
    arguments: &Arguments,
) -> anyhow::Result<Workload> {
    let (recorded, key) = (Recorded::read(subject, sources), &*subject.entry().key);
    let mut workload = Workload::default();
    for record in recorded.calls.iter().filter(|it| it.is_counted() && !it.is_failure()) {
        let tool = record.tool.as_deref().unwrap_or_default().to_owned();
        *workload.usual.entry((tool, argument_types(record))).or_default() += 1;
    }
    let named = |tool| Named { key, tool, is_ambiguous: false };
    let known: BTreeSet<_> = recorded.calls.iter().filter_map(|it| it.tool.as_deref()).collect();
    // Claude Code spells a name without its dots.
    let own_call = |past: PastCall| {
        let spelt = Named { key, tool: &past.tool, is_ambiguous: false }.qualified();
        let tool = known.iter().copied().find(|it| named(it).qualified() == spelt);
        call(tool.filter(|_| !known.contains(&*past.tool)).unwrap_or(&past.tool), past.arguments)
    };
    let project = subject
        .project()
        .filter(|_| subject.entries.iter().all(|(file, entry)| file.project_of(entry).is_some()));
    let in_transcripts =
        past_calls(key, project.map(|it| &**it)).into_iter().filter_map(|mut calls| {
            calls.retain(|it| it.has_succeeded || recorded.has_seen(it));
            Some((calls.first()?.time, calls.into_iter().map(own_call).collect()))
        });
    let planned = plan.map(|plan| {
        (now(), plan.calls().map(|(tool, arguments)| call(tool, arguments.clone())).collect())
    });
    workload.choose(
        recorded.captured().chain(in_transcripts).chain(planned).collect(),
        arguments.sessions,
    );

    let remembered = Trials::read(subject.home)?.of(&subject.names()).map(|it| it.allowed.clone());
    workload.allowed = remembered.into_iter().flatten().chain(arguments.allow.clone()).collect();
    workload.allowed.retain(|tool| !arguments.disallow.contains(tool));
    let is_denied = |tool: &&String| {
        subject.entries.iter().any(|(file, entry)| {
            let (named, scope) = (Named { key, tool, is_ambiguous: false }, scope_of(file, entry));
            user.rules_naming(named, &scope).any(|rule| rule.effect == Effect::Deny)
        })
    };
    workload.denied = workload.calls().map(|it| &it.tool).filter(is_denied).cloned().collect();
    Ok(workload)
}

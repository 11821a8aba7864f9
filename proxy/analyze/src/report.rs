//! The split table: for each server and side, its calls and sessions by any dimensions.
//!
//! Records come once and in any order. A call is tallied under its session, and the rows are put
//! together at the end, when every session has said all that it will.

mod session;
mod tally;

use std::collections::BTreeMap;

use foldhash::HashMap;
use mcpblame_observe::record::{Event, NoticeKind, Outcome, Side};
use mcpblame_observe::{Record, Selection, Text};
use serde::Serialize;

use crate::{Dimension, Key};
use session::Session;
use tally::Tally;
pub use tally::{Counts, Latency};

const TROUBLE: [NoticeKind; 6] = [
    NoticeKind::HttpError,
    NoticeKind::Refused,
    NoticeKind::OauthResourceMismatch,
    NoticeKind::UnmatchedReply,
    NoticeKind::StdoutNoise,
    NoticeKind::TaskFailed,
];

#[derive(Serialize)]
pub struct ServerReport {
    pub server: Option<Text>,
    pub side: Text,
    #[serde(flatten)]
    pub counts: Counts,
    pub open_sessions: u64,
    /// Derived without a run id: groupings of calls, and in no denominator.
    pub groupings: u64,
    /// Requests that are in no rate: lists, pings, negotiation, early cancels.
    pub uncounted_calls: u64,
    /// Those among them whose reply could not be read.
    pub unobserved_calls: u64,
    /// The tool and prompt calls among them, by outcome.
    pub unfinished_calls: BTreeMap<Text, u64>,
    /// Changes of contract, by severity.
    pub drifts: BTreeMap<Text, u64>,
    /// Trouble that is no call, by the notice's kind.
    pub notices: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    has_server_errors: bool,
    /// Requests and other records that `mcp_gap` records count.
    pub unrecorded: u64,
    pub unrecorded_other: u64,
    /// Some failures have no version, so each version's rate may be higher than its row says.
    pub lower_bounds: bool,
    pub failed_without_version: u64,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub by: BTreeMap<String, Key>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Default)]
struct Block {
    sessions: Vec<Session>,
    by_id: HashMap<Text, usize>,
    /// Calls that name no session.
    loose: Session,
    uncounted_calls: u64,
    unobserved_calls: u64,
    unrecorded: (u64, u64),
    unfinished: BTreeMap<Text, u64>,
    drifts: BTreeMap<Text, u64>,
    notices: BTreeMap<&'static str, u64>,
    has_server_errors: bool,
}

pub struct Builder {
    by: Vec<Dimension>,
    selection: Selection,
    blocks: BTreeMap<(Option<Text>, Text), Block>,
}

impl Builder {
    pub fn new(by: Vec<Dimension>, selection: Selection) -> Self {
        Self { by, selection, blocks: BTreeMap::new() }
    }

    pub fn add(&mut self, record: &Record) {
        let Some(
            event @ (Event::Call
            | Event::SessionStart
            | Event::Session
            | Event::Gap
            | Event::Notice
            | Event::Drift),
        ) = record.event()
        else {
            return;
        };
        if !self.selection.has_server(record) {
            return;
        }
        // The two sides of one server see the same calls, so they are never added up.
        let side = record.side.clone().unwrap_or(Text::new_static(Side::Client.word()));
        let block = self.blocks.entry((record.server.clone(), side)).or_default();
        let is_in_period = self.selection.has_time(record);
        match event {
            Event::Gap if is_in_period => {
                let [calls, others] =
                    [record.count, record.other_count].map(|it| it.unwrap_or(0).max(0) as u64);
                block.unrecorded = (
                    block.unrecorded.0.saturating_add(calls),
                    block.unrecorded.1.saturating_add(others),
                );
            }
            Event::Drift if is_in_period => {
                *block.drifts.entry(record.severity.clone().unwrap_or_default()).or_default() += 1
            }
            Event::Notice if is_in_period => {
                if let Some(kind) = record
                    .kind
                    .as_deref()
                    .and_then(NoticeKind::parse)
                    .filter(|it| TROUBLE.contains(it))
                {
                    *block.notices.entry(kind.word()).or_default() +=
                        record.count.unwrap_or(1).clamp(0, u32::MAX.into()) as u64;
                    block.has_server_errors |=
                        record.http_status >= Some(500) && kind == NoticeKind::HttpError;
                }
            }
            Event::Call => {
                if is_in_period && !record.is_counted() {
                    block.uncounted_calls += 1;
                    if let Some(outcome) = record
                        .outcome
                        .clone()
                        .filter(|it| record.tool.is_some() && it != Outcome::Continued.word())
                    {
                        *block.unfinished.entry(outcome).or_default() += 1;
                    }
                    block.unobserved_calls +=
                        u64::from(record.outcome == Outcome::Unobserved.field());
                }
                block.session_of(record).add_call(record, &self.by, is_in_period);
            }
            Event::SessionStart | Event::Session => {
                block.session_of(record).add_row(record, &self.by, is_in_period)
            }
            _ => {}
        }
    }

    /// `was_killed` says of a session id that its writer died.
    pub fn finish(self, was_killed: impl Fn(&str) -> bool) -> Vec<ServerReport> {
        let reports =
            self.blocks.into_iter().map(|(name, block)| block.finish(name, &self.by, &was_killed));
        reports.filter(ServerReport::has_anything).collect()
    }
}

impl Block {
    fn session_of(&mut self, record: &Record) -> &mut Session {
        let known = record.session_id.as_ref().and_then(|id| self.by_id.get(id).copied());
        match known {
            Some(index) if !self.sessions[index].is_another(record) => &mut self.sessions[index],
            None if record.session_id.is_none() && record.event() == Some(Event::Call) => {
                &mut self.loose
            }
            _ => {
                let index = self.sessions.len();
                self.by_id.extend(record.session_id.clone().map(|id| (id, index)));
                self.sessions.push(Session::new(record.session_id.clone()));
                &mut self.sessions[index]
            }
        }
    }

    fn finish(
        self,
        (server, side): (Option<Text>, Text),
        by: &[Dimension],
        was_killed: &impl Fn(&str) -> bool,
    ) -> ServerReport {
        let (mut total, mut rows) = (Tally::default(), BTreeMap::<Vec<Key>, Tally>::new());
        let (mut open_sessions, mut groupings) = (0, 0);
        for session in self.sessions.into_iter().chain([self.loose]) {
            let is_open = session.is_unended() && !session.id().is_some_and(was_killed);
            groupings += u64::from(session.is_grouping());
            let (whole, parts) = session.finish(by, is_open);
            open_sessions += if is_open { whole.sessions } else { 0 };
            total.merge(whole);
            for (key, part) in parts {
                rows.entry(key).or_default().merge(part);
            }
        }
        let failed_without_version = total.failed_without_version;
        let has_versions = total.calls + total.sessions > 0 && total.has_version;
        let names = || by.iter().map(Dimension::to_string);
        let mut rows: Vec<_> = rows
            .into_iter()
            .map(|(key, tally)| Row { by: names().zip(key).collect(), counts: tally.finish() })
            .collect();
        if !by.iter().any(|it| matches!(it, Dimension::Time(..))) {
            rows.sort_by_key(|row| {
                std::cmp::Reverse((row.counts.failed_calls, row.counts.failed_sessions))
            });
        }
        ServerReport {
            server,
            side,
            counts: total.finish(),
            open_sessions,
            groupings,
            uncounted_calls: self.uncounted_calls,
            unobserved_calls: self.unobserved_calls,
            unfinished_calls: self.unfinished,
            notices: self.notices,
            drifts: self.drifts,
            has_server_errors: self.has_server_errors,
            unrecorded: self.unrecorded.0,
            unrecorded_other: self.unrecorded.1,
            lower_bounds: failed_without_version > 0 && has_versions,
            failed_without_version,
            rows,
        }
    }
}

impl ServerReport {
    fn has_anything(&self) -> bool {
        !self.rows.is_empty()
            || !self.notices.is_empty()
            || self.uncounted_calls > 0
            || self.unrecorded > 0
            || self.unrecorded_other > 0
    }

    pub fn has_findings(&self) -> bool {
        self.counts.failed_calls + self.counts.failed_sessions > 0
            || self.has_server_errors
            || self.unrecorded > 0
            || self.unrecorded_other > 0
    }
}

//! The split table: for each server and side, its calls and sessions by any dimensions.

mod tally;

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;
use mcpblame_record::{Fault, NoticeKind, Outcome, Text};
use rayon::prelude::*;
use serde::Serialize;

use crate::context::{self, BuildContext};
use crate::dataset::{Dataset, Role, Session};
use crate::{Dimension, Key};
use tally::Tally;
pub use tally::{Counts, Latency};

const PROBLEM_NOTICES: [NoticeKind; 6] = [
    NoticeKind::HttpError,
    NoticeKind::Refused,
    NoticeKind::OauthResourceMismatch,
    NoticeKind::UnmatchedReply,
    NoticeKind::StdoutNoise,
    NoticeKind::TaskFailed,
];

#[derive(Default, Serialize)]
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
    /// Requests that have an `mcp_pending` and no end: they still wait, or their proxy was killed.
    pub pending_calls: u64,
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
    pub context: Vec<BuildContext>,
}

#[derive(Serialize)]
pub struct Row {
    pub by: BTreeMap<String, Key>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The datasets must have the details for `by`.
pub fn report(datasets: &[Dataset], by: &[Dimension]) -> Vec<ServerReport> {
    datasets
        .par_iter()
        .map(|dataset| ServerReport::new(dataset, by))
        .filter(ServerReport::has_anything)
        .collect()
}

/// Every combination of one row's values. Those that the dataset has filled in beat what was written.
fn keys_of(dataset: &Dataset, place: usize, by: &[Dimension]) -> Vec<Vec<Key>> {
    let row = &dataset.rows[place];
    let (source, session) = (&dataset.sources[row.source], &dataset.sessions[row.session as usize]);
    let has_session = dataset.session_numbers.get(&0) != Some(&row.session);
    let text = |text: &Option<Text>| vec![text.clone().map_or(Key::Null, Key::Text)];
    by.iter().enumerate().fold(vec![Vec::new()], |starts, (index, dimension)| {
        let values = match (dimension.field_name(), session.missing_end().filter(|_| has_session)) {
            (Some("server_name"), _) => text(&source.name),
            (Some("server_version"), _) => text(&source.version),
            (Some("version_source"), _) => text(&source.version_source),
            (Some("fault"), _) => text(&dataset.endings[row.ending].fault.and_then(Fault::field)),
            (Some("end_reason"), Some(reason)) => text(&reason.field()),
            _ if dimension.is_of_sessions() => dataset.keys[session.keys][index].clone(),
            _ => dataset.keys[dataset.details[place].keys][index].clone(),
        };
        let extended =
            |start: &Vec<Key>, value: &Key| start.iter().chain([value]).cloned().collect();
        starts.iter().flat_map(|start| values.iter().map(move |it| extended(start, it))).collect()
    })
}

/// The totals, and the counts of each combination of values.
fn tally(dataset: &Dataset, by: &[Dimension]) -> (Tally, BTreeMap<Vec<Key>, Tally>) {
    let session_of = |place: u32| dataset.rows[place as usize].session;
    let is_tallied = |&place: &u32| {
        let row = &dataset.rows[place as usize];
        row.is_counted()
            && (row.role != Role::Session
                || !dataset.sessions[row.session as usize].has_counted_call)
    };
    let mut places: Vec<_> = (0..dataset.rows.len() as u32).filter(is_tallied).collect();
    places.par_sort_by_key(|&place| session_of(place));
    let places = || places.iter().map(|&it| it as usize);
    let total = || {
        let mut total = Tally::default();
        places().for_each(|place| total.add(dataset, place));
        total
    };
    let parts = || {
        let (mut parts, mut known) =
            (IndexMap::<_, Tally>::new(), HashMap::<_, Vec<usize>>::default());
        let no_session = dataset.session_numbers.get(&0).copied();
        for place in places() {
            let (row, keys) = (&dataset.rows[place], dataset.details[place].keys);
            let session = &dataset.sessions[row.session as usize];
            // All that `keys_of` looks at.
            let alike = (
                row.source,
                dataset.endings[row.ending].fault,
                keys,
                session.keys,
                session.missing_end(),
                no_session == Some(row.session),
            );
            let own = known.entry(alike).or_insert_with(|| {
                let number = |key| {
                    let entry = parts.entry(key);
                    (entry.index(), entry.or_default()).0
                };
                keys_of(dataset, place, by).into_iter().map(number).collect()
            });
            own.iter().for_each(|&number| parts[number].add(dataset, place));
        }
        parts.into_iter().collect()
    };
    rayon::join(total, parts)
}

impl ServerReport {
    fn new(dataset: &Dataset, by: &[Dimension]) -> Self {
        let (total, parts) = tally(dataset, by);
        let names = || by.iter().map(Dimension::to_string);
        let row = |(key, tally): (_, Tally)| Row {
            by: names().zip::<Vec<Key>>(key).collect(),
            counts: tally.finish(dataset),
        };
        let mut rows: Vec<_> = parts.into_par_iter().map(row).collect();
        if !by.iter().any(|it| matches!(it, Dimension::Time(..))) {
            rows.sort_by_key(|row| {
                std::cmp::Reverse((row.counts.failed_calls, row.counts.failed_sessions))
            });
        }
        let sessions = |is_wanted: fn(&&Session) -> bool| {
            dataset.sessions.iter().filter(is_wanted).count() as u64
        };
        let (failed_without_version, has_version) = total.versions(dataset);
        let (counts, context) =
            rayon::join(|| total.finish(dataset), || context::of_builds(dataset));
        let mut report = Self {
            server: dataset.server.clone(),
            side: dataset.side.clone(),
            open_sessions: sessions(|session| {
                session.is_counted() && !session.has_ended() && !session.was_killed
            }),
            groupings: sessions(|session| {
                session.is_grouping && session.life.is_some() && session.has_counted_call
            }),
            drifts: dataset.drifts_by_severity.clone(),
            unrecorded: dataset.unrecorded().0,
            unrecorded_other: dataset.unrecorded().1,
            lower_bounds: failed_without_version > 0 && has_version,
            failed_without_version,
            counts,
            rows,
            context,
            ..Self::default()
        };
        for row in dataset.rows.iter().filter(|row| !row.is_counted()) {
            let ending = &dataset.endings[row.ending];
            if ending.is_pending() {
                report.pending_calls += 1;
                continue;
            }
            report.uncounted_calls += 1;
            report.unobserved_calls += u64::from(ending.outcome == Some(Outcome::Unobserved));
            let is_unfinished = dataset.requests[row.request].tool.is_some()
                && ending.outcome != Some(Outcome::Continued);
            if let Some(outcome) = ending.words[0].clone().filter(|_| is_unfinished) {
                *report.unfinished_calls.entry(outcome).or_default() += 1;
            }
        }
        for notice in dataset.notices.iter().filter(|it| PROBLEM_NOTICES.contains(&it.kind)) {
            *report.notices.entry(notice.kind.word()).or_default() += notice.count;
            report.has_server_errors |= notice.kind == NoticeKind::Refused
                || (notice.kind == NoticeKind::HttpError && notice.http_status >= Some(500));
        }
        report
    }

    fn has_anything(&self) -> bool {
        !self.rows.is_empty()
            || !self.notices.is_empty()
            || self.uncounted_calls + self.pending_calls > 0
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

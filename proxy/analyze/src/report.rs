//! The split table: for each server and side, its calls and sessions by any dimensions.

mod summing;
mod tally;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use mcpblame_record::{Fault, NoticeKind, Outcome, Text};
use rayon::prelude::*;
use serde::Serialize;

use crate::context::{self, BuildContext};
use crate::dataset::{Dataset, Role, SumGroup};
use crate::{Dimension, Key};
pub(crate) use summing::summarise;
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
pub fn report(datasets: Vec<Dataset>, by: &[Dimension]) -> Vec<ServerReport> {
    let of_server = |mut dataset: Dataset| {
        summing::add_rows(&mut dataset, by, |_| true);
        ServerReport::new(&dataset, by)
    };
    datasets.into_par_iter().map(of_server).filter(ServerReport::has_anything).collect()
}

/// Every combination of a group's values. Those that the dataset has filled in beat what was written.
fn keys_of(dataset: &Dataset, group: SumGroup, by: &[Dimension]) -> Vec<Vec<Key>> {
    let source = &dataset.sources[group.source];
    let session = group.session.map(|number| &dataset.sessions[number as usize]);
    let has_session = dataset.session_numbers.get(&0).copied() != group.session;
    let missing_end = session.filter(|_| has_session).and_then(|session| session.missing_end());
    let text = |text: &Option<Text>| vec![text.clone().map_or(Key::Null, Key::Text)];
    by.iter().enumerate().fold(vec![Vec::new()], |starts, (index, dimension)| {
        let values = match (dimension.field_name(), missing_end) {
            (Some("server_name"), _) => text(&source.name),
            (Some("server_version"), _) => text(&source.version),
            (Some("version_source"), _) => text(&source.version_source),
            (Some("fault"), _) => text(&group.fault.and_then(Fault::field)),
            (Some("end_reason"), Some(reason)) => text(&reason.field()),
            _ => {
                let session = session.filter(|_| dimension.is_of_sessions());
                dataset.keys[session.map_or(group.keys, |session| session.keys)].0[index].clone()
            }
        };
        let extended =
            |start: &Vec<Key>, value: &Key| start.iter().chain([value]).cloned().collect();
        starts.iter().flat_map(|start| values.iter().map(move |it| extended(start, it))).collect()
    })
}

/// The totals, and the counts of each combination of values.
fn tally(dataset: &Dataset, by: &[Dimension]) -> (Tally, BTreeMap<Vec<Key>, Tally>) {
    let (sums, mut total) = (&dataset.sums, Tally::default());
    let (mut parts, mut of_groups) = (IndexMap::<_, Tally>::new(), vec![None; sums.groups.len()]);
    for (key, sum) in sums.cells.iter().filter(|(key, _)| key.is_tallied) {
        let group = sums.groups[key.group as usize];
        let own: &Vec<_> = of_groups[key.group as usize].get_or_insert_with(|| {
            let number = |key| {
                let entry = parts.entry(key);
                (entry.index(), entry.or_default()).0
            };
            keys_of(dataset, group, by).into_iter().map(number).collect()
        });
        total.add(group.source, key, sum);
        own.iter().for_each(|&number| parts[number].add(group.source, key, sum));
    }
    for (number, (set, &count)) in sums.sessions.iter().enumerate() {
        for &(group, failed) in set {
            total.add_sessions(number, count, failed);
            let own = of_groups[group as usize].iter().flatten();
            own.for_each(|&part| parts[part].add_sessions(number, count, failed));
        }
    }
    (total, parts.into_iter().collect())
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
        let (failed_without_version, has_version) = total.versions(dataset);
        let (counts, context) =
            rayon::join(|| total.finish(dataset), || context::of_builds(dataset));
        let mut report = Self {
            server: dataset.server.clone(),
            side: dataset.side.clone(),
            open_sessions: dataset.count_sessions(|session| {
                session.is_counted() && !session.has_ended() && !session.was_killed
            }),
            groupings: dataset.sums.groupings,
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
        for (key, sum) in dataset.sums.cells.iter().filter(|(key, _)| key.role == Role::Uncounted) {
            let ending = &dataset.endings[key.ending];
            if ending.is_pending() {
                report.pending_calls += sum.count;
                continue;
            }
            report.uncounted_calls += sum.count;
            report.unobserved_calls +=
                sum.count * u64::from(ending.outcome == Some(Outcome::Unobserved));
            let is_unfinished = dataset.requests[key.request].tool.is_some()
                && ending.outcome != Some(Outcome::Continued);
            if let Some(outcome) = ending.words[0].clone().filter(|_| is_unfinished) {
                *report.unfinished_calls.entry(outcome).or_default() += sum.count;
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

//! One server's calls and sessions, as `report` and `diagnose` both see them.
//!
//! Millions fit in memory: a row is a few numbers, and each distinct value is kept once. `builder`
//! takes records in any order, and `merge` takes the summaries of days, whose calls are only counted.
//! `session` has the rules for open sessions and missing versions.
//! The SQL views follow the same rules, and a property test in the interop suite compares the two.

mod builder;
mod call_list;
mod captured;
mod counted;
mod deployment;
mod events;
mod exchanges;
mod groups;
mod interner;
mod left_out;
mod merge;
mod outcome;
mod packages;
mod pending;
pub(crate) mod place;
mod reach;
mod recount;
mod row;
mod runs;
mod session;
mod sums;
mod time;
mod traffic;
mod values;

use std::collections::BTreeMap;

use foldhash::HashMap;
use mcpblame_contract::Snapshot;
use mcpblame_record::{Ecosystem, NoticeKind, Stretch, Text, Timestamp, VersionSource};
use serde::{Deserialize, Serialize};

use crate::dimension::Keys;
pub use builder::{Contents, DatasetBuilder};
pub(crate) use call_list::{CallList, ListedCall, Measures};
pub(crate) use counted::{Beat, Counted, CountedCell, CountedDay, Label, Mark, Marks, TenantKey};
pub(crate) use groups::{GROUPS, REQUEST, SOURCE, TENANT};
pub(crate) use interner::Interner;
pub(crate) use left_out::{COARSE_STEP, LeftOut};
pub(crate) use outcome::{CallOutcome, DropKind};
pub(crate) use row::{Detail, Role, Row};
pub use runs::Runs;
pub(crate) use session::{Session, SessionState};
pub(crate) use sums::{Sum, SumGroup, SumKey, Sums};
pub(crate) use time::{CompactTime, Span};
pub(crate) use values::{Ending, Lifecycle, Request, Source};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub(crate) kind: NoticeKind,
    pub(crate) time: CompactTime,
    pub(crate) instance: Option<Text>,
    pub(crate) session: u64,
    pub(crate) count: u64,
    pub(crate) http_status: Option<i64>,
    pub(crate) message: Text,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) time: CompactTime,
    pub(crate) instance: Option<Text>,
    pub(crate) requests: u64,
    pub(crate) others: u64,
}

/// One run of `accept`.
#[derive(Clone, Serialize, Deserialize)]
struct Acceptance {
    time: CompactTime,
    is_undone: bool,
    launched: Option<Text>,
}

/// A tool list, and the builds that showed it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) text: Option<Text>,
    pub(crate) seen: Span,
    pub(crate) is_in_period: bool,
    pub(crate) versions: Vec<Text>,
    pub(crate) builds: Vec<Text>,
}

impl Listed {
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        Snapshot::from_json(serde_json::from_str(self.text.as_ref()?).ok()?).ok()
    }
}

/// The packages beside a stdio server.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Installed {
    pub(crate) ecosystem: Option<Ecosystem>,
    pub(crate) program: Option<Text>,
    pub(crate) packages: Vec<Text>,
}

/// The two sides of one server see the same calls, so each has a dataset, and they are never added up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dataset {
    pub(crate) server: Option<Text>,
    pub(crate) side: Text,
    #[serde(skip)]
    pub(crate) runs: Runs,
    /// Those of the period that was asked for, and of its baseline.
    pub(crate) rows: Vec<Row>,
    /// One for each row, if they were asked for.
    #[serde(skip)]
    pub(crate) details: Vec<Detail>,
    /// For each dimension that was asked for, a row's values.
    pub(crate) keys: Interner<Keys>,
    pub(crate) sessions: Vec<Session>,
    /// By the key of the session's id.
    pub(crate) session_numbers: HashMap<u64, u32>,
    pub(crate) sources: Interner<Source>,
    pub(crate) tenants: Interner<Option<Text>>,
    pub(crate) requests: Interner<Request>,
    pub(crate) endings: Interner<Ending>,
    pub(crate) lives: Interner<Lifecycle>,
    /// Kept apart from `endings`, whose number they would multiply.
    #[serde(skip)]
    item_counts: Interner<u16>,
    pub(crate) contracts: BTreeMap<Text, Listed>,
    /// The paths of each shape, and the packages of each list of dependencies, by their hashes.
    pub(crate) shapes: HashMap<Text, Vec<Text>>,
    pub(crate) dependencies: HashMap<Text, Installed>,
    /// These two wait until all calls have been read.
    #[serde(skip)]
    pending: Vec<(Row, Option<Detail>)>,
    #[serde(skip)]
    captured: exchanges::Captured,
    /// Each drift's time, and the contract's hash before and after it.
    pub(crate) drifts: Vec<(CompactTime, Text, Text)>,
    pub(crate) drifts_by_severity: BTreeMap<Text, u64>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) gaps: Vec<Gap>,
    /// Each instance that was shut down in good order, and when.
    pub(crate) stops: Vec<(Option<Text>, CompactTime)>,
    pub(crate) left_out: LeftOut,
    acceptances: Vec<Acceptance>,
    /// The calls of summarised days: as the judge needs them, or else as `report` does.
    pub(crate) counted: Counted,
    pub(crate) sums: Sums,
    #[serde(skip)]
    outsiders: deployment::Outsiders,
}

impl Dataset {
    /// The requests, and the other records, that gaps count.
    pub(crate) fn unrecorded(&self) -> (u64, u64) {
        let sum = |count: fn(&Gap) -> u64| self.gaps.iter().map(count).fold(0, u64::saturating_add);
        (sum(|gap| gap.requests), sum(|gap| gap.others))
    }

    /// What the server did until then counts as usual.
    pub(crate) fn accepted_at(&self) -> Option<Timestamp> {
        self.acceptances.iter().max_by_key(|it| it.time).filter(|it| !it.is_undone)?.time.get()
    }

    /// For each session, whether it has called a tool, a prompt or a resource.
    pub(crate) fn have_worked(&self) -> Vec<bool> {
        let mut all: Vec<_> = self.sessions.iter().map(|it| it.has_summarised_work).collect();
        for row in self.rows.iter().filter(|row| !row.is_session()) {
            all[row.session as usize] |= self.requests[row.request].is_work;
        }
        all
    }

    /// Whether the instance was shut down in good order, at this time or later.
    pub(crate) fn has_stopped(&self, instance: &Option<Text>, since: CompactTime) -> bool {
        self.stops.iter().any(|(own, time)| own == instance && *time >= since)
    }

    /// Whether the server of this session got as far as its handshake.
    pub(crate) fn has_answered(&self, row: &Row, life: &Lifecycle) -> bool {
        life.server_capabilities.is_some() || self.sources[row.source].version.is_some()
    }

    fn is_empty(&self) -> bool {
        !self.sessions.iter().any(|it| it.is_in_period)
            && self.sums.cells.is_empty()
            && self.unrecorded() == (0, 0)
            && self.notices.is_empty()
    }

    /// For each session, whether all of its records are within this stretch.
    pub(crate) fn whole_sessions(&self, stretch: Stretch) -> Vec<bool> {
        // One that cannot be found by an id gets no further record.
        let mut are_whole = vec![true; self.sessions.len()];
        for &number in self.session_numbers.values() {
            let end = self.sessions[number as usize].ended_by();
            are_whole[number as usize] = end.is_some() && stretch.holds(end);
        }
        are_whole
    }

    /// Counts the matching sessions, also those of summarised days.
    pub(crate) fn count_sessions(&self, is_so: impl Fn(&Session) -> bool) -> u64 {
        self.sessions.iter().filter(|session| is_so(session)).map(Session::count).sum()
    }

    /// A stdio child is one build, so what it said later also holds for its earlier errors.
    pub(crate) fn fill_in_versions(&mut self, is_wanted: impl Fn(u32) -> bool) {
        let mut filled = HashMap::default();
        let rows = self.rows.iter_mut().filter(|row| !row.is_summarised);
        let groups = self.sums.groups.iter_mut();
        let all = rows
            .map(|row| (row.session, &mut row.source))
            .chain(groups.filter_map(|group| Some((group.session?, &mut group.source))));
        for (number, source) in all.filter(|(number, _)| is_wanted(*number)) {
            let session = &self.sessions[number as usize];
            let Some(process) = session.process.source().filter(|_| session.summarised.is_none())
            else {
                continue;
            };
            if self.sources[*source].version.is_none() {
                *source = *filled.entry((*source, process)).or_insert_with(|| {
                    let (own, process) =
                        (self.sources[*source].clone(), self.sources[process].clone());
                    let (name, version_source) =
                        (own.name.clone().or(process.name), VersionSource::Process.field());
                    self.sources.id(Source {
                        name,
                        version: process.version,
                        version_source,
                        ..own
                    })
                });
            }
        }
    }

    /// Adds a row for each session that has no counted call, or that failed outside any.
    pub(crate) fn add_session_rows(&mut self, is_wanted: impl Fn(u32) -> bool) {
        let (no_request, has_details) = (self.requests.id(Request::default()), self.keys.len() > 0);
        let wanted = (0..).zip(&self.sessions).filter(|(number, _)| is_wanted(*number));
        for (_, session) in wanted.filter(|(_, it)| it.is_kept() && it.summarised.is_none()) {
            let (Some(row), failed) = (session.row, session.failed_by_itself()) else { continue };
            let is_baseline = !session.is_in_period;
            if failed || !(session.has_counted_call || (is_baseline && session.has_baseline_call)) {
                // Where there are calls, none of them is to blame.
                let request = if session.calls.has_other_call { no_request } else { row.request };
                let source = session.own_source(row.source, &mut self.sources, &self.lives);
                self.rows.push(Row {
                    role: Role::Session,
                    failed,
                    request,
                    source,
                    is_baseline,
                    ..row
                });
                self.details.extend(
                    has_details.then_some(Detail { keys: session.keys, duration_ms: f64::NAN }),
                );
            }
        }
    }
}

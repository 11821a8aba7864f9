//! One server's calls and sessions, as `report` and `diagnose` both see them.
//!
//! Millions fit in memory: a row is a few numbers, and each distinct value is kept once. `builder`
//! takes records in any order, and `session` has the rules for open sessions and missing versions.
//! The SQL views follow the same rules, and a property test in the interop suite compares the two.

mod builder;
mod captured;
mod events;
mod groups;
mod interner;
mod left_out;
mod packages;
mod pending;
pub(crate) mod place;
mod reach;
mod row;
mod session;
mod time;
mod traffic;
mod values;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use mcpblame_contract::Snapshot;
use mcpblame_record::{Ecosystem, NoticeKind, Side, Text, Timestamp, VersionSource};

use crate::Key;
pub use builder::{Contents, DatasetBuilder};
pub(crate) use groups::{GROUPS, REQUEST, SOURCE, TENANT};
pub(crate) use interner::Interner;
pub(crate) use left_out::{COARSE_STEP, LeftOut};
pub use packages::Runs;
pub(crate) use row::{Detail, Role, Row};
pub(crate) use session::{Session, SessionState};
pub(crate) use time::{CompactTime, Span};
pub(crate) use values::{Ending, Lifecycle, Request, Source};

#[derive(Clone)]
pub(crate) struct Notice {
    pub(crate) kind: NoticeKind,
    pub(crate) time: CompactTime,
    pub(crate) instance: Option<Text>,
    pub(crate) session: u64,
    pub(crate) count: u64,
    pub(crate) http_status: Option<i64>,
    pub(crate) message: Text,
}

#[derive(Clone)]
pub(crate) struct Gap {
    pub(crate) time: CompactTime,
    pub(crate) instance: Option<Text>,
    pub(crate) requests: u64,
    pub(crate) others: u64,
}

/// One run of `accept`.
#[derive(Clone)]
struct Acceptance {
    time: Option<Timestamp>,
    is_undone: bool,
    launched: Option<Text>,
}

/// A tool list, and the builds that showed it.
#[derive(Clone, Default)]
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
#[derive(Clone)]
pub(crate) struct Installed {
    pub(crate) ecosystem: Option<Ecosystem>,
    pub(crate) program: Option<Text>,
    pub(crate) packages: Vec<Text>,
}

/// The two sides of one server see the same calls, so each has a dataset, and they are never added up.
#[derive(Clone, Default)]
pub struct Dataset {
    pub(crate) server: Option<Text>,
    pub(crate) side: Text,
    pub(crate) runs: Runs,
    /// Those of the period that was asked for, and of its baseline.
    pub(crate) rows: Vec<Row>,
    /// One for each row, if they were asked for.
    pub(crate) details: Vec<Detail>,
    /// For each dimension that was asked for, a row's values.
    pub(crate) keys: Interner<Vec<Vec<Key>>>,
    pub(crate) sessions: Vec<Session>,
    /// By the key of the session's id.
    pub(crate) session_numbers: HashMap<u64, u32>,
    pub(crate) sources: Interner<Source>,
    pub(crate) tenants: Interner<Option<Text>>,
    pub(crate) requests: Interner<Request>,
    pub(crate) endings: Interner<Ending>,
    pub(crate) lives: Interner<Lifecycle>,
    /// Apart from the endings, which they would multiply.
    item_counts: Interner<u16>,
    pub(crate) contracts: BTreeMap<Text, Listed>,
    /// The paths of each shape, and the packages of each list of dependencies, by their hashes.
    pub(crate) shapes: HashMap<Text, Vec<Text>>,
    pub(crate) dependencies: HashMap<Text, Installed>,
    /// These two wait until all calls have been read.
    pending: Vec<(Row, Option<Detail>)>,
    captured: captured::Captured,
    /// When, and the hashes before and after.
    pub(crate) drifts: Vec<(CompactTime, Text, Text)>,
    pub(crate) drifts_by_severity: BTreeMap<Text, u64>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) gaps: Vec<Gap>,
    /// Each instance that was shut down in good order, and when.
    pub(crate) stops: Vec<(Option<Text>, CompactTime)>,
    pub(crate) left_out: LeftOut,
    acceptances: Vec<Acceptance>,
}

impl Dataset {
    /// Requests and other records.
    pub(crate) fn unrecorded(&self) -> (u64, u64) {
        let sum = |count: fn(&Gap) -> u64| self.gaps.iter().map(count).fold(0, u64::saturating_add);
        (sum(|gap| gap.requests), sum(|gap| gap.others))
    }

    /// What the server did until then counts as usual.
    pub(crate) fn accepted_at(&self) -> Option<Timestamp> {
        self.acceptances.iter().max_by_key(|it| it.time).filter(|it| !it.is_undone)?.time
    }

    /// Whether the instance was shut down in good order, at this time or later.
    pub(crate) fn has_stopped(&self, instance: &Option<Text>, since: CompactTime) -> bool {
        self.stops.iter().any(|(own, time)| own == instance && *time >= since)
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.sources.iter().any(|(_, source)| source.is_stdio)
    }

    pub(crate) fn is_of_one_machine(&self) -> bool {
        let first = self.sources.iter().next().map(|it| &it.1.instance);
        self.is_stdio() && self.sources.iter().all(|it| Some(&it.1.instance) == first)
    }

    /// Several people or agents call it, as far as the records show.
    pub(crate) fn is_shared(&self) -> bool {
        let instances: HashSet<_> = self.sources.iter().map(|(_, it)| &it.instance).collect();
        self.side == Side::Server.word()
            || (!self.is_stdio() && instances.len().max(self.tenants.len()) > 2)
    }

    fn is_empty(&self) -> bool {
        !self.sessions.iter().any(|it| it.is_in_period)
            && self.unrecorded() == (0, 0)
            && self.notices.is_empty()
    }

    /// A stdio child is one build, so what it said later also holds for its earlier errors.
    fn fill_in_versions(&mut self) {
        let mut filled = HashMap::default();
        for row in &mut self.rows {
            let Some(process) = self.sessions[row.session as usize].process.source() else {
                continue;
            };
            if self.sources[row.source].version.is_none() {
                row.source = *filled.entry((row.source, process)).or_insert_with(|| {
                    let (own, process) =
                        (self.sources[row.source].clone(), self.sources[process].clone());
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
    fn add_session_rows(&mut self) {
        let (no_request, has_details) = (self.requests.id(Request::default()), self.keys.len() > 0);
        for session in self.sessions.iter().filter(|it| it.is_kept()) {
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

//! How each server is now. A diagnosis tells of a whole period, and this keeps what has not ended.

mod release;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use mcpblame_record::{Text, Timestamp};
use rayon::prelude::*;
use serde::Serialize;

pub use crate::assessment::RecentCalls;
use crate::assessment::{Assessment, ServerState, assess};
use crate::context::{definitions, tokens};
use crate::counts::Unit;
use crate::coverage::Coverage;
use crate::dataset::{Dataset, Role, Runs, Source};
use crate::details::dependencies::USUAL_SUSPECTS;
use crate::details::{CauseDetails, DependencyChange, Verdict};
use crate::history::History;
use crate::offers::Offers;
use crate::options::Options;
use crate::text::naming;
use crate::traits::Symptom;
use crate::upgrades::{Change, Changed, Upgrades};
pub use release::Release;

#[derive(Serialize)]
pub struct Status {
    pub server: Option<Text>,
    pub side: Text,
    pub runs: Runs,
    pub state: ServerState,
    pub build: Option<Text>,
    pub server_version: Option<Text>,
    /// Its last record was imported, so it is as of that import.
    pub is_imported: bool,
    pub last_changed: Option<Change>,
    pub last_started: Option<Timestamp>,
    pub last_call: Option<Timestamp>,
    pub accepted_at: Option<Timestamp>,
    /// What its tool list costs where a client sends all of it.
    pub context_tokens: Option<u64>,
    #[serde(skip)]
    pub usage: Usage,
    #[serde(skip)]
    pub offers: Offers,
    /// What runs now, as its user would call it.
    #[serde(skip)]
    pub release: Option<Text>,
    /// The causes that have not ended, the strongest first.
    pub troubles: Vec<Trouble>,
    /// What looks worse and is not proved.
    pub leads: Vec<Trouble>,
    /// There is a lead, or a cause that may be over.
    pub has_suspect: bool,
    pub coverage: Coverage,
    pub last_good: Option<Release>,
    /// What ran before the present build.
    #[serde(skip)]
    pub earlier: Option<Release>,
    #[serde(skip)]
    pub recent: RecentCalls,
    /// A sentence on its crashes or dropped sessions, where they make it fail.
    #[serde(skip)]
    pub bad_endings: Option<String>,
    /// As in a diagnosis.
    #[serde(skip)]
    pub needs_measures: bool,
}

/// What has been called of its latest tool list.
#[derive(Default)]
pub struct Usage {
    pub sessions: u64,
    pub since: Option<Timestamp>,
    pub called: BTreeSet<Text>,
    /// Each with its tokens.
    pub never_called: BTreeMap<Text, u64>,
}

impl Usage {
    /// A tool can have gone unused only since its list came.
    fn new(data: &Dataset, hash: Option<&Text>, mut sizes: BTreeMap<Text, u64>) -> Self {
        let listed =
            || data.rows.iter().filter(|row| data.sources[row.source].contract.as_ref() == hash);
        let counted = data.counted.cells.iter().filter(|cell| cell.count > 0).map(|cell| &cell.row);
        let requests: HashSet<_> = data.rows.iter().chain(counted).map(|row| row.request).collect();
        let sessions: HashSet<_> = listed().map(|row| row.session as usize).collect();
        let called = requests.into_iter().filter_map(|it| data.requests[it].tool.clone());
        Self {
            sessions: sessions.into_iter().map(|session| data.sessions[session].count()).sum(),
            since: listed().find_map(|row| row.time.get()),
            called: called.filter(|tool| sizes.remove(tool).is_some()).collect(),
            never_called: sizes.into_iter().map(|(tool, bytes)| (tool, tokens(bytes))).collect(),
        }
    }
}

impl Status {
    /// When what is wrong with it was last seen.
    pub fn last_seen(&self) -> Option<Timestamp> {
        self.troubles.iter().filter_map(|it| it.last_seen).max().or(self.recent.last_bad)
    }
}

#[derive(Serialize)]
pub struct Trouble {
    pub symptom: &'static Symptom,
    pub tools: Vec<Text>,
    pub onset: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    pub unit: Unit,
    pub failed: u64,
    pub total: u64,
    pub rest_failed: u64,
    pub rest_total: u64,
    /// The releases before and after, if an upgrade is to blame.
    pub upgrade: Option<[Text; 2]>,
    /// The package beside it that is to blame.
    pub dependency: Option<DependencyChange>,
    pub session_id: Option<Text>,
    /// Which field has changed, or where the results stop. It may hold a server's words.
    #[serde(skip)]
    pub detail: Option<String>,
    /// Its tools are no longer offered.
    #[serde(skip)]
    pub is_removal: bool,
    /// The rest are from before it, and not from beside it.
    #[serde(skip)]
    pub is_change: bool,
    /// The rest are all from the release before.
    #[serde(skip)]
    pub has_one_other_release: bool,
    /// Some of the rest failed too, in another way.
    #[serde(skip)]
    pub has_other_failures: bool,
    /// Whether that package is one that we know by name. Any other name is a stranger's text.
    #[serde(skip)]
    pub is_known_dependency: bool,
}

/// The worst first.
pub fn statuses(datasets: Vec<Dataset>, options: &Options) -> Vec<Status> {
    let servers = datasets.into_par_iter().flat_map(Dataset::into_servers);
    let mut all: Vec<_> = servers.map(|it| status(it, options)).collect();
    all.sort_by_key(|it| it.state.min(ServerState::Unknown));
    all
}

fn status(mut data: Dataset, options: &Options) -> Status {
    let history = &History::new(&mut data, options, |_| false);
    let (assessment, data) = (&assess(history, options), history.data);
    let upgrades = Upgrades::new(data);
    let listed = upgrades.latest(Changed::Tools).and_then(|hash| data.contracts.get(hash));
    let sizes = listed.and_then(definitions);
    let [build, server_version] = [Changed::Build, Changed::Version]
        .map(|kind| upgrades.latest(kind).cloned().filter(|_| !upgrades.has_lost_its_build()));
    let running = Source { build, version: server_version, ..Source::default() };
    let leads = assessment.leads.iter().filter(|lead| !lead.cause.is_standing);
    Status {
        server: data.server.clone(),
        side: data.side.clone(),
        state: assessment.state,
        runs: data.runs.clone(),
        release: running.release_name().cloned(),
        build: running.build,
        server_version: upgrades.latest(Changed::Version).cloned(),
        accepted_at: data.accepted_at(),
        is_imported: data.rows.last().is_some_and(|row| data.sources[row.source].is_imported),
        last_changed: upgrades.last_change(),
        last_started: upgrades.last_started(),
        last_call: data
            .rows
            .iter()
            .rfind(|row| row.role == Role::Work)
            .and_then(|row| row.time.get()),
        context_tokens: sizes.as_ref().map(|sizes| tokens(sizes.values().sum())),
        usage: Usage::new(data, upgrades.latest(Changed::Tools), sizes.unwrap_or_default()),
        offers: Offers::new(data),
        troubles: assessment.ongoing().map(|details| trouble(assessment, details)).collect(),
        leads: leads.map(|details| trouble(assessment, details)).collect(),
        has_suspect: assessment.is_in_doubt(),
        coverage: assessment.coverage.clone(),
        last_good: release::last_good(assessment),
        earlier: release::earlier(history),
        recent: assessment.recent,
        needs_measures: assessment.needs_measures,
        bad_endings: assessment.bad_endings().map(String::from),
    }
}

fn trouble(assessment: &Assessment<'_>, details: &CauseDetails<'_>) -> Trouble {
    let (history, search, cause) = (assessment.history, &assessment.search, &details.cause);
    let moved = details.moved.as_ref().filter(|moved| moved.is_same_release);
    let dependency = moved.map(|moved| moved.changes[0].clone());
    let upgrade = || {
        let is_upgrade =
            details.verdict != Verdict::Client && moved.is_none() && !cause.is_standing;
        let old = details.release_before(search).filter(|_| is_upgrade)?;
        let new = &cause.terms[0].axis(search)?.values[*cause.terms[0].values().first()? as usize];
        let [old, new] = [old, new]
            .map(|release| history.data.sources[release.members[0]].release_name().cloned());
        Some([old?, new?])
    };
    let [own, rest] = details.rates(history, search);
    Trouble {
        symptom: details.symptom(),
        tools: details.tool_names(history),
        onset: cause.timing.onset.filter(|_| !cause.is_standing),
        last_seen: cause.timing.last_hit,
        unit: details.unit,
        failed: own.failed,
        total: own.total,
        rest_failed: rest.failed,
        rest_total: rest.total,
        upgrade: upgrade(),
        detail: naming::detail(assessment, cause),
        is_removal: !cause.symptom_trait.removed.is_empty(),
        is_change: details.verdict != Verdict::Fleet && !details.is_split(search),
        has_one_other_release: details
            .releases(search)
            .is_some_and(|(_, others)| others.len() == 1),
        has_other_failures: details.symptom().mildness == 0
            && details.counts.values().any(|[usual, _]| usual.other_failures > 0),
        is_known_dependency: dependency
            .as_ref()
            .is_some_and(|it| USUAL_SUSPECTS.contains(&&*it.name)),
        dependency,
        session_id: details.last_session.cloned(),
    }
}

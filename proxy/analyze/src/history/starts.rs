//! What a session's rows say together: who its client was, and whether it ever became usable.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use mcpblame_contract::{array_without_items, input_problem, tool_name};
use mcpblame_record::{EndReason, Flag, Outcome, Text};

use crate::dataset::{Dataset, Ending, Request, Role, Row, Session, SessionState, Source};
use crate::summary::CallOutcome;
use crate::summary::typical::median;

/// A client has given up on a start if it waited twice as long as one usually takes, or this long.
const LONG_START_MS: f32 = 2000.0;
/// No client's time limit is shorter. One that leaves sooner may have had nothing more to do.
const MIN_TIMEOUT_MS: f32 = 4500.0;

/// A client's name and version. Either is `None` where the handshakes differ in it.
type Client = [Option<Text>; 2];

/// A stateless call names no client. The handshakes of its run do, or else those of its tenant.
pub(super) fn fill_in_clients(data: &mut Dataset) {
    let Dataset { rows, sessions, sources, tenants, .. } = data;
    if sources.iter().all(|(_, source)| source.client_name.is_some()) {
        return;
    }
    let (mut of_runs, mut of_tenants) = (HashMap::<u64, u32>::default(), vec![None; tenants.len()]);
    let mut seen = HashSet::default();
    for row in rows.iter().filter(|row| sources[row.source].client_name.is_some()) {
        of_runs.entry(sessions[row.session as usize].run).or_insert(row.source);
        if seen.insert((row.tenant, row.source)) {
            let own = client(&sources[row.source]);
            let known = of_tenants[row.tenant as usize].get_or_insert_with(|| own.clone());
            let same = known.iter().zip(&own).take_while(|(known, own)| known == own).count();
            known[same..].fill(None);
        }
    }
    of_runs.remove(&0);
    let mut filled = HashMap::default();
    for row in rows.iter_mut().filter(|row| !row.is_summarised) {
        let session = &sessions[row.session as usize];
        let named = of_runs.get(&session.run).copied();
        let is_stateless =
            named.is_some() || (session.is_grouping && tenants[row.tenant].is_some());
        if sources[row.source].client_name.is_some() || !is_stateless {
            continue;
        }
        row.source = *filled.entry((row.source, named.ok_or(row.tenant))).or_insert_with(|| {
            let of_run = named.map(|named| client(&sources[named]));
            let [client_name, client_version] =
                of_run.or(of_tenants[row.tenant as usize].clone()).unwrap_or_default();
            sources.id(Source { client_name, client_version, ..sources[row.source].clone() })
        });
    }
}

fn client(source: &Source) -> Client {
    [source.client_name.clone(), source.client_version.clone()]
}

#[derive(Clone, Copy, Default)]
struct Progress {
    has_own_row: bool,
    has_worked: bool,
    /// The ending of a handshake or a tool list that did not come about.
    refused: Option<u32>,
    has_listed: bool,
    /// The source of a call that names the contract.
    source: Option<u32>,
}

pub(crate) struct Starts {
    /// For each session that never became usable, how that came about.
    pub(crate) failed: Vec<Option<CallOutcome>>,
    /// Why each contract that clients refuse is refused, by its hash.
    pub(crate) refusals: HashMap<Text, String>,
    /// For each session whose handshake or tool list did not come about, how that ended.
    pub(crate) stalls: HashMap<u32, u32>,
}

fn progress_of_sessions(data: &Dataset) -> Vec<Progress> {
    let so_far = |session: &Session| Progress {
        has_worked: session.has_summarised_work,
        ..Progress::default()
    };
    let mut all: Vec<_> = data.sessions.iter().map(so_far).collect();
    let is_handshake = |row: &&Row| {
        data.requests[row.request].is("initialize")
            && data.endings[row.ending].outcome == Some(Outcome::Ok)
    };
    let usual_ms = median(data.rows.iter().filter(is_handshake).map(|row| row.duration_ms));
    let min_wait_ms = if usual_ms.is_nan() { 0.0 } else { LONG_START_MS.min(2.0 * usual_ms) };
    for row in &data.rows {
        let (progress, request) = (&mut all[row.session as usize], &data.requests[row.request]);
        let ending = &data.endings[row.ending];
        let gave_up = ending.got_no_reply()
            && !ending.has(Flag::Negotiation)
            && !ending.has(Flag::Shutdown)
            && row.duration_ms >= min_wait_ms;
        match row.role {
            Role::Session => progress.has_own_row = true,
            _ if ending.has(Flag::ProxyFault) => {}
            _ if request.is_work => progress.has_worked = true,
            _ if !request.is("initialize") && !request.is("tools/list") => {}
            _ if row.failed || gave_up => progress.refused = Some(row.ending),
            _ => progress.has_listed |= request.is("tools/list"),
        }
        if data.sources[row.source].contract.is_some() {
            progress.source = Some(row.source);
        }
    }
    all
}

fn refusal(data: &Dataset, hash: &Text, is_vs_code: bool) -> Option<String> {
    data.contracts.get(hash)?.snapshot()?.tools().iter().find_map(|tool| {
        let array = || {
            let path = array_without_items(&tool["inputSchema"]).filter(|_| is_vs_code)?;
            Some(format!("`{}` is an array with no `items`", path.trim_start_matches('/')))
        };
        let problem = input_problem(tool).or_else(array)?;
        Some(format!("the input schema of {} is invalid: {problem}", tool_name(tool)))
    })
}

/// A faulty list under which no call was ever made, by clients that put up with no such list.
fn refused_contracts(data: &Dataset, progress: &[Progress]) -> HashMap<Text, String> {
    let sources = |has_worked: bool| {
        let sessions = progress.iter().filter(|it| it.has_worked == has_worked);
        let sources: HashSet<_> = sessions.filter_map(|it| it.source).collect();
        let shown = sources.into_iter().filter_map(|source| {
            let Source { contract, client_name, .. } = &data.sources[source];
            let is_vs_code =
                client_name.as_ref().is_some_and(|it| it.contains("Visual Studio Code"));
            Some((contract.as_ref()?, is_vs_code))
        });
        shown.collect::<BTreeSet<_>>()
    };
    let used = sources(true);
    let unused = sources(false).into_iter().filter(|it| used.iter().all(|used| used.0 != it.0));
    let refused: HashMap<_, _> = unused
        .filter_map(|(hash, is_vs_code)| Some((hash.clone(), refusal(data, hash, is_vs_code)?)))
        .collect();
    let is_tolerated = || used.iter().any(|it| refusal(data, it.0, it.1).is_some());
    if refused.is_empty() || is_tolerated() { HashMap::default() } else { refused }
}

/// One day cannot tell whether a list is refused, so it notes which sessions would then have failed.
fn note_unused_lists(data: &mut Dataset, progress: &[Progress]) {
    for (session, progress) in data.sessions.iter_mut().zip(progress) {
        let source = progress.source.filter(|_| !progress.has_worked);
        let hash = source.and_then(|source| data.sources[source].contract.as_ref());
        session.unused_list = hash.map_or(0, Session::list_key);
    }
}

/// Gives each session one row that stands for it as a whole, where it has none yet.
pub(super) fn add_start_rows(data: &mut Dataset, is_one_day: bool) -> Starts {
    let (progress, mut refusals) = (progress_of_sessions(data), HashMap::default());
    match is_one_day {
        true => note_unused_lists(data, &progress),
        false => refusals = refused_contracts(data, &progress),
    }
    let no_request = data.requests.id(Request::default());
    for row in data.rows.iter_mut().filter(|row| row.role == Role::Session) {
        row.request = if data.requests[row.request].is_work { row.request } else { no_request };
    }
    let mut failed = vec![None; progress.len()];
    let stalls =
        (0..).zip(&progress).filter_map(|(session, it)| Some((session, it.refused?))).collect();
    let no_ending = data.endings.id(Ending::default());
    for ((session, progress), failed) in data.sessions.iter().zip(progress).zip(&mut failed) {
        let Some(row) = session.row.filter(|_| session.is_kept()) else { continue };
        let source = progress.source.unwrap_or(row.source);
        let has_died = session.life.map(|it| &data.lives[it]).is_some_and(|life| {
            life.end_reason == Some(EndReason::SpawnFailed)
                || (life.exit_code.is_some()
                    && !life.is_bad_exit()
                    && row.failed
                    && !progress.has_listed)
        });
        let is_refused =
            data.sources[source].contract.as_ref().is_some_and(|it| refusals.contains_key(it));
        let has_stalled = progress.refused.is_some() && !progress.has_listed;
        let left_early =
            !session.calls.has_failure && !row.failed && row.duration_ms < MIN_TIMEOUT_MS;
        let outcome = match left_early && !is_refused {
            true => CallOutcome::AbandonedStart,
            false => CallOutcome::FailedStart,
        };
        *failed =
            (!progress.has_worked && (has_died || is_refused || has_stalled)).then_some(outcome);
        // A session with no record of its own has its first call for a row. That result is not the start's.
        let is_a_call = session.state == SessionState::OnlyCalls && progress.has_worked;
        let lacks_row = !progress.has_own_row && session.summarised.is_none();
        data.rows.extend(lacks_row.then_some(Row {
            source,
            request: no_request,
            ending: progress.refused.unwrap_or(if is_a_call { no_ending } else { row.ending }),
            role: Role::Start,
            failed: session.has_failed(),
            is_baseline: !session.is_in_period,
            ..row
        }));
    }
    Starts { failed, refusals, stalls }
}

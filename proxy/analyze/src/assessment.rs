//! The one judgement of a server, which `diagnose`, `status` and `watch` show: its state, causes, leads and coverage.

use std::sync::OnceLock;

use mcpblame_record::{Fault, Flag, Timestamp};
use rayon::prelude::*;
use serde::Serialize;

use crate::coverage::{Coverage, MIN_CALLS};
use crate::dataset::{Role, Row};
use crate::details::{self, CauseDetails, Verdict};
use crate::findings::{self, Finding, FindingRule};
use crate::history::{Grain, History};
use crate::options::Options;
use crate::search::axes::Family;
use crate::search::terms::Term;
use crate::search::timing::CauseStatus;
use crate::search::version_inference::hides_versions;
use crate::search::{Explanation, Search, acceptance};
use crate::summary::{Call, CallOutcome, Cell, ContractChange, ToolLists};
use crate::traits::{self, Inputs};

/// "Most calls go badly" needs at least this many bad calls.
const MIN_BAD_CALLS: u64 = 5;
/// The very last session is the one that the client has not dropped yet.
const RECENT_SESSIONS: usize = 3;

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    /// Something is worse than usual, and has not ended.
    Regressed,
    /// It is doing badly, and the logs hold no better time.
    Failing,
    Unknown,
    /// Enough was seen, and only everyday errors.
    Steady,
}

impl ServerState {
    pub fn word(self) -> &'static str {
        ["regressed", "failing", "unknown", "steady"][self as usize]
    }
}

/// The last calls and starts that show anything.
#[derive(Clone, Copy)]
pub struct RecentCalls {
    pub bad: u64,
    pub all: u64,
    pub has_calls: bool,
    pub last_bad: Option<Timestamp>,
    /// One of the bad ones was no mistake of the agent's, or one of the last sessions was dropped.
    has_breakage: bool,
    /// The server went wrong in each of those ways before the user accepted it.
    are_accepted: bool,
}

pub(crate) struct Assessment<'a> {
    pub(crate) history: &'a History<'a>,
    pub(crate) search: Search<'a>,
    pub(crate) tool_lists: ToolLists<'a>,
    pub(crate) state: ServerState,
    /// The one that gives the verdict comes first.
    pub(crate) causes: Vec<CauseDetails<'a>>,
    /// What looks wrong and is not proved, or cannot be told from a rival.
    pub(crate) leads: Vec<CauseDetails<'a>>,
    pub(crate) coverage: Coverage,
    pub(crate) recent: RecentCalls,
    pub(crate) is_mostly_bad: bool,
    /// Most failures name no version, so a bad build may be behind them unseen.
    pub(crate) hides_versions: bool,
    /// Something was found that its summaries cannot count, so the logs have to be read again.
    pub(crate) needs_measures: bool,
    findings: OnceLock<(Vec<ContractChange>, Vec<Finding>)>,
}

pub(crate) fn assess<'a>(history: &'a History<'a>, options: &Options) -> Assessment<'a> {
    let summary = &history.summary;
    let tool_lists = ToolLists::new(summary);
    let search = Search::new(summary, &tool_lists);
    let mut found = search.explain(traits::all(&Inputs { summary, tool_lists: &tool_lists }));
    if let Some(time) = history.data.accepted_at() {
        found.iter_mut().for_each(|all| all.retain(|it| !acceptance::covers(&search, time, it)));
    }
    let can_be_counted = |it: &Explanation<'_>| {
        it.grain(&search) < Grain::Measures || history.data.counted.has_measures()
    };
    let needs_measures = !found.iter().flatten().all(can_be_counted);
    found.iter_mut().for_each(|all| all.retain(can_be_counted));
    let [causes, leads] = found.map(|all| {
        let details = |found| CauseDetails::new(history, &search, &tool_lists, found);
        all.into_par_iter().map(details).collect::<Vec<_>>()
    });

    let of_builds =
        causes.iter().filter(|cause| matches!(cause.verdict, Verdict::Fleet | Verdict::Cutover));
    let mut troubled: Vec<_> =
        of_builds.flat_map(|it| &it.hits).flat_map(|it| &it.source.instance).collect();
    troubled.sort();
    troubled.dedup();
    let failures =
        history.cells().filter(|cell| cell.outcome.signature().is_some() && cell.row.failed);
    let mut assessment = Assessment {
        coverage: Coverage::new(history.data, &options.reading, None, &troubled),
        recent: recent_calls(history),
        is_mostly_bad: is_mostly_bad(history),
        hides_versions: hides_versions(&search, failures.map(|cell| (cell.source, cell.count))),
        state: ServerState::Unknown,
        findings: OnceLock::new(),
        history,
        search,
        tool_lists,
        causes,
        leads,
        needs_measures,
    };
    assessment.state = assessment.present_state();
    assessment
}

impl<'a> Assessment<'a> {
    fn present_state(&self) -> ServerState {
        if self.ongoing().any(|details| !details.cause.is_standing) {
            return ServerState::Regressed;
        }
        // Callers that fail are trouble, whoever is to blame. A new kind of request may only be new work.
        let is_tied = self.leads.iter().any(|CauseDetails { cause, .. }| {
            let is_trouble =
                |rival: &Term| cause.is_standing || rival.family(&self.search) != Family::Data;
            !cause.is_got_past && cause.rivals.iter().any(is_trouble)
        });
        let RecentCalls { bad, all, has_breakage, .. } = self.recent;
        // If there is a cause, it explains the bad calls and their findings, even if it may be over.
        let is_doing_badly = || {
            self.causes.is_empty()
                && !self.recent.are_accepted
                && ((self.is_mostly_bad && 2 * bad > all)
                    || (has_breakage
                        && self.leads.is_empty()
                        && self.findings().iter().any(|it| it.is_grave)))
        };
        let is_unsure = || {
            self.is_in_doubt()
                || self.hides_versions
                || self.needs_measures
                || self.coverage.blind_spot().is_some()
        };
        if self.ongoing().next().is_some() || is_tied || is_doing_badly() {
            ServerState::Failing
        } else if is_unsure() {
            ServerState::Unknown
        } else {
            ServerState::Steady
        }
    }

    pub(crate) fn ongoing(&self) -> impl Iterator<Item = &CauseDetails<'a>> {
        self.causes.iter().filter(|CauseDetails { cause, .. }| {
            cause.timing.status == CauseStatus::Ongoing && !cause.is_got_past
        })
    }

    /// Something may have got worse, or may not be over.
    pub(crate) fn is_in_doubt(&self) -> bool {
        let is_open = |it: &CauseDetails<'_>| {
            matches!(it.cause.timing.status, CauseStatus::Unclear | CauseStatus::Untried)
        };
        self.causes.iter().any(is_open) || self.leads.iter().any(|lead| !lead.cause.is_standing)
    }

    pub(crate) fn failed_completely_at(&self) -> Option<Timestamp> {
        let RecentCalls { bad, all, last_bad, has_breakage, .. } = self.recent;
        let is_complete = 10 * bad >= 9 * all && bad >= 2 * MIN_BAD_CALLS && has_breakage;
        last_bad.filter(|_| self.state == ServerState::Failing && is_complete)
    }

    /// The causes, and then the leads.
    pub(crate) fn all(&self) -> impl Iterator<Item = &CauseDetails<'a>> + Clone {
        self.causes.iter().chain(&self.leads)
    }

    /// How its sessions end, where that is why it is failing. These words are all our own.
    pub(crate) fn bad_endings(&self) -> Option<&str> {
        let findings = (self.state == ServerState::Failing && self.causes.is_empty())
            .then(|| self.findings())?;
        let is_of_endings = |it: &&Finding| {
            it.is_grave && matches!(it.rule, FindingRule::Crash | FindingRule::Dropped)
        };
        findings.iter().find(is_of_endings).map(|finding| &*finding.message)
    }

    pub(crate) fn contract_changes(&self) -> &[ContractChange] {
        &self.changes_and_findings().0
    }

    pub(crate) fn findings(&self) -> &[Finding] {
        &self.changes_and_findings().1
    }

    /// A hook waits for `status`, which seldom needs these.
    fn changes_and_findings(&self) -> &(Vec<ContractChange>, Vec<Finding>) {
        self.findings.get_or_init(|| {
            let pairs = self.all().filter_map(|it| it.pair.as_ref().zip(it.changes.as_ref()));
            let changes = details::all_changes(self.history, &self.tool_lists, pairs);
            let outages =
                self.all().filter(|it| !it.cause.is_standing).filter_map(|it| Some(it.error?.0));
            let (history, contracts) = (self.history, &self.tool_lists);
            let findings = findings::find(
                &findings::Context { history, contracts, outages: outages.collect() },
                &changes,
            );
            (changes, findings)
        })
    }
}

/// A server may list its tools and answer pings while none of its tools works.
fn shows_it_works(good: &Row) -> bool {
    matches!(good.role, Role::Work | Role::Session)
}

fn is_mostly_bad(history: &History<'_>) -> bool {
    let count = |is_so: fn(&Cell<'_>) -> bool| {
        let cells = history
            .summary
            .all_cells()
            .filter(|cell| !cell.row.is_baseline && !history.names().is_expected(cell.outcome));
        cells.filter(is_so).map(|cell| cell.count).sum::<u64>()
    };
    let good = count(|cell| cell.outcome == CallOutcome::Good && shows_it_works(&cell.row));
    let bad = count(|cell| cell.outcome.signature().is_some() || cell.outcome == CallOutcome::Hang);
    let failed_starts = count(|cell| cell.outcome == CallOutcome::FailedStart);
    (bad > good && bad >= MIN_BAD_CALLS) || 2 * failed_starts > count(|cell| cell.row.is_session())
}

fn recent_calls(history: &History<'_>) -> RecentCalls {
    let names = history.names();
    let is_bad = |call: &Call| {
        let is_proxys = names.endings[call.row.ending].has(Flag::ProxyFault);
        is_proxys || (call.outcome.is_bad() && !names.is_expected(call.outcome))
    };
    let calls = history.summary.sample.iter().rev();
    let telling =
        calls.filter(|call| is_bad(call) || (call.is_good() && shows_it_works(&call.row)));
    let mut last: Vec<_> = telling.take(MIN_CALLS as usize).collect();
    // On a laptop, the session before may be from another week.
    let session = last.first().map(|call| call.row.session).filter(|_| names.is_of_one_machine);
    last.retain(|call| session.is_none_or(|session| call.row.session == session));
    let bad = || last.iter().filter(|call| is_bad(call));
    let is_mistake = |call: &Call| {
        let ending = &names.endings[call.row.ending];
        ending.fault == Some(Fault::Caller)
            && call.row.role == Role::Work
            && ending.http_status < Some(400)
    };
    let sessions = history.summary.sample.iter().rev().filter(|call| call.row.is_session());
    let drop = sessions
        .take(RECENT_SESSIONS)
        .find(|call| matches!(call.outcome, CallOutcome::Dropped(kind) if kind.has_reason()));
    let was_known = |call: &Call, time| {
        let mut cells = history.summary.all_cells();
        cells.any(|cell| cell.outcome == call.outcome && cell.seen.first() <= Some(time))
    };
    RecentCalls {
        are_accepted: (history.data.accepted_at())
            .is_some_and(|time| bad().copied().chain(drop).all(|call| was_known(call, time))),
        bad: bad().count() as u64,
        all: last.len() as u64,
        has_calls: last.iter().any(|call| call.row.role == Role::Work),
        last_bad: bad().next().copied().or(drop).and_then(|call| call.row.time.get()),
        has_breakage: drop.is_some() || bad().any(|call| !is_mistake(call)),
    }
}

#[cfg(test)]
mod tests {
    use mcpblame_record::{ColumnSink, Record, Selection};

    use super::*;
    use crate::dataset::DatasetBuilder;
    use crate::summary::Summary;

    fn record(number: u32, dice: &mut fastrand::Rng) -> Record {
        let (session, is_new) = (number / 3, number > 60_000 && (number / 3).is_multiple_of(10));
        let error = match dice.u32(..1000) {
            ..50 => Some("not found".to_owned()),
            50 => Some(format!("rare {}", dice.lowercase())),
            roll => (is_new && roll < 400).then(|| "Internal error".to_owned()),
        };
        Record {
            event: Some("mcp_call".into()),
            ts: Some(Timestamp::from_unix(1e9 + f64::from(number))),
            session_id: Some(session.to_string().into()),
            tenant: Some((session % 300).to_string().into()),
            tool: Some(dice.u8(..4).to_string().into()),
            server_version: Some(if is_new { "2" } else { "1" }.into()),
            failed: Some(error.is_some()),
            error_message: error.map(Into::into),
            ..Record::default()
        }
    }

    /// The cells, the sample, and the evidence for each cause.
    fn answer(history: &History<'_>) -> impl PartialEq + use<> {
        let Summary { cells, sample, .. } = &history.summary;
        let causes = assess(history, &Options::default()).causes;
        assert!(!causes.is_empty() && sample.len() < history.data.rows.len() / 2);
        (
            Vec::from_iter(cells.iter().map(|cell| (cell.index, cell.count, cell.seen.last()))),
            Vec::from_iter(sample.iter().map(|call| (call.index, call.is_drawn_for_error))),
            Vec::from_iter(
                causes.into_iter().map(|it| (it.cause.terms, it.cause.evidence.round())),
            ),
        )
    }

    #[test]
    fn summaries_merge_in_any_order_into_the_summary_of_them_all() {
        let (mut dice, mut builder) =
            (fastrand::Rng::with_seed(1), DatasetBuilder::new(Selection::default()));
        (0..120_000).for_each(|number| builder.add(record(number, &mut dice)));
        let data = &mut builder.finish().remove(0);
        let mut history = History::new(data, &Options::default(), |_| false);
        let whole = answer(&history);
        for count in [2, 3, 7] {
            let part = |number| {
                let calls = history.calls().filter(|call| call.row.session % count == number);
                Summary::of(&history.summary.names, Vec::from_iter(calls).into_iter())
            };
            let mut parts: Vec<_> = (0..count).map(part).collect();
            while parts.len() > 1 {
                let [one, other] = [(); 2].map(|()| parts.swap_remove(dice.usize(..parts.len())));
                parts.push(one.merge(other));
            }
            history.summary = parts.remove(0);
            assert!(answer(&history) == whole, "{count} parts");
        }
    }
}

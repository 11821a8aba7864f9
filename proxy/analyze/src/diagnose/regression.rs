//! Asks of one symptom whether it is worse than usual on some build or replica, or at some time.
//!
//! Many sessions show that by their rates. A few can show it too, if their calls leave no doubt.

use foldhash::HashSet;
use rayon::prelude::*;

use super::axes::{Axis, Family, Kind};
use super::diagnosis::{Basis, SymptomKind};
use super::explanation::{Explanation, FALSE_ALARMS, Strength, ties};
use super::history::History;
use super::observation::Observation;
use super::ranking::ranked;
use super::remainder::Remainder;
use super::sample::{Evidence, Matching, Sample};
use super::search::{Candidate, search};
use super::stats::Table;
use super::symptom::{Symptom, Test};
use super::terms::{Filter, Term};

/// One normal day in twenty, at most, gets a lead.
const LEAD: f64 = 0.05;
/// With enough calls any two rates differ. A cause at least doubles the odds.
const MIN_ODDS: f64 = 2.0;
/// Agents' tasks change with the hour, and so do their mistakes. For an error that occurs at other times
/// too, odds this much higher are usual.
const USUAL_DRIFT: f64 = 1.5;
/// With no sessions, each call counts, and so one long task that goes badly looks like many.
const SESSIONLESS_DRIFT: f64 = 2.5;
/// In log-likelihood. A rollout is also a window, whose edges can be fitted to chance, and a set of
/// replicas. Of the names of one release, people know the version best.
const RELEASE_BONUS: [f64; 4] = [6.0, 5.0, 4.5, 4.0];
const REPLICA_BONUS: f64 = 2.0;

/// All errors together always gain a little from stray ones. They must gain half as much again as one alone.
const MANY_ERRORS_WEIGHT: f64 = 2.0 / 3.0;

/// Trouble in one tool, caller or argument drowns among all calls, so each is also searched alone.
/// The three kinds of scope share the symptom's allowance for false alarms.
const WHOLE_SHARE: f64 = 0.5;
const TOOLS_SHARE: f64 = 0.35;
const CONDITION_SHARE: f64 = 0.05;
const MAX_TOOLS: usize = 20;
const MAX_CONDITIONS: usize = 3;

/// With hits in more sessions than this, the rates have had their say.
const FEW_UNITS: usize = 30;
/// An agent makes the same mistake twice before it looks for another way.
const MIN_HITS: f64 = 3.0;
/// The calls of one session are not independent, so their p-value must be small, unless the error
/// is one that the tool never gave before, and now gives to nearly all calls.
const NEW_ERROR_P: f64 = 0.01;
const KNOWN_ERROR_P: f64 = 0.001;
/// An error that it did give before must now hit nearly all calls, of a tool that worked. Or else
/// every one of many calls, of a tool that mostly did.
const NEARLY_ALL: f64 = 0.8;
const WORKED: f64 = 0.1;
/// A stretch of time is chosen to fit the hits, so it needs more: of a new error, and of a known one.
const MIN_OUTAGE_HITS: [usize; 2] = [5, 15];

pub(super) struct Proposal {
    pub(super) explanation: Explanation,
    /// The caller or argument among whose calls it was found.
    pub(super) condition: Option<Term>,
    /// The symptom that parts the slice's calls from the rest most sharply comes first.
    pub(super) rank: i64,
}

struct Scope {
    observations: Vec<Observation>,
    tool: Option<u32>,
    condition: Option<Term>,
    share: f64,
}

pub(super) fn propose(remainder: &Remainder<'_>, symptom: &Symptom) -> Vec<Proposal> {
    let history = remainder.history;
    let observations = remainder.observe(symptom, Matching::Tool);
    let hits = || observations.iter().filter(|it| it.is_hit);
    if hits().all(|it| history.row(it.place).is_baseline) {
        return Vec::new();
    }
    let scopes = scopes(history, symptom, &observations);
    let by_rates: Vec<_> =
        scopes.par_iter().filter_map(|it| by_rates(history, symptom, it)).collect();
    let by_rates = by_rates
        .into_iter()
        .min_by_key(|(found, score, _)| (found.strength, (-score * 1e3) as i64));
    let mut found =
        Vec::from_iter(by_rates.map(|(found, _, scope)| (found, scope.condition.clone())));

    let mut units = HashSet::default();
    if symptom.is_certain
        || hits().all(|it| !units.insert(history.unit(it.place)) || units.len() < FEW_UNITS)
    {
        let mut scopes = scopes.iter().filter(|it| it.condition.is_none());
        found.extend(
            scopes.find_map(|scope| by_calls(remainder, symptom, scope)).map(|it| (it, None)),
        );
    }
    let proposal = |(explanation, condition): (Explanation, _)| {
        let calls = Sample::new(history, observations.clone(), Evidence::Calls, Matching::Tool);
        let weight = if symptom.is_of_many_errors() { MANY_ERRORS_WEIGHT } else { 1.0 };
        let rank = (-calls.table(&explanation.terms).gain() * weight * 1e3).round() as i64;
        Proposal { explanation, condition, rank }
    };
    found.retain(|it| !symptom.is_of_upgrade || it.0.terms[0].is(history, &Kind::Release));
    found.into_iter().map(proposal).collect()
}

fn scopes(history: &History, symptom: &Symptom, all: &[Observation]) -> Vec<Scope> {
    let mut scopes =
        vec![Scope { observations: all.to_vec(), tool: None, condition: None, share: WHOLE_SHARE }];

    let mut of_tools = vec![Vec::new(); history.tools.names.len()];
    all.iter().for_each(|it| of_tools[it.tool(history) as usize].push(*it));
    let hits = of_tools.iter().map(|own| own.iter().filter(|it| it.is_hit).count() as u64);
    let mut tools = ranked((0..).zip(hits).filter(|it| it.1 > 0));
    let has_several = tools.len() > 1;
    tools.retain(|it| has_several && (symptom.is_certain || it.1 as f64 >= MIN_HITS));
    tools.truncate(MAX_TOOLS);
    scopes.extend(tools.iter().map(|&(tool, _)| Scope {
        observations: std::mem::take(&mut of_tools[tool as usize]),
        tool: Some(tool),
        condition: None,
        share: TOOLS_SHARE / tools.len() as f64,
    }));

    let sample = Sample::new(history, all.to_vec(), Evidence::Sessions, Matching::Tool);
    let raised = search(&sample, |axis| axis.kind == Kind::Caller || axis.is_argument(), false);
    let raised = raised.into_iter().filter(|it| it.ln_p() <= LEAD.ln());
    scopes.extend(raised.take(MAX_CONDITIONS).map(|it| {
        let filter = Filter::new(history, std::slice::from_ref(&it.term));
        let observations = all.iter().copied().filter(|it| filter.has(history, it.place)).collect();
        Scope { observations, tool: None, condition: Some(it.term), share: CONDITION_SHARE }
    }));
    scopes
}

fn preference(history: &History, candidate: &Candidate) -> f64 {
    let bonus = match candidate.term.axis_number() {
        Some(axis) if history.axes[axis].kind == Kind::Release => RELEASE_BONUS[axis],
        Some(_) => REPLICA_BONUS,
        None => 0.0,
    };
    candidate.score() + bonus
}

/// Each session counts once, and is set against others of the same tool and caller.
fn by_rates<'a>(
    history: &History,
    symptom: &Symptom,
    scope: &'a Scope,
) -> Option<(Explanation, f64, &'a Scope)> {
    let sample = |evidence| {
        Sample::new(history, scope.observations.clone(), evidence, Matching::ToolAndCaller)
    };
    let sessions = sample(Evidence::Sessions);
    let candidates = search(&sessions, Axis::is_deployed, true);
    let has_sessions = history.data.sessions.iter().any(|it| !it.is_grouping);
    let usual_drift = if has_sessions { USUAL_DRIFT } else { SESSIONLESS_DRIFT };
    let judged = candidates.iter().filter_map(|candidate| {
        let drift = match candidate.term.family(history) {
            Family::Time if candidate.table.rest_failed > 1e-6 => usual_drift,
            _ => 1.0,
        };
        let ln_p_in_symptom =
            candidate.table.allowing(drift).ln_p() - candidate.ln_share - scope.share.ln();
        let ln_p = ln_p_in_symptom - symptom.share.ln();
        let strength = match ln_p.exp() {
            ..=FALSE_ALARMS => Strength::Cause,
            ..=LEAD => Strength::Lead,
            _ if ln_p_in_symptom.exp() <= FALSE_ALARMS => Strength::Hint,
            _ => return None,
        };
        Some((strength, preference(history, candidate), ln_p, candidate))
    });
    let (strength, score, ln_p, best) = judged.min_by_key(|it| (it.0, (-it.1 * 1e3) as i64))?;
    let is_large =
        sample(Evidence::Calls).table(std::slice::from_ref(&best.term)).odds_ratio() >= MIN_ODDS;
    let strength = match strength {
        _ if is_large => strength,
        Strength::Cause => Strength::Slight,
        _ => Strength::Hint,
    };
    let equals = ties(&sessions, best, &candidates).into_iter().map(|it| it.term.clone()).collect();
    let found = Explanation {
        equals,
        ..Explanation::new(symptom, best.term.clone(), strength, Some(ln_p))
    };
    Some((found, score + scope.share.ln(), scope))
}

/// Each different call counts. That takes a new release, or else a stretch of time.
fn by_calls(remainder: &Remainder<'_>, symptom: &Symptom, scope: &Scope) -> Option<Explanation> {
    let history = remainder.history;
    let sample = Sample::new(history, scope.observations.clone(), Evidence::Calls, Matching::Tool);
    let mut releases =
        search(&sample, |it| matches!(it.kind, Kind::Release | Kind::ClientRelease), false);
    releases.sort_by_key(|it| (-preference(history, it) * 1e3) as i64);
    let windows = search(&sample, |_| false, !symptom.is_measure())
        .into_iter()
        .filter(|it| it.term.is_window());
    let mut candidates: Vec<_> = releases.into_iter().chain(windows).collect();
    candidates.iter_mut().for_each(|it| remainder.widen(symptom, &mut it.term));

    let is_proved = |candidate: &&Candidate| {
        if !symptom.is_certain && candidate.ln_p() > NEW_ERROR_P.ln() {
            return false;
        }
        let tables = remainder.tables(symptom, std::slice::from_ref(&candidate.term));
        let is_in_scope = |(tool, table): &(u32, Table)| {
            scope.tool.map_or(table.failed + table.rest_failed > 0.0, |it| it == *tool)
        };
        let table = (0..).zip(tables).filter(is_in_scope).map(|it| it.1).sum();
        match &candidate.term {
            Term::Window(_) => proves_window(&sample, symptom, candidate, table),
            _ => proves_release(symptom, candidate, table),
        }
    };
    let best = candidates.iter().find(is_proved)?;
    let is_of_contract = matches!(symptom.test, Test::Changed { .. } | Test::Gone { .. });
    let ln_p = (!is_of_contract).then(|| best.ln_p());
    Some(Explanation {
        evidence: Evidence::Calls,
        basis: if is_of_contract { Basis::Contract } else { Basis::Rates },
        equals: ties(&sample, best, &candidates).into_iter().map(|it| it.term.clone()).collect(),
        ..Explanation::new(symptom, best.term.clone(), Strength::Cause, ln_p)
    })
}

fn proves_release(symptom: &Symptom, candidate: &Candidate, table: Table) -> bool {
    let is_unlikely = candidate.ln_p() <= KNOWN_ERROR_P.ln();
    table.is_mostly_bad()
        && match symptom.is_certain {
            true => table.rest_rate() <= WORKED,
            // `vetting` goes on to compare the medians.
            false if symptom.is_measure() => is_unlikely,
            false if table.rest_failed == 0.0 => {
                candidate.table.failed >= MIN_HITS - 0.5
                    && (is_unlikely || table.rate() >= NEARLY_ALL)
            }
            false => {
                // An agent tries again after an error, so it takes more of those.
                let min_hits = MIN_OUTAGE_HITS[usize::from(symptom.mildness() == 0)] as f64;
                let has_stopped =
                    table.passed == 0.0 && table.failed >= min_hits && table.rest_rate() < 0.5;
                is_unlikely
                    && (has_stopped || (table.rate() >= NEARLY_ALL && table.rest_rate() <= WORKED))
            }
        }
}

/// A confused agent also fills a stretch with errors: those of one tool, in one session, and for a while.
fn proves_window(
    sample: &Sample<'_>,
    symptom: &Symptom,
    candidate: &Candidate,
    table: Table,
) -> bool {
    let history = sample.history;
    let inside = Filter::new(history, std::slice::from_ref(&candidate.term));
    let hits = || sample.hits().map(|it| it.place).filter(|&it| inside.has(history, it));
    let has_several = |pick: fn(&History, u32) -> u32| {
        let mut values = hits().map(|place| pick(history, place));
        values.next().is_some_and(|first| values.any(|it| it != first))
    };
    let is_lasting = sample.observations.last().is_some_and(|it| inside.has(history, it.place));
    let is_new = table.rest_failed == 0.0;
    // An agent may well search in vain for a whole session.
    let is_unlikely = candidate.ln_p() <= KNOWN_ERROR_P.ln()
        && (symptom.kind != SymptomKind::Empty || has_several(History::unit));
    let is_outage = |hits_needed| is_unlikely && hits().count() >= hits_needed;
    table.rate() >= NEARLY_ALL
        && match symptom.is_certain {
            true => is_unlikely || (is_lasting && is_new),
            false if is_new => {
                is_outage(MIN_OUTAGE_HITS[0]) && (is_lasting || has_several(History::tool))
            }
            false => {
                let is_wide = has_several(History::tool) && has_several(History::unit);
                is_outage(MIN_OUTAGE_HITS[1]) && is_wide && table.rest_rate() <= WORKED
            }
        }
}

//! Why a split could not be tested, and what to do or record next.

use std::collections::BTreeSet;

use mcpblame_record::{ErrorClass, Suggestions};
use serde::Serialize;

use super::headline::reads_as_errors;
use super::naming::{label, name, phrase};
use super::packages;
use crate::assessment::{Assessment, ServerState};
use crate::coverage::MissingKind;
use crate::dataset::place::PLACE_DIMENSIONS;
use crate::details::{CauseDetails, Verdict};
use crate::findings::FindingRule;
use crate::search::axes::{AxisKind, Family};
use crate::search::ruled_out::{Ruling, Rulings};
use crate::search::terms::Term;
use crate::summary::Cell;
use crate::wording::asks_for_sign_in;
use crate::words::listed;

const NAME_THE_BUILD: &str = "Record with --build-header, or with --side server beside each replica, so that errors name their build.";
const OFFLINE: &str = "Check the network, and try again: the error says that a host could not be reached, and only one session has had it.";
const LEAK: &str = "Look for what builds up in the process, such as memory, connections or a cache. A restart helps only for a while.";
const SIGN_IN: &str =
    "Sign in again, or renew the server's token: the error says that it was refused.";

#[derive(Serialize)]
pub struct Untestable {
    pub verdict: Verdict,
    pub reason: String,
}

/// What was ruled out, and what could not be tested.
pub(crate) fn rulings(
    assessment: &Assessment<'_>,
    rulings: &Rulings,
) -> (Vec<Verdict>, Vec<Untestable>) {
    let (mut ruled_out, mut untestable) = (Vec::new(), Vec::new());
    for &(family, ruling) in &rulings.of_families {
        let verdicts: &[_] = match family {
            Family::Build => &[Verdict::Fleet, Verdict::Cutover],
            Family::Data => &[Verdict::Data],
            Family::Tenant => &[Verdict::Tenant],
            Family::Client => &[Verdict::Client],
            Family::Time => &[Verdict::Time],
        };
        match reason(assessment, family, ruling) {
            Some(reason) => untestable.extend(
                verdicts.iter().map(|&verdict| Untestable { verdict, reason: reason.clone() }),
            ),
            None => ruled_out.extend(verdicts),
        }
    }
    (ruled_out, untestable)
}

fn reason(assessment: &Assessment<'_>, family: Family, ruling: Ruling) -> Option<String> {
    let (history, search) = (assessment.history, &assessment.search);
    let axes =
        || search.axes.iter().filter(|axis| axis.family == family && axis.dimension != "instance");
    let is_recorded = axes().flat_map(|it| &it.values).any(|it| it.text.is_some());
    let clients = || {
        let names =
            history.data.sources.iter().filter_map(|(_, source)| source.client_name.as_ref());
        BTreeSet::from_iter(names).len()
    };
    let reason = match (ruling, family) {
        (Ruling::RuledOut, _) => return None,
        (Ruling::NothingToCompare, Family::Time) if history.span().is_none() => "not recorded",
        (Ruling::NothingToCompare, Family::Time) => "one moment seen",
        (Ruling::NothingToCompare, _) if !is_recorded => "not recorded",
        (Ruling::NothingToCompare, Family::Build) => "one build seen",
        (Ruling::NothingToCompare, Family::Data) => "one kind of call seen",
        (Ruling::NothingToCompare, Family::Tenant) => "one credential seen",
        (Ruling::NothingToCompare, Family::Client) if clients() > 1 => "the calls name no client",
        (Ruling::NothingToCompare, Family::Client) => "one client seen",
        (Ruling::Differs, _) => "some difference, too small for a cause",
        (Ruling::NoSuccess, _) => "nothing succeeded",
        (Ruling::FailuresLackIt, Family::Build) => "the failures name no version",
        (Ruling::FailuresLackIt, _) => "the failures are not tool calls",
        (Ruling::TooFewSessions, _) if history.data.sessions.iter().any(|it| it.is_counted()) => {
            "too few sessions"
        }
        (Ruling::TooFewSessions, _) => "too few calls",
        (Ruling::TooFewFailures, _) => "too few failures",
        (Ruling::Entangled, Family::Time) => "the cause began at one time",
        (Ruling::Entangled, _) => "it goes together with the cause",
    };
    Some(reason.to_owned())
}

pub(crate) fn next_step(assessment: &Assessment<'_>, suggest: &Suggestions) -> Option<String> {
    let failures: Vec<_> = assessment.history.cells().filter(Cell::has_failed).collect();
    let blind_spot = assessment.coverage.blind_spot().map(|missing| missing.kind);
    Some(match (assessment.causes.first(), &assessment.leads[..]) {
        (Some(details), _) if details.cause.is_inferred() => {
            format!("{} To be sure: r{}", for_cause(assessment, details, suggest), &NAME_THE_BUILD[1..])
        }
        (Some(details), _) => for_cause(assessment, details, suggest),
        (_, [lead, ..]) if !lead.cause.rivals.is_empty() => {
            let [first, second] = [&lead.cause.terms, &lead.cause.rivals].map(|terms| label(assessment, terms));
            format!("Record calls that have one and not the other: {first} apart from {second}, or the reverse.")
        }
        (_, [lead, ..]) if needs_sign_in(&lead.hits) => SIGN_IN.into(),
        (_, [lead, ..]) if lead.may_have_been_offline(assessment.history) => OFFLINE.into(),
        (_, [lead, ..]) if lead.verdict == Verdict::Cutover => {
            "Try the same call on the release before: that will settle it.".into()
        }
        (_, [lead, ..]) if lead.verdict == Verdict::Time || lead.cause.is_standing => {
            let tail = if lead.hits.iter().any(Cell::has_failed) { "tail --failed" } else { "tail" };
            format!("Look at those calls with `{}`.", suggest.reader(tail))
        }
        (_, [lead, ..]) => {
            format!("Keep recording: a few more calls with {} will settle it.", phrase(assessment, &lead.cause.terms[0]))
        }
        _ if assessment.state != ServerState::Steady && needs_sign_in(&failures) => SIGN_IN.into(),
        _ if assessment.is_mostly_bad && reads_as_errors(assessment) => "Read what they say: --capture errors keeps their text.".into(),
        _ if assessment.is_mostly_bad && !failures.is_empty() => {
            "Start from the error. If it once worked, include logs from then: that is the comparison.".into()
        }
        _ if assessment.hides_versions => NAME_THE_BUILD.into(),
        _ if blind_spot == Some(MissingKind::CutShort) => "Raise --max-log-bytes, so that the logs reach further back.".into(),
        _ if blind_spot == Some(MissingKind::TooFewCalls) && !failures.is_empty() => {
            "Keep recording: it takes some 20 calls to say what is usual.".into()
        }
        _ => return None,
    })
}

fn needs_sign_in(failures: &[Cell<'_>]) -> bool {
    let is_refused = |it: &&Cell<'_>| {
        let said = it.ending.message.as_deref().is_some_and(asks_for_sign_in);
        it.ending.class != Some(ErrorClass::SessionLost)
            && (it.ending.http_status == Some(401) || said)
    };
    2 * failures.iter().filter(is_refused).map(|it| it.count).sum::<u64>()
        > failures.iter().map(|it| it.count).sum()
}

fn for_cause(
    assessment: &Assessment<'_>,
    details: &CauseDetails<'_>,
    suggest: &Suggestions,
) -> String {
    let (history, search) = (assessment.history, &assessment.search);
    let is_the_same = |it: &&CauseDetails<'_>| {
        it.verdict == Verdict::Time && it.error.map(|it| it.0) == details.error.map(|it| it.0)
    };
    let times = assessment.causes.iter().filter(is_the_same).count();
    let (cause, who) = (&details.cause, phrase(assessment, &details.cause.terms[0]));
    let argument =
        cause.terms.iter().find(|term| term.axis(search).is_some_and(|it| it.is_argument()));
    let is_cycle = cause.terms.iter().any(|it| matches!(it, Term::Cycle(_)));
    let place = cause.terms.iter().find_map(|term| match term.axis(search)?.kind {
        AxisKind::Place(number) => Some(PLACE_DIMENSIONS[number].advice),
        _ => None,
    });
    let is_upgrade = details.release_before(search).is_some();
    let own =
        place.or(details.drift.map(|_| LEAK)).or(details.symptom().advice.filter(|_| !is_upgrade));
    match details.verdict {
        Verdict::Fleet | Verdict::Cutover => for_build(assessment, details, &who, suggest),
        _ if own.is_some() => own.unwrap_or_default().into(),
        _ if details.is_mostly(ErrorClass::RateLimited) => "Call less often, or raise the quota that the error names.".into(),
        _ if details.is_mostly(ErrorClass::SessionLost) => FindingRule::SessionLost.fix().into(),
        Verdict::Time if details.has_ended() && times > 1 => {
            format!("It has happened {times} times, so expect it again. Find what the server depends on that failed each time.")
        }
        _ if details.has_ended() => {
            "It has ended. To keep it from coming back, find what the server depends on that failed then.".into()
        }
        Verdict::Tenant if needs_sign_in(&details.hits) => format!("Have {who} sign in again: its credential is refused."),
        _ if needs_sign_in(&details.hits) => SIGN_IN.into(),
        Verdict::Tenant if details.is_mostly(ErrorClass::Auth) => format!("Check the credential and the scopes of {who}."),
        Verdict::Tenant => format!("Ask what differs for {who}: a flag, a quota, its data, or a replica that it is pinned to."),
        Verdict::Client => match cause.terms[0].axis(search).zip(details.release_before(search)) {
            Some((axis, old)) => format!("Go back to {}, and report it to the client's owner.", name(axis, old)),
            None => format!("Compare what {who} sends with what the others send: --capture errors keeps the failing calls."),
        },
        Verdict::Data if details.is_mostly(ErrorClass::UnknownTool) => {
            format!("The server does not offer {who}: take that out of the agent's prompt and its list of allowed tools.")
        }
        Verdict::Data if details.is_mostly(ErrorClass::InvalidOutput) => {
            format!("Report {who} to the server's owner: its results break its own schema.")
        }
        Verdict::Data => "Compare a failing call with one that works: --capture errors keeps the failing ones.".into(),
        _ if details.symptom().is_of_starts() && history.data.is_stdio() => packages::as_of_the_last_good_start(cause.timing.last_good),
        _ if is_cycle => "Look for what runs at those times: a scheduled job, a quota, or a token that expires.".into(),
        _ if details.came_with_new_replicas(search) => "Look at what came with the new replicas, such as a setting or a secret.".into(),
        _ if details.is_mostly(ErrorClass::Transport) && !history.data.is_stdio() => {
            "These requests never reached a tool: check the balancer, and each replica behind it.".into()
        }
        _ => match argument {
            Some(term) => format!("Look at what {} depends on, and at what changed there at that time.", phrase(assessment, term)),
            None => "Check what the server depends on, such as its database or its API, and what changed there then.".into(),
        },
    }
}

fn for_build(
    assessment: &Assessment<'_>,
    details: &CauseDetails<'_>,
    who: &str,
    suggest: &Suggestions,
) -> String {
    let (history, search) = (assessment.history, &assessment.search);
    let (cause, first) = (&details.cause, &details.cause.terms[0]);
    if cause.symptom_trait.is_outlived {
        return "Your sessions have gone on without it, so nothing needs doing unless you miss it."
            .into();
    } else if details.has_ended() {
        return format!(
            "It has ended, since {who} no longer runs or no longer does this. Keep it from coming back."
        );
    }
    if let Some(step) = details.blamed_dependencies().and_then(packages::way_back) {
        return step;
    }
    let axis = first.axis(search).filter(|it| it.kind == AxisKind::Release);
    let old = details
        .release_before(search)
        .filter(|_| cause.timing.rollout.is_cutover || history.data.is_stdio());
    let undo = match axis.zip(old) {
        Some((axis, old))
            if old.package.is_some()
                && old.package == axis.values[first.values()[0] as usize].package =>
        {
            return packages::as_of_the_last_good_start(cause.timing.last_good);
        }
        Some((_, old)) if history.data.is_stdio() && old.package.is_some() => {
            let server = history.data.server.as_deref().unwrap_or_default();
            let release = old.package.as_deref().unwrap_or_default();
            format!("Go back to {release} with `{}`", suggest.pin(server, None))
        }
        Some((axis, old)) => match history.data.sources[old.members[0]].version.as_ref() {
            Some(version) if old.package.is_none() && old.text.as_ref() != Some(version) => {
                format!("Go back to {}, which reported version {version}", name(axis, old))
            }
            _ => format!("Go back to {}", name(axis, old)),
        },
        None if history.data.is_stdio() => format!("Stop using {who}"),
        None => format!("Take {who} out of rotation"),
    };
    let tools = details
        .culprits()
        .filter(|_| !details.is_mostly(ErrorClass::InvalidOutput))
        .map(|it| &it.change.name);
    match listed(tools.collect::<std::collections::BTreeSet<_>>(), "and") {
        tools if !tools.is_empty() => {
            format!("{undo}, or change the calls of {tools} to fit its contract.")
        }
        _ if axis.is_none() => format!("{undo}, and look at what differs on it."),
        _ if details
            .hits
            .iter()
            .any(|cell| cell.source.build.as_ref().is_some_and(|it| it.starts_with("git:"))) =>
        {
            format!("{undo}, or look at what has changed in the checkout since.")
        }
        _ => format!("{undo}, and report it to the server's owner."),
    }
}

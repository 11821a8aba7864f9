//! Findings about how sessions start and what their two sides can do.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use mcpblame_record::display::{pluralize, signal_name};
use mcpblame_record::{ErrorClass, Text};

use super::evidence::{errors_of, total};
use super::finding::{Context, Finding};
use super::{FindingRule, Marked};
use crate::dataset::{Lifecycle, Mark, Row, Session, Source, Span};
use crate::evidence::{Sides, Tally, of_break};
use crate::history::History;
use crate::priors::{EMPTY, LEAD};
use crate::ranking::ranked;
use crate::summary::{CallOutcome, Cell};
use crate::wording::telling_line;
use crate::words::{length, listed, part_of, quoted};

const MISSING_CLIENT_CAPABILITY: i64 = -32021;
const KILLED: &str = "That is mostly the system's doing, for want of memory. Look in the system's log, and at how the process grows.";
const OFFERS: [&str; 3] = ["tools", "prompts", "resources"];

pub(super) fn findings(context: &Context<'_>, marked: &Marked<'_>) -> Vec<Finding> {
    let history = context.history;
    let mut findings = crashes(history);
    findings.extend(dropped(history));
    findings.extend(capabilities(history));
    findings.extend(nothing_offered(history));
    findings.extend(changed_clients(history));
    findings.extend(stale_list(marked));
    findings
}

fn lives<'a>(
    history: &History<'a>,
) -> impl Iterator<Item = (&'a Session, &'a Row, &'a Lifecycle)> + Clone {
    let counted = history.data.sessions.iter().filter(|session| session.is_in_period);
    counted.filter_map(|session| {
        Some((session, session.row.as_ref()?, &history.data.lives[session.life?]))
    })
}

fn crashes(history: &History<'_>) -> Vec<Finding> {
    let of_kind = |(rule, answered, what): (FindingRule, bool, &str)| {
        let crashed = lives(history).filter(|(_, row, life)| {
            life.has_crashed()
                && history.data.has_answered(row, life) == answered
                && life.is_bad_exit() == (rule == FindingRule::BadExit)
        });
        let (_, row, life) = crashed.clone().max_by_key(|(_, row, _)| row.time)?;
        let count = crashed.clone().map(|(session, ..)| session.count()).sum();
        let signal = life.exit_code.and_then(signal_name);
        let status = match (life.exit_code, signal) {
            (Some(code), Some(name)) => {
                format!(", the last killed by {name} (signal {})", code - 128)
            }
            (Some(code), None) => format!(", the last with exit code {code}"),
            (None, _) => String::new(),
        };
        // A session's error is that of its first failure, which may have nothing to do with its end.
        let ending = &history.data.endings[row.ending];
        let output = match life.stderr_tail.as_deref().and_then(telling_line) {
            Some(line) => Some(format!("Its stderr said {}", quoted(line))),
            None => ending.message.as_deref().filter(|_| !answered).map(quoted),
        };
        let ages = crashed.map(|(_, row, _)| (row.duration_ms / 1000.0) as i64);
        let age = ages.min().filter(|_| answered).filter(|seconds| *seconds >= 60);
        let age = age
            .map(|seconds| format!(" It had run for {} or more.", length(seconds)))
            .unwrap_or_default();
        // Whatever period was asked for.
        let sessions = history
            .data
            .sessions
            .iter()
            .filter_map(|session| Some((session.row?, &history.data.lives[session.life?])));
        let good = sessions
            .filter(|(row, life)| history.data.has_answered(row, life))
            .filter_map(|(row, _)| Some((row.time.get()?, row.source)));
        let last_good = match good.max_by_key(|it| it.0) {
            Some((time, source)) => {
                let source = &history.data.sources[source];
                let version = source.version.as_ref().map(|it| format!(", as version {it}"));
                let version = source.package().map(|it| format!(", as {it}")).or(version);
                format!(
                    "The last good start was at {}{}.",
                    history.moment(time),
                    version.unwrap_or_default()
                )
            }
            None => "These logs hold no good start.".to_owned(),
        };
        let evidence = output.into_iter().chain((!answered).then_some(last_good));
        let runs = pluralize(count, if answered { "run" } else { "start" });
        let mut finding = rule.finding(count, format!("{runs} {what}{status}.{age}"), evidence);
        if signal == Some("SIGKILL") && rule == FindingRule::Crash {
            finding.fix = KILLED.into();
        }
        Some(finding)
    };
    let kinds = [
        (FindingRule::CrashAtStart, false, "of the server failed before any handshake"),
        (FindingRule::Crash, true, "of the server ended in a crash"),
        (FindingRule::BadExit, true, "of the server ended with an error after the client had left"),
    ];
    kinds.into_iter().filter_map(of_kind).collect()
}

/// Those with a reason. Whether the others are more than usual is for the search to say.
fn dropped(history: &History<'_>) -> Vec<Finding> {
    let reasons = history.summary.all_cells().filter_map(|cell| match cell.outcome {
        CallOutcome::Dropped(kind) if kind.has_reason() && !cell.row.is_baseline => {
            Some((kind.clause(), cell.count))
        }
        _ => None,
    });
    let finding = |(reason, count)| {
        FindingRule::Dropped.finding(
            count,
            format!("{} ended early: {reason}.", pluralize(count, "session")),
            [],
        )
    };
    // One may be chance.
    ranked(reasons).into_iter().filter(|(_, count)| *count > 1).map(finding).collect()
}

fn capabilities(history: &History<'_>) -> Vec<Finding> {
    let failed_as = |class| history.cells().filter(move |it| it.ending.failed_as(class));
    let is_clients = |it: &Cell<'_>| {
        let text = it.ending.message.as_deref().unwrap_or_default().to_lowercase();
        it.request.is_from_server
            || it.ending.code == Some(MISSING_CLIENT_CAPABILITY)
            || text.contains("client")
    };
    let (of_client, of_server): (Vec<_>, Vec<_>) =
        failed_as(ErrorClass::Capability).partition(is_clients);
    let declared = |pick: fn(&Lifecycle) -> &Option<Vec<Text>>, who: &str, calls: &[Cell<'_>]| {
        let life =
            calls.iter().find_map(|cell| history.data.sessions[cell.row.session as usize].life)?;
        let names = pick(&history.data.lives[life]).as_ref()?;
        let names = if names.is_empty() { "no capabilities".to_owned() } else { names.join(", ") };
        Some(format!("The {who} declared {names}."))
    };
    let finding = |rule: FindingRule, calls: &[Cell<'_>], why: &str, declared: Option<String>| {
        let methods = ranked(calls.iter().filter_map(|it| Some((it.request.name()?, it.count))));
        let methods = listed(methods.iter().map(|it| it.0), "and");
        let message = format!("{} of {methods} failed {why}.", pluralize(total(calls), "request"));
        (!calls.is_empty()).then(|| {
            rule.finding(total(calls), message, declared.into_iter().chain(errors_of(calls)))
        })
    };
    let refused: Vec<_> = failed_as(ErrorClass::ProtocolVersion).collect();
    let offered: BTreeSet<_> =
        refused.iter().filter_map(|it| it.source.protocol_version.as_ref()).collect();
    let offered =
        (!offered.is_empty()).then(|| format!("The client offered {}.", listed(offered, "and")));
    let by_server = declared(|it| &it.server_capabilities, "server", &of_server);
    let by_client = declared(|it| &it.client_capabilities, "client", &of_client);
    let found = [
        finding(
            FindingRule::ServerLacksCapability,
            &of_server,
            "as unknown to the server",
            by_server,
        ),
        finding(
            FindingRule::ClientLacksCapability,
            &of_client,
            "for want of a capability of the client",
            by_client,
        ),
        finding(FindingRule::ProtocolMismatch, &refused, "over the protocol version", offered),
    ];
    found.into_iter().flatten().collect()
}

/// Clients then ask for nothing, so no call fails.
fn nothing_offered(history: &History<'_>) -> Option<Finding> {
    let offers = |names: &[Text]| names.iter().any(|name| OFFERS.contains(&name.as_str()));
    let declared = lives(history)
        .filter_map(|(session, _, life)| Some((session, life.server_capabilities.as_ref()?)));
    let empty =
        declared.clone().filter(|(session, names)| !offers(names) && !session.has_counted_call);
    let count = empty.clone().map(|(session, _)| session.count()).sum();
    let (_, names) = empty.last()?;
    let sessions = part_of(count, declared.map(|(session, _)| session.count()).sum(), "session");
    let message = format!(
        "In {sessions} the server declared no tools, prompts or resources, and none was called."
    );
    let evidence = format!(
        "It declared: {}.",
        if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
    );
    Some(FindingRule::ServerLacksCapability.finding(count, message, [evidence]))
}

/// One version of a client fails, or calls nothing, where the one before did well on the same server.
fn changed_clients(history: &History<'_>) -> Vec<Finding> {
    let mut clients = BTreeMap::<_, BTreeMap<&Text, (Span, Vec<&Session>)>>::new();
    for (session, row, _) in lives(history).filter(|(session, ..)| session.is_counted()) {
        let Source { client_name, client_version, contract, version, build, .. } =
            &history.data.sources[row.source];
        if let (Some(name), Some(own), Some(contract)) = (client_name, client_version, contract) {
            let versions = clients.entry((name, contract, version, build)).or_default();
            let (seen, sessions) = versions.entry(own).or_default();
            seen.add(row.time);
            sessions.push(session);
        }
    }
    let is_idle =
        |it: &Session| !it.has_failed() && !it.has_counted_call && it.calls.has_other_call;
    let ways = [
        ("failed", Session::has_failed as fn(&Session) -> bool),
        ("listed the tools and called none", is_idle),
    ];
    let mut findings = Vec::new();
    for ((name, ..), versions) in clients {
        let mut versions = Vec::from_iter(versions);
        versions.sort_by_key(|(_, (seen, _))| seen.first());
        let [.., (old, (_, before)), (new, (seen, after))] = &versions[..] else { continue };
        findings.extend(ways.into_iter().find_map(|(what, is_so)| {
            let each = |it: &&Session| repeat_n((u32::from(is_so(it)), 1), it.count() as usize);
            let [inside, outside] =
                [after, before].map(|side| side.iter().flat_map(each).collect::<Tally>());
            let [now, then] = [&inside, &outside].map(|it| part_of(it.hits, it.calls, "session"));
            let message = format!(
                "The client changed, and the server did not: {now} of {name} {new} {what}, against {then} of {old}."
            );
            let since = seen.first().map(|time| format!("{new} was first seen at {}.", history.moment(time)));
            let evidence = ["Both were shown the same tool list.".to_owned()].into_iter().chain(since);
            let sides = Sides { expected_rate: outside.rate(), inside, outside };
            (of_break(&EMPTY, &sides) >= EMPTY.bar - LEAD / 2.0)
                .then(|| FindingRule::ClientChanged.finding(sides.inside.hits, message, evidence))
        }));
    }
    findings
}

fn stale_list(marked: &Marked<'_>) -> Option<Finding> {
    let (stale, sessions) = (marked.cells(Mark::Stale), total(&marked.cells(Mark::FirstStale)));
    let [calls, sessions] = [pluralize(total(&stale), "call"), pluralize(sessions, "session")];
    let message = format!(
        "The client's tool list is stale: in {sessions} the server said that it had changed, the client did not list again, and {calls} failed."
    );
    (!stale.is_empty())
        .then(|| FindingRule::StaleToolList.finding(total(&stale), message, errors_of(&stale)))
}

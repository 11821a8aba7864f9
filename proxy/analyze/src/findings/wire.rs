//! Findings about requests that never reached a tool, or replies that never reached the client.

use mcpblame_record::display::pluralize;
use mcpblame_record::{ErrorClass, Flag, NoticeKind, Outcome};

use super::evidence::{ToolVersion, by_tool_version, errors_of, notices, quotes, total};
use super::finding::Finding;
use super::marks::LOOP_REFUSALS;
use super::{FindingRule, Marked};
use crate::dataset::{Mark, Role, Span};
use crate::history::History;
use crate::ranking::ranked;
use crate::summary::{CallOutcome, Cell};
use crate::words::part_of;

const AUDIENCE_WORDS: [&str; 5] =
    ["audience", "\"aud\"", "aud claim", "invalid_target", "different resource"];

pub(super) fn findings(history: &History<'_>, marked: &Marked<'_>) -> Vec<Finding> {
    let single = [
        audience(history),
        auth_loop(marked),
        lost_sessions(history, marked),
        proxy_faults(history),
        transport(history),
        noise(history),
        late_progress(history),
        ids(history),
    ];
    single.into_iter().flatten().chain(hangs(history)).chain(still_waiting(history)).collect()
}

fn of_notices<'a>(history: &History<'a>, kind: NoticeKind) -> (u64, Vec<(&'a str, u64)>) {
    let texts: Vec<_> = notices(history, kind).map(|it| (it.message.as_str(), it.count)).collect();
    (texts.iter().map(|it| it.1).sum(), texts)
}

fn audience(history: &History<'_>) -> Option<Finding> {
    let names_audience = |it: &Cell<'_>| {
        let text = it.ending.message.as_deref().unwrap_or_default().to_lowercase();
        let is_about_tokens = it.ending.class == Some(ErrorClass::Auth) || text.contains("token");
        it.has_failed() && is_about_tokens && AUDIENCE_WORDS.iter().any(|word| text.contains(word))
    };
    let refused: Vec<_> = history.cells().filter(names_audience).collect();
    let (mismatches, texts) = of_notices(history, NoticeKind::OauthResourceMismatch);
    let message = match total(&refused) {
        0 => "The server's OAuth resource is not the URL that the client dialled.".to_owned(),
        count => {
            format!(
                "{} had a token that was issued for another server.",
                pluralize(count, "request")
            )
        }
    };
    // Both URLs must show, so these are not cut.
    let evidence =
        ranked(texts).into_iter().map(|(text, _)| text.to_owned()).chain(errors_of(&refused));
    let count = mismatches + total(&refused);
    (count > 0).then(|| FindingRule::WrongAudience.finding(count, message, evidence))
}

fn auth_loop(marked: &Marked<'_>) -> Option<Finding> {
    let (looping, longest) = (marked.cells(Mark::AuthLoop), marked.longest_auth_loop);
    let message = format!(
        "{} were refused over and over, up to {longest} in a row with no success between.",
        pluralize(total(&looping), "request")
    );
    // A summarised day has the longest of all its loops, also of those whose errors are expected.
    (longest >= LOOP_REFUSALS && looping.iter().any(|cell| cell.row.failed))
        .then(|| FindingRule::AuthLoop.finding(total(&looping), message, errors_of(&looping)))
}

fn lost_sessions(history: &History<'_>, marked: &Marked<'_>) -> Option<Finding> {
    let lost: Vec<_> =
        history.cells().filter(|it| it.ending.failed_as(ErrorClass::SessionLost)).collect();
    if lost.is_empty() {
        return None;
    }
    let sessions = total(&marked.cells(Mark::FirstLost)).max(1);
    let afterwards = match total(&marked.cells(Mark::Renewed)) {
        0 => "The client did not start a new one".to_owned(),
        renewed => format!(
            "The client started a new one for {}",
            part_of(renewed, sessions, "lost session")
        ),
    };
    let message = format!(
        "The server lost {}, which failed {}. {afterwards}.",
        pluralize(sessions, "session"),
        pluralize(total(&lost), "request")
    );
    Some(FindingRule::SessionLost.finding(total(&lost), message, errors_of(&lost)))
}

fn proxy_faults(history: &History<'_>) -> Option<Finding> {
    let faults: Vec<_> = history.cells().filter(|it| it.ending.has(Flag::ProxyFault)).collect();
    let count = total(&faults);
    let message =
        format!("{} failed in mcpblame, and not in the server.", pluralize(count, "request"));
    (count > 0).then(|| FindingRule::ProxyFault.finding(count, message, errors_of(&faults)))
}

fn transport(history: &History<'_>) -> Option<Finding> {
    let is_fault = |it: &Cell<'_>| {
        let is_unreached = it.ending.failed_as(ErrorClass::Timeout)
            && it.ending.outcome == Some(Outcome::TransportError);
        let is_crash = it.source.is_stdio && it.ending.outcome == Some(Outcome::Unanswered);
        (it.ending.failed_as(ErrorClass::Transport) || is_unreached)
            && it.row.role != Role::Session
            && !is_crash
            && !it.ending.has(Flag::ProxyFault)
    };
    let faults: Vec<_> = history.cells().filter(is_fault).collect();
    let is_grave = |status: Option<i64>| status.is_some_and(|it| it >= 500 || it == 421);
    let others = notices(history, NoticeKind::HttpError).filter(|it| is_grave(it.http_status));
    let others = others
        .chain(notices(history, NoticeKind::Refused))
        .map(|it| (it.message.as_str(), it.count));
    let count = total(&faults) + others.clone().map(|it| it.1).sum::<u64>();
    let texts =
        faults.iter().filter_map(|cell| Some((cell.ending.message.as_deref()?, cell.count)));
    let message =
        format!("{} failed on the way to or from the server.", pluralize(count, "request"));
    let mut finding =
        FindingRule::TransportFault.finding(count, message, quotes(texts.chain(others)));
    if 2 * of_notices(history, NoticeKind::Refused).0 > count {
        finding.fix =
            "mcpblame itself turned most of them away. Raise the limit that its message names."
                .into();
    }
    (count > 0).then_some(finding)
}

/// A client that gives up early makes no failure. It is still telling if most calls end that way.
fn hangs(history: &History<'_>) -> Vec<Finding> {
    let gave_up = |it: &Cell<'_>| {
        it.ending.got_no_reply()
            && (!it.ending.failed || it.ending.class == Some(ErrorClass::Timeout))
            && !it.ending.has(Flag::Shutdown)
            && !it.ending.is_pending()
    };
    let asked = history.cells().filter(|cell| {
        cell.row.role != Role::Session && (cell.request.is_work || cell.has_failed())
    });
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<Cell<'_>>)| {
        let unanswered: Vec<_> = calls.iter().copied().filter(gave_up).collect();
        let (count, early) = (
            total(&unanswered),
            unanswered.iter().filter(|it| !it.ending.failed).map(|it| it.count).sum::<u64>(),
        );
        let message = format!(
            "The client gave up on {} of {tool_version}.",
            part_of(count, total(&calls), "call")
        );
        let uncounted = (early > 0)
            .then(|| format!("{early} ended before --timeout-after, and are in no failure rate."));
        let is_telling = count > early || (early >= 3 && 4 * early >= total(&calls));
        is_telling.then(|| {
            tool_version.mark(FindingRule::Hang.finding(
                count,
                message,
                uncounted.into_iter().chain(errors_of(&unanswered)),
            ))
        })
    };
    by_tool_version(asked).into_iter().filter_map(finding).collect()
}

fn still_waiting(history: &History<'_>) -> Vec<Finding> {
    let is_overdue = |it: &Cell<'_>| it.ending.is_pending() && it.outcome == CallOutcome::Hang;
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<Cell<'_>>)| {
        let message = format!(
            "There is no reply yet to {} of {tool_version}.",
            pluralize(total(&calls), "call")
        );
        let since = Span::covering(calls.iter().map(|it| it.seen)).first().map(|time| {
            format!(
                "The first began at {}. It is still in flight, or its proxy was killed.",
                history.moment(time)
            )
        });
        tool_version.mark(FindingRule::Hang.finding(total(&calls), message, since))
    };
    by_tool_version(history.cells().filter(is_overdue)).into_iter().map(finding).collect()
}

fn noise(history: &History<'_>) -> Option<Finding> {
    let (count, texts) = of_notices(history, NoticeKind::StdoutNoise);
    let message =
        format!("The server's stdout had {} that a client cannot parse.", pluralize(count, "line"));
    (count > 0).then(|| FindingRule::StdoutNoise.finding(count, message, quotes(texts)))
}

fn late_progress(history: &History<'_>) -> Option<Finding> {
    let (count, _) = of_notices(history, NoticeKind::LateProgress);
    let message = format!("{} of progress came after the reply.", pluralize(count, "notification"));
    (count > 0).then(|| FindingRule::LateProgress.finding(count, message, []))
}

fn ids(history: &History<'_>) -> Option<Finding> {
    let altered: u64 =
        history.cells().filter(|it| it.ending.has(Flag::IdMismatch)).map(|it| it.count).sum();
    let (unmatched, texts) = of_notices(history, NoticeKind::UnmatchedReply);
    let evidence = (altered > 0)
        .then(|| format!("{altered} had the id in another form, as `7.0` or `\"7\"` for `7`."));
    let message = format!("Replies with an id that no request had: {}.", altered + unmatched);
    (altered + unmatched > 0).then(|| {
        FindingRule::IdMismatch.finding(
            altered + unmatched,
            message,
            evidence.into_iter().chain(quotes(texts)),
        )
    })
}

//! Finds the sessions that ended wrongly, though no call need have failed.

use foldhash::{HashMap, HashSet};
use mcpblame_record::micros::SECOND;
use mcpblame_record::{EndReason, Flag, NoticeKind, Outcome};

use crate::dataset::{Dataset, Row, Session};
use crate::summary::DropKind;

/// A client that rejects a message disconnects within this time.
const REACTION: i64 = 5 * SECOND;
/// A client that has lost its connection makes a new one at once, or else at its next call.
const AT_ONCE: i64 = 10 * SECOND;
const NEXT_CALL: i64 = 300 * SECOND;
/// Fewer sessions in a row may be a user who restarts the client.
const MIN_RECONNECTS: usize = 4;
const MIN_IDLE_RECONNECTS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Requests {
    /// The row of a handshake that came about, and whether any other request followed.
    handshake: Option<Row>,
    has_gone_on: bool,
    has_worked: bool,
    /// When the last request began.
    last: Option<i64>,
}

/// A session that its client ended, with times in microseconds.
struct Ended {
    session: usize,
    row: Row,
    start: i64,
    end: i64,
}

pub(super) fn of_sessions(data: &Dataset) -> Vec<Option<DropKind>> {
    let so_far = |&Session { has_summarised_work: has_worked, .. }: &Session| Requests {
        has_worked,
        has_gone_on: has_worked,
        ..Requests::default()
    };
    let mut requests: Vec<_> = data.sessions.iter().map(so_far).collect();
    for row in data.rows.iter().filter(|row| !row.is_session()) {
        let (own, request) = (&mut requests[row.session as usize], &data.requests[row.request]);
        let is_ok = data.endings[row.ending].outcome == Some(Outcome::Ok);
        match request.is("initialize") {
            true => own.handshake = is_ok.then_some(*row),
            false => own.has_gone_on |= !request.is("server/discover"),
        }
        own.has_worked |= request.is_work;
        own.last = row.time.micros();
    }
    let mut drops = after_handshakes(data, &requests);
    let (mut late_progress, is_shared) = (HashMap::default(), data.is_shared());
    for notice in data.notices.iter().filter(|notice| notice.kind == NoticeKind::LateProgress) {
        if let Some((session, time)) =
            data.session_numbers.get(&notice.session).zip(notice.time.micros())
        {
            let first = late_progress.entry(*session as usize).or_insert(time);
            *first = time.min(*first);
        }
    }
    for own in ended_by_caller(data) {
        let is_idle_after = |last: &Ended, next: &Ended| {
            let are_idle = [last, next].iter().all(|it| !requests[it.session].has_worked);
            are_idle && next.start - last.end < NEXT_CALL
        };
        for ended in
            own.chunk_by(is_idle_after).filter(|run| run.len() >= MIN_IDLE_RECONNECTS).flatten()
        {
            drops[ended.session].get_or_insert(DropKind::IdleReconnect);
        }
        let follows = |last: &Ended, next: &Ended| {
            let is_same_task = data.sessions[last.session].run == data.sessions[next.session].run;
            (-SECOND..AT_ONCE).contains(&(next.start - last.end)) && is_same_task
        };
        // On a shared server, a busy worker's sessions follow one another just so. They are left out
        // this early, or they would crowd the real drops out of a day's sample.
        for run in own.chunk_by(follows).filter(|run| run.len() >= MIN_RECONNECTS && !is_shared) {
            let mut releases = HashSet::default();
            for ended in run {
                let source = &data.sources[ended.row.source];
                let is_first =
                    releases.insert((&source.build, &source.version, &source.client_version));
                drops[ended.session].get_or_insert(if is_first {
                    DropKind::Reconnects
                } else {
                    DropKind::Reconnected
                });
            }
        }
        for (at, ended) in own.iter().enumerate() {
            let is_logged = end_reason(data, ended.session) == Some(EndReason::Dropped);
            let came_back = own.get(at + 1).is_some_and(|next| next.start - ended.end < NEXT_CALL);
            // A client that rejects the message does so the first time, and sends no further
            // request.
            let is_reason = |time: &i64| {
                ended.end - time < REACTION && requests[ended.session].last <= Some(*time)
            };
            if late_progress.get(&ended.session).is_some_and(is_reason) && (is_logged || came_back)
            {
                drops[ended.session] = Some(DropKind::LateProgress);
            } else if is_logged {
                drops[ended.session] = Some(DropKind::Logged);
            } else if at > 0
                && drops[own[at - 1].session] == Some(DropKind::LateProgress)
                && ended.start - own[at - 1].end < NEXT_CALL
            {
                drops[ended.session] = Some(DropKind::Aftermath);
            }
        }
    }
    drops
}

fn end_reason(data: &Dataset, session: usize) -> Option<EndReason> {
    data.lives[data.sessions[session].life?].end_reason
}

fn after_handshakes(data: &Dataset, requests: &[Requests]) -> Vec<Option<DropKind>> {
    let other_revision = |row: &Row| {
        let source = &data.sources[row.source];
        let terms = (&source.client_name, &source.client_version, &source.protocol_version);
        data.endings[row.ending].has(Flag::OtherRevision).then_some(terms)
    };
    let gone_on = requests.iter().filter(|it| it.has_gone_on);
    let accepted: HashSet<_> =
        gone_on.filter_map(|it| other_revision(it.handshake.as_ref()?)).collect();
    let last = data.rows.last().and_then(|row| row.time.micros());
    let kind =
        |(number, own): (usize, &Requests)| {
            let (session, handshake) = (&data.sessions[number], own.handshake?);
            let source = &data.sources[handshake.source];
            // A stateless client's next request may go to another replica.
            let is_whole = !data.lives[session.life?].is_derived;
            // Over HTTP a client leaves without a word. An import does not show a tool list.
            let has_left = session.has_ended()
                || (!source.is_stdio && own.last.map(|it| it + NEXT_CALL) < last);
            let is_refused = other_revision(&handshake).is_some_and(|it| !accepted.contains(&it));
            (has_left && !own.has_gone_on && is_whole && !source.is_imported).then_some(
                if is_refused { DropKind::RefusedRevision } else { DropKind::AfterHandshake },
            )
        };
    requests.iter().enumerate().map(kind).collect()
}

/// For each client on each instance, in the order of their starts.
fn ended_by_caller(data: &Dataset) -> impl Iterator<Item = Vec<Ended>> {
    let mut callers = HashMap::<_, Vec<_>>::default();
    for (session, own) in data.sessions.iter().enumerate() {
        let by_client = [EndReason::ClientClosed, EndReason::Deleted, EndReason::Dropped];
        let is_by_client = end_reason(data, session).is_some_and(|it| by_client.contains(&it));
        let Some(row) = own.row.filter(|_| is_by_client) else { continue };
        let (source, Some(start)) = (&data.sources[row.source], row.time.micros()) else {
            continue;
        };
        let end = start + row.duration_micros();
        let caller = (&source.instance, row.tenant, &source.client_name);
        callers.entry(caller).or_default().push(Ended { session, row, start, end });
    }
    callers.into_values().map(|mut own| {
        own.sort_by_key(|ended| ended.start);
        own
    })
}

//! Plays one connection to the observer, as the messages that it must have had.

use std::sync::Arc;
use std::time::Duration;

use mcpblame_observe::{ChildExit, Config, Input, Masked, Observer, Peer, Sink};
use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Event, Moment, NoticeKind, Timestamp, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::log::{Answer, Call, Connection};
use super::transcript::{ToolUse, Transcript};

pub(super) const CLIENT: &str = "claude-code";

/// The log does not have them, or has them as the client changed them for its model.
const NEVER_KNOWN: &[&str] = &[
    "request_id",
    "request_bytes",
    "response_bytes",
    "result_shape",
    "ignored_arguments",
    "client_capabilities",
    "server_capabilities",
    "exit_code",
];
/// Without its arguments, any call would also be flagged as a repeat of the one before.
const FROM_TRANSCRIPT: &[&str] = &["args_present", "arg_types", "result_items", "flags"];

struct Collector(Arc<Mutex<Vec<Masked>>>);

impl Sink for Collector {
    fn record(&mut self, record: Masked) {
        self.0.lock().push(record);
    }
}

fn result(id: usize, answer: &Answer, content: Option<&str>) -> String {
    let text = |text: &str| format!(r#"[{{"type":"text","text":{text}}}]"#);
    let content = match (&answer.error, content.map(|it| (it, Json::whole(it.as_bytes()).kind()))) {
        (Some(error), _) => text(&Value::from(&**error).to_string()),
        (None, Some((blocks, JsonType::Array))) => blocks.into(),
        (None, Some((string, JsonType::String))) => text(string),
        (None, _) => text("\"unknown\""),
    };
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{"isError":{},"content":{content}}}}}"#,
        answer.error.is_some()
    )
}

fn handshake(connection: &Connection, transcript: &Transcript) -> Vec<(Timestamp, Peer, String)> {
    let greeting: Value = serde_json::from_str(&connection.greeting).unwrap_or_default();
    let revision = &greeting["negotiatedProtocolVersion"];
    let client = json!({"name": CLIENT, "version": transcript.client_version});
    let params = json!({"protocolVersion": revision, "clientInfo": client});
    let request = json!({"jsonrpc": "2.0", "id": "i", "method": "initialize", "params": params});
    let reply = connection.handshake.iter().map(|answer| {
        let reply = match &answer.error {
            Some(error) => json!({"jsonrpc": "2.0", "id": "i", "error": {"message": error}}),
            None => {
                let result = json!({"protocolVersion": revision, "serverInfo": greeting["serverVersion"], "capabilities": {"tools": {}}});
                json!({"jsonrpc": "2.0", "id": "i", "result": result})
            }
        };
        (answer.time, Peer::Server, reply.to_string())
    });
    let request = connection
        .handshake
        .is_some()
        .then(|| (connection.start, Peer::Client, request.to_string()));
    request.into_iter().chain(reply).collect()
}

/// For each call, its use in the transcript.
fn uses_of<'t>(
    calls: &[Call],
    server: &str,
    transcript: &'t Transcript,
) -> Vec<Option<&'t ToolUse>> {
    let mut unused: Vec<_> = transcript.uses.iter().collect();
    let take = |call: &Call| {
        let at = unused.iter().position(|it| it.is_of(server, &call.tool, call.start))?;
        Some(unused.remove(at))
    };
    calls.iter().map(take).collect()
}

/// For each call, its answer. Of the calls that wait, it goes to the one whose result in the
/// transcript fits it best, and else to the oldest.
fn answers_of<'c>(calls: &'c [Call], uses: &[Option<&ToolUse>]) -> Vec<Option<&'c Answer>> {
    let mut logged: Vec<_> =
        calls.iter().filter_map(|it| Some((&it.tool, it.answer.as_ref()?))).collect();
    logged.sort_by_key(|it| it.1.time);
    let (mut answers, mut waiting, mut begun) = (vec![None; calls.len()], Vec::new(), 0);
    for (tool, answer) in logged {
        let is_waited_for = |waiting: &[usize]| waiting.iter().any(|it| calls[*it].tool == *tool);
        // A clock that was set back can put an answer before its call.
        while calls
            .get(begun)
            .is_some_and(|call| call.start <= answer.time || !is_waited_for(&waiting))
        {
            waiting.push(begun);
            begun += 1;
        }
        let fit = |call: usize| uses[call].map_or(1, |it| it.fit(answer.error.as_deref()));
        let own = waiting.iter().enumerate().filter(|it| calls[*it.1].tool == *tool);
        if let Some((at, _)) = own.rev().max_by_key(|it| fit(*it.1)) {
            answers[waiting.remove(at)] = Some(answer);
        }
    }
    answers
}

/// A log that has grown gives the same records, and then more.
pub(super) fn records(
    connection: &Connection,
    (server, transcript): (&str, &Transcript),
    config: Config,
) -> Vec<Masked> {
    let uses = uses_of(&connection.calls, server, transcript);
    let answers = answers_of(&connection.calls, &uses);
    let mut messages = handshake(connection, transcript);
    for (id, (call, own)) in connection.calls.iter().zip(&uses).enumerate() {
        let (tool, arguments) = (Value::from(&*call.tool), own.map_or("{}", |it| &it.arguments));
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":{tool},"arguments":{arguments},"_meta":{{"progressToken":{id}}}}}}}"#
        );
        messages.push((call.start, Peer::Client, request));
        let content = own.and_then(|it| it.content.as_deref());
        messages.extend(
            answers[id].map(|answer| (answer.time, Peer::Server, result(id, answer, content))),
        );
    }
    for &time in &connection.late_progress {
        let token = answers.iter().rposition(|it| it.is_some_and(|answer| answer.time <= time));
        let params = json!({"progressToken": token});
        let progress =
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        messages.push((time, Peer::Server, progress.to_string()));
    }
    messages.sort_by_key(|it| it.0);

    let records = Arc::new(Mutex::new(Vec::new()));
    let config = Config { lacks_arguments: uses.iter().any(Option::is_none), ..config };
    let mut observer = Observer::new(config, Box::new(Collector(records.clone())));
    let at = |wall: Timestamp| Moment {
        wall,
        steady: Duration::from_micros((wall.micros() - connection.start.micros()).max(0) as u64),
    };
    observer.handle(at(connection.start), Input::Started, &[]);
    for (time, from, message) in messages {
        observer.handle(at(time), Input::Bytes(from), (message + "\n").as_bytes());
    }
    let has_failed = connection.handshake.as_ref().is_some_and(|it| it.error.is_some());
    let end = at(connection.last_line);
    if connection.has_ended {
        let has_died =
            has_failed && connection.transport == Transport::Stdio && !connection.stderr.is_empty();
        let leaving = if has_died {
            (Input::Stderr, &*connection.stderr)
        } else {
            (Input::Closed(Peer::Client), "")
        };
        observer.handle(end, leaving.0, leaving.1.as_bytes());
        observer.handle(end, Input::Exited(ChildExit::Code(has_died.into())), &[]);
        observer.finish(end);
    }

    let records = std::mem::take(&mut *records.lock()).into_iter();
    let is_traffic = |it: &Masked| {
        matches!(it.event(), Some(Event::Call | Event::SessionStart | Event::Session))
            || it.kind == NoticeKind::LateProgress.field()
    };
    let imported = |record: Masked| {
        let number = record.request_id.as_ref().and_then(|it| it.parse::<usize>().ok());
        let own = number.map(|it| uses[it]);
        let unknown = if own.is_some_and(|it| it.is_none()) { FROM_TRANSCRIPT } else { &[] };
        let record = if connection.was_dropped { record.into_dropped() } else { record };
        record.into_imported(CLIENT, connection.transport, &[NEVER_KNOWN, unknown].concat())
    };
    records.filter(is_traffic).map(imported).collect()
}

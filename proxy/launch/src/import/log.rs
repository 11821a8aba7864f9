//! One of Claude Code's logs of a server. Its format is not documented: each line holds a sentence.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use mcpblame_record::json::Json;
use mcpblame_record::{Timestamp, Transport};
use mcpblame_store::files::read_text;

const MAX_BYTES: u64 = 1 << 30;
/// How the sentences begin that tell of no call and no start.
const ASIDES: &[&str] = &[
    "Cleared connection cache",
    "Closing transport",
    "Connection error",
    "Environment:",
    "HTTP transport",
    "MCP server process",
    "No token data",
    "Node version:",
    "Parsed URL",
    "SIGINT",
    "SIGTERM",
    "Testing basic HTTP",
    "Using loopback",
    "remembered as a legacy peer",
    "version negotiation probe",
];

pub(super) struct Answer {
    pub(super) time: Timestamp,
    pub(super) error: Option<String>,
}

pub(super) struct Call {
    pub(super) tool: String,
    pub(super) start: Timestamp,
    /// `/clear` begins another conversation on the same connection.
    pub(super) conversation: String,
    /// The log has no ids. Of calls that overlap, this may be the answer to another of the same tool.
    pub(super) answer: Option<Answer>,
}

pub(super) struct Connection {
    /// The id that its first transcript is named by.
    pub(super) conversation: String,
    pub(super) transport: Transport,
    pub(super) start: Timestamp,
    pub(super) handshake: Option<Answer>,
    /// The JSON in which the log gives the server's name and version.
    pub(super) greeting: String,
    pub(super) calls: Vec<Call>,
    pub(super) stderr: String,
    pub(super) last_line: Timestamp,
    /// Otherwise the client may still be writing this log.
    pub(super) has_ended: bool,
    /// It ended, and the client had not meant it to.
    pub(super) was_dropped: bool,
    /// When the client was sent progress for a call that had its answer.
    pub(super) late_progress: Vec<Timestamp>,
}

/// Also gives how many lines were not understood.
pub(super) fn read(path: &Path) -> io::Result<(Vec<Connection>, u64)> {
    let (mut connections, mut unknown) = (Vec::new(), 0);
    for line in read_text(File::open(path)?, MAX_BYTES)?.lines().filter(|it| !it.trim().is_empty())
    {
        unknown += u64::from(add_line(&mut connections, line).is_none());
    }
    Ok((connections, unknown))
}

fn add_line(connections: &mut Vec<Connection>, line: &str) -> Option<()> {
    // The last line may be torn, and the scanner would read as much as there is.
    let line = Json::whole(line.as_bytes()).raw().ends_with(b"}").then_some(line)?;
    let fields = Json::whole(line.as_bytes()).pick(["timestamp", "sessionId", "debug", "error"]);
    let [time, conversation, debug, error] = fields.map(|it| it.and_then(Json::as_str));
    let time = Timestamp::parse(&time?)?;
    let sentence = debug.as_deref().or(error.as_deref())?;
    let (conversation, last) = (conversation.unwrap_or_default(), connections.last());
    let is_start = ["Starting connection", "Initializing HTTP transport"]
        .iter()
        .any(|it| sentence.starts_with(it));
    // A call may come with no start before it, if the log has lost its beginning.
    let has_no_place =
        sentence.starts_with("Calling MCP tool") && last.is_none_or(|it| it.has_ended);
    if has_no_place || (is_start && last.is_none_or(|it| it.handshake.is_some() || it.has_ended)) {
        connections.last_mut().into_iter().for_each(|it| it.has_ended = true);
        connections.push(Connection {
            conversation: conversation.clone().into(),
            transport: if sentence.contains("HTTP") { Transport::Http } else { Transport::Stdio },
            start: time,
            handshake: None,
            greeting: String::new(),
            calls: Vec::new(),
            stderr: String::new(),
            last_line: time,
            has_ended: false,
            was_dropped: false,
            late_progress: Vec::new(),
        });
    }
    let add = |it: &mut Connection| it.add(time, &conversation, sentence, debug.is_none());
    let is_known = connections.last_mut().and_then(add).is_some();
    (is_known || is_start || ASIDES.iter().any(|it| sentence.starts_with(it))).then_some(())
}

impl Connection {
    pub(super) fn conversations(&self) -> BTreeSet<&str> {
        self.calls.iter().map(|it| &*it.conversation).chain([&*self.conversation]).collect()
    }

    fn add(
        &mut self,
        time: Timestamp,
        conversation: &str,
        sentence: &str,
        is_error: bool,
    ) -> Option<()> {
        let after = |start: &str| sentence.strip_prefix(start);
        let first_words = sentence.split(':').next().unwrap_or_default();
        if !self.has_ended {
            self.last_line = time.max(self.last_line);
        }
        if let Some(rest) = after("Successfully connected (transport: ") {
            self.transport = Transport::parse(rest.split(')').next()?).unwrap_or(Transport::Http);
            self.handshake = Some(Answer { time, error: None });
        } else if let Some(json) = after("Connection established with capabilities: ") {
            self.greeting = json.into();
            self.handshake.get_or_insert(Answer { time, error: None });
        } else if let Some(tool) = after("Calling MCP tool: ") {
            let conversation = conversation.into();
            self.calls.push(Call { tool: tool.into(), start: time, conversation, answer: None });
        } else if let Some((tool, rest)) = after("Tool '").and_then(|it| it.split_once("' ")) {
            let error = match rest.split(' ').next()? {
                "completed" => None,
                "failed" => Some(rest.split_once(": ").map_or("", |it| it.1).into()),
                "still" => return Some(()),
                _ => return None,
            };
            let call = self.calls.iter_mut().find(|it| it.tool == tool && it.answer.is_none())?;
            call.answer = Some(Answer { time, error });
        } else if let Some(text) =
            after("Server stderr: ").or(after("stderr of the stdio server before restarting it: "))
        {
            self.stderr.extend([text, "\n"]);
        } else if first_words.trim_start_matches("HTTP ").starts_with("Connection failed") {
            let error = Some(sentence.split_once(": ").map_or(sentence, |it| it.1).into());
            self.handshake.get_or_insert(Answer { time, error });
            self.has_ended = true;
        } else if sentence.contains("progress notification for an unknown token") {
            // The client may write that it dropped the connection before it writes why.
            self.late_progress.push(time.min(self.last_line));
        } else if first_words.contains("connection dropped after") {
            (self.has_ended, self.was_dropped) = (true, self.was_dropped || !self.has_ended);
        } else if ["connection closed after", "Connection abandoned", "Sending SIGINT"]
            .iter()
            .any(|it| first_words.contains(it))
        {
            self.has_ended = true;
        } else {
            // An error is written twice, and the first time with nothing before it.
            return (is_error
                && (self.has_ended || self.calls.iter().any(|it| it.answer.is_none())))
            .then_some(());
        }
        Some(())
    }
}

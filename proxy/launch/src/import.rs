//! Records from Claude Code's own logs, for the time before `wrap` and for servers that it cannot wrap.
//!
//! `log` reads what happened, `transcript` adds each call's arguments and result, and `replay` plays
//! that to the observer, which judges and masks it like any traffic.

mod log;
mod past_calls;
mod replay;
mod transcript;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use mcpblame_observe::{Config, Masked};
use mcpblame_record::{Event, Record, Text, Timestamp};
use mcpblame_store::{Problem, derived_name, entries};
use serde::Serialize;

use crate::clients::Machine;
use log::Connection;
pub use past_calls::{PastCall, past_calls};
use replay::CLIENT;
use transcript::{SAME_MOMENT_MICROS, Transcripts, plain};

const FOLDER_PREFIX: &str = "mcp-logs-";

/// Where Claude Code keeps its logs of servers.
pub fn default_folder() -> PathBuf {
    let [logs, _] = Machine::this().claude_code_logs();
    logs
}

type Place = ([Option<Text>; 3], Option<Timestamp>);

/// Not its id, which is another once the client has deleted the transcript.
fn place_of(record: &Record) -> Place {
    ([&record.session_id, &record.event, &record.tool].map(Clone::clone), record.ts)
}

/// What the log folder holds already.
#[derive(Default)]
pub struct Known {
    names: BTreeMap<String, String>,
    imported: HashSet<Place>,
    /// When we saw each server start, and when we saw each tool called.
    starts: BTreeSet<(String, Timestamp)>,
    calls: BTreeSet<(String, Timestamp)>,
}

impl Known {
    /// The name of a folder has lost the key's dots, spaces and underscores.
    /// Those of a call or a session that `add` looks at.
    pub const FIELDS: &[&str] =
        &["event", "server", "session_id", "tool", "client_name", "imported_from"];

    pub fn add_name(&mut self, server: &str) {
        self.names.entry(plain(server)).or_insert_with(|| server.into());
    }

    pub fn add(&mut self, record: &Record) {
        let Some((server, ts)) = record.server.as_ref().zip(record.ts) else { return };
        self.add_name(server);
        match (record.event(), &record.tool) {
            _ if record.imported_from.is_some() => _ = self.imported.insert(place_of(record)),
            _ if record.client_name.as_ref().is_some_and(|it| it != CLIENT) => {}
            (Some(Event::SessionStart | Event::Session), _) => {
                _ = self.starts.insert((plain(server), ts))
            }
            (Some(Event::Call), Some(tool)) => _ = self.calls.insert((tool.to_string(), ts)),
            _ => {}
        }
    }

    /// Calls are compared too, because a wrapper may have another name for the server.
    fn has_recorded(&self, server: &str, connection: &Connection) -> bool {
        let has = |all: &BTreeSet<(String, Timestamp)>,
                   name: &str,
                   from: Timestamp,
                   to: Timestamp| {
            let [from, to] =
                [from.plus_micros(-SAME_MOMENT_MICROS), to.plus_micros(SAME_MOMENT_MICROS)];
            all.range((name.to_owned(), from)..=(name.to_owned(), to.max(from))).next().is_some()
        };
        let ready = connection.handshake.as_ref().map_or(connection.start, |it| it.time);
        has(&self.starts, &plain(server), connection.start, ready)
            || connection
                .calls
                .iter()
                .any(|call| has(&self.calls, &call.tool, call.start, call.start))
    }
}

#[derive(Default, Serialize)]
pub struct Imported {
    pub files: u64,
    pub servers: Vec<String>,
    pub sessions: u64,
    pub calls: u64,
    /// Sessions that were imported before, or that mcpblame itself recorded.
    pub known_sessions: u64,
    /// Their arguments and results are not known.
    pub calls_without_transcript: u64,
    pub unknown_lines: u64,
    pub problems: Vec<Problem>,
    /// The new ones, by server.
    #[serde(skip)]
    pub records: BTreeMap<String, Vec<Masked>>,
}

/// Each log in or under `folder`, with its server.
fn logs_in(folder: &Path, depth: u8) -> Vec<(String, PathBuf)> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let inside = entries(folder).into_iter();
    match name.strip_prefix(FOLDER_PREFIX) {
        Some(server) => inside.filter(|it| it.is_file()).map(|it| (server.into(), it)).collect(),
        None if depth == 0 => Vec::new(),
        None => inside.flat_map(|it| logs_in(&it, depth - 1)).collect(),
    }
}

/// `config` gives the observer's settings for a server's name and a nonce.
pub fn claude_code(
    folder: &Path,
    known: &Known,
    config: impl Fn(&str, &str) -> Config,
) -> Imported {
    let [_, transcripts] = Machine::this().claude_code_logs();
    let (mut imported, mut transcripts) = (Imported::default(), Transcripts::new(&transcripts));
    let mut connections = Vec::new();
    for (server, path) in logs_in(folder, 3) {
        match log::read(&path) {
            Ok((own, unknown_lines)) => {
                (imported.files, imported.unknown_lines) =
                    (imported.files + 1, imported.unknown_lines + unknown_lines);
                connections.extend(own.into_iter().map(|it| (server.clone(), it)));
            }
            Err(error) => {
                let (file, cause) = (path.display().to_string(), error.to_string());
                imported.problems.push(Problem { file, line: None, cause });
            }
        }
    }
    // One transcript serves all the servers of its conversation.
    connections.sort_by(|a, b| (&a.1.conversation, a.1.start).cmp(&(&b.1.conversation, b.1.start)));
    let mut nonces = HashSet::new();
    for (spelt, connection) in connections {
        let server = known.names.get(&plain(&spelt)).unwrap_or(&spelt);
        // The same log gives the same ids, wherever it has been copied to.
        let nonce =
            derived_name(&format!("{spelt} {} {}", connection.conversation, connection.start));
        if known.has_recorded(server, &connection) || !nonces.insert(nonce.clone()) {
            imported.known_sessions += 1;
            continue;
        }
        let transcript = transcripts.load(&connection.conversations());
        let mut records =
            replay::records(&connection, (&spelt, transcript), config(server, &nonce[..16]));
        records.retain(|it| !known.imported.contains(&place_of(it)));
        if records.is_empty() {
            imported.known_sessions += 1;
            continue;
        }
        imported.sessions += 1;
        for call in
            records.iter().filter(|record| record.event() == Some(Event::Call) && record.is_work())
        {
            imported.calls += 1;
            imported.calls_without_transcript += u64::from(call.args_present.is_none());
        }
        imported.records.entry(server.clone()).or_default().extend(records);
    }
    imported.servers = imported.records.keys().cloned().collect();
    imported
}

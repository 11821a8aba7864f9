//! A server's calls with their values, from the transcripts of Claude Code and Codex. They are read
//! where they lie, for `try`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use mcpblame_record::Timestamp;
use mcpblame_store::entries;
use serde_json::Value;

use super::transcript::Transcript;
use crate::clients::Machine;
use crate::references::Named;

/// Of each client, the latest.
const MAX_FILES: usize = 300;

pub struct PastCall {
    pub time: Timestamp,
    pub tool: String,
    pub arguments: Value,
    /// If not, the user or a rule may have refused it, so that no server ever saw it.
    pub has_succeeded: bool,
}

/// One list for each conversation that has called the server. With a `project`, only of those in it.
pub fn past_calls(key: &str, project: Option<&Path>) -> Vec<Vec<PastCall>> {
    let machine = Machine::this();
    let [_, claude_code] = machine.claude_code_logs();
    let codex = machine.or_home("CODEX_HOME", ".codex").join("sessions");
    let of_claude_code = latest(&claude_code).into_iter().map(|it| in_claude_code(&it, key));
    let all = of_claude_code.chain(latest(&codex).into_iter().map(|it| in_codex(&it, key)));
    let is_here = |folder: &Option<PathBuf>| {
        folder.as_ref().zip(project).is_none_or(|(own, project)| own.starts_with(project))
    };
    all.filter(|(folder, calls)| !calls.is_empty() && is_here(folder)).map(|it| it.1).collect()
}

fn latest(folder: &Path) -> Vec<PathBuf> {
    // Both clients keep theirs at most four levels down.
    let mut all = (0..4).fold(vec![folder.to_owned()], |paths, _| {
        paths
            .into_iter()
            .flat_map(|path| if path.is_dir() { entries(&path) } else { vec![path] })
            .collect()
    });
    all.retain(|path| path.extension().is_some_and(|it| it == "jsonl"));
    all.sort_by_cached_key(|path| {
        std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok())
    });
    all.truncate(MAX_FILES);
    all
}

fn lines(path: &Path) -> impl Iterator<Item = Vec<u8>> {
    File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
}

fn has(line: &[u8], word: &str) -> bool {
    memchr::memmem::find(line, word.as_bytes()).is_some()
}

fn in_claude_code(path: &Path, key: &str) -> (Option<PathBuf>, Vec<PastCall>) {
    let prefix = Named { key, tool: "", is_ambiguous: false }.qualified();
    let mut transcript = Transcript::default();
    for line in lines(path) {
        if has(&line, &prefix) || (!transcript.uses.is_empty() && has(&line, "tool_use_id")) {
            transcript.add_line(&line);
        }
    }
    let calls = transcript.uses.iter().filter_map(|tool_use| {
        Some(PastCall {
            time: tool_use.answered?,
            tool: tool_use.name.strip_prefix(&prefix)?.into(),
            arguments: serde_json::from_str(&tool_use.arguments).ok()?,
            has_succeeded: !tool_use.is_error,
        })
    });
    (transcript.folder.clone(), calls.collect())
}

fn in_codex(path: &Path, key: &str) -> (Option<PathBuf>, Vec<PastCall>) {
    let is_wanted = |line: &Vec<u8>| {
        ["session_meta", "McpToolCall", "mcp_tool_call_end"].iter().any(|word| has(line, word))
    };
    let (mut folder, mut calls) = (None, Vec::new());
    for line in lines(path).filter(is_wanted) {
        let line: Value = serde_json::from_slice(&line).unwrap_or_default();
        let event = &line["payload"];
        folder = folder.or(event["cwd"].as_str().map(PathBuf::from));
        // Older releases write an event of its own for the end of a call.
        let (call, result) = match event["type"] == "mcp_tool_call_end" {
            true => (&event["invocation"], &event["result"]["Ok"]),
            false => (&event["item"], &event["item"]["result"]),
        };
        let time = line["timestamp"].as_str().and_then(Timestamp::parse);
        if let Some((time, tool)) =
            time.zip(call["tool"].as_str()).filter(|_| call["server"] == key)
        {
            let has_succeeded = result.is_object() && result["isError"] != true;
            calls.push(PastCall {
                time,
                tool: tool.into(),
                arguments: call["arguments"].clone(),
                has_succeeded,
            });
        }
    }
    (folder, calls)
}

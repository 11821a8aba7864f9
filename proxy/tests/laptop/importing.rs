//! The sentences here are those of Claude Code 2.1. The interop suite imports what it really writes.

use serde_json::{Value, json};

use super::home::{Laptop, entry, savings};
use crate::support::*;

const LOG: &str = match cfg!(windows) {
    true => ".local/state/claude-cli-nodejs/Cache/-p/mcp-logs-my-crm/1.jsonl",
    false => ".cache/claude-cli-nodejs/-p/mcp-logs-my-crm/1.jsonl",
};
const SENTENCES: [&str; 9] = [
    "Starting connection with timeout of 30000ms",
    "Successfully connected (transport: stdio) in 20ms",
    r#"Connection established with capabilities: {"hasTools":true,"serverVersion":{"name":"crm","version":"4.1.6"}}"#,
    "Calling MCP tool: search",
    "Tool 'search' completed successfully in 1s",
    "A sentence from the future",
    "Calling MCP tool: search",
    "Tool 'search' failed after 1s: MCP error -32602: no Größe called trout, with Bearer abcdefghijklmnop1234",
    "UNKNOWN connection closed after 8s (cleanly)",
];

fn at(second: usize) -> String {
    format!("2026-03-02T12:00:{second:02}.000Z")
}

fn log(sentences: &[&str]) -> String {
    let line = |(second, it)| {
        json!({"debug": it, "timestamp": at(second), "sessionId": "talk"}).to_string() + "\n"
    };
    sentences.iter().enumerate().map(line).collect()
}

fn with_transcript() -> Laptop {
    let (laptop, _) = Laptop::with(".claude.json", json!({"my_crm": entry("crm")}));
    let blocks = [
        (
            3,
            json!({"type": "tool_use", "id": "a", "name": "mcp__my_crm__search", "input": {"query": "pike"}}),
        ),
        (
            4,
            json!({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "[]"}]}),
        ),
        (
            6,
            json!({"type": "tool_use", "id": "b", "name": "mcp__my_crm__search", "input": {"query": "trout"}}),
        ),
    ];
    let line = |(second, block): (usize, Value)| {
        json!({"timestamp": at(second), "message": {"content": [block]}}).to_string() + "\n"
    };
    laptop.0.write(".claude/projects/-p/talk.jsonl", blocks.map(line).concat());
    laptop
}

fn import(laptop: &Laptop) -> Value {
    laptop.run("import", &["claude-code", "--format", "json"]).json()
}

fn calls(laptop: &Laptop) -> Vec<String> {
    let printed =
        laptop.run("tail", &["--no-follow", "--format", "json", "--tool", "search"]).text();
    printed.lines().map(String::from).collect()
}

#[test]
fn calls_are_masked_and_say_where_they_came_from_however_the_log_was_saved() {
    for saving in savings(&log(&SENTENCES)) {
        let laptop = with_transcript();
        laptop.0.write(LOG, saving);
        assert_has(
            &laptop.run("import", &["claude-code"]).text(),
            &["Imported 2 calls in 1 session of my_crm.", "Not understood: 1 line."],
        );
        let calls = calls(&laptop);
        assert_has(
            &calls[0],
            &[
                "empty_result",
                r#""args_present":["query"]"#,
                r#""server_version":"4.1.6""#,
                r#""duration_ms":1000"#,
            ],
        );
        assert_has(
            &calls[1],
            &[r#""imported_from":"claude-code""#, r#""error_code":-32602"#, "no Größe called"],
        );
        assert!(!calls[1].contains("trout") && !calls[1].contains("abcdefgh"), "{}", calls[1]);
    }
}

#[test]
fn nothing_counts_twice_when_a_log_grows_is_compacted_or_loses_its_transcript() {
    let laptop = with_transcript();
    laptop.0.write(LOG, log(&SENTENCES[..7]) + "{\"debug\":\"Tool 'sea");
    assert_eq!(import(&laptop)["calls"], 1);
    laptop.run("compact", &[]);
    laptop.0.write(LOG, log(&SENTENCES));
    assert_eq!(import(&laptop)["calls"], 1);
    std::fs::remove_dir_all(laptop.0.path.join(".claude")).unwrap();
    assert_eq!((&import(&laptop)["known_sessions"], calls(&laptop).len()), (&json!(1), 2));
}

#[test]
fn what_we_recorded_ourselves_is_left_out_under_any_name() {
    let laptop = Laptop::new();
    laptop.0.write(LOG, log(&SENTENCES));
    let own = |client| call_row(json!({"ts": "2026-03-02T12:00:03.004Z", "client_name": client}));
    laptop.0.write(".local/state/mcpblame/own.jsonl", own("claude-code"));
    assert_eq!(import(&laptop)["calls"], 0);
    laptop.0.write(".local/state/mcpblame/own.jsonl", own("cursor"));
    assert_eq!(import(&laptop)["calls_without_transcript"], 2);
}

#[test]
fn a_server_that_dies_at_its_start_is_a_failed_session_with_its_stderr() {
    let laptop = Laptop::new();
    assert_has(
        &laptop.run("import", &["claude-code"]).stderr,
        &["cannot read Claude Code's logs in"],
    );
    assert_has(
        &laptop.run("import", &["claude-code", "."]).stderr,
        &["holds no logs of MCP servers"],
    );
    let dying = [
        SENTENCES[0],
        "Server stderr: Error: Cannot find module 'left-pad'",
        "Connection failed after 9ms (CONNECTION_CLOSED): Connection closed",
    ];
    laptop.0.write(LOG, log(&dying));
    assert_eq!(import(&laptop)["unknown_lines"], 0);
    assert_has(&laptop.run("tail", &["--no-follow"]).text(), &["Cannot find module 'left-pad'"]);
    assert_has(&laptop.run("status", &[]).text(), &["my-crm is failing"]);
}

#[test]
fn with_no_transcript_an_error_that_may_repeat_an_argument_loses_its_text() {
    let laptop = Laptop::new();
    let refusal = "Tool 'search' failed after 1s: Note tax-return not found";
    laptop.0.write(LOG, log(&[&SENTENCES[..4], &[refusal], &SENTENCES[8..]].concat()));
    assert_eq!(import(&laptop)["calls"], 1);
    assert!(
        !std::fs::read_to_string(&laptop.0.files("-1.jsonl")[0]).unwrap().contains("tax-return")
    );
}

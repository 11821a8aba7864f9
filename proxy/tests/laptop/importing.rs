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

fn tool_use(id: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": "mcp__my_crm__search", "input": input})
}

/// Each block with its second.
fn transcript<const N: usize>(blocks: [(usize, Value); N]) -> String {
    let line = |(second, block): (usize, Value)| {
        json!({"timestamp": at(second), "message": {"content": [block]}}).to_string() + "\n"
    };
    blocks.map(line).concat()
}

fn with_transcript() -> Laptop {
    let (laptop, _) = Laptop::with(".claude.json", json!({"my_crm": entry("crm")}));
    let content = json!([{"type": "text", "text": "[]"}]);
    let blocks = [
        (3, tool_use("a", json!({"query": "pike"}))),
        (4, json!({"type": "tool_result", "tool_use_id": "a", "content": content})),
        (6, tool_use("b", json!({"query": "trout"}))),
    ];
    laptop.0.write(".claude/projects/-p/talk.jsonl", transcript(blocks));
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
            &[
                r#""imported_from":"claude-code""#,
                r#""error_code":-32602"#,
                "no <masked> called <arg:query>",
            ],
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
fn with_no_transcript_an_error_keeps_only_words_that_no_argument_is_likely_to_have() {
    let laptop = Laptop::new();
    let refusal = "Tool 'search' failed after 1s: No garden chair, for input_value='all files'";
    laptop.0.write(LOG, log(&[&SENTENCES[..4], &[refusal], &SENTENCES[8..]].concat()));
    assert_eq!(import(&laptop)["calls"], 1);
    assert_has(&calls(&laptop)[0], &["No <masked>, for input_value='<masked>'"]);
}

#[test]
fn of_two_calls_at_once_an_error_goes_to_the_one_that_the_transcript_says_failed() {
    let laptop = Laptop::new();
    let refusal = "Tool 'search' failed after 1s: no chair";
    laptop.0.write(LOG, log(&[&SENTENCES[..4], &[SENTENCES[3], refusal, SENTENCES[4]]].concat()));
    let blocks = [
        (3, tool_use("a", json!({"query": "desk"}))),
        (3, tool_use("b", json!({"kind": "chair"}))),
        (
            5,
            json!({"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "no chair"}),
        ),
        (6, json!({"type": "tool_result", "tool_use_id": "a", "content": "one"})),
    ];
    laptop.0.write(".claude/projects/-p/talk.jsonl", transcript(blocks));
    import(&laptop);
    let failed = calls(&laptop).into_iter().find(|it| it.contains("tool_error")).unwrap();
    assert_has(&failed, &[r#""args_present":["kind"]"#, "no <arg:kind>"]);
}

#[test]
fn calls_after_a_clear_are_found_in_the_new_conversations_transcript() {
    let (laptop, whole) = (with_transcript(), log(&SENTENCES));
    let (before, after) = whole.split_at(whole.find("future").unwrap());
    laptop.0.write(LOG, before.to_owned() + &after.replace("talk", "cleared"));
    for (name, second, query) in [("talk", 3, "pike"), ("cleared", 6, "trout")] {
        let text = transcript([(second, tool_use(name, json!({"query": query})))]);
        laptop.0.write(&format!(".claude/projects/-p/{name}.jsonl"), text);
    }
    assert_eq!(import(&laptop)["calls_without_transcript"], 0);
    assert_has(&calls(&laptop)[1], &["called <arg:query>"]);
}

#[test]
fn a_connection_that_the_client_dropped_is_imported_with_its_late_progress() {
    let laptop = with_transcript();
    let ending = [
        "STDIO connection dropped after 4s uptime",
        r#"Connection error: Received a progress notification for an unknown token: {"progressToken":2}"#,
        "Closing transport (stdio transport error: Error)",
        "STDIO connection closed after 4s (with errors)",
    ];
    laptop.0.write(
        LOG,
        log(&[&SENTENCES[..5], &ending].concat()).repeat(2).replacen("12:00:", "11:00:", 9),
    );
    assert_eq!(import(&laptop)["unknown_lines"], 0);
    assert_has(&laptop.run("report", &["--by", "end_reason"]).text(), &["dropped"]);
    let told = laptop.run("diagnose", &[]).text();
    assert_has(&told, &["2 sessions ended early", "progress"]);
}

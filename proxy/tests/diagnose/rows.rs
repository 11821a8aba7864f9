//! Logs written by hand, and what `diagnose` makes of them.

use mcpblame_record::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

/// Seconds after noon on the day of `call_row`.
pub(super) fn at(seconds: usize) -> String {
    Timestamp::parse("2026-03-02T12:00Z")
        .unwrap()
        .plus_micros(seconds as i64 * 1_000_000)
        .to_string()
}

/// Sessions of one call each, ten seconds apart.
pub(super) fn sessions(count: usize, describe: impl Fn(usize) -> Value) -> String {
    let row =
        |n| call_row(over(json!({"session_id": format!("s{n}"), "ts": at(10 * n)}), describe(n)));
    (0..count).map(row).collect()
}

pub(super) fn event(name: &str, fields: Value) -> String {
    over(json!({"event": name, "server": "crm", "ts": at(0)}), fields).to_string() + "\n"
}

pub(super) fn contract(hash: &str, version: &str, tools: Value) -> String {
    let contract = json!({"tools": tools}).to_string();
    event(
        "mcp_contract",
        json!({"contract_hash": hash, "server_version": version, "contract": contract}),
    )
}

pub(super) fn version(is_new: bool) -> &'static str {
    if is_new { "4.2.0" } else { "4.1.6" }
}

/// Spread evenly, and in step with no small period.
pub(super) fn chance(n: usize, salt: u64, percent: u64) -> bool {
    mcpblame_record::text_key(Some(&format!("{n} {salt}"))) / 2 % 100 < percent
}

pub(super) fn first_server(logs: &Logs) -> Value {
    logs.run("diagnose", &["--format", "json"]).json()["servers"][0].take()
}

pub(super) fn diagnose(rows: impl AsRef<[u8]>) -> Value {
    first_server(&Logs::with("log.jsonl", rows))
}

/// On one line, so that a test need not know where it wraps.
pub(super) fn told(logs: &Logs) -> String {
    logs.run("diagnose", &["--all"]).text().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each as `VERDICT DIMENSION=VALUE`, with its further conditions.
pub(super) fn named(server: &Value, list: &str) -> Vec<String> {
    let pair = |condition: &Value| {
        format!("{}={}", condition["dimension"], condition["value"]).replace('"', "")
    };
    let line = |cause: &Value| {
        let pairs: Vec<_> =
            [cause].into_iter().chain(cause["with"].as_array().unwrap()).map(pair).collect();
        format!("{} {}", cause["verdict"].as_str().unwrap(), pairs.join(" "))
    };
    server[list].as_array().unwrap().iter().map(line).collect()
}

pub(super) fn causes(rows: impl AsRef<[u8]>) -> Vec<String> {
    named(&diagnose(rows), "causes")
}

pub(super) fn why_untestable<'a>(server: &'a Value, verdict: &str) -> &'a str {
    let found = server["untestable"].as_array().unwrap().iter().find(|it| it["verdict"] == verdict);
    found.map_or("", |it| it["reason"].as_str().unwrap())
}

pub(super) fn failure(message: &str) -> Value {
    json!({"failed": true, "outcome": "tool_error", "error_message": message})
}

pub(super) fn tool_of(n: usize) -> &'static str {
    ["search", "get", "update"][n % 3]
}

pub(super) fn is_mistake(n: usize) -> bool {
    chance(n, 99, [0, 25, 8][n % 3])
}

/// Four replicas and five tenants. The three tools have everyday errors, each at a rate of its own.
pub(super) fn busy_day(describe: impl Fn(usize) -> Value) -> String {
    sessions(1200, |n| {
        let usual = json!({
            "side": "server", "instance": format!("pod-{}", n % 4), "tenant": format!("t{}", n % 5), "tool": tool_of(n),
            "duration_ms": 80 + n % 41, "response_bytes": 2000 + n % 97,
        });
        let mistake =
            if is_mistake(n) { failure(&format!("Record {n} not found")) } else { json!({}) };
        over(over(usual, mistake), describe(n))
    })
}

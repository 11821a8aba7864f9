use serde_json::{Value, json};

use crate::support::*;

/// Each row of the first server: its keys, failed calls, calls, failed sessions and sessions.
fn table(logs: &Logs, flags: &[&str]) -> Vec<String> {
    let row = |row: &Value| {
        let keys: Vec<_> = row["by"].as_object().unwrap().values().map(Value::to_string).collect();
        let [a, b, c, d] =
            ["failed_calls", "calls", "failed_sessions", "sessions"].map(|name| &row[name]);
        format!("{} {a}/{b} {c}/{d}", keys.join(" ").replace('"', ""))
    };
    logs.report(flags)["servers"][0]["rows"].as_array().unwrap().iter().map(row).collect()
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| row.to_string() + "\n").collect()
}

#[test]
fn the_demo_runs_the_incident_and_prints_the_report_of_its_own_records() {
    let logs = Logs::new();
    let demo = run(mcpblame().env("PATH", "").arg("demo").arg("--log-dir").arg(&logs.path), "");
    assert_eq!((demo.code(), demo.stderr.as_str()), (0, ""));
    assert_has(
        &demo.text(),
        &[
            &logs.run("report", &["--context", "0"]).text(),
            "73 of 401 calls failed (18.2%)",
            logs.path.to_str().unwrap(),
        ],
    );
    let calls = logs.calls("server_version tool failed");
    let count = |row: &str| calls.iter().filter(|it| *it == row).count();
    let rows = ["4.1.6 crm_search false", "4.2.0 crm_search true", "1.8.2 web_search false"];
    assert_eq!(rows.map(count), [213, 54, 49]);
}

#[test]
fn servers_and_sides_are_never_pooled() {
    let rows = [json!({"failed": true}), json!({"side": "server"}), json!({"server": "search"})]
        .map(call_row);
    let logs = Logs::with("log.jsonl", rows.concat());
    let ran = logs.run("report", &["--by", "tool"]);
    assert_has(
        &ran.text(),
        &["crm: 1 of 1 call ", "crm (server side): 0 of 1 call ", "search: 0 of 1 call "],
    );
    assert_eq!([ran.code(), logs.run("report", &["--server", "search"]).code()], [1, 0]);
    assert_has(
        &logs.run("report", &["--server", "cmr"]).stderr,
        &["nothing matches", "crm, search"],
    );
}

#[test]
fn no_row_is_cut_off_and_no_failure_is_rounded_away() {
    let rows: String = (0..3000)
        .map(|n| call_row(json!({"tenant": format!("t{n}"), "failed": n == 2999})))
        .collect();
    let text = Logs::with("log.jsonl", rows).run("report", &["--by", "tenant"]).text();
    assert_eq!(text.lines().filter(|line| line.starts_with("  t")).count(), 3001);
    assert_has(&text, &["1 of 3000 calls failed (<0.1%)"]);
}

#[test]
fn failures_without_a_version_have_their_row_and_make_the_others_lower_bounds() {
    let logs = Logs::with(
        "log.jsonl",
        call_row(json!({})) + &call_row(json!({"failed": true, "server_version": null})),
    );
    assert_has(&logs.run("report", &[]).text(), &["\n  unknown ", "lower bounds"]);
}

#[test]
fn a_stdio_childs_later_word_holds_for_its_earlier_errors() {
    let early = call_row(
        json!({"failed": true, "server_version": null, "version_source": "unknown", "transport": "stdio"}),
    );
    let logs = Logs::with(
        "log.jsonl",
        early + &call_row(json!({"transport": "stdio", "version_source": "result"})),
    );
    assert_eq!(
        table(&logs, &["--by", "server_version,version_source"]),
        ["4.1.6 process 1/1 1/1", "4.1.6 result 0/1 0/1"]
    );
}

#[test]
fn any_field_splits_and_calls_take_a_sessions_field_from_their_session() {
    let calls = [
        json!({"failed": true, "args_present": ["a", "b"], "labels": {"zone": "eu"}, "error_code": -1}),
        json!({"session_id": "t", "args_present": ["a"], "ts": "2026-03-02T11:59:59Z"}),
        json!({"session_id": "t", "method": "ping", "counted": false}),
    ];
    let ended = json!({"event": "mcp_session", "server": "crm", "session_id": "s", "outcome": "error", "end_reason": "idle"});
    let logs = Logs::with("log.jsonl", calls.map(call_row).concat() + &lines(&[ended]));
    assert_eq!(table(&logs, &["--by", "argument"]), ["a 1/2 1/2", "b 1/1 1/1"]);
    assert_eq!(
        table(&logs, &["--by", "error_code,labels.zone"]),
        ["-1 eu 1/1 1/1", "null null 0/1 0/1"]
    );
    assert_eq!(table(&logs, &["--by", "hour"]), ["2026-03-02T11 0/1 0/1", "2026-03-02T12 1/1 1/1"]);
    assert_eq!(table(&logs, &["--by", "end_reason"]), ["idle 1/1 1/1", "open 0/1 0/1"]);
    assert_has(
        &logs.run("report", &["--by", "tennant"]).stderr,
        &["Did you mean `tenant`?", "server_version"],
    );
}

#[test]
fn a_period_selects_calls_and_the_sessions_that_own_them() {
    let start = json!({"event": "mcp_session_start", "server": "crm", "session_id": "s", "ts": "2026-03-01T00:00:00Z"});
    let earlier = call_row(json!({"failed": true, "ts": "2026-03-01T01:00:00Z"}));
    let logs = Logs::with("log.jsonl", lines(&[start]) + &earlier + &call_row(json!({})));
    assert_eq!(table(&logs, &["--since", "2026-03-02"]), ["4.1.6 0/1 0/1"]);
    assert_eq!(table(&logs, &["--until", "2026-03-02T13:00+01:00"]), ["4.1.6 1/1 1/1"]);
}

#[test]
fn probes_and_groupings_are_in_no_denominator() {
    let session = |id, changes: Value| {
        let row = json!({"event": "mcp_session", "server": "crm", "session_id": id, "server_version": "4.1.6", "outcome": "ok"});
        over(row, changes)
    };
    let sessions = [
        session("s", json!({"session_kind": "derived"})),
        session("run", json!({"session_kind": "derived", "run_id": "r"})),
        session("probe", json!({"outcome": "probe"})),
        session("crash", json!({"outcome": "error"})),
    ];
    let logs = Logs::with(
        "log.jsonl",
        lines(&sessions) + &call_row(json!({})) + &call_row(json!({"session_id": "run"})),
    );
    assert_eq!(table(&logs, &[]), ["4.1.6 0/2 1/2"]);
}

#[test]
fn someone_elses_log_of_sessions_is_enough() {
    let row = |version, outcome| json!({"event": "mcp_session", "server": "crm", "server_version": version, "outcome": outcome, "x": 1});
    let logs = Logs::with(
        "agent.jsonl",
        lines(&vec![row("4.1.6", "ok"); 213]) + &lines(&vec![row("4.2.0", "error"); 54]),
    );
    assert_has(&logs.run("report", &[]).text(), &["54 of 267 sessions failed (20.2%)"]);
}

#[test]
fn latency_is_by_nearest_rank() {
    let logs = Logs::with(
        "log.jsonl",
        (1..=200).map(|ms| call_row(json!({"duration_ms": ms}))).collect::<String>(),
    );
    assert_eq!(
        logs.report(&[])["servers"][0]["latency_ms"],
        json!({"p50": 100.0, "p95": 190.0, "p99": 198.0, "max": 200.0})
    );
}

#[test]
fn a_servers_escape_sequences_never_reach_the_terminal() {
    let hostile = "\u{1b}]0;x\u{7}\u{9b}2J\n\u{202e}";
    let logs = Logs::with(
        "log.jsonl",
        call_row(json!({"server": hostile, "server_version": hostile, "outcome": hostile})),
    );
    let text = logs.run("report", &[]).text();
    assert!(
        text.is_ascii() && !text.contains(['\u{1b}', '\u{7}']) && text.lines().count() == 4,
        "{text}"
    );
}

#[test]
fn calls_that_the_proxy_refused_do_not_leave_the_report_clean() {
    let refused = json!({"event": "mcp_notice", "server": "crm", "kind": "refused", "count": 30});
    let ran = Logs::with("log.jsonl", lines(&[refused]) + &call_row(json!({}))).run("report", &[]);
    assert!(ran.code() == 1 && ran.text().contains("30 refused"), "{}", ran.text());
}

#[test]
fn a_server_that_is_down_or_leaves_calls_unfinished_does_not_look_healthy() {
    let refused =
        json!({"event": "mcp_notice", "server": "down", "kind": "http_error", "http_status": 500});
    let cancelled = call_row(json!({"outcome": "cancelled", "counted": false}));
    let ran = Logs::with("log.jsonl", lines(&[refused]) + &cancelled).run("report", &[]);
    assert_eq!(ran.code(), 1);
    assert_has(
        &ran.text(),
        &["in no rate: 1 cancelled", "down: no finished", "Notices: 1 http_error"],
    );
}

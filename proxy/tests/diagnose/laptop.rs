//! One person's logs: a few good sessions over stdio, and then a bad one.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

const OLD: &str = "notes-mcp@1.0.0";
const NEW: &str = "notes-mcp@1.1.0";

/// On a day of its own. The server reports its SDK's version, and one read in four is of a missing note.
fn session(day: usize, build: &str, describe: impl Fn(usize) -> Value) -> String {
    let (version, protocol) =
        if build == OLD { ("1.27.0", "2025-06-18") } else { ("2.3.0", "2025-11-25") };
    let call = |n: usize| {
        let usual = json!({
            "server": "notes", "transport": "stdio", "session_id": day, "ts": at(day * 86_400 + 20 * n),
            "build": build, "server_version": version, "protocol_version": protocol,
            "tool": if n.is_multiple_of(3) { "edit_note" } else { "read_note" },
        });
        let mistake = if n % 6 == 1 { failure("note not found") } else { json!({}) };
        call_row(over(over(usual, mistake), describe(n)))
    };
    (0..18).map(call).collect()
}

fn after_three_good_days(last: String) -> Logs {
    Logs::with(
        "log.jsonl",
        (0..3).map(|day| session(day, OLD, |_| json!({}))).collect::<String>() + &last,
    )
}

fn broken_edits(n: usize) -> Value {
    if n.is_multiple_of(3) { failure("Request failed") } else { json!({}) }
}

#[test]
fn one_bad_session_after_an_upgrade_is_a_cause_and_names_a_release_that_can_be_installed() {
    let logs = after_three_good_days(session(3, NEW, broken_edits));
    let server = first_server(&logs);
    assert_eq!(named(&server, "causes"), ["cutover server_version=2.3.0 tool=edit_note"]);
    assert_eq!(server["causes"][0]["onset"], at(3 * 86_400));
    let text = told(&logs);
    assert_has(
        &text,
        &[
            "notes: edit_note has been failing since 2026-03-05 12:00:00Z, when notes-mcp went from 1.0.0 to 1.1.0.",
            "edit_note fails 6 of 6 calls; on 1.0.0, none of 18.",
            "The new error: “Request failed”",
            "As usual: 12 × “note not found”.",
            "Next: Go back to notes-mcp@1.0.0",
        ],
    );
    assert!(!text.contains("1.27.0") && !text.contains("--build-header"), "{text}");
}

#[test]
fn calls_that_break_the_schema_are_held_against_a_release_only_if_its_old_schema_is_unknown() {
    let with = |contract: Value| {
        let day = |day| {
            let wrong =
                over(failure("Request failed"), json!({"violations": ["arguments/hash:required"]}));
            let call =
                |n: usize| if day > 2 && n.is_multiple_of(3) { wrong.clone() } else { json!({}) };
            session(day, if day > 2 { NEW } else { OLD }, |n| {
                over(json!({"contract_hash": contract}), call(n))
            })
        };
        told(&Logs::with("log.jsonl", (0..6).map(day).collect::<String>()))
    };
    assert_has(&with(json!(null)), &["edit_note has been failing", "arguments/hash:required"]);
    assert_has(&with(json!("c1:same")), &["Steady", "Not seen before: 18 × “Request failed”"]);
}

#[test]
fn since_reads_the_days_before_as_the_baseline_and_keeps_the_totals_of_the_period() {
    let logs = after_three_good_days(session(3, NEW, broken_edits));
    let since = at(3 * 86_400 - 60);
    let with = |flags: &[&str]| {
        let server = &logs
            .run("diagnose", &[&["--format", "json", "--since", &since], flags].concat())
            .json()["servers"][0];
        json!([
            server["verdict"],
            server["calls"],
            server["sessions"],
            server["causes"][0]["rest_total"]
        ])
    };
    assert_eq!(with(&[]), json!(["cutover", 18, 1, 18]));
    assert_eq!(with(&["--baseline", "36h"]), json!(["cutover", 18, 1, 6]));
    assert_eq!(with(&["--baseline", "0"]), json!(["undetermined", 18, 1, null]));
}

#[test]
fn trouble_that_lies_only_in_the_baseline_is_not_told() {
    let logs =
        after_three_good_days(session(3, NEW, broken_edits) + &session(4, OLD, |_| json!({})));
    let server = &logs.run("diagnose", &["--format", "json", "--since", &at(4 * 86_400)]).json()["servers"]
        [0];
    assert_eq!(server["causes"], json!([]));
    let cause = &first_server(&logs)["causes"][0];
    assert_eq!(json!([cause["value"], cause["ongoing"]]), json!(["2.3.0", false]));
}

#[test]
fn an_upgrade_with_a_new_mistake_or_a_burst_of_identical_retries_is_not_blamed() {
    let retries = |n: usize| match n {
        3 => failure("bad date"),
        4..12 => {
            over(failure("bad date"), json!({"tool": "edit_note", "flags": ["identical_retry"]}))
        }
        _ => json!({}),
    };
    let server = first_server(&after_three_good_days(session(3, NEW, retries)));
    assert_eq!((&server["state"], &server["causes"]), (&json!("unknown"), &json!([])));
    assert_eq!(
        server["suspects"][0]["error"], "bad date",
        "a new error after an upgrade is a lead"
    );
}

#[test]
fn an_upgrade_that_mends_a_tool_is_no_regression() {
    let before: String = (0..3)
        .map(|day| session(day, OLD, |n| if n % 6 == 0 { failure("bug") } else { json!({}) }))
        .collect();
    assert_eq!(diagnose(before + &session(3, NEW, |_| json!({})))["state"], "steady");
}

#[test]
fn a_token_that_expires_needs_no_upgrade_and_few_calls() {
    let expired =
        |n: usize| if n >= 15 { failure("API error: token has expired") } else { json!({}) };
    let logs = after_three_good_days(session(3, OLD, expired));
    assert_has(&told(&logs), &["failing since 2026-03-05 12:05:00Z", "Next: Sign in again"]);
}

#[test]
fn one_session_that_reached_no_host_is_no_reason_to_go_back_and_two_are() {
    for error in ["fetch failed", "[Errno -3] Temporary failure in name resolution"] {
        let offline = |day| {
            session(day, NEW, |n| if n.is_multiple_of(3) { failure(error) } else { json!({}) })
        };
        assert_has(&told(&after_three_good_days(offline(3))), &["Next: Check the network"]);
        assert_has(&told(&after_three_good_days(offline(3) + &offline(4))), &["Next: Go back"]);
    }
}

#[test]
fn a_crash_at_the_start_quotes_the_line_that_names_the_missing_package() {
    let stderr = "    throw new ERR_MODULE_NOT_FOUND(name);\nError [ERR_MODULE_NOT_FOUND]: Cannot find package 'zod'\n    \
                  at resolve (node:internal/modules/esm/resolve:854:9) {\n  code: 'ERR_MODULE_NOT_FOUND'\n}\n\nNode.js v22.1.0";
    for (build, advice) in
        [(NEW, "Go back to notes-mcp@1.0.0"), (OLD, "`--before=2026-03-04T12:00:01Z` to npx")]
    {
        let crash = json!({
            "server": "notes", "transport": "stdio", "session_id": "last", "ts": at(3 * 86_400), "build": build,
            "outcome": "error", "failed": true, "exit_code": 1, "stderr_tail": stderr,
        });
        let logs = after_three_good_days(event("mcp_session", crash));
        assert_eq!(first_server(&logs)["causes"][0]["symptom"], "start");
        assert_has(
            &told(&logs),
            &["says “Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'zod'”", advice],
        );
        assert_has(
            &logs.run("tail", &["--failed", "--no-follow"]).text(),
            &["Cannot find package 'zod'"],
        );
    }
}

#[test]
fn a_handshake_that_the_client_gives_up_on_is_a_failed_start() {
    let stalled = json!({
        "server": "notes", "transport": "stdio", "session_id": "last", "ts": at(3 * 86_400), "build": NEW,
        "server_version": null, "method": "initialize", "tool": null, "outcome": "unanswered", "counted": false,
        "duration_ms": 29_900,
    });
    let logs = after_three_good_days(call_row(stalled));
    assert_has(
        &told(&logs),
        &["never becomes usable in 1 of 1 session", "gave up waiting for its handshake"],
    );
}

fn with_contracts(new_tools: Value, last: impl Fn(usize) -> Value) -> Logs {
    let tools = json!([
        tool("edit_note", json!({"folder": {"type": "string"}})),
        tool("read_note", json!({}))
    ]);
    let common = |hash| json!({"contract_hash": hash, "client_name": "Visual Studio Code", "arg_types": ["folder:string"]});
    let old: String = (0..3).map(|day| session(day, OLD, |_| common("c1:old"))).collect();
    let lists = [("c1:old", "1.27.0", tools), ("c1:new", "2.3.0", new_tools)].map(
        |(hash, version, tools)| {
            let day = if hash == "c1:old" { 0 } else { 3 };
            contract(hash, version, tools)
                .replace("\"crm\"", "\"notes\"")
                .replace(&at(0), &at(day * 86_400))
        },
    );
    Logs::with(
        "log.jsonl",
        old + &lists.concat() + &session(3, NEW, |n| over(common("c1:new"), last(n))),
    )
}

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

#[test]
fn an_argument_that_is_now_ignored_and_a_tool_that_is_gone_are_causes_though_no_call_fails() {
    let renamed = json!([
        tool("edit_note", json!({"scope": {"type": "string"}})),
        tool("read_note", json!({}))
    ]);
    let without_edits = json!([tool("read_note", json!({}))]);
    for (logs, wanted) in [
        (with_contracts(renamed, |_| json!({})), "`folder` is gone but is not refused"),
        (
            with_contracts(without_edits, |_| json!({"tool": "read_note"})),
            "No longer offered, though in use before: edit_note.",
        ),
    ] {
        let cause = &first_server(&logs)["causes"][0];
        assert_eq!(
            json!([cause["verdict"], cause["symptom"], cause["tools"]]),
            json!(["cutover", "contract", ["edit_note"]])
        );
        assert_has(&told(&logs), &[wanted]);
    }
}

#[test]
fn a_new_tool_whose_array_has_no_items_is_named_when_the_client_stops_calling() {
    let tools = json!([
        tool("edit_note", json!({})),
        tool("read_note", json!({})),
        tool("lay_out", json!({"pieces": {"type": "array"}}))
    ]);
    let only_lists = json!({"method": "tools/list", "tool": null, "outcome": "ok", "failed": false, "counted": false});
    let logs = with_contracts(tools, |_| only_lists.clone());
    assert_eq!(first_server(&logs)["causes"][0]["symptom"], "start");
    assert_has(
        &told(&logs),
        &["lay_out is invalid: `pieces` is an array with no `items`", "array-without-items"],
    );
}

#[test]
fn a_dependency_that_moved_under_the_same_release_is_named_with_the_command_that_brings_it_back() {
    let ids = json!({"server": "notes", "transport": "stdio", "ts": at(3 * 86_400), "build": OLD, "dependencies_hash": "d1:new"});
    let installed = |hash, packages| {
        event(
            "mcp_dependencies",
            json!({"server": "notes", "dependencies_hash": hash, "ecosystem": "pypi", "program": "notes", "packages": packages}),
        )
    };
    let rows = [
        installed("d1:old", ["attrs@25.1.0", "mcp@1.15.0", OLD]),
        installed("d1:new", ["attrs@26.1.0", "mcp@2.4.1", OLD]),
        (0..3).map(|day| session(day, OLD, |_| json!({"dependencies_hash": "d1:old"}))).collect(),
        event(
            "mcp_session",
            over(ids, json!({"session_id": "last", "outcome": "error", "exit_code": 1})),
        ),
    ];
    let logs = Logs::with("log.jsonl", rows.concat());
    assert_eq!(named(&first_server(&logs), "causes"), ["cutover dependencies_hash=d1:new"]);
    assert_has(
        &told(&logs),
        &[
            "on the same release, notes-mcp@1.0.0: `mcp` went from 1.15.0 to 2.4.1.",
            "Beside it, 1 other package changed.",
        ],
    );
    assert_has(
        &logs.run("diagnose", &[]).text(),
        &["\n  uvx --with mcp==1.15.0 --from notes-mcp==1.0.0 notes\n"],
    );
}

#[test]
fn a_new_version_of_an_install_with_no_build_is_not_called_the_same_release() {
    let day = |day, version: &str, is_broken: bool| {
        let install =
            json!({"build": null, "server_version": version, "dependencies_hash": version});
        let packages =
            json!({"server": "notes", "ecosystem": "pypi", "packages": [format!("mcp@{version}")]});
        let call = |n| over(install.clone(), if is_broken { broken_edits(n) } else { json!({}) });
        event("mcp_dependencies", over(packages, install.clone())) + &session(day, OLD, call)
    };
    let good: String = (0..3).map(|it| day(it, "1.0.0", false)).collect();
    let text = told(&Logs::with("log.jsonl", good + &day(3, "2.0.0", true)));
    assert_has(&text, &["edit_note fails 6 of 6 calls", "when 2.0.0 replaced 1.0.0"]);
    assert!(!text.contains("same release"), "{text}");
}

#[test]
fn a_bad_release_that_comes_back_after_a_rollback_is_blamed_from_its_return() {
    let days = [(NEW, true), (OLD, false), (OLD, false), (NEW, true)].into_iter().enumerate();
    let rows = days.map(|(day, (build, is_broken))| {
        session(day, build, |n| if is_broken { broken_edits(n) } else { json!({}) })
    });
    let cause = &diagnose(rows.collect::<String>())["causes"][0];
    assert_eq!(
        json!([cause["verdict"], cause["onset"], cause["ongoing"]]),
        json!(["cutover", at(3 * 86_400), true])
    );
}

#[test]
fn a_tool_that_always_fails_and_was_not_tried_before_the_upgrade_is_a_lead_and_not_usual() {
    let exports = |n: usize| {
        if n.is_multiple_of(3) {
            over(failure("ImportError: openpyxl"), json!({"tool": "export"}))
        } else {
            json!({})
        }
    };
    let server = first_server(&after_three_good_days(session(3, NEW, exports)));
    assert_eq!(
        json!([server["state"], server["suspects"][0]["tools"]]),
        json!(["unknown", ["export"]])
    );
    assert!(!server["background"].to_string().contains("openpyxl"));
}

#[test]
fn a_release_that_only_exits_badly_once_its_client_has_left_is_no_regression() {
    let exit = json!({
        "server": "notes", "transport": "stdio", "session_id": 3, "ts": at(3 * 86_400), "build": NEW, "server_version": "2.3.0",
        "outcome": "error", "exit_code": 1, "end_reason": "client_closed",
    });
    let works = |_| json!({"failed": false, "outcome": "ok"});
    let server =
        first_server(&after_three_good_days(session(3, NEW, works) + &event("mcp_session", exit)));
    assert_eq!(
        json!([server["state"], server["findings"][0]["rule"]]),
        json!(["steady", "bad-exit"])
    );
}

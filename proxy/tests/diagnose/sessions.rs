//! What a call's place in its session shows, and sessions that end wrongly with no failed call.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

/// Twelve sessions, each of forty calls. `gap` gives the seconds before a call, and `describe` gets
/// that and the session's age.
fn long_sessions(gap: fn(usize) -> usize, describe: fn(usize, usize) -> Value) -> String {
    let of_session = |session: usize| {
        let mut age = 0;
        (0..40).map(move |turn| {
            let gap = gap(41 * session + turn);
            age += gap;
            let usual = json!({"session_id": session, "ts": at(30_000 * session + age), "duration_ms": 1500});
            call_row(over(usual, describe(gap, age)))
        })
    };
    (0..12).flat_map(of_session).collect()
}

fn fails_if(is_so: bool) -> Value {
    if is_so { failure("connection closed") } else { json!({}) }
}

#[test]
fn failures_are_put_down_to_an_overlap_a_pause_or_an_age() {
    let mixed = |n| [1, 20, 20, 20, 400, 20, 20][n % 7];
    assert_eq!(causes(long_sessions(mixed, |gap, _| fails_if(gap == 400))), ["time pause=300.."]);
    assert_eq!(causes(long_sessions(|_| 200, |_, age| fails_if(age >= 3800))), ["time age=3600.."]);
    let logs = Logs::with("log.jsonl", long_sessions(mixed, |gap, _| fails_if(gap == 1)));
    assert_eq!(named(&first_server(&logs), "causes"), ["time overlap=true"]);
    assert_has(&told(&logs), &["calls that overlap another", "one call at a time"]);
}

#[test]
fn an_outage_in_one_long_session_is_not_put_down_to_its_age() {
    let row = |n: usize| {
        call_row(over(
            json!({"session_id": "one", "ts": at(60 * n), "duration_ms": 90}),
            fails_if(n >= 240),
        ))
    };
    let server = diagnose((0..480).map(row).collect::<String>());
    assert_eq!(
        (&server["state"], &server["causes"][0]["dimension"]),
        (&json!("regressed"), &json!("time"))
    );
}

/// A stdio session of ten seconds, with one call unless it has only its handshake.
fn run_at(start: usize, about: &Value, handshake: Option<Value>) -> String {
    let own = over(
        json!({"session_id": start, "transport": "stdio", "client_name": "editor", "ts": at(start)}),
        about.clone(),
    );
    let call = handshake
        .clone()
        .is_none()
        .then(|| call_row(over(own.clone(), json!({"ts": at(start + 8)}))));
    let hello = json!({"method": "initialize", "tool": null, "counted": false, "outcome": "ok"});
    let hello = call_row(over(over(own.clone(), hello), handshake.unwrap_or(json!({}))));
    let end = event(
        "mcp_session",
        over(own, json!({"end_reason": "client_closed", "duration_ms": 10_000, "failed": false})),
    );
    [hello, call.unwrap_or_default(), end].concat()
}

fn days(of_day: impl Fn(usize, bool) -> String) -> Logs {
    Logs::with("log.jsonl", (0..30).map(|day| of_day(86_400 * day, day >= 25)).collect::<String>())
}

#[test]
fn a_client_that_leaves_after_the_handshake_is_told_with_the_revision_and_its_own_upgrade() {
    let logs = days(|start, is_new| {
        let client = json!({"client_version": if is_new { "2.0" } else { "1.0" }, "protocol_version": "2024-11-05"});
        run_at(start, &client, is_new.then(|| json!({"flags": ["other_revision"]})))
    });
    assert_eq!(named(&first_server(&logs), "causes"), ["client client_version=2.0"]);
    assert_has(
        &told(&logs),
        &["losing sessions", "another protocol revision", "Go back to editor@1.0"],
    );
}

#[test]
fn a_check_of_the_servers_now_and_then_is_no_drop_and_nor_is_one_script() {
    let check = |start: usize| (start / 86_400 % 6 == 5).then(|| json!({}));
    let server = first_server(&days(|start, _| run_at(start, &json!({}), check(start))));
    assert_eq!((&server["causes"], &server["suspects"]), (&json!([]), &json!([])));
    let script = days(|start, is_new| {
        let runs = if start == 29 * 86_400 { 20 } else { 1 };
        (0..runs)
            .map(|n| run_at(start + 11 * n, &json!({"server_version": version(is_new)}), None))
            .collect()
    });
    assert_eq!(first_server(&script)["causes"], json!([]));
}

#[test]
fn reconnects_are_a_lead_and_late_progress_is_their_reason_even_if_it_was_always_so() {
    let flapping = |is_late: bool, is_always: bool| {
        days(move |start, is_new| {
            let one = |n: usize| {
                let (start, release) =
                    (start + 11 * n, json!({"server_version": version(is_new && !is_always)}));
                let notice =
                    json!({"kind": "late_progress", "session_id": start, "ts": at(start + 9)});
                let is_dropped = is_late && (is_new || is_always) && n < 4;
                run_at(start, &release, None)
                    + &if is_dropped { event("mcp_notice", notice) } else { String::new() }
            };
            (0..if is_new || is_always { 5 } else { 1 }).map(one).collect()
        })
    };
    assert_has(
        &told(&flapping(false, false)),
        &["Not proved", "4.2.0 replaced 4.1.6: the client reconnects again and again"],
    );
    assert_has(
        &told(&flapping(true, false)),
        &["4.2.0 replaced 4.1.6: the client drops the connection when progress"],
    );
    assert_has(&told(&flapping(true, true)), &["Failing. 120 sessions ended early"]);
    assert_eq!(first_server(&flapping(false, true))["state"], "steady");
}

#[test]
fn a_killed_server_is_told_with_its_signal_and_its_age_and_with_no_error_of_another_call() {
    let end = json!({
        "session_id": "s1", "end_reason": "server_exited", "exit_code": 137, "duration_ms": 7_300_000, "failed": true,
        "server_version": "4.1.6", "error_message": "no such note",
    });
    let server = diagnose(sessions(3, |_| json!({})) + &event("mcp_session", end));
    let crash = &server["findings"][0];
    assert_has(&crash.to_string(), &["killed by SIGKILL (signal 9)", "2 hours or more", "memory"]);
    assert_eq!(crash["evidence"], json!([]));
}

#[test]
fn a_storm_of_sessions_without_a_call_is_a_cause_unless_their_client_never_made_one() {
    let storm = |client: &'static str| {
        first_server(&days(|start, is_new| {
            let about = json!({"server_version": version(is_new), "client_name": if is_new { client } else { "editor" }});
            let one = |n: usize| {
                run_at(start + 40 * n, &about, is_new.then(|| json!({"method": "tools/list"})))
            };
            (0..if is_new { 20 } else { 1 }).map(one).collect()
        }))
    };
    assert_eq!(storm("editor")["causes"][0]["symptom"], "dropped");
    assert_eq!(storm("monitor")["causes"], json!([]));
}

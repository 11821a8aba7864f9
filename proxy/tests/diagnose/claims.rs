//! "As usual", "has ended", "together" and the name of a release are claims, and each needs evidence.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

fn status(logs: &Logs) -> Value {
    logs.run("status", &["--format", "json"]).json()["servers"][0].take()
}

#[test]
fn a_canary_that_runs_on_is_neither_a_cutover_nor_a_rollback() {
    for last in [600, 601] {
        let logs = Logs::with(
            "log.jsonl",
            sessions(last, |n| {
                let is_new = n > 300 && n % 3 == 2;
                json!({"server_version": version(is_new), "failed": is_new})
            }),
        );
        let server = first_server(&logs);
        assert_eq!(
            json!([server["verdict"], server["causes"][0]["ongoing"]]),
            json!(["fleet", true])
        );
        let change = status(&logs)["last_changed"].take();
        assert_eq!([&change["to"], &change["ts"]], ["4.2.0", &at(3020)]);
    }
}

#[test]
fn a_method_that_has_never_worked_is_failing() {
    let unreadable =
        over(failure("No such resource"), json!({"method": "resources/read", "tool": null}));
    let logs = Logs::with(
        "log.jsonl",
        busy_day(|n| if n % 50 == 0 { unreadable.clone() } else { json!({}) }),
    );
    assert_eq!(named(&first_server(&logs), "causes"), ["data tool=resources/read"]);
    assert_eq!(status(&logs)["state"], "failing");
}

#[test]
fn an_error_that_was_never_seen_before_is_not_called_usual() {
    let logs = Logs::with(
        "log.jsonl",
        busy_day(|n| if n == 1100 { failure("disk full") } else { json!({}) }),
    );
    assert_has(&told(&logs), &["× “Record <n> not found”. Not seen before: 1 × “disk full”."]);
}

#[test]
fn errors_whose_texts_were_too_many_to_keep_are_no_new_error() {
    let text = |n: usize| {
        if n > 900 {
            "(a text that was not kept)".into()
        } else {
            format!("no {}", "ab".repeat(1 + n * n % 83))
        }
    };
    let server =
        diagnose(sessions(1200, |n| if n % 3 == 0 { failure(&text(n)) } else { json!({}) }));
    assert_eq!(json!([server["state"], server["causes"]]), json!(["steady", []]));
}

#[test]
fn trouble_that_has_ended_leaves_a_steady_server_and_still_fails_a_scheduled_job() {
    let down = |n| if (500..560).contains(&n) { failure("could not connect") } else { json!({}) };
    let logs = Logs::with("log.jsonl", busy_day(down));
    assert_eq!(
        json!([first_server(&logs)["state"], status(&logs)["troubles"]]),
        json!(["steady", []])
    );
    assert_eq!(logs.run("diagnose", &["--fail-on", "regressed"]).code(), 1);
}

#[test]
fn trouble_that_comes_and_goes_has_not_ended_in_a_lull() {
    let down =
        |n: usize| if n >= 500 && n % 250 < 100 { failure("could not connect") } else { json!({}) };
    assert_eq!(diagnose(busy_day(down))["state"], "regressed");
}

#[test]
fn a_slowdown_is_told_beside_the_errors_that_come_with_it() {
    let server = diagnose(busy_day(|n| match n {
        ..800 => json!({}),
        _ if chance(n, 3, 20) => failure("statement timeout"),
        _ => json!({"duration_ms": 700}),
    }));
    assert_eq!([0, 1].map(|it| &server["causes"][it]["symptom"]), ["error", "slow"]);
}

#[test]
fn a_small_tenant_is_named_with_all_its_calls_and_the_time_that_it_broke() {
    let cause = diagnose(busy_day(|n| match n % 31 {
        0 if n > 500 => over(failure("no table records"), json!({"tenant": "small"})),
        0 => json!({"tenant": "small"}),
        _ => json!({}),
    }))["causes"][0]
        .take();
    assert_eq!(
        json!([cause["value"], cause["failed"], cause["total"], cause["onset"]]),
        json!(["small", 22, 22, at(5270)])
    );
}

#[test]
fn servers_that_fail_in_the_same_minute_with_other_errors_are_not_one_incident() {
    let of_server = |(name, error): (&str, &str)| {
        busy_day(|n| {
            over(json!({"server": name}), if n > 900 { failure(error) } else { json!({}) })
        })
    };
    let logs = Logs::with(
        "log.jsonl",
        [("a", "disk full"), ("b", "quota exceeded")].map(of_server).concat(),
    );
    let all = logs.run("diagnose", &["--format", "json"]).json();
    assert_eq!(json!([all["incidents"], all["servers"][1]["state"]]), json!([[], "regressed"]));
}

#[test]
fn one_mistake_that_many_sessions_repeat_is_not_blamed_but_a_call_that_used_to_work_is() {
    let with = |bytes_of_the_bad_call: usize| {
        causes(sessions(200, |n| match n >= 100 && n % 3 == 0 {
            true => over(
                failure("Page not found"),
                json!({"server_version": "4.2.0", "request_bytes": bytes_of_the_bad_call}),
            ),
            false => json!({"server_version": version(n >= 100), "request_bytes": 150 + n % 5}),
        }))
    };
    assert_eq!((with(170), with(152)), (vec![], vec!["cutover server_version=4.2.0".to_owned()]));
}

#[test]
fn a_short_notice_at_the_end_of_a_reply_is_no_regression() {
    let rows = sessions(
        200,
        |n| json!({"server_version": version(n >= 100), "response_bytes": if n >= 100 { 780 } else { 130 }}),
    );
    assert_eq!(diagnose(rows)["state"], "steady");
}

#[test]
fn an_argument_that_the_schema_refuses_and_the_server_lets_through_is_called_ignored() {
    let tools = |name: &str| {
        let schema = json!({"type": "object", "properties": {name: {"type": "boolean"}}, "additionalProperties": false});
        json!([{"name": "search", "inputSchema": schema}])
    };
    let calls = sessions(
        20,
        |n| json!({"server_version": version(n >= 10), "contract_hash": version(n >= 10), "arg_types": ["archived:boolean"]}),
    );
    let lists = contract("4.1.6", "4.1.6", tools("archived"))
        + &contract("4.2.0", "4.2.0", tools("all")).replace(&at(0), &at(100));
    let text = told(&Logs::with("log.jsonl", lists + &calls));
    assert_has(
        &text,
        &[
            "search has been ignoring an argument",
            "`archived` is gone, and calls that send it still succeed",
        ],
    );
    assert!(!text.contains("refused"), "{text}");
}

#[test]
fn an_argument_that_agents_get_past_in_the_same_session_does_not_make_a_server_fail() {
    let with = |tries_again: bool| {
        let describe = |n: usize| {
            let session = if tries_again { n / 3 } else { n };
            let crash =
                over(failure("TypeError: x is undefined"), json!({"arg_types": ["page:string"]}));
            over(
                json!({"session_id": session, "arg_types": []}),
                if n.is_multiple_of(3) { crash } else { json!({}) },
            )
        };
        let server = diagnose(sessions(120, describe));
        (server["verdict"].clone(), server["state"].clone())
    };
    assert_eq!(
        [with(true), with(false)],
        [(json!("data"), json!("steady")), (json!("data"), json!("failing"))]
    );
}

//! What can be told only from several days together is told from their summaries as from their rows.

use fastrand::Rng;
use serde_json::{Value, json};

use super::summaries::{SUMMARISED, ask, at};
use crate::support::*;

const DAY: i64 = 86_400;

/// What the rows say, once summaries have said the same, with the cache cold and warm.
fn verdict(logs: &Logs, question: &str) -> Value {
    let said = |flags: &[&str]| {
        let server = ask(logs, question, flags)["servers"][0].take();
        let findings = server["findings"].as_array().unwrap().iter();
        let rules: Vec<_> = findings.map(|finding| &finding["rule"]).collect();
        json!([server["state"], server["causes"][0]["symptom"], rules])
    };
    let (by_rows, cold) = (said(&[]), said(&SUMMARISED));
    ask(logs, "diagnose", &SUMMARISED);
    assert_eq!([&cold, &said(&SUMMARISED)], [&by_rows; 2], "{question}");
    by_rows
}

/// A handshake, and then these methods.
fn session(start: i64, shared: Value, methods: &[&str]) -> String {
    let shared = over(json!({"session_id": format!("s{start}"), "transport": "http"}), shared);
    let mut rows = String::new();
    for (second, method) in (start..).zip(["initialize"].iter().chain(methods)) {
        let is_work = *method == "tools/call";
        let own = json!({
            "id": format!("{second}"), "ts": at(second), "method": method, "counted": is_work,
            "tool": is_work.then_some("get"),
        });
        rows += &call_row(over(shared.clone(), own));
    }
    let end = json!({
        "event": "mcp_session", "id": format!("end{start}"), "ts": at(start), "method": null, "tool": null,
        "counted": null, "contract_hash": null, "duration_ms": 9000, "end_reason": "deleted",
    });
    rows + &call_row(over(shared, end))
}

/// For three days, with whether each is a tenth that breaks in the middle of the second day.
fn starts() -> impl Iterator<Item = (i64, bool, bool)> {
    (0..600).map(|number| (7 + number * 432, number % 10 == 0, number >= 300))
}

fn other_event(event: &str, second: i64, fields: Value) -> String {
    let shared = json!({"event": event, "schema": 1, "ts": at(second), "server": "crm"});
    format!("{}\n", over(shared, fields))
}

#[test]
fn a_client_that_does_no_work_for_a_whole_day_is_no_monitor_if_it_has_worked_before() {
    for (has_worked, state) in [(true, "regressed"), (false, "steady")] {
        let rows = starts().map(|(start, is_tenth, is_late)| {
            let client = json!({"client_name": if is_tenth { "editor" } else { "agent" }});
            let leaves = is_tenth && (is_late || !has_worked);
            session(start, client, if leaves { &[] } else { &["tools/list", "tools/call"] })
        });
        let logs = Logs::with("crm.jsonl", rows.collect::<String>());
        assert_eq!(verdict(&logs, "diagnose")[0], state);
    }
}

#[test]
fn a_list_is_refused_on_all_days_or_on_none() {
    let tools = json!({"tools": [{"name": "get", "inputSchema": {"type": "string"}}]});
    let list = json!({"contract_hash": "c1:2", "contract": tools.to_string()});
    for (is_used_at_last, state) in [(false, "regressed"), (true, "steady")] {
        let rows = starts().map(|(start, is_tenth, is_late)| {
            let version = 1 + u8::from(is_tenth && is_late);
            let build = json!({"server_version": format!("{version}"), "contract_hash": format!("c1:{version}")});
            let works = version == 1 || (is_used_at_last && start > 2 * DAY);
            session(start, build, &["tools/list", "tools/call"][..1 + usize::from(works)])
        });
        let rows =
            other_event("mcp_contract", DAY + DAY / 2, list.clone()) + &rows.collect::<String>();
        assert_eq!(verdict(&Logs::with("crm.jsonl", rows), "diagnose")[0], state);
    }
}

#[test]
fn an_image_is_no_text_on_the_days_after_its_shape_was_recorded() {
    for (path, is_over) in [("content/*/data:text", false), ("content/*/text:text", true)] {
        let reply = json!({"response_bytes": 400_000, "result_shape": "s1:a"});
        let rows =
            starts().take(300).map(|(start, ..)| session(start, reply.clone(), &["tools/call"]));
        let shape = other_event("mcp_shape", 7, json!({"result_shape": "s1:a", "paths": [path]}));
        let logs = Logs::with("crm.jsonl", shape + &rows.collect::<String>());
        assert_eq!(verdict(&logs, "diagnose").to_string().contains("reply-over-cap"), is_over);
    }
}

#[test]
fn an_acceptance_that_was_undone_after_the_period_does_not_hold() {
    let rows = starts().map(|(start, _, is_late)| {
        let error = json!({"failed": true, "outcome": "tool_error", "error_message": "broken"});
        let own = json!({"id": format!("{start}"), "ts": at(start), "session_id": null});
        call_row(if is_late && start % 5 < 2 { over(own, error) } else { own })
    });
    let logs = Logs::with("crm.jsonl", rows.collect::<String>());
    let notice =
        |second, kind| other_event("mcp_notice", second, json!({"id": kind, "kind": kind}));
    logs.write("accepted.jsonl", notice(2 * DAY, "accepted"));
    let question = "diagnose --since 2026-03-01 --until 2026-03-04";
    assert_eq!(verdict(&logs, question)[0], "steady");
    logs.write("undone.jsonl", notice(9 * DAY, "acceptance_undone"));
    assert_eq!(verdict(&logs, question)[0], "regressed");
    logs.run("compact", &SUMMARISED);
    assert_eq!(verdict(&logs, question)[0], "regressed");
}

#[test]
fn one_large_day_among_small_ones_keeps_its_whole_sample() {
    let (mut dice, mut rows) = (Rng::with_seed(1), String::new());
    let seconds = (0..3 * DAY).step_by(500).chain((3 * DAY..4 * DAY).step_by(4));
    for second in seconds {
        let tenant = if dice.u8(..120) == 0 { 0 } else { dice.u8(1..20) };
        let is_hit = tenant == 0 && second > 3 * DAY + DAY / 2;
        let failed = dice.u8(..100) < if is_hit { 60 } else { 3 };
        rows += &call_row(json!({
            "id": format!("{second}"), "ts": at(second), "session_id": format!("{second}"),
            "tenant": format!("t{tenant}"), "failed": failed, "error_message": failed.then_some("not found"),
        }));
    }
    let logs = Logs::with("crm.jsonl", rows);
    let cause = |flags: &[&str]| ask(&logs, "diagnose", flags)["servers"][0]["causes"][0].clone();
    let [by_rows, by_summaries] = [&[][..], &["--exact-up-to", "1000"]].map(cause);
    assert_eq!(by_rows["value"], "t0");
    assert_eq!(by_summaries["interval"], by_rows["interval"], "it comes from the sample");
}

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

/// A laptop's session of one of two programs that have the same key.
fn session_of(program: &str, start: i64, changes: Value) -> String {
    let shared =
        json!({"transport": "stdio", "build": format!("{program}@1.0.0"), "instance": "laptop"});
    session(start, over(shared, changes), &["tools/call"; 3])
}

/// Each server's program, calls, failed calls and rules, which summaries must give as rows do.
fn programs(logs: &Logs, question: &str) -> Vec<Value> {
    let said = |flags: &[&str]| {
        let told = |server: &Value| {
            let rules = server["findings"].as_array().unwrap().iter().map(|it| &it["rule"]);
            json!([server["runs"], server["state"], server["calls"], Vec::from_iter(rules)])
        };
        Vec::from_iter(ask(logs, question, flags)["servers"].as_array().unwrap().iter().map(told))
    };
    let (by_rows, cold) = (said(&[]), said(&SUMMARISED));
    ask(logs, "diagnose", &SUMMARISED);
    assert_eq!([&cold, &said(&SUMMARISED)], [&by_rows; 2], "{question}");
    by_rows
}

#[test]
fn two_programs_with_one_key_are_judged_apart_whether_or_not_they_share_a_day() {
    for do_share_days in [true, false] {
        let rows = (0..500).map(|number| {
            let start = number * 864;
            let is_beta = if do_share_days { number % 2 == 1 } else { start >= 3 * DAY };
            let noise =
                json!({"session_id": format!("s{start}"), "kind": "stdout_noise", "message": "up"});
            let noise = is_beta.then(|| {
                other_event("mcp_notice", start, over(noise, json!({"id": format!("n{start}")})))
            });
            session_of(if is_beta { "beta" } else { "alpha" }, start, json!({}))
                + &noise.unwrap_or_default()
        });
        let servers = programs(&Logs::with("crm.jsonl", rows.collect::<String>()), "diagnose");
        let noisy = servers.iter().filter(|it| it[3].to_string().contains("stdout-noise"));
        assert_eq!(
            (servers.len(), Vec::from_iter(noisy.map(|it| &it[0]))),
            (2, vec![&json!("beta")])
        );
    }
}

#[test]
fn another_machine_outside_the_period_does_not_join_two_programs() {
    let rows = (0..600).map(|number| {
        let start = number * 864;
        let host = json!({"instance": if start < DAY { "old" } else { "laptop" }});
        session_of(["alpha", "beta"][number as usize % 2], start, host)
    });
    let logs = Logs::with("crm.jsonl", rows.collect::<String>());
    let question = format!("diagnose --baseline 0 --since {}", at(2 * DAY));
    assert_eq!(programs(&logs, &question).len(), 2);
}

#[test]
fn a_loop_of_refusals_that_are_expected_is_no_finding() {
    let refused =
        json!({"failed": true, "outcome": "tool_error", "error_class": "auth", "http_status": 401});
    let rows = (0..500).map(|number| match number % 100 {
        30 => (0..12)
            .map(|n| call_row(over(refused.clone(), json!({"ts": at(number * 864 + n)}))))
            .collect(),
        _ => session(number * 864, json!({}), &["tools/call"; 3]),
    });
    let logs = Logs::with("crm.jsonl", rows.collect::<String>());
    let has_loop =
        |question| verdict(&logs, question)[2].to_string().contains("authorization-loop");
    assert_eq!([has_loop("diagnose"), has_loop("diagnose --expect auth")], [true, false]);
}

#[test]
fn a_worker_whose_pod_has_a_new_name_each_day_does_not_lose_its_client() {
    let rows = (0..900).map(|number| {
        let burst = number / 5 * 2880;
        let start = burst + number % 5 * if burst > 4 * DAY { 10 } else { 400 };
        session(start, json!({"instance": format!("pod{}", burst / DAY)}), &["tools/call"; 3])
    });
    assert_eq!(
        verdict(&Logs::with("crm.jsonl", rows.collect::<String>()), "diagnose")[0],
        "steady"
    );
}

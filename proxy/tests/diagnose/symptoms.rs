//! What got worse, on a server whose agents make mistakes all day.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

fn first_cause(rows: String, keys: &[&str]) -> Value {
    let server = diagnose(rows);
    assert_eq!(server["state"], "regressed", "{server}");
    keys.iter().map(|key| server["causes"][0][key].clone()).collect()
}

#[test]
fn a_normal_day_is_steady_and_its_errors_are_background() {
    let logs = Logs::with("log.jsonl", busy_day(|_| json!({})));
    let server = first_server(&logs);
    assert_eq!((&server["state"], &server["causes"]), (&json!("steady"), &json!([])));
    let background = &server["background"][0];
    assert_eq!([&background["tool"], &background["error"]], ["get", "Record <n> not found"]);
    assert_eq!(background["total"], 400);
    let text = logs.run("diagnose", &[]).text();
    assert_has(&text, &["Steady: nothing is worse than usual.", "As usual: "]);
    assert!(text.lines().count() <= 5 && !text.contains("Next"), "{text}");
}

#[test]
fn a_few_new_errors_on_one_replica_come_first_and_are_the_ones_quoted() {
    let logs = Logs::with(
        "log.jsonl",
        busy_day(|n| match n % 4 == 1 && chance(n, 7, 7) {
            true => failure(&format!("Error calling tool '{}': no table cold_{n}", tool_of(n))),
            false => json!({}),
        }),
    );
    let server = first_server(&logs);
    assert_eq!(named(&server, "causes"), ["fleet instance=pod-1"]);
    let cause = &server["causes"][0];
    assert_eq!([&cause["symptom"], &cause["error"]], ["error", "no table <masked>"]);
    assert_eq!(cause["tools"].as_array().unwrap().len(), 3, "one error under three tools' names");
    assert!(!server["ruled_out"].to_string().contains("fleet"));
    assert_has(&told(&logs), &["The error: “Error calling tool"]);
}

#[test]
fn a_symptom_that_falls_short_of_a_cause_still_keeps_the_fleet_from_being_ruled_out() {
    let server = diagnose(busy_day(|n| if n % 160 == 1 { failure("no table") } else { json!({}) }));
    assert!(!server["ruled_out"].to_string().contains("fleet"), "{server}");
}

#[test]
fn calls_that_clients_give_up_on_are_a_hang_though_none_counts_as_failed() {
    let hung = json!({"outcome": "cancelled", "failed": false, "counted": false, "duration_ms": 5000, "error_message": null});
    let rows = busy_day(|n| if n % 4 == 2 && n >= 600 { hung.clone() } else { json!({}) });
    let keys = ["verdict", "symptom", "value", "onset", "ongoing", "failed", "total"];
    assert_eq!(
        first_cause(rows, &keys),
        json!(["fleet", "hang", "pod-2", at(6020), true, 150, 150])
    );
}

#[test]
fn a_canary_that_is_slow_or_returns_far_less_or_sends_errors_as_successes_is_named() {
    for (symptom, change) in [
        ("slow", json!({"duration_ms": 600})),
        ("size", json!({"response_bytes": 120})),
        ("shape", json!({"flags": ["suspected_error"]})),
        ("shape", json!({"violations": ["structuredContent/id:required"]})),
    ] {
        let rows = busy_day(|n| match n % 4 == 3 {
            true => over(json!({"server_version": "4.2.0"}), change.clone()),
            false => json!({}),
        });
        assert_eq!(
            first_cause(rows, &["verdict", "symptom", "value"]),
            json!(["fleet", symptom, "4.2.0"])
        );
    }
}

#[test]
fn a_release_that_only_rewords_its_errors_or_says_things_twice_is_harmless() {
    let server = diagnose(busy_day(|n| {
        let message = is_mistake(n).then_some("Unknown id");
        let new =
            json!({"server_version": "4.2.0", "error_message": message, "response_bytes": 4200});
        if n >= 700 { new } else { json!({}) }
    }));
    assert_eq!((&server["state"], &server["causes"]), (&json!("steady"), &json!([])));
}

#[test]
fn a_build_that_multiplies_everyones_failures_is_not_narrowed_to_who_always_failed_most() {
    let rows = sessions(6000, |n| {
        let (is_new, tenant) = (chance(n, 1, 30), n % 8);
        let rate = if tenant == 0 { 12 } else { 1 } * if is_new { 6 } else { 1 };
        json!({"server_version": version(is_new), "tenant": tenant, "failed": chance(n, 2, rate)})
    });
    assert_eq!(causes(rows)[0], "fleet server_version=4.2.0");
}

#[test]
fn a_credential_that_expires_is_its_tenants_and_the_advice_is_to_sign_in() {
    let refused = failure("upstream said 401 Unauthorized");
    let logs = Logs::with(
        "log.jsonl",
        busy_day(|n| if n % 5 == 3 && n > 900 { refused.clone() } else { json!({}) }),
    );
    assert_eq!(first_server(&logs)["causes"][0]["value"], "t3");
    assert_has(
        &told(&logs),
        &["failing since 2026-03-02 14:30:30Z, for tenant t3", "Have tenant t3 sign in again"],
    );
}

#[test]
fn one_outage_on_three_servers_is_told_once_and_has_ended() {
    let of_server = |name: &str, outage: std::ops::Range<usize>| {
        let down = |n| {
            if outage.contains(&n) { failure("could not connect to pg-main") } else { json!({}) }
        };
        busy_day(|n| over(json!({"server": name}), down(n)))
    };
    let rows = [("a", 500..540), ("b", 502..541), ("c", 501..539), ("d", 900..940)]
        .map(|it| of_server(it.0, it.1));
    let logs = Logs::with("log.jsonl", rows.concat());
    let all = logs.run("diagnose", &["--format", "json"]).json();
    assert_eq!(all["incidents"].as_array().unwrap().len(), 1);
    let incident = &all["incidents"][0];
    assert_eq!(json!([incident["servers"], incident["onset"]]), json!([["a", "b", "c"], at(5000)]));
    assert_eq!(all["servers"][0]["causes"][0]["ongoing"], false);
    let text = logs.run("diagnose", &[]).text();
    assert!(text.starts_with("a, b and c got worse together"), "{text}");
    assert_eq!(
        text.matches("pg-main").count(),
        2,
        "once for the three, and once for the other:\n{text}"
    );
}

#[test]
fn the_page_opens_with_all_servers_and_charts_the_symptom_that_is_blamed() {
    let slow = busy_day(|n| {
        if n % 4 == 3 { json!({"server_version": "4.2.0", "duration_ms": 600}) } else { json!({}) }
    });
    let logs = Logs::with("log.jsonl", slow + &busy_day(|_| json!({"server": "other"})));
    let page = logs.run("diagnose", &["--format", "html"]).text();
    let overview = page.split("<article").next().unwrap();
    assert_has(
        overview,
        &[">crm (server side)<", ">regressed<", ">other (server side)<", ">steady<"],
    );
    assert_has(&page, &["slow calls over time, by server version", " of 300 were slow"]);
}

//! Latency as a distribution: a tail, a doubled median, and a drift. Heavier work is none of them.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

/// From 100 to 400 ms.
fn usual_ms(n: usize) -> usize {
    100 + n * 7919 % 301
}

/// The canary has every fourth call of the second half.
fn with_canary(duration_ms: impl Fn(usize) -> usize) -> Logs {
    let describe = |n: usize| match n >= 400 && n.is_multiple_of(4) {
        true => json!({"server_version": "4.2.0", "duration_ms": duration_ms(n)}),
        false => json!({"server_version": "4.1.6", "duration_ms": usual_ms(n)}),
    };
    Logs::with("log.jsonl", sessions(2400, describe))
}

fn gate(logs: &Logs, flags: &[&str]) -> Value {
    logs.run(
        "gate",
        &[&["--candidate", "4.2.0", "--format", "json", "--until", &at(24_000)], flags].concat(),
    )
    .json()
}

#[test]
fn a_worse_tail_is_told_by_its_percentile_and_stops_the_canary() {
    let logs = with_canary(|n| usual_ms(n) * if chance(n, 1, 8) { 20 } else { 1 });
    assert_has(&told(&logs), &["slow on 4.2.0", "as the 99th percentile of 500 calls"]);
    assert_eq!(gate(&logs, &[])["verdict"], "worse");
}

#[test]
fn a_doubled_median_stops_the_canary_unless_the_margin_allows_it() {
    let logs = with_canary(|n| 2 * usual_ms(n));
    assert_has(&told(&logs), &["slow on 4.2.0", "as the median of 500 calls"]);
    assert_eq!(gate(&logs, &[])["verdict"], "worse");
    let allowed = gate(&logs, &["--latency-margin", "3"]);
    assert_eq!(
        (&allowed["verdict"], &allowed["margin"]["latency"]),
        (&json!("no_worse"), &json!(3.0))
    );
    assert_eq!(allowed["tested"], json!(["error", "hang", "slow"]));
    assert_has(
        allowed["reason"].as_str().unwrap(),
        &["less than about 3 times", "could show these: empty results"],
    );
}

#[test]
fn a_little_slower_and_heavier_work_are_no_regression() {
    let logs = with_canary(|n| usual_ms(n) * 5 / 4);
    assert_eq!(
        (first_server(&logs)["causes"].take(), gate(&logs, &[])["verdict"].take()),
        (json!([]), json!("no_worse"))
    );
    let work = |n| if n < 600 { 1 } else { 3 };
    let heavier = |n| json!({"duration_ms": work(n) * usual_ms(n), "request_bytes": 500 * work(n)});
    assert_eq!(diagnose(sessions(1200, heavier))["causes"], json!([]));
    let newcomer = |n: usize| match n > 700 && n.is_multiple_of(4) {
        true => json!({"tenant": "large", "duration_ms": 8 * usual_ms(n)}),
        false => json!({"tenant": n % 7, "duration_ms": usual_ms(n)}),
    };
    assert_eq!(diagnose(sessions(1200, newcomer))["causes"], json!([]));
}

#[test]
fn a_drift_that_a_restart_resets_is_not_over_until_the_new_process_is_as_old() {
    let leak = |restart: usize, end: usize, leaks_again: bool| {
        let describe = |n: usize| {
            let age = if n < restart { n } else { (n - restart) * usize::from(leaks_again) };
            json!({"side": "server", "instance": n >= restart, "duration_ms": usual_ms(n) * (120 + age) / 120})
        };
        Logs::with("log.jsonl", sessions(end, describe))
    };
    let logs = leak(700, 900, true);
    assert_has(
        &told(&logs),
        &["has been slow since", "It grew steadily", "A restart at", "what builds up"],
    );
    assert_eq!(first_server(&logs)["causes"][0]["ongoing"], true);
    assert_eq!(first_server(&leak(700, 1600, false))["causes"][0]["ongoing"], false);
}

#[test]
fn a_slower_canary_is_stopped_wherever_in_the_range_and_whatever_the_first_calls_took() {
    let cases: [fn(usize, bool) -> usize; 3] = [
        |n, is_new| if chance(n, 1, 70) { 20 } else { usual_ms(n) * if is_new { 30 } else { 3 } },
        |n, is_new| if n < 60 { 3000 } else { usual_ms(n) * if is_new { 4 } else { 1 } },
        |n, is_new| if n < 60 { 10 } else { usual_ms(n) * if is_new { 4 } else { 1 } },
    ];
    for duration_ms in cases {
        let is_new = |n: usize| n >= 400 && n.is_multiple_of(4);
        let describe = |n| json!({"server_version": version(is_new(n)), "duration_ms": duration_ms(n, is_new(n))});
        assert_eq!(
            gate(&Logs::with("log.jsonl", sessions(2400, describe)), &[])["verdict"],
            "worse"
        );
    }
}

#[test]
fn a_tool_that_is_slower_by_less_than_the_margin_is_not_named_beside_one_that_is_slow() {
    let describe = |n: usize| {
        let (is_canary, is_search) = (n.is_multiple_of(5), n.is_multiple_of(2));
        let usual = usual_ms(n) as f64 / 2000.0;
        json!({
            "server_version": if is_canary { "4.2.0" } else { "4.1.6" },
            "tool": if is_search { "search" } else { "get" },
            "duration_ms": if is_canary && is_search { 500.0 } else if is_canary { 5.0 * usual } else { usual },
        })
    };
    let server = first_server(&Logs::with("log.jsonl", sessions(600, describe)));
    assert_eq!(server["causes"][0]["tools"], json!(["search"]));
}

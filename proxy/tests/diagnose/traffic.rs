//! Traffic that drops or stops, against what is usual for that time.

use mcpblame_record::Timestamp;
use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

const HOUR: usize = 60;
const DAY: usize = 24 * HOUR;

/// From noon on a Monday. `calls` gives those of the clients "app" and "batch" in each minute.
fn minutes(count: usize, calls: impl Fn(usize) -> [usize; 2]) -> String {
    let of_minute = |minute: usize| {
        let clients = ["app", "batch"].into_iter().zip(calls(minute));
        clients.flat_map(move |(client, count)| {
            (0..count).map(move |n| (client, 60 * minute + 60 * n / count))
        })
    };
    let row = |(client, second): (&str, usize)| {
        call_row(
            json!({"ts": at(second), "side": "server", "client_name": client, "session_id": null}),
        )
    };
    (0..count).flat_map(of_minute).map(row).collect()
}

fn diagnosis(rows: String) -> Value {
    let logs = Logs::with("log.jsonl", rows);
    run(mcpblame().args(["diagnose", "--format", "json"]).arg(logs.path.join("log.jsonl")), "")
        .json()["servers"][0]
        .take()
}

/// Busy from 09:00 to 18:00 on weekdays, and nearly idle otherwise.
fn office(minute: usize) -> usize {
    let (day, hour) = ((minute + 12 * HOUR) / DAY, (minute + 12 * HOUR) % DAY / HOUR);
    if day % 7 < 5 && (9..18).contains(&hour) { 6 } else { usize::from(minute.is_multiple_of(30)) }
}

#[test]
fn a_client_that_stops_is_named_and_one_that_another_replaces_is_not() {
    let server = diagnosis(minutes(40, |minute| [if minute < 25 { 90 } else { 0 }, 40]));
    assert_eq!(
        (&server["state"], &server["causes"][0]["symptom"]),
        (&json!("regressed"), &json!("traffic"))
    );
    assert!(
        named(&server, "causes")[0].starts_with("client client_name=app time=2026-03-02T12:25"),
        "{server}"
    );
    let server = diagnosis(minutes(40, |minute| if minute < 25 { [90, 40] } else { [0, 130] }));
    assert_eq!(server["causes"], json!([]));
}

#[test]
fn nights_and_weekends_are_usual_and_a_weekday_without_its_traffic_is_not() {
    let usual = diagnosis(minutes(9 * DAY, |minute| [office(minute), 0]));
    assert_eq!((&usual["state"], &usual["causes"]), (&json!("steady"), &json!([])));
    // It breaks in the night before the second Thursday, so there is no sudden drop to see.
    let broken = |minute| {
        [if minute < 9 * DAY + 12 * HOUR { office(minute) } else { office(minute).min(1) }, 0]
    };
    let server = diagnosis(minutes(10 * DAY + 5 * HOUR, broken));
    assert_eq!(
        (&server["state"], &server["causes"][0]["symptom"]),
        (&json!("regressed"), &json!("traffic"))
    );
}

#[test]
fn a_live_server_whose_calls_have_stopped_is_worse_and_an_idle_laptop_is_not() {
    let state = |fields: Value| {
        let first = mcpblame_store::now().plus_micros(-3_600_000_000);
        let time = |n: usize| Timestamp::to_string(&first.plus_micros(n as i64 * 500_000));
        let rows = (0..3600).map(|n| call_row(over(json!({"ts": time(n)}), fields.clone())));
        Logs::with("log.jsonl", rows.collect::<String>())
            .run("status", &["--format", "json"])
            .json()["servers"][0]["state"]
            .take()
    };
    assert_eq!(state(json!({"side": "server"})), "regressed");
    assert_eq!(state(json!({"transport": "stdio"})), "steady");
    assert_ne!(state(json!({"transport": "http"})), "regressed");
}

#[test]
fn the_end_of_a_burst_or_of_a_job_that_comes_and_goes_is_no_drop() {
    let burst = minutes(10 * HOUR, |minute| {
        [if (4 * HOUR..8 * HOUR).contains(&minute) { 35 } else { 5 }, 0]
    });
    let job =
        minutes(12 * HOUR, |minute| [5, if (minute / HOUR).is_multiple_of(2) { 30 } else { 0 }]);
    assert_eq!([burst, job].map(|rows| diagnosis(rows)["causes"].take()), [json!([]), json!([])]);
}

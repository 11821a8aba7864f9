use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(unix)]
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::bucket::{Bucket, Mood};
use super::canary::{Fleet, NEW_ERROR, broken};
use super::webhooks::Receiver;
use crate::support::*;

const FLAGS: [&str; 3] = ["--every=50ms", "--admin=0", "--end-after=30s"];

pub(super) fn watch(fleet: &Fleet, flags: &[&str]) -> Running {
    let mut command = mcpblame();
    command.arg("watch").arg(&fleet.logs.path).arg("--state").arg(fleet.logs.beside("state"));
    Running::start(command.args(FLAGS).args(flags))
}

pub(super) fn wait_for_calls(watch: &Running, count: usize) {
    wait_until("the calls are read", || metric(watch, &["watch_calls_total"]) == count as f64);
}

fn verdict(watch: &Running, candidate: &str) -> Value {
    let reply = get(watch, &format!("/gate?server=crm&candidate={candidate}"), &[]);
    assert_has(&reply, &["HTTP/1.1 200 "]);
    serde_json::from_str::<Value>(reply.split_once("\r\n\r\n").unwrap().1).unwrap()["verdict"]
        .take()
}

#[test]
#[cfg(unix)]
fn a_regression_and_its_end_are_posted_once_across_an_outage_and_restarts() {
    let (fleet, is_down) = (Fleet::since(200), Arc::new(AtomicBool::new(true)));
    let own = is_down.clone();
    let (receiver, webhook) =
        Receiver::answering(
            move |_| if own.load(Ordering::SeqCst) { "502 Down" } else { "200 OK" },
        );
    let mut first = watch(fleet.add(0..500, None), &[&webhook]);
    wait_for_calls(&first, 500);
    assert_eq!(metric(&first, &["watch_state", "steady"]), 1.0);

    fleet.add(500..800, Some(&broken()));
    wait_until("the post fails", || metric(&first, &["webhook_failing"]) == 1.0);
    wait_for_calls(&first, 800);
    assert_eq!(metric(&first, &["watch_state", "regressed"]), 1.0);
    assert_eq!(verdict(&first, "b2"), "worse");
    first.signal(Signal::SIGTERM);
    let ran = first.wait();
    assert_eq!((ran.code(), ran.stderr.matches("HTTP 502").count()), (0, 1));
    assert_has(&ran.text(), &[NEW_ERROR, "4.2.0"]);

    is_down.store(false, Ordering::SeqCst);
    let second = watch(&fleet, &[&webhook]);
    wait_until("the message is taken", || metric(&second, &["waiting_messages"]) == 0.0);
    second.signal(Signal::SIGTERM);
    let third = watch(fleet.add(800..900, Some(&broken())), &[&webhook]);
    wait_for_calls(&third, 900);
    fleet.add(900..1900, None);
    wait_until("the end is posted", || receiver.events().len() > 1);
    assert_eq!(receiver.events(), ["regressed", "ended"]);
    let [opened, ended] = [0, 1].map(|at| receiver.taken()[at]["servers"][0].take());
    assert_eq!([&opened["verdict"], &opened["incident"]["severity"]], ["fleet", "critical"]);
    assert!(
        opened["incident"]["id"].is_string() && opened["incident"]["id"] == ended["incident"]["id"]
    );
}

#[test]
fn an_alert_does_not_end_while_records_are_missing() {
    let (fleet, (receiver, webhook)) = (Fleet::since(200), Receiver::start());
    let watch = watch(fleet.add(0..500, None).add(500..900, Some(&broken())), &[&webhook]);
    wait_until("it is posted", || receiver.events() == ["regressed"]);
    let gap = json!({"event": "mcp_gap", "server": "crm", "side": "server", "count": 400, "ts": mcpblame_store::now()});
    fleet.logs.write("gap.jsonl", format!("{gap}\n"));
    wait_until("the gap is read", || get(&watch, "/diagnosis.json", &[]).contains(r#""gap""#));
    fleet.add(900..1900, None);
    wait_for_calls(&watch, 1900);
    let first = metric(&watch, &["last_look"]);
    wait_until("it has looked again", || metric(&watch, &["last_look"]) > first + 1.0);
    assert_eq!(receiver.events(), ["regressed"]);
}

#[test]
fn unwritten_records_are_missed_until_a_gap_counts_them() {
    let fleet = Fleet::since(200);
    let watch = watch(fleet.add(0..500, None), &[]);
    wait_for_calls(&watch, 500);
    let is_missed = || get(&watch, "/diagnosis.json", &[]).contains("could not be written");
    // 63726d is "crm".
    let note = fleet.logs.write("unwritten-1-0-server-63726d-0a0a", "");
    wait_until("the note is read", is_missed);
    assert_eq!(metric(&watch, &["watch_state", "unknown"]), 1.0);
    std::fs::remove_file(note).unwrap();
    wait_until("the note is forgotten", || !is_missed());
    assert_eq!(watch.stderr().matches("could not be written").count(), 1);
}

#[test]
fn an_incident_ends_when_its_server_is_accepted() {
    let (fleet, (receiver, webhook)) = (Fleet::since(200), Receiver::start());
    let _watch = watch(fleet.add(0..500, None).add(500..800, Some(&broken())), &[&webhook]);
    wait_until("it is posted", || receiver.events() == ["regressed"]);
    assert_eq!(run(mcpblame().args(["accept", "crm"]).arg(&fleet.logs.path), "").code(), 0);
    wait_until("its end is posted", || receiver.events() == ["regressed", "ended"]);
    assert_has(&receiver.taken()[1].to_string(), &["was accepted as it is"]);
}

#[test]
fn an_alert_that_is_a_week_old_is_closed_with_a_message() {
    let (fleet, (receiver, webhook)) = (Fleet::since(10), Receiver::start());
    let then = mcpblame_store::now().plus_micros(-8 * 86_400_000_000).micros();
    let alert = json!({"opened": then, "told": then, "summary": "Worse.", "ended": null});
    let state = json!({"alerts": {"crm": alert}, "outbox": []});
    std::fs::write(fleet.logs.beside("state"), state.to_string()).unwrap();
    let watch = watch(fleet.add(0..10, None), &[&webhook]);
    wait_until("it is posted", || receiver.events() == ["expired"]);
    let text = receiver.taken()[0]["text"].to_string();
    assert_has(&text, &["crm was not seen to recover in seven days", "Worse."]);
    let closed = "mcpblame_watch_alert{server=\"crm\"} 0\n";
    wait_until("it is closed", || get(&watch, "/metrics", &[]).contains(closed));
}

#[test]
fn logs_that_have_stopped_are_lost_traffic_and_never_a_pass() {
    for (stale_after, wanted, state) in
        [("1h", "no_worse", "steady"), ("5m", "unknown", "regressed")]
    {
        let fleet = Fleet::since(900);
        let watch = watch(fleet.add(0..3000, Some(&json!({}))), &["--stale-after", stale_after]);
        wait_for_calls(&watch, 3000);
        assert_eq!([verdict(&watch, "b2"), verdict(&watch, "b9")], [wanted, "unknown"]);
        assert_eq!(metric(&watch, &["watch_state", state]), 1.0);
    }
}

#[test]
fn the_port_checks_its_token_and_its_host_and_changes_nothing() {
    let fleet = Fleet::since(10);
    fleet.add(0..50, Some(&json!({"server": "a\"b\\"})));
    let watch = watch(&fleet, &["--admin-token", "s3cret"]);
    let bearer = "Authorization: Bearer s3cret";
    wait_until("it has looked", || get(&watch, "/", &[bearer]).contains("<html"));
    for (path, headers, wanted) in [
        ("/healthz", &[][..], "200 "),
        ("/diagnosis.json", &[], "401 "),
        ("/metrics?token=s3cre", &[], "401 "),
        ("/diagnosis.json?token=s3cret", &[], r#""server":"crm""#),
        ("/metrics", &[bearer], r#"server="a\"b\\""#),
        ("/?server=crm", &["Authorization: Basic OnMzY3JldA=="], "All servers"),
        ("/?server=crm", &["Authorization: Basic czNjcmV0Og=="], "401 "),
        ("/?token=s3cret", &[], r#"href="?server=crm&amp;token=s3cret""#),
        ("/?server=nobody", &[bearer], "404 "),
        ("/gate", &[bearer], "400 "),
        ("/", &[bearer, "Host: evil.example"], "403 "),
    ] {
        assert_has(&get(&watch, path, headers), &[wanted]);
    }
    let drain = request("POST /drain", &[bearer], "");
    assert_has(&text(&Wire::connect(&admin_address(&watch)).send(drain).message()), &["405 "]);
}

#[test]
fn a_bucket_that_is_down_is_an_incident_with_one_warning_and_a_metric() {
    let (home, bucket) = (Logs::new(), Bucket::new(Mood::Refusing));
    let mut command = mcpblame();
    command.env(HOME, &home.path).envs(bucket.variables());
    let (receiver, webhook) = Receiver::start();
    let watch = Running::start(command.args(["watch", "s3://logs", &webhook]).args(FLAGS));
    wait_until("it has failed", || metric(&watch, &["source_failing"]) == 1.0);
    let first = metric(&watch, &["last_look"]);
    wait_until("it has looked again", || metric(&watch, &["last_look"]) > first + 1.0);
    assert_eq!(watch.stderr().matches("s3://logs").count(), 1);
    wait_until("it is posted", || receiver.events() == ["regressed"]);
    assert_has(&receiver.taken()[0].to_string(), &["cannot read the logs", r#""blind":true"#]);
    assert_has(&get(&watch, "/", &[]), &["s3://logs", "could not be read", "1 open incident"]);
    assert_has(&get(&watch, "/diagnosis.json", &[]), &[r#""file":"s3://logs"#]);
}

#[test]
fn a_state_from_a_later_release_is_named_and_left_alone() {
    let fleet = Fleet::since(0);
    std::fs::write(fleet.logs.beside("state"), r#"{"version": 2}"#).unwrap();
    let ran = watch(&fleet, &[]).wait();
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["from a later mcpblame"]);
}

#[test]
fn a_state_of_version_1_is_read_with_its_waiting_message() {
    let (fleet, (receiver, webhook)) = (Fleet::since(0), Receiver::start());
    std::fs::write(fleet.logs.beside("state"), include_str!("../samples/watch-1.json")).unwrap();
    let _watch = watch(&fleet, &[&webhook]);
    wait_until("it is posted", || receiver.events() == ["regressed"]);
}

#[test]
fn a_damaged_state_is_set_aside_and_watch_starts() {
    for damaged in ["{", "", r#"{"alerts": 7}"#] {
        let fleet = Fleet::since(10);
        std::fs::write(fleet.logs.beside("state"), damaged).unwrap();
        let watch = watch(fleet.add(0..50, None), &[]);
        wait_for_calls(&watch, 50);
        assert_has(&watch.stderr(), &["is damaged", "state.damaged-1"]);
        assert_eq!(std::fs::read_to_string(fleet.logs.beside("state.damaged-1")).unwrap(), damaged);
    }
}

#[test]
fn without_the_token_a_port_that_others_can_reach_tells_only_verdicts() {
    let fleet = Fleet::since(100);
    fleet.add(0..500, Some(&broken()));
    let hook = r#"{"name":"crm","metadata":{"candidate":"b2"}}"#;
    for (token, gate) in [("", "200 "), ("s3cret", "401 ")] {
        let mut command = mcpblame();
        command.arg("watch").arg(&fleet.logs.path).arg("--state").arg(fleet.logs.beside("state"));
        let watch =
            Running::start(command.arg("--admin=0.0.0.0:0").env("MCPBLAME_ADMIN_TOKEN", token));
        let address = admin_address(&watch).replace("0.0.0.0", "127.0.0.1");
        let ask = |line: &str, body: &str| {
            text(&Wire::connect(&address).send(request(line, &[], body)).message())
        };
        wait_until("it has looked", || ask("POST /gate/flagger/rollback", hook).contains("200 OK"));
        for (line, status) in [
            ("GET /", "401 "),
            ("GET /diagnosis.json", "401 "),
            ("GET /gate?candidate=b2", gate),
            ("POST /gate/flagger/promote", "409 "),
            ("POST /gate/flagger/rollback", "200 "),
        ] {
            let reply = ask(line, if line.starts_with("POST") { hook } else { "" });
            assert!(reply.contains(status) && !reply.contains(NEW_ERROR), "{line}: {reply}");
        }
        assert_eq!(
            ask("GET /gate?candidate=b2&token=s3cret", "").contains(NEW_ERROR),
            !token.is_empty()
        );
    }
}

#[test]
fn a_rollout_that_breaks_the_contract_shows_in_a_metric() {
    let logs = Logs::new();
    run(mcpblame().args(["demo", "--log-dir"]).arg(&logs.path), "");
    let mut command = mcpblame();
    let watch = Running::start(
        command.arg("watch").arg(&logs.path).arg("--state").arg(logs.beside("state")).args(FLAGS),
    );
    wait_until("it has looked", || metric(&watch, &["watch_calls_total"]) > 0.0);
    assert_eq!(
        ["crm", "search"].map(|name| metric(&watch, &["breaking_changes", name])),
        [1.0, 0.0]
    );
}

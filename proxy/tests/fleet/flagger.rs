//! Whole rollouts, in the order of Flagger's scheduler. At each tick it calls the rollback hook, and then the
//! promotion hook. Its first tick for a revision comes before that revision's first call.

use std::ops::Range;

use serde_json::{Value, json};

use super::canary::{Fleet, broken};
use super::watch::{wait_for_calls, watch};
use crate::support::*;

/// The hooks that succeed.
fn tick(watch: &Running, checksum: &str) -> Vec<&'static str> {
    let body =
        json!({"name": "crm", "namespace": "mcp", "phase": "Progressing", "checksum": checksum});
    let succeeds = |hook: &&str| {
        let asked = request(&format!("POST /gate/flagger/{hook}"), &[], body.to_string());
        text(&Wire::connect(&admin_address(watch)).send(asked).message()).contains("200 OK")
    };
    ["rollback", "promote"].into_iter().filter(succeeds).collect()
}

fn canary(name: &str, is_bad: bool) -> Value {
    let own = json!({"instance": name, "build": name, "labels": {"app": "crm"}});
    if is_bad { over(own, broken()) } else { own }
}

#[test]
fn each_revision_gets_its_own_verdict_also_across_a_restart() {
    for (is_first_bad, restarts) in [(true, false), (false, false), (true, true), (false, true)] {
        let fleet = Fleet::since(560);
        let mut running = watch(fleet.add(0..100, None), &["--stale-after=1h"]);
        let play = |running: &Running, calls: Range<i64>, checksum: &str, is_bad: bool| {
            wait_for_calls(running, calls.start as usize);
            assert_eq!(tick(running, checksum), [""; 0], "{checksum} has had no call");
            fleet.add(calls.clone(), Some(&canary(checksum, is_bad)));
            wait_for_calls(running, calls.end as usize);
            assert_eq!(tick(running, checksum), [if is_bad { "rollback" } else { "promote" }]);
        };
        play(&running, 100..2800, "first", is_first_bad);
        if restarts {
            running.kill();
            running = watch(&fleet, &["--stale-after=1h"]);
        }
        play(&running, 2800..5500, "second", !is_first_bad);
        assert_eq!(["third", "fourth"].map(|it| tick(&running, it).len()), [0, 0]);
    }
}

#[test]
fn a_canary_that_left_before_watch_was_ever_asked_gives_no_verdict() {
    let fleet = Fleet::since(120);
    let watch = watch(fleet.add(0..500, Some(&canary("old", true))).add(500..1200, None), &[]);
    wait_for_calls(&watch, 1200);
    assert_eq!(tick(&watch, "fixed"), [""; 0]);
}

#[test]
fn an_idle_canary_and_a_late_pod_of_the_last_build_are_not_the_new_revision() {
    let fleet = Fleet::since(400);
    let watch = watch(fleet.add(0..2800, Some(&canary("idle", false))), &[]);
    wait_for_calls(&watch, 2800);
    assert_eq!(tick(&watch, "first"), [""; 0]);
    fleet.add(2800..3200, Some(&canary("bad", true)));
    wait_for_calls(&watch, 3200);
    assert_eq!([tick(&watch, "first"), tick(&watch, "second")], [vec!["rollback"], vec![]]);
    fleet.add(3200..3600, Some(&over(canary("bad", true), json!({"instance": "late"}))));
    wait_for_calls(&watch, 3600);
    assert_eq!(tick(&watch, "second"), [""; 0]);
}

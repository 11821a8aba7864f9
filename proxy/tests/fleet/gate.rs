use serde_json::json;

use super::canary::{Fleet, NEW_ERROR, broken};
use crate::support::*;

fn gate(fleet: &Fleet, candidate: &str) -> Ran {
    fleet.logs.run("gate", &["--candidate", candidate, "--format", "json"])
}

#[test]
fn each_symptom_stops_a_canary_by_any_of_its_names() {
    for (fields, symptom) in [
        (broken(), "error"),
        (json!({"duration_ms": 900}), "slow"),
        (
            json!({"failed": true, "outcome": "cancelled", "error_class": "timeout", "duration_ms": 60_000}),
            "hang",
        ),
    ] {
        let fleet = Fleet::since(100);
        fleet.add(0..500, Some(&fields));
        for candidate in ["4.2.0", "b2", "b2-0"] {
            let ran = gate(&fleet, candidate);
            assert_eq!(
                (ran.code(), &ran.json()["symptom"]),
                (1, &json!(symptom)),
                "{}",
                ran.text()
            );
        }
        assert_eq!(symptom == "error", gate(&fleet, "b2").json()["error"] == NEW_ERROR);
    }
}

#[test]
fn a_good_canary_is_too_early_and_then_passes_while_gate_waits() {
    let fleet = Fleet::since(290);
    let early = gate(fleet.add(0..50, Some(&json!({}))), "b2");
    assert_eq!((early.code(), &early.json()["verdict"]), (3, &json!("too_early")));
    let mut waiting = Running::start(
        mcpblame().arg("gate").arg(&fleet.logs.path).args(["--candidate=b2", "--wait=1m"]),
    );
    fleet.add(50..3000, Some(&json!({})));
    let ran = waiting.wait();
    assert_eq!(ran.code(), 0);
    assert_has(&ran.text(), &["crm: b2 is no worse", "1.5 times theirs plus 2 points"]);
}

#[test]
fn an_unknown_candidate_lists_the_known_and_one_that_is_alone_is_too_early() {
    let fleet = Fleet::since(100);
    let unknown = gate(fleet.add(0..100, None), "4.3");
    assert_eq!(unknown.code(), 2);
    assert_has(&unknown.stderr, &["No call is from 4.3.", "Versions: 4.1.6.", "Builds: b1."]);
    let alone = gate(&fleet, "4.1.6");
    assert_eq!(alone.code(), 3);
    assert_has(&alone.text(), &["Nothing runs beside 4.1.6"]);
}

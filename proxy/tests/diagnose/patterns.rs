//! Causes that come in many pieces, and pieces that only look like a cause.

use serde_json::json;

use super::rows::*;
use crate::support::*;

#[test]
fn a_job_that_runs_each_night_or_each_quarter_hour_is_one_cause() {
    let every = |seconds: usize, period: usize, trouble: std::ops::Range<usize>| {
        let row =
            |n| json!({"ts": at(n * seconds), "failed": trouble.contains(&(n * seconds % period))});
        causes(sessions(2000, row))
    };
    assert_eq!(every(300, 86_400, 14 * 3600..15 * 3600), ["time time=02:00-02:59"]);
    assert_eq!(every(20, 900, 0..60), ["time time=:00-:00/15"]);
}

#[test]
fn an_argument_that_breaks_every_tool_that_takes_it_is_one_cause() {
    let rows = sessions(1500, |n| {
        let is_sent = chance(n, 1, 10);
        let types = if is_sent { json!(["cursor:string"]) } else { json!([]) };
        json!({"tool": format!("list{}", n % 15), "arg_types": types, "failed": is_sent && chance(n, 2, 60)})
    });
    assert_eq!(causes(rows), ["data argument=cursor"]);
}

#[test]
fn one_run_that_fails_in_many_sessions_is_no_cause() {
    let rows = sessions(
        900,
        |n| json!({"run_id": format!("r{}", n / 30), "tenant": format!("t{}", n / 30 % 6), "failed": n / 30 == 7}),
    );
    let logs = Logs::with("log.jsonl", rows);
    assert_eq!(first_server(&logs)["verdict"], "undetermined");
}

#[test]
fn a_build_whose_callers_never_send_the_argument_is_not_blamed_for_it() {
    let rows = sessions(1500, |n| {
        let is_pinned = chance(n, 1, 30);
        let is_sent = !is_pinned && chance(n, 2, 40);
        let failed = is_sent && chance(n, 3, 60);
        json!({
            "session_id": null, "failed": failed, "server_version": (!failed).then(|| version(is_pinned)),
            "tenant": if is_pinned { "pilot".to_owned() } else { format!("t{}", n % 5) },
            "arg_types": if is_sent { json!(["cursor:string"]) } else { json!([]) },
        })
    });
    assert_eq!(causes(rows), ["data argument=cursor tool=search"]);
}

#[test]
fn a_real_but_slight_difference_is_not_ruled_out() {
    let rows = sessions(6000, |n| {
        let is_new = chance(n, 1, 50);
        json!({"server_version": version(is_new), "failed": chance(n, 2, if is_new { 40 } else { 30 })})
    });
    let logs = Logs::with("log.jsonl", rows);
    let server = first_server(&logs);
    assert_eq!((&server["verdict"], &server["ruled_out"]), (&json!("uniform"), &json!(["time"])));
    assert_has(&told(&logs), &["fleet, cutover (some difference, too small for a cause)"]);
}

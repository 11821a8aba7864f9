//! Records of a fleet are lost, damaged or late, in each way that leaves a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use super::canary::broken;
use crate::support::*;

const CALLS: i64 = 3600;
const SECOND: i64 = 1_000_000;

/// One for each second of the last hour.
#[derive(Clone)]
struct Call {
    second: i64,
    pod: String,
    is_bad: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Gap,
    Unobserved,
    ProxyFault,
    Refused,
    Zeros,
    TornLines,
    DamagedTable,
    NeverShipped,
    ClockAhead,
    NoBuild,
    /// The part is whole, and the other builds' records end where it begins.
    OthersStop,
}

const LOSSES: [Loss; 11] = [
    Loss::ProxyFault,
    Loss::Refused,
    Loss::Zeros,
    Loss::Gap,
    Loss::Unobserved,
    Loss::TornLines,
    Loss::DamagedTable,
    Loss::NeverShipped,
    Loss::ClockAhead,
    Loss::NoBuild,
    Loss::OthersStop,
];

struct Part {
    seconds: Range<i64>,
    /// The start of the names of its pods.
    pods: &'static str,
}

impl Part {
    fn has(&self, call: &Call) -> bool {
        self.seconds.contains(&call.second) && call.pod.starts_with(self.pods)
    }
}

/// The calls of the part fail.
fn traffic(dice: &mut Rng, bad: Option<&Part>) -> Vec<Call> {
    let call = |second| {
        let pod = dice.choice(["b1-0", "b1-1", "b1-2", "b2-0", "b2-1"]).unwrap().to_owned();
        let call = Call { second, pod, is_bad: false };
        Call { is_bad: bad.is_some_and(|it| it.has(&call)), ..call }
    };
    (0..CALLS).map(call).collect()
}

/// A file for each pod.
fn logs(calls: &[Call], loss: Option<(Loss, &Part)>) -> Logs {
    let (logs, mut files) = (Logs::new(), BTreeMap::<_, String>::new());
    let began = mcpblame_store::now().plus_micros(-CALLS * SECOND);
    for call in calls {
        let (ts, file) = (began.plus_micros(call.second * SECOND), files.entry(&call.pod));
        let origin = json!({"ts": ts, "server": "crm", "side": "server", "instance": call.pod});
        let own = json!({"session_id": format!("s{}", call.second), "build": call.pod[..2], "server_version": null});
        let row = over(over(origin.clone(), own), if call.is_bad { broken() } else { json!({}) });
        let changed = |fields| call_row(over(row.clone(), fields));
        let line = match loss {
            Some((Loss::OthersStop, part))
                if call.pod.starts_with("b1") && call.second >= part.seconds.start =>
            {
                String::new()
            }
            Some((loss, part)) if part.has(call) => match loss {
                Loss::Gap => format!("{}\n", over(origin, json!({"event": "mcp_gap", "count": 1}))),
                Loss::Unobserved => changed(
                    json!({"outcome": "unobserved", "failed": false, "counted": false, "error_message": null}),
                ),
                Loss::ProxyFault => changed(json!({"failed": true, "flags": ["proxy_fault"]})),
                Loss::Refused => {
                    let notice =
                        json!({"event": "mcp_notice", "kind": "refused", "http_status": 503});
                    format!("{}\n", over(origin, notice))
                }
                Loss::Zeros => "\0".repeat(call_row(row).len()),
                Loss::TornLines => format!("{}\n", &call_row(row)[..70]),
                Loss::DamagedTable => {
                    logs.write("calls.parquet", "PAR1 and then no more");
                    String::new()
                }
                Loss::NeverShipped => String::new(),
                Loss::ClockAhead => changed(json!({"ts": ts.plus_micros(2 * CALLS * SECOND)})),
                Loss::NoBuild => changed(json!({"build": null, "instance": null})),
                Loss::OthersStop => call_row(row),
            },
            _ => call_row(row),
        };
        file.or_default().push_str(&line);
    }
    files.iter().for_each(|(pod, text)| _ = logs.write(&format!("{pod}.jsonl"), text));
    logs
}

fn gate(logs: &Logs) -> Value {
    logs.run("gate", &["--candidate=b2", "--format=json"]).json()
}

fn status(logs: &Logs, flags: &[&str]) -> Ran {
    let mut command = mcpblame();
    command.env(HOME, logs.beside("home")).arg("status").arg(&logs.path);
    run(command.args(flags), "")
}

fn kinds(answer: &Value) -> BTreeSet<&str> {
    answer["coverage"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_bad_canary_never_passes_whatever_part_of_its_records_is_lost() {
    let dice = &mut Rng::with_seed(26);
    for case in 0..77 {
        // Good calls come first, enough for a pass. A shorter silence at the end leaves no trace.
        let (start, length) = (dice.i64(1200..3200), dice.i64(400..1600));
        let pods = dice.choice(["b2", "b2-0", "b2-1"]).unwrap();
        let bad = Part { seconds: start..start + length, pods };
        // All of the failures, or more than them, or only some.
        let [earlier, later] = [(); 2].map(|()| dice.choice([0, 0, 300, -100]).unwrap());
        let lost = Part { seconds: start - earlier..bad.seconds.end + later, pods };
        let loss = LOSSES[case % LOSSES.len()];
        let answer = gate(&logs(&traffic(dice, Some(&bad)), Some((loss, &lost))));
        assert_ne!(answer["verdict"], "no_worse", "{loss:?} of {pods} {:?}", lost.seconds);
    }
}

#[test]
fn whole_logs_lack_nothing_and_their_good_canary_passes() {
    for seed in 0..4 {
        let logs = logs(&traffic(&mut Rng::with_seed(seed), None), None);
        let answer = gate(&logs);
        assert_eq!([&answer["verdict"], &answer["coverage"]], [&json!("no_worse"), &json!([])]);
        assert_has(&status(&logs, &[]).text(), &["All is well."]);
    }
}

#[test]
fn each_command_says_what_is_missing_and_none_says_that_all_is_well() {
    let calls = traffic(&mut Rng::with_seed(1), None);
    for (loss, pods, seconds, kind) in [
        (Loss::Gap, "b2-0", 3000..3300, "gap"),
        (Loss::Unobserved, "b2-0", 3000..3300, "unobserved"),
        (Loss::Refused, "b2-0", 3350..CALLS, "unobserved"),
        (Loss::Zeros, "b2-0", 3500..CALLS, "unread"),
        (Loss::Zeros, "b2-0", 0..CALLS, "unread"),
        (Loss::TornLines, "b2-0", 3000..3030, "unread"),
        (Loss::ClockAhead, "b2-0", 3500..CALLS, "clock_ahead"),
        (Loss::NeverShipped, "b2-0", 2000..2600, "quiet"),
        (Loss::NeverShipped, "b2-0", 3000..CALLS, "quiet"),
        // An outage of seven minutes, in which no call arrives.
        (Loss::NeverShipped, "b", 3180..CALLS, "quiet"),
    ] {
        let logs = logs(&calls, Some((loss, &Part { seconds, pods })));
        let answers = [
            gate(&logs),
            status(&logs, &["--format=json"]).json()["servers"][0].take(),
            logs.run("diagnose", &["--since=2h", "--format=json"]).json()["servers"][0].take(),
        ];
        for (answer, key) in answers.iter().zip(["verdict", "state", "state"]) {
            assert!(answer[key] == "unknown" && kinds(answer).contains(kind), "{loss:?}: {answer}");
        }
        let [text, message] = [status(&logs, &[]).text(), answers[1]["coverage"][0].to_string()];
        assert!(!text.contains("All is well") && text.contains("\ncrm: "), "{text}{message}");
    }
}

#[test]
fn what_was_seen_still_proves_trouble() {
    let bad = Part { seconds: 3180..CALLS, pods: "b" };
    let lost = Part { seconds: 1000..2000, pods: "b2" };
    let logs = logs(&traffic(&mut Rng::with_seed(2), Some(&bad)), Some((Loss::Gap, &lost)));
    let ran = status(&logs, &[]);
    assert_eq!(ran.code(), 1);
    assert_has(&ran.text(), &["regressed", "Not recorded"]);
}

#[test]
fn a_few_unseen_calls_are_told_and_hold_nothing_back() {
    let mut calls = traffic(&mut Rng::with_seed(3), None);
    calls[3000].pod = "b2-0".into();
    let lost = Part { seconds: 3000..3001, pods: "b2" };
    let answer = gate(&logs(&calls, Some((Loss::Unobserved, &lost))));
    assert_eq!(answer["verdict"], "no_worse");
    assert_eq!(kinds(&answer), ["unobserved"].into());
    let own = calls.iter().filter(|call| call.pod.starts_with("b2")).count();
    assert_eq!(answer["calls"], own - 1);
}

#[test]
fn logs_of_the_past_are_judged_up_to_the_time_that_is_given() {
    let lost = Part { seconds: 2400..CALLS, pods: "b" };
    let logs = logs(&traffic(&mut Rng::with_seed(4), None), Some((Loss::NeverShipped, &lost)));
    assert_eq!(logs.run("gate", &["--candidate=b2"]).code(), 3);
    assert_eq!(logs.run("gate", &["--candidate=b2", "--until=20m"]).code(), 0);
}

#[test]
fn sessions_that_stay_on_one_replica_leave_no_holes() {
    for seed in 0..8 {
        let dice = &mut Rng::with_seed(seed);
        let pods: Vec<_> = (0..60).map(|_| format!("b1-{}", dice.u8(..5))).collect();
        let call = |second| Call { second, pod: pods[second as usize / 60].clone(), is_bad: false };
        let logs = logs(&Vec::from_iter((0..CALLS).map(call)), None);
        assert_has(&status(&logs, &[]).text(), &["All is well."]);
    }
}

#[test]
#[cfg(unix)]
fn a_replica_that_was_stopped_in_good_order_is_not_missed() {
    let lost = Part { seconds: 2400..CALLS, pods: "b2-0" };
    let logs = logs(&traffic(&mut Rng::with_seed(5), None), Some((Loss::NeverShipped, &lost)));
    assert_eq!(gate(&logs)["verdict"], "unknown");
    let (mut proxy, _upstream) = Proxy::with_upstream(&["--side=server", "--server=crm"]);
    proxy.stop();
    let notice = over(proxy.logs.records("mcp_notice").remove(0), json!({"instance": "b2-0"}));
    logs.write("stop.jsonl", format!("{notice}\n"));
    assert_eq!(gate(&logs)["verdict"], "no_worse");
}

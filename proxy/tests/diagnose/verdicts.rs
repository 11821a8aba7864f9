use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

fn archived(is_sent: bool) -> Value {
    if is_sent {
        json!(["include_archived:boolean", "query:string"])
    } else {
        json!(["query:string"])
    }
}

#[test]
fn each_demo_ends_with_its_own_verdict() {
    let check = |(scenario, dimension, value): (&str, &str, &str)| {
        let logs = Logs::new();
        let demo = run(mcpblame().args(["demo", scenario, "--log-dir"]).arg(&logs.path), "");
        let ran = logs.run("diagnose", &[]);
        assert_eq!((demo.code(), ran.code()), (0, 1));
        assert!(
            demo.text().ends_with(&ran.text()) && ran.text().lines().count() <= 24,
            "{}",
            demo.text()
        );
        let server = first_server(&logs);
        let (cause, count) = (&server["causes"][0], server["causes"].as_array().unwrap().len());
        assert_eq!(
            (&server["verdict"], &cause["dimension"], count),
            (&scenario.into(), &dimension.into(), 1)
        );
        assert!(cause["value"].as_str().unwrap().starts_with(value), "{cause}");
        assert_eq!([&cause["failed"], &cause["rest_failed"], &server["sessions"]], [54, 0, 267]);
        told(&logs)
    };
    let texts = std::thread::scope(|scope| {
        let scenarios = [
            ("fleet", "server_version", "4.2.0"),
            ("cutover", "server_version", "4.2.0"),
            ("data", "argument", "cursor"),
            ("tenant", "tenant", "t1:"),
            ("time", "time", "20"),
        ];
        scenarios.map(|it| scope.spawn(move || check(it))).map(|it| it.join().unwrap())
    });
    assert_has(
        &texts[0],
        &[
            "Fleet split: crm_search is failing on 4.2.0, which runs beside 4.1.6.",
            "4.2.0, crm_search 54 of 54 failed",
            "4.1.6, crm_search 0 of 213 failed",
            "As usual: 19 × “Record <arg:id> not found”.",
            "crm_search: `include_archived` is gone, and is now refused. That accounts for all 54 failing calls.",
            "4.2.0 first seen",
            "the changed contract first seen",
            "first failure",
            "Ruled out: data, tenant, time. Not testable: client (one client seen).",
        ],
    );
    assert_has(&texts[1], &["when 4.2.0 replaced 4.1.6", "Next: Go back to 4.1.6"]);
}

#[test]
fn a_tenant_that_is_mostly_pinned_to_the_bad_build_is_not_blamed() {
    let server = diagnose(sessions(400, |n| {
        let is_new = chance(n, 1, if n % 5 == 0 { 85 } else { 4 });
        json!({"tenant": format!("t{}", n % 5), "server_version": version(is_new), "failed": is_new})
    }));
    assert_eq!(named(&server, "causes"), ["fleet server_version=4.2.0"]);
}

#[test]
fn a_harmless_canary_is_not_blamed_for_a_bad_argument() {
    let server = diagnose(sessions(400, |n| {
        let is_sent = chance(n, 2, 20);
        json!({"server_version": version(n % 5 == 0), "arg_types": archived(is_sent), "failed": is_sent})
    }));
    assert_eq!(named(&server, "causes"), ["data argument=include_archived tool=search"]);
    assert_eq!(server["ruled_out"], json!(["fleet", "cutover", "time"]));
}

#[test]
fn an_arguments_absence_or_type_can_be_the_cause() {
    let with = |bad: &'static str| {
        let kind = |n: usize| ["absent", "integer", "string"][n % 3];
        causes(sessions(150, |n| {
            let types =
                if kind(n) == "absent" { json!([]) } else { json!([format!("limit:{}", kind(n))]) };
            json!({"arg_types": types, "failed": kind(n) == bad})
        }))
    };
    assert_eq!(with("absent"), ["data argument=limit:absent tool=search"]);
    assert_eq!(with("string"), ["data argument=limit:string tool=search"]);
}

#[test]
fn a_build_outranks_the_argument_that_it_needs_and_a_second_cause_follows() {
    let server = diagnose(sessions(1200, |n| {
        let (is_new, is_sent, tenant) = (chance(n, 1, 25), chance(n, 2, 40), n % 30);
        let failed = (is_new && is_sent) || tenant == 7;
        json!({"server_version": version(is_new), "arg_types": archived(is_sent), "tenant": tenant, "failed": failed})
    }));
    let wanted =
        ["fleet server_version=4.2.0 tool=search argument=include_archived", "tenant tenant=7"];
    assert_eq!(named(&server, "causes"), wanted);
    assert_eq!(server["causes"][1]["rest_failed"], 0);
}

#[test]
fn a_rollout_is_a_cutover_and_an_outage_during_one_is_not() {
    let is_new = |n| n >= 300 || (n >= 200 && chance(n, 1, n as u64 - 200));
    let with = |fails: &dyn Fn(usize) -> bool| {
        causes(sessions(500, |n| json!({"server_version": version(is_new(n)), "failed": fails(n)})))
    };
    assert_eq!(with(&is_new), ["cutover server_version=4.2.0"]);
    assert_eq!(
        with(&|n| (230..280).contains(&n)),
        [format!("time time={}/{}", at(2300), at(2790))]
    );
}

#[test]
fn builds_that_were_rolled_back_or_followed_by_more_bad_ones_keep_their_verdicts() {
    let with = |name: &dyn Fn(usize) -> &'static str| {
        causes(sessions(300, |n| json!({"server_version": name(n), "failed": name(n) != "1"})))
    };
    assert_eq!(
        with(&|n| if (100..200).contains(&n) { "2" } else { "1" }),
        ["cutover server_version=2"]
    );
    assert_eq!(
        with(&|n| if (100..250).contains(&n) && n % 4 == 0 { "2" } else { "1" }),
        ["fleet server_version=2"]
    );
    assert_eq!(
        with(&|n| ["1", "1", "1", "2", "2", "3"][n / 50]),
        ["cutover server_version=2", "cutover server_version=3"]
    );
}

#[test]
fn a_part_of_the_hour_that_recurs_is_told_from_one_window() {
    let minute = |n: usize| n / 6 % 60;
    assert_eq!(
        causes(sessions(1500, |n| json!({"failed": !(3..57).contains(&minute(n))}))),
        ["time time=:57-:02"]
    );
}

#[test]
fn an_instance_is_the_fleets_on_the_server_side_and_the_clients_on_the_other() {
    for (side, verdict) in [("server", "fleet"), ("client", "client")] {
        let rows = sessions(
            200,
            |n| json!({"side": side, "instance": format!("pod-{}", n % 6), "labels": {"zone": n % 3}, "failed": n % 3 == 1}),
        );
        assert_eq!(causes(rows), [format!("{verdict} labels.zone=1")]);
        let rows = sessions(
            200,
            |n| json!({"side": side, "instance": format!("pod-{}", n % 6), "failed": n % 6 == 1}),
        );
        assert_eq!(causes(rows), [format!("{verdict} instance=pod-1")]);
    }
}

#[test]
fn causes_that_cannot_be_told_apart_are_named_together() {
    let rows = sessions(
        200,
        |n| json!({"tenant": n % 5, "server_version": version(n % 5 == 0), "failed": n % 5 == 0}),
    );
    let logs = Logs::with("log.jsonl", rows);
    let server = first_server(&logs);
    assert_eq!((&server["verdict"], &server["causes"]), (&json!("undetermined"), &json!([])));
    assert_eq!(named(&server, "suspects"), ["fleet server_version=4.2.0", "tenant tenant=0"]);
    assert_has(
        &told(&logs),
        &["cannot be told apart: 4.2.0; tenant 0", "Record calls that have one and not the other"],
    );
}

#[test]
fn one_sessions_many_failures_and_a_burst_of_retries_are_one_piece_of_evidence() {
    let calm = sessions(300, |n| json!({"tenant": n % 3, "failed": chance(n, 1, 10)}));
    let burst = |fields: Value| -> String {
        let call = |n: usize| {
            over(
                json!({"ts": at(500 + n), "tenant": "loud", "tool": "export", "failed": true}),
                fields.clone(),
            )
        };
        (0..200).map(|n| call_row(call(n))).collect()
    };
    assert_eq!(causes(calm.clone() + &burst(json!({"session_id": "long"}))), [""; 0]);
    assert_eq!(
        causes(calm + &burst(json!({"session_id": null, "flags": ["identical_retry"]}))),
        [""; 0]
    );
}

#[test]
fn a_tenant_is_not_blamed_for_having_long_sessions() {
    let session = |n: usize| {
        let call = move |index| {
            let failed = chance(n * 100 + index, 1, 2);
            call_row(
                json!({"session_id": n, "ts": at(n * 60 + index), "tenant": n % 4, "failed": failed}),
            )
        };
        (0..if n.is_multiple_of(4) { 40 } else { 2 }).map(call)
    };
    assert_eq!(diagnose((0..600).flat_map(session).collect::<String>())["verdict"], "uniform");
}

#[test]
fn long_sessions_that_all_have_some_failure_still_show_the_worse_build() {
    let call = |n: usize| {
        let (session, is_new) = (n / 200, n / 200 % 2 == 1);
        let failed = chance(n, 1, if is_new { 40 } else { 2 });
        call_row(
            json!({"session_id": session, "ts": at(n % 200 * 30 + session), "server_version": version(is_new), "failed": failed}),
        )
    };
    assert_eq!(causes((0..24 * 200).map(call).collect::<String>()), ["fleet server_version=4.2.0"]);
}

#[test]
fn errors_with_no_version_are_put_down_to_the_build_that_never_answers_such_calls() {
    let with = |fails: &dyn Fn(usize, bool) -> bool| {
        let rows = sessions(600, |n| {
            let (is_new, is_sent) = (chance(n, 1, 20), chance(n, 2, 50));
            let failed = is_sent && fails(n, is_new);
            let version = (!failed).then(|| version(is_new));
            json!({"session_id": null, "server_version": version, "arg_types": archived(is_sent), "failed": failed})
        });
        Logs::with("log.jsonl", rows)
    };
    let logs = with(&|_, is_new| is_new);
    let server = first_server(&logs);
    assert_eq!(
        named(&server, "causes"),
        ["fleet server_version=4.2.0 tool=search argument=include_archived"]
    );
    let cause = &server["causes"][0];
    assert_eq!((&cause["inferred"], &cause["failed"]), (&json!(true), &cause["total"]));
    assert_has(
        &told(&logs),
        &["Inferred: the failures name no version. 4.2.0 answers other requests", "--build-header"],
    );

    let server = first_server(&with(&|n, _| chance(n, 3, 20)));
    assert_eq!((&server["state"], &server["causes"]), (&json!("unknown"), &json!([])));
    assert_eq!(why_untestable(&server, "fleet"), "the failures name no version");
}

#[test]
fn errors_with_no_version_that_begin_with_a_new_build_are_its_cutover() {
    let server = diagnose(sessions(400, |n| {
        let failed = n >= 250 && chance(n, 1, 50);
        json!({"server_version": (!failed).then(|| version(n >= 250)), "failed": failed})
    }));
    assert_eq!(named(&server, "causes"), ["cutover server_version=4.2.0"]);
    assert_eq!(
        [&server["causes"][0]["inferred"], &server["causes"][0]["basis"]],
        [&json!(true), &json!("timing")]
    );
}

#[test]
fn a_build_that_is_never_seen_is_not_ruled_out_and_the_healthy_one_is_not_blamed() {
    let server = diagnose(sessions(400, |n| {
        let failed = chance(n, 1, 20);
        json!({"server_version": (!failed).then_some("4.1.6"), "failed": failed})
    }));
    assert_eq!((&server["verdict"], &server["causes"]), (&json!("undetermined"), &json!([])));
    assert_has(&server["next_steps"].to_string(), &["--build-header"]);
}

#[test]
fn a_contract_that_forbids_the_failing_call_needs_only_two_sessions() {
    let tools = |name: &str| json!([{"name": name, "inputSchema": {"type": "object"}}]);
    let calls = sessions(2, |n| {
        let failure = json!({"failed": n == 1, "error_class": (n == 1).then_some("unknown_tool")});
        over(
            json!({"server_version": version(n == 1), "contract_hash": format!("c1:{n}")}),
            failure,
        )
    });
    let server = diagnose(
        [
            contract("c1:0", "4.1.6", tools("search")),
            contract("c1:1", "4.2.0", tools("find")),
            calls.clone(),
        ]
        .concat(),
    );
    assert_eq!(named(&server, "causes"), ["cutover server_version=4.2.0"]);
    let change = &server["contract_changes"][0];
    assert_eq!(
        [&server["causes"][0]["basis"], &change["rule"], &change["failed_calls"]],
        [&json!("contract"), &json!("tool-removed"), &json!(1)]
    );

    let server = diagnose(calls);
    assert_eq!(
        (&server["verdict"], named(&server, "suspects")),
        (&json!("undetermined"), vec!["cutover server_version=4.2.0".to_owned()])
    );
}

#[test]
fn a_slight_difference_is_no_cause_and_does_not_hide_a_real_one() {
    let with = |is_broken: bool| {
        causes(sessions(12_000, |n| {
            let failed =
                chance(n, 1, if n % 2 == 0 { 36 } else { 26 }) || (is_broken && n % 400 == 1);
            json!({"tool": format!("t{}", n % 2), "tenant": if n % 400 == 1 { "small" } else { "large" }, "failed": failed})
        }))
    };
    assert_eq!(with(false), [""; 0]);
    assert_eq!(with(true), ["tenant tenant=small"]);
}

#[test]
fn the_demos_in_which_no_search_fails_name_the_build_too() {
    for (scenario, verdict, symptom) in [("slow", "fleet", "slow"), ("silent", "cutover", "empty")]
    {
        let logs = Logs::new();
        let all = run(
            mcpblame().args(["demo", scenario, "--format", "json", "--log-dir"]).arg(&logs.path),
            "",
        )
        .json();
        let cause = &all["servers"][0]["causes"][0];
        assert_eq!(
            [&cause["verdict"], &cause["symptom"], &cause["value"]],
            [verdict, symptom, "4.2.0"]
        );
        // On a busy machine the usual time grows, and a slow call may then not stand out.
        assert!((45..=54).contains(&cause["failed"].as_u64().unwrap()), "{cause}");
        assert_eq!(cause["tools"], json!(["crm_search"]));
    }
}

#[test]
fn a_stateless_call_is_of_the_one_client_that_its_tenant_shook_hands_as() {
    let untestable = |client_of: fn(usize) -> usize| {
        let row = |n: usize| {
            let (tenant, is_handshake) = (n % 6, n < 12);
            let row = json!({"ts": 1_700_000_000 + n, "tenant": format!("t{tenant}"), "session_id": null, "failed": n.is_multiple_of(7) && !is_handshake});
            let handshake = json!({"method": "initialize", "tool": null, "counted": false, "client_name": format!("client-{}", client_of(n))});
            call_row(if is_handshake { over(row, handshake) } else { row })
        };
        let logs = Logs::with("crm.jsonl", (0..600).map(row).collect::<String>());
        logs.run("diagnose", &["--format", "json"]).json()["servers"][0]["untestable"].to_string()
    };
    assert!(!untestable(|n| n % 2).contains("client"));
    assert_has(&untestable(|n| n / 6), &["the calls name no client"]);
}

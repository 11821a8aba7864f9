use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

fn incident(time: impl Fn(usize) -> Value) -> String {
    sessions(
        200,
        |n| json!({"ts": time(n), "server_version": version(n % 5 == 2), "failed": n % 5 == 2}),
    )
}

#[test]
fn no_records_and_no_match_could_not_run() {
    let ran = Logs::with("log.jsonl", "").run("diagnose", &[]);
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["no calls or sessions in", "mcpblame demo"]);
    let ran = Logs::with("log.jsonl", call_row(json!({}))).run("diagnose", &["--server", "cmr"]);
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["nothing matches. The logs hold: crm"]);
}

#[test]
fn none_failed_is_healthy_and_clean() {
    let ran = Logs::with("log.jsonl", sessions(30, |_| json!({}))).run("diagnose", &[]);
    let wanted = "crm: Healthy. 0 of 30 sessions failed (0.0%).\nGaps: 0 requests not recorded. Unread: 0 lines, 0 files.\n";
    assert_eq!((ran.code(), &*ran.text()), (0, wanted));
}

#[test]
fn all_failed_rules_nothing_out() {
    let rows =
        sessions(60, |n| json!({"failed": true, "tenant": n % 3, "error_message": "no database"}));
    let logs = Logs::with("log.jsonl", rows);
    let server = first_server(&logs);
    assert_eq!((&server["verdict"], &server["ruled_out"]), (&json!("undetermined"), &json!([])));
    assert_has(
        &told(&logs),
        &[
            "no call succeeded",
            "All 60 failures said “no database”",
            "tenant, time (nothing succeeded)",
        ],
    );
}

#[test]
fn one_short_session_gives_a_lead_and_a_long_one_a_cause() {
    let row =
        |n| json!({"session_id": "editor", "tool": format!("t{}", n % 6), "failed": n % 6 == 4});
    let logs = Logs::with("log.jsonl", sessions(150, row));
    let server = first_server(&logs);
    assert_eq!((&server["verdict"], &server["ruled_out"]), (&json!("undetermined"), &json!([])));
    assert_eq!(named(&server, "suspects"), ["data tool=t4"]);
    assert_has(
        &told(&logs),
        &["Not proved: failures follow t4. 25 of 150 calls failed (16.7%), in 1 of 1 session"],
    );
    assert_eq!(causes(sessions(600, row)), ["data tool=t4"]);
}

#[test]
fn a_few_failures_are_too_few_and_many_are_uniform() {
    let with =
        |count| diagnose(sessions(count, |n| json!({"tenant": n % 3, "failed": chance(n, 1, 10)})));
    let (few, many) = (with(40), with(1500));
    assert_eq!(
        (&few["verdict"], why_untestable(&few, "tenant")),
        (&json!("undetermined"), "too few failures")
    );
    assert_eq!(
        (&many["verdict"], &many["ruled_out"]),
        (&json!("uniform"), &json!(["tenant", "time"]))
    );
}

#[test]
fn among_thousands_of_tenants_the_bad_ones_are_found_and_the_answer_stays_short() {
    let with = |bad: usize| {
        let rows = sessions(
            12_000,
            |n| json!({"tenant": n * 977 % 3000, "failed": n * 977 % 3000 < bad || chance(n, 1, 1)}),
        );
        Logs::with("log.jsonl", rows)
    };
    assert_eq!(first_server(&with(0))["verdict"], "uniform");
    let logs = with(25);
    let mut found = named(&first_server(&logs), "causes");
    found.sort_by_key(|it| (it.len(), it.clone()));
    assert_eq!(found, (0..25).map(|n| format!("tenant tenant={n}")).collect::<Vec<_>>());
    assert!(logs.run("diagnose", &[]).text().lines().count() <= 24);
}

#[test]
fn clocks_that_are_skewed_far_off_or_missing_change_nothing() {
    let wanted = ["fleet server_version=4.2.0"];
    let backwards: Vec<_> =
        incident(|n| at(10 * n + n % 3 * 400).into()).lines().rev().map(String::from).collect();
    assert_eq!(causes(backwards.join("\n")), wanted);
    let odd = |n| match n {
        7 => json!("1970-01-01T00:00:00Z"),
        8 => json!("9999-01-01T00:00:00Z"),
        9..20 => Value::Null,
        _ => at(10 * n).into(),
    };
    let logs = Logs::with("log.jsonl", incident(odd));
    assert_eq!(named(&first_server(&logs), "causes"), wanted);
    assert_has(&logs.run("diagnose", &["--format", "html"]).text(), &["Each bar: 30 seconds"]);
}

#[test]
fn rows_with_four_fields_are_enough_for_the_fleet_split() {
    let row = |server, version, outcome| {
        json!({"event": "mcp_session", "server": server, "server_version": version, "outcome": outcome}).to_string() + "\n"
    };
    let rows = [
        row("crm", "4.1.6", "ok").repeat(213),
        row("crm", "4.2.0", "error").repeat(54),
        row("search", "1.8.2", "ok").repeat(49),
    ];
    let logs = Logs::with("log.jsonl", rows.concat());
    let server = first_server(&logs);
    let counts = ["unit", "failed", "total", "rest_failed", "rest_total"]
        .map(|key| server["causes"][0][key].clone());
    assert_eq!(named(&server, "causes"), ["fleet server_version=4.2.0"]);
    assert_eq!(json!(counts), json!(["sessions", 54, 54, 0, 213]));
    assert_has(
        &told(&logs),
        &[
            "a cutover would look the same",
            "Not testable: data, tenant, client, time (not recorded).",
        ],
    );
}

#[test]
fn gaps_and_unread_lines_are_in_every_format() {
    let gap = event("mcp_gap", json!({"count": 17, "other_count": 2, "reason": "queue_full"}));
    let logs = Logs::with("log.jsonl", sessions(5, |_| json!({})) + "garbage\n" + &gap);
    for format in ["text", "markdown", "html"] {
        let ran = logs.run("diagnose", &["--format", format]);
        assert_has(
            &ran.text(),
            &[
                "17 requests and 2 other records",
                "Gaps: 17 requests not recorded. Unread: 1 line, 0 files.",
            ],
        );
        assert_eq!(ran.code(), 1);
    }
    let all = logs.run("diagnose", &["--format", "json"]).json();
    assert_eq!([&all["servers"][0]["unrecorded"], &all["unread"]["lines"]], [17, 1]);
}

#[test]
fn parquet_repeats_and_stdin_give_what_jsonl_gives_and_the_totals_are_reports() {
    let logs = Logs::new();
    run(mcpblame().args(["demo", "--log-dir"]).arg(&logs.path), "");
    let varied = sessions(3000, |n| {
        let (labels, failed) = (json!({"zone": n % 2}), n % 700 == 3 || chance(n, 1, 2));
        let types = (n % 3 > 0).then(|| [format!("a{}:string", n % 3)]);
        let tenant = format!("{:0120}", n % 700);
        json!({"server": "other", "tenant": tenant, "labels": labels, "arg_types": types, "failed": failed, "error_code": n % 2})
    });
    logs.write("other.jsonl", varied);
    let diagnosed =
        |flags: &[&str]| logs.run("diagnose", &[&["--format", "json"], flags].concat()).json();
    let (as_jsonl, since) = (diagnosed(&[]), ["--since", &at(9000)]);
    for (all, flags) in [(&as_jsonl, &[][..]), (&diagnosed(&since), &since)] {
        let totals = |servers: &Value| {
            let keys = ["server", "calls", "failed_calls", "sessions", "failed_sessions"];
            servers
                .as_array()
                .unwrap()
                .iter()
                .map(|it| keys.map(|key| it[key].to_string()))
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(totals(&all["servers"]), totals(&logs.report(flags)["servers"]));
    }
    let text: Vec<u8> =
        logs.files(".jsonl").iter().flat_map(|file| std::fs::read(file).unwrap()).collect();
    assert_eq!(run(mcpblame().args(["diagnose", "-", "--format", "json"]), text).json(), as_jsonl);
    for flags in [&["--keep"][..], &[]] {
        assert_eq!(logs.run("compact", flags).code(), 0);
        assert_eq!(diagnosed(&[]), as_jsonl);
    }
}

#[test]
fn a_damaged_table_is_named_and_the_rest_is_diagnosed() {
    let logs = Logs::with("log.jsonl", incident(|n| at(n).into()));
    logs.run("compact", &["--keep"]);
    let table = &logs.files(".parquet")[0];
    let mut bytes = std::fs::read(table).unwrap();
    bytes[100] ^= 1;
    std::fs::write(table, bytes).unwrap();
    let ran = logs.run("diagnose", &[]);
    assert_has(&ran.stderr, &["the checksum is wrong"]);
    assert_has(&ran.text(), &["40 of 200 sessions failed", "Unread: 0 lines, 1 file."]);
}

#[test]
fn with_no_error_text_a_break_is_still_found_and_no_error_is_quoted() {
    let rows = busy_day(|n| {
        let is_new = n % 4 == 3;
        json!({"server_version": version(is_new), "error_message": null, "failed": is_mistake(n) || (is_new && n % 3 == 0)})
    });
    let logs = Logs::with("log.jsonl", rows);
    assert_eq!(named(&first_server(&logs), "causes"), ["fleet server_version=4.2.0 tool=search"]);
    assert!(!told(&logs).contains("error: “"));
}

#[test]
fn errors_that_are_all_different_give_a_short_answer_and_do_not_hide_a_cause() {
    let word =
        |n: usize| n.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let rows = sessions(6000, |n| {
        let is_new = n % 4 == 3;
        let error = if chance(n, 1, if is_new { 70 } else { 10 }) {
            failure(&format!("no {}", word(n)))
        } else {
            json!({})
        };
        over(json!({"server_version": version(is_new)}), error)
    });
    let logs = Logs::with("log.jsonl", rows);
    let server = first_server(&logs);
    assert_eq!(named(&server, "causes"), ["fleet server_version=4.2.0"]);
    assert_eq!(server["background"].as_array().unwrap().len(), 100);
    assert!(logs.run("diagnose", &[]).text().lines().count() <= 24);
}

#[test]
fn results_that_all_read_like_errors_are_not_healthy() {
    let logs = Logs::with("log.jsonl", sessions(30, |_| json!({"flags": ["suspected_error"]})));
    assert_eq!(first_server(&logs)["state"], "failing");
    let text = told(&logs);
    assert!(text.contains("results read like errors") && !text.contains("Healthy"), "{text}");
}

#[test]
fn a_few_calls_with_nothing_before_them_are_too_few_to_say_what_is_usual() {
    let logs = Logs::with(
        "log.jsonl",
        sessions(8, |n| if n == 3 { failure("not found") } else { json!({}) }),
    );
    assert_eq!(first_server(&logs)["state"], "unknown");
    assert_has(&told(&logs), &["too few calls to say what is usual", "Errors: 1 × “not found”"]);
}

#[test]
fn a_stateless_call_has_the_client_that_its_runs_handshake_named() {
    let run = |n: usize| {
        let ids = |replica: &str| json!({"run_id": format!("r{n}"), "session_id": format!("{replica}{n}"), "ts": at(10 * n)});
        let hello = json!({"method": "initialize", "tool": null, "counted": false, "client_name": format!("c{}", n % 3)});
        call_row(over(ids("a"), hello)) + &call_row(over(ids("b"), json!({"failed": n % 3 == 1})))
    };
    assert_eq!(causes((0..90).map(run).collect::<String>()), ["client client_name=c1"]);
}

#[test]
fn the_proxys_own_failures_are_a_finding_and_never_a_builds_fault() {
    let fault = json!({"outcome": "transport_error", "failed": true, "error_class": "transport", "flags": ["proxy_error", "proxy_fault"]});
    let row = |number: usize| {
        let mut row = if number % 4 == 3 { fault.clone() } else { json!({}) };
        row["server_version"] = ["4.1.6", "4.2.0"][number % 2].into();
        row["session_id"] = number.to_string().into();
        row["ts"] = format!("2026-03-02T12:{:02}:{:02}Z", number / 60, number % 60).into();
        call_row(row)
    };
    let logs = Logs::with("log.jsonl", (0..400).map(row).collect::<String>());
    let server = logs.run("diagnose", &["--format", "json"]).json()["servers"][0].take();
    assert_eq!([&server["causes"], &server["suspects"]], [&json!([]); 2]);
    assert_eq!([&server["findings"][0]["rule"], &server["state"]], ["proxy-fault", "failing"]);
}

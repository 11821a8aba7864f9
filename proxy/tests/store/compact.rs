use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn all_records(logs: &Logs) -> Vec<mcpblame_record::Record> {
    let mut records = Vec::new();
    assert!(
        mcpblame_store::Logs::new(std::slice::from_ref(&logs.path))
            .unwrap()
            .read(&mut |it| records.push(it))
            .is_empty()
    );
    records.sort_by(|a, b| a.id.cmp(&b.id));
    records
}

#[test]
fn every_record_is_the_same_in_parquet() {
    let flags = ["--capture", "all", "--label", "zone=é"];
    let logs = converse(
        &flags,
        format!("{INITIALIZE}\n{}\n", call(1)),
        format!("hi\n{WELCOME}\n{}\n", result_with(1, "no", true)),
    );
    let before = all_records(&logs);
    assert_has(&logs.run("compact", &[]).text(), &["Converted 1 file to Parquet: 7 records."]);
    assert!(logs.files(".jsonl").is_empty());
    assert_eq!(all_records(&logs), before);
    assert_eq!(logs.run("compact", &[]).text(), "Nothing to do.\n");
}

#[test]
fn a_server_can_be_named_in_place_of_a_path_when_its_logs_are_parquet() {
    let list = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"});
    let tools = json!({"jsonrpc": "2.0", "id": 2, "result": {"tools": [{"name": "search"}]}});
    for (list, tools) in [(format!("{list}\n"), format!("{tools}\n")), Default::default()] {
        let asked = format!("{list}{}\n", call(1));
        let logs = converse(&["--server", "crm"], asked, format!("{tools}{}\n", ok(1)));
        assert_eq!(logs.run("compact", &[]).code(), 0);
        let report = |name| run(mcpblame().args(["report", name, "--log-dir"]).arg(&logs.path), "");
        assert_has(&report("crm").text(), &["crm: 0 of 1"]);
        assert_has(&report("erp").stderr, &["cannot read erp", "has no server of that name"]);
    }
}

#[test]
fn a_live_file_is_left_alone_and_its_session_is_closed_only_once_its_writer_is_dead() {
    for format in ["jsonl", "parquet"] {
        let logs = Logs::new();
        let mut wrapper = Running::start(&mut wrapped(&logs, &["--log-format", format], ANSWERING));
        wrapper.make_calls(0..3);
        logs.wait_for_calls(3);
        let end_reason = || {
            logs.report(&["--by", "end_reason"])["servers"][0]["rows"][0]["by"]["end_reason"]
                .clone()
        };
        assert_eq!(logs.run("compact", &[]).text(), "Skipped 1 file in use.\n");
        assert_eq!(end_reason(), "open");

        wrapper.kill();
        assert_eq!(end_reason(), "abandoned");
        assert_has(&logs.run("compact", &[]).text(), &["Closed 1 abandoned session."]);
        assert_eq!(logs.run("compact", &[]).text(), "Nothing to do.\n");
        let session =
            all_records(&logs).into_iter().find(|record| record.end_reason.is_some()).unwrap();
        assert_eq!((session.end_reason.as_deref(), session.calls), (Some("abandoned"), Some(3)));
    }
}

#[test]
fn a_journal_is_sealed_in_time_and_a_dead_writers_by_the_next() {
    let logs = Logs::new();
    let mut killed = Running::start(&mut wrapped(&logs, &["--log-format", "parquet"], ANSWERING));
    killed.make_calls(0..2);
    logs.wait_for_calls(2);
    killed.kill();

    let mut wrapper = Running::start(&mut wrapped(
        &logs,
        &["--log-format", "parquet", "--seal-after", "100ms"],
        ANSWERING,
    ));
    wrapper.make_calls(0..1);
    wait_until("both journals are sealed", || {
        logs.files(".jsonl").is_empty() && logs.files(".parquet").len() == 4
    });
    assert_eq!(logs.failed_of_calls(), (0, 3));
}

#[test]
fn small_files_are_merged_and_repeats_dropped() {
    let repeated = call_row(json!({}));
    let logs = Logs::new();
    (0..4).for_each(|number| {
        drop(logs.write(&format!("{number}.jsonl"), call_row(json!({"failed": true})) + &repeated))
    });
    assert_has(&logs.run("compact", &[]).text(), &["Merged 4 small files into 1."]);
    assert_eq!((logs.files(".parquet").len(), logs.failed_of_calls()), (1, (4, 5)));
}

#[test]
fn what_the_tables_cannot_hold_is_kept_beside_them() {
    let (extra, unknown_event) = (call_row(json!({"mine": [1]})), "{\"event\":\"deploy\"}\n");
    let logs =
        Logs::with("own.jsonl", format!("{}{extra}not JSON\n{unknown_event}", call_row(json!({}))));
    let untouched = logs.write("notes.jsonl", unknown_event);
    assert_eq!(logs.run("compact", &[]).code(), 0);
    assert_eq!(fs::read_to_string(&logs.files(".jsonl")[0]).unwrap(), extra + unknown_event);
    assert_eq!(fs::read_to_string(&logs.files(".txt")[0]).unwrap(), "not JSON\n");
    assert!(untouched.exists());
    let server = &logs.report(&[])["servers"][0];
    assert_eq!([&server["calls"], &server["unrecorded_other"]], [2, 1]);
}

#[test]
fn a_file_that_cannot_be_converted_whole_is_named_and_stays() {
    let packed = zstd::encode_all(call_rows(5000, json!({})).as_bytes(), 1).unwrap();
    let logs = Logs::with("cut.jsonl.zst", &packed[..packed.len() / 2]);
    logs.write("no-ids.jsonl", call_row(json!({"id": Value::Null})));
    let ran = logs.run("compact", &["--keep"]);
    assert_eq!(ran.code(), 1);
    assert_has(&ran.stderr, &["cut.jsonl.zst", "no-ids.jsonl: line 1 has no id"]);
    assert_eq!(
        (logs.files(".parquet").len(), logs.files(".tmp").len(), logs.files("zst").len()),
        (0, 0, 1)
    );
}

#[test]
fn a_live_log_file_and_logs_that_were_not_named_are_left_alone() {
    let logs =
        Logs::with("other/x.jsonl", r#"{"event":"mcp_session_start","session_id":"theirs"}"#);
    let [live, named] =
        [logs.path.join("live.jsonl"), logs.write("named.jsonl", call_row(json!({})))];
    let mut wrapper =
        Running::start(&mut wrapped(&logs, &["--log-file", live.to_str().unwrap()], ANSWERING));
    wrapper.make_calls(0..1);
    logs.wait_for_calls(2);
    let printed = run(mcpblame().arg("compact").args([live, named]), "").text();
    assert_eq!(printed, "Converted 1 file to Parquet: 1 record.\nSkipped 1 file in use.\n");
}

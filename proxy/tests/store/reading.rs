use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

fn rows() -> String {
    call_rows(2, json!({"failed": true, "server_version": "é"})) + &call_rows(3, json!({}))
}

#[test]
fn a_file_as_people_really_save_it_reads_like_a_clean_one() {
    let plain = rows();
    let objects: Vec<Value> =
        plain.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{plain}").encode_utf16().flat_map(to_bytes).collect()
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let forms: [(&str, Vec<u8>); 11] = [
        ("NaN and commas", plain.replace("}\n", ",\"request_bytes\":NaN},\n").into()),
        ("BOM and CRLF", format!("\u{feff}{}", plain.replace('\n', "\r\n")).into()),
        ("CR", plain.replace('\n', "\r").into()),
        ("blank lines", format!("\n{}", plain.replace('\n', "\n \n")).into()),
        ("no final line feed", plain.trim_end().into()),
        ("UTF-16 LE", utf16(u16::to_le_bytes)),
        ("UTF-16 BE", utf16(u16::to_be_bytes)),
        ("jq .", objects.iter().map(|it| format!("{it:#}\n")).collect::<String>().into()),
        ("jq -s", format!("{:#}", Value::from(objects)).into()),
        ("gzip", gzip.finish().unwrap()),
        ("zstd", zstd::encode_all(plain.as_bytes(), 1).unwrap()),
    ];
    let expected = Logs::with("log.jsonl", &plain).report(&[]);
    let tail = |logs: &Logs| logs.run("tail", &["--no-follow"]);
    let tailed = tail(&Logs::with("log.jsonl", &plain)).text();
    assert_eq!(tailed.matches('é').count(), 2);
    let damaged = tail(&Logs::with("log.jsonl", format!("{plain}not JSON\n")));
    assert_has(&damaged.stderr, &["log.jsonl", "not JSON at column"]);
    for (name, bytes) in forms {
        let logs = Logs::with("log.jsonl", &bytes);
        assert_eq!(logs.report(&[]), expected, "{name}");
        assert_eq!(
            run(mcpblame().args(["report", "-", "--format", "json"]), &bytes).json(),
            expected,
            "{name} on stdin"
        );
        assert_eq!(tail(&logs).text(), tailed, "{name} in tail");
        assert_eq!(logs.run("compact", &[]).code(), 0);
        assert_eq!(logs.report(&[]), expected, "{name}, compacted");
    }
}

#[test]
fn a_line_in_another_encoding_is_named_and_not_guessed_at() {
    let logs = Logs::with("log.jsonl", rows().chars().map(|c| c as u8).collect::<Vec<_>>());
    let ran = logs.run("report", &["--format", "json"]);
    assert_eq!([&ran.json()["servers"][0]["calls"], &ran.json()["unread"]["lines"]], [3, 2]);
    assert_has(&ran.stderr, &["log.jsonl, line 1: the text is not UTF-8"]);
}

#[test]
fn files_folders_and_globs_mix_and_nothing_counts_twice() {
    let logs = Logs::with("pod-a/log.jsonl", call_rows(2, json!({"id": Value::Null})));
    logs.write("pod-b/log.jsonl", rows());
    assert_eq!(
        run(mcpblame().arg("compact").arg(logs.path.join("pod-b")).arg("--keep"), "").code(),
        0
    );
    let paths = [
        logs.path.join("pod-*/log.jsonl"),
        logs.path.join("pod-a/../pod-a/log.jsonl"),
        logs.path.clone(),
    ];
    assert_eq!(
        run(mcpblame().args(["report", "--format", "json"]).args(paths), "").json()["servers"][0]["calls"],
        7
    );
}

#[test]
fn damage_is_named_and_counted_and_the_rest_is_read() {
    let logs = Logs::with(
        "a.jsonl",
        format!("{}garbage\n[1]\n{}{{\"event\":\"mcp_ca", rows(), call_row(json!({"tool": [1]}))),
    );
    logs.write("b.parquet", "PAR1 cut short");
    logs.write("c.jsonl.gz", b"\x1f\x8b\x08 cut short");
    let ran = logs.run("report", &[]);
    assert_eq!(ran.code(), 1);
    let named = [
        "a.jsonl, line 6: not JSON",
        "line 7: not a JSON object",
        "line 8: tool has the wrong type",
        "line 9: the last line is torn",
    ];
    assert_has(&ran.stderr, &[&named[..], &["b.parquet", "c.jsonl.gz"]].concat());
    assert_has(&ran.text(), &["2 of 6 calls", "4 lines and 2 files could not be read"]);
}

#[test]
fn an_empty_or_missing_folder_says_what_to_do() {
    let logs = Logs::with("README", "");
    for command in ["report", "sql", "compact"] {
        let ran = logs.run(command, &[]);
        assert_eq!(ran.code(), 2);
        assert_has(
            &ran.stderr,
            &["mcpblame stdio --log-dir", "mcpblame http --log-dir", "mcpblame demo"],
        );
        assert_has(
            &run(mcpblame().env(HOME, &logs.path).arg(command), "").stderr,
            &["mcpblame stdio -- CMD"],
        );
        assert_has(&Logs::new().run(command, &[]).stderr, &["cannot read", "(os error 2)"]);
    }
}

#[test]
fn logs_of_format_version_1_are_read_whole() {
    for format in ["jsonl", "parquet"] {
        let samples = format!("{}/proxy/tests/samples/v1/{format}", env!("CARGO_MANIFEST_DIR"));
        let report = run(
            mcpblame().args([
                "report",
                &samples,
                "--format",
                "json",
                "--by",
                "server_version,labels.zone",
            ]),
            "",
        )
        .json();
        let server = &report["servers"][0];
        assert_eq!(
            [&server["failed_calls"], &server["calls"], &server["sessions"], &server["unrecorded"]],
            [1, 2, 1, 1]
        );
        assert_eq!(
            server["rows"][0]["by"],
            json!({"server_version": "4.2.0", "labels.zone": "eu"})
        );
        assert_eq!(report["unread"], json!({"lines": 0, "files": 0, "problems": []}));
    }
}

#[test]
fn the_command_that_a_diagnosis_prints_shows_its_session_also_if_the_id_is_a_number() {
    let row = |number: u64| {
        let time = format!("2026-03-02T10:{:02}:00Z", number / 10);
        let failed = number >= 300;
        call_row(json!({"ts": time, "session_id": 1000 + number, "failed": failed}))
    };
    let logs = Logs::with("crm.jsonl", (0..400).map(row).collect::<String>());
    let diagnosis = logs.run("diagnose", &[]).text();
    let words = diagnosis.lines().find_map(|line| line.split_once("mcpblame show ")).unwrap().1;
    let (id, place) = words.split_once(' ').unwrap();
    let shown = run(mcpblame().args(["show", id, place.trim_matches(['"', '\''])]), "");
    assert_has(&shown.text(), &[id]);
}

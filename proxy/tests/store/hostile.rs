//! Files that are damaged or enormous, and a clock that has been wrong.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use mcpblame_store::Logs as Reader;
use serde_json::json;

use crate::support::*;

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_enormous_line_is_named_and_the_lines_around_it_are_read() {
    let row = || gzipped(call_row(json!({})).as_bytes());
    let file = [row(), gzipped(&[b'a'; 1 << 20]).repeat(80), gzipped(b"\n"), row()].concat();
    let logs = Logs::with("log.jsonl.gz", file);
    let report = logs.report(&[]);
    assert_eq!(report["servers"][0]["calls"], 2);
    let problem = &report["unread"]["problems"][0];
    assert_eq!(
        [&problem["line"], &problem["cause"]],
        [&json!(2), &json!("the line is over 64 MiB long")]
    );
    assert_has(&logs.run("tail", &["--no-follow"]).stderr, &["over 64 MiB"]);

    let logs = Logs::with("log.jsonl", call_row(json!({})) + &"a".repeat(65 << 20));
    assert_has(&logs.run("compact", &[]).stderr, &["over 64 MiB"]);
    assert!(logs.path.join("log.jsonl").exists());
}

#[test]
fn a_flipped_bit_anywhere_in_a_parquet_file_is_reported() {
    let logs = Logs::with("log.jsonl", call_rows(3, json!({})));
    assert_eq!(logs.run("compact", &[]).code(), 0);
    let path = logs.files(".parquet").remove(0);
    let (good, reader) =
        (fs::read(&path).unwrap(), Reader::new(std::slice::from_ref(&path)).unwrap());
    assert!(reader.read(&mut |_| {}).is_empty());
    // The keys that hold the sums are near the end, so every byte is tried there.
    for place in (0..good.len()).filter(|it| it.is_multiple_of(7) || good.len() - it < 400) {
        let mut damaged = good.clone();
        damaged[place] ^= 1 << (place % 8);
        fs::write(&path, damaged).unwrap();
        assert!(!reader.read(&mut |_| {}).is_empty(), "byte {place} of {}", good.len());
    }

    // A footer that ends before the writer's name still parses, and must not pass for another tool's.
    let find = |text: &str| good.windows(text.len()).rposition(|it| it == text.as_bytes()).unwrap();
    let mut damaged = good.clone();
    (damaged[find("mcpblame version") - 2], damaged[find("mcpblame.crc32")]) = (0, b'x');
    fs::write(&path, damaged).unwrap();
    assert!(!reader.read(&mut |_| {}).is_empty());
}

#[test]
fn a_damaged_column_name_is_reported_in_a_file_of_the_first_release_too() {
    let samples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("proxy/tests/samples/v1");
    let mut bytes =
        fs::read(samples.join("spool/mcp_call/date=2026-12-27/556414823e5eed5a6de9-2.parquet"))
            .unwrap();
    let name = b"\x18\x0eserver_version";
    let place = bytes.windows(name.len()).position(|it| it == name).unwrap();
    bytes[place + 3] ^= 1;
    let ran = Logs::with("calls.parquet", bytes).run("report", &[]);
    assert_has(&(ran.text() + &ran.stderr), &["damaged Parquet data"]);
}

#[test]
fn files_from_the_future_are_deleted_before_those_of_the_past() {
    let logs = converse(&[], call(1) + "\n", ok(1));
    let today = logs.files(".jsonl").remove(0);
    let name = today.file_name().unwrap().to_str().unwrap();
    let date = mcpblame_store::now().date();
    let [past, future] = ["2020-01-01", "2099-01-01"]
        .map(|it| logs.write(&name.replace(&date, it), "\n".repeat(700_000)));
    let ahead = SystemTime::now() + Duration::from_secs(70 * 365 * 86_400);
    File::options().write(true).open(&future).unwrap().set_modified(ahead).unwrap();
    run(&mut wrapped(&logs, &["--max-log-bytes", "1MiB"], ANSWERING), call(1) + "\n");
    assert_eq!([past.exists(), today.exists(), future.exists()], [true, true, false]);
    // The file from the future must not make every later period look cut short.
    assert!(!logs.path.join("pruned-until").exists());
}

#[test]
fn damage_anywhere_in_a_parquet_files_data_is_noticed() {
    let logs = Logs::with("log.jsonl", call_rows(300, json!({})));
    logs.run("compact", &[]);
    let (file, whole) = (&logs.files(".parquet")[0], fs::read(&logs.files(".parquet")[0]).unwrap());
    for at in (10..3000).step_by(300) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        fs::write(file, damaged).unwrap();
        for command in ["report", "compact"] {
            assert_has(&logs.run(command, &[]).stderr, &[".parquet: damaged Parquet data"]);
        }
    }
}

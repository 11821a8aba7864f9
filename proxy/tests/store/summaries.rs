//! Summaries are a cache: whatever is done to the logs, an answer from them is the answer from the rows.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

pub(super) const SUMMARISED: [&str; 2] = ["--exact-up-to", "0"];
const DAYS: i64 = 5;
/// 2026-03-01, in seconds.
const START: i64 = 1_772_323_200;

pub(super) fn at(second: i64) -> String {
    mcpblame_record::Timestamp::from_micros((START + second) * 1_000_000).to_string()
}

/// It lasts for seconds or for days, and may still be open.
fn session(dice: &mut Rng) -> String {
    let (id, start) = (format!("{:x}", dice.u64(..)), dice.i64(0..DAYS * 86_400));
    let length = [40, 40, 3000, 200_000][dice.usize(..4)];
    let shared = json!({
        "server": dice.choice(["crm", "notes"]), "session_id": id, "tenant": format!("t{}", dice.u8(..5)),
        "transport": dice.choice(["http", "stdio"]), "instance": format!("pod{}", dice.u8(..3)),
    });
    let version = ["1", "2"][dice.usize(..2)];
    let mut rows = String::new();
    for number in 0..dice.u8(..6) {
        let failed = dice.u8(..4) == 0;
        rows += &call_row(over(
            shared.clone(),
            json!({
                "id": format!("{id}-{number}"), "ts": at(start + dice.i64(0..length)), "failed": failed,
                "server_version": (dice.u8(..4) > 0).then_some(version), "tool": format!("tool{}", dice.u8(..3)),
                "counted": failed || dice.u8(..5) > 0, "duration_ms": 2, "response_bytes": dice.u8(..100),
            }),
        ));
    }
    let own = json!({
        "ts": at(start), "method": null, "tool": null, "counted": null, "server_version": version,
        "duration_ms": length * 1000, "end_reason": dice.choice(["deleted", "idle"]),
    });
    for event in &["mcp_session_start", "mcp_session"][..dice.usize(1..5).min(2)] {
        let kind = json!({"event": event, "id": format!("{id}-{event}")});
        rows += &call_row(over(over(shared.clone(), own.clone()), kind));
    }
    rows
}

fn sessions(dice: &mut Rng, count: usize) -> String {
    (0..count).map(|_| session(dice)).collect()
}

pub(super) fn ask(logs: &Logs, question: &str, flags: &[&str]) -> Value {
    let mut command = mcpblame();
    command.args(question.split(' ')).args(flags).args(["--format", "json"]).arg(&logs.path);
    run(command.env("MCPBLAME_CACHE_DIR", logs.beside("cache")), "").json()
}

/// Without what a summary may give otherwise: percentiles, and the judge's inferences.
fn counts(mut answer: Value) -> Value {
    for server in answer["servers"].as_array_mut().unwrap() {
        if server["verdict"].is_null() {
            let rows = server["rows"].as_array_mut().unwrap();
            rows.iter_mut().for_each(|row| row["latency_ms"] = row["latency_ms"]["max"].take());
        } else {
            let keys = ["server", "calls", "failed_calls", "sessions", "failed_sessions"];
            *server = keys.iter().map(|key| server[key].take()).collect();
        }
    }
    answer["servers"].as_array_mut().unwrap().sort_by_key(ToString::to_string);
    answer
}

fn files_under(folder: PathBuf) -> Vec<PathBuf> {
    let entries = mcpblame_store::entries(&folder).into_iter();
    entries.flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path] }).collect()
}

fn summaries(logs: &Logs) -> Vec<PathBuf> {
    [logs.path.join("_summaries"), logs.beside("cache/summaries")].map(files_under).concat()
}

/// It keeps the size. An edited call gets another id, since of two that differ under one id either may count.
fn edited(text: &str) -> String {
    let edit = |line: &str| match line.contains(r#"-0""#) {
        true => line.replace(r#"-0""#, r#"-9""#).replace(r#""tool":"tool"#, r#""tool":"edit"#),
        false => line.into(),
    };
    text.split_inclusive('\n').map(edit).collect()
}

fn change(logs: &Logs, dice: &mut Rng, step: usize) {
    let (lines, all) = (
        dice.choice(logs.files(".jsonl")),
        [".jsonl", ".parquet"].map(|it| logs.files(it)).concat(),
    );
    let text = lines.as_ref().map(|path| fs::read_to_string(path).unwrap()).unwrap_or_default();
    match (dice.u8(..8), lines) {
        (0, Some(path)) => fs::write(path, text + &sessions(dice, 2)).unwrap(),
        (1, Some(path)) => fs::write(path, edited(&text)).unwrap(),
        (2, Some(_)) => _ = logs.write(&format!("copy-{step}.jsonl"), text),
        (3, _) if all.len() > 3 => fs::remove_file(dice.choice(all).unwrap()).unwrap(),
        (4, _) => _ = logs.run("compact", &SUMMARISED),
        (5, _) => {
            let mut compact =
                Running::start(mcpblame().arg("compact").arg(&logs.path).args(SUMMARISED));
            std::thread::sleep(Duration::from_millis(dice.u64(..300)));
            compact.kill();
        }
        (6, _) => {
            for path in summaries(logs) {
                let mut bytes = fs::read(&path).unwrap();
                let at = dice.usize(..bytes.len());
                if dice.bool() {
                    bytes[at] ^= 1
                } else {
                    bytes.truncate(at + 1)
                }
                fs::write(path, bytes).unwrap();
            }
        }
        _ => _ = logs.write(&format!("new-{step}.jsonl"), sessions(dice, 3)),
    }
}

#[test]
fn summaries_count_as_rows_do_under_overlaps_edits_damage_and_kills() {
    let questions = [
        "report",
        "diagnose",
        "report --by end_reason,tool,version --since 2026-03-02T07:00Z --until 2026-03-05",
        "diagnose --since 2026-03-03 --baseline 30h",
    ];
    let (mut dice, logs) = (Rng::with_seed(1), Logs::new());
    (0..4).for_each(|number| _ = logs.write(&format!("{number}.jsonl"), sessions(&mut dice, 20)));
    for step in 0..24 {
        for question in [questions[step % 2], questions[2 + step / 2 % 2]] {
            let [rows, summarised] =
                [&[][..], &SUMMARISED].map(|it| counts(ask(&logs, question, it)));
            assert_eq!(rows, summarised, "{question}, at step {step}");
        }
        assert!(summaries(&logs).len() as i64 >= DAYS);
        change(&logs, &mut dice, step);
    }
}

/// A file for each day.
fn days(calls: usize) -> Logs {
    let logs = Logs::new();
    for day in 0..DAYS {
        let row = |number: usize| {
            call_row(json!({"id": format!("{day}-{number}"), "ts": at(day * 86_400 + 5)}))
        };
        logs.write(
            &format!("crm-2026-03-0{}-1.jsonl", day + 1),
            (0..calls).map(row).collect::<String>(),
        );
    }
    logs
}

/// The calls, and the bytes of logs that it took to count them.
fn calls_and_bytes(logs: &Logs) -> (u64, u64) {
    use mcpblame_analyze::daily::{DailyBuilder, Pass};
    use mcpblame_analyze::dataset::DatasetBuilder;

    let by = ["server_version".parse().unwrap()];
    let builder = DatasetBuilder::new(Default::default()).with_details(&by, Default::default());
    let mut sink = DailyBuilder { builder, exact_calls: 0, pass: Pass::First };
    let reader = mcpblame_store::Logs::new(std::slice::from_ref(&logs.path)).unwrap();
    let reader = reader.with_cache(Some(logs.beside("cache")));
    reader.scan_by_days(&mut sink);
    let servers = mcpblame_analyze::report::report(sink.builder.finish(), &by);
    (servers[0].counts.calls, reader.progress().bytes().0)
}

#[test]
fn only_a_day_that_has_changed_is_read_again() {
    let logs = days(200);
    let (calls, whole) = calls_and_bytes(&logs);
    assert_eq!((calls, calls_and_bytes(&logs)), (1000, (1000, 0)));
    logs.write("late.jsonl", call_row(json!({"ts": at(86_400)})));
    let (calls, bytes) = calls_and_bytes(&logs);
    assert!(calls == 1001 && (whole / 5..whole / 4).contains(&bytes), "{calls} {bytes}");
}

#[test]
fn what_compact_has_summarised_needs_no_cache_and_is_not_done_twice() {
    let logs = days(200);
    assert_has(&logs.run("compact", &SUMMARISED).text(), &["Summarised 5 days."]);
    assert_eq!(calls_and_bytes(&logs), (1000, 0));
    assert_eq!(logs.run("compact", &SUMMARISED).text(), "Nothing to do.\n");
}

#[test]
fn a_damaged_header_is_not_believed_about_the_days_of_its_files() {
    let logs = days(200);
    logs.run("compact", &SUMMARISED);
    let [first, second] = [START, START + 86_400].map(|day| format!("\"days\":[{day}"));
    for path in summaries(&logs) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(first.len()).position(|it| it == first.as_bytes()) {
            bytes[at..at + first.len()].copy_from_slice(second.as_bytes());
            fs::write(path, bytes).unwrap();
        }
    }
    assert_eq!(calls_and_bytes(&logs).0, 1000);
}

#[test]
fn damage_is_named_at_each_reading_and_only_once() {
    let logs = days(3);
    logs.write("torn.jsonl", call_row(json!({"ts": at(0)})) + "{torn\n");
    for _ in 0..2 {
        let answer = ask(&logs, "report", &SUMMARISED);
        assert_eq!([&answer["servers"][0]["calls"], &answer["unread"]["lines"]], [16, 1]);
    }
}

#[test]
fn a_file_that_grows_while_it_is_read_leaves_no_summary_that_lacks_its_rows() {
    let (logs, written) = (days(300), AtomicU64::new(0));
    let mut live = fs::File::create(logs.path.join("crm-2026-03-05-2.jsonl")).unwrap();
    // The first day is cut, so it is read each time while the file grows.
    let calls = |flags: &[&str]| {
        let answer = ask(&logs, "report --since 2026-03-01T00:00:01Z", flags);
        answer["servers"][0]["calls"].as_u64().unwrap() - 1500
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for _ in 0..4 {
                let before = written.load(Ordering::SeqCst);
                assert!(calls(&SUMMARISED) >= before);
            }
        });
        while !reader.is_finished() {
            // Some are late, and spoil the day before.
            let number = written.load(Ordering::SeqCst);
            let time = at(4 * 86_400 - i64::from(number % 100 == 99));
            let row = call_row(json!({"id": format!("live-{number}"), "ts": time}));
            live.write_all(row.as_bytes()).unwrap();
            written.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    assert_eq!([calls(&SUMMARISED), calls(&[])], [written.into_inner(); 2]);
}

#[test]
fn a_log_that_is_named_like_a_copy_from_a_bucket_is_read_again_when_it_changes() {
    let logs = days(1);
    for count in [1, 2] {
        let rows = (0..count).map(|id| call_row(json!({"id": format!("{id}"), "ts": at(0)})));
        let copy = logs.write("crm.jsonl.copy", rows.collect::<String>());
        let answer = ask(&logs, "report", &[SUMMARISED[0], SUMMARISED[1], copy.to_str().unwrap()]);
        assert_eq!(answer["servers"][0]["calls"], DAYS + count);
    }
}

#[test]
fn compact_deletes_the_summaries_of_logs_that_have_gone_and_no_other_file() {
    let logs = days(200);
    let notes = logs.write("_summaries/2026-03-01-notes.md", "mine");
    logs.run("compact", &SUMMARISED);
    let first_days = || {
        let is_first = |path: &PathBuf| path.to_string_lossy().contains("2026-03-01-");
        summaries(&logs).into_iter().filter(is_first).collect::<Vec<_>>()
    };
    assert_eq!(first_days().len(), 3);
    fs::remove_dir_all(logs.path.join("mcp_call/date=2026-03-01")).unwrap();
    logs.run("compact", &[]);
    assert_eq!(first_days(), [notes]);
}

#[test]
fn a_reader_deletes_only_its_own_old_files_from_the_cache() {
    let logs = days(1);
    let old_file = |folder: &str| {
        let path = logs.beside("cache/summaries").join(folder).join("old");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let long_ago = std::time::UNIX_EPOCH + Duration::from_secs(START as u64);
        fs::File::create(&path).unwrap().set_modified(long_ago).unwrap();
        path
    };
    let files = [old_file("0123456789abcdef0123"), old_file("mine")];
    ask(&logs, "report", &SUMMARISED);
    assert_eq!(files.map(|path| path.exists()), [false, true]);
}

#[test]
#[cfg(unix)]
fn a_summary_is_as_private_as_the_most_private_log() {
    use std::os::unix::fs::PermissionsExt;

    let logs = days(200);
    for (path, mode) in logs.files(".jsonl").iter().zip([0o644, 0o640, 0o644, 0o644, 0o644]) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    logs.run("compact", &SUMMARISED);
    let for_others = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o007;
    assert_eq!(summaries(&logs).iter().map(for_others).max(), Some(0));
}

#[test]
#[cfg(unix)]
fn a_line_that_its_writer_never_finishes_is_named_once_the_writer_has_gone() {
    let logs = days(3);
    let live = logs.write("live.jsonl", call_row(json!({"ts": at(0)})) + "{\"event\"");
    let writer = fs::File::options().append(true).open(live).unwrap();
    let unread = || ask(&logs, "report", &SUMMARISED)["unread"]["lines"].take();
    writer.lock().unwrap();
    assert_eq!(unread(), 0);
    drop(writer);
    assert_eq!(unread(), 1);
}

//! Many processes in one folder.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use mcpblame_record::Event;

use crate::support::*;

fn size(logs: &Logs) -> u64 {
    logs.files("").iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn files_do_not_multiply_with_sessions() {
    let logs = Logs::new();
    (0..5).for_each(|id| drop(run(&mut wrapped(&logs, &[], ANSWERING), call(id) + "\n")));
    assert_eq!((logs.files(".jsonl").len(), logs.sessions("calls").len()), (1, 5));
    assert!(logs.files(".lock").is_empty());
}

#[test]
fn fifty_mib_under_a_five_mib_cap_leave_about_five_of_the_newest_and_nobody_elses_file() {
    let logs = Logs::with("agent-logs-2020-01-01.jsonl", "{}\n");
    let flags = ["--max-log-bytes", "5MiB", "--label", &format!("k={}", "x".repeat(20_000))];
    for session in 0..5 {
        let mut wrapper = Running::start(&mut wrapped(&logs, &flags, ANSWERING));
        wrapper.make_calls(session * 520..(session + 1) * 520);
        let last = ((session + 1) * 520 - 1).to_string();
        wait_until("it has caught up", || logs.calls("request_id").contains(&last));
        wrapper.close();
    }
    assert!((4 << 20..6 << 20).contains(&size(&logs)), "{}", size(&logs));
    let mut kept: Vec<usize> =
        logs.calls("request_id").iter().map(|id| id.parse().unwrap()).collect();
    kept.sort_unstable();
    assert_eq!(kept, (kept[0]..2600).collect::<Vec<_>>());
    assert!(logs.path.join("agent-logs-2020-01-01.jsonl").exists());
    assert_has(
        &logs.run("diagnose", &["--since", "1h"]).text(),
        &["Retention has deleted records"],
    );
}

#[test]
fn a_large_folder_is_gone_through_once_a_minute_and_not_by_every_short_session() {
    let logs = Logs::new();
    let old = |number: usize| logs.path.join(format!("crm-2020-01-01-{number}.jsonl"));
    let session =
        |cap| run(&mut wrapped(&logs, &["--max-log-bytes", cap], ANSWERING), call(1) + "\n");
    for number in 0..500 {
        logs.write(&old(number).to_string_lossy(), call_rows(4, serde_json::json!({})));
    }
    session("1GiB");
    session("100KiB");
    assert!(old(0).exists());

    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(61);
    let stamp = std::fs::File::options().write(true).open(logs.path.join("writers/tended"));
    stamp.unwrap().set_modified(long_ago).unwrap();
    session("100KiB");
    assert!(!old(0).exists());
}

#[test]
#[cfg_attr(
    windows,
    ignore = "Wine appends in two steps, so any two writers can overwrite each other"
)]
fn wrappers_that_share_one_log_file_tear_nothing() {
    let logs = Logs::new();
    let file = logs.path.join("all.jsonl");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut wrapper = Running::start(&mut wrapped(
                    &logs,
                    &["--log-file", file.to_str().unwrap()],
                    ANSWERING,
                ));
                wrapper.make_calls(0..100);
                wrapper.close()
            });
        }
    });
    assert_eq!(logs.accounted(), (800, 0));
}

/// Each run's request ids, from every file by itself, so that a doubled record shows.
fn calls_by_run(logs: &Logs) -> BTreeMap<String, Vec<usize>> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for file in [logs.files(".jsonl"), logs.files(".parquet")].concat() {
        let unread = mcpblame_store::Logs::new(&[file]).unwrap().read(&mut |record| {
            assert_ne!(record.event(), Some(Event::Gap), "{record:?}");
            if let (Some(run), Some(id)) = (record.run_id, record.request_id) {
                runs.entry(run.to_string()).or_default().push(id.parse().unwrap());
            }
        });
        assert!(unread.is_empty(), "{unread:?}");
    }
    runs.values_mut().for_each(|ids| ids.sort_unstable());
    runs
}

#[test]
fn fifty_wrappers_beside_compaction_and_retention_tear_double_and_lose_nothing() {
    const CALLS: usize = 60;
    let logs = Logs::new();
    // Old enough for retention to take first, and large enough that it must.
    let old = |number| logs.path.join(format!("mcp_call/date=2020-01-01/{number:020}-1.parquet"));
    std::fs::create_dir_all(old(0).parent().unwrap()).unwrap();
    (0..40)
        .for_each(|number| std::fs::File::create(old(number)).unwrap().set_len(33 << 20).unwrap());

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let ran = logs.run("compact", &[]);
                // The old files are mere filler, and `compact` may meet them before retention does.
                let is_of_filler = |line: &str| line.contains("date=2020-01-01");
                assert!(ran.code() != 1 || ran.stderr.lines().all(is_of_filler), "{}", ran.stderr);
            }
        });
        let wrappers = (0..50).map(|number| {
            let logs = &logs;
            scope.spawn(move || {
                let (run, format) =
                    (number.to_string(), if number % 5 == 0 { "parquet" } else { "jsonl" });
                let flags = [
                    "--run-id",
                    &run,
                    "--log-format",
                    format,
                    "--max-file-bytes",
                    "16KiB",
                    "--max-log-bytes",
                    "32MiB",
                ];
                let mut wrapper = Running::start(&mut wrapped(logs, &flags, ANSWERING));
                for start in (0..CALLS).step_by(10) {
                    wrapper.make_calls(start..start + 10);
                    std::thread::sleep(std::time::Duration::from_millis(100));
                }
                assert_eq!(wrapper.close().stderr, "");
            })
        });
        let results: Vec<_> =
            wrappers.collect::<Vec<_>>().into_iter().map(|thread| thread.join()).collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
    assert!(!(0..40).any(|number| old(number).exists()));
    assert_eq!(logs.run("compact", &[]).code(), 0);
    let runs = calls_by_run(&logs);
    assert_eq!(runs.len(), 50);
    assert!(runs.values().all(|ids| ids.iter().copied().eq(0..CALLS)), "{runs:?}");
    assert_eq!(logs.report(&["--by", "end_reason"])["servers"][0]["rows"][0]["sessions"], 50);
}

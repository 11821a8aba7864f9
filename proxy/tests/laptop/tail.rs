use serde_json::json;

use crate::support::*;

#[test]
fn each_call_of_each_writer_comes_once_across_rotation_sealing_and_compaction() {
    let logs = Logs::with("old.jsonl", call_rows(30, json!({})));
    let mut tail =
        Running::start(mcpblame().args(["tail", "-n", "1", "--format", "json"]).arg(&logs.path));
    assert_has(&tail.line(), &["2026-03-02"]);
    for (round, format) in ["jsonl", "parquet", "parquet"].into_iter().enumerate() {
        let mut wrapper = Running::start(&mut wrapped(
            &logs,
            &["--log-format", format, "--max-file-bytes", "2KiB"],
            ANSWERING,
        ));
        wrapper.make_calls(round * 40..(round + 1) * 40);
        wrapper.close();
        logs.run("compact", &[]);
    }
    let mut id = || {
        serde_json::from_str::<serde_json::Value>(&tail.line()).unwrap()["request_id"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let mut ids: Vec<usize> = (0..120).map(|_| id()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (0..120).collect::<Vec<_>>());
    run(&mut wrapped(&logs, &[], ANSWERING), call(999) + "\n");
    assert_eq!(id(), 999);
}

#[test]
fn lines_are_aligned_filtered_and_plain_whatever_the_server_says() {
    let evil = "\u{1b}]0;x\u{7}\u{9b}2J\u{202e}\nnext";
    let rows = [
        json!({"tool": "検索", "args_present": ["limit", "query"]}),
        json!({"server": "a-server-with-a-long-name", "failed": true, "error_code": -32602, "error_message": evil, "tool": evil}),
        json!({"event": "mcp_gap", "count": 3, "reason": "queue_full", "duration_ms": null}),
    ];
    let logs = Logs::with("log.jsonl", rows.map(call_row).concat());
    let tail = |flags: &[&str]| logs.run("tail", &[&["--no-follow"], flags].concat()).text();
    let printed = tail(&[]);
    assert_has(
        &printed,
        &[
            "2026-03-02 12:00:00.000  ",
            "1 ms  (limit, query)",
            "-32602 \\u{1b}]0;x",
            "3 requests not recorded",
        ],
    );
    let columns: Vec<_> = printed
        .lines()
        .filter_map(|it| it.split_once(" 1 ms"))
        .map(|it| unicode_width::UnicodeWidthStr::width(it.0))
        .collect();
    assert!(
        printed.lines().count() == 3 && columns.len() == 2 && columns[0] == columns[1],
        "{printed}"
    );
    for output in [printed, tail(&["--format", "json"])] {
        assert!(
            output.chars().all(|c| c == '\n' || !(c.is_control() || c == '\u{202e}')),
            "{output}"
        );
    }
    let counts =
        [&["--failed"][..], &["--tool", "検索"], &["--server", "crm"], &["--since", "2026-03-03"]]
            .map(|it| tail(it).lines().count());
    assert_eq!(counts, [2, 2, 2, 0]);
    assert_has(&tail(&["--color", "always"]), &["\u{1b}[31mtool_error"]);
    assert_eq!(
        run(mcpblame().args(["tail", "-"]), call_rows(2, json!({})) + "noise\n")
            .text()
            .lines()
            .count(),
        2
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let logs = Logs::with("log.jsonl", call_row(json!({})));
    let line = format!("'{BINARY}' tail --no-follow '{}'", logs.path.display());
    for (value, is_coloured) in [("", true), ("1", false)] {
        let variables = [("TERM", "xterm"), ("NO_COLOR", value)];
        let printed =
            run(clean("script").args(["-qec", &line, "/dev/null"]).envs(variables), "").text();
        assert!(
            printed.contains("search") && printed.contains('\u{1b}') == is_coloured,
            "{printed}"
        );
    }
}

#[test]
fn times_are_local_and_routine_requests_are_left_out() {
    let now = mcpblame_store::now();
    let rows = [
        json!({"ts": now}),
        json!({"ts": now, "method": "tools/list", "tool": null, "counted": false}),
    ];
    let logs =
        Logs::with("crm-2026-03-02-1.jsonl", rows.map(call_row).concat() + &call_row(json!({})));
    let tail = |flags: &[&str]| {
        let mut command = mcpblame();
        run(
            command
                .args(["tail", "--no-follow"])
                .args(flags)
                .env("MCPBLAME_LOG_DIR", &logs.path)
                .env("TZ", "JST-9"),
            "",
        )
        .text()
    };
    assert!(tail(&["crm"]).starts_with("2026-03-02 21:00:00.000  "));
    let counts = [&[][..], &["--all"], &["--format", "json"], &["--since", "yesterday"]]
        .map(|it| tail(it).lines().count());
    assert_eq!(counts, [2, 3, 3, 1]);
}

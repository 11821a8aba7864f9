//! The quick ways to read give the answers of the slow ones.

use mcpblame_analyze::dataset::DatasetBuilder;
use mcpblame_record::{ColumnSink, Columns, Group, Reach, Record, Selection, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

fn at(day: usize, second: usize) -> String {
    format!(
        "2026-03-{day:02}T{:02}:{:02}:{:02}.000000Z",
        second / 3600,
        second / 60 % 60,
        second % 60
    )
}

/// Sessions of ten calls, of which some are on a build that often fails.
fn day(day: usize, calls: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(day as u64);
    let row = |number: usize| {
        let is_new = day > 2 && (number / 10).is_multiple_of(5);
        let failed = dice.f64() < if is_new { 0.6 } else { 0.1 };
        call_row(json!({
            "id": format!("{day}-{number:x}"), "ts": at(day, number * 20), "session_id": format!("{day}.{}", number / 10),
            "server_version": if is_new { "4.2.0" } else { "4.1.6" }, "tenant": format!("t{}", number / 10 % 7),
            "tool": format!("tool{}", dice.u8(..4)), "failed": failed, "error_message": failed.then_some("no \"x\""),
            "args_present": ["a", "b"], "labels": {"zone": format!("z{}", dice.u8(..2))},
            "duration_ms": f64::from(dice.u32(..90_000_000)) / 1000.0, "response_bytes": dice.u16(..),
        }))
    };
    (0..calls).map(row).collect()
}

fn answers(logs: &Logs, threads: &str) -> Vec<Value> {
    let questions = [
        "diagnose",
        "report",
        "report --by hour,labels.zone,argument",
        "report --by tool --tenant t3",
    ];
    let ask = |question: &str| {
        let mut command = mcpblame();
        command.args(question.split(' ')).args(["--format", "json"]).arg(&logs.path);
        run(command.env("RAYON_NUM_THREADS", threads), "").json()
    };
    questions.map(ask).into()
}

#[test]
fn one_thread_and_many_agree_on_mixed_and_damaged_logs() {
    let logs = Logs::with("a.jsonl", day(1, 3000));
    logs.run("compact", &[]);
    logs.write("b.jsonl", day(2, 3000) + "{torn\n" + &day(3, 3000) + &day(1, 100));
    let one = answers(&logs, "1");
    assert!(one == answers(&logs, "5"));
    assert_eq!(
        (&one[0]["servers"][0]["verdict"], &one[0]["servers"][0]["calls"]),
        (&json!("fleet"), &json!(9000))
    );
    assert_eq!(one[1]["unread"]["problems"][0]["line"], 3001);
}

#[test]
fn columns_of_either_format_agree_with_whole_records() {
    let rows = day(1, 1000) + &day(3, 1000);
    // A field that we do not know sends each line to the full parser.
    let slow = answers(&Logs::with("a.jsonl", rows.replace("{\"args", "{\"later\":1,\"args")), "2");
    let logs = Logs::with("a.jsonl", rows);
    assert!(answers(&logs, "2") == slow);
    logs.run("compact", &[]);
    assert!(answers(&logs, "2") == slow);
}

fn session(event: &str, changes: Value) -> String {
    let row = json!({"event": event, "id": event, "session_id": "long", "ts": at(3, 0), "method": null, "tool": null, "counted": null});
    call_row(over(row, changes))
}

/// Eight days. One session fails on the third, and has a good call on the last.
fn week() -> Logs {
    let logs = Logs::new();
    for number in 1..=8 {
        let call =
            |failed| call_row(json!({"session_id": "long", "ts": at(number, 1), "failed": failed}));
        let own = match number {
            3 => {
                session("mcp_session_start", json!({"outcome": null, "failed": null})) + &call(true)
            }
            8 => call(false) + &session("mcp_session", json!({"failed": true})),
            _ => String::new(),
        };
        // Blank lines make it large enough to be worth remembering.
        logs.write(
            &format!("crm-2026-03-0{number}-1.jsonl"),
            own + &(" ".repeat(1 << 16) + "\n").repeat(40),
        );
    }
    logs.write("first.jsonl", call_row(json!({"session_id": "old", "ts": at(1, 0)})));
    logs
}

fn bytes_read(logs: &Logs, since: usize) -> u64 {
    let reader = mcpblame_store::Logs::new(std::slice::from_ref(&logs.path)).unwrap();
    let reader = reader.with_cache(Some(logs.beside("cache")));
    let since = Timestamp::parse(&at(since, 0));
    reader.scan(&mut DatasetBuilder::new(Selection { since, ..Selection::default() }));
    reader.progress().bytes().0
}

#[test]
#[cfg(unix)]
fn a_file_is_left_out_only_when_it_is_known_to_change_nothing() {
    let logs = week();
    let report = || {
        let mut command = mcpblame();
        command.args(["report", "--since", "2026-03-08", "--format", "json"]).arg(&logs.path);
        let server =
            run(command.env("MCPBLAME_CACHE_DIR", logs.beside("cache")), "").json()["servers"][0]
                .take();
        [&server["calls"], &server["failed_sessions"]].map(|it| it.as_u64().unwrap())
    };
    let whole = bytes_read(&logs, 8);
    assert!(bytes_read(&logs, 8) < whole / 3);
    assert_eq!(report(), [1, 0]);

    // The same length and the same date, with another call in it.
    let path = logs.path.join("first.jsonl");
    let date = path.metadata().unwrap().modified().unwrap();
    logs.write("first.jsonl", call_row(json!({"session_id": "old", "ts": at(8, 0)})));
    std::fs::File::options().write(true).open(&path).unwrap().set_modified(date).unwrap();
    assert_eq!(report(), [2, 0]);

    logs.run("compact", &[]);
    assert_eq!(report(), [2, 0]);
}

/// Counts the rows that it is given, and wants only those from one time on.
struct Since(Option<Timestamp>, usize);

impl ColumnSink for Since {
    fn add(&mut self, _: Record) {}

    fn groups(&self) -> Option<Vec<Group>> {
        Some(vec![vec!["event"]])
    }

    fn add_columns(&mut self, columns: &Columns<'_>) {
        self.1 += columns.rows.len();
    }

    fn reach(&self) -> Reach {
        Reach { first: self.0, ..Reach::default() }
    }
}

#[test]
fn a_row_group_outside_the_period_is_left_out_unless_a_session_reaches_into_it() {
    let call = |second: usize| {
        let is_long = second.is_multiple_of(69_000);
        let session = if is_long { "long".into() } else { second.to_string() };
        let row = json!({
            "event": "mcp_call", "id": format!("{second:x}"), "ts": at(3, second), "server": "crm",
            "session_id": session, "failed": second == 0,
        });
        format!("{row}\n")
    };
    let logs = Logs::with("a.jsonl", (0..70_000).map(call).collect::<String>());
    let since = at(3, 68_000);
    let report = || logs.run("report", &["--since", &since, "--format", "json"]).json();
    let of_lines = report();
    logs.run("compact", &[]);
    assert!(report() == of_lines);
    assert_eq!(of_lines["servers"][0]["calls"], 2000);

    let mut sink = Since(Timestamp::parse(&since), 0);
    mcpblame_store::Logs::new(std::slice::from_ref(&logs.path)).unwrap().scan(&mut sink);
    assert_eq!(sink.1, 70_000 - (64 << 10));
}

//! Logs of a fleet with everyday errors, in which one replica in five may be a canary.

use std::io::Write;
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::*;

pub(super) const NEW_ERROR: &str = "column `owner` does not exist";

pub(super) fn broken() -> Value {
    json!({"failed": true, "error_message": NEW_ERROR})
}

pub(super) struct Fleet {
    pub(super) logs: Logs,
    /// Call `n` is `n` tenths of a second after this.
    began: mcpblame_record::Timestamp,
}

impl Fleet {
    pub(super) fn since(seconds_ago: i64) -> Self {
        let began = mcpblame_store::now().plus_micros(-seconds_ago * 1_000_000);
        Self { logs: Logs::with("crm.jsonl", ""), began }
    }

    pub(super) fn time_of(&self, call: i64) -> mcpblame_record::Timestamp {
        self.began.plus_micros(call * 100_000)
    }

    /// The canary's calls have its fields laid over them.
    pub(super) fn add(&self, calls: Range<i64>, canary: Option<&Value>) -> &Self {
        let row = |n: i64| {
            let canary = canary.filter(|_| n % 5 == 0);
            let [version, build] = if canary.is_some() { ["4.2.0", "b2"] } else { ["4.1.6", "b1"] };
            let mut row = json!({
                "ts": self.time_of(n), "session_id": format!("s{n}"), "side": "server",
                "server_version": version, "build": build, "instance": format!("{build}-{}", n % 5), "duration_ms": 80 + n % 41,
            });
            let mistake = json!({"failed": true, "error_message": format!("Record {n} not found")});
            for fields in [Some(&mistake).filter(|_| n % 9 == 4), canary].into_iter().flatten() {
                row = over(row, fields.clone());
            }
            call_row(row)
        };
        let file = std::fs::File::options().append(true).open(self.logs.path.join("crm.jsonl"));
        file.unwrap().write_all(calls.map(row).collect::<String>().as_bytes()).unwrap();
        self
    }
}

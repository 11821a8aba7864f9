use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{Ran, mcpblame, run, wait_until};

/// A log folder that does not exist yet, with room beside it for a test's own files.
pub(crate) struct Logs {
    scratch: TempDir,
    pub(crate) path: PathBuf,
}

impl Logs {
    pub(crate) fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self { path: scratch.path().join("logs"), scratch }
    }

    pub(crate) fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let logs = Self::new();
        logs.write(name, content);
        logs
    }

    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// At any depth.
    pub(crate) fn files(&self, ending: &str) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            let entries =
                fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            entries.flat_map(|path| if path.is_dir() { walk(&path) } else { vec![path] }).collect()
        }
        let mut files = walk(&self.path);
        files.retain(|path| path.to_string_lossy().ends_with(ending));
        files.sort();
        files
    }

    /// Every whole line must be JSON. This does not use the product's own reader.
    pub(crate) fn records(&self, event: &str) -> Vec<Value> {
        let texts = self.files(".jsonl").into_iter().filter_map(|file| fs::read(file).ok());
        let mut records = Vec::new();
        for text in texts {
            let lines =
                text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
            records.extend(lines.map(|line| serde_json::from_slice::<Value>(line).unwrap()));
        }
        records.retain(|record| record["event"] == event);
        records
    }

    /// For each record, the named fields with spaces between. `-` is an absent one.
    pub(crate) fn pick(&self, event: &str, fields: &str) -> Vec<String> {
        let show = |value: &Value| match value {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string().replace('"', ""),
        };
        let row = |record: &Value| {
            fields.split(' ').map(|name| show(&record[name])).collect::<Vec<_>>().join(" ")
        };
        self.records(event).iter().map(row).collect()
    }

    pub(crate) fn calls(&self, fields: &str) -> Vec<String> {
        self.pick("mcp_call", fields)
    }

    pub(crate) fn sessions(&self, fields: &str) -> Vec<String> {
        self.pick("mcp_session", fields)
    }

    pub(crate) fn notices(&self, kind: &str) -> Vec<String> {
        let all = self.pick("mcp_notice", "kind message");
        all.iter().filter_map(|notice| Some(notice.strip_prefix(kind)?.trim().to_owned())).collect()
    }

    /// A proxy that is stopped gives its observer a fixed time, and then skips the replies. On a busy
    /// machine, a debug build needs longer than that for a large message, so wait before the stop.
    pub(crate) fn wait_for_calls(&self, count: usize) {
        wait_until("the calls are recorded", || self.records("mcp_call").len() >= count);
    }

    /// Calls that have a record, and calls that gaps count.
    pub(crate) fn accounted(&self) -> (usize, usize) {
        let lost: u64 =
            self.records("mcp_gap").iter().map(|gap| gap["count"].as_u64().unwrap()).sum();
        (self.records("mcp_call").len(), lost as usize)
    }

    pub(crate) fn run(&self, command: &str, flags: &[&str]) -> Ran {
        run(mcpblame().arg(command).arg(&self.path).args(flags), "")
    }

    pub(crate) fn report(&self, flags: &[&str]) -> Value {
        self.run("report", &[&["--format", "json"], flags].concat()).json()
    }

    /// Of the first server.
    pub(crate) fn failed_of_calls(&self) -> (u64, u64) {
        let server = &self.report(&[])["servers"][0];
        (server["failed_calls"].as_u64().unwrap(), server["calls"].as_u64().unwrap())
    }
}

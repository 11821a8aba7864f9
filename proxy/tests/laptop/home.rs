//! A scratch home folder, and clients' settings in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

pub(super) const YES: [&str; 3] = ["--yes", "--command", "/opt/é/mcpblame"];

/// A home folder, with a project in it that commands run in.
pub(super) struct Laptop(pub(super) Logs);

impl Laptop {
    pub(super) fn new() -> Self {
        Self(Logs::with("project/.git/HEAD", ""))
    }

    pub(super) fn with(name: &str, servers: Value) -> (Self, PathBuf) {
        let laptop = Self::new();
        let path = laptop.0.write(name, format!("{:#}\n", json!({"mcpServers": servers})));
        (laptop, path)
    }

    pub(super) fn command(&self, program: &str, words: &[&str]) -> Command {
        let mut command = clean(program);
        command.args(words).env(HOME, &self.0.path).current_dir(self.0.path.join("project"));
        // Windows then keeps most things where Linux does.
        command
            .env("APPDATA", self.0.path.join(".config"))
            .env("LOCALAPPDATA", self.0.path.join(".local/state"));
        command
    }

    pub(super) fn run(&self, name: &str, flags: &[&str]) -> Ran {
        run(self.command(BINARY, &[name]).args(flags), "")
    }
}

pub(super) fn servers_in(path: &PathBuf) -> Value {
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["mcpServers"].take()
}

/// As editors on three systems save it.
pub(super) fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let utf16 =
        [0xFEFF].into_iter().chain(windows.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    vec![
        text.into(),
        format!("\u{FEFF}{windows}\r\n").into(),
        text.replace('\t', "    ").into(),
        utf16,
    ]
}

pub(super) fn entry(line: &str) -> Value {
    let mut words = line.split(' ');
    json!({"command": words.next(), "args": words.collect::<Vec<_>>()})
}

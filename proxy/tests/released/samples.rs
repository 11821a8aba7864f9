//! A scratch copy of the files that version 1 wrote, to run commands in.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

pub(super) struct Samples(pub(super) Logs);

impl Samples {
    pub(super) fn new() -> Self {
        let (copy, source) =
            (Logs::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/proxy/tests/samples/v1"));
        copy_folder(Path::new(source), &copy.path);
        Self(copy)
    }

    /// `line` is split at its spaces. The server in `server.sh` reads its version from `$1`.
    pub(super) fn command(&self, line: &str) -> Command {
        let mut command = mcpblame();
        command.args(line.split(' ')).current_dir(&self.0.path);
        command
            .env(HOME, self.0.path.join("home"))
            .env("XDG_STATE_HOME", self.0.path.join("state"));
        command
    }

    pub(super) fn run(&self, line: &str) -> Ran {
        run(&mut self.command(line), "")
    }

    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path.join(name)).unwrap()
    }
}

fn copy_folder(source: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &target.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), target.join(entry.file_name())).unwrap(),
        }
    }
}

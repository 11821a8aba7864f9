//! Runs a program, and takes what it prints.

use std::io::Read;
use std::process::{Command, Stdio};

use super::process::Process;

const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// What the process's own program prints for other arguments.
pub(super) fn ask(process: &Process, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(process.program()?);
    printed_by(command.args(arguments).current_dir(&process.folder).envs(process.environment()))
}

pub(super) fn printed_by(command: &mut Command) -> Option<String> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let mut printed = String::new();
    let read = child.stdout.take()?.take(MAX_ANSWER_BYTES).read_to_string(&mut printed);
    // On Linux the wrapper's reaper may have taken the status.
    let _ = child.wait();
    read.ok().map(|_| printed)
}

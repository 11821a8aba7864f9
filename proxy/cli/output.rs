//! What a command gives back: its formats, its two streams, and its exit code.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use clap::ValueEnum;
use mcpblame_record::display::{pluralize, printable};
use mcpblame_store::{Problem, Unread};
use serde::Serialize;

/// The exit code.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    Clean = 0,
    Findings = 1,
    CouldNotRun = 2,
    /// Only for `gate` and `try`.
    CannotSay = 3,
}

impl Status {
    pub(crate) fn findings_if(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Clean }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// For the commands that CI runs as tests.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RunFormat {
    Text,
    Json,
    Junit,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ChangeFormat {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Sarif,
}

/// A reader that stops early, as `head` does, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub(crate) fn ask(question: &str) -> anyhow::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// For what is no part of the result, such as progress.
pub(crate) fn tell(text: &str) {
    text.lines().for_each(|line| _ = writeln!(io::stderr(), "{}", printable(line)));
}

pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "mcpblame: error: {}", lines.join("\n"));
}

pub(crate) fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "mcpblame: warning: {}", printable(message));
}

pub(crate) fn warn_of(problem: &Problem) {
    let line = problem.line.map(|line| format!(", line {line}")).unwrap_or_default();
    warn(&format!("{}{line}: {}", problem.file, problem.cause));
}

pub(crate) fn warn_of_unread(unread: &Unread) {
    unread.problems.iter().for_each(warn_of);
    if !unread.is_empty() {
        let [lines, files] = [pluralize(unread.lines, "line"), pluralize(unread.files, "file")];
        warn(&format!("{lines} and {files} could not be read whole. All the rest was read"));
    }
}

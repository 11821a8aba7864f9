//! Output for people and for programs.

pub(crate) mod changes;
pub(crate) mod diagnosis;
pub(crate) mod drill;
mod junit;
pub(crate) mod line;
pub(crate) mod probe;
pub(crate) mod progress;
pub(crate) mod report;
mod table;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use clap::ValueEnum;
pub(crate) use mcpblame_analyze::diagnose::counted;
use mcpblame_store::Problem;
use serde::Serialize;

#[derive(Clone, Copy, ValueEnum)]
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

pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "mcpblame: error: {}", lines.join("\n"));
}

pub(crate) fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "mcpblame: warning: {}", printable(message));
}

/// The line of an offset, counted from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

pub(crate) fn warn_of(problem: &Problem) {
    let line = problem.line.map(|line| format!(", line {line}")).unwrap_or_default();
    warn(&format!("{}{line}: {}", problem.file, problem.cause));
}

/// Servers choose their names, versions and errors. None of that may steer the terminal, or hide in
/// characters that a reviewer cannot see and a model can.
pub(crate) fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{200B}'..='\u{200F}' | '\u{FEFF}' | '\u{E0000}'..='\u{E007F}')
}

pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A path that can be pasted into a command.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = printable(&path.to_string_lossy());
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-+:".contains(c) || (cfg!(windows) && c == '\\'));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A server's words stay text: no link, image, mention or tag, and no new table cell.
fn markdown_text(text: &str) -> String {
    let escape = |c: char| match c {
        '<' | '>' | '&' | '|' => format!("&#{};", c as u32),
        '\\' | '`' | '*' | '_' | '[' | ']' | '!' | '~' | '$' | '#' => format!("\\{c}"),
        '@' => "@&#8203;".to_owned(),
        _ => c.to_string(),
    };
    printable(text)
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

/// Rounding must not turn a few failures into none, or nearly all into all.
fn percent(rate: Option<f64>) -> String {
    match rate.map(|rate| rate * 100.0) {
        None => String::new(),
        Some(percent) if percent > 0.0 && percent < 0.05 => "<0.1%".to_owned(),
        Some(percent) if (99.95..100.0).contains(&percent) => ">99.9%".to_owned(),
        Some(percent) => format!("{percent:.1}%"),
    }
}

/// " Did you mean `x`?", or nothing.
pub(crate) fn nearest(wrong: &str, names: &[&str]) -> String {
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&wrong.to_lowercase(), name), name));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

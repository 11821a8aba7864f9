//! The small pieces that messages for people are made of.

use std::ffi::OsStr;

/// The signal that an exit status stands for, of those that have one number on every Unix.
pub fn signal_name(status: i64) -> Option<&'static str> {
    Some(match status - 128 {
        1 => "SIGHUP",
        2 => "SIGINT",
        4 => "SIGILL",
        6 => "SIGABRT",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        15 => "SIGTERM",
        _ => return None,
    })
}

pub fn pluralize(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most` of the items, and then one that says how many more there are.
pub fn at_most(most: usize, items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut items = items.into_iter();
    let mut first: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    first.extend(
        Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    first
}

/// Servers choose their names, versions and errors. None of that may steer the terminal, or hide in
/// characters that a reviewer cannot see and a model can.
pub fn is_control_or_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{200B}'..='\u{200F}' | '\u{FEFF}' | '\u{E0000}'..='\u{E007F}')
}

pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| {
            if is_control_or_invisible(c) { c.escape_default().to_string() } else { c.to_string() }
        })
        .collect()
}

/// A name or a path that can be pasted into a command.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let text = printable(&word.as_ref().to_string_lossy());
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-+:".contains(c) || (cfg!(windows) && c == '\\'));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// " Did you mean `x`?", or nothing.
pub fn did_you_mean(wrong: &str, names: &[&str]) -> String {
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&wrong.to_lowercase(), name), name));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// The line of an offset, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The digits of a writer's nonce that a short id keeps.
pub const SHORT_NONCE: usize = 6;

/// `3f9a2c-1b` for an id that a proxy made. Any other stays whole.
pub fn short_id(id: &str) -> String {
    match id.split_once('-') {
        Some((nonce, rest))
            if nonce.len() >= 16 && nonce.bytes().all(|it| it.is_ascii_hexdigit()) =>
        {
            format!("{}-{rest}", &nonce[..SHORT_NONCE])
        }
        _ => id.to_owned(),
    }
}

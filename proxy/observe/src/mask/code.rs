//! Words that are code by where they stand: in a stack trace, or in what a runtime says of a program.

use super::vocabulary;
use super::words::{QUOTES, Word};

/// Python, Node and the resolver put a name from the program, or a host that it dials, after these.
const BEFORE_CODE: &[&str] = &[
    "Cannot find module",
    "Cannot find package",
    "EAI_AGAIN",
    "ENOTFOUND",
    "Named export",
    "No module named",
    "NameError: name",
    "The requested module",
    "AttributeError: module",
    "cannot import name",
    "command not found:",
    "does not provide an export named",
    "has no attribute",
    "positional argument:",
    "sh: 1:",
    "spawn",
    "unexpected keyword argument",
    "(reading",
    "(setting",
];
/// These follow one, if it opens its clause.
const AFTER_CODE: &[&str] = &[
    "has no attribute",
    "is not a constructor",
    "is not a function",
    "is not defined",
    "is not iterable",
    "object has no attribute",
    "object is not",
];
const EXCEPTION_ENDINGS: [&str; 3] = ["Error", "Exception", "Warning"];
/// All that follows one of these in a path is a published package's.
const LIBRARIES: [&str; 4] = ["node_modules", "site-packages", "dist-packages", "node:internal"];
/// A name or a path is looked at no further than this, which keeps the work linear.
const REACH_BYTES: usize = 256;

pub(super) fn is_code(word: &Word<'_>) -> bool {
    let is_edge = |it: char| it.is_whitespace() || QUOTES.contains(&it);
    let before = mcpblame_record::text::suffix(word.before, REACH_BYTES);
    let after = mcpblame_record::text::prefix(word.after, REACH_BYTES);
    // What stands between the same spaces or quotes as the word, such as the rest of a path.
    let (before, left) = before.split_at(before.trim_end_matches(|it| !is_edge(it)).len());
    let (right, after) = after.split_at(after.find(is_edge).unwrap_or(after.len()));
    let is_path = left.starts_with(['/', '.', '~']) || left.contains(":/") || left.contains(":\\");

    let opening = before.trim_end_matches(' ');
    let opens_clause =
        opening.is_empty() || opening.ends_with([':', '\n']) || opening.ends_with(QUOTES);
    let (before, after) = (before.trim_end_matches(is_edge), after.trim_start_matches(is_edge));
    let is_named = BEFORE_CODE.iter().any(|it| before.ends_with(it))
        || (opens_clause && AFTER_CODE.iter().any(|it| after.starts_with(it)))
        || (opens_clause && right == ":" && after.starts_with("command not found"))
        || is_imported_from(before);
    let is_exception = EXCEPTION_ENDINGS.iter().any(|it| word.text.ends_with(it));
    let is_call = right.starts_with("()");
    let is_folder = right.contains(['/', '\\']) || is_in_path_with_spaces(word);
    word.text.is_ascii()
        && (is_exception
            || is_call
            || is_constant(word.text)
            || word.text.starts_with("lib") && word.text.contains(".so")
            || (is_named && !is_path)
            || LIBRARIES.iter().any(|it| left.contains(it))
            || (is_in_frame(word) && !is_folder))
}

/// As `OPENAI_API_KEY` is, and `MARIA_LOPEZ` is not.
pub(super) fn is_constant(word: &str) -> bool {
    let entries = || word.split('_').filter_map(vocabulary::look_up);
    word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
        && entries().count() >= 2
        && entries().any(|entry| entry.is_technical)
}

/// As in `cannot import name 'A' from 'b.c'`.
fn is_imported_from(before: &str) -> bool {
    let name = before.strip_suffix("' from").and_then(|it| it.rsplit_once('\''));
    name.is_some_and(|it| it.0.ends_with("cannot import name "))
}

fn line_around<'t>(word: &Word<'t>) -> (&'t str, &'t str) {
    let start = memchr::memrchr(b'\n', word.before.as_bytes()).map_or(0, |at| at + 1);
    let end = memchr::memchr(b'\n', word.after.as_bytes()).unwrap_or(word.after.len());
    (&word.before[start..], &word.after[..end])
}

/// As `Maria` is in `/Users/Maria Lopez/app.js`.
fn is_in_path_with_spaces(word: &Word<'_>) -> bool {
    let (left, right) = line_around(word);
    left.contains(['/', '\\']) && right.contains(['/', '\\'])
}

/// In a line of a stack trace, or in the line of source that Python prints under one.
fn is_in_frame(word: &Word<'_>) -> bool {
    let (left, right) = line_around(word);
    let is_python = |line: &str| line.trim_start_matches([' ', '|']).starts_with("File \"");
    let ends_in_place = [right, word.text].iter().find(|it| !it.is_empty()).is_some_and(|end| {
        let place = end.trim_end().trim_end_matches(')');
        let line = place.trim_end_matches(|it: char| it.is_ascii_digit());
        line.len() < place.len() && line.ends_with(':')
    });
    let is_indented = left.trim_start_matches([' ', '|']).len() + 4 <= left.len();
    let above = word.before[..word.before.len() - left.len()].lines().next_back();
    is_python(left)
        || (left.starts_with([' ', '\t']) && left.trim_start().starts_with("at ") && ends_in_place)
        || (is_indented && !word.is_quoted && above.is_some_and(is_python))
}

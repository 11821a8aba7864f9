//! The end of what a child wrote to stderr, without the messages that it logged there.

use std::collections::VecDeque;

use crate::mask::{self, Known};

const TAIL_BYTES: usize = 4096;
/// Twice the tail, so that masking sees what the tail begins in the middle of.
const KEPT_BYTES: usize = 2 * TAIL_BYTES;

#[derive(Default)]
pub(crate) struct StderrTail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl StderrTail {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.is_cut |= self.bytes.len() + bytes.len() > KEPT_BYTES;
        let bytes = &bytes[bytes.len().saturating_sub(KEPT_BYTES)..];
        self.bytes.drain(..(self.bytes.len() + bytes.len()).saturating_sub(KEPT_BYTES));
        self.bytes.extend(bytes);
    }

    pub(crate) fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes.make_contiguous()).into_owned()
    }

    pub(crate) fn masked(&mut self, known: &Known<'_>) -> Option<String> {
        let (text, mut kept) = (self.text(), String::new());
        for (number, entry) in entries(&text).into_iter().enumerate() {
            // With its start gone, nothing says that it was no message.
            let is_headless = number == 0 && self.is_cut && entry.trim_end().ends_with(['}', ')']);
            match start_of_message(entry).or(is_headless.then_some(0)) {
                Some(start) => kept.extend([&entry[..start], "<message>\n"]),
                None => kept.push_str(entry),
            }
        }
        (!kept.trim().is_empty()).then(|| mask::tail(kept.trim_end(), TAIL_BYTES, known))
    }
}

/// Each line, with the indented lines and closing brackets that follow it.
fn entries(text: &str) -> Vec<&str> {
    let lines = text.match_indices('\n').map(|(at, _)| at + 1);
    let starts = lines.filter(|&at| !text[at..].starts_with([' ', '\t', '}', ']']));
    let edges: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    edges.windows(2).map(|it| &text[it[0]..it[1]]).collect()
}

/// As JSON, as JSON inside a string, or as Python or Node print an object.
fn start_of_message(entry: &str) -> Option<usize> {
    let is_member = |(at, name): &(usize, &str)| {
        entry[at + name.len()..]
            .trim_start_matches(['\\', '"', '\'', ':', '=', ' '])
            .starts_with("2.0")
    };
    let (member, _) = entry.match_indices("jsonrpc").find(is_member)?;
    Some(entry[..member].find(['{', '(']).unwrap_or(member))
}

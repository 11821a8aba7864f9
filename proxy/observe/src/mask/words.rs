//! Cuts text into whole words. A mask covers whole words, and never a piece of one.

use std::ops::Range;

/// Between two letters or digits these join them, as in `page.goto`, `read-note` and `doesn't`.
const JOINERS: [char; 4] = ['.', '-', '\'', '’'];
pub(super) const QUOTES: [char; 5] = ['"', '\'', '`', '“', '”'];

pub(super) struct Word<'t> {
    pub(super) text: &'t str,
    pub(super) start: usize,
    /// All of the text on either side of it.
    pub(super) before: &'t str,
    pub(super) after: &'t str,
    /// It stands in a quotation. The quotes that JSON puts around its strings make none.
    pub(super) is_quoted: bool,
}

impl Word<'_> {
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// The text from the end of an earlier word to this one.
    pub(super) fn gap_after(&self, earlier: &Self) -> &str {
        &self.before[earlier.range().end..]
    }

    pub(super) fn is_number(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_digit())
    }
}

/// Accents and vowel signs are not alphanumeric, and still belong to their word.
fn is_letter(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || unicode_ident::is_xid_continue(character)
}

/// Each word, with where it starts.
pub(super) fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(is_letter)?;
        at = start;
        loop {
            at += text[at..].find(|it| !is_letter(it)).unwrap_or(text.len() - at);
            let mut rest = text[at..].chars();
            let is_in_number = |next: char| {
                next.is_ascii_digit()
                    && text[start..at].starts_with(|first: char| first.is_ascii_digit())
            };
            match rest.next().zip(rest.next()) {
                Some((joiner, next)) if JOINERS.contains(&joiner) && is_letter(next) => {
                    at += joiner.len_utf8();
                }
                Some((':', next)) if is_in_number(next) => at += 1,
                _ => return Some((start, &text[start..at])),
            }
        }
    })
}

pub(super) fn words(text: &str) -> Vec<Word<'_>> {
    let (mut open_quote, mut end) = (None, 0);
    let word = |(start, word): (usize, _)| {
        for (offset, character) in text[end..start].char_indices() {
            open_quote = match open_quote {
                Some(quote) if character == quote || matches!(character, '\n' | '”') => None,
                None if opens_quotation(&text[..end + offset], character) => Some(character),
                same => same,
            };
        }
        end = start + str::len(word);
        let (before, after) = (&text[..start], &text[end..]);
        Word { text: word, start, before, after, is_quoted: open_quote.is_some() }
    };
    split(text).map(word).collect()
}

fn opens_quotation(before: &str, character: char) -> bool {
    let is_json = || {
        let before = before.trim_end();
        before.ends_with(['{', '[', ',']) || before.ends_with("\":")
    };
    QUOTES.contains(&character)
        && (before.is_empty() || before.ends_with([' ', '\n', '=', '(', '[', '{', ':']))
        && !(character == '"' && is_json())
}

/// `get`, `HTTP`, `Status` and `2` from `get_HTTPStatus2`.
pub(crate) fn parts(word: &str) -> impl Iterator<Item = &str> + Clone {
    let mut rest = word;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|it| it == '_' || !is_letter(it));
        let mut characters = rest.char_indices().peekable();
        let (_, mut last) = characters.next()?;
        let mut end = rest.len();
        while let Some((at, next)) = characters.next() {
            // The `s` of `IDs` starts no part.
            let starts_title = characters.peek().is_some_and(|it| it.1.is_lowercase())
                && !matches!(&rest.as_bytes()[at + 1..], [b's'] | [b's', ..=b'`', ..]);
            let is_new_part = next == '_'
                || !is_letter(next)
                || last.is_ascii_digit() != next.is_ascii_digit()
                || (next.is_uppercase() && (!last.is_uppercase() || starts_title));
            if is_new_part {
                end = at;
                break;
            }
            last = next;
        }
        let part;
        (part, rest) = rest.split_at(end);
        Some(part)
    })
}

/// Without the ending of `doesn't` or `user's`.
pub(super) fn without_contraction(word: &str) -> &str {
    let Some((stem, ending)) = word.split_once(['\'', '’']) else { return word };
    match (ending, stem) {
        ("t", "can" | "Can") => stem,
        ("t", "won" | "Won") => "not",
        ("t", _) => stem.strip_suffix('n').unwrap_or(word),
        ("s" | "re" | "ve" | "ll" | "d" | "m", _) => stem,
        _ => word,
    }
}

//! Undoes escapes, so that `M%C3%BCller` is one word and equals the value that it repeats.

use std::ops::Range;

use mcpblame_record::json;

const ENTITIES: [(&str, char); 5] =
    [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];

/// Text with its backslash, percent, HTML and terminal escapes undone.
pub(super) struct Unescaped {
    pub(super) text: String,
    /// For each byte and for the end, where its character starts in the original.
    origins: Vec<usize>,
}

impl Unescaped {
    pub(super) fn new(original: &str) -> Self {
        let (mut text, mut origins) = (String::with_capacity(original.len()), Vec::new());
        let (mut at, mut in_windows_path) = (0, false);
        while let Some(plain) = original[at..].chars().next() {
            let rest = &original.as_bytes()[at..];
            // `C:\tom` has no tab in it.
            in_windows_path = (in_windows_path && !plain.is_whitespace())
                || matches!(rest, [b'a'..=b'z' | b'A'..=b'Z', b':', b'\\', ..])
                    && !text.ends_with(char::is_alphanumeric);
            let escaped = match plain {
                '\\' if in_windows_path && !rest.starts_with(b"\\\\") => None,
                '\\' => hex_escape(rest, b"\\x").or_else(|| Some(json::escape(rest))),
                '%' => hex_escape(rest, b"%"),
                '&' => entity(rest),
                '\u{1b}' => colour(rest),
                _ => None,
            };
            let (character, length) = escaped.unwrap_or((plain, plain.len_utf8()));
            text.push(character);
            origins.resize(text.len(), at);
            at += length;
        }
        origins.push(at);
        Self { text, origins }
    }

    pub(super) fn in_original(&self, range: Range<usize>) -> Range<usize> {
        self.origins[range.start]..self.origins[range.end]
    }

    pub(super) fn in_text(&self, original: Range<usize>) -> Range<usize> {
        let [start, end] =
            [original.start, original.end].map(|at| self.origins.partition_point(|it| *it < at));
        start..end
    }
}

/// `%C3%BC` or `\xc3\xbc` as UTF-8, and else one byte as Latin-1, as in Python's `\xfc`.
fn hex_escape(text: &[u8], prefix: &[u8]) -> Option<(char, usize)> {
    let step = prefix.len() + 2;
    let byte = |escape: &[u8]| {
        u8::from_str_radix(str::from_utf8(escape.strip_prefix(prefix)?).ok()?, 16).ok()
    };
    let bytes: Vec<_> = text.chunks_exact(step).take(4).map_while(byte).collect();
    match bytes.utf8_chunks().next()?.valid().chars().next() {
        Some(character) => Some((character, character.len_utf8() * step)),
        None => Some((char::from(bytes[0]), step)),
    }
}

/// A terminal's colour parts two words, and its last letter belongs to neither.
fn colour(text: &[u8]) -> Option<(char, usize)> {
    let codes = text.strip_prefix(b"\x1b[")?;
    let end = codes.iter().take(32).position(|byte| !byte.is_ascii_digit() && *byte != b';')?;
    (codes[end] == b'm').then_some((' ', end + 3))
}

fn entity(text: &[u8]) -> Option<(char, usize)> {
    let end = text.iter().take(12).position(|&byte| byte == b';')?;
    let name = str::from_utf8(&text[1..end]).ok()?.to_ascii_lowercase();
    let character = match (name.strip_prefix("#x"), name.strip_prefix('#')) {
        (Some(hex), _) => char::from_u32(u32::from_str_radix(hex, 16).ok()?)?,
        (None, Some(decimal)) => char::from_u32(decimal.parse().ok()?)?,
        (None, None) => ENTITIES.iter().find(|(known, _)| *known == name)?.1,
    };
    Some((character, end + 1))
}

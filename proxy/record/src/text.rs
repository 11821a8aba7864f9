//! Short strings, and cutting them to a stated length.

use std::borrow::Cow;

/// Cheap to clone, and stored inline when short: most of a record is names.
pub type Text = smol_str::SmolStr;

/// Peers choose names, ids and versions, so each is cut to this many bytes.
const NAME_BYTES: usize = 200;

#[inline]
pub fn name(text: &str) -> Text {
    if text.len() <= NAME_BYTES { text.into() } else { cut(text, NAME_BYTES).into() }
}

/// For valid text this is several times faster than `String::from_utf8_lossy`.
#[inline]
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

/// The longest start of `text` that fits in `bytes`.
pub fn prefix(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or(0)]
}

/// The longest end of `text` that fits in `bytes`.
pub fn suffix(text: &str, bytes: usize) -> &str {
    let start =
        (text.len().saturating_sub(bytes)..text.len()).find(|&at| text.is_char_boundary(at));
    &text[start.unwrap_or(text.len())..]
}

/// At most `bytes` long, and ends in an ellipsis if anything is missing.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", prefix(text, bytes.saturating_sub('…'.len_utf8())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(prefix("a漢b", 3), "a");
        assert_eq!(suffix("a漢b", 3), "b");
        assert_eq!(cut("漢漢漢", 8), "漢…");
        assert_eq!(cut("漢漢漢", 9), "漢漢漢");
    }
}

//! A JSON reader that borrows, builds no tree, and accepts what sloppy peers write.
//!
//! It takes `NaN`, trailing commas, single quotes, bare keys, raw control characters and invalid
//! UTF-8. It never recurses, so no nesting can overflow the stack.

mod quotes;

use std::borrow::Cow;

use memchr::memchr;

use crate::text;
pub use quotes::closing_quote;
use quotes::short_length;

/// The bytes of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonType {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

impl<'a> Json<'a> {
    /// The value that `bytes` starts with, if any, and what follows it.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let bytes = bytes.trim_ascii_start();
        let (value, rest) = bytes.split_at(value_length(bytes));
        (!value.is_empty()).then_some((Self(value), rest))
    }

    /// Takes `bytes` for one value without finding its end, which saves a pass over it.
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self(bytes.trim_ascii())
    }

    pub fn raw(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn kind(self) -> JsonType {
        match self.0 {
            [b'{', ..] => JsonType::Object,
            [b'[', ..] => JsonType::Array,
            [b'"' | b'\'', ..] => JsonType::String,
            b"true" | b"false" | b"True" | b"False" => JsonType::Boolean,
            b"" | b"null" | b"None" | b"undefined" => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    /// The name that JSON Schema has for this value's type.
    pub fn type_name(self) -> &'static str {
        match self.kind() {
            JsonType::Object => "object",
            JsonType::Array => "array",
            JsonType::String => "string",
            JsonType::Boolean => "boolean",
            JsonType::Null => "null",
            JsonType::Number if self.0.iter().all(|&b| b.is_ascii_digit() || b == b'-') => {
                "integer"
            }
            JsonType::Number => "number",
        }
    }

    pub fn is_null(self) -> bool {
        self.kind() == JsonType::Null
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == JsonType::Boolean).then(|| self.0.len() == "true".len())
    }

    /// A string's content, with its escapes as they were written.
    #[inline]
    pub fn escaped(self) -> Option<&'a [u8]> {
        let (&quote, rest) = self.0.split_first().filter(|_| self.kind() == JsonType::String)?;
        Some(rest.strip_suffix(&[quote]).unwrap_or(rest))
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.escaped().map(unescape)
    }

    /// A string's content, or a number as it was written.
    pub fn as_text(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            JsonType::Number => Some(text::lossy(self.0)),
            _ => self.as_str(),
        }
    }

    /// Also reads `"-32602"` and `-32602.0`.
    pub fn as_i64(self) -> Option<i64> {
        let text = self.as_text()?;
        text.strip_suffix(".0").unwrap_or(&text).parse().ok()
    }

    /// Empty for anything but an object.
    pub fn members(self) -> Members<'a> {
        Members { rest: self.0.strip_prefix(b"{").unwrap_or_default(), closed: false }
    }

    /// Empty for anything but an array.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.0.strip_prefix(b"[").unwrap_or_default();
        std::iter::from_fn(move || {
            let (value, after) = Self::split(skip_separators(rest))?;
            rest = after;
            Some(value)
        })
    }

    /// Of two members with one name the last counts, as in JavaScript and Python.
    pub fn get(self, name: &str) -> Option<Json<'a>> {
        self.pick([name])[0]
    }

    /// Several members in one pass. A null is as good as absent.
    pub fn pick<const N: usize>(self, names: [&str; N]) -> [Option<Json<'a>>; N] {
        self.members().pick(names)
    }

    /// Every string, number and word at any depth, and whether it is a key.
    pub fn tokens(self) -> impl Iterator<Item = (Json<'a>, bool)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let start = rest.iter().position(|&byte| !is_delimiter(byte))?;
            let (token, after) = Self::split(&rest[start..])?;
            rest = after;
            Some((token, after.trim_ascii_start().starts_with(b":")))
        })
    }

    /// How many containers lie within each other: 0 for a string, 1 for `[]`.
    pub fn depth(self) -> usize {
        if matches!(self.kind(), JsonType::Object | JsonType::Array) {
            scan_container(self.0).1
        } else {
            0
        }
    }
}

pub struct Members<'a> {
    rest: &'a [u8],
    closed: bool,
}

impl<'a> Members<'a> {
    pub fn pick<const N: usize>(&mut self, names: [&str; N]) -> [Option<Json<'a>>; N] {
        let mut found = [None; N];
        while let Some((key, value)) = self.next_unchecked() {
            if let Some(index) = names.iter().position(|&name| name.as_bytes() == &*key) {
                found[index] = (!value.is_null()).then_some(value);
            }
        }
        found
    }

    /// The next member, for those who only compare its key: that need not be checked as UTF-8.
    #[inline]
    fn next_unchecked(&mut self) -> Option<(Cow<'a, [u8]>, Json<'a>)> {
        Some((self.next_key()?, self.value()?))
    }

    /// From the start of this member's value to the end of the object, which saves a pass over it.
    pub fn rest_from(&mut self, name: &str) -> Option<&'a [u8]> {
        while *self.next_key()? != *name.as_bytes() {
            self.value()?;
        }
        Some(self.rest.trim_ascii_start())
    }

    /// The value after a key, and some of its own members. One pass finds them and its end.
    pub fn value_picking<const N: usize>(
        &mut self,
        names: [&str; N],
    ) -> Option<(Json<'a>, [Option<Json<'a>>; N])> {
        let start = self.rest.trim_ascii_start();
        let mut members = Json(start).members();
        let picked = members.pick(names);
        let Some(after) = members.after() else { return Some((self.value()?, picked)) };
        self.rest = after;
        Some((Json(&start[..start.len() - after.len()]), picked))
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Option<Cow<'a, [u8]>> {
        if let [b',', b'"', rest @ ..] | [b'"', rest @ ..] = self.rest
            && !self.closed
            && let Some(length) = short_length(rest, b'"')
            && let (key, [_, b':', after @ ..]) = rest.split_at(length)
        {
            self.rest = after;
            return Some(key.into());
        }
        self.any_key()
    }

    fn any_key(&mut self) -> Option<Cow<'a, [u8]>> {
        if self.closed {
            return None;
        }
        let rest = skip_separators(self.rest);
        if let Some(after) = rest.strip_prefix(b"}") {
            (self.rest, self.closed) = (after, true);
            return None;
        }
        let (key, rest) = Json::split(rest)?;
        self.rest = rest.trim_ascii_start().strip_prefix(b":")?;
        Some(match key.escaped() {
            Some(key) if key.contains(&b'\\') => unescape(key).into_owned().into_bytes().into(),
            plain => plain.unwrap_or(key.0).into(),
        })
    }

    #[inline]
    pub fn value(&mut self) -> Option<Json<'a>> {
        let split = Json::split(self.rest);
        self.rest = split.map_or(&[], |it| it.1);
        Some(split?.0)
    }

    /// Once all members are read: what follows the closing brace, if there was one.
    pub fn after(&self) -> Option<&'a [u8]> {
        self.closed.then_some(self.rest)
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Json<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.next_unchecked()? {
            (Cow::Borrowed(key), value) => (text::lossy(key), value),
            (Cow::Owned(key), value) => (text::lossy(&key).into_owned().into(), value),
        })
    }
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b'{' | b'}' | b'[' | b']') || byte.is_ascii_whitespace()
}

fn skip_separators(bytes: &[u8]) -> &[u8] {
    let start = bytes.iter().position(|&byte| byte != b',' && !byte.is_ascii_whitespace());
    &bytes[start.unwrap_or(bytes.len())..]
}

/// A value that never closes runs to the end.
fn value_length(bytes: &[u8]) -> usize {
    match bytes.first() {
        Some(b'"' | b'\'') => string_length(bytes),
        Some(b'{' | b'[') => scan_container(bytes).0,
        _ => bytes.iter().position(|&byte| is_delimiter(byte)).unwrap_or(bytes.len()),
    }
}

#[inline(always)]
fn string_length(bytes: &[u8]) -> usize {
    closing_quote(&bytes[1..], bytes[0]).map_or(bytes.len(), |at| at + 2)
}

/// The container's length and depth.
fn scan_container(bytes: &[u8]) -> (usize, usize) {
    let (mut at, mut depth, mut deepest) = (0, 0, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' | b'\'' => at += string_length(&bytes[at..]) - 1,
            b'{' | b'[' => {
                depth += 1;
                deepest = depth.max(deepest);
            }
            b'}' | b']' if depth == 1 => return (at + 1, deepest),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    (bytes.len(), deepest)
}

pub fn unescape(mut rest: &[u8]) -> Cow<'_, str> {
    if memchr(b'\\', rest).is_none() {
        return text::lossy(rest);
    }
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(at) = memchr(b'\\', rest) {
        bytes.extend_from_slice(&rest[..at]);
        let (character, length) = escape(&rest[at..]);
        bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + length..];
    }
    bytes.extend_from_slice(rest);
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        .into()
}

/// The character that `bytes` starts with an escape for, and the escape's length.
/// A backslash that starts no escape stands for itself.
pub fn escape(bytes: &[u8]) -> (char, usize) {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)?))
    };
    let or_replacement = |code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    match (bytes.get(1), unit(0)) {
        (_, Some(high @ 0xD800..0xDC00)) => match unit(6) {
            Some(low @ 0xDC00..0xE000) => {
                (or_replacement(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)), 12)
            }
            _ => (char::REPLACEMENT_CHARACTER, 6),
        },
        (_, Some(code)) => (or_replacement(code), 6),
        (Some(b'n'), _) => ('\n', 2),
        (Some(b'r'), _) => ('\r', 2),
        (Some(b't'), _) => ('\t', 2),
        (Some(b'b'), _) => ('\u{8}', 2),
        (Some(b'f'), _) => ('\u{c}', 2),
        (Some(&same @ (b'"' | b'\'' | b'\\' | b'/')), _) => (same.into(), 2),
        _ => ('\\', 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sloppy_objects_are_read() {
        for text in [
            r#"{"a":NaN,"id":7}"#,
            r#"{ "a" : [1,"]",{"id":1},] , "id" : 7 , }"#,
            "{'a': 'it\\'s', 'id': 7}",
            "{a: \"line\nbreak\", id: 7}",
            r#"{"id":1,"\u0069d":7}"#,
        ] {
            assert_eq!(Json::whole(text.as_bytes()).get("id").unwrap().raw(), b"7", "{text}");
        }
    }

    #[test]
    fn strings_are_decoded_and_never_refused() {
        let text = |bytes: &[u8]| Json::whole(bytes).as_str().unwrap().into_owned();
        assert_eq!(text(br#""\ud83d\ude42\n\u00e9\/""#), "🙂\né/");
        assert_eq!(text(br#""\ud83d alone, C:\x""#), "\u{fffd} alone, C:\\x");
        assert_eq!(text(b"\"caf\xe9\""), "caf\u{fffd}");
    }

    #[test]
    fn a_million_levels_need_no_stack() {
        let text = format!(r#"{{"a":{}{},"id":1}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
        let json = Json::whole(text.as_bytes());
        assert_eq!(json.get("id").unwrap().as_i64(), Some(1));
        assert_eq!(json.depth(), 1_000_001);
    }
}

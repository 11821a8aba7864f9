//! Checks and splits a line as we write them, and converts nothing. It gives up on anything else, such
//! as an unknown or repeated field or a value of another type, and `from_json` then reads that line.

use crate::fields::FIELD_COUNT;
use crate::from_json::convert;
use crate::json::{Json, closing_quote};
use crate::{FIELDS, Field, FieldType, Record};

pub struct Member<'a> {
    pub field: &'static Field,
    /// As it is written, with any quotes. A time has not been checked beyond being a string.
    pub value: &'a str,
}

/// Only these fields of a line that [`PlainLines`] has taken. It reads no further than the last of them.
pub fn pick_fields(line: &[u8], wanted: &[&'static Field]) -> Record {
    let members = Json::whole(line).members().filter(|it| !it.1.is_null());
    let members = members
        .filter_map(|(name, value)| Some((wanted.iter().find(|it| it.name == name)?, value)));
    let mut record = Record::default();
    for (field, value) in members.take(wanted.len()) {
        convert(value, field.field_type).into_iter().for_each(|it| (field.set)(&mut record, it));
    }
    record
}

/// No line holds this.
const NOTHING: &[u8] = b"\n";

/// A field's last member, and the field that came after it.
#[derive(Clone, Copy)]
struct Last<'a> {
    /// From its name's first quote to the comma after it.
    spelt: &'a [u8],
    next: usize,
}

/// Lines have their fields in one order, and most values are those of the line before.
pub struct PlainLines<'a> {
    /// By position, and one more for the start of a line.
    last: [Last<'a>; FIELD_COUNT + 1],
}

impl Default for PlainLines<'_> {
    fn default() -> Self {
        Self {
            last: std::array::from_fn(|index| Last {
                spelt: NOTHING,
                next: (index + 1) % (FIELD_COUNT + 1) % FIELD_COUNT,
            }),
        }
    }
}

impl<'a> PlainLines<'a> {
    /// `changed` gets each member that is not null, unless its field had the same value when it was last
    /// given. Returns which fields the line has, by position.
    #[inline]
    pub fn split(
        &mut self,
        line: &'a str,
        mut changed: impl FnMut(Member<'a>),
    ) -> Option<[bool; FIELD_COUNT]> {
        let mut rest = line.as_bytes().strip_prefix(b"{").filter(|it| has_valid_strings(it))?;
        let offset = |rest: &[u8]| line.len() - rest.len();
        let (mut before, mut has) = (FIELD_COUNT, [false; FIELD_COUNT]);
        loop {
            let mut position = self.last[before].next;
            let spelt = self.last[position].spelt;
            if starts_with(rest, spelt) && !has[position] {
                (rest, before, has[position]) = (&rest[spelt.len()..], position, true);
                continue;
            }
            let (start, quoted) = (rest, rest.strip_prefix(b"\"")?);
            let name = &quoted[..closing_quote(quoted, b'"')?];
            if name.len() != FIELDS[position].name.len()
                || !starts_with(name, FIELDS[position].name.as_bytes())
            {
                position = Field::named(&line[offset(quoted)..][..name.len()])?.position;
                self.last[before].next = position;
            }
            let field = Some(&FIELDS[position]).filter(|_| !has[position])?;
            let spelt = after(&quoted[name.len() + 1..], b':')?;
            let end = after_value(spelt, field.field_type);
            rest = end.or_else(|| spelt.strip_prefix(b"null"))?;
            let (next, value) = (after(rest, b','), &line[offset(spelt)..offset(rest)]);
            if end.is_some() {
                self.last[position].spelt =
                    next.map_or(NOTHING, |it| &start[..start.len() - it.len()]);
                has[position] = true;
                changed(Member { field, value });
            }
            match next {
                Some(next) => (rest, before) = (next, position),
                None => return (rest == b"}").then_some(has),
            }
        }
    }
}

/// For texts this short, a call of `memcmp` would cost more than the comparing.
#[inline(always)]
fn starts_with(bytes: &[u8], start: &[u8]) -> bool {
    let Some(bytes) = bytes.get(..start.len()) else { return false };
    match (bytes.last_chunk::<8>(), start.last_chunk::<8>()) {
        (Some(end), Some(wanted)) => {
            end == wanted
                && bytes
                    .as_chunks::<8>()
                    .0
                    .iter()
                    .zip(start.as_chunks::<8>().0)
                    .all(|it| it.0 == it.1)
        }
        _ => bytes.iter().zip(start).all(|it| it.0 == it.1),
    }
}

/// No control character, and no escape that JSON lacks.
fn has_valid_strings(line: &[u8]) -> bool {
    let (lowest, has_escape) =
        line.iter().fold((u8::MAX, false), |seen, &it| (seen.0.min(it), seen.1 | (it == b'\\')));
    let mut rest = if has_escape { line } else { &[] };
    while let Some(at) = memchr::memchr(b'\\', rest) {
        rest = match &rest[at + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => rest,
            [b'u', rest @ ..]
                if rest.get(..4).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit)) =>
            {
                rest
            }
            _ => return false,
        };
    }
    lowest >= b' '
}

/// Python puts a space after a comma and a colon.
#[inline(always)]
fn after(bytes: &[u8], mark: u8) -> Option<&[u8]> {
    match bytes {
        [first, b' ', rest @ ..] | [first, rest @ ..] if *first == mark => Some(rest),
        _ => None,
    }
}

#[inline(always)]
fn after_string(bytes: &[u8]) -> Option<&[u8]> {
    let content = bytes.strip_prefix(b"\"")?;
    Some(&content[closing_quote(content, b'"')? + 1..])
}

/// Few enough that any of them fits an `i64`.
#[inline(always)]
fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
    let count = bytes.iter().take_while(|it| it.is_ascii_digit()).count();
    (1..=18).contains(&count).then(|| &bytes[count..])
}

#[inline(always)]
fn after_integer(bytes: &[u8]) -> Option<&[u8]> {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    digits.strip_prefix(b"0").or_else(|| after_digits(digits))
}

fn after_items(
    bytes: &[u8],
    [open, close]: [u8; 2],
    item: impl Fn(&[u8]) -> Option<&[u8]>,
) -> Option<&[u8]> {
    let mut rest = bytes.strip_prefix(&[open])?;
    if rest.first() != Some(&close) {
        rest = item(rest)?;
        while let Some(next) = after(rest, b',') {
            rest = item(next)?;
        }
    }
    rest.strip_prefix(&[close])
}

#[inline(always)]
fn after_value(bytes: &[u8], wanted: FieldType) -> Option<&[u8]> {
    match wanted {
        FieldType::Text | FieldType::Time => after_string(bytes),
        FieldType::Integer => after_integer(bytes),
        FieldType::Float => {
            let rest = after_integer(bytes)?;
            rest.strip_prefix(b".").map_or(Some(rest), after_digits)
        }
        FieldType::Boolean => bytes.strip_prefix(b"true").or_else(|| bytes.strip_prefix(b"false")),
        FieldType::List => after_items(bytes, *b"[]", after_string),
        FieldType::Map => {
            after_items(bytes, *b"{}", |rest| after_string(after(after_string(rest)?, b':')?))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::parse_json;

    const LINE: &str = r#"{"event":"mcp_call","schema":1,"labels":{"a":"b", "é":""},"tool": "x\"\u00e9\\","failed":true,"error_code":-32602,"flags":["a","b"],"violations":[],"build":null,"duration_ms":10.25}"#;

    /// After a good line, so that its members may be repeats.
    fn read(line: &str) -> Option<Record> {
        let mut lines = PlainLines::default();
        lines.split(LINE, drop)?;
        let has = lines.split(line, drop)?;
        Some(pick_fields(
            line.as_bytes(),
            &Vec::from_iter(FIELDS.iter().filter(|it| has[it.position])),
        ))
    }

    #[test]
    fn a_line_of_ours_is_taken() {
        assert_eq!(read(LINE), Some(parse_json(LINE.as_bytes()).unwrap().record));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_line_is_refused_or_reads_as_it_does_in_full(at in 0..LINE.len(), cut in 0..3_usize, put in r#"[\]\[{}",:\\ 019.eu\t-]{0,2}"#) {
            let line: String = LINE.chars().take(at).chain(put.chars()).chain(LINE.chars().skip(at + cut)).collect();
            if let Some(record) = read(&line) {
                let parsed = parse_json(line.as_bytes()).unwrap();
                prop_assert_eq!((record, parsed.mistyped), (parsed.record, None));
            }
        }
    }
}

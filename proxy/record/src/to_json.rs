//! Writes the members of a record as JSON.

use std::io::Write;

use serde::Serialize;

use crate::{Text, ValueRef};

/// Writes `"key":value,`. Inlined, it knows the key's length and the value's type.
#[inline(always)]
pub(crate) fn write_member(key: &str, value: ValueRef<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(key.as_bytes());
    match value {
        ValueRef::Text(text) => write_text(text, out),
        ValueRef::Integer(number) => write_json(number, out),
        ValueRef::Float(number) => write_json(number, out),
        ValueRef::Boolean(truth) => write_json(truth, out),
        ValueRef::List(list) => write_list(list, out),
        ValueRef::Map(map) => write_json(&**map, out),
        ValueRef::Time(time) => drop(write!(out, "\"{time}\"")),
    }
    out.push(b',');
}

fn write_json(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(out, value);
}

/// Nearly every text is a name, with nothing to escape.
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    if text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\')) {
        return write_json(text, out);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

fn write_list(list: &[Text], out: &mut Vec<u8>) {
    out.push(b'[');
    for (place, text) in list.iter().enumerate() {
        out.extend((place > 0).then_some(b','));
        write_text(text, out);
    }
    out.push(b']');
}

//! Reads a record from JSON. It is strict about JSON, and easy about what it holds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::json::{Json, JsonType};
use crate::{FIELDS, Field, FieldType, Record, Text, Timestamp, Value};

#[derive(Debug, Default)]
pub struct Parsed {
    pub record: Record,
    /// The object had a field or an event that we do not know.
    pub has_unknown: bool,
    /// A field whose value could not be taken for its type, and was left out.
    pub mistyped: Option<&'static str>,
    /// A value had another form than we write, which a stricter reader may take differently.
    pub was_converted: bool,
}

impl Parsed {
    pub fn is_in_our_form(&self) -> bool {
        !self.was_converted && self.mistyped.is_none()
    }

    /// Whether its event's table has a place for all that the object held.
    pub fn fits_its_table(&self) -> bool {
        let fits = |event| {
            FIELDS
                .iter()
                .all(|field| field.events.contains(&event) || (field.get)(&self.record).is_none())
        };
        !self.has_unknown && self.mistyped.is_none() && self.record.event().is_some_and(fits)
    }
}

pub fn parse_json(object: &[u8]) -> serde_json::Result<Parsed> {
    serde_json::from_slice(object)
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Parsed::default())
    }
}

impl<'de> Visitor<'de> for Parsed {
    type Value = Parsed;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Parsed, A::Error> {
        while let Some((Key(name), raw)) = map.next_entry::<Key<'_>, &RawValue>()? {
            let json = Json::whole(raw.get().as_bytes());
            match Field::named(&name) {
                _ if json.is_null() => {}
                None => self.has_unknown = true,
                Some(field) => match convert(json, field.field_type) {
                    Some(value) => {
                        self.was_converted |= !is_our_form(json, field.field_type);
                        (field.set)(&mut self.record, value);
                    }
                    None => self.mistyped = Some(field.name),
                },
            }
        }
        self.has_unknown |= self.record.event().is_none();
        Ok(self)
    }
}

/// Takes `4.2` for a version and `"-32602"` for a code, as other people's logs have them.
pub(crate) fn convert(json: Json<'_>, wanted: FieldType) -> Option<Value> {
    let number = || json.as_text()?.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    Some(match (wanted, json.kind()) {
        (FieldType::Text, _) => Value::Text(scalar_text(json)?),
        (FieldType::Integer, _) => Value::Integer(json.as_i64()?),
        (FieldType::Float, _) => Value::Float(number()?),
        (FieldType::Boolean, _) => Value::Boolean(match &*scalar_text(json)?.to_lowercase() {
            "true" | "1" => true,
            "false" | "0" => false,
            _ => return None,
        }),
        (FieldType::Time, JsonType::Number) => Value::Time(Timestamp::from_unix(number()?)),
        (FieldType::Time, _) => Value::Time(Timestamp::parse(&json.as_str()?)?),
        (FieldType::List, JsonType::Array) => {
            Value::List(json.elements().map(scalar_text).collect::<Option<_>>()?)
        }
        (FieldType::Map, JsonType::Object) => {
            let entries =
                json.members().map(|(key, value)| Some((key.into(), scalar_text(value)?)));
            Value::Map(entries.collect::<Option<BTreeMap<_, _>>>()?.into())
        }
        _ => return None,
    })
}

fn is_our_form(json: Json<'_>, wanted: FieldType) -> bool {
    match wanted {
        FieldType::Text => json.kind() == JsonType::String,
        FieldType::Integer | FieldType::Float => json.kind() == JsonType::Number,
        FieldType::Boolean => json.kind() == JsonType::Boolean,
        FieldType::Time => json.raw().ends_with(b"Z\""),
        FieldType::List | FieldType::Map => true,
    }
}

fn scalar_text(json: Json<'_>) -> Option<Text> {
    match json.as_bool() {
        Some(truth) => Some(if truth { "true" } else { "false" }.into()),
        None => json.as_text().map(Text::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_survives_a_round_trip() {
        let mut record = Record::default();
        for field in FIELDS {
            let awkward = Text::from("\"é\n\u{1b}\\");
            let value = match field.field_type {
                FieldType::Text => Value::Text(awkward),
                FieldType::Integer => Value::Integer(i64::MIN),
                FieldType::Float => Value::Float(0.125),
                FieldType::Boolean => Value::Boolean(false),
                FieldType::Time => Value::Time(Timestamp::from_micros(1_700_000_000_000_001)),
                FieldType::List => Value::List(vec![awkward]),
                FieldType::Map => Value::Map(BTreeMap::from([(awkward, "".into())]).into()),
            };
            (field.set)(&mut record, value);
        }
        let mut line = Vec::new();
        record.write_line(&mut line);
        assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
        assert_eq!(parse_json(&line).unwrap().record, record);
    }

    #[test]
    fn someone_elses_row_is_read_as_far_as_it_goes() {
        let row = br#"{"event":"mcp_session","server_version":4.2,"error_code":"-1","tools":7}"#;
        let parsed = parse_json(row).unwrap();
        assert_eq!(parsed.record.server_version.as_deref(), Some("4.2"));
        assert_eq!(parsed.record.error_code, Some(-1));
        assert_eq!(parsed.mistyped, Some("tools"));
        assert!(!parsed.fits_its_table());
    }
}

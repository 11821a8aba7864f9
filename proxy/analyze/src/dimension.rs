//! The ways in which calls and sessions can be split.

use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;

use foldhash::quality::FixedState;
use mcpblame_record::{Event, FIELDS, Field, FieldType, Record, Text, Timestamp, ValueRef};
use serde::{Deserialize, Serialize};

const TIME_UNITS: [(&str, usize); 3] = [
    ("date", "0000-00-00".len()),
    ("hour", "0000-00-00T00".len()),
    ("minute", "0000-00-00T00:00".len()),
];

#[derive(Clone)]
pub enum Dimension {
    Field(&'static Field),
    Label(Text),
    /// A call is in one row for each argument that it has.
    Argument,
    /// A name, and how much of the timestamp it keeps.
    Time(&'static str, usize),
}

#[derive(Debug, thiserror::Error)]
#[error("not a field of calls or sessions")]
pub struct UnknownDimension;

/// One value of a dimension. The unknown sorts last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Key {
    Boolean(bool),
    Integer(i64),
    Text(Text),
    List(Vec<Text>),
    Null,
}

/// A row's values, for each dimension. They are stored as JSON, because only that shows a key's type.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Keys(pub(crate) Vec<Vec<Key>>);

impl From<Keys> for String {
    fn from(keys: Keys) -> Self {
        serde_json::json!(keys.0).to_string()
    }
}

impl TryFrom<String> for Keys {
    type Error = serde_json::Error;

    fn try_from(json: String) -> Result<Self, Self::Error> {
        serde_json::from_str(&json).map(Self)
    }
}

fn is_splittable(field: &Field) -> bool {
    field.events.contains(&Event::Call) || field.events.contains(&Event::Session)
}

impl FromStr for Dimension {
    type Err = UnknownDimension;

    fn from_str(name: &str) -> Result<Self, UnknownDimension> {
        let name = name.trim();
        if let Some(key) = name.strip_prefix("labels.") {
            return Ok(Self::Label(key.into()));
        }
        if let Some((unit, length)) = TIME_UNITS.into_iter().find(|(unit, _)| *unit == name) {
            return Ok(Self::Time(unit, length));
        }
        match name {
            "argument" => Ok(Self::Argument),
            "version" => "server_version".parse(),
            _ => Field::named(name)
                .filter(|it| is_splittable(it))
                .map(Self::Field)
                .ok_or(UnknownDimension),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(Field { name, .. }) | Self::Time(name, _) => out.write_str(name),
            Self::Label(key) => write!(out, "labels.{key}"),
            Self::Argument => out.write_str("argument"),
        }
    }
}

impl Dimension {
    pub fn names() -> impl Iterator<Item = &'static str> {
        let fields = FIELDS.iter().filter(|field| is_splittable(field)).map(|field| field.name);
        fields.chain(["labels.KEY", "argument"]).chain(TIME_UNITS.map(|(unit, _)| unit))
    }

    pub fn field_name(&self) -> Option<&str> {
        if let Self::Field(field) = self { Some(field.name) } else { None }
    }

    /// Whether a call has to take this from its session.
    pub(crate) fn is_of_sessions(&self) -> bool {
        matches!(self, Self::Field(field) if !field.events.contains(&Event::Call))
    }

    /// Those that it needs beside the time, or `None` if columns do not have it.
    pub(crate) fn fields(&self) -> Option<Vec<&'static str>> {
        match self {
            Self::Field(field)
                if matches!(field.field_type, FieldType::Float | FieldType::Time) =>
            {
                None
            }
            Self::Field(field) => Some(vec![field.name]),
            Self::Label(_) => Some(vec!["labels"]),
            Self::Argument => Some(vec!["args_present"]),
            Self::Time(..) => Some(Vec::new()),
        }
    }

    /// A key that also differs wherever this dimension's time does.
    pub(crate) fn with_time(&self, key: u64, time: Option<Timestamp>) -> u64 {
        let minute = || time.map(|it| it.micros().div_euclid(60_000_000));
        if matches!(self, Self::Time(..)) {
            FixedState::default().hash_one((key, minute()))
        } else {
            key
        }
    }

    /// One value, but for `argument`.
    pub(crate) fn keys(&self, record: &Record, time: Option<Timestamp>) -> Vec<Key> {
        let key = match self {
            Self::Argument => match record.args_present.as_deref() {
                Some(names @ [_, ..]) => return names.iter().cloned().map(Key::Text).collect(),
                _ => None,
            },
            Self::Label(key) => {
                record.labels.as_ref().and_then(|it| it.get(key)).cloned().map(Key::Text)
            }
            Self::Time(_, length) => time.map(|ts| Key::Text(ts.to_string()[..*length].into())),
            Self::Field(field) => (field.get)(record).map(Key::from),
        };
        vec![key.unwrap_or(Key::Null)]
    }
}

impl From<ValueRef<'_>> for Key {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Text(text) => Self::Text(text.clone()),
            ValueRef::Integer(number) => Self::Integer(*number),
            ValueRef::Float(number) => Self::Text(number.to_string().into()),
            ValueRef::Boolean(truth) => Self::Boolean(*truth),
            ValueRef::Time(time) => Self::Text(time.to_string().into()),
            ValueRef::List(list) => Self::List(list.clone()),
            ValueRef::Map(map) => {
                Self::List(map.iter().map(|(k, v)| format!("{k}={v}").into()).collect())
            }
        }
    }
}

//! JSON with comments, and TOML, as one tree that knows where each value stands in the text.

use std::ops::Range;
use std::path::Path;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Json,
    Toml,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) enum Value {
    Text(String),
    Boolean(bool),
    List(Vec<Node>),
    Table(Vec<Member>),
    Other,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: String,
    /// Where its key starts.
    pub(crate) start: usize,
    pub(crate) node: Node,
}

impl Node {
    pub(crate) fn members(&self) -> &[Member] {
        if let Value::Table(members) = &self.value { members } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// Of a key that is there twice, clients take the last.
    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().rfind(|it| it.key == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.member(key).map(|it| &it.node)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }
}

impl Syntax {
    pub(crate) fn of(path: &Path) -> Self {
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        if is_toml { Self::Toml } else { Self::Json }
    }

    /// The error has an offset, and quotes nothing: the file may hold secrets.
    pub(crate) fn parse(self, text: &str) -> Result<Node, (usize, String)> {
        let whole = |value| Node { span: 0..text.len(), value };
        if self == Self::Toml {
            let table = DeTable::parse(text).map_err(|error| {
                (
                    error.span().unwrap_or_default().start,
                    format!("not valid TOML: {}", error.message()),
                )
            })?;
            return Ok(whole(from_toml_table(table.get_ref())));
        }
        // No client takes these, so the user should hear of them.
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_extended_string_escapes: false,
            ..ParseOptions::default()
        };
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)
            .map_err(|error| (error.range().start, format!("not valid JSON: {}", error.kind())))?;
        Ok(parsed.value.as_ref().map_or(whole(Value::Other), from_json))
    }
}

fn from_json(value: &ast::Value<'_>) -> Node {
    let member = |member: &ast::ObjectProp<'_>| Member {
        key: member.name.as_str().into(),
        start: member.start(),
        node: from_json(&member.value),
    };
    let inner = match value {
        ast::Value::StringLit(text) => Value::Text(text.value.to_string()),
        ast::Value::NumberLit(number) => Value::Text(number.value.into()),
        ast::Value::BooleanLit(truth) => Value::Boolean(truth.value),
        ast::Value::Array(list) => Value::List(list.elements.iter().map(from_json).collect()),
        ast::Value::Object(object) => Value::Table(object.properties.iter().map(member).collect()),
        _ => Value::Other,
    };
    Node { span: value.start()..value.end(), value: inner }
}

fn from_toml(value: &Spanned<DeValue<'_>>) -> Node {
    let inner = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Boolean(truth) => Value::Boolean(*truth),
        DeValue::Array(list) => Value::List(list.iter().map(from_toml).collect()),
        DeValue::Table(table) => from_toml_table(table),
        _ => Value::Other,
    };
    Node { span: value.span(), value: inner }
}

fn from_toml_table(table: &DeTable<'_>) -> Value {
    let members = table.iter().map(|(key, value)| Member {
        key: key.get_ref().to_string(),
        start: key.span().start,
        node: from_toml(value),
    });
    let mut members: Vec<_> = members.collect();
    members.sort_by_key(|it| it.start);
    Value::Table(members)
}

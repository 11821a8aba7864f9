//! A result without its values: for each path, the kinds of value that are found there.
//!
//! The items of a list share the path `*`, and so do members whose names are data. JSON inside text
//! is read as if it stood in the text's place. `probe` and the observer both see results this way.

use std::borrow::Cow;

use mcpblame_record::json::{self, Json};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

const MAX_NOTICE_BYTES: usize = 80;
/// The step for an item of a list, and for a member whose name is data.
pub const ANY: &str = "*";
/// The step for a field of a record whose name may not be stored.
pub const WITHHELD: &str = "?";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShapeType {
    Null,
    Boolean,
    Number,
    Text,
    /// Also text that says that nothing was found.
    EmptyText,
    List,
    EmptyList,
    Object,
}

impl ShapeType {
    const WORDS: [(Self, &str); 8] = [
        (Self::Null, "null"),
        (Self::Boolean, "boolean"),
        (Self::Number, "number"),
        (Self::Text, "text"),
        (Self::EmptyText, "empty_text"),
        (Self::List, "list"),
        (Self::EmptyList, "empty_list"),
        (Self::Object, "object"),
    ];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize].1
    }

    pub fn parse(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|it| it.1 == word).map(|it| it.0)
    }

    pub fn filled(self) -> Self {
        match self {
            Self::EmptyText => Self::Text,
            Self::EmptyList => Self::List,
            other => other,
        }
    }

    pub fn phrase(self) -> &'static str {
        match self.filled() {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::List => "a list",
            Self::Object => "an object",
            _ => "text",
        }
    }

    fn from_json(value: Json<'_>) -> Self {
        match value.kind() {
            json::JsonType::Null => Self::Null,
            json::JsonType::Boolean => Self::Boolean,
            json::JsonType::Number => Self::Number,
            json::JsonType::Object => Self::Object,
            json::JsonType::Array if value.raw()[1..].trim_ascii_start().starts_with(b"]") => {
                Self::EmptyList
            }
            json::JsonType::Array => Self::List,
            // An escape takes up to six bytes.
            json::JsonType::String if value.raw().len() > 6 * MAX_NOTICE_BYTES => Self::Text,
            json::JsonType::String if value.as_str().is_some_and(|it| says_nothing(&it)) => {
                Self::EmptyText
            }
            json::JsonType::String => Self::Text,
        }
    }
}

pub type Member<'a> = (Cow<'a, str>, Json<'a>);

pub trait Visitor {
    /// Of each list, the first ones.
    const MAX_ITEMS: usize;

    /// Returns whether to go on into the value.
    fn see(&mut self, path: &str, kind: ShapeType, value: Json<'_>) -> bool;
    /// For each member of the object at `path`, the step that stands for its name, if any does.
    fn stand_ins(&mut self, path: &str, members: &[Member<'_>]) -> Vec<Option<&'static str>>;
}

pub fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |it| it.0)
}

/// Adds a step to a path, escaped as in a JSON Pointer.
pub fn push_step(path: &mut String, name: &str) {
    if !path.is_empty() {
        path.push('/');
    }
    match name.contains(['~', '/']) {
        true => path.push_str(&name.replace('~', "~0").replace('/', "~1")),
        false => path.push_str(name),
    }
}

/// The visitor must bound the depth: JSON inside text inside JSON can go on without end.
pub fn walk<V: Visitor>(value: Json<'_>, path: &mut String, visitor: &mut V) {
    let inner = json_in(value);
    let value = inner.as_ref().map_or(value, |it| Json::whole(it.as_bytes()));
    let (kind, length) = (ShapeType::from_json(value), path.len());
    if !visitor.see(path, kind, value) {
        return;
    }
    let members: Vec<_> = value.members().collect();
    let stand_ins = if members.is_empty() { Vec::new() } else { visitor.stand_ins(path, &members) };
    let mut unnamed = 0..V::MAX_ITEMS;
    let members = members.iter().zip(stand_ins).map(|((name, it), step)| (&**name, step, *it));
    let items = value.elements().take(V::MAX_ITEMS).map(|it| (ANY, Some(ANY), it));
    for (name, stand_in, child) in members.chain(items) {
        if stand_in != Some(ANY) || unnamed.next().is_some() {
            push_step(path, stand_in.unwrap_or(name));
            walk(child, path, visitor);
            path.truncate(length);
        }
    }
}

/// The content of a string that is wholly an object or a list. Much prose begins with a bracket too.
fn json_in(value: Json<'_>) -> Option<Cow<'_, str>> {
    let mut start = value.escaped()?.trim_ascii_start();
    while let [b'\\', b'n' | b'r' | b't', rest @ ..] = start {
        start = rest.trim_ascii_start();
    }
    let text = matches!(start, [b'{' | b'[', ..]).then(|| value.as_str())??;
    serde_json::from_str::<IgnoredAny>(&text).is_ok().then_some(text)
}

/// A number, a date, a UUID or a random word, and not a name such as `sha256` or `line2`.
pub fn is_id(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hex = word.len() >= 8 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let is_random = word.len() >= 16 && word.bytes().any(|it| it.is_ascii_uppercase());
    digits >= 4 || is_hex || (digits > 0 && (digits == word.len() || is_random))
}

/// Many servers give an empty list as a sentence.
fn says_nothing(text: &str) -> bool {
    let text = text.trim();
    let opens_with =
        |it: &&str| text.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it));
    let opens = ["no ", "0 ", "found 0 ", "found no ", "nothing "].iter().any(opens_with);
    let is_of_a_search =
        || ["found", "match", "result"].iter().any(|it| text.to_lowercase().contains(it));
    text.is_empty() || (text.len() <= MAX_NOTICE_BYTES && opens && is_of_a_search())
}

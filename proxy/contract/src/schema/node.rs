//! A compiled schema: nodes that refer to each other by number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::pattern::Pattern;

pub(crate) type NodeId = usize;

/// Accepts everything, and nothing.
pub(super) const ANY: NodeId = 0;
pub(super) const NEVER: NodeId = 1;

/// Integers and other numbers are apart, so that `integer` is plainly a part of `number`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Type {
    String,
    Integer,
    Fraction,
    Boolean,
    Object,
    Array,
    Null,
}

impl Type {
    pub(super) const ALL: [Self; 7] = [
        Self::String,
        Self::Integer,
        Self::Fraction,
        Self::Boolean,
        Self::Object,
        Self::Array,
        Self::Null,
    ];

    pub(crate) fn from_value(value: &Value) -> Self {
        match value {
            Value::String(_) => Self::String,
            Value::Number(number) => Self::from_number(number.as_f64().unwrap_or_default()),
            Value::Bool(_) => Self::Boolean,
            Value::Object(_) => Self::Object,
            Value::Array(_) => Self::Array,
            Value::Null => Self::Null,
        }
    }

    pub(super) fn from_number(number: f64) -> Self {
        if number.fract() == 0.0 { Self::Integer } else { Self::Fraction }
    }

    /// As a record's `arg_types` has it.
    pub(crate) fn name(self) -> &'static str {
        ["string", "integer", "number", "boolean", "object", "array", "null"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(pub(super) u8);

impl Types {
    pub(super) const ALL: Self = Self(0x7F);
    pub(super) const NONE: Self = Self(0);

    pub(super) fn only(kind: Type) -> Self {
        Self(1 << kind as u8)
    }

    pub(super) fn has(self, kind: Type) -> bool {
        self.0 & Self::only(kind).0 != 0
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::ALL
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bound {
    pub(super) value: f64,
    pub(super) is_exclusive: bool,
}

/// Of a string's characters, an array's items or an object's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) min: usize,
    pub(super) max: usize,
}

impl Default for Size {
    fn default() -> Self {
        Self { min: 0, max: usize::MAX }
    }
}

/// One schema object, with both drafts' spellings brought to one.
#[derive(Default)]
pub(crate) struct Node {
    pub(super) types: Types,
    pub(super) values: Option<Vec<Value>>,
    /// The strings among them. An enum of countries or time zones is long.
    pub(super) listed_strings: HashSet<String>,
    pub(super) minimum: Option<Bound>,
    pub(super) maximum: Option<Bound>,
    pub(super) multiple_of: Option<f64>,
    pub(super) length: Size,
    pub(super) pattern: Option<Arc<Pattern>>,
    pub(super) format: Option<String>,
    pub(super) item_count: Size,
    pub(super) prefix_items: Vec<NodeId>,
    pub(super) items: Option<NodeId>,
    pub(super) has_unique_items: bool,
    pub(super) contains: Option<(NodeId, Size)>,
    pub(super) member_count: Size,
    pub(super) properties: BTreeMap<String, NodeId>,
    pub(super) pattern_properties: Vec<(Arc<Pattern>, NodeId)>,
    pub(super) additional: Option<NodeId>,
    pub(super) property_names: Option<NodeId>,
    pub(super) required: BTreeSet<String>,

    /// `allOf` and `$ref`.
    pub(super) all_of: Vec<NodeId>,
    pub(super) any_of: Vec<NodeId>,
    pub(super) one_of: Vec<NodeId>,
    pub(super) not: Option<NodeId>,
    /// `if`, `then` and `else`. Dependencies are brought to this form too.
    pub(super) conditions: Vec<[NodeId; 3]>,
    /// A keyword that cannot be judged here, as it was written.
    pub(super) opaque: Option<String>,

    /// Words that some servers act on and the standard does not, such as `nullable`.
    pub(super) hints: Vec<String>,
    pub(super) description: Option<String>,
    pub(super) default: Option<Value>,
    pub(super) examples: Vec<Value>,
}

impl Node {
    /// Its minimum, its maximum and its step.
    pub(super) fn fits_number(&self, number: f64) -> [bool; 3] {
        let is_on = |it: Bound| number == it.value && !it.is_exclusive;
        [
            self.minimum.is_none_or(|it| number > it.value || is_on(it)),
            self.maximum.is_none_or(|it| number < it.value || is_on(it)),
            self.multiple_of.is_none_or(|step| is_multiple(number, step)),
        ]
    }

    /// Whether `enum` and `const` allow the value.
    pub(super) fn lists(&self, value: &Value) -> bool {
        match (&self.values, value) {
            (None, _) => true,
            (Some(_), Value::String(text)) => self.listed_strings.contains(text),
            (Some(all), _) => all.iter().any(|it| is_equal(it, value)),
        }
    }
}

/// The nodes of any number of schemas. Two that are to be compared share one.
pub(crate) struct Arena {
    pub(super) nodes: Vec<Node>,
    pub(super) patterns: BTreeMap<String, Arc<Pattern>>,
}

impl Arena {
    pub(crate) fn new() -> Self {
        let nodes = vec![Node::default(), Node { types: Types::NONE, ..Node::default() }];
        Self { nodes, patterns: BTreeMap::new() }
    }
}

impl std::ops::Index<NodeId> for Arena {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

/// JSON's equality, in which `1` is `1.0`.
pub(super) fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) => {
            x == y || ((x.is_f64() || y.is_f64()) && x.as_f64() == y.as_f64())
        }
        (Value::Array(x), Value::Array(y)) => {
            x.len() == y.len() && x.iter().zip(y).all(|(x, y)| is_equal(x, y))
        }
        (Value::Object(x), Value::Object(y)) => {
            x.len() == y.len()
                && x.iter().all(|(key, x)| y.get(key).is_some_and(|y| is_equal(x, y)))
        }
        _ => a == b,
    }
}

/// 0.3 is a multiple of 0.1, whatever binary fractions make of that.
pub(super) fn is_multiple(number: f64, step: f64) -> bool {
    let times = number / step;
    (times - times.round()).abs() <= times.abs() * 1e-14
}

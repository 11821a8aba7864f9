//! JSON Schema, draft-07 and 2020-12, for schemas that nobody vouches for.
//!
//! No `$ref` is fetched, and every walk spends from a fixed budget: a schema can make an answer
//! "cannot tell", but never slow. That budget is why a validator from a library is not used here.
//!
//! - `compile` turns a document into nodes, `validate` judges a value by them, and `skim`
//!   clears most valid ones for less;
//! - `shape` spreads a schema into alternatives of one type each, and `sample` makes values of one;
//! - `compare` finds what one schema accepts and another does not.

pub(crate) mod compare;
mod compile;
mod format;
mod members;
mod pattern;
mod sample;
mod shape;
mod skim;
mod validate;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

pub(crate) use validate::{Formats, Validator, Validity};

use pattern::Pattern;

pub(crate) type NodeId = usize;

/// Accepts everything, and nothing.
const ANY: NodeId = 0;
const NEVER: NodeId = 1;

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
    const ALL: [Self; 7] = [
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

    fn from_number(number: f64) -> Self {
        if number.fract() == 0.0 { Self::Integer } else { Self::Fraction }
    }

    /// As a record's `arg_types` has it.
    pub(crate) fn name(self) -> &'static str {
        ["string", "integer", "number", "boolean", "object", "array", "null"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Types(u8);

impl Types {
    const ALL: Self = Self(0x7F);
    const NONE: Self = Self(0);

    fn only(kind: Type) -> Self {
        Self(1 << kind as u8)
    }

    fn has(self, kind: Type) -> bool {
        self.0 & Self::only(kind).0 != 0
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::ALL
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Bound {
    value: f64,
    is_exclusive: bool,
}

/// Of a string's characters, an array's items or an object's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Size {
    min: usize,
    max: usize,
}

impl Default for Size {
    fn default() -> Self {
        Self { min: 0, max: usize::MAX }
    }
}

/// One schema object, with both drafts' spellings brought to one.
#[derive(Default)]
pub(crate) struct Node {
    types: Types,
    values: Option<Vec<Value>>,
    /// The strings among them. An enum of countries or time zones is long.
    listed_strings: HashSet<String>,
    minimum: Option<Bound>,
    maximum: Option<Bound>,
    multiple_of: Option<f64>,
    length: Size,
    pattern: Option<Arc<Pattern>>,
    format: Option<String>,
    item_count: Size,
    prefix_items: Vec<NodeId>,
    items: Option<NodeId>,
    has_unique_items: bool,
    contains: Option<(NodeId, Size)>,
    member_count: Size,
    properties: BTreeMap<String, NodeId>,
    pattern_properties: Vec<(Arc<Pattern>, NodeId)>,
    additional: Option<NodeId>,
    property_names: Option<NodeId>,
    required: BTreeSet<String>,

    /// `allOf` and `$ref`.
    all_of: Vec<NodeId>,
    any_of: Vec<NodeId>,
    one_of: Vec<NodeId>,
    not: Option<NodeId>,
    /// `if`, `then` and `else`. Dependencies are brought to this form too.
    conditions: Vec<[NodeId; 3]>,
    /// A keyword that cannot be judged here, as it was written.
    opaque: Option<String>,

    /// Words that some servers act on and the standard does not, such as `nullable`.
    hints: Vec<String>,
    description: Option<String>,
    default: Option<Value>,
    examples: Vec<Value>,
}

impl Node {
    /// Its minimum, its maximum and its step.
    fn fits_number(&self, number: f64) -> [bool; 3] {
        let is_on = |it: Bound| number == it.value && !it.is_exclusive;
        [
            self.minimum.is_none_or(|it| number > it.value || is_on(it)),
            self.maximum.is_none_or(|it| number < it.value || is_on(it)),
            self.multiple_of.is_none_or(|step| is_multiple(number, step)),
        ]
    }

    /// Whether `enum` and `const` allow the value.
    fn lists(&self, value: &Value) -> bool {
        match (&self.values, value) {
            (None, _) => true,
            (Some(_), Value::String(text)) => self.listed_strings.contains(text),
            (Some(all), _) => all.iter().any(|it| is_equal(it, value)),
        }
    }
}

/// The nodes of any number of schemas. Two that are to be compared share one.
pub(crate) struct Arena {
    nodes: Vec<Node>,
    patterns: BTreeMap<String, Arc<Pattern>>,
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

/// Steps of work that may still be done.
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub(crate) fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    /// False once there are not that many left.
    fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        !self.is_spent()
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}

/// JSON's equality, in which `1` is `1.0`.
fn is_equal(a: &Value, b: &Value) -> bool {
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
fn is_multiple(number: f64, step: f64) -> bool {
    let times = number / step;
    (times - times.round()).abs() <= times.abs() * 1e-14
}

/// For a single question about a single schema.
const STEPS: usize = 1_000_000;

/// The plainest value that it accepts.
pub fn example(schema: &Value) -> Option<Value> {
    let (mut arena, budget) = (Arena::new(), Budget::new(STEPS));
    let root = arena.add(schema).0;
    sample::Sampler::new(&arena, &budget).one(&[root])
}

pub fn rejects(schema: &Value, value: &Value) -> bool {
    let (mut arena, budget) = (Arena::new(), Budget::new(STEPS));
    let root = arena.add(schema).0;
    !Validator::new(&arena, &budget, Formats::Enforced).violations(&[root], value).is_empty()
}

/// The path to an array that does not say what it holds. VS Code refuses every chat for one.
pub fn array_without_items(schema: &Value) -> Option<String> {
    if schema["type"] == "array" && schema.get("items").is_none() {
        return Some(String::new());
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut parts = properties.map(|(name, it)| (&**name, it)).chain([("*", &schema["items"])]);
    parts.find_map(|(name, part)| {
        Some(format!("/{name}{}", array_without_items(Some(part).filter(|it| it.is_object())?)?))
    })
}

pub fn input_problem(tool: &Value) -> Option<String> {
    let schema = &tool["inputSchema"];
    if !schema.is_object() {
        return Some("there is none".into());
    }
    if schema["type"] != "object" {
        return Some("its root lacks `type: object`".into());
    }
    Arena::new().add(schema).1.into_iter().next()
}

//! Makes values that a shape accepts: small and plain ones first, then those at its edges.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};

use super::budget::Budget;
use super::format;
use super::node::{Arena, NodeId, Type, is_equal};
use super::shape::Shape;

/// A longer witness would be no use to a reader.
const MAX_STRING_LENGTH: usize = 1_100_000;
const MAX_ITEMS: usize = 10_001;
const MAX_DEPTH: usize = 40;
const PLAIN_STRINGS: [&str; 9] = ["a", "", "A", "0", "a b", "-", "é", "a/b.c", "example"];

pub(super) struct Sampler<'a> {
    pub(super) arena: &'a Arena,
    pub(super) budget: &'a Budget,
    /// `None` while it is being made, which ends a recursive schema.
    made: RefCell<HashMap<Vec<NodeId>, Option<Value>>>,
    /// Plain schemas for which none could be made.
    hopeless: RefCell<HashSet<Vec<NodeId>>>,
    depth: std::cell::Cell<usize>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(arena: &'a Arena, budget: &'a Budget) -> Self {
        Self {
            arena,
            budget,
            made: RefCell::default(),
            hopeless: RefCell::default(),
            depth: 0.into(),
        }
    }

    pub(super) fn one(&self, schemas: &[NodeId]) -> Option<Value> {
        if let Some(known) = self.made.borrow().get(schemas) {
            return known.clone().filter(|value| self.budget.spend(weight(value)));
        }
        self.made.borrow_mut().insert(schemas.to_vec(), None);
        let value = self.several(schemas, 1).pop();
        // A failure may be due only to what was being made around it.
        match &value {
            Some(value) => self.made.borrow_mut().insert(schemas.to_vec(), Some(value.clone())),
            None => self.made.borrow_mut().remove(schemas),
        };
        value
    }

    /// Up to `count` different values.
    pub(super) fn several(&self, schemas: &[NodeId], count: usize) -> Vec<Value> {
        if self.hopeless.borrow().contains(schemas) {
            return Vec::new();
        }
        let mut values = Vec::new();
        self.depth.set(self.depth.get() + 1);
        let shapes = (self.depth.get() <= MAX_DEPTH)
            .then(|| self.arena.shapes(schemas, self.budget))
            .flatten();
        for shape in shapes.iter().flatten() {
            if values.len() < count {
                let mut more = self.samples(shape, Vec::new(), count - values.len());
                more.retain(|value| !values.iter().any(|it| is_equal(it, value)));
                values.extend(more);
            }
        }
        self.depth.set(self.depth.get() - 1);
        let is_plain = |shapes: Vec<Shape<'_>>| {
            shapes.iter().all(|shape| ![Type::Object, Type::Array].contains(&shape.kind))
        };
        if values.is_empty() && count > 0 && shapes.is_some_and(is_plain) {
            self.hopeless.borrow_mut().insert(schemas.to_vec());
        }
        values
    }

    /// Up to `count` different values of the shape. `hints` are tried first.
    pub(super) fn samples(&self, shape: &Shape<'a>, hints: Vec<Value>, count: usize) -> Vec<Value> {
        let given = || {
            shape
                .each()
                .flat_map(|node| node.examples.iter().chain(&node.default))
                .cloned()
                .collect()
        };
        let stages: [&dyn Fn() -> Vec<Value>; 4] =
            [&|| hints.clone(), &|| self.plain(shape), &given, &|| self.varied(shape, count)];
        let mut values: Vec<Value> = Vec::new();
        for value in stages.iter().flat_map(|stage| stage()) {
            if !self.budget.spend(1 + values.len() / 8) {
                break;
            }
            if !values.iter().any(|it| is_equal(it, &value)) && shape.accepts(&value, self.budget) {
                values.push(value);
            }
            if values.len() >= count {
                break;
            }
        }
        values
    }

    fn plain(&self, shape: &Shape<'a>) -> Vec<Value> {
        shape.all_values().unwrap_or_else(|| match shape.kind {
            Type::String => strings(shape, shape.size().min.max(1)),
            Type::Array => self.array(shape, shape.size().min, None).into_iter().collect(),
            Type::Object => self.object(shape, Map::new(), 0).into_iter().collect(),
            _ => numbers(shape, 1.0),
        })
    }

    fn varied(&self, shape: &Shape<'a>, count: usize) -> Vec<Value> {
        let size = shape.size();
        match shape.kind {
            _ if shape.all_values().is_some() => Vec::new(),
            Type::String => {
                let lengths = [size.min, size.min + 2, size.max.min(300)].into_iter();
                let numbered =
                    (0..count).map(|number| format!("{number:0>0$}", size.min.min(300)).into());
                let plain = PLAIN_STRINGS.map(Value::from);
                plain
                    .into_iter()
                    .chain(lengths.flat_map(|length| strings(shape, length)))
                    .chain(numbered)
                    .collect()
            }
            Type::Array => {
                let items = self.several(&shape.item(0), count.min(4));
                let firsts = items
                    .into_iter()
                    .map(|item| self.array(shape, size.min.max(1), Some((0, item))));
                firsts
                    .chain([2, 3].map(|more| self.array(shape, size.min + more, None)))
                    .flatten()
                    .collect()
            }
            Type::Object => {
                let mut objects = Vec::new();
                for name in
                    shape.declared().into_iter().take(16).chain([&*self.other_name(shape, None)])
                {
                    let values = self.several(&shape.member(name), count.min(3));
                    objects.extend(
                        values.into_iter().filter_map(|value| self.object_with(shape, name, value)),
                    );
                }
                objects.extend(self.object(shape, Map::new(), shape.declared().len()));
                objects
            }
            _ => {
                let ends = [shape.minimum(), shape.maximum()]
                    .into_iter()
                    .flatten()
                    .map(|bound| bound.value);
                let along = (1..count)
                    .map(|at| shape.minimum().map_or(0.0, |it| it.value) + 3.0 * at as f64);
                ends.chain([-1.0, 1e6, -1e6])
                    .chain(along)
                    .flat_map(|near| numbers(shape, near))
                    .collect()
            }
        }
    }

    /// An array of this length, with one item given.
    pub(super) fn array(
        &self,
        shape: &Shape<'a>,
        length: usize,
        given: Option<(usize, Value)>,
    ) -> Option<Value> {
        let contained: Vec<_> = shape
            .each()
            .filter_map(|node| node.contains)
            .flat_map(|(id, size)| vec![id; size.min.min(16)])
            .collect();
        let length = length.max(contained.len() + usize::from(given.is_some()));
        if length > MAX_ITEMS || !self.budget.spend(length) {
            return None;
        }
        let (mut items, mut contained) = (Vec::<Value>::new(), contained.into_iter());
        let mut unused: HashMap<Vec<NodeId>, std::vec::IntoIter<Value>> = HashMap::default();
        for index in 0..length {
            if let Some((_, item)) = given.as_ref().filter(|(at, _)| *at == index) {
                items.push(item.clone());
                continue;
            }
            let schemas: Vec<_> = shape.item(index).into_iter().chain(contained.next()).collect();
            items.push(if shape.has_unique_items() {
                let options = unused
                    .entry(schemas)
                    .or_insert_with_key(|it| self.several(it, length + 1).into_iter());
                options.find(|new| {
                    !items.iter().chain(given.iter().map(|it| &it.1)).any(|it| is_equal(it, new))
                })?
            } else {
                self.one(&schemas)?
            });
        }
        Some(items.into())
    }

    pub(super) fn object_with(&self, shape: &Shape<'a>, name: &str, value: Value) -> Option<Value> {
        self.object(shape, Map::from_iter([(name.to_owned(), value)]), 0)
    }

    /// Adds what is required, and more until there are `min` members.
    pub(super) fn object(
        &self,
        shape: &Shape<'a>,
        mut members: Map<String, Value>,
        min: usize,
    ) -> Option<Value> {
        for name in shape.required() {
            if !members.contains_key(name) {
                members.insert(name.to_owned(), self.one(&shape.member(name))?);
            }
        }
        let min = min.max(shape.size().min).min(MAX_ITEMS);
        let optional = shape.declared().into_iter().map(String::from);
        for name in optional.chain((0..min).map(|number| format!("key{number}"))) {
            if members.len() < min && !members.contains_key(&name) {
                members.extend(self.one(&shape.member(&name)).map(|value| (name, value)));
            }
        }
        Some(members.into())
    }

    /// A name that neither shape declares or has a pattern for, and that this one allows if it can.
    pub(super) fn other_name(&self, shape: &Shape<'a>, other: Option<&Shape<'a>>) -> String {
        let is_other = |name: &String| {
            [Some(shape), other].into_iter().flatten().all(|candidate| {
                !candidate.declared().contains(&**name)
                    && candidate.key_patterns().all(|pattern| pattern.matches(name) != Some(true))
            })
        };
        let allowed =
            (!shape.key_schemas().is_empty()).then(|| self.several(&shape.key_schemas(), 8));
        let allowed =
            allowed.into_iter().flatten().filter_map(|name| name.as_str().map(String::from));
        let mut names = allowed.chain(["other", "other_key", "0", "-"].map(String::from));
        names.find(is_other).unwrap_or_else(|| "other".to_owned())
    }
}

/// What copying it costs. A schema whose members refer twice to the next can double it at each level.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members.values().map(weight).sum(),
        Value::String(text) => text.len() / 64,
        _ => 0,
    }
}

/// Candidates of about this length. Not all will fit.
pub(super) fn strings(shape: &Shape<'_>, length: usize) -> Vec<Value> {
    if length > MAX_STRING_LENGTH {
        return Vec::new();
    }
    // Look-ahead cannot be run backwards, and what it usually asks for is a password.
    let looks_ahead = shape.patterns().any(|pattern| pattern.source.contains("(?="));
    let passwords = ["Aa0!aaaa", "Aa0aaaaa", "Aa0@aaaaaaaa"].into_iter().filter(|_| looks_ahead);
    let formatted = shape.formats().filter_map(format::sample).chain(passwords).map(String::from);
    let seeds: Vec<_> =
        formatted.chain(shape.patterns().flat_map(|pattern| pattern.samples(length))).collect();
    let padded = seeds.iter().take(1 + MAX_STRING_LENGTH / length.max(1)).flat_map(|seed| {
        let padding = "a".repeat(length.saturating_sub(seed.chars().count()));
        [format!("{seed}{padding}"), format!("{padding}{seed}")]
    });
    let mut texts: Vec<_> =
        padded.chain(seeds.iter().cloned()).chain(["a".repeat(length)]).collect();
    texts.dedup();
    texts.into_iter().map(Value::from).collect()
}

/// Candidates near a number, and near the shape's bounds. Not all will fit.
pub(super) fn numbers(shape: &Shape<'_>, near: f64) -> Vec<Value> {
    let [low, high] = [shape.minimum(), shape.maximum()].map(|bound| bound.map(|it| it.value));
    let near = near.max(low.unwrap_or(f64::MIN)).min(high.unwrap_or(f64::MAX));
    let steps: Vec<_> = shape.each().filter_map(|node| node.multiple_of).collect();
    let mut candidates = vec![near];
    for step in steps.iter().copied().chain([steps.iter().product(), 0.5, 0.125, 1.0 / 1024.0]) {
        candidates.extend(
            [0.0, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0]
                .map(|offset| ((near / step).round() + offset) * step),
        );
    }
    candidates.extend(low.zip(high).map(|(low, high)| low.midpoint(high)));
    let as_json = |number: f64| match number.fract() == 0.0 && number.abs() < 2f64.powi(63) {
        true => Value::from(number as i64),
        // As a person would write it: 0.3, and not 0.30000000000000004.
        false => format!("{number:.12e}").parse::<f64>().map_or(Value::Null, Value::from),
    };
    candidates
        .into_iter()
        .map(as_json)
        .filter(|value| Type::from_value(value) == shape.kind)
        .collect()
}

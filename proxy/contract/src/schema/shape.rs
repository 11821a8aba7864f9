//! A schema as a list of alternatives, each of one type and with no choice left in it.
//!
//! However a schema is spelt, with `$ref`, `allOf`, a list of types or an `anyOf` with null, it comes
//! to the same shapes. That is why another spelling is not a change.

use std::collections::BTreeSet;

use serde_json::Value;

use super::budget::Budget;
use super::node::{ANY, Arena, Bound, NEVER, Node, NodeId, Size, Type, Types};
use super::{Formats, Pattern, Validator, Validity};

const MAX_ALTERNATIVES: usize = 256;

#[derive(Clone)]
pub(super) struct Shape<'a> {
    pub(super) arena: &'a Arena,
    pub(super) kind: Type,
    /// The value must meet the plain keywords of each.
    pub(super) nodes: Vec<NodeId>,
    /// And it must match none of these: `not`, the other branches of a `oneOf`, an `if` not taken.
    pub(super) excluded: Vec<NodeId>,
}

#[derive(Clone, Default)]
struct Alternative {
    types: Types,
    nodes: Vec<NodeId>,
    excluded: Vec<NodeId>,
    unopened: Vec<NodeId>,
}

impl Arena {
    /// What a bare reference stands for, so that two ways to one schema are known as one.
    pub(super) fn target(&self, id: NodeId) -> NodeId {
        let next = |&id: &NodeId| {
            let node = &self[id];
            let says_nothing = node.types == Types::ALL
                && node.description.is_none()
                && node.default.is_none()
                && node.hints.is_empty();
            (node.all_of.len() == 1 && says_nothing && node.has_no_other_keywords())
                .then(|| node.all_of[0])
        };
        std::iter::successors(Some(id), next).take(8).last().unwrap_or(id)
    }

    /// The shapes of the values that fit all of `schemas`. `None` if there are too many.
    pub(super) fn shapes(&self, schemas: &[NodeId], budget: &Budget) -> Option<Vec<Shape<'_>>> {
        let mut open = vec![Alternative { unopened: schemas.to_vec(), ..Alternative::default() }];
        let mut done = Vec::new();
        while let Some(mut alternative) = open.pop() {
            if !budget.spend(1 + alternative.nodes.len() / 4)
                || open.len() + done.len() > MAX_ALTERNATIVES
            {
                return None;
            }
            match alternative.unopened.pop() {
                _ if alternative.types == Types::NONE => {}
                None => done.push(alternative),
                Some(id) if id == ANY || alternative.nodes.contains(&id) => open.push(alternative),
                Some(id) => open.extend(self.open(alternative, id)?.into_iter().rev()),
            }
        }
        let of_kind = |kind: Type| {
            done.iter().filter(move |it| it.types.has(kind)).map(move |alternative| Shape {
                arena: self,
                kind,
                nodes: alternative.nodes.clone(),
                excluded: alternative.excluded.clone(),
            })
        };
        Some(
            Type::ALL
                .into_iter()
                .flat_map(of_kind)
                .filter(|shape| !shape.is_plainly_empty())
                .collect(),
        )
    }

    fn open(&self, mut alternative: Alternative, id: NodeId) -> Option<Vec<Alternative>> {
        let node = &self[id];
        alternative.types.0 &= node.types.0;
        alternative.nodes.push(id);
        alternative.unopened.extend(&node.all_of);
        alternative.excluded.extend(node.not);

        // Each choice is a list of ways, and each way is what must match and what must not.
        let others = |branch: usize| {
            node.one_of.iter().enumerate().filter(move |it| it.0 != branch).map(|it| *it.1)
        };
        let mut choices: Vec<Vec<(Vec<NodeId>, Vec<NodeId>)>> = vec![
            node.any_of.iter().map(|&branch| (vec![branch], Vec::new())).collect(),
            node.one_of
                .iter()
                .take(MAX_ALTERNATIVES + 1)
                .enumerate()
                .map(|(at, &branch)| (vec![branch], others(at).collect()))
                .collect(),
        ];
        let ways = |&[test, then, otherwise]: &[NodeId; 3]| {
            vec![(vec![otherwise], vec![test]), (vec![test, then], Vec::new())]
        };
        choices.extend(node.conditions.iter().map(ways));
        let mut all = vec![alternative];
        for ways in choices.iter().filter(|ways| !ways.is_empty()) {
            if all.len() * ways.len() > MAX_ALTERNATIVES {
                return None;
            }
            let take = |start: &Alternative, (matched, unmatched): &(Vec<NodeId>, Vec<NodeId>)| {
                let mut taken = start.clone();
                taken.unopened.extend(matched);
                taken.excluded.extend(unmatched);
                taken
            };
            all =
                all.iter().flat_map(|start| ways.iter().map(move |way| take(start, way))).collect();
        }
        Some(all)
    }
}

impl<'a> Shape<'a> {
    pub(super) fn each(&self) -> impl Iterator<Item = &'a Node> + '_ {
        self.nodes.iter().map(|&id| &self.arena[id])
    }

    fn is_plainly_empty(&self) -> bool {
        let is_inverted = |size: Size| size.min > size.max;
        let bans_the_type =
            |&id: &NodeId| self.arena[id].is_only_a_type() && self.arena[id].types.has(self.kind);
        self.excluded.iter().any(bans_the_type)
            || self.listed_values().is_some_and(|values| values.is_empty())
            || match self.kind {
                Type::Integer | Type::Fraction => self
                    .minimum()
                    .zip(self.maximum())
                    .is_some_and(|(low, high)| low.value > high.value),
                Type::String | Type::Array => is_inverted(self.size()),
                Type::Object => {
                    is_inverted(self.size())
                        || self.required().iter().any(|it| self.member(it).contains(&NEVER))
                }
                Type::Boolean | Type::Null => false,
            }
    }

    pub(super) fn accepts(&self, value: &Value, budget: &Budget) -> bool {
        let mut validator = Validator::new(self.arena, budget, Formats::Enforced);
        Type::from_value(value) == self.kind
            && validator.validity(&self.nodes, value) == Validity::Valid
            && self.excluded.iter().all(|&id| validator.validity(&[id], value) == Validity::Invalid)
    }

    /// From `enum` and `const`.
    pub(super) fn listed_values(&self) -> Option<Vec<Value>> {
        let first = self.each().find_map(|node| node.values.as_ref())?.iter();
        Some(
            first
                .filter(|value| {
                    Type::from_value(value) == self.kind
                        && self.each().all(|node| node.lists(value))
                })
                .cloned()
                .collect(),
        )
    }

    /// Every value that it may accept, if they are few.
    pub(super) fn all_values(&self) -> Option<Vec<Value>> {
        self.listed_values().or_else(|| match self.kind {
            Type::Null => Some(vec![Value::Null]),
            Type::Boolean => Some(vec![true.into(), false.into()]),
            Type::Integer => {
                let (low, high) = (self.minimum()?.value, self.maximum()?.value);
                (high - low <= 64.0).then(|| (low as i64..=high as i64).map(Value::from).collect())
            }
            _ => None,
        })
    }

    pub(super) fn minimum(&self) -> Option<Bound> {
        self.tightest(self.each().filter_map(|node| node.minimum), 1.0)
    }

    pub(super) fn maximum(&self) -> Option<Bound> {
        self.tightest(self.each().filter_map(|node| node.maximum), -1.0)
    }

    /// `inward` is the sign of the direction in which a bound is tighter.
    fn tightest(&self, bounds: impl Iterator<Item = Bound>, inward: f64) -> Option<Bound> {
        // For integers "above 0" is "at least 1". For the others, a whole bound is never reached.
        let settled = bounds.map(|Bound { value, is_exclusive }| match self.kind {
            Type::Integer if is_exclusive => Bound {
                value: ((value * inward).floor() + 1.0) * inward + 0.0,
                is_exclusive: false,
            },
            Type::Integer => {
                Bound { value: (value * inward).ceil() * inward + 0.0, is_exclusive: false }
            }
            _ => Bound { value, is_exclusive: is_exclusive || value.fract() == 0.0 },
        });
        settled.reduce(|a, b| if b.is_tighter_than(Some(a), inward) { b } else { a })
    }

    pub(super) fn size(&self) -> Size {
        let of = |node: &Node| match self.kind {
            Type::String => node.length,
            Type::Array if node.items == Some(NEVER) => {
                Size { max: node.item_count.max.min(node.prefix_items.len()), ..node.item_count }
            }
            Type::Array => node.item_count,
            _ => node.member_count,
        };
        self.each()
            .map(of)
            .fold(Size::default(), |a, b| Size { min: a.min.max(b.min), max: a.max.min(b.max) })
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &'a Pattern> + '_ {
        self.each().filter_map(|node| node.pattern.as_deref())
    }

    pub(super) fn formats(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.each().filter_map(|node| node.format.as_deref())
    }

    pub(super) fn tuple_length(&self) -> usize {
        self.each().map(|node| node.prefix_items.len()).max().unwrap_or(0)
    }

    /// The schemas of the item at this position.
    pub(super) fn item(&self, index: usize) -> Vec<NodeId> {
        self.each()
            .filter_map(|node| node.prefix_items.get(index).copied().or(node.items))
            .collect()
    }

    pub(super) fn has_unique_items(&self) -> bool {
        self.each().any(|node| node.has_unique_items)
    }

    pub(super) fn required(&self) -> BTreeSet<&'a str> {
        self.each().flat_map(|node| &node.required).map(String::as_str).collect()
    }

    pub(super) fn declared(&self) -> BTreeSet<&'a str> {
        self.each().flat_map(|node| node.properties.keys()).map(String::as_str).collect()
    }

    /// The schemas of the member with this name. None at all if anything goes.
    pub(super) fn member(&self, name: &str) -> Vec<NodeId> {
        let mut schemas = Vec::new();
        for node in self.each() {
            let patterned = node
                .pattern_properties
                .iter()
                .filter(|(pattern, _)| pattern.matches(name) == Some(true));
            let own: Vec<_> = node
                .properties
                .get(name)
                .copied()
                .into_iter()
                .chain(patterned.map(|it| it.1))
                .collect();
            schemas.extend(node.additional.filter(|_| own.is_empty()).into_iter().chain(own));
        }
        schemas.retain(|&id| id != ANY);
        schemas
    }

    pub(super) fn key_patterns(&self) -> impl Iterator<Item = &'a Pattern> + '_ {
        self.each().flat_map(|node| &node.pattern_properties).map(|(pattern, _)| &**pattern)
    }

    pub(super) fn key_schemas(&self) -> Vec<NodeId> {
        self.each().filter_map(|node| node.property_names).collect()
    }
}

impl Bound {
    pub(super) fn is_tighter_than(self, other: Option<Self>, inward: f64) -> bool {
        other.is_none_or(|other| {
            self.value * inward > other.value * inward
                || (self.value == other.value && self.is_exclusive && !other.is_exclusive)
        })
    }
}

impl Node {
    fn is_only_a_type(&self) -> bool {
        self.all_of.is_empty() && self.has_no_other_keywords()
    }

    /// Beside `type`, `allOf` and `$ref`.
    fn has_no_other_keywords(&self) -> bool {
        let sizes = [self.length, self.item_count, self.member_count];
        let children = [self.items, self.additional, self.property_names, self.not];
        let lists = [&self.prefix_items, &self.any_of, &self.one_of];
        sizes == [Size::default(); 3]
            && children == [None; 4]
            && lists.iter().all(|list| list.is_empty())
            && (self.minimum, self.maximum, self.multiple_of, self.contains)
                == (None, None, None, None)
            && (self.values.is_none()
                && self.pattern.is_none()
                && self.format.is_none()
                && self.opaque.is_none())
            && (self.properties.is_empty()
                && self.pattern_properties.is_empty()
                && self.required.is_empty())
            && (self.conditions.is_empty() && !self.has_unique_items)
    }
}

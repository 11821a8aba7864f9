//! Which members an object's schema has a place for.

use std::collections::BTreeSet;

use serde_json::Value;

use super::budget::Budget;
use super::node::{ANY, Arena, NEVER, Node, NodeId, Type};
use super::shape::Shape;

impl Shape<'_> {
    fn has_place_for(&self, name: &str) -> bool {
        let is_free_form =
            self.declared().is_empty() && self.each().any(|node| node.additional == Some(ANY));
        let is_mapped = self.member(name).first().is_some_and(|&id| id != NEVER);
        self.declared().contains(name)
            || self.required().contains(name)
            || is_free_form
            || is_mapped
    }
}

fn may_hold_object(value: &Value) -> bool {
    value.is_object()
        || value
            .as_array()
            .is_some_and(|items| items.iter().any(|it| it.is_object() || it.is_array()))
}

impl Arena {
    /// The types that the member with this name may have, in any of the schema's objects.
    /// `None` if no object has a place for it by name, pattern or a schema for the rest.
    pub(crate) fn member_types(
        &self,
        schema: NodeId,
        name: &str,
        budget: &Budget,
    ) -> Option<BTreeSet<Type>> {
        let Some(shapes) = self.shapes(&[schema], budget) else { return Some(Type::ALL.into()) };
        let objects = shapes.iter().filter(|shape| shape.kind == Type::Object);
        let types = |shape: &Shape<'_>| match self.shapes(&shape.member(name), budget) {
            Some(shapes) => shapes.iter().map(|it| it.kind).collect(),
            None => BTreeSet::from(Type::ALL),
        };
        objects.filter(|shape| shape.has_place_for(name)).map(types).reduce(|a, b| &a | &b)
    }

    /// Whether some object below the top has a member for which its schema, though it names others,
    /// has no place.
    pub(crate) fn has_nested_stray(
        &self,
        schemas: &[NodeId],
        value: &Value,
        level: usize,
        budget: &Budget,
    ) -> bool {
        let has_more = match value {
            Value::Object(members) => level > 0 || members.values().any(may_hold_object),
            _ => may_hold_object(value),
        };
        let Some(mut shapes) =
            (has_more && !schemas.is_empty()).then(|| self.shapes(schemas, budget)).flatten()
        else {
            return false;
        };
        shapes.retain(|shape| shape.kind == Type::from_value(value));
        let within =
            |schemas: Vec<NodeId>, value| self.has_nested_stray(&schemas, value, level + 1, budget);
        let finds_one = |shape: &Shape<'_>| match value {
            Value::Array(items) => {
                items.iter().enumerate().any(|(at, item)| within(shape.item(at), item))
            }
            _ => value.as_object().into_iter().flatten().any(|(name, member)| {
                (level > 0 && !shape.declared().is_empty() && !shape.has_place_for(name))
                    || (may_hold_object(member) && within(shape.member(name), member))
            }),
        };
        // It is stray only if it is so whichever alternative was meant.
        !shapes.is_empty() && shapes.iter().all(finds_one)
    }

    /// The names that the schema's objects declare.
    pub(crate) fn member_names(&self, schema: NodeId, budget: &Budget) -> BTreeSet<&str> {
        let shapes = self.shapes(&[schema], budget).unwrap_or_default();
        shapes.iter().filter(|shape| shape.kind == Type::Object).flat_map(Shape::declared).collect()
    }

    /// Whether it says nothing about an object's members.
    pub(crate) fn is_free_form(&self, schema: NodeId, budget: &Budget) -> bool {
        let is_free = |node: &Node| {
            node.properties.is_empty()
                && node.pattern_properties.is_empty()
                && node.required.is_empty()
                && node.additional.is_none_or(|it| it == ANY)
                && node.opaque.is_none()
        };
        self.shapes(&[schema], budget).is_some_and(|shapes| {
            !shapes.is_empty() && shapes.iter().all(|it| it.each().all(is_free))
        })
    }
}

//! The shape of a probe's result, as a baseline holds it.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::shape::{
    ANY, Member, ShapeType, Visitor, is_id, parent_of, push_step, walk,
};
use mcpblame_record::json::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Call;

/// The protocol's own members, which differ between its revisions.
pub(super) const ENVELOPE: [&str; 5] = ["_meta", "cacheScope", "isError", "resultType", "ttlMs"];

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Field {
    pub(super) kinds: BTreeSet<ShapeType>,
    /// Some of the objects that could have it did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_optional: bool,
    /// Only under the plan's `exact`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) values: Vec<Value>,
}

pub(super) type Shape = BTreeMap<String, Field>;

/// Whether `path` is at or under one of these, in which `*` is any one step.
pub(super) fn is_under(path: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| {
        let mut steps = path.split('/');
        let mut wanted = pattern.split('/').filter(|it| !it.is_empty());
        wanted.all(|part| steps.next().is_some_and(|step| part == "*" || part == step))
    })
}

pub(super) fn infer(result: &Value, call: &Call) -> Shape {
    let mut visitor = Walk { call, shape: Shape::new(), counts: BTreeMap::new() };
    walk(Json::whole(result.to_string().as_bytes()), &mut String::new(), &mut visitor);
    let Walk { mut shape, counts, .. } = visitor;
    for (path, field) in &mut shape {
        field.is_optional = !path.ends_with('*') && counts[path].0 < counts[parent_of(path)].1;
    }
    shape
}

/// All the values of a result, by their paths.
pub(crate) fn values_in(result: &Value) -> BTreeMap<String, Vec<Value>> {
    let ignore = ENVELOPE.map(String::from).to_vec();
    let shape = infer(result, &Call { exact: vec![String::new()], ignore, ..Call::default() });
    shape.into_iter().map(|(path, field)| (path, field.values)).collect()
}

struct Walk<'a> {
    call: &'a Call,
    shape: Shape,
    /// The values at each path, and the objects among them.
    counts: BTreeMap<String, (u64, u64)>,
}

impl Visitor for Walk<'_> {
    const MAX_ITEMS: usize = usize::MAX;

    fn see(&mut self, path: &str, kind: ShapeType, value: Json<'_>) -> bool {
        if path.matches('/').count() >= MAX_DEPTH
            || (!path.is_empty() && is_under(path, &self.call.ignore))
        {
            return false;
        }
        let counts = self.counts.entry(path.to_owned()).or_default();
        *counts = (counts.0 + 1, counts.1 + u64::from(kind == ShapeType::Object));
        let field = self.shape.entry(path.to_owned()).or_default();
        field.kinds.insert(kind);
        if !matches!(kind.filled(), ShapeType::Object | ShapeType::List)
            && is_under(path, &self.call.exact)
        {
            let value = serde_json::from_slice(value.raw()).ok();
            field.values.extend(value.map(|it| mcpblame_contract::plain_numbers(&it)));
        }
        true
    }

    /// An id keeps its name where the plan speaks of it.
    fn stand_ins(&mut self, path: &str, members: &[Member<'_>]) -> Vec<Option<&'static str>> {
        let is_in_plan = |name: &str| {
            let mut own = path.to_owned();
            push_step(&mut own, name);
            is_under(&own, &self.call.exact) || is_under(&own, &self.call.ignore)
        };
        members.iter().map(|(name, _)| (is_id(name) && !is_in_plan(name)).then_some(ANY)).collect()
    }
}

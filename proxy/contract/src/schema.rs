//! JSON Schema, draft-07 and 2020-12, for schemas that nobody vouches for.
//!
//! No `$ref` is fetched, and every walk spends from a fixed budget: a schema can make an answer
//! "cannot tell", but never slow. That budget is why a validator from a library is not used here.
//!
//! - `compile` turns a document into nodes, `validate` judges a value by them, and `skim`
//!   clears most valid ones for less;
//! - `shape` spreads a schema into alternatives of one type each, and `sample` makes values of one;
//! - `compare` finds what one schema accepts and another does not.

mod budget;
pub(crate) mod compare;
mod compile;
mod format;
mod members;
mod node;
mod pattern;
mod sample;
mod shape;
mod skim;
mod validate;

use serde_json::Value;

pub(crate) use budget::Budget;
pub(crate) use node::{Arena, NodeId, Type};
use pattern::Pattern;
pub(crate) use validate::{Formats, Validator, Validity};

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

//! Puts findings into words, once each.

use std::collections::BTreeSet;

use super::finding::{Finding, MAX_PROOFS, Mismatch};
use crate::schema::node::{Node, Type};
use crate::schema::shape::Shape;

pub(super) fn quoted(names: &BTreeSet<&str>, joint: &str) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(joint)
}

pub(super) fn type_names(shapes: &[Shape<'_>]) -> String {
    let mut kinds: BTreeSet<_> = shapes.iter().map(|shape| shape.kind).collect();
    if kinds.len() == Type::ALL.len() {
        return "any type".to_owned();
    }
    if kinds.contains(&Type::Fraction) {
        kinds.remove(&Type::Integer);
    }
    let names: Vec<_> = kinds.into_iter().map(Type::name).collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(" or ") }
}

/// Descriptions and defaults, wherever in the spelling they stand.
pub(super) fn notes(first: &[Shape<'_>], second: &[Shape<'_>]) -> Vec<Finding> {
    type Read = fn(&Node) -> Option<String>;
    let gather = |shapes: &[Shape<'_>], read: Read| {
        let texts: BTreeSet<_> = shapes
            .iter()
            .flat_map(Shape::each)
            .filter_map(read)
            .filter(|it| !it.is_empty())
            .collect();
        texts.into_iter().collect::<Vec<_>>().join(" ")
    };
    let readers: [(Mismatch, Read); 3] = [
        (Mismatch::Hint, |node| Some(node.hints.join(" "))),
        (Mismatch::Description, |node| {
            Some(node.description.as_ref()?.split_whitespace().collect::<Vec<_>>().join(" "))
        }),
        (Mismatch::Default, |node| {
            node.default.as_ref().map(|it| crate::plain_numbers(it).to_string())
        }),
    ];
    let found = readers.map(|(kind, read)| {
        Finding::new(kind, gather(first, read), gather(second, read), Vec::new())
    });
    found
        .into_iter()
        .filter(|note| note.sides[0] != note.sides[1] && !first.is_empty() && !second.is_empty())
        .collect()
}

/// One finding for each kind and place. `number` is two shapes, and would else be told of twice.
pub(super) fn merged(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    let mut places = std::collections::BTreeMap::new();
    for finding in findings {
        let topic = if finding.kind == Mismatch::Bounds {
            finding.sides[1].split(' ').take(2).collect()
        } else {
            String::new()
        };
        let index =
            *places.entry((finding.kind, finding.path.clone(), topic)).or_insert(kept.len());
        let Some(same) = kept.get_mut(index) else {
            kept.push(finding);
            continue;
        };
        if same.proofs.is_empty() && !finding.proofs.is_empty() {
            same.sides = finding.sides;
        }
        same.types.extend(finding.types);
        same.proofs.extend(finding.proofs);
        same.proofs.truncate(2 * MAX_PROOFS);
    }
    kept
}

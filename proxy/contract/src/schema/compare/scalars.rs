//! Enums, numbers and strings.

use mcpblame_record::display::at_most;
use serde_json::Value;

use super::finding::{Finding, Mismatch};
use super::{Comparer, TRIES};
use crate::schema::node::{Bound, Node, NodeId, Type, is_multiple};
use crate::schema::shape::Shape;
use crate::schema::{Formats, Validity, format, sample};

const LISTED: usize = 8;
/// zod 4 puts this bound on every integer that has none. It says nothing about the tool.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

fn list(values: &[Value]) -> String {
    at_most(LISTED, values).join(", ")
}

fn in_words(parts: Vec<String>, none: &str) -> String {
    if parts.is_empty() { none.to_owned() } else { parts.join(" and ") }
}

/// As the schema has it, which for an integer may not be as it is compared.
fn bound_in_words(shape: &Shape<'_>, inward: f64) -> String {
    let bounds = shape
        .each()
        .filter_map(|node: &Node| if inward > 0.0 { node.minimum } else { node.maximum });
    let name = if inward > 0.0 { "minimum" } else { "maximum" };
    match bounds.reduce(|a, b| if b.is_tighter_than(Some(a), inward) { b } else { a }) {
        Some(Bound { value, is_exclusive }) => {
            format!("a {name} of {value}{}", if is_exclusive { " (exclusive)" } else { "" })
        }
        None => format!("no {name}"),
    }
}

impl<'a> Comparer<'a> {
    /// A shape with few values is judged value by value, which leaves nothing undecided.
    pub(super) fn values(
        &self,
        shape: &Shape<'a>,
        values: Vec<Value>,
        second: &[NodeId],
        rivals: &[&Shape<'a>],
    ) -> Vec<Finding> {
        let is_lost = |value: &Value| {
            self.validator(Formats::Enforced).validity(&shape.nodes, value) != Validity::Invalid
                && shape.excluded.iter().all(|&id| {
                    self.validator(Formats::Enforced).validity(&[id], value) != Validity::Valid
                })
                && self.validator(Formats::Enforced).validity(second, value) != Validity::Valid
        };
        let lost: Vec<_> = values.into_iter().filter(is_lost).collect();
        let Some(first) = lost.first() else { return Vec::new() };
        if lost.iter().all(|value| {
            self.validator(Formats::Enforced).validity(second, value) == Validity::Unknown
        }) {
            return vec![Finding::undecided("a part that cannot be judged")];
        }
        let is_listed =
            shape.listed_values().is_some() || rivals.iter().any(|it| it.listed_values().is_some());
        let keywords = || self.validator(Formats::Enforced).violations(second, first);
        if keywords().iter().all(|it| it.keyword == "format") && !keywords().is_empty() {
            return vec![Finding::new(
                Mismatch::Format,
                list(&lost),
                "a format without it",
                lost.clone(),
            )];
        }
        if !is_listed
            && shape.kind == Type::Integer
            && rivals.len() == 1
            && rivals[0].excluded.is_empty()
        {
            let by_keyword = self.numbers(shape, rivals[0]);
            if by_keyword.iter().any(|finding| !finding.proofs.is_empty()) {
                return by_keyword
                    .into_iter()
                    .filter(|finding| !finding.proofs.is_empty())
                    .collect();
            }
        }
        vec![Finding::new(Mismatch::Enum, list(&lost), "", lost.clone())]
    }

    pub(super) fn now_listed(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Finding {
        let listed = rival.listed_values().unwrap_or_default();
        let proofs = self.sampler.samples(shape, Vec::new(), listed.len().min(TRIES) + 4);
        Finding::new(
            Mismatch::Enum,
            format!("any {}", shape.kind.name()),
            format!("only {}", list(&listed)),
            proofs,
        )
    }

    /// Values of the shape for which `shows` holds.
    fn showing(
        &self,
        shape: &Shape<'a>,
        hints: Vec<Value>,
        shows: impl Fn(&Value) -> bool,
    ) -> Vec<Value> {
        let hints: Vec<_> = hints.into_iter().filter(&shows).collect();
        self.sampler.samples(shape, hints, TRIES).into_iter().filter(shows).collect()
    }

    pub(super) fn numbers(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        let number = |value: &Value| value.as_f64().unwrap_or_default();
        let mut findings = Vec::new();
        for (ours, theirs, inward) in
            [(shape.minimum(), rival.minimum(), 1.0), (shape.maximum(), rival.maximum(), -1.0)]
        {
            let is_noise =
                |bound: &Bound| ours.is_none() && bound.value * -inward >= MAX_SAFE_INTEGER;
            let Some(bound) =
                theirs.filter(|bound| bound.is_tighter_than(ours, inward) && !is_noise(bound))
            else {
                continue;
            };
            let is_outside = |value: &Value| {
                bound.is_tighter_than(
                    Some(Bound { value: number(value), is_exclusive: false }),
                    inward,
                )
            };
            let between = ours.map(|it| it.value.midpoint(bound.value));
            let hints =
                [Some(bound.value - inward), Some(bound.value), between].into_iter().flatten();
            let proofs = self.showing(
                shape,
                hints.flat_map(|near| sample::numbers(shape, near)).collect(),
                is_outside,
            );
            findings.push(Finding::new(
                Mismatch::Bounds,
                bound_in_words(shape, inward),
                bound_in_words(rival, inward),
                proofs,
            ));
        }
        let own_steps = || shape.each().filter_map(|node| node.multiple_of);
        for step in rival.each().filter_map(|node| node.multiple_of) {
            if !own_steps()
                .chain((shape.kind == Type::Integer).then_some(1.0))
                .any(|ours| is_multiple(ours, step))
            {
                let proofs =
                    self.showing(shape, Vec::new(), |value| !is_multiple(number(value), step));
                let ours =
                    in_words(own_steps().map(|it| format!("steps of {it}")).collect(), "no steps");
                findings.push(Finding::new(
                    Mismatch::Bounds,
                    ours,
                    format!("steps of {step}"),
                    proofs,
                ));
            }
        }
        findings
    }

    /// For strings, arrays and objects alike. `make` gives candidates of a size.
    pub(super) fn sizes(
        &self,
        shape: &Shape<'a>,
        rival: &Shape<'a>,
        unit: &str,
        make: impl Fn(usize) -> Vec<Value>,
    ) -> Vec<Finding> {
        let (ours, theirs) = (shape.size(), rival.size());
        let size_of = |value: &Value| match value {
            Value::String(text) => text.chars().count(),
            Value::Array(items) => items.len(),
            _ => value.as_object().map_or(0, serde_json::Map::len),
        };
        let in_words = |limit: &str, size: usize| match size {
            usize::MAX => format!("any number of {unit}s"),
            _ => format!("at {limit} {size} {unit}{}", if size == 1 { "" } else { "s" }),
        };
        let is_object = shape.kind == Type::Object;
        let min = ours.min.max(if is_object { shape.required().len() } else { 0 });
        let mut findings = Vec::new();
        if theirs.min > min {
            let hints = [theirs.min - 1, min].into_iter().flat_map(&make).collect();
            let proofs = self.showing(shape, hints, |value| size_of(value) < theirs.min);
            findings.push(Finding::new(
                Mismatch::Bounds,
                in_words("least", ours.min),
                in_words("least", theirs.min),
                proofs,
            ));
        }
        if theirs.max < ours.max {
            let proofs = self.showing(shape, make((theirs.max + 1).max(min)), |value| {
                size_of(value) > theirs.max
            });
            findings.push(Finding::new(
                Mismatch::Bounds,
                in_words("most", ours.max),
                in_words("most", theirs.max),
                proofs,
            ));
        }
        findings
    }

    pub(super) fn strings(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        let mut findings =
            self.sizes(shape, rival, "character", |length| sample::strings(shape, length));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let odd_ones = || {
            let seeds = sample::strings(shape, shape.size().min.max(1));
            let around = |seed: &Value| {
                [format!("{}!", text(seed)), format!("!{}", text(seed)), text(seed).to_uppercase()]
            };
            seeds
                .iter()
                .cloned()
                .chain(seeds.iter().take(8).flat_map(around).map(Value::from))
                .collect()
        };
        for pattern in
            rival.patterns().filter(|theirs| shape.patterns().all(|ours| !ours.is_same_as(theirs)))
        {
            let proofs = self
                .showing(shape, odd_ones(), |value| pattern.matches(&text(value)) == Some(false));
            // zod 4 spells out each format as a pattern too.
            let restates_a_format = shape.patterns().next().is_none()
                && shape.formats().any(|it| rival.formats().any(|same| same == it));
            let fits_the_sample = || {
                shape
                    .formats()
                    .filter_map(format::sample)
                    .any(|it| pattern.matches(it) == Some(true))
            };
            if !(restates_a_format && fits_the_sample()) {
                let ours = in_words(
                    shape.patterns().map(|it| format!("pattern {}", it.source)).collect(),
                    "no pattern",
                );
                findings.push(Finding::new(
                    Mismatch::Pattern,
                    ours,
                    format!("pattern {}", pattern.source),
                    proofs,
                ));
            }
        }
        for name in rival.formats().filter(|theirs| shape.formats().all(|ours| ours != *theirs)) {
            let proofs = self.showing(shape, odd_ones(), |value| !format::fits(name, &text(value)));
            let ours =
                in_words(shape.formats().map(|it| format!("format {it}")).collect(), "no format");
            findings.push(Finding::new(Mismatch::Format, ours, format!("format {name}"), proofs));
        }
        findings
    }
}

//! Finds what one schema accepts and another does not.
//!
//! Each shape of the first is held against the shapes of the second, keyword by keyword. Where one
//! may be narrower, values are made that should show it, and the validator decides. So a finding
//! with a proof is certain, one without could not be decided, and no finding means that the second
//! schema takes all that the first did.

mod containers;
mod finding;
mod messages;
mod scalars;

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::Value;

use super::budget::Budget;
use super::node::{Arena, NodeId, Type};
use super::sample::Sampler;
use super::shape::Shape;
use super::{Formats, Validator, Validity};
use finding::MAX_PROOFS;
pub(crate) use finding::{Finding, Mismatch};
use messages::{merged, notes, quoted, type_names};

const MAX_DEPTH: usize = 40;
const TRIES: usize = 24;
/// For a whole schema, and half as many for each level down. The gravest are kept.
const MAX_FINDINGS: usize = 2048;

pub(crate) fn compare(
    arena: &Arena,
    first: NodeId,
    second: NodeId,
    budget: &Budget,
) -> Vec<Finding> {
    // With a budget of its own, a value that is hard to make costs a proof, and not the finding.
    let for_samples = Budget::new(budget.0.get());
    let comparison = Comparer {
        budget,
        sampler: Sampler::new(arena, &for_samples),
        seen: RefCell::default(),
        depth: 0.into(),
    };
    let mut findings = comparison.schemas(&[first], &[second]);
    let objects = |schema| {
        comparison
            .shapes(&[schema])
            .map_or(2, |all| all.iter().filter(|it| it.kind == Type::Object).count())
    };
    let is_conditional = objects(first) > 1 || objects(second) > 1;
    findings.iter_mut().for_each(|finding| finding.is_conditional = is_conditional);
    if budget.is_spent() {
        findings.retain(|finding| !finding.proofs.is_empty());
        findings.push(Finding::undecided("too much in it to compare"));
    }
    findings
}

type Pair = [Vec<NodeId>; 2];

struct Comparer<'a> {
    budget: &'a Budget,
    sampler: Sampler<'a>,
    /// A pair that is still being compared has no findings, which ends a recursive schema.
    seen: RefCell<HashMap<Pair, Vec<Finding>>>,
    depth: std::cell::Cell<usize>,
}

impl<'a> Comparer<'a> {
    fn validator<'v>(&self, formats: Formats) -> Validator<'v>
    where
        'a: 'v,
    {
        Validator::new(self.sampler.arena, self.budget, formats)
    }

    fn shapes(&self, schemas: &[NodeId]) -> Option<Vec<Shape<'a>>> {
        self.sampler.arena.shapes(schemas, self.budget)
    }

    fn is_within(&self, first: &[NodeId], second: &[NodeId]) -> bool {
        !self
            .schemas(first, second)
            .iter()
            .any(|finding| finding.kind.rejects() || finding.kind == Mismatch::Added)
    }

    fn schemas(&self, first: &[NodeId], second: &[NodeId]) -> Vec<Finding> {
        let pair: Pair = [first, second]
            .map(|ids| ids.iter().map(|&id| self.sampler.arena.target(id)).collect());
        if first == second {
            return Vec::new();
        }
        if let Some(known) = self.seen.borrow().get(&pair) {
            return if self.budget.spend(8 * known.len()) { known.clone() } else { Vec::new() };
        }
        self.seen.borrow_mut().insert(pair.clone(), Vec::new());
        self.depth.set(self.depth.get() + 1);
        let mut findings = match (self.shapes(first), self.shapes(second)) {
            (Some(ours), Some(theirs)) if self.depth.get() <= MAX_DEPTH => {
                let found = ours
                    .iter()
                    .flat_map(|shape| self.against_all(shape, [first, second], [&ours, &theirs]));
                merged(found.collect::<Vec<_>>().into_iter().chain(notes(&ours, &theirs)))
            }
            _ => vec![Finding::undecided("too many alternatives or levels to compare")],
        };
        self.depth.set(self.depth.get() - 1);
        // A schema that is used twice at each level would double its findings on the way up.
        let max = (MAX_FINDINGS >> self.depth.get().min(16)).max(8);
        if findings.len() > max {
            findings.sort_by_key(|finding| {
                (finding.proofs.is_empty(), finding.kind == Mismatch::Added, finding.kind)
            });
            findings.truncate(max);
        }
        self.seen.borrow_mut().insert(pair, findings.clone());
        findings
    }

    fn against_all(
        &self,
        shape: &Shape<'a>,
        schemas: [&[NodeId]; 2],
        shapes: [&[Shape<'a>]; 2],
    ) -> Vec<Finding> {
        let rivals: Vec<_> = shapes[1].iter().filter(|it| it.kind == shape.kind).collect();
        let mut findings = if rivals.is_empty() {
            let proofs = self.sampler.samples(shape, Vec::new(), MAX_PROOFS);
            let [first, second] = shapes.map(type_names);
            let kind = if first == second || second == "nothing" {
                Mismatch::Constraint
            } else {
                Mismatch::Type
            };
            vec![Finding {
                types: [shape.kind].into(),
                ..Finding::new(kind, first, second, proofs)
            }]
        } else if let Some(values) = shape.all_values() {
            self.values(shape, values, schemas[1], &rivals)
        } else {
            self.against_nearest(shape, &rivals)
        };
        for finding in findings.iter_mut().filter(|finding| finding.kind.rejects()) {
            // A proof must hold whether or not the server enforces formats, unless it is about one.
            let formats =
                if finding.kind == Mismatch::Format { Formats::Enforced } else { Formats::Ignored };
            finding.proofs.retain(|value| {
                [Formats::Enforced, formats].iter().all(|&formats| {
                    self.validator(formats).validity(schemas[0], value) == Validity::Valid
                        && self.validator(formats).validity(schemas[1], value) == Validity::Invalid
                })
            });
            finding.proofs.truncate(MAX_PROOFS);
        }
        findings
    }

    /// A shape that one rival covers is safe. Otherwise the rival most like it tells what changed.
    fn against_nearest(&self, shape: &Shape<'a>, rivals: &[&Shape<'a>]) -> Vec<Finding> {
        // No value has this shape, so none can be lost.
        if self.are_apart(shape, shape, 2) {
            return Vec::new();
        }
        let kin: Vec<_> = rivals
            .iter()
            .filter(|other| rivals.len() > 1 && !self.are_apart(shape, other, 2))
            .collect();
        let rivals = if kin.is_empty() { rivals.iter().take(8).collect() } else { kin };
        let required: Vec<_> =
            rivals.iter().map(|rival| &rival.required() - &shape.required()).collect();
        let mut all: Vec<_> = rivals.into_iter().map(|rival| self.against(shape, rival)).collect();
        all.sort_by_key(|findings| {
            (findings.iter().filter(|it| it.kind.rejects()).count(), findings.len())
        });
        let mut all = all.into_iter();
        let mut nearest = all.next().unwrap_or_default();
        for finding in nearest
            .iter_mut()
            .filter(|finding| finding.kind == Mismatch::Required && finding.path.len() == 1)
        {
            if !required.iter().all(|names| names.contains(&*finding.path[0])) {
                let ways: BTreeSet<_> = required
                    .iter()
                    .map(|names| quoted(names, " and "))
                    .filter(|it| !it.is_empty())
                    .collect();
                let needs = format!(
                    "needing {} in some cases",
                    ways.into_iter().collect::<Vec<_>>().join(", or ")
                );
                *finding = Finding::new(
                    Mismatch::Constraint,
                    "no such rule",
                    needs,
                    std::mem::take(&mut finding.proofs),
                );
            }
        }
        let spare: Vec<_> = all.flatten().flat_map(|finding| finding.proofs).take(TRIES).collect();
        if let Some(first) = nearest.iter_mut().find(|finding| finding.kind.rejects()) {
            first.proofs.extend(spare);
        }
        nearest
    }

    fn against(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        if rival.listed_values().is_some() {
            return vec![self.now_listed(shape, rival)];
        }
        let mut findings = match shape.kind {
            Type::String => self.strings(shape, rival),
            Type::Array => self.arrays(shape, rival),
            Type::Object => self.objects(shape, rival),
            _ => self.numbers(shape, rival),
        };
        findings
            .extend(rival.excluded.iter().filter_map(|&excluded| self.exclusion(shape, excluded)));
        let is_new =
            |keyword: &&String| !shape.each().any(|node| node.opaque.as_ref() == Some(keyword));
        let opaque = rival.each().filter_map(|node| node.opaque.as_ref()).filter(is_new);
        findings.extend(
            opaque.map(|keyword| Finding::undecided(&format!("{keyword}, which is not followed"))),
        );
        findings
    }

    fn exclusion(&self, shape: &Shape<'a>, excluded: NodeId) -> Option<Finding> {
        let banned = self.shapes(&[excluded]);
        let names = banned
            .iter()
            .flatten()
            .flat_map(|it| &it.required() | &it.declared())
            .take(8)
            .collect();
        let is_apart = banned.is_some_and(|all| all.iter().all(|it| self.are_apart(shape, it, 2)));
        if is_apart || shape.excluded.iter().any(|&ours| self.is_within(&[excluded], &[ours])) {
            return None;
        }
        let both = [&shape.nodes[..], &[excluded]].concat();
        let mut proofs = self.sampler.several(&both, TRIES);
        proofs.retain(|value| Type::from_value(value) == shape.kind);
        let about = Some(quoted(&names, ", "))
            .filter(|it| !it.is_empty())
            .map(|names| format!(" on {names}"));
        let rule = format!("a condition, `not` or `oneOf`{}", about.unwrap_or_default());
        Some(Finding::new(Mismatch::Constraint, "no such rule", rule, proofs))
    }

    /// Whether it is plain that no value has both shapes.
    fn are_apart(&self, a: &Shape<'a>, b: &Shape<'a>, levels: usize) -> bool {
        let shuns = |listed: &Shape<'a>, other: &Shape<'a>| {
            let is_rejected = |value: &Value| {
                self.validator(Formats::Ignored).validity(&other.nodes, value) == Validity::Invalid
            };
            listed.listed_values().is_some_and(|values| values.iter().all(is_rejected))
        };
        let is_below = |low: &Shape<'a>, high: &Shape<'a>| match a.kind {
            Type::Integer | Type::Fraction => low
                .maximum()
                .zip(high.minimum())
                .is_some_and(|(top, bottom)| top.value < bottom.value),
            _ => low.size().max < high.size().min,
        };
        let differ_in = |name: &&str| {
            let (ours, theirs) = (self.shapes(&a.member(name)), self.shapes(&b.member(name)));
            ours.zip(theirs).is_some_and(|(ours, theirs)| {
                ours.iter().all(|x| theirs.iter().all(|y| self.are_apart(x, y, levels - 1)))
            })
        };
        a.kind != b.kind
            || (shuns(a, b) || shuns(b, a) || is_below(a, b) || is_below(b, a))
            || (a.kind == Type::Object
                && levels > 0
                && a.required().union(&b.required()).any(differ_in))
    }
}

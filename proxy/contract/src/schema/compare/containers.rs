//! Arrays and objects. A proof from inside is wrapped in the smallest container that holds it.

use serde_json::{Map, Value};

use super::finding::{Finding, MAX_PROOFS, Mismatch};
use super::{Comparer, TRIES};
use crate::schema::node::{NEVER, NodeId};
use crate::schema::shape::Shape;
use crate::schema::{Formats, Validity};

impl<'a> Comparer<'a> {
    pub(super) fn arrays(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        let (sampler, size) = (&self.sampler, shape.size());
        let mut findings = self.sizes(shape, rival, "item", |length| {
            sampler.array(shape, length, None).into_iter().collect()
        });
        let tuple_length = shape.tuple_length().max(rival.tuple_length());
        for index in (0..=tuple_length).filter(|&index| index < size.max.min(rival.size().max)) {
            let step = if index == tuple_length { "*".to_owned() } else { index.to_string() };
            for mut finding in self.schemas(&shape.item(index), &rival.item(index)) {
                // Long enough for both, so that it is this item that is rejected.
                let length = size.min.max(rival.size().min.min(size.max)).max(index + 1);
                let wrap = |item: Value| {
                    let of = |length| sampler.array(shape, length, Some((index, item.clone())));
                    of(length).or_else(|| of(size.min.max(index + 1)))
                };
                finding.proofs = finding.proofs.into_iter().filter_map(wrap).collect();
                findings.push(finding.at(&step));
            }
        }
        if rival.has_unique_items() && !shape.has_unique_items() && size.max > 1 {
            let lengths = [size.min.max(2), shape.tuple_length() + 2];
            let proofs = lengths
                .into_iter()
                .filter_map(|length| sampler.array(shape, length, None))
                .collect();
            findings.push(Finding::new(
                Mismatch::Constraint,
                "repeated items",
                "only unique items",
                proofs,
            ));
        }
        for (wanted, count) in rival.each().filter_map(|node| node.contains) {
            let mut own = shape.each().filter_map(|node| node.contains);
            let is_kept = own.any(|(id, ours)| {
                ours.min >= count.min
                    && self.is_within(&[id], &[wanted])
                    && (count.max == usize::MAX
                        || (ours.max <= count.max && self.is_within(&[wanted], &[id])))
            });
            if !is_kept {
                let proofs = sampler.samples(shape, Vec::new(), TRIES);
                findings.push(Finding::new(
                    Mismatch::Constraint,
                    "any items",
                    "items that `contains` asks for",
                    proofs,
                ));
            }
        }
        findings
    }

    pub(super) fn objects(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        let sampler = &self.sampler;
        let mut findings = self.sizes(shape, rival, "member", |count| {
            sampler.object(shape, Map::new(), count).into_iter().collect()
        });
        let (ours, theirs, required) = (shape.declared(), rival.declared(), shape.required());
        let now_required = rival.required();
        for &name in now_required.difference(&required) {
            let lacking = sampler
                .samples(shape, Vec::new(), MAX_PROOFS)
                .into_iter()
                .filter(|it| it.get(name).is_none());
            let before = if ours.contains(name) { "optional" } else { "absent" };
            findings.push(
                Finding::new(Mismatch::Required, before, "required", lacking.collect()).at(name),
            );
        }
        for &name in ours.union(&theirs) {
            let (first, second) = (shape.member(name), rival.member(name));
            // Strictly, any value was allowed under this name before. But nobody sends a member
            // that a schema does not declare, and a new optional one must not count as a break.
            let is_new = !ours.contains(name)
                && !required.contains(name)
                && (first.is_empty() || first.contains(&NEVER));
            if is_new {
                let openness = if first.is_empty() { "open" } else { "closed" };
                let is_reported = now_required.contains(name) || second.contains(&NEVER);
                findings.extend((!is_reported).then(|| {
                    Finding::new(Mismatch::Added, openness, "optional", Vec::new()).at(name)
                }));
            } else if ours.contains(name) && !theirs.contains(name) && second.is_empty() {
                let finding = match rival.each().find_map(|node| node.opaque.as_ref()) {
                    Some(keyword) => Finding::new(
                        Mismatch::Constraint,
                        "declared",
                        format!("undeclared, under {keyword}"),
                        Vec::new(),
                    ),
                    None => Finding::new(Mismatch::Dropped, "declared", "undeclared", Vec::new()),
                };
                findings.push(finding.at(name));
            } else {
                findings.extend(self.member(
                    shape,
                    name,
                    name,
                    [&first, &second],
                    Mismatch::Forbidden,
                ));
            }
        }
        findings.extend(self.other_members(shape, rival));
        findings
    }

    /// `refusal` is what to call it if the second schema has no place for the member.
    fn member(
        &self,
        shape: &Shape<'a>,
        name: &str,
        step: &str,
        [first, second]: [&[NodeId]; 2],
        refusal: Mismatch,
    ) -> Vec<Finding> {
        let findings = match (first.contains(&NEVER), second.contains(&NEVER)) {
            (true, _) => Vec::new(),
            (false, true) => {
                vec![Finding::new(refusal, "allowed", "refused", self.sampler.several(first, 2))]
            }
            (false, false) => self.schemas(first, second),
        };
        let wrapped = findings.into_iter().map(|mut finding| {
            let proofs = std::mem::take(&mut finding.proofs).into_iter();
            finding.proofs =
                proofs.filter_map(|value| self.sampler.object_with(shape, name, value)).collect();
            if finding.kind == Mismatch::Closed
                && finding.path.is_empty()
                && refusal == Mismatch::Closed
                && second.contains(&NEVER)
            {
                return finding;
            }
            finding.at(step)
        });
        wrapped.collect()
    }

    /// The members that neither schema names: a map's entries, and unknown keys.
    fn other_members(&self, shape: &Shape<'a>, rival: &Shape<'a>) -> Vec<Finding> {
        let sampler = &self.sampler;
        let mut names = vec![sampler.other_name(shape, Some(rival))];
        let mut findings = Vec::new();
        let sources = |shape: &Shape<'a>| {
            shape
                .key_patterns()
                .map(|it| it.source.as_str())
                .collect::<std::collections::BTreeSet<_>>()
        };
        let are_patterns_same = sources(shape) == sources(rival);
        for pattern in shape.key_patterns().chain(rival.key_patterns()).take(16) {
            let is_undeclared =
                |name: &String| [shape, rival].iter().all(|it| !it.declared().contains(&**name));
            names.extend(
                pattern
                    .samples(1)
                    .into_iter()
                    .filter(is_undeclared)
                    .step_by(4)
                    .take(if are_patterns_same { 1 } else { 8 }),
            );
        }
        for name in &names {
            findings.extend(self.member(
                shape,
                name,
                "*",
                [&shape.member(name), &rival.member(name)],
                Mismatch::Closed,
            ));
        }
        let takes_any_other =
            rival.key_patterns().next().is_none() && rival.member(&names[0]).is_empty();
        if !are_patterns_same
            && !takes_any_other
            && !findings.iter().any(|finding| finding.kind.rejects())
        {
            findings.push(Finding::undecided("other `patternProperties`"));
        }

        let (ours, theirs) = (shape.key_schemas(), rival.key_schemas());
        let is_narrower = |finding: &Finding| {
            finding.kind.rejects()
                && (finding.types.is_empty()
                    || finding.types.contains(&crate::schema::Type::String))
        };
        let narrower: Vec<_> =
            if theirs.is_empty() { Vec::new() } else { self.schemas(&ours, &theirs) };
        if narrower.iter().any(is_narrower) {
            let keys = narrower
                .into_iter()
                .flat_map(|it| it.proofs)
                .chain(shape.declared().into_iter().map(Value::from));
            let refused = keys.filter(|key| {
                self.validator(Formats::Ignored).validity(&theirs, key) == Validity::Invalid
            });
            let with_key = |key: Value| {
                sampler.object_with(
                    shape,
                    key.as_str()?,
                    sampler.one(&shape.member(key.as_str()?))?,
                )
            };
            findings.push(Finding::new(
                Mismatch::Constraint,
                "more keys",
                "fewer keys (`propertyNames`)",
                refused.filter_map(with_key).collect(),
            ));
        }
        findings
    }
}

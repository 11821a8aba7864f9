//! Turns the comparison of two schemas into changes. Callers supply inputs and receive outputs, so
//! an input must not narrow and an output must not widen.

use std::collections::BTreeMap;

use serde_json::Value;

use super::change::{Change, Subject};
use super::words::changed_words;
use super::{Reach, Rule, renames};
use crate::schema::compare::{Finding, Mismatch, compare};
use crate::schema::{Arena, Budget, Formats, NodeId, Validator, Validity};

/// For each direction of each schema: well under a second.
const STEPS: usize = 1_000_000;

struct Pair {
    arena: Arena,
    old: NodeId,
    new: NodeId,
    /// What the new schema has wrong and the old one did not.
    new_problem: Option<String>,
}

impl Pair {
    fn new(old: &Value, new: &Value) -> Self {
        let mut arena = Arena::new();
        let [(old, known), (new, problems)] = [old, new].map(|schema| arena.add(schema));
        Self {
            arena,
            old,
            new,
            new_problem: problems.into_iter().find(|problem| !known.contains(problem)),
        }
    }

    /// What `from` accepts and `to` does not. Each proof is judged once more, by the whole schemas.
    fn findings(&self, from: NodeId, to: NodeId) -> Vec<Finding> {
        let mut findings = compare(&self.arena, from, to, &Budget::new(STEPS));
        let budget = Budget::new(STEPS);
        let validity = |schema, value: &Value| {
            Validator::new(&self.arena, &budget, Formats::Enforced).validity(&[schema], value)
        };
        for finding in &mut findings {
            let holds = |value: &Value| {
                validity(from, value) == Validity::Valid && validity(to, value) == Validity::Invalid
            };
            finding.proofs =
                std::mem::take(&mut finding.proofs).into_iter().find(holds).into_iter().collect();
        }
        findings
    }

    fn was_emptied(&self) -> bool {
        let budget = Budget::new(STEPS);
        !self.arena.member_names(self.old, &budget).is_empty()
            && self.arena.is_free_form(self.new, &budget)
    }
}

fn path(root: &str, finding: &Finding) -> String {
    finding.path.iter().fold(root.to_owned(), |path, step| format!("{path}/{step}"))
}

fn place(finding: &Finding, whole: &str) -> String {
    if finding.path.is_empty() { whole.to_owned() } else { format!("`{}`", finding.path.join("/")) }
}

/// `is_narrowing` says that the finding's first side is the old schema.
fn sentence(finding: &Finding, whole: &str, is_narrowing: bool) -> String {
    let (place, [first, second]) = (place(finding, whole), &finding.sides);
    match (finding.kind, is_narrowing) {
        (Mismatch::Required, true) if first == "absent" => {
            format!("{place} is new, and is required")
        }
        (Mismatch::Required, true) => format!("{place} is now required"),
        (Mismatch::Required, false) if first == "absent" => format!("{place} is gone"),
        (Mismatch::Required, false) => format!("{place} is no longer required"),
        (Mismatch::Forbidden, true) => format!("{place} is gone, and is now refused"),
        (Mismatch::Forbidden, false) => format!("{place} is new"),
        (Mismatch::Closed, true) => format!("unknown keys in {place} are now refused"),
        (Mismatch::Closed, false) => format!("unknown keys in {place} are now allowed"),
        (Mismatch::Enum, true) if second.is_empty() => format!("{place} no longer allows {first}"),
        (Mismatch::Enum, false) if second.is_empty() => format!("{place} now also allows {first}"),
        _ if first.is_empty() => format!("the schema of {place} has {second}"),
        (_, true) => format!("{place} went from {first} to {second}"),
        (_, false) => format!("{place} went from {second} to {first}"),
    }
}

fn text_change(tool: Subject<'_>, root: &str, finding: &Finding) -> Option<Change> {
    let words = changed_words(&finding.sides[0], &finding.sides[1])?;
    let (rule, what) = match finding.kind {
        Mismatch::Hint => (Rule::AnnotationChanged, "annotations"),
        _ => (Rule::DescriptionChanged, "description"),
    };
    Some(tool.change(
        rule,
        path(root, finding),
        format!("{what} of {}: {words}", place(finding, root)),
    ))
}

pub(super) fn diff_input(tool: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    let pair = Pair::new(old, new);
    if pair.was_emptied() {
        let message =
            "the input schema has lost all its parameters, so a model no longer knows what to send";
        return vec![
            tool.change(Rule::InputSchemaEmptied, "inputSchema", message).reaching(Reach::AllCalls),
        ];
    }
    let narrower = pair.findings(pair.old, pair.new);
    let mut found: Vec<_> =
        narrower.iter().filter_map(|it| Some((it, narrowing(tool, &pair, it)?))).collect();
    suggest_renames(&mut found, old, new);
    let mut changes: Vec<_> = found.into_iter().map(|(_, change)| change).collect();

    // What is already told of at a place is not told again as a widening.
    let is_reported = |finding: &Finding| {
        narrower.iter().any(|reported| {
            reported.path == finding.path
                && (reported.kind == finding.kind
                    || matches!(
                        reported.kind,
                        Mismatch::Added
                            | Mismatch::Dropped
                            | Mismatch::Forbidden
                            | Mismatch::Required
                    ))
        })
    };
    let wider = pair.findings(pair.new, pair.old).into_iter().filter(|it| !it.proofs.is_empty());
    let wider = wider.filter(|finding| {
        !is_reported(finding) || (finding.kind == Mismatch::Enum && finding.sides[1].is_empty())
    });
    changes.extend(wider.map(|finding| {
        tool.change(
            Rule::InputWidened,
            path("arguments", &finding),
            sentence(&finding, "the arguments", false),
        )
    }));
    changes
}

fn narrowing(tool: Subject<'_>, pair: &Pair, finding: &Finding) -> Option<Change> {
    let (place, witness) =
        (place(finding, "the arguments"), finding.proofs.first().filter(|it| it.is_object()));
    let reported = sentence(finding, "the arguments", true);
    let or_none = |side: &String| if side.is_empty() { "none".to_owned() } else { side.clone() };
    let (rule, message) = match finding.kind {
        Mismatch::Description | Mismatch::Hint => return text_change(tool, "arguments", finding),
        Mismatch::Added => (Rule::ParameterAdded, format!("{place} is new, and is optional")),
        Mismatch::Dropped => (
            Rule::ParameterIgnored,
            format!("{place} is gone but is not refused, so it is silently ignored"),
        ),
        Mismatch::Default => (
            Rule::DefaultChanged,
            format!(
                "the default of {place} went from {} to {}",
                or_none(&finding.sides[0]),
                or_none(&finding.sides[1])
            ),
        ),
        // Arguments are always an object, whatever else the schema let through.
        Mismatch::Type
            if finding.path.is_empty() && !finding.types.contains(&crate::schema::Type::Object) =>
        {
            return None;
        }
        _ if witness.is_none() => (
            Rule::InputUndecided,
            format!("cannot tell whether any call is now refused: {reported}"),
        ),
        Mismatch::Type => (Rule::InputTypeNarrowed, reported),
        Mismatch::Enum => (Rule::InputEnumNarrowed, reported),
        Mismatch::Bounds => (Rule::InputBoundsNarrowed, reported),
        Mismatch::Pattern => (Rule::InputPatternNarrowed, reported),
        Mismatch::Format => (Rule::InputFormatNarrowed, reported),
        Mismatch::Required => (Rule::ParameterRequired, reported),
        Mismatch::Forbidden => (Rule::ParameterRemoved, reported),
        Mismatch::Closed => (Rule::InputClosed, reported),
        Mismatch::Constraint => (Rule::InputNarrowed, reported),
    };
    let reach = match (&finding.path[..], rule) {
        (_, Rule::ParameterAdded) => Reach::NoCall,
        _ if finding.is_conditional => Reach::SomeCalls,
        ([], Rule::InputClosed) => {
            let declared = [pair.old, pair.new]
                .map(|schema| pair.arena.member_names(schema, &Budget::new(STEPS)));
            Reach::WithOthersThan(declared.into_iter().flatten().map(String::from).collect())
        }
        ([name], Rule::ParameterRequired | Rule::DefaultChanged) => Reach::Without(name.clone()),
        ([name], Rule::ParameterRemoved | Rule::ParameterIgnored) => Reach::With(name.clone()),
        ([name], Rule::InputTypeNarrowed) if name != "*" => {
            Reach::WithType(name.clone(), finding.types.iter().map(|it| it.name()).collect())
        }
        ([name, ..], _) if name != "*" => Reach::SomeWith(name.clone()),
        _ => Reach::SomeCalls,
    };
    Some(Change {
        witness: witness.cloned(),
        ..tool.change(rule, path("arguments", finding), message).reaching(reach)
    })
}

fn suggest_renames(found: &mut [(&Finding, Change)], old: &Value, new: &Value) {
    let mut by_object = BTreeMap::<&[String], [Vec<usize>; 2]>::new();
    for (index, (finding, _)) in found.iter().enumerate() {
        let is_new = finding.kind == Mismatch::Added
            || (finding.kind == Mismatch::Required && finding.sides[0] == "absent");
        if let Some((_, parent)) = finding
            .path
            .split_last()
            .filter(|_| is_new || matches!(finding.kind, Mismatch::Dropped | Mismatch::Forbidden))
        {
            by_object.entry(parent).or_default()[usize::from(is_new)].push(index);
        }
    }
    for [removed, added] in by_object.into_values() {
        let [before, after] = [(&removed, old), (&added, new)].map(|(indexes, schema)| {
            let describe = |finding: &'_ Finding| {
                finding.path.iter().fold(schema, |node, step| {
                    if step == "*" { &node["items"] } else { &node["properties"][step] }
                })
            };
            let findings = indexes.iter().map(|&index| found[index].0);
            findings
                .filter_map(|finding| Some((finding.path.last()?.as_str(), describe(finding))))
                .collect::<Vec<_>>()
        });
        for (gone, new) in renames::match_parameters(&before, &after) {
            found[removed[gone]].1.suggest(after[new].0);
        }
    }
}

pub(super) fn diff_output(tool: Subject<'_>, old: &Value, new: &Value) -> Vec<Change> {
    const ROOT: &str = "structuredContent";
    let pair = Pair::new(old, new);
    let whole = match &pair.new_problem {
        _ if new.is_null() || pair.was_emptied() => Some((
            Rule::OutputSchemaRemoved,
            "the result's fields are no longer promised".to_owned(),
        )),
        Some(problem) => {
            Some((Rule::OutputSchemaInvalid, format!("the output schema is invalid: {problem}")))
        }
        None => old
            .is_null()
            .then(|| (Rule::OutputSchemaAdded, "results must now fit an output schema".to_owned())),
    };
    if let Some((rule, message)) = whole {
        return vec![tool.change(rule, "outputSchema", message)];
    }
    let (wider, narrower) = (pair.findings(pair.new, pair.old), pair.findings(pair.old, pair.new));
    let mut changes = Vec::new();
    for finding in &wider {
        let (place, reported) =
            (place(finding, "the result"), sentence(finding, "the result", false));
        let (rule, message) = match finding.kind {
            Mismatch::Description | Mismatch::Default | Mismatch::Hint => continue,
            Mismatch::Added => (Rule::OutputOptionalFieldRemoved, format!("{place} is gone")),
            Mismatch::Dropped => (Rule::OutputFieldAdded, format!("{place} is new")),
            Mismatch::Closed => (Rule::OutputFieldAdded, reported),
            Mismatch::Forbidden => {
                (Rule::OutputFieldUnexpected, format!("{reported}, and the old schema refuses it"))
            }
            _ if finding.proofs.is_empty() => (
                Rule::OutputUndecided,
                format!("cannot tell whether anything new is returned: {reported}"),
            ),
            Mismatch::Required => (Rule::OutputFieldRemoved, reported),
            Mismatch::Type => (Rule::OutputTypeWidened, reported),
            Mismatch::Enum => (Rule::OutputEnumWidened, reported),
            _ => (Rule::OutputWidened, reported),
        };
        let example = finding.proofs.first().filter(|_| rule != Rule::OutputFieldAdded).cloned();
        changes.push(Change { example, ..tool.change(rule, path(ROOT, finding), message) });
    }
    for finding in &narrower {
        if matches!(finding.kind, Mismatch::Description | Mismatch::Hint) {
            changes.extend(text_change(tool, ROOT, finding));
        } else if !finding.proofs.is_empty()
            && wider.iter().all(|reported| {
                reported.path != finding.path || reported.kind == Mismatch::Description
            })
        {
            changes.push(tool.change(
                Rule::OutputNarrowed,
                path(ROOT, finding),
                sentence(finding, "the result", true),
            ));
        }
    }
    changes
}

//! Turns the replies of the old release and of the candidate into findings, one for each tool and rule.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::diff::Severity;
use mcpblame_launch::wrap::Verdict;
use serde_json::Value;

use super::findings::{Example, Finding, Outcome};
use super::noise::{DifferenceKind, Lines, Noise, lines_of};
use super::replay::{Answered, Run, has_failed};
use super::workload::{Call, Workload, definition};
use crate::client::Answer;
use crate::probe::{self, Reply, text_of};

/// A short success with one of these is a refusal, which a later release may well mark as an error.
const REFUSALS: [&str; 8] =
    ["not found", "not exist", "no such", "invalid", "cannot", "unable", "failed", "error"];
const FOR_THE_MODEL: [&str; 3] = ["content", "structuredContent", "isError"];
const MAX_REFUSAL_BYTES: usize = 300;

/// A call that has worked in both runs of the old release, and that the candidate got too.
struct Case<'a> {
    call: &'a Call,
    old: [Value; 2],
    lines: [Lines; 2],
    new: &'a Answered,
}

struct Difference {
    verdict: Verdict,
    rule: String,
    message: String,
    old: Vec<String>,
    new: Vec<String>,
}

/// Without what SDKs write or leave out as they please, and what no client passes on.
fn result_of(answer: &Answered) -> Option<Value> {
    let Ok(Answer::Result(result)) = answer else { return None };
    let mut result = result.clone();
    let blocks = result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    for block in blocks.filter_map(Value::as_object_mut) {
        block.retain(|key, value| !value.is_null() && key != "_meta");
    }
    result
        .as_object_mut()?
        .retain(|key, value| FOR_THE_MODEL.contains(&&**key) && !value.is_null());
    Some(result)
}

fn reply_of(result: &Value) -> Reply {
    Reply::of(Ok(Answer::Result(result.clone())))
}

fn text_lines(result: &Value) -> Vec<String> {
    text_of(result).lines().filter(|it| !it.trim().is_empty()).map(String::from).collect()
}

/// Whether a tool has failed in only a few of its calls, as it would on a bad network.
pub(super) fn may_have_failed_by_chance(workload: &Workload, old: &Run, new: &Run) -> bool {
    let mut counts = BTreeMap::<_, [u32; 2]>::new();
    for ((call, old), new) in workload.calls().zip(&old.answers).zip(&new.answers) {
        if old.is_some() && new.is_some() && !has_failed(old) {
            counts.entry(&call.tool).or_default()[usize::from(has_failed(new))] += 1;
        }
    }
    counts.values().any(|&[good, failed]| (1..=2).contains(&failed) && good >= failed)
}

/// `releases` are the names of the two.
pub(super) fn compare(
    workload: &Workload,
    old: [&Run; 2],
    new: &Run,
    releases: [&str; 2],
) -> Outcome {
    let mut cases = BTreeMap::<&str, Vec<Case<'_>>>::new();
    for (at, call) in workload.calls().enumerate() {
        let good = |run: &Run| {
            result_of(run.answers[at].as_ref()?).filter(|it| !reply_of(it).has_failed())
        };
        if let (Some(first), Some(second), Some(new)) =
            (good(old[0]), good(old[1]), &new.answers[at])
        {
            let lines = [&first, &second].map(|it| lines_of(it, releases));
            cases.entry(&call.tool).or_default().push(Case {
                call,
                old: [first, second],
                lines,
                new,
            });
        }
    }
    let mut outcome = Outcome::default();
    for (tool, cases) in &cases {
        outcome.compared.insert(tool.to_string(), cases.len() as u64);
        findings(cases, releases).into_iter().for_each(|finding| outcome.add(finding));
    }
    for ((tool, _), count) in &workload.usual {
        outcome.covered.1 += count;
        if cases.contains_key(&**tool) {
            outcome.covered.0 += count;
        } else if definition(&new.snapshot, tool).is_some()
            && definition(&old[0].snapshot, tool).is_some()
        {
            outcome.untested.insert(tool.clone(), why_untested(workload, tool, [old[0], new]));
        }
    }
    outcome
}

fn why_untested(workload: &Workload, tool: &str, runs: [&Run; 2]) -> &'static str {
    if workload.calls().all(|call| call.tool != tool) {
        "no_values"
    } else if !workload.may_call(tool, &runs.map(|run| &run.snapshot)) {
        "not_allowed"
    } else {
        "no_good_reply"
    }
}

/// Of one tool.
fn findings(cases: &[Case<'_>], releases: [&str; 2]) -> Vec<Finding> {
    let noise = Noise::new(cases.iter().map(|case| case.lines.each_ref()));
    let shape = |[old, new]: [&Value; 2]| {
        let mut all = probe::compare(&reply_of(old), &reply_of(new));
        all.retain(|it| it.path.is_some());
        all
    };
    let unsteady: BTreeSet<_> =
        cases.iter().flat_map(|case| shape(case.old.each_ref())).map(|it| it.path).collect();
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    for case in cases {
        let found = result_of(case.new).filter(|new| !reply_of(new).has_failed()).map_or_else(
            || failure(case),
            |new| {
                let of_shapes = shape([&case.old[0], &new])
                    .into_iter()
                    .filter(|it| !unsteady.contains(&it.path));
                let of_shapes = of_shapes.map(|it| of_shape(it, &case.old[0], &new));
                let all = of_shapes.chain(of_values(&noise, case, &lines_of(&new, releases)));
                all.reduce(|first, other| if other.verdict > first.verdict { other } else { first })
            },
        );
        if let Some(found) = found {
            by_rule.entry((found.verdict, found.rule.clone())).or_default().push((case, found));
        }
    }
    let size = |(case, _): &(&Case<'_>, _)| {
        case.call.arguments.to_string().len() + case.old[0].to_string().len()
    };
    let finding = |all: Vec<(&Case<'_>, Difference)>| {
        let calls = all.len() as u64;
        let (case, Difference { verdict, rule, message, old, new }) =
            all.into_iter().min_by_key(size)?;
        let message = message.replace("~1", "/").replace("~0", "~");
        let example = Some(Example { arguments: case.call.arguments.clone(), old, new });
        let (tool, total) = (Some(case.call.tool.clone()), cases.len() as u64);
        Some(Finding { verdict, rule, tool, message, calls, total, is_replayed: true, example })
    };
    by_rule.into_values().filter_map(finding).collect()
}

fn failure(case: &Case<'_>) -> Option<Difference> {
    let (reply, before) = (Reply::of(case.new.clone()), text_of(&case.old[0]).to_lowercase());
    let was_refused =
        before.len() <= MAX_REFUSAL_BYTES && REFUSALS.iter().any(|it| before.contains(it));
    let is_answered = reply.is_answered();
    let said =
        reply.error_text.or_else(|| result_of(case.new).map(|it| text_of(&it))).unwrap_or_default();
    let (verdict, rule, message) = match is_answered {
        true if was_refused => return None,
        // The user's own call has made it, so only a replay meets this.
        true if said.to_lowercase().contains("already exist") => {
            (Verdict::Changed, "now-refuses-repeat", "It now refuses to make what exists already")
        }
        true => (Verdict::Worse, "now-fails", "It now fails"),
        false => (Verdict::Worse, "no-reply", "It gets no reply"),
    };
    let new = said.lines().filter(|it| !it.trim().is_empty()).map(String::from).collect();
    Some(Difference {
        verdict,
        rule: rule.into(),
        message: message.into(),
        old: text_lines(&case.old[0]),
        new,
    })
}

fn of_shape(found: probe::Difference, old: &Value, new: &Value) -> Difference {
    let path = found.path.unwrap_or_default();
    let finds_nothing = found.rule == "now-empty"
        && (["content", "content/*/text"].contains(&&*path)
            || 2 * text_of(new).len() < text_of(old).len());
    // The model gets the text in its place.
    let is_only_a_copy = path == "structuredContent" && !text_of(new).is_empty();
    let (verdict, message) = match found.severity {
        _ if finds_nothing => (Verdict::Worse, "It now finds nothing".into()),
        _ if is_only_a_copy => (Verdict::Same, found.message),
        Severity::Info => (Verdict::Same, found.message),
        _ => (Verdict::Changed, found.message),
    };
    let message =
        message.replace("`content/*/text/", "`").replace("`content/*/text`", "Its result");
    let [mut old, mut new] = [old, new].map(text_lines);
    let name = format!("\"{}\"", path.rsplit('/').next().unwrap_or_default());
    let start = |lines: &[String]| lines.iter().position(|line| line.contains(&name));
    let alike = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let [from_old, from_new] = match (start(&old), start(&new)) {
        (Some(in_old), Some(in_new)) => [in_old, in_new],
        _ => [alike; 2],
    };
    _ = (old.drain(..from_old), new.drain(..from_new));
    Difference { verdict, rule: found.rule, message, old, new }
}

fn of_values(noise: &Noise, case: &Case<'_>, new: &Lines) -> Option<Difference> {
    let change = noise.change(case.lines.each_ref(), new)?;
    let subject = match change.path.strip_prefix("content/*/text") {
        Some("") => "Its text".into(),
        within => format!("`{}`", within.unwrap_or(&change.path).trim_start_matches('/')),
    };
    let (verdict, rule, what) = match change.kind {
        DifferenceKind::Remark => (Verdict::Same, "text-added", "has a new remark"),
        DifferenceKind::Order => (Verdict::Changed, "order-changed", "comes in another order"),
        DifferenceKind::More => (Verdict::Changed, "items-added", "has more in it"),
        DifferenceKind::Other => (Verdict::Changed, "value-changed", "is different"),
    };
    Some(Difference {
        verdict,
        rule: rule.into(),
        message: format!("{subject} {what}"),
        old: change.lost,
        new: change.gained,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each row has the old release's two replies to a call, and the candidate's.
    fn found(rows: &[[&str; 3]]) -> Vec<String> {
        let result = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let call = Call { tool: "t".into(), arguments: json!({}) };
        let new: Vec<Answered> =
            rows.iter().map(|row| Ok(Answer::Result(result(row[2])))).collect();
        let case = |(row, new): (&[&str; 3], _)| {
            let old = [result(row[0]), result(row[1])];
            Case {
                call: &call,
                lines: old.each_ref().map(|it| lines_of(it, ["1.0", "1.1"])),
                old,
                new,
            }
        };
        let cases: Vec<_> = rows.iter().zip(&new).map(case).collect();
        let told = |it: Finding| format!("{:?} {}", it.verdict, it.rule);
        findings(&cases, ["1.0", "1.1"]).into_iter().map(told).collect()
    }

    #[test]
    fn what_varies_by_itself_is_no_difference() {
        for rows in [
            &[["at 12:00:01\nok", "at 12:00:09\nok", "at 12:00:05\nok"]][..],
            &[["id 7f3a", "id 9c1e", "id beef"], ["id 11aa", "id 11aa", "id 0b2c"]],
            &[
                ["{'a', 'b', 'c'}", "{'c', 'a', 'b'}", "{'b', 'a', 'c'}"],
                ["{'x', 'y'}", "{'x', 'y'}", "{'y', 'x'}"],
            ],
            &[["done in 3 ms (1.0)", "done in 3 ms (1.0)", "done in 41 ms (1.1)"]],
            &[[
                r#"{"a": 1, "elapsed": 0}"#,
                r#"{"a": 1, "elapsed": 0}"#,
                "{\n\"elapsed\":2,\"a\":1.0}",
            ]],
            &[["joke: cats", "joke: dogs", "joke: owls"]],
            &[["Note x not found", "Note x not found", "Error: no note x"]],
        ] {
            assert_eq!(found(rows), [""; 0], "{rows:?}");
        }
    }

    #[test]
    fn a_difference_is_as_grave_as_what_it_does() {
        for (old, new, wanted) in [
            ("a.md", "Error: cannot open it", "Worse now-fails"),
            ("Made", "Error: it already exists", "Changed now-refuses-repeat"),
            ("a.md", "No matches found", "Worse now-empty"),
            (r#"{"a": 1, "b": 2}"#, r#"{"a": 1}"#, "Changed field-gone"),
            (
                r#"{"text": "one two\nthree"}"#,
                r#"{"text": "one\nthree\ntwo"}"#,
                "Changed value-changed",
            ),
            ("total: 41", "total: 14", "Changed value-changed"),
            ("[F] a\n[F] b", "[F] b\n[F] a", "Changed order-changed"),
            ("[F] a\n[F] b", "[F] a\n[F] b\n[F] c", "Changed items-added"),
            ("[F] a", "[F] a\nTip: try our new tool!", "Same text-added"),
            (r#"{"a": 1}"#, r#"{"a": 1, "day": "Monday"}"#, "Same field-added"),
        ] {
            assert_eq!(found(&[[old, old, new]]), [wanted], "{new}");
        }
        assert_eq!(
            found(&[["at 12:01\n41", "at 12:03\n41", "at 12:02\n14"]]),
            ["Changed value-changed"]
        );
    }
}

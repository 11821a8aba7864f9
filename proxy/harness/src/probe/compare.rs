//! What differs between an approved reply and today's.

use std::collections::BTreeSet;

use mcpblame_analyze::FindingRule;
use mcpblame_contract::diff::Severity::{self, Breaking, Info, Warning};
use mcpblame_contract::shape::{ShapeType, parent_of};
use serde::Serialize;
use serde_json::Value;

use super::Reply;
use super::reply::ACCEPTED;
use super::shape::{Field, Shape};

const QUOTED_CHARACTERS: usize = 200;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub rule: String,
    pub severity: Severity,
    pub path: Option<String>,
    pub message: String,
}

fn difference(rule: &str, severity: Severity, message: String) -> Difference {
    Difference { rule: rule.into(), severity, path: None, message }
}

fn cut(text: &str) -> String {
    let mut kept: String = text.chars().take(QUOTED_CHARACTERS).collect();
    kept.extend((kept.len() < text.len()).then_some('…'));
    kept
}

fn quoted(reply: &Reply) -> String {
    let words: Vec<_> =
        reply.error_text.as_deref().unwrap_or_default().split_whitespace().collect();
    format!("“{}”", cut(&words.join(" ")))
}

/// The gravest first. A fault that was approved is still told, as information.
pub(crate) fn compare(old: &Reply, new: &Reply) -> Vec<Difference> {
    let outcome = |reply: &Reply| {
        reply.error_code.map_or(reply.outcome.clone(), |code| format!("{} {code}", reply.outcome))
    };
    let mut found = Vec::new();
    if outcome(old) != outcome(new) {
        let said =
            new.error_text.as_ref().map(|_| format!(": {}", quoted(new))).unwrap_or_default();
        let message = format!("was {}, and is now {}{said}", outcome(old), outcome(new));
        found.push(difference("outcome-changed", Breaking, message));
    } else if old.wording() != new.wording() {
        let message = format!("the error was {}, and is now {}", quoted(old), quoted(new));
        found.push(difference("error-text-changed", Warning, message));
    } else {
        found.extend(shapes(&old.shape, &new.shape));
    }
    for fault in &new.faults {
        let rule = FindingRule::ALL.iter().find(|it| it.id() == fault);
        let message = match rule {
            Some(FindingRule::DeadEnd) => {
                format!("{} names no fix. {}", quoted(new), FindingRule::DeadEnd.fix())
            }
            Some(rule) => format!("{} {}", rule.meaning(), rule.fix()),
            None if fault == ACCEPTED => "The server ran a call that its schema forbids.".into(),
            None => continue,
        };
        found.push(difference(
            fault,
            if old.faults.contains(fault) { Info } else { Warning },
            message,
        ));
    }
    found.sort_by_key(|it| std::cmp::Reverse(it.severity));
    found
}

fn shapes(old: &Shape, new: &Shape) -> Vec<Difference> {
    // Under a parent that has gone, or is empty or null, the children are no news.
    let has_parent = |shape: &Shape, path: &str| {
        !path.ends_with('*')
            && shape.get(parent_of(path)).is_some_and(|it| it.kinds.contains(&ShapeType::Object))
    };
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let at = |path: &String| {
        let (rule, severity, what) = match (old.get(path), new.get(path)) {
            (Some(old), Some(new)) => field(old, new)?,
            (Some(old), None)
                if has_parent(new, path) && !(old.is_optional && old.values.is_empty()) =>
            {
                ("field-gone", Breaking, "is gone".into())
            }
            (None, Some(new)) if has_parent(old, path) => (
                "field-added",
                if new.values.is_empty() { Info } else { Breaking },
                "is new".into(),
            ),
            (None, Some(new)) if !new.values.is_empty() => {
                ("value-changed", Breaking, format!("is now {}", values(new)))
            }
            _ => return None,
        };
        Some(Difference {
            path: Some(path.clone()),
            ..difference(rule, severity, format!("`{path}` {what}"))
        })
    };
    paths.into_iter().filter_map(at).collect()
}

fn values(field: &Field) -> String {
    cut(&field.values.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
}

fn field(old: &Field, new: &Field) -> Option<(&'static str, Severity, String)> {
    let types = |field: &Field| field.kinds.iter().map(|it| it.filled()).collect::<BTreeSet<_>>();
    let (before, after) = (types(old), types(new));
    let were = before.iter().map(|it| it.phrase()).collect::<Vec<_>>().join(" or ");
    let is_empty = |field: &Field| field.kinds.iter().all(|it| it.filled() != *it);
    let has_empty = old.kinds.iter().any(|it| it.filled() != *it);
    Some(match after.difference(&before).next() {
        Some(ShapeType::Null) => ("now-null", Breaking, format!("was {were}, and is now null")),
        // A null tells nothing of the type.
        Some(kind) if before != [ShapeType::Null].into() => {
            ("type-changed", Breaking, format!("was {were}, and is now {}", kind.phrase()))
        }
        None if is_empty(new) && !has_empty && after.contains(&ShapeType::List) => {
            ("now-empty", Breaking, "is now an empty list".into())
        }
        None if is_empty(new) && !has_empty => {
            ("now-empty", Breaking, "is now empty, or says that nothing was found".into())
        }
        _ if old.values != new.values => {
            ("value-changed", Breaking, format!("was {}, and is now {}", values(old), values(new)))
        }
        _ if after == [ShapeType::Null].into() && before.len() > 1 => {
            ("now-null", Warning, "is now null in every item".into())
        }
        _ if new.is_optional && !old.is_optional => {
            ("field-gone", Warning, "is gone from some items".into())
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::Answer;
    use crate::probe::Call;

    fn rules(call: &Call, old: Value, new: Value) -> Vec<String> {
        let reply = |body: Value| {
            let result = json!({"content": [{"type": "text", "text": body.to_string()}]});
            Reply::new(call, None, Ok(Answer::Result(result)), str::to_owned)
        };
        let found = compare(&reply(old), &reply(new));
        let named = |difference: &Difference| {
            format!(
                "{} {}",
                difference.rule,
                difference.path.as_ref().unwrap().trim_start_matches("content/*/text/")
            )
        };
        found.iter().filter(|it| it.severity != Info).map(named).collect()
    }

    #[test]
    fn each_change_of_shape_is_told_once_and_a_change_of_data_is_not() {
        for (old, new, expected) in [
            (json!({"a": {"b": 1}}), json!({}), &["field-gone a"][..]),
            (json!({"a": {"b": 1}}), json!({"a": null}), &["now-null a"]),
            (json!({"a": [{"b": 1}]}), json!({"a": []}), &["now-empty a"]),
            (json!({"a": "x.txt"}), json!({"a": "No matches found"}), &["now-empty a"]),
            (json!([{"id": 1}]), json!([{"id": "1"}]), &["type-changed */id"]),
            (json!([{"a": 1}, {"a": null}]), json!([{"a": null}]), &["now-null */a"]),
            (json!([{"a": 1}]), json!([{"a": 1}, {}]), &["field-gone */a"]),
            (json!({"a": 1, "t": "12:00"}), json!({"a": 2.5, "t": "12:01", "new": 1}), &[]),
            (json!([{"a": 1}, {}]), json!([{}, {}, {}]), &[]),
            (json!({"a": null, "b": []}), json!({"a": "x", "b": [1]}), &[]),
            (json!({"2026-03-02": {"n": 1}}), json!({"2026-03-03": {"n": 2}}), &[]),
            (json!({"2026-03-02": {"n": 1}}), json!({"2026-03-03": {}}), &["field-gone */n"]),
        ] {
            assert_eq!(rules(&Call::default(), old.clone(), new), expected, "{old}");
        }
    }

    #[test]
    fn exact_values_are_compared_but_for_ignored_paths() {
        let call = Call {
            exact: vec![String::new()],
            ignore: vec!["content/*/*/at".into()],
            ..Call::default()
        };
        let old = || json!({"n": [1, 2], "at": 5});
        assert_eq!(rules(&call, old(), json!({"n": [1.0, 2], "at": null})), [""; 0]);
        assert_eq!(
            rules(&call, old(), json!({"n": [2, 1], "m": 0})),
            ["field-added m", "value-changed n/*"]
        );
    }
}

//! What may be stored of an argument's value: one that the schema itself lists, or a number's size.

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Text, text};
use serde_json::Value;

use crate::plain_numbers;

/// `$ref`s can go round in a circle.
const MAX_DEPTH: usize = 4;
/// Stands for a value that is not among those that the schema lists.
pub const UNLISTED: &str = "(unlisted)";

/// The values that a parameter's `enum` and `const` name, in any of its branches.
pub(crate) fn listed(root: &Value, schema: &Value, depth: usize) -> Vec<Value> {
    let own = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.get("const"))
        .map(plain_numbers);
    let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
    let branches =
        ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let inner = branches.chain(target).filter(|_| depth < MAX_DEPTH).take(64);
    own.chain(inner.flat_map(|it| listed(root, it, depth + 1))).collect()
}

/// `None` for a value that is the caller's own, such as free text.
pub fn declared_value(value: Json<'_>, listed: &[Value]) -> Option<Text> {
    let is_scalar = !matches!(value.kind(), JsonType::Object | JsonType::Array);
    let parsed = || serde_json::from_slice(value.raw()).ok().map(|it| plain_numbers(&it));
    let own =
        (is_scalar && !listed.is_empty()).then(parsed).flatten().filter(|it| listed.contains(it));
    match (own, value.kind()) {
        (Some(Value::String(own)), _) => Some(text::name(&own)),
        (Some(own), _) => Some(own.to_string().into()),
        (None, JsonType::Boolean) => Some(value.as_bool()?.to_string().into()),
        (None, JsonType::Number) => Some(magnitude(value.as_text()?.parse().ok()?)),
        (None, JsonType::String) if !listed.is_empty() => Some(UNLISTED.into()),
        _ => None,
    }
}

/// As `100..999`. The digits of an id or an amount stay unknown.
fn magnitude(number: f64) -> Text {
    match number {
        0.0 => "0".into(),
        ..0.0 => "..0".into(),
        ..1.0 => "0..1".into(),
        ..1e12 => {
            let low = 10_u64.pow((number as u64).ilog10());
            format!("{low}..{}", 10 * low - 1).into()
        }
        _ => "1000000000000..".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_listed_values_booleans_and_magnitudes_are_kept() {
        let root = json!({"$defs": {"s": {"enum": ["open", 7]}}});
        let listed = listed(&root, &json!({"anyOf": [{"$ref": "#/$defs/s"}, {"const": "all"}]}), 0);
        let kept = |raw: &str, listed| declared_value(Json::whole(raw.as_bytes()), listed);
        for (raw, wanted) in
            [(r#""open""#, "open"), (r#""all""#, "all"), ("7.0", "7"), (r#""mine""#, UNLISTED)]
        {
            assert_eq!(kept(raw, &listed).as_deref(), Some(wanted));
        }
        for (raw, wanted) in
            [("true", "true"), ("0", "0"), ("-4", "..0"), ("0.5", "0..1"), ("100", "100..999")]
        {
            assert_eq!(kept(raw, &[]).as_deref(), Some(wanted));
        }
        assert_eq!(
            [kept(r#""open""#, &[]), kept("[7]", &listed), kept("null", &[])],
            [None, None, None]
        );
    }
}

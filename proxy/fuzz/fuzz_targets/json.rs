//! The scanner takes anything, and reads valid JSON as serde_json does.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpblame_record::json::{Json, JsonType};
use serde_json::Value;

fn tree(json: Json<'_>, depth: usize) -> Value {
    match json.kind() {
        _ if depth > 200 => Value::Null,
        JsonType::Object => json.members().map(|(key, it)| (key, tree(it, depth + 1))).collect(),
        JsonType::Array => json.elements().map(|element| tree(element, depth + 1)).collect(),
        JsonType::String => json.as_str().into(),
        JsonType::Boolean => json.as_bool().into(),
        JsonType::Number | JsonType::Null => serde_json::from_slice(json.raw()).unwrap_or_default(),
    }
}

fuzz_target!(|bytes: &[u8]| {
    let json = Json::whole(bytes);
    assert!(json.tokens().count() <= bytes.len() && json.depth() <= bytes.len());
    let ours = tree(json, 0);
    // With exact numbers on, serde_json gives this key a meaning of its own.
    if let Ok(theirs) = serde_json::from_slice::<Value>(bytes)
        && !ours.to_string().contains("$serde_json")
    {
        assert_eq!(ours, theirs);
        assert_eq!(Json::split(bytes).map(|(value, _)| value), Some(json));
    }
});

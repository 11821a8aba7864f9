//! The published JSON Schema of a record.

use serde_json::{Map, Value, json};

use crate::*;

/// The words that a field has today. Later releases add more, so the schema only lists them.
fn known_words(name: &str) -> Vec<&'static str> {
    match name {
        "event" => Event::WORDS.to_vec(),
        "outcome" => [Outcome::WORDS, &SessionOutcome::WORDS[1..]].concat(),
        "error_class" => ErrorClass::WORDS.to_vec(),
        "fault" => Fault::WORDS.to_vec(),
        "version_source" => VersionSource::WORDS.to_vec(),
        "transport" => Transport::WORDS.to_vec(),
        "side" | "requester" => Side::WORDS.to_vec(),
        "session_kind" => SessionKind::WORDS.to_vec(),
        "end_reason" => EndReason::WORDS.to_vec(),
        "ecosystem" => Ecosystem::WORDS.to_vec(),
        "kind" => NoticeKind::WORDS.to_vec(),
        "reason" => GapReason::WORDS.to_vec(),
        _ => Vec::new(),
    }
}

fn property(field: &Field) -> Value {
    let mut property = match field.field_type {
        FieldType::Text => json!({"type": ["string", "null"]}),
        FieldType::Integer => json!({"type": ["integer", "null"]}),
        FieldType::Float => json!({"type": ["number", "null"]}),
        FieldType::Boolean => json!({"type": ["boolean", "null"]}),
        FieldType::Time => json!({
            "type": ["string", "null"],
            "format": "date-time",
            "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$",
        }),
        FieldType::List => json!({"type": ["array", "null"], "items": {"type": "string"}}),
        FieldType::Map => {
            json!({"type": ["object", "null"], "additionalProperties": {"type": "string"}})
        }
    };
    property["description"] = field.meaning.into();
    property["x-events"] = field.events.iter().map(|event| event.word()).collect();
    let words = known_words(field.name);
    if !words.is_empty() {
        property["examples"] = words.into();
    }
    property
}

pub fn json_schema() -> Value {
    let properties: Map<_, _> = FIELDS.iter().map(|it| (it.name.into(), property(it))).collect();
    let requires = |event: Event, names: &[&str]| {
        json!({
            "if": {"properties": {"event": {"const": event.word()}}},
            "then": {"required": names},
        })
    };
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "mcpblame record",
        "description": "One line of an mcpblame log. Later releases add fields, events and words.",
        "type": "object",
        "required": ["event", "schema", "ts", "id", "server"],
        "properties": properties,
        "allOf": [
            requires(Event::Call, &["session_id", "method", "outcome", "failed", "counted"]),
            requires(Event::SessionStart, &["session_id", "session_kind"]),
            requires(Event::Session, &["session_id", "outcome", "failed", "calls", "end_reason"]),
            requires(Event::Contract, &["contract_hash", "contract"]),
            requires(Event::Drift, &["previous_hash", "contract_hash", "severity", "message"]),
            requires(Event::Notice, &["kind", "message"]),
            requires(Event::Exchange, &["call_id"]),
            requires(Event::Pending, &["session_id", "call_id", "method"]),
            requires(Event::Shape, &["result_shape", "paths"]),
            requires(Event::Dependencies, &["dependencies_hash", "packages", "ecosystem"]),
            requires(Event::Gap, &["count", "other_count", "reason"]),
        ],
    })
}

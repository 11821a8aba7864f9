//! Finds the error in a result that lacks `isError`. It goes by wording, so it is a heuristic.

use mcpblame_record::json::{self, Json, JsonType};

use crate::result::is_request_id;

const OPENINGS: &[&str] = &[
    "error:",
    "error -",
    "error executing",
    "error occurred",
    "an error occurred",
    "exception:",
    "mcp error",
    "missing required",
    "failed to ",
    "traceback (most recent call last)",
    "{'error': '",
];
/// A longer JSON answer is mostly data, which may well be about errors. Only its start is read.
pub(crate) const SHORT_BYTES: usize = 1024;
const STATUSES: [&str; 3] = ["status", "statusCode", "status_code"];
const MESSAGES: [&str; 5] = ["message", "error_description", "detail", "msg", "reason"];

fn opens_as_error(text: &[u8]) -> bool {
    OPENINGS.iter().any(|opening| {
        text.get(..opening.len()).is_some_and(|it| it.eq_ignore_ascii_case(opening.as_bytes()))
    })
}

/// Whether a text that starts like this is worth reading further.
pub(crate) fn may_be_error(start: Json<'_>) -> bool {
    let start = start.escaped().unwrap_or_default().trim_ascii_start();
    start.starts_with(b"{") || opens_as_error(start)
}

/// The error's text. `first_text` may be cut short.
pub fn suspected_error(
    first_text: Option<Json<'_>>,
    structured: Option<Json<'_>>,
) -> Option<String> {
    let escaped = first_text.and_then(Json::escaped).unwrap_or_default().trim_ascii_start();
    if opens_as_error(escaped) {
        // If it is a file or a log after all, the other lines are the user's data.
        return json::unescape(escaped).lines().next().map(String::from);
    }
    let text = escaped.starts_with(b"{").then(|| json::unescape(escaped));
    let objects = [text.as_ref().map(|it| it.as_bytes()), structured.map(Json::raw)];
    objects.into_iter().flatten().find_map(in_object)
}

/// Only what the object says of the error is taken. Its other members may be data.
fn in_object(raw: &[u8]) -> Option<String> {
    let object = Json::whole(&raw[..raw.len().min(SHORT_BYTES)]);
    let [success, ok, is_error, error, errors, code] =
        object.pick(["success", "ok", "isError", "error", "errors", "code"]);
    // GraphQL's errors stand alone, or beside no data. A linter's stand beside a file's name.
    let is_bare = || {
        object
            .members()
            .all(|(name, it)| ["errors", "extensions"].contains(&&*name) || it.is_null())
    };
    let listed = errors.and_then(|it| it.elements().next()).filter(|_| is_bare());
    let holders = [Some(object), error, listed].into_iter().flatten();
    let messages = holders.flat_map(|it| it.pick(MESSAGES)).chain([error]);
    let message = || messages.clone().flatten().find_map(Json::as_str);
    let status = object.pick(STATUSES).into_iter().flatten().next();
    let number = |value: Json<'_>| value.as_text()?.parse::<u16>().ok();
    let http_status = status.or(code).and_then(number).filter(|it| (400..600).contains(it));

    // Some APIs send an `error` with every reply, and leave its message empty.
    let is_filled = |value: Json<'_>| {
        let said = value.pick(MESSAGES).into_iter().flatten().next().unwrap_or(value);
        matches!(said.kind(), JsonType::String | JsonType::Object) && said.raw().len() > 2
    };
    // A job or a ticket may have an error of its own, which the tool rightly reports.
    let is_id = |name: &str| name == "id" || name.ends_with("_id") || name.ends_with("Id");
    let is_a_record = || object.members().any(|(name, _)| is_id(&name) && !is_request_id(&name));
    let has_error =
        error.is_some_and(is_filled) || status.and_then(Json::escaped) == Some(b"error");
    let says_so = [success, ok].iter().flatten().any(|it| it.as_bool() == Some(false))
        || [is_error, error].iter().flatten().any(|it| it.as_bool() == Some(true))
        || (has_error && !is_a_record())
        || listed.is_some_and(|it| it.get("message").is_some());
    if !(says_so && raw.len() <= SHORT_BYTES) && http_status.and_then(|_| message()).is_none() {
        return None;
    }
    let parts = [
        http_status.map(|status| format!("HTTP {status}")),
        code.and_then(Json::as_str).map(String::from),
        message().map(String::from),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_text(text: &str) -> Option<String> {
        let json = serde_json::Value::from(text).to_string();
        suspected_error(Some(Json::whole(json.as_bytes())), None)
    }

    #[test]
    fn an_error_is_found_in_prose_and_in_json_and_only_its_own_words_are_taken() {
        for (text, error) in [
            ("missing required parameter: x\nmore", "missing required parameter: x"),
            (r#"{"success":false,"owner":"Ann"}"#, ""),
            (r#"{"error":"no such page","owner":"Ann"}"#, "no such page"),
            (r#"{"error":{"code":7,"message":"denied"}}"#, "denied"),
            (r#"{"errors":[{"message":"no field"}],"data":null}"#, "no field"),
            (r#"{"code":401,"message":"no"}"#, "HTTP 401: no"),
            (r#"{"message":"no","status":"401"}"#, "HTTP 401: no"),
            (r#"{"error":"no","request_id":"r1"}"#, "no"),
            (r#"{"statusCode":503,"message":"down"}"#, "HTTP 503: down"),
            (r#"{"status":400,"code":"invalid","message":"no"}"#, "HTTP 400: invalid: no"),
        ] {
            assert_eq!(in_text(text).as_deref(), Some(error), "{text}");
        }
        let long = format!(r#"{{"status":400,"message":"{}"}}"#, "no ".repeat(900));
        assert!(in_text(&long).is_some_and(|it| it.starts_with("HTTP 400: no no")));
    }

    #[test]
    fn data_about_errors_is_none() {
        let report = format!(r#"{{"error":"TypeError","stack":"{}"}}"#, "at x ".repeat(300));
        for text in [
            "0 errors found",
            "Errors: none",
            r#"{"error":null,"success":true}"#,
            r#"{"data":[1],"error":{"code":"ok","message":""}}"#,
            r#"{"job_id":7,"status":"error","error":"no such patient"}"#,
            r#"{"url":"/old","status":404}"#,
            r#"{"status":200,"message":"created"}"#,
            r#"{"errors":[{"message":"slow"}],"data":{"id":1}}"#,
            r#"{"file":"a.js","warnings":[],"fixable":1,"errors":[{"message":"no semicolon"}]}"#,
            &report,
        ] {
            assert_eq!(in_text(text), None, "{text}");
        }
    }
}

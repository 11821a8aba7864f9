//! Names the kind of an error. SDKs report most contract breaks with no code, so this reads their
//! wording: it is a heuristic, and `other` is its answer when nothing fits.

use mcpblame_record::ErrorClass::{self, *};
use mcpblame_record::text;

/// Servers say what went wrong first. Later text is more likely an echo or a stack trace.
const READ_BYTES: usize = 400;

/// In order: an output error also says "validation error", and an unknown tool has code -32602.
const PHRASES: &[(ErrorClass, &[&str])] = &[
    (
        InvalidOutput,
        &[
            "output validation",
            "output schema",
            "outputschema",
            "invalid structured content",
            "invalid tools/call result",
        ],
    ),
    (
        InvalidArguments,
        &[
            "input validation",
            "invalid argument",
            "validation error",
            "validation failed",
            "invalid param",
            "invalid input",
            "invalid request parameters",
            "missing required",
            "is a required property",
            "unrecognized key",
            "additional properties",
            "unexpected keyword argument",
            "unknown argument",
            "unknown parameter",
            "unknown field",
            "unknown key",
            "missing field",
        ],
    ),
    (UnknownTool, &["unknown tool", "tool not found", "no such tool"]),
    (
        SessionLost,
        &[
            "session not found",
            "invalid session",
            "no valid session",
            "unknown session",
            "session expired",
            "session has been terminated",
            "could not find session",
            "missing session id",
            "mcp-session-id header is required",
            "server not initialized",
        ],
    ),
    (ProtocolVersion, &["unsupported protocol version", "protocol version mismatch"]),
    (
        RateLimited,
        &["rate limit", "rate-limit", "ratelimit", "too many requests", "quota exceeded"],
    ),
    (
        Auth,
        &[
            "unauthorized",
            "unauthenticated",
            "forbidden",
            "authentication",
            "invalid token",
            "invalid_token",
            "token expired",
            "expired token",
            "insufficient_scope",
            "insufficient scope",
            "invalid api key",
            "bad credentials",
        ],
    ),
    (Timeout, &["timed out", "timeout exceeded", "deadline exceeded", "etimedout", "timeouterror"]),
    (Capability, &["missing capability", "required client capabilit", "client does not support"]),
];

const INTERNAL_PHRASES: &[&str] =
    &["internal error", "internal server error", "traceback (most recent"];

const BEFORE_A_STATUS: &[&str] =
    &["status", "statuscode", "code", "http", "error", "failed", "response", "returned", "with"];

pub(crate) fn classify(code: Option<i64>, status: Option<u16>, text: &str) -> ErrorClass {
    let text = text::prefix(text, READ_BYTES).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let worded = || PHRASES.iter().find(|(_, phrases)| says(phrases)).map(|(class, _)| *class);
    match (code, status) {
        (Some(-32022), _) => ProtocolVersion,
        (Some(-32021), _) => Capability,
        (_, Some(403)) if says(&["invalid host", "invalid origin"]) => Transport,
        // The Rust SDK refuses a session that it does not know with a 401.
        (_, Some(401)) if says(&["session not found", "unknown session"]) => SessionLost,
        (_, Some(401 | 403)) => Auth,
        (_, Some(429)) => RateLimited,
        (_, Some(408 | 504)) => Timeout,
        _ if names_a_missing_tool(&text) => UnknownTool,
        _ if is_python_output_error(&text) => InvalidOutput,
        _ if names_status(&text, "401") => Auth,
        _ if names_status(&text, "429") => RateLimited,
        _ => worded().unwrap_or(match (code, status) {
            (Some(-32602), _) if !text.contains("not found") => InvalidArguments,
            (Some(-32601), _) => Capability,
            (Some(-32700 | -32600 | -32020), _) => Transport,
            (Some(-32603), _) | (_, Some(500)) => Internal,
            (None | Some(-32000), Some(300..)) => Transport,
            _ if says(INTERNAL_PHRASES) => Internal,
            _ => Other,
        }),
    }
}

/// The HTTP status that the server's own backend gave, and not a line or an id with that number.
fn names_status(text: &str, status: &str) -> bool {
    let words = || text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut pairs = ["status"].into_iter().chain(words()).zip(words());
    text.contains(status)
        && pairs.any(|(before, word)| word == status && BEFORE_A_STATUS.contains(&before))
}

/// "Tool T not found", but not "Error executing tool T: file not found".
fn names_a_missing_tool(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_missing = |rest: &[&str]| matches!(rest, ["not", "found" | "found.", ..] | ["disabled"]);
    (0..words.len()).any(|at| match &words[at..] {
        ["tool", name, rest @ ..] => !name.ends_with(':') && is_missing(rest),
        _ => false,
    })
}

/// pydantic names the model, and the SDK calls a tool's result model `TOutput`.
fn is_python_output_error(text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    first_line.contains("validation error") && first_line.ends_with("output")
}

/// The TypeScript SDK 1.x writes `MCP error -32602: …` into `isError` text.
pub(crate) fn code_in_text(text: &str) -> Option<i64> {
    let (_, after) = text::prefix(text, READ_BYTES).split_once("MCP error ")?;
    after.split_once(':')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sdks_wording_gets_its_class() {
        for (code, status, text, class) in [
            (Some(-32602), None, "MCP error -32602: Tool add not found", UnknownTool),
            (None, None, "Unknown tool: add", UnknownTool),
            (None, None, "Error executing tool read: not found", Other),
            (
                None,
                None,
                "Error executing tool t: 1 validation error for tArguments\nq",
                InvalidArguments,
            ),
            (
                None,
                None,
                "Error executing tool t: 1 validation error for tOutput\nq",
                InvalidOutput,
            ),
            (Some(-32602), None, "MCP error -32602: Output validation error: x", InvalidOutput),
            (
                None,
                None,
                "Input validation error: Invalid arguments for tool t: timeout",
                InvalidArguments,
            ),
            (Some(-32602), None, "Resource not found", Other),
            (Some(-32001), Some(404), "Session not found", SessionLost),
            (None, Some(401), "Unauthorized: Session not found", SessionLost),
            (None, Some(401), "Your session expired. Sign in again.", Auth),
            (Some(-32000), Some(400), "Bad Request: No valid session ID provided", SessionLost),
            (Some(-32000), Some(403), "Invalid Host: evil", Transport),
            (Some(-32022), Some(400), "", ProtocolVersion),
            (Some(-32601), Some(404), "Method not found", Capability),
            (None, Some(401), "", Auth),
            (None, Some(200), "GitHub API rate limit exceeded", RateLimited),
            (None, None, "Request failed with status code 401", Auth),
            (None, None, r#"{"status":401,"message":"API token is invalid."}"#, Auth),
            (Some(-32603), None, "Slack API error (429)", RateLimited),
            (None, None, "Syntax error in line 401", Other),
            (None, Some(502), "", Transport),
            (Some(-32603), Some(200), "boom", Internal),
        ] {
            assert_eq!(classify(code, status, text), class, "{text}");
        }
    }
}

use serde_json::{Value, json};

pub(crate) fn call_with(id: usize, arguments: Value) -> String {
    let params = json!({"name": "search", "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
}

pub(crate) fn call(id: usize) -> String {
    call_with(id, json!({"query": "open deals"}))
}

pub(crate) fn result_with(id: usize, text: &str, is_error: bool) -> String {
    let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
    json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()
}

pub(crate) fn ok(id: usize) -> String {
    result_with(id, "done", false)
}

pub(crate) const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"clientInfo":{"name":"agent"}}}"#;
pub(crate) const WELCOME: &str =
    r#"{"jsonrpc":"2.0","id":0,"result":{"serverInfo":{"name":"crm","version":"4.2.0"}}}"#;

/// A shell script that answers each call made with `call` as it comes.
pub(crate) const ANSWERING: &str =
    r#"while IFS=, read -r id rest; do printf '%s,"jsonrpc":"2.0","result":{}}\n' "$id"; done"#;

/// A call as the proxy writes it, with `changes` laid over it.
pub(crate) fn call_row(changes: Value) -> String {
    let mut row = json!({
        "event": "mcp_call", "schema": 1, "id": mcpblame_store::random_hex(8), "ts": "2026-03-02T12:00:00.000000Z",
        "server": "crm", "session_id": "s", "server_version": "4.1.6", "method": "tools/call", "tool": "search",
        "outcome": "ok", "failed": false, "counted": true, "duration_ms": 1.0,
    });
    if changes["failed"] == true {
        row["outcome"] = "tool_error".into();
    }
    over(row, changes).to_string() + "\n"
}

pub(crate) fn call_rows(count: usize, changes: Value) -> String {
    (0..count).map(|_| call_row(changes.clone())).collect()
}

pub(crate) fn over(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

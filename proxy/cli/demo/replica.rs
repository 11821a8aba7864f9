//! A small MCP server with sessions and one tool.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Map, Value, json};

use super::web::{self, SESSION_HEADER};

#[derive(Clone, Copy)]
pub(super) struct Build {
    name: &'static str,
    version: &'static str,
    tool: &'static str,
    /// With their types. Any other argument is refused.
    parameters: &'static [(&'static str, &'static str)],
}

impl Build {
    pub(super) const CRM_OLD: Self = Self {
        name: "crm",
        version: "4.1.6",
        tool: "crm_search",
        parameters: &[("query", "string"), ("limit", "integer"), ("include_archived", "boolean")],
    };
    pub(super) const CRM_NEW: Self = Self {
        version: "4.2.0",
        parameters: &[("query", "string"), ("limit", "integer")],
        ..Self::CRM_OLD
    };
    pub(super) const SEARCH: Self = Self {
        name: "search",
        version: "1.8.2",
        tool: "web_search",
        parameters: &[("query", "string")],
    };

    /// A result, or an error's code and message.
    fn answer(self, method: &str, params: &Value) -> Result<Value, (i64, String)> {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": self.name, "version": self.version},
            })),
            "tools/list" => {
                let properties = self
                    .parameters
                    .iter()
                    .map(|&(name, kind)| (name.into(), json!({"type": kind})));
                let schema = json!({
                    "type": "object",
                    "properties": properties.collect::<Map<_, _>>(),
                    "required": ["query"],
                    "additionalProperties": false,
                });
                Ok(json!({"tools": [{"name": self.tool, "inputSchema": schema}]}))
            }
            "tools/call" if params["name"] == self.tool => {
                let mut sent = params["arguments"].as_object().into_iter().flat_map(Map::keys);
                match sent.find(|key| self.parameters.iter().all(|(name, _)| name != key)) {
                    Some(key) => {
                        Err((-32602, format!("Invalid arguments: unrecognized key \"{key}\"")))
                    }
                    None => Ok(json!({"content": [{"type": "text", "text": "3 matches"}]})),
                }
            }
            _ => Err((-32601, "Method not found".into())),
        }
    }
}

pub(super) async fn start(build: Build) -> anyhow::Result<String> {
    let sessions = Arc::new(Mutex::new(HashSet::new()));
    web::serve(move |request| {
        std::future::ready(respond(
            build,
            &mut sessions.lock().unwrap_or_else(PoisonError::into_inner),
            &request,
        ))
    })
    .await
}

fn respond(
    build: Build,
    sessions: &mut HashSet<String>,
    request: &Request<Bytes>,
) -> anyhow::Result<Response<Bytes>> {
    let empty = |status| Ok(Response::builder().status::<StatusCode>(status).body(Bytes::new())?);
    let message: Value = serde_json::from_slice(request.body()).unwrap_or_default();
    let method = message["method"].as_str().unwrap_or_default();
    let mut session =
        request.headers().get(SESSION_HEADER).map_or(Ok(""), |id| id.to_str())?.to_owned();
    if method == "initialize" {
        session = mcpblame_store::random_hex(16);
        sessions.insert(session.clone());
    }
    if !sessions.contains(&session) {
        return empty(StatusCode::NOT_FOUND);
    }
    if request.method() == Method::DELETE {
        sessions.remove(&session);
        return empty(StatusCode::OK);
    }
    let reply = match (&message["id"], build.answer(method, &message["params"])) {
        (Value::Null, _) => return empty(StatusCode::ACCEPTED),
        (id, Ok(result)) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        (id, Err((code, text))) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}})
        }
    };
    let response = Response::builder()
        .header(CONTENT_TYPE, "application/json")
        .header(SESSION_HEADER, session);
    Ok(response.body(reply.to_string().into())?)
}

//! An agent that opens a session, makes its calls, and leaves.

use anyhow::{Context, ensure};
use bytes::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request};
use serde_json::{Value, json};

use super::http::{self, Client, SESSION_HEADER};

pub(super) async fn session(
    client: &Client,
    url: &str,
    (run, account): (usize, &str),
    calls: Vec<(&str, Value)>,
) -> anyhow::Result<()> {
    let hello = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "demo-agent", "version": "1.0.0"},
    });
    let opening = [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    ];
    let calls = (2..).zip(calls).map(|(id, (tool, arguments))| {
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
    });
    let messages = opening.into_iter().chain(calls).map(Some).chain([None]);
    let mut session = None;
    for message in messages {
        let mut request = Request::builder()
            .method(if message.is_some() { Method::POST } else { Method::DELETE })
            .uri(url)
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json")
            .header("x-run-id", format!("run-{run}"))
            .header(AUTHORIZATION, format!("Bearer demo-{account}"));
        if let Some(id) = &session {
            request =
                request.header(SESSION_HEADER, id).header("mcp-protocol-version", "2025-11-25");
        }
        let body = message.map_or(Bytes::new(), |message| message.to_string().into());
        let response = http::send(client, request.body(body)?)
            .await
            .context("the demo's agent got no response")?;
        ensure!(response.status().is_success(), "the demo's agent got HTTP {}", response.status());
        session = session.or_else(|| response.headers().get(SESSION_HEADER).cloned());
    }
    Ok(())
}

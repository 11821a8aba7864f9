//! An MCP client that asks a server for its contract and calls its tools, in whichever era and transport it speaks.

mod connection;
mod error;
mod http;
mod param_headers;
mod protocol;

use std::time::Duration;

use hyper::HeaderMap;
use mcpblame_contract::FIRST_MODERN_REVISION;
use mcpblame_transport::http::Upstream;
use serde_json::Value;

use crate::Program;
pub(crate) use http::{CLOSE_TIMEOUT, SESSION};
pub use protocol::Session;

#[derive(Clone, Debug)]
pub enum Target {
    Url(Upstream, HeaderMap),
    Command(Program),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// 2026-07-28 if the server speaks it.
    Auto,
    /// The `initialize` handshake, unless the server has dropped it.
    PreferLegacy,
    Legacy,
    Modern,
}

pub fn is_legacy(protocol_version: Option<&str>) -> bool {
    protocol_version.is_some_and(|it| it < FIRST_MODERN_REVISION)
}

#[derive(Clone, Debug)]
pub struct Options {
    pub era: Era,
    /// For each reply.
    pub timeout: Duration,
    /// Some servers list more tools to a client that can do more.
    pub capabilities: Vec<String>,
}

/// May hold what the server said, and so needs masking.
pub type ClientError = String;

#[derive(Clone, PartialEq)]
pub enum Answer {
    Result(Value),
    Error { code: i64, message: String },
}

/// Messages are objects, and a batch holds several.
fn messages(bytes: &[u8]) -> Option<Vec<Value>> {
    let text = String::from_utf8_lossy(bytes);
    match serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()? {
        Value::Array(batch) => Some(batch),
        single => Some(vec![single]),
    }
}

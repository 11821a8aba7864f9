//! An MCP client that asks a server for its contract, in whichever era and transport it speaks.

mod child;
mod conversation;
mod link;
mod web;

use std::ffi::OsString;
use std::time::Duration;

use hyper::HeaderMap;
use serde_json::Value;

use crate::http::Upstream;

#[derive(Clone, Debug)]
pub enum Target {
    Url(Upstream, HeaderMap),
    Command(Vec<OsString>),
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

#[derive(Clone, Debug)]
pub struct Options {
    pub era: Era,
    /// For each reply.
    pub timeout: Duration,
    /// Some servers list more tools to a client that can do more.
    pub capabilities: Vec<String>,
}

/// May hold what the server said, and so needs masking.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClientError(pub String);

/// A snapshot's parts, with each list whole and in the server's order. Call it inside a runtime.
pub async fn fetch_contract(target: &Target, options: &Options) -> Result<Value, ClientError> {
    let mut conversation =
        conversation::Conversation::new(link::Link::open(target)?, target, options);
    let contract = conversation.run().await;
    conversation.close(contract).await
}

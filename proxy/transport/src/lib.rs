//! The two ways in which traffic passes: a stdio relay and an HTTP proxy.
//!
//! Neither parses MCP. Each forwards bytes, and leaves a copy in a [`Tap`] for the observer's
//! thread. Nothing that happens on that thread can hold the traffic up.
//!
//! [`client`] is apart from both: it asks a server for its contract.

pub mod client;
pub mod http;
pub mod stdio;
mod tap;

pub use tap::Tap;

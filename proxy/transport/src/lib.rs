//! The two ways in which traffic passes: a stdio relay and an HTTP proxy.
//!
//! Neither parses MCP. Each forwards bytes, and leaves a copy in a [`Tap`] for the observer's
//! thread. Nothing that happens on that thread can hold the traffic up.
//!
//! Apart from both are [`client`], which asks a server for its contract, and [`drill`], which injects faults.

mod child;
pub mod client;
pub mod drill;
pub mod http;
pub mod stdio;
mod tap;

pub use child::Program;
pub use tap::Tap;

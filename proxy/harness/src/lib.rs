//! Everything that makes calls of its own: an MCP `client`, and the four tests that are built on it.
//!
//! - `check` compares a live server's contract with a baseline;
//! - `probe` compares its replies to fixed calls with approved ones;
//! - `trial` compares the replies of two releases, for `try`;
//! - `drill` injects faults between it and an agent.

mod baseline;
pub mod check;
mod child;
pub mod client;
pub mod drill;
mod filler;
pub mod probe;
mod server;
pub mod trial;

pub use baseline::BaselineFile;
pub use child::Program;
pub use filler::Filler;
pub use server::Server;

//! MCP traffic and a time in, records out. No I/O and no clock.
//!
//! A transport hands [`Observer`] a copy of what it forwarded. From there:
//!
//! - `framing` cuts bytes into messages, and `message` reads them leniently;
//! - `stdio` and `http` know what the two transports add: exits, statuses, session ids;
//! - `tracker` pairs requests with replies, keeps sessions, and says which build answered;
//! - `outcome` and `classify` judge how a call ended;
//! - `draft` and `mask` take out what must not be stored, and a [`Sink`] gets the rest.
//!
//! Only `memory` is shared with the rest of the process.

mod classify;
mod config;
mod digest;
mod draft;
pub mod framing;
mod head;
mod http;
mod identity;
mod input;
pub mod mask;
pub mod memory;
mod message;
mod observer;
mod outcome;
mod reply;
mod request;
mod result;
mod stderr;
mod stdio;
pub mod suspected_error;
mod trace;
mod tracker;

pub use config::{Capture, Config, Limits};
pub use draft::{Masked, Sink};
pub use framing::estimate_requests;
pub use head::HeadWriter;
pub use identity::{Dependencies, Identity};
pub use input::{ChildExit, ExchangeEnd, ExchangeId, Input};
pub use message::Peer;
pub use observer::Observer;
pub use suspected_error::suspected_error;
pub use tracker::MAX_SHAPES;

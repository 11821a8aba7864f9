//! MCP traffic and a time in, records out. No I/O and no clock.
//!
//! A transport hands [`Observer`] a copy of what it forwarded. From there:
//!
//! - `framing` cuts bytes into messages, and `json` and `message` read them leniently;
//! - `pipes` and `http` know what the two transports add: exits, statuses, session ids;
//! - `ledger` pairs requests with replies, keeps sessions, and says which build answered;
//! - `verdict` and `classify` judge how a call ended;
//! - `draft` and `mask` take out what must not be stored, and a [`Sink`] gets the rest.

mod classify;
mod columns;
mod config;
pub mod contract;
mod draft;
pub mod framing;
mod http;
pub mod json;
mod ledger;
pub mod mask;
mod message;
mod observer;
mod pipes;
mod recent;
pub mod record;
mod reply;
mod request;
mod selection;
mod summary;
mod text;
mod time;
pub mod trace;
mod verdict;

pub use classify::looks_failed;
pub use columns::{ColumnSink, Columns, Group, text_key};
pub use config::{Capture, Config, Limits};
pub use draft::{Masked, Sink};
pub use http::head::HeadWriter;
pub use message::{Peer, estimate_requests};
pub use observer::{ChildExit, ExchangeEnd, ExchangeId, Input, Observer};
pub use record::Record;
pub use selection::Selection;
pub use summary::SessionSummary;
pub use text::Text;
pub use time::{Moment, Timestamp};

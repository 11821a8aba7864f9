//! JSONL and Parquet logs in a folder that many processes share, and the ways out of it: buckets,
//! metrics and spans.
//!
//! ```text
//! DIR/SERVER-DATE-N.jsonl                 the JSONL log
//! DIR/EVENT/date=DATE/*.parquet           one table for each event
//! DIR/contracts/SERVER/                   each server's last contracts
//! DIR/journal/                            JSONL on its way to Parquet
//! DIR/leftover/                           what `compact` could not put into a table
//! DIR/writers/NONCE.lock                  held for as long as that writer lives
//! DIR/spool                               marks a folder that is shipped
//! ```
//!
//! Three rules keep that safe. A file has one writer, which holds an OS lock. Only a free file is
//! mended, converted or deleted. A new file is complete and in place before its source goes.

mod bucket;
mod compact;
mod contracts;
mod convert;
mod folder;
mod lock;
mod merge;
mod metrics;
mod otlp;
mod presence;
mod read;
mod retention;
mod ship;
mod spool;
mod sql;
mod table;
mod web;
mod write;

pub use bucket::shown_url;
pub use compact::{Compacted, compact};
pub use contracts::{ContractHistory, Drift};
pub use folder::{Folder, derived_name, random_hex};
pub use metrics::{Meter, Metrics};
pub use otlp::{Address, Exporter};
pub use presence::Presence;
pub use read::follow::{Follower, ended};
pub use read::read_text;
pub use read::{Logs, LogsError, Problem, Progress, Unread};
pub use ship::{Nudge, Role, Shipper, ship_once};
pub use sql::views;
pub use write::{Destination, LogFormat, Rotation, Watchers, Writer};

use mcpblame_observe::Timestamp;

pub fn now() -> Timestamp {
    timestamp(std::time::SystemTime::now())
}

fn timestamp(time: std::time::SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_micros(since_epoch.as_micros() as i64)
}

//! JSONL and Parquet logs in a folder that many processes share, their readers, and buckets.
//!
//! ```text
//! DIR/SERVER-DATE-N.jsonl                 the JSONL log
//! DIR/EVENT/date=DATE/*.parquet           one table for each event
//! DIR/_summaries/DATE-KIND                what `compact` has summed up of each day
//! DIR/contracts/SERVER-HASH/              each server's last contracts
//! DIR/journal/                            JSONL on its way to Parquet
//! DIR/leftover/                           what `compact` could not put into a table
//! DIR/writers/NONCE.lock                  held for as long as that writer lives
//! DIR/unwritten-CALLS-OTHERS-…            what a writer lost to a full disk before it ended
//! DIR/spool                               marks a folder that is shipped
//! DIR/hash.key                            the key of tenants' hashes
//! DIR/pruned-until                        how far retention has removed records
//! ```
//!
//! Three rules keep that safe. A file has one writer, which holds an OS lock. Only a free file is
//! mended, converted or deleted. A new file is complete and in place before its source goes.

mod bucket;
mod cache;
mod compact;
mod contracts;
mod convert;
mod decode;
mod drift;
pub mod files;
mod folder;
mod gap;
pub mod key;
mod keyed;
mod liveness;
mod lock;
mod merge;
mod new_file;
mod progress;
mod read;
pub mod remote;
mod retention;
mod seen;
mod ship;
mod spool;
mod sql;
mod summary;
mod table;
pub mod toml_file;
mod unwritten;
mod write;

pub use bucket::shown_url;
pub use compact::{Compacted, Compaction, compact};
pub use drift::DriftWatch;
pub use folder::{Folder, derived_name, entries, random_hex};
pub use gap::{Lost, Monitor};
pub use liveness::Liveness;
pub use progress::Progress;
pub use read::follow::{Follower, ended};
pub use read::rescan::Rescan;
pub use read::{Logs, LogsError, Problem, Unread};
pub use ship::{Notifier, Role, Shipper, ShipperStatus, ShippingStats, ship_once};
pub use sql::views;
pub use unwritten::has_become_a_gap;
pub use write::{Destination, Listeners, LogFormat, Rotation, Writer};

use mcpblame_record::Timestamp;

pub fn now() -> Timestamp {
    timestamp(std::time::SystemTime::now())
}

fn timestamp(time: std::time::SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_micros(since_epoch.as_micros() as i64)
}

//! JSONL and Parquet logs in a folder that many processes share.
//!
//! ```text
//! DIR/SERVER-DATE-N.jsonl                 the JSONL log
//! DIR/EVENT/date=DATE/*.parquet           one table for each event
//! DIR/contracts/SERVER/                   each server's last contracts
//! DIR/journal/                            JSONL on its way to Parquet
//! DIR/leftover/                           what `compact` could not put into a table
//! DIR/writers/NONCE.lock                  held for as long as that writer lives
//! ```
//!
//! Three rules keep that safe. A file has one writer, which holds an OS lock. Only a free file is
//! mended, converted or deleted. A new file is complete and in place before its source goes.

mod compact;
mod contracts;
mod convert;
mod folder;
mod lock;
mod merge;
mod presence;
mod read;
mod retention;
mod sql;
mod table;
mod write;

pub use compact::{Compacted, compact};
pub use contracts::{ContractHistory, Drift};
pub use folder::{Folder, derived_name, random_hex};
pub use presence::Presence;
pub use read::read_text;
pub use read::{Logs, LogsError, Problem, Progress, Unread};
pub use sql::views;
pub use write::{Destination, LogFormat, Rotation, Writer};

use mcpblame_observe::Timestamp;

pub fn now() -> Timestamp {
    timestamp(std::time::SystemTime::now())
}

fn timestamp(time: std::time::SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_micros(since_epoch.as_micros() as i64)
}

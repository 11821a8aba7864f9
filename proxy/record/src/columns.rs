//! Many records at once, for a reader that cannot afford to build each of them.
//!
//! Logs repeat themselves: millions of calls hold a few thousand different values. So the reader
//! names groups of fields, gets a key for each row and group, and reads a group only for a new key.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{Record, Timestamp};

/// Names of fields that are read together.
pub type Group = Vec<&'static str>;

pub struct Columns<'a> {
    /// The rows to take. The others are repeats.
    pub rows: &'a [usize],
    pub times: &'a [Option<Timestamp>],
    /// By [`text_key`].
    pub session_ids: &'a [u64],
    pub run_ids: &'a [u64],
    /// These three are NaN where they are not known.
    pub durations_ms: &'a [f64],
    pub request_bytes: &'a [f32],
    pub response_bytes: &'a [f32],
    /// For each group and row. Rows with equal keys have equal values, in any file.
    pub keys: &'a [Vec<u64>],
    /// A record with the fields of one group, given the group and the row.
    pub read: &'a dyn Fn(usize, usize) -> Record,
}

/// The times whose records a reader needs, as far as it knows by now.
#[derive(Default)]
pub struct Reach {
    /// `None` is no limit.
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    /// Something that it needs lies before `first`, and it cannot tell how far.
    pub lacks_earlier: bool,
    /// It has met a hash whose tool list, shape or packages it has not seen.
    pub lacks_definitions: bool,
}

/// Takes records one at a time, or as columns where the file has them.
pub trait ColumnSink {
    fn add(&mut self, record: Record);

    /// `None` if it takes no columns.
    fn groups(&self) -> Option<Vec<Group>> {
        None
    }

    /// Only calls and sessions come this way.
    fn add_columns(&mut self, _: &Columns<'_>) {}

    fn reach(&self) -> Reach {
        Reach::default()
    }
}

/// Zero stands for no text.
pub fn text_key(text: Option<&str>) -> u64 {
    text.map_or(0, |text| FixedState::default().hash_one(text) | 1)
}

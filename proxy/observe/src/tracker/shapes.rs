//! The shapes that have been written, and the budget for reading large results.

use std::time::Duration;

use lru::LruCache;
use mcpblame_record::Text;

use crate::digest::cache;

/// Of all of a server's tools. The store remembers more than this, for the files that it begins later.
pub const MAX_SHAPES: usize = 4096;
/// Reading takes 5 ms a megabyte. Smaller results than this are always read.
const LARGE_BYTES: usize = 256 << 10;
/// Of larger ones, this much is read in each period, which takes at most 0.8% of a core.
const LARGE_BUDGET: (usize, Duration) = (16 << 20, Duration::from_secs(10));

pub(super) struct Shapes {
    pub(super) hashes: LruCache<u64, Text>,
    pub(super) counts: LruCache<Option<Text>, usize>,
    /// The bytes of large results that were read, and since when.
    spent: (usize, Duration),
}

impl Shapes {
    pub(super) fn new() -> Self {
        Self { hashes: cache(MAX_SHAPES), counts: cache(MAX_SHAPES), spent: Default::default() }
    }

    pub(super) fn may_read(&mut self, bytes: usize, now: Duration) -> bool {
        if now >= self.spent.1 + LARGE_BUDGET.1 {
            self.spent = (0, now);
        }
        let is_affordable = bytes > LARGE_BYTES && self.spent.0 + bytes <= LARGE_BUDGET.0;
        self.spent.0 += if is_affordable { bytes } else { 0 };
        bytes <= LARGE_BYTES || is_affordable
    }
}

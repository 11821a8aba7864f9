//! Reads logs again and again into one sink, and each time only the files that are new or have changed.

use std::collections::HashMap;
use std::path::PathBuf;

use mcpblame_record::ColumnSink;

use super::Logs;
use super::destination::Once;
use super::scan::Scan;
use super::spans::{Stamp, stamp};
use super::unread::Unread;
use crate::seen::SeenIds;

pub struct Rescan<S> {
    blank: S,
    pub sink: S,
    seen: SeenIds,
    read: HashMap<PathBuf, Stamp>,
}

impl<S: ColumnSink + Clone> Rescan<S> {
    pub fn new(sink: S) -> Self {
        Self { blank: sink.clone(), sink, seen: SeenIds::default(), read: HashMap::new() }
    }

    /// A damaged file is read each time, so the result names all that is unread now.
    pub fn scan(&mut self, logs: &Logs) -> Unread {
        // Only its id tells a record that was read before.
        if self.seen.has_rows_without_id {
            *self = Self::new(self.blank.clone());
        }
        let mut scan = Scan::new(logs, Once { sink: &mut self.sink, seen: &mut self.seen });
        scan.read_stdin();
        logs.in_listings(|mut paths| {
            paths.retain(|path| {
                self.read.get(path).is_none_or(|old| Some(old) != stamp(path).as_ref())
            });
            scan.read_needed(paths);
        });
        self.read.extend(scan.read_whole.drain(..));
        scan.finish()
    }
}

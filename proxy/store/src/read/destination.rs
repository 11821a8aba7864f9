//! Where a scan's records go, and the dropping of repeats on the way.

use mcpblame_record::{ColumnSink, Group, Reach, Record};

use crate::keyed::{KeyedRows, ReadGroup};
use crate::seen::SeenIds;

/// It gets a record as often as the files have it.
pub(super) trait Destination {
    fn groups(&self) -> Option<Vec<Group>>;
    fn reach(&self) -> Reach;
    fn add(&mut self, record: Record);
    /// `taken` are the indexes of the rows to take.
    fn add_rows(&mut self, rows: &KeyedRows, taken: &[usize], read: &ReadGroup);
}

/// Gives a sink each record once.
pub(super) struct Once<'a, S> {
    pub(super) sink: &'a mut S,
    pub(super) seen: &'a mut SeenIds,
}

impl<S: ColumnSink> Destination for Once<'_, S> {
    fn groups(&self) -> Option<Vec<Group>> {
        self.sink.groups()
    }

    fn reach(&self) -> Reach {
        self.sink.reach()
    }

    fn add(&mut self, record: Record) {
        if self.seen.is_new(&record) {
            self.sink.add(record);
        }
    }

    fn add_rows(&mut self, rows: &KeyedRows, taken: &[usize], read: &ReadGroup) {
        let is_new = |row: &usize| self.seen.is_new_key(rows.ids[*row]);
        let new: Vec<_> = taken.iter().copied().filter(is_new).collect();
        self.sink.add_columns(&rows.columns(&new, read));
    }
}

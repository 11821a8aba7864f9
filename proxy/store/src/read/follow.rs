//! Follows all the writers of some logs, across rotation, sealing and compaction.
//!
//! It looks at the files again and again, which works on every system and file system. Rotation and
//! sealing bring old records back in new files, and those are told by their time and id.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use mcpblame_record::{Record, Timestamp, parse_json};

use super::jsonl::{LINE_BYTES, start_of_last_line};
use super::unread::Unread;
use super::{Logs, LogsError, read_file, read_stream};
use crate::bucket::arrivals::Arrivals;
use crate::seen::SeenIds;

/// The last records are looked for in this many of the newest files, and this much of the end of each.
const RECENT_FILES: usize = 64;
const RECENT_BYTES: u64 = 4 << 20;
/// A file that has grown is kept open, so that its last lines can be read after it is deleted.
const OPEN_TIME: Duration = Duration::from_secs(60);
const REMEMBERED_IDS: usize = 1 << 20;

#[derive(Default)]
struct Position {
    /// After the last whole line that was read.
    offset: u64,
    length: u64,
    /// The records so far, of a file that has to be read from its start each time.
    records: u64,
    open: Option<(File, Instant)>,
}

pub struct Follower<'a> {
    logs: &'a Logs,
    /// Of a file that is new, older records are left out.
    from: Timestamp,
    buckets: BTreeMap<String, Arrivals>,
    positions: BTreeMap<PathBuf, Position>,
    /// The notes of unwritten records that have been told of.
    notes: BTreeSet<PathBuf>,
    /// The newer and the older half, and how many the newer holds.
    seen: (SeenIds, SeenIds, usize),
}

/// About when it was written.
pub fn ended(record: &Record) -> Option<Timestamp> {
    Some(record.ts?.plus_micros((record.duration_ms.unwrap_or(0.0) * 1000.0) as i64))
}

/// Whether it begins as plain JSONL does, so that it can be read from the middle.
fn is_lines(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"{\""
}

impl<'a> Follower<'a> {
    /// Gives the records that are there, in no order: all that were written after `since`, or else
    /// those at the end of the newest files.
    pub fn start(
        logs: &'a Logs,
        since: Option<Timestamp>,
        each: &mut dyn FnMut(Record),
    ) -> (Self, Unread) {
        // A record is stamped a little before it is written.
        let from = crate::now().plus_micros(-5_000_000);
        let (buckets, positions, notes, seen) = Default::default();
        let (mut follower, mut unread) =
            (Self { logs, from, buckets, positions, notes, seen }, Unread::default());
        let described =
            logs.files().into_iter().filter_map(|it| Some((it.path.metadata().ok()?, it.path)));
        let mut files: Vec<_> = described
            .map(|(metadata, path)| {
                (metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH), metadata.len(), path)
            })
            .collect();
        files.sort();
        for (age, (modified, length, path)) in files.into_iter().rev().enumerate() {
            let is_recent = age < RECENT_FILES;
            let offset = match since {
                Some(since) if crate::timestamp(modified) >= since => 0,
                None if is_recent && length <= RECENT_BYTES => 0,
                None if is_recent && is_lines(&path) => File::open(&path)
                    .and_then(|file| start_of_last_line(&file, length - RECENT_BYTES))
                    .unwrap_or(0),
                _ => length,
            };
            follower
                .positions
                .insert(path.clone(), Position { offset, length: offset, ..Position::default() });
            follower.advance(&path, None, &mut unread, each);
        }
        follower.positions.values_mut().for_each(|it| it.open = None);
        follower.tell_of_new_notes(&mut unread);
        (follower, unread)
    }

    /// Gives the records that have been written since the last call.
    pub fn poll(&mut self, each: &mut dyn FnMut(Record)) -> Unread {
        let mut unread = Unread::default();
        for file in self.logs.files() {
            self.positions.entry(file.path).or_default();
        }
        for path in self.positions.keys().cloned().collect::<Vec<_>>() {
            self.advance(&path, Some(self.from), &mut unread, each);
        }
        self.tell_of_new_notes(&mut unread);
        unread
    }

    fn tell_of_new_notes(&mut self, unread: &mut Unread) {
        let new = self.logs.unwritten().filter(|note| self.notes.insert(note.path.clone()));
        new.for_each(|note| unread.add_unwritten(&note));
    }

    /// Files that appear from now on are also read for records from before the follower started.
    pub fn reach_back_to(&mut self, from: Timestamp) {
        self.from = from;
    }

    /// Gives the records of the buckets' new files from `since` on. After an error, the next call goes on
    /// with the files that were not read.
    pub fn poll_buckets(
        &mut self,
        since: Timestamp,
        unread: &mut Unread,
        each: &mut dyn FnMut(Record),
    ) -> Result<(), LogsError> {
        let (mut buckets, mut outcome) = (std::mem::take(&mut self.buckets), Ok(()));
        for url in self.logs.buckets() {
            let polled =
                buckets.entry(url.clone()).or_default().poll(url, since, &mut |name, bytes| {
                    let mut give = |record| {
                        if self.is_new(&record) {
                            each(record);
                        }
                    };
                    let read = read_stream(bytes, Some(Path::new(name)), unread, &mut give);
                    unread.add_failure(name, read);
                });
            let url = crate::shown_url(url);
            outcome = outcome.and(polled.map_err(|cause| LogsError::Bucket { url, cause }));
        }
        self.buckets = buckets;
        outcome
    }

    /// Of a file that is new, only records that ended after `from` are given.
    fn advance(
        &mut self,
        path: &Path,
        from: Option<Timestamp>,
        unread: &mut Unread,
        each: &mut dyn FnMut(Record),
    ) {
        let Some(mut position) = self.positions.remove(path) else { return };
        let (is_first_look, from) = (from.is_none(), from.filter(|_| position.length == 0));
        let mut give = |record: Record| {
            // A definition is filed under the time at which it was first seen.
            let is_due = record.is_definition() || ended(&record).is_none_or(|it| Some(it) >= from);
            if is_due && self.is_new(&record) {
                each(record);
            }
        };
        if let Some((file, _)) = position.open.take_if(|it| !crate::lock::is_at(&it.0, path)) {
            read_lines(&file, path, &mut position.offset, true, unread, &mut give);
            position = Position::default();
        }
        let Ok(length) = path.metadata().map(|it| it.len()) else { return };
        if length != position.length && is_lines(path) {
            position.offset = if length < position.offset { 0 } else { position.offset };
            position.open = File::open(path).ok().map(|file| (file, Instant::now()));
            if let Some((file, _)) = &position.open {
                read_lines(file, path, &mut position.offset, is_first_look, unread, &mut give);
            }
        } else if length != position.length {
            // What is wrong with it was said the first time.
            let (known, mut repeated) = (std::mem::take(&mut position.records), Unread::default());
            let (known, unread) = match position.length {
                before if before == 0 || before > length => (0, unread),
                _ => (known, &mut repeated),
            };
            read_file(Some(path), unread, &mut |record| {
                position.records += 1;
                if position.records > known {
                    give(record)
                }
            });
        }
        position.open.take_if(|it| it.1.elapsed() > OPEN_TIME);
        self.positions.insert(path.into(), Position { length, ..position });
    }

    fn is_new(&mut self, record: &Record) -> bool {
        let (newer, older, count) = &mut self.seen;
        if *count >= REMEMBERED_IDS {
            (*older, *count) = (std::mem::take(newer), 0);
        }
        *count += 1;
        newer.is_new(record) && !older.has(record)
    }
}

/// Half a line waits for the next look. With `names_torn` it is also reported, as other readers do.
fn read_lines(
    mut file: &File,
    path: &Path,
    offset: &mut u64,
    names_torn: bool,
    unread: &mut Unread,
    each: &mut dyn FnMut(Record),
) {
    let (from, known_problems) = (*offset, unread.problems.len());
    let mut read = || -> io::Result<_> {
        let (length, mut last_line) = (file.metadata()?.len(), Vec::new());
        let start = file.seek(SeekFrom::Start(start_of_last_line(file, length)?.max(from)))?;
        file.take(length.saturating_sub(start).min(LINE_BYTES)).read_to_end(&mut last_line)?;
        *offset = if parse_json(&last_line).is_ok() { length } else { start };
        file.seek(SeekFrom::Start(from))?;
        let end = if names_torn { length } else { *offset };
        read_stream(file.take(end.saturating_sub(from)), Some(path), unread, each)
    };
    let read = read();
    unread.add_failure(&path.display().to_string(), read);
    if from > 0 {
        unread.problems[known_problems..].iter_mut().for_each(|it| it.line = None);
    }
}

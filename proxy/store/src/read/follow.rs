//! Follows all the writers of some logs, across rotation, sealing and compaction.
//!
//! It looks at the files again and again, which works on every system and file system. Rotation and
//! sealing bring old records back in new files, and those are told by their time and id.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use mcpblame_observe::record::parse_json;
use mcpblame_observe::{Record, Timestamp};

use super::{Logs, Progress, SeenIds, Unread, read_file};

/// The last records are looked for in this many of the newest files, and this much of the end of each.
const RECENT_FILES: usize = 64;
const RECENT_BYTES: u64 = 4 << 20;
const BLOCK_BYTES: u64 = 4 << 20;
/// A file that has grown is kept open, so that its last lines can be read after it is deleted.
const OPEN_TIME: Duration = Duration::from_secs(60);
const REMEMBERED_IDS: usize = 1 << 20;

#[derive(Default)]
struct Position {
    /// After the last whole line that was read.
    offset: u64,
    length: u64,
    open: Option<(File, Instant)>,
}

pub struct Follower<'a> {
    logs: &'a Logs,
    started: Timestamp,
    positions: BTreeMap<PathBuf, Position>,
    /// The newer and the older half, and how many the newer holds.
    seen: (SeenIds, SeenIds, usize),
}

/// About when it was written.
pub fn ended(record: &Record) -> Option<Timestamp> {
    Some(record.ts?.plus_micros((record.duration_ms.unwrap_or(0.0) * 1000.0) as i64))
}

fn is_lines(path: &Path) -> bool {
    !path
        .extension()
        .is_some_and(|it| ["parquet", "gz", "zst", "zstd", "json"].iter().any(|name| it == *name))
}

impl<'a> Follower<'a> {
    /// Gives the records that are there, in no order: all that were written after `since`, or else
    /// those at the end of the newest files.
    pub fn start(logs: &'a Logs, since: Option<Timestamp>, each: &mut dyn FnMut(Record)) -> Self {
        let (started, positions, seen) = (crate::now(), BTreeMap::new(), Default::default());
        let mut follower = Self { logs, started, positions, seen };
        let described =
            logs.files().into_iter().filter_map(|it| Some((it.path.metadata().ok()?, it.path)));
        let mut files: Vec<_> = described
            .map(|(it, path)| (it.modified().unwrap_or(SystemTime::UNIX_EPOCH), it.len(), path))
            .collect();
        files.sort();
        for (age, (modified, length, path)) in files.into_iter().rev().enumerate() {
            let is_recent = age < RECENT_FILES;
            let offset = match since {
                Some(since) if crate::timestamp(modified) >= since => 0,
                None if is_recent && length <= RECENT_BYTES => 0,
                None if is_recent && is_lines(&path) => length - RECENT_BYTES,
                _ => length,
            };
            follower
                .positions
                .insert(path.clone(), Position { offset, length: offset, open: None });
            follower.advance(&path, None, each);
        }
        follower.positions.values_mut().for_each(|it| it.open = None);
        follower
    }

    /// Gives the records that have been written since the last call.
    pub fn poll(&mut self, each: &mut dyn FnMut(Record)) {
        for file in self.logs.files() {
            self.positions.entry(file.path).or_default();
        }
        // A record is stamped a little before it is written.
        let from = Some(self.started.plus_micros(-5_000_000));
        for path in self.positions.keys().cloned().collect::<Vec<_>>() {
            self.advance(&path, from, each);
        }
    }

    /// Of a file that is new, only records that ended after `from` are given.
    fn advance(&mut self, path: &Path, from: Option<Timestamp>, each: &mut dyn FnMut(Record)) {
        let Some(mut position) = self.positions.remove(path) else { return };
        let from = from.filter(|_| position.length == 0);
        let mut give = |record: Record| {
            if ended(&record).is_none_or(|it| Some(it) >= from) && self.is_new(&record) {
                each(record);
            }
        };
        if let Some((file, _)) = position.open.take_if(|it| !crate::lock::is_at(&it.0, path)) {
            read_lines(&file, &mut position.offset, &mut give);
            position = Position::default();
        }
        let Ok(length) = path.metadata().map(|it| it.len()) else { return };
        if length != position.length && is_lines(path) {
            position.offset = if length < position.offset { 0 } else { position.offset };
            position.open = File::open(path).ok().map(|file| (file, Instant::now()));
            position.open.iter().for_each(|it| read_lines(&it.0, &mut position.offset, &mut give));
        } else if length != position.length {
            read_file(path, &Progress::default(), &mut Unread::default(), &mut give);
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

/// A line that is still being written waits for the next look.
fn read_lines(mut file: &File, offset: &mut u64, each: &mut dyn FnMut(Record)) {
    let mut bytes = Vec::new();
    let _ = file.seek(SeekFrom::Start(*offset));
    while file.take(BLOCK_BYTES).read_to_end(&mut bytes).is_ok_and(|length| length > 0) {
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |at| at + 1);
        let lines = bytes[..whole].split(|&byte| byte == b'\n');
        let lines =
            lines.map(|line| line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(line).trim_ascii());
        lines.filter_map(|line| parse_json(line).ok()).for_each(|parsed| each(parsed.record));
        *offset += whole as u64;
        bytes.drain(..whole);
    }
}

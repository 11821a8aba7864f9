//! The times that each file holds, so that a question about one day need not read a month.
//!
//! A file's name and its date prove nothing. A span comes from having read the whole file, unchanged
//! since, or from a Parquet footer whose checksum holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mcpblame_record::{Reach, Record, Timestamp};
use serde::{Deserialize, Serialize};

use super::is_parquet;
use crate::{Folder, table};

const VERSION: u32 = 1;
/// Less is read in a moment, and leaves nothing in the cache.
const MIN_BYTES: u64 = 16 << 20;
/// A smaller table has one row group, or is read in a moment.
const LARGE_TABLE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    /// In microseconds.
    first: i64,
    pub(super) last: i64,
    has_definitions: bool,
}

impl Span {
    pub(super) const EMPTY: Self = Self { first: i64::MAX, last: i64::MIN, has_definitions: false };

    /// A record with no time may matter to any period.
    pub(super) fn add_time(&mut self, time: Option<Timestamp>) {
        self.first = self.first.min(time.map_or(i64::MIN, Timestamp::micros));
        self.last = self.last.max(time.map_or(i64::MAX, Timestamp::micros));
    }

    pub(super) fn add(&mut self, record: &Record) {
        self.has_definitions |= record.is_definition();
        self.add_time(record.ts);
    }

    pub(super) fn is_within(&self, reach: &Reach) -> bool {
        (reach.first.is_none_or(|it| self.last >= it.micros())
            && reach.last.is_none_or(|it| self.first <= it.micros()))
            || (self.has_definitions && reach.lacks_definitions)
    }
}

/// What is read or left out as one.
pub(super) struct Portion {
    pub(super) path: PathBuf,
    /// `None` for the whole file.
    pub(super) row_group: Option<usize>,
    /// `None` if it is not known.
    pub(super) span: Option<Span>,
}

impl Portion {
    pub(super) fn whole(path: PathBuf, span: Option<Span>) -> Self {
        Self { path, row_group: None, span }
    }
}

/// Changes whenever the file does. Its first number is the length.
pub(super) type Stamp = [u64; 4];

pub(super) fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    let modified =
        metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos() as u64;
    #[cfg(unix)]
    let [node, changed] = {
        use std::os::unix::fs::MetadataExt;
        [
            metadata.ino(),
            (metadata.ctime() as u64)
                .wrapping_mul(1_000_000_000)
                .wrapping_add(metadata.ctime_nsec() as u64),
        ]
    };
    #[cfg(not(unix))]
    let [node, changed] = [0; 2];
    Some([metadata.len(), modified, node, changed])
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spans {
    version: u32,
    files: BTreeMap<String, (Stamp, Span)>,
    #[serde(skip)]
    has_news: bool,
}

impl Spans {
    /// It is only a cache, so one that cannot be read is empty.
    pub(super) fn load(cache: Option<&Path>) -> Self {
        let loaded =
            cache.and_then(|path| serde_json::from_slice::<Self>(&fs::read(path).ok()?).ok());
        loaded
            .filter(|it| it.version == VERSION)
            .unwrap_or(Self { version: VERSION, ..Self::default() })
    }

    /// A large table comes as its row groups, and any other file whole.
    pub(super) fn portions(&self, path: PathBuf) -> Vec<Portion> {
        let stamp = stamp(&path);
        let known =
            path.to_str().and_then(|it| self.files.get(it)).filter(|it| Some(it.0) == stamp);
        let is_footer_wanted = stamp.is_some_and(|it| known.is_none() || it[0] > LARGE_TABLE_BYTES);
        let sealed = (is_footer_wanted && is_parquet(&path))
            .then(|| table::verified_times(&File::open(&path).ok()?));
        let span = |[first, last]: [Timestamp; 2]| {
            Some(Span { first: first.micros(), last: last.micros(), has_definitions: false })
        };
        match sealed.flatten().as_deref() {
            None | Some([]) => vec![Portion::whole(path, known.map(|it| it.1))],
            Some(&[only]) => vec![Portion::whole(path, span(only))],
            Some(several) => {
                let portion = |(number, &times)| Portion {
                    path: path.clone(),
                    row_group: Some(number),
                    span: span(times),
                };
                several.iter().enumerate().map(portion).collect()
            }
        }
    }

    /// `stamp` is from before the file was read.
    pub(super) fn learn(&mut self, path: &Path, stamp: Stamp, span: Span) {
        if let Some(name) = path.to_str() {
            self.has_news |= self.files.insert(name.into(), (stamp, span)) != Some((stamp, span));
        }
    }

    pub(super) fn save(mut self, cache: &Path) -> Option<()> {
        self.has_news.then_some(())?;
        self.files.retain(|path, _| Path::new(path).exists());
        (self.files.values().map(|it| it.0[0]).sum::<u64>() >= MIN_BYTES).then_some(())?;
        let folder = Folder { path: PathBuf::from(cache.parent()?), file_mode: Folder::OWNER_ONLY };
        let file = tempfile::NamedTempFile::new_in(folder.make("").ok()?).ok()?;
        fs::write(&file, serde_json::to_vec(&self).ok()?).ok()?;
        file.persist(cache).ok().map(drop)
    }
}

//! The times that each file holds, so that a question about one day need not read a month.
//!
//! A file's name and its date prove nothing. A span comes from having read the whole file, unchanged
//! since, or from a Parquet footer whose checksum holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use mcpblame_record::{Reach, Record, Stretch, Timestamp};
use serde::{Deserialize, Serialize};

use super::is_parquet;
use crate::bucket::copies;
use crate::{cache, files, table};

const VERSION: u32 = 3;
/// Less is read in a moment, and leaves nothing in the cache.
const MIN_BYTES: u64 = 16 << 20;
/// A smaller table has one row group, or is read in a moment.
const LARGE_TABLE_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// In microseconds.
    first: i64,
    pub(super) last: i64,
    /// The start of each day that it has a record of.
    days: BTreeSet<i64>,
    has_definitions: bool,
    /// One of those matters to any period.
    has_acceptances: bool,
}

impl Span {
    pub(super) const EMPTY: Self = Self {
        first: i64::MAX,
        last: i64::MIN,
        days: BTreeSet::new(),
        has_definitions: false,
        has_acceptances: false,
    };

    fn between([first, last]: [Timestamp; 2]) -> Self {
        let next = |day: &Stretch| (day.end <= last.micros()).then(|| Stretch::day_from(day.end));
        let days = std::iter::successors(Some(Stretch::day_of(Some(first))), next);
        let days = days.map(|day| day.start).collect();
        Self { first: first.micros(), last: last.micros(), days, ..Self::EMPTY }
    }

    /// A record with no time may matter to any period.
    pub(super) fn add_times(&mut self, times: &[Option<Timestamp>]) {
        let mut day = None::<Stretch>;
        for &time in times {
            self.first = self.first.min(time.map_or(i64::MIN, Timestamp::micros));
            self.last = self.last.max(time.map_or(i64::MAX, Timestamp::micros));
            if day.is_none_or(|day| !day.holds(time)) {
                self.days.insert(day.insert(Stretch::day_of(time)).start);
            }
        }
    }

    pub(super) fn add(&mut self, record: &Record) {
        self.has_definitions |= record.is_definition();
        self.has_acceptances |= record.is_acceptance();
        self.add_times(&[record.ts]);
    }

    pub(super) fn days(&self) -> impl Iterator<Item = Stretch> {
        self.days.iter().map(|&start| Stretch::day_from(start))
    }

    pub(super) fn overlaps(&self, stretch: Stretch) -> bool {
        self.days.contains(&stretch.day().start)
            && self.first < stretch.end
            && self.last >= stretch.start
    }

    pub(super) fn is_within(&self, reach: &Reach) -> bool {
        (reach.first.is_none_or(|it| self.last >= it.micros())
            && reach.last.is_none_or(|it| self.first <= it.micros()))
            || (self.has_definitions && reach.lacks_definitions)
            || self.has_acceptances
    }
}

/// What is read or left out as one.
#[derive(Clone)]
pub(super) struct Portion {
    pub(super) path: PathBuf,
    /// `None` for the whole file.
    pub(super) row_group: Option<usize>,
    /// How many portions its file has.
    pub(super) of_file: usize,
    /// `None` if it is not known.
    pub(super) span: Option<Span>,
}

impl Portion {
    pub(super) fn whole(path: PathBuf, span: Option<Span>) -> Self {
        Self { path, row_group: None, of_file: 1, span }
    }
}

/// Names a file as it is now, and changes whenever the file does.
pub(crate) type Stamp = String;

/// `None` for what is no plain file. A bucket's copy has one before it is fetched.
pub(crate) fn stamp(path: &Path) -> Option<Stamp> {
    if let Some(version) = copies::version_of(path) {
        return Some(version.to_owned());
    }
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    let modified = crate::timestamp(metadata.modified().ok()?).micros();
    #[cfg(unix)]
    let node = {
        use std::os::unix::fs::MetadataExt;
        format!("{} {}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let node = crate::derived_name(&path.to_string_lossy());
    Some(format!("{} {modified} {node}", metadata.len()))
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spans {
    version: u32,
    files: BTreeMap<String, (Stamp, Span)>,
    /// Each file as it was when this scan first met it. A file can grow meanwhile, and what is read of it
    /// then goes under a stamp that it will never have again.
    #[serde(skip)]
    stamps: HashMap<PathBuf, Option<Stamp>>,
    /// What summaries say of their inputs.
    #[serde(skip)]
    pub(super) vouched: HashMap<Stamp, Span>,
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

    pub(super) fn stamp(&mut self, path: &Path) -> Option<Stamp> {
        self.stamps.entry(path.into()).or_insert_with(|| stamp(path)).clone()
    }

    /// For a file whose writer is in the middle of a line. If the writer dies there, the file is damaged
    /// though it has not changed. So it gets a stamp that no later scan will find.
    pub(super) fn stamp_as_unfinished(&mut self, path: &Path, stamp: &Stamp) -> Stamp {
        let unfinished = format!("{stamp} unfinished");
        self.stamps.insert(path.into(), Some(unfinished.clone()));
        unfinished
    }

    /// Without opening the file. It has to have been stamped.
    pub(super) fn of(&self, path: &Path) -> Option<&Span> {
        self.known(path, self.stamps.get(path)?.as_ref()?)
    }

    /// The stamped files whose times are known, also those that have gone since.
    pub(super) fn all(&self) -> impl Iterator<Item = (&PathBuf, &Stamp, &Span)> {
        let stamped = self.stamps.iter().filter_map(|(path, stamp)| Some((path, stamp.as_ref()?)));
        stamped.filter_map(|(path, stamp)| Some((path, stamp, self.known(path, stamp)?)))
    }

    fn known(&self, path: &Path, stamp: &Stamp) -> Option<&Span> {
        let own = path.to_str().and_then(|name| self.files.get(name));
        own.filter(|(known, _)| known == stamp).map(|(_, span)| span).or(self.vouched.get(stamp))
    }

    /// A large table comes as its row groups, and any other file whole.
    pub(super) fn portions(&mut self, path: PathBuf) -> Vec<Portion> {
        let Some(stamp) = self.stamp(&path) else { return vec![Portion::whole(path, None)] };
        let known = self.known(&path, &stamp).cloned();
        let is_large = || path.metadata().is_ok_and(|it| it.len() > LARGE_TABLE_BYTES);
        let sealed = ((known.is_none() || is_large()) && is_parquet(&path))
            .then(|| table::verified_times(&File::open(&path).ok()?));
        let row_groups = sealed.flatten().unwrap_or_default();
        let times = || row_groups.iter().flatten().copied();
        let Some((first, last)) = times().min().zip(times().max()) else {
            return vec![Portion::whole(path, known)];
        };
        self.learn(&path, stamp, Span::between([first, last]));
        let portion = |(number, &times)| Portion {
            path: path.clone(),
            row_group: Some(number),
            of_file: row_groups.len(),
            span: Some(Span::between(times)),
        };
        row_groups.iter().enumerate().map(portion).collect()
    }

    /// `stamp` is from before the file was read.
    pub(super) fn learn(&mut self, path: &Path, stamp: Stamp, span: Span) {
        if let Some(name) = path.to_str().filter(|_| self.known(path, &stamp) != Some(&span)) {
            self.files.insert(name.into(), (stamp, span));
            self.has_news = true;
        }
    }

    pub(super) fn save(mut self, cache: &Path) -> Option<()> {
        self.has_news.then_some(())?;
        let mut bytes = 0;
        self.files.retain(|path, _| fs::metadata(path).map(|it| bytes += it.len()).is_ok());
        (bytes >= MIN_BYTES).then_some(())?;
        cache::sweep(cache.parent()?);
        files::write_private(cache, |out| Ok(serde_json::to_writer(out, &self)?)).ok()
    }
}

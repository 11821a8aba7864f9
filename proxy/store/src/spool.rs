//! A log folder whose Parquet files are on their way to a bucket.
//!
//! A file marks it, so that every process that shares the folder keeps two rules. Files are not
//! merged, because a merged file would carry shipped rows under a new name. And what the cap
//! forces out is counted in a gap.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcpblame_record::{Event, GapReason, Record, Text};

use crate::convert::Tables;
use crate::folder::{self, Folder};
use crate::gap::{Lost, gap};
use crate::{Monitor, Unread, read};

const MARK: &str = "spool";

pub(crate) fn mark(folder: &Folder) -> io::Result<()> {
    if is_marked(folder) {
        return Ok(());
    }
    folder.options().open(folder.make("")?.join(MARK)).map(drop)
}

pub(crate) fn is_marked(folder: &Folder) -> bool {
    folder.path.join(MARK).exists()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sealed {
    pub(crate) modified: SystemTime,
    /// Its place in the folder, and in the bucket.
    pub(crate) key: String,
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
}

/// Oldest first. Another user's tables are an error, or they would never be missed.
pub(crate) fn sealed_files(folder: &Folder) -> io::Result<Vec<Sealed>> {
    for event in Event::WORDS {
        match folder.path.join(event).read_dir() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let mut sealed = Vec::new();
    for (event, partition) in folder.partitions() {
        for path in folder::entries(&partition) {
            let name = folder::file_name(&path);
            if let Some(metadata) = path.metadata().ok().filter(|_| folder::is_our_table_file(name))
            {
                let key = format!("{}/{}/{name}", event.word(), folder::file_name(&partition));
                sealed.push(Sealed {
                    modified: metadata.modified()?,
                    key,
                    bytes: metadata.len(),
                    path,
                });
            }
        }
    }
    sealed.sort();
    Ok(sealed)
}

#[derive(Default)]
struct Loss {
    /// The latest of the records. The gap takes its time, so that a reader of that period sees it.
    latest: Record,
    own: Lost,
    /// What gaps among them had counted.
    carried: Lost,
}

/// What files hold that are deleted unshipped, by server and side.
#[derive(Default)]
pub(crate) struct Losses(BTreeMap<[Option<Text>; 2], Loss>);

impl Losses {
    pub(crate) fn from_file(path: &Path) -> Self {
        let mut losses = Self::default();
        read::read_file(Some(path), &mut Unread::default(), &mut |record| {
            let loss = losses.0.entry([record.server.clone(), record.side.clone()]).or_default();
            match record.event() {
                Some(Event::Call) => loss.own.calls += 1,
                Some(Event::Gap) => loss.carried += Lost::from_gap(&record),
                _ => loss.own.others += 1,
            }
            if record.ts >= loss.latest.ts {
                loss.latest = record;
            }
        });
        losses
    }

    pub(crate) fn add(&mut self, more: Self) {
        for (key, Loss { latest, own, carried }) in more.0 {
            let loss = self.0.entry(key).or_default();
            loss.own += own;
            loss.carried += carried;
            if latest.ts >= loss.latest.ts {
                loss.latest = latest;
            }
        }
    }

    /// Call it once the files are gone: on a full disk there is no room for the gap before.
    pub(crate) fn record(self, folder: &Folder, monitor: Option<&dyn Monitor>) -> io::Result<()> {
        let mut tables =
            Tables::new(folder, &folder::random_hex(10), SystemTime::now()).sorted_by_time();
        for Loss { latest, own, carried: mut all } in self.0.into_values() {
            if let Some(monitor) = monitor {
                monitor.lost(&latest, GapReason::SpoolFull, own);
            }
            all += own;
            let gap = gap(&latest, crate::now(), GapReason::SpoolFull, all);
            tables.push(Event::Gap, Record { ts: latest.ts, ..Record::clone(&gap) })?;
        }
        tables.publish()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

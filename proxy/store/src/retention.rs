//! Keeps a folder under its cap by deleting the oldest of our own free files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mcpblame_record::Timestamp;

use crate::folder::{self, Folder, JOURNAL, PRUNED, file_name};
use crate::spool::{self, Losses};
use crate::{Monitor, lock, summary};

/// Hosts that share a folder disagree about the time by less.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Log {
    /// A file from the future was written while the clock was wrong. It goes first, or it never would.
    is_past: bool,
    date: String,
    modified: SystemTime,
    path: PathBuf,
    bytes: u64,
}

fn our_logs(folder: &Folder) -> Vec<Log> {
    let jsonl =
        [folder.path.clone(), folder.path.join(JOURNAL)].map(|it| folder::entries(&it)).concat();
    let mut dated: Vec<_> = jsonl
        .into_iter()
        .filter_map(|file| Some((folder::date_of_log(file_name(&file))?.to_owned(), file)))
        .collect();
    for (_, partition) in folder.partitions() {
        let date = file_name(&partition).trim_start_matches("date=");
        let files = folder::entries(&partition).into_iter();
        dated.extend(
            files
                .filter(|it| folder::is_our_table_file(file_name(it)))
                .map(|it| (date.to_owned(), it)),
        );
    }
    let latest = SystemTime::now() + CLOCK_SKEW;
    let latest_time = crate::timestamp(latest).to_string();
    let describe = |(date, path): (String, PathBuf)| {
        let metadata = path.metadata().ok()?;
        let modified = metadata.modified().ok()?;
        let is_past = modified <= latest && date <= latest_time;
        Some(Log { is_past, date, modified, bytes: metadata.len(), path })
    };
    dated.into_iter().filter_map(describe).collect()
}

/// The caller holds the maintenance lock. Returns how many files there were, and whether any of them
/// went before it was shipped.
pub(crate) fn prune(folder: &Folder, cap: u64, monitor: Option<&dyn Monitor>) -> (usize, bool) {
    let mut logs = our_logs(folder);
    let mut total: u64 = logs.iter().map(|log| log.bytes).sum();
    logs.sort();
    let (is_spool, mut losses) = (spool::is_marked(folder), Losses::default());
    let mut last_removed = None;
    for log in &logs {
        if total <= cap {
            break;
        }
        let claimed = lock::claim_existing(&log.path).ok().flatten();
        // A writer may have come and gone since the listing, and left new records in it.
        let is_unchanged = claimed
            .as_ref()
            .and_then(|it| it.metadata().ok())
            .is_some_and(|it| it.len() == log.bytes);
        let held = (is_spool && is_unchanged).then(|| Losses::from_file(&log.path));
        if is_unchanged && fs::remove_file(&log.path).is_ok() {
            tracing::debug!("retention removed {}", log.path.display());
            last_removed = last_removed.max(log.is_past.then_some(log.modified));
            losses.add(held.unwrap_or_default());
            folder::remove_partition_if_past(&log.path);
            summary::remove_all(folder, |path| file_name(path).starts_with(&log.date));
        }
        // On Windows a deleted file may stay until it is closed.
        drop(claimed);
        if !log.path.exists() {
            total -= log.bytes;
        }
    }
    if let Some(Err(error)) = last_removed.map(|time| mark_pruned(folder, time)) {
        tracing::warn!("cannot record how far retention has removed the logs: {error}");
    }
    let has_lost = !losses.is_empty();
    if has_lost && let Err(error) = losses.record(folder, monitor) {
        tracing::warn!("cannot record what the full spool has lost: {error}");
    }
    (logs.len(), has_lost)
}

/// Records up to this time may have been removed from the folder.
pub(crate) fn pruned_until(folder: &Path) -> Option<Timestamp> {
    let time = Timestamp::parse(fs::read_to_string(folder.join(PRUNED)).ok()?.trim());
    time.filter(|&time| time <= crate::timestamp(SystemTime::now() + CLOCK_SKEW))
}

fn mark_pruned(folder: &Folder, modified: SystemTime) -> io::Result<()> {
    let time = crate::timestamp(modified);
    let time = pruned_until(&folder.path).map_or(time, |earlier| earlier.max(time));
    let mut file = folder.options().open(folder.path.join(PRUNED))?;
    file.set_len(0)?;
    writeln!(file, "{time}")
}

//! Keeps a folder under its cap by deleting the oldest of our own free files.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::folder::{self, Folder, JOURNAL, file_name};
use crate::lock;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Log {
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
        .filter_map(|it| Some((folder::date_of_log(file_name(&it))?.to_owned(), it)))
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
    let describe = |(date, path): (String, PathBuf)| {
        let metadata = path.metadata().ok()?;
        Some(Log { date, modified: metadata.modified().ok()?, bytes: metadata.len(), path })
    };
    dated.into_iter().filter_map(describe).collect()
}

/// The caller holds the upkeep lock. Returns how many files there were.
pub(crate) fn prune(folder: &Folder, cap: u64) -> usize {
    let mut logs = our_logs(folder);
    let mut total: u64 = logs.iter().map(|log| log.bytes).sum();
    logs.sort();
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
        if (is_unchanged && fs::remove_file(&log.path).is_ok()) || !log.path.exists() {
            tracing::debug!("retention removed {}", log.path.display());
            total -= log.bytes;
            let is_old_partition = log.path.extension().is_some_and(|it| it == "parquet")
                && log.date < crate::now().date();
            if let Some(partition) = log.path.parent().filter(|_| is_old_partition) {
                // This succeeds only once it is empty.
                let _ = fs::remove_dir(partition);
            }
        }
    }
    logs.len()
}

//! `compact`: JSONL to Parquet, abandoned sessions closed, small files to large, and days summarised.

mod abandoned;
mod settled;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mcpblame_record::SummarySink;
use serde::Serialize;

use crate::folder::{Folder, LEFTOVER, SUMMARIES, file_name};
use crate::merge::{self, Policy};
use crate::new_file::NewFile;
use crate::read::spans::stamp;
use crate::summary::Found;
use crate::{Liveness, Logs, LogsError, Problem, bucket, convert, lock, summary};
use settled::Settled;

pub struct Compaction<'a, S> {
    /// The JSONL stays where it is.
    pub keep: bool,
    /// In a bucket, an object that is newer than this is not merged.
    pub min_age: Duration,
    /// Makes a sink for each kind of summary that is to be stored.
    pub sinks: &'a dyn Fn() -> Vec<S>,
}

#[derive(Debug, Default, Serialize)]
pub struct Compacted {
    pub converted_files: u64,
    pub rows: u64,
    /// Left as they are, because a writer holds them.
    pub files_in_use: u64,
    /// Still JSONL, in `leftover/`, because they hold more than the tables do.
    pub leftover_lines: u64,
    /// Not JSON: counted in an `mcp_gap`, and kept as text in `leftover/`.
    pub torn_lines: u64,
    pub closed_sessions: u64,
    pub merged_files: u64,
    pub merged_into: u64,
    pub summarised_days: u64,
    pub problems: Vec<Problem>,
}

impl Compacted {
    fn note(&mut self, path: &Path, error: &io::Error) {
        let (file, cause) = (path.display().to_string(), error.to_string());
        self.add_problems([Problem { file, line: None, cause }]);
    }

    /// A damaged file is met by each step, and named once.
    pub(crate) fn add_problems(&mut self, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            if self.problems.iter().all(|known| known.file != problem.file) {
                self.problems.push(problem);
            }
        }
    }
}

/// Fails only if a bucket cannot be listed.
pub fn compact<S: SummarySink>(
    logs: &Logs,
    how: &Compaction<'_, S>,
) -> Result<Compacted, LogsError> {
    let mut result = Compacted::default();
    for url in logs.buckets() {
        bucket::compact::compact(url, how, &mut result)
            .map_err(|cause| LogsError::Bucket { url: bucket::shown_url(url), cause })?;
    }
    let mut folders = BTreeSet::new();
    for file in logs.files().into_iter().filter(|file| !crate::folder::is_kept_contract(&file.path))
    {
        let folder = Folder::holding(&file.path);
        let is_leftover = file.path.parent().is_some_and(|parent| parent.ends_with(LEFTOVER));
        if !is_leftover && !crate::read::is_parquet(&file.path) {
            // A journal is not a log that anyone would want kept.
            let keep = how.keep && file.path.parent() == Some(&folder.path);
            if let Err(error) = convert_file(&file.path, &folder, keep, &mut result) {
                result.note(&file.path, &error);
            }
        }
        folders.insert(folder.path);
    }
    for path in folders {
        if let Err(error) = tidy(&as_private_as_its_logs(&path), how, &mut result) {
            result.note(&path, &error);
        }
    }
    Ok(result)
}

/// What is made from many files is for those who may read them all.
fn as_private_as_its_logs(path: &Path) -> Folder {
    let files = Logs::from_folders(vec![path.into()]).files();
    let modes = files.iter().map(|file| Folder::holding(&file.path).file_mode);
    let file_mode = modes.reduce(|all, mode| all & mode).unwrap_or(Folder::OWNER_ONLY);
    Folder { path: path.into(), file_mode }
}

fn convert_file(
    path: &Path,
    folder: &Folder,
    keep: bool,
    result: &mut Compacted,
) -> io::Result<()> {
    // Retention must not see both copies and take the folder for overfull.
    let _lock = lock::maintenance(folder, true)?;
    match convert::to_parquet(path, folder, keep)? {
        Some(converted) => {
            result.converted_files += u64::from(converted.rows > 0);
            result.rows += converted.rows;
            result.leftover_lines += converted.kept_lines;
            result.torn_lines += converted.torn_lines;
        }
        None => result.files_in_use += u64::from(path.exists()),
    }
    Ok(())
}

fn tidy<S: SummarySink>(
    folder: &Folder,
    how: &Compaction<'_, S>,
    result: &mut Compacted,
) -> io::Result<()> {
    let lock = lock::maintenance(folder, true)?;
    let (killed_before, settled) = (Liveness::read([folder.path.as_path()]), Settled::load(folder));
    let is_due = |partition: &Path| !settled.has(partition);
    let (closed, mut unsettled) = abandoned::close_sessions(folder, is_due)?;
    result.closed_sessions += closed;
    if result.files_in_use == 0 {
        killed_before.sweep(0);
    }
    let (sources, results) =
        merge::small_files(folder, Policy::FULL, is_due, &mut |path, error| {
            unsettled.extend(path.parent().map(PathBuf::from));
            result.note(path, &error);
        })?;
    result.merged_files += sources;
    result.merged_into += results;
    let settled = Settled::all_but(folder, &unsettled);
    drop(lock);

    let logs = Logs::from_folders(vec![folder.path.clone()]);
    remove_stale_summaries(folder, &logs);
    let (mut sinks, bytes) = ((how.sinks)(), logs.bytes().unwrap_or(0));
    // A spool's files are about to leave.
    sinks.retain(|sink| sink.takes_summaries(bytes) && !crate::spool::is_marked(folder));
    if sinks.is_empty() {
        return Ok(());
    }
    summarise(folder, &logs, sinks, result)?;
    settled.save(folder)
}

/// A summary holds names from its logs, so it must not outlast them.
fn remove_stale_summaries(folder: &Folder, logs: &Logs) {
    let stamps: BTreeSet<_> = logs.files().iter().filter_map(|file| stamp(&file.path)).collect();
    let holds = |found: Found| found.header.inputs.keys().all(|input| stamps.contains(input));
    summary::remove_all(folder, |path| !Found::at(path.into()).is_some_and(holds));
}

fn summarise(
    folder: &Folder,
    logs: &Logs,
    sinks: Vec<impl SummarySink>,
    result: &mut Compacted,
) -> io::Result<()> {
    let kinds: Vec<_> = sinks.iter().flat_map(summary::stored_kind).collect();
    summary::remove_all(folder, |path| !summary::is_of_kinds(file_name(path), &kinds));
    let mut days = BTreeSet::new();
    for mut sink in sinks {
        let (summaries, unread) = logs.summarise_days(&mut sink);
        result.add_problems(unread.problems);
        for (header, mut packed) in summaries {
            let file = NewFile::create(folder, Path::new(SUMMARIES).join(header.file_name()))?;
            packed.write(&header, &mut file.file())?;
            file.publish(folder, SystemTime::now())?;
            days.insert(header.day);
        }
    }
    result.summarised_days += days.len() as u64;
    Ok(())
}

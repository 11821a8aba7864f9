//! Merges a partition's small Parquet files into larger ones, and drops repeated rows.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcpblame_record::Event;

use crate::folder::{self, Folder, JOURNAL, file_name};
use crate::new_file::NewFile;
use crate::seen::SeenIds;
use crate::table::{self, TableWriter};

/// Names the new file, then its sources. If we are killed, the next merge finishes the job.
const INTENT: &str = "merge.intent";

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) small_bytes: u64,
    merged_bytes: u64,
    min_files: usize,
}

impl Policy {
    /// A lone file has nothing to merge with, but is still checked for damage.
    pub(crate) const FULL: Self =
        Self { small_bytes: 32 << 20, merged_bytes: 128 << 20, min_files: 1 };

    /// Cheap enough for a wrapper, and leaves retention small pieces to delete.
    pub(crate) fn while_writing(total_bytes: u64) -> Self {
        let merged_bytes = (total_bytes / 16).min(2 << 20);
        Self { small_bytes: merged_bytes / 4, merged_bytes, min_files: 16 }
    }

    /// Cuts small files into the groups that each become one. The last may be left over.
    pub(crate) fn groups<T>(self, mut rest: &[T], bytes_of: impl Fn(&T) -> u64) -> Vec<&[T]> {
        let mut groups = Vec::new();
        while rest.len() >= 2 {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|source| {
                bytes += bytes_of(source);
                bytes <= self.merged_bytes
            });
            let group;
            (group, rest) = rest.split_at(fitting.count().max(2));
            groups.push(group);
        }
        groups
    }
}

struct Source {
    path: PathBuf,
    bytes: u64,
    modified: SystemTime,
}

/// Returns how many files went into how many. The caller holds the maintenance lock.
pub(crate) fn small_files(
    folder: &Folder,
    policy: Policy,
    is_due: impl Fn(&Path) -> bool,
    damaged: &mut dyn FnMut(&Path, io::Error),
) -> io::Result<(u64, u64)> {
    NewFile::sweep(folder);
    finish_merge(folder)?;
    let (mut sources, mut results) = (0, 0);
    if crate::spool::is_marked(folder) {
        return Ok((sources, results));
    }
    for (event, partition) in
        folder.partitions().into_iter().filter(|(_, partition)| is_due(partition))
    {
        let mut small = small_files_in(&partition, policy);
        if small.len() < policy.min_files {
            continue;
        }
        let is_alone = small.len() == 1;
        let can_merge = |path: &Path| match is_alone {
            true => table::check_sums(&File::open(path)?).map(|()| false),
            false => check(path, event),
        };
        small.retain(|source| match can_merge(&source.path) {
            Ok(can_be_rewritten) => {
                can_be_rewritten && folder::is_our_table_file(file_name(&source.path))
            }
            Err(error) => {
                damaged(&source.path, error);
                false
            }
        });
        for group in policy.groups(&small, |source| source.bytes) {
            merge(folder, event, &partition, group)?;
            (sources, results) = (sources + group.len() as u64, results + 1);
        }
    }
    Ok((sources, results))
}

/// Oldest first.
fn small_files_in(partition: &Path, policy: Policy) -> Vec<Source> {
    let ours =
        folder::entries(partition).into_iter().filter(|it| file_name(it).ends_with(".parquet"));
    let described = ours.filter_map(|path| {
        let metadata = path.metadata().ok()?;
        Some(Source { bytes: metadata.len(), modified: metadata.modified().ok()?, path })
    });
    let mut small: Vec<_> = described.filter(|source| source.bytes < policy.small_bytes).collect();
    small.sort_by_key(|source| source.modified);
    small
}

/// Whether a table would be whole after a merge. It is an error if it is damaged.
pub(crate) fn check(path: &Path, event: Event) -> io::Result<bool> {
    table::read(File::open(path)?, &mut drop)?;
    table::has_only_our_columns(File::open(path)?, event)
}

/// One table with the rows of all these, each once.
pub(crate) fn merged<'a>(
    mut table: TableWriter,
    sources: impl Iterator<Item = &'a Path>,
) -> io::Result<NewFile> {
    let (mut seen, mut pushed) = (SeenIds::default(), Ok(()));
    for source in sources {
        table::read(File::open(source)?, &mut |record| {
            if pushed.is_ok() && seen.is_new(&record) {
                pushed = table.push(record);
            }
        })?;
    }
    pushed.and_then(|()| table.finish())
}

fn merge(folder: &Folder, event: Event, partition: &Path, group: &[Source]) -> io::Result<()> {
    let date = file_name(partition).trim_start_matches("date=");
    let target = TableWriter::path(event, date, &format!("{}-0", folder::random_hex(10)));
    let table = TableWriter::create(folder, event, target.clone())?;
    let merged = merged(table, group.iter().map(|source| &*source.path))?;

    let names: Vec<_> = group.iter().map(|source| file_name(&source.path)).collect();
    let intent = NewFile::create(folder, Path::new(JOURNAL).join(INTENT))?;
    write!(intent.file(), "{}\n{}", target.display(), names.join("\n"))?;
    intent.publish(folder, SystemTime::now())?;
    let newest = group.iter().map(|source| source.modified).max().unwrap_or_else(SystemTime::now);
    merged.publish(folder, newest)?;
    finish_merge(folder)
}

fn finish_merge(folder: &Folder) -> io::Result<()> {
    let path = folder.path.join(JOURNAL).join(INTENT);
    let Ok(intent) = fs::read_to_string(&path) else { return Ok(()) };
    let mut lines = intent.lines();
    let target = folder.path.join(lines.next().unwrap_or_default());
    if target.is_file() {
        for source in lines.filter(|name| folder::is_our_table_file(name)) {
            match fs::remove_file(target.with_file_name(source)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    fs::remove_file(path)
}

//! Turns `LOGS` arguments into files.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use mcpblame_record::{Selection, Timestamp};

use super::unread::{Problem, Unread};
use crate::bucket::copies::{self, Copies};
use crate::bucket::{self};
use crate::unwritten::Unwritten;
use crate::{Progress, folder};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug, thiserror::Error)]
pub enum LogsError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("no file matches {0}")]
    NoMatch(String),
    #[error("cannot read {url}: {cause}")]
    Bucket { url: String, cause: String },
}

pub(crate) struct LogFile {
    pub(crate) path: PathBuf,
    /// It came with all the logs in its folder, so a glob over them names nothing else.
    pub(crate) is_from_folder: bool,
}

impl LogFile {
    fn modified(&self) -> Option<SystemTime> {
        self.path.metadata().ok()?.modified().ok()
    }
}

/// Files, folders, globs, buckets and `-`.
#[derive(Default)]
pub struct Logs {
    paths: Vec<PathBuf>,
    buckets: Vec<String>,
    copies: OnceLock<Vec<Copies>>,
    has_stdin: bool,
    has_injected: bool,
    /// Files that were last written before this are left out.
    written_since: Option<SystemTime>,
    /// These are read all the same.
    kept_older: HashSet<PathBuf>,
    cache: Option<PathBuf>,
    has_left_out_injected: AtomicBool,
    progress: Progress,
}

impl Logs {
    pub fn new(arguments: &[PathBuf]) -> Result<Self, LogsError> {
        let mut logs = Self::default();
        for argument in arguments {
            let text = argument.to_string_lossy();
            match fs::metadata(argument) {
                _ if text == "-" => logs.has_stdin = true,
                Ok(_) => logs.paths.push(argument.clone()),
                Err(_) if bucket::is_url(&text) => logs.buckets.push(text.into_owned()),
                // Windows shells, and a quoted argument, leave a glob to us.
                Err(_) if text.contains(['*', '?', '[']) => {
                    let matches: Vec<_> =
                        glob::glob(&text).into_iter().flatten().flatten().collect();
                    if matches.is_empty() {
                        return Err(LogsError::NoMatch(text.into_owned()));
                    }
                    logs.paths.extend(matches);
                }
                Err(cause) => return Err(LogsError::Unreadable { path: argument.clone(), cause }),
            }
        }
        // `DIR/*` brings along the folder's own files, which are no logs.
        logs.paths.retain(|path| {
            !["hash.key", folder::PRUNED, folder::SUMMARIES].contains(&folder::file_name(path))
        });
        Ok(logs)
    }

    /// They need not exist yet.
    pub fn from_folders(paths: Vec<PathBuf>) -> Self {
        Self { paths, ..Self::default() }
    }

    pub(crate) fn from_copies(copies: Copies) -> Self {
        Self { buckets: vec![copies.url().into()], copies: vec![copies].into(), ..Self::default() }
    }

    /// Unless it is asked to, no reader gives a drill's records.
    pub fn with_injected(self, has_injected: bool) -> Self {
        Self { has_injected, ..self }
    }

    /// A folder in which readers may keep summaries, and remember the times that each file holds.
    pub fn with_cache(self, cache: Option<PathBuf>) -> Self {
        Self { cache, ..self }
    }

    /// Where the cache has what it knows of these logs.
    pub(crate) fn cache_of(&self, what: &str) -> Option<PathBuf> {
        let path = self.paths.first().and_then(|path| std::path::absolute(path).ok());
        let path = path.map(|path| path.to_string_lossy().into_owned());
        let name = folder::derived_name(path.as_ref().or(self.buckets.first())?);
        Some(self.cache.as_ref()?.join(what).join(name))
    }

    /// Only the files that were written within so many days of the newest. A server that is among those
    /// and is seldom used keeps that many of its own days. The kept tool lists stay, whatever their age.
    pub fn only_latest(self, days: u32) -> Self {
        let files = self.files();
        let newest = files.iter().filter_map(LogFile::modified).max();
        let newest = newest.map(|it| it.min(SystemTime::now()));
        let written_since = newest.and_then(|it| it.checked_sub(days * DAY));

        let mut servers = HashMap::<_, Vec<_>>::new();
        for file in &files {
            if let Some((slug, date)) = folder::slug_and_date(folder::file_name(&file.path)) {
                servers.entry(slug).or_default().push((date, file));
            }
        }
        let contracts = files.iter().filter(|file| folder::is_kept_contract(&file.path));
        let mut kept_older: HashSet<_> = contracts.map(|file| file.path.clone()).collect();
        for mut own in servers.into_values() {
            if own.iter().any(|(_, file)| file.modified() >= written_since) {
                own.sort_by_key(|(date, _)| Reverse(*date));
                let latest = own.chunk_by(|one, other| one.0 == other.0).take(days as usize);
                kept_older.extend(latest.flatten().map(|(_, file)| file.path.clone()));
            }
        }
        Self { written_since, kept_older, ..self }
    }

    /// Only the files that were written since then, and so can hold a later record.
    pub fn only_written_since(self, time: Timestamp) -> Self {
        let time = SystemTime::UNIX_EPOCH + time.since(Timestamp::from_micros(0));
        Self { written_since: Some(time), ..self }
    }

    pub(crate) fn admits(&self, is_injected: bool) -> bool {
        let is_left_out = is_injected && !self.has_injected;
        if is_left_out {
            self.has_left_out_injected.store(true, Ordering::Relaxed);
        }
        !is_left_out
    }

    pub fn has_left_out_injected(&self) -> bool {
        self.has_left_out_injected.load(Ordering::Relaxed)
    }

    /// Stdin and a compressed file are copies of the past, so nothing is late in them.
    pub fn can_grow(&self) -> bool {
        let is_archive = |path: &PathBuf| {
            let is_compressed = path.extension().is_some_and(|it| it == "gz" || it == "zst");
            !path.is_dir() && (is_compressed || !path.is_file())
        };
        self.has_buckets() || !self.paths.iter().all(is_archive)
    }

    pub fn has_buckets(&self) -> bool {
        !self.buckets.is_empty()
    }

    pub(crate) fn buckets(&self) -> &[String] {
        &self.buckets
    }

    /// Lists the buckets' files that a reader of this period needs. Each is copied into `cache` when it is read.
    pub fn list_buckets(&self, period: &Selection, cache: &Path) -> Result<(), LogsError> {
        let list = |url: &String| {
            Copies::list(url, period, self.written_since, cache)
                .map_err(|cause| LogsError::Bucket { url: bucket::shown_url(url), cause })
        };
        let all = self.buckets.iter().map(list).collect::<Result<_, _>>()?;
        self.copies.get_or_init(|| all);
        Ok(())
    }

    pub(crate) fn copies(&self) -> &[Copies] {
        self.copies.get().map_or(&[], Vec::as_slice)
    }

    /// Fetches those of these files that are a bucket's.
    pub(crate) fn bring<'a>(&self, paths: impl Iterator<Item = &'a Path>) {
        if self.has_buckets() {
            let paths: HashSet<_> = paths.collect();
            self.copies()
                .iter()
                .for_each(|copies| copies.bring(|path| paths.contains(path), &self.progress));
        }
    }

    pub(crate) fn bring_all(&self) {
        self.in_listings(|paths| self.bring(paths.iter().map(PathBuf::as_path)));
    }

    /// Adds the files that could not be fetched, and calls copies by their place in the bucket.
    pub(crate) fn account_for_buckets(&self, unread: &mut Unread) {
        for copies in self.copies() {
            for problem in &mut unread.problems {
                problem.file = copies.url_of(problem.file.as_ref()).unwrap_or(problem.file.clone());
            }
            for (file, cause) in copies.failures() {
                unread.files += 1;
                unread.problems.push(Problem { file, line: None, cause });
            }
        }
    }

    /// The notes of records that never reached these folders, and that no gap counts yet.
    pub(crate) fn unwritten(&self) -> impl Iterator<Item = Unwritten> {
        // `DIR/*` names the notes themselves.
        let named = self.paths.iter().cloned().filter_map(Unwritten::from_name);
        self.paths.iter().flat_map(|path| Unwritten::all_in(path)).chain(named)
    }

    /// A pipe can be read only once, so with one there is no size.
    pub(crate) fn bytes(&self) -> Option<u64> {
        let local = |file: &LogFile| match file.path.metadata() {
            Ok(_) if copies::version_of(&file.path).is_some() => Some(0),
            Ok(metadata) => (metadata.is_file() || metadata.is_dir()).then_some(metadata.len()),
            Err(_) => Some(0),
        };
        let local: u64 =
            self.files().iter().map(local).sum::<Option<_>>().filter(|_| !self.has_stdin)?;
        Some(local + self.copies().iter().map(Copies::bytes).sum::<u64>())
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn has_stdin(&self) -> bool {
        self.has_stdin
    }

    pub fn has_files(&self) -> bool {
        !self.files().is_empty()
    }

    /// As they are now. A file that is named twice comes once.
    pub(crate) fn files(&self) -> Vec<LogFile> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        let copies: Vec<_> = self.copies().iter().flat_map(Copies::logs).collect();
        for path in self.paths.iter().chain(&copies) {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            visit(LogFile { path, is_from_folder: false }, None, &mut seen, &mut files);
        }
        if let Some(since) = self.written_since {
            files.retain(|file| {
                self.kept_older.contains(&file.path) || file.modified().is_none_or(|it| it >= since)
            });
        }
        files
    }
}

/// `real` is the path without links, if it is known and is that of a plain file.
fn visit(
    file: LogFile,
    real: Option<PathBuf>,
    seen: &mut HashSet<OsString>,
    files: &mut Vec<LogFile>,
) {
    let path = &file.path;
    let is_folder = real.is_none() && path.is_dir();
    if file.is_from_folder && !is_folder && !is_log(path, real.is_some()) {
        return;
    }
    let real = real.or_else(|| fs::canonicalize(path).ok()).unwrap_or_else(|| path.clone());
    if !seen.insert(real.clone().into()) {
        return;
    }
    // A folder that cannot be listed is handed on, so that reading it reports why.
    let Some(entries) = is_folder.then(|| fs::read_dir(path).ok()).flatten() else {
        return files.push(file);
    };
    let entries = entries
        .flatten()
        .map(|entry| (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_file())));
    let mut entries: Vec<_> =
        entries.filter(|it| !it.0.as_encoded_bytes().starts_with(b".")).collect();
    entries.sort();
    for (name, is_file) in entries {
        let inner = LogFile { path: path.join(&name), is_from_folder: true };
        visit(inner, is_file.then(|| real.join(&name)), seen, files);
    }
}

/// A pipe would block, and is read only if it is named.
fn is_log(path: &Path, is_file: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (folder::has_log_name(&name) || folder::is_kept_contract(path))
        && (is_file || path.is_file() || !path.exists())
}

//! Reads logs of any mix of formats. What cannot be read is named and counted, and the rest is read.

mod days;
mod destination;
mod discover;
pub(crate) mod follow;
pub(crate) mod jsonl;
mod keyed_lines;
mod lookup;
mod records;
pub(crate) mod rescan;
mod routing;
mod scan;
pub(crate) mod spans;
mod unread;

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Chain, Cursor, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use mcpblame_record::{Record, Timestamp};

use crate::folder::Folder;
use crate::{Liveness, lock, retention, table};
pub(crate) use discover::LogFile;
pub use discover::{Logs, LogsError};
use jsonl::Line;
pub use unread::{Problem, Unread};

const PARQUET_MAGIC: &[u8; 4] = b"PAR1";
/// Every problem is counted, and this many in each file are named.
const NAMED_PER_FILE: u64 = 5;
/// Compaction moves records into new files while we read, so the folder is listed again.
const MAX_LISTINGS: usize = 4;

/// How a file turned out, for a caller that hands it to another reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Parquet,
    /// One object a line, in UTF-8, with values of the types that we write.
    PlainJsonl,
    /// Damaged, or in a form that another reader would take differently.
    Irregular,
    Gone,
}

/// A damaged table may have lost its first bytes, so the name of a file counts too.
fn is_table(start: &[u8], path: Option<&Path>) -> bool {
    let is_named = |path: &Path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet")) && path.is_file()
    };
    start == PARQUET_MAGIC || path.is_some_and(is_named)
}

pub(crate) fn is_parquet(path: &Path) -> bool {
    let mut start = [0; PARQUET_MAGIC.len()];
    // A pipe, as in `<(zcat …)`, can be read only once.
    if path.is_file() {
        let _ = File::open(path).and_then(|mut it| it.read_exact(&mut start));
    }
    is_table(&start, Some(path))
}

/// A file's or a pipe's bytes, by what they begin with.
enum Content<R> {
    Table(Bytes),
    Text(Chain<Cursor<Vec<u8>>, R>),
}

impl<R: Read> Content<R> {
    fn sniff(mut stream: R, path: Option<&Path>) -> io::Result<Self> {
        let mut start = Vec::new();
        stream.by_ref().take(PARQUET_MAGIC.len() as u64).read_to_end(&mut start)?;
        if is_table(&start, path) {
            stream.read_to_end(&mut start)?;
            return Ok(Self::Table(start.into()));
        }
        Ok(Self::Text(Cursor::new(start).chain(stream)))
    }
}

/// `None` if it was compacted or pruned since the listing.
fn open(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        // A folder comes this far only if it could not be listed.
        Ok(_) if path.is_dir() => std::fs::read_dir(path).map(|_| None),
        file => file.map(Some),
    }
}

impl Logs {
    /// Gives the files, then those that have appeared meanwhile.
    fn in_listings(&self, mut read: impl FnMut(Vec<PathBuf>)) {
        let mut done = HashSet::new();
        for _ in 0..MAX_LISTINGS {
            let mut paths: Vec<_> = self.files().into_iter().map(|file| file.path).collect();
            paths.retain(|path| done.insert(path.as_os_str().to_owned()));
            if paths.is_empty() {
                break;
            }
            read(paths);
        }
    }

    fn expect<'a>(&self, paths: impl Iterator<Item = &'a Path>) {
        self.progress().expect(paths.filter_map(|path| Some(path.metadata().ok()?.len())).sum());
    }

    pub(crate) fn folders(&self) -> BTreeSet<PathBuf> {
        let files = self.files();
        let mut parents: Vec<_> = files.iter().filter_map(|it| it.path.parent()).collect();
        parents.dedup();
        parents.iter().map(|parent| Folder::holding(&parent.join("file")).path).collect()
    }

    pub fn liveness(&self) -> Liveness {
        Liveness::read(self.folders().iter().map(|path| path.as_path()))
    }

    /// Retention may have removed records up to this time.
    pub fn pruned_until(&self) -> Option<Timestamp> {
        self.folders().iter().filter_map(|folder| retention::pruned_until(folder)).max()
    }
}

/// Gives every record of one file, repeats and all, on this thread. With no path it reads stdin.
pub(crate) fn read_file(path: Option<&Path>, unread: &mut Unread, each: &mut dyn FnMut(Record)) {
    let read = match path.map(open) {
        None => read_stream(io::stdin().lock(), None, unread, each),
        Some(file) => {
            file.and_then(|opened| opened.map_or(Ok(()), |it| read_stream(it, path, unread, each)))
        }
    };
    unread.add_failure(&Damage::new(path).file(), read);
}

fn read_stream(
    stream: impl Read,
    path: Option<&Path>,
    unread: &mut Unread,
    each: &mut dyn FnMut(Record),
) -> io::Result<()> {
    let mut damage = Damage::new(path);
    match Content::sniff(stream, path)? {
        Content::Table(bytes) => table::read(bytes, each),
        Content::Text(text) => jsonl::read(text, &mut |line| {
            damage.sift(line, unread, each);
            Ok(())
        }),
    }
}

/// Counts and names the bad lines of one file, or of stdin.
struct Damage {
    path: Option<PathBuf>,
    lines: u64,
    /// Its writer is in the middle of its last line.
    is_unfinished: bool,
}

impl Damage {
    fn new(path: Option<&Path>) -> Self {
        Self { path: path.map(Into::into), lines: 0, is_unfinished: false }
    }

    fn file(&self) -> String {
        self.path.as_ref().map_or("stdin".to_owned(), |path| path.display().to_string())
    }

    fn sift(&mut self, line: Line<'_>, unread: &mut Unread, each: &mut dyn FnMut(Record)) {
        let cause = match line.parsed {
            Ok(parsed) => {
                let mistyped = parsed.mistyped.filter(|_| parsed.record.event().is_some());
                each(parsed.record);
                let Some(field) = mistyped else { return };
                format!("{field} has the wrong type, so the row was read without it")
            }
            Err(_) if !line.is_terminated && self.path.as_deref().is_some_and(lock::is_held) => {
                self.is_unfinished = true;
                return;
            }
            Err(_) if !line.is_terminated => "the last line is torn".to_owned(),
            Err(error) => error,
        };
        (self.lines, unread.lines) = (self.lines + 1, unread.lines + 1);
        if self.lines <= NAMED_PER_FILE {
            unread.problems.push(Problem { file: self.file(), line: Some(line.number), cause });
        }
    }
}

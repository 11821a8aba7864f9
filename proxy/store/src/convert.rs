//! Turns one JSONL file into Parquet: a sealed journal, or a log that is being compacted.
//!
//! The new files are named after the source, so a run that is killed and done again leaves no
//! row twice. What no table has a place for goes to `leftover/`, and nothing is dropped.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use mcpblame_record::{Event, GapReason, Record};

use crate::folder::{self, Folder, LEFTOVER};
use crate::gap::{Lost, gap};
use crate::lock;
use crate::new_file::NewFile;
use crate::read::jsonl::{self, Line};
use crate::table::TableWriter;

/// Each open table holds buffers, and a file may span years.
const MAX_OPEN_TABLES: usize = 24;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Converted {
    pub(crate) rows: u64,
    /// Records with a field or an event that the tables lack. They stay JSONL.
    pub(crate) kept_lines: u64,
    /// Lines that are not JSON. They are counted in a gap, and kept as text.
    pub(crate) torn_lines: u64,
}

/// Sorts records into one file for each event and date.
pub(crate) struct Tables<'a> {
    folder: &'a Folder,
    name: String,
    /// For rows without a time.
    modified: SystemTime,
    open: BTreeMap<(Event, String), TableWriter>,
    finished: Vec<NewFile>,
    created: usize,
}

impl<'a> Tables<'a> {
    pub(crate) fn new(folder: &'a Folder, source: &str, modified: SystemTime) -> Self {
        let (name, open) = (folder::derived_name(source), BTreeMap::new());
        Self { folder, name, modified, open, finished: Vec::new(), created: 0 }
    }

    /// The names begin with the time, so that `watch` can list only the latest files of a bucket.
    pub(crate) fn sorted_by_time(mut self) -> Self {
        let time = folder::time_prefix(crate::timestamp(self.modified));
        self.name.replace_range(..time.len(), &time);
        self
    }

    pub(crate) fn push(&mut self, event: Event, record: Record) -> io::Result<()> {
        let key = (event, record.ts.unwrap_or_else(|| crate::timestamp(self.modified)).date());
        if let Some(table) = self.open.get_mut(&key) {
            return table.push(record);
        }
        if self.open.len() >= MAX_OPEN_TABLES {
            self.finish_open()?;
        }
        self.created += 1;
        let path = TableWriter::path(event, &key.1, &format!("{}-{}", self.name, self.created));
        self.open.entry(key).or_insert(TableWriter::create(self.folder, event, path)?).push(record)
    }

    fn finish_open(&mut self) -> io::Result<()> {
        for table in std::mem::take(&mut self.open).into_values() {
            self.finished.push(table.finish()?);
        }
        Ok(())
    }

    pub(crate) fn publish(mut self) -> io::Result<()> {
        self.finish_open()?;
        self.finished.into_iter().try_for_each(|file| file.publish(self.folder, self.modified))
    }
}

/// A file in `leftover/`, made when its first line comes.
struct Leftover<'a> {
    folder: &'a Folder,
    name: String,
    file: Option<(BufWriter<fs::File>, NewFile)>,
}

impl Leftover<'_> {
    fn push(&mut self, line: &[u8]) -> io::Result<()> {
        let (writer, _) = match &mut self.file {
            Some(open) => open,
            None => {
                let file = NewFile::create(self.folder, Path::new(LEFTOVER).join(&self.name))?;
                self.file.insert((BufWriter::new(file.file().try_clone()?), file))
            }
        };
        // A pretty-printed object becomes one line.
        line.split(|byte| b"\r\n".contains(byte)).try_for_each(|part| writer.write_all(part))?;
        writer.write_all(b"\n")
    }

    fn publish(self, modified: SystemTime) -> io::Result<()> {
        let Some((mut writer, file)) = self.file else { return Ok(()) };
        writer.flush()?;
        file.publish(self.folder, modified)
    }
}

/// `None` if a writer holds the file, or it has gone. On an error the source stays as it was.
pub(crate) fn to_parquet(
    path: &Path,
    folder: &Folder,
    keep: bool,
) -> io::Result<Option<Converted>> {
    let Some(file) = lock::claim_existing(path)? else { return Ok(None) };
    let (bytes, modified) = file.metadata().and_then(|it| Ok((it.len(), it.modified()?)))?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut tables = Tables::new(folder, &format!("{file_name} {bytes} {modified:?}"), modified);
    let name = tables.name.clone();
    // A source that is kept may have tables already, which these must replace.
    if !keep {
        tables = tables.sorted_by_time();
    }
    let leftover = |ending| Leftover {
        folder,
        name: format!("{}-{name}.{ending}", folder::slug(&file_name)),
        file: None,
    };
    let (mut kept, mut torn) = (leftover("jsonl"), leftover("txt"));

    let (mut converted, mut lost, mut origin) = (Converted::default(), Lost::default(), None);
    jsonl::read(&file, &mut |Line { number, text, parsed, .. }| match parsed {
        Ok(parsed) if parsed.fits_its_table() => {
            let mut record = parsed.record;
            if record.id.is_none() && keep {
                let problem =
                    format!("line {number} has no id, so with --keep it would count twice");
                return Err(io::Error::other(problem));
            }
            converted.rows += 1;
            // With an id, a row that a crash leaves in two files still counts once.
            record.id.get_or_insert_with(|| format!("{name}-{}", converted.rows).into());
            origin.get_or_insert_with(|| record.clone());
            record.event().map_or(Ok(()), |event| tables.push(event, record))
        }
        _ if keep => Ok(()),
        Ok(_) => {
            converted.kept_lines += 1;
            kept.push(text)
        }
        // It was too long to hold, so the file must stay.
        Err(cause) if text.is_empty() => Err(io::Error::other(format!("line {number}: {cause}"))),
        Err(_) => {
            converted.torn_lines += 1;
            lost += Lost::in_lines(text);
            torn.push(text)
        }
    })?;

    if converted.rows == 0 && folder::date_of_log(&file_name).is_none() {
        // It is not a log, or not one that we can do anything for.
        return Ok(Some(Converted::default()));
    }
    if converted.torn_lines > 0 {
        let unknown = || Record { server: Some("unknown".into()), ..Record::default() };
        let mut gap = Record::clone(&gap(
            &origin.unwrap_or_else(unknown),
            crate::now(),
            GapReason::TornLine,
            lost,
        ));
        (gap.id, gap.ts) = (Some(format!("{name}-gap").into()), Some(crate::timestamp(modified)));
        tables.push(Event::Gap, gap)?;
    }
    if file.metadata()?.len() != bytes {
        return Err(io::Error::other("something is writing to it without a lock"));
    }
    tables.publish()?;
    kept.publish(modified)?;
    torn.publish(modified)?;
    if !keep {
        fs::remove_file(path)?;
    }
    Ok(Some(converted))
}

//! The file that is being written: claiming one, rotating it, and letting it go.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mcpblame_record::Record;
use memchr::{memchr, memrchr};

use super::definitions::{Referenced, Written};
use super::lines;
use super::maintenance::Maintenance;
use super::settings::{Destination, Listeners, LogFormat, Rotation};
use crate::folder::{self, Folder, JOURNAL};
use crate::liveness::Marker;
use crate::lock;

/// Small enough to be sealed in the second that a client allows for exiting.
const JOURNAL_BYTES: u64 = 8 << 20;

struct ClaimedFile {
    file: File,
    path: PathBuf,
    opened: Instant,
    definitions: Written,
}

impl ClaimedFile {
    fn new(file: File, path: PathBuf) -> Self {
        Self { file, path, opened: Instant::now(), definitions: Written::default() }
    }

    fn add_definitions(&mut self, wanted: &Referenced) -> io::Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let metadata = self.file.metadata()?;
        let missing =
            self.definitions.missing(wanted, Some(&self.file).filter(|_| metadata.is_file()));
        lines::append(&self.file, metadata.len(), &mut &missing[..])
    }
}

pub(super) struct Output {
    pub(super) destination: Destination,
    /// Those that the lines being written refer to.
    pub(super) definitions: Referenced,
    on_stdout: Written,
    nonce: String,
    origin: Record,
    current: Option<ClaimedFile>,
    date: String,
    /// Of the current file among the day's.
    number: u32,
    marker: Option<Marker>,
    maintenance: Option<Maintenance>,
    listeners: Listeners,
}

impl Output {
    pub(super) fn new(
        destination: Destination,
        nonce: &str,
        origin: Record,
        listeners: Listeners,
    ) -> Self {
        let (nonce, date) = (nonce.to_owned(), String::new());
        Self {
            destination,
            definitions: Referenced::default(),
            on_stdout: Written::default(),
            nonce,
            origin,
            current: None,
            date,
            number: 1,
            marker: None,
            maintenance: None,
            listeners,
        }
    }

    /// Takes what it wrote off `lines`.
    pub(super) fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        while !lines.is_empty() {
            let written = match self.destination.clone() {
                Destination::Folder(folder, format, rotation) => {
                    self.write_to_folder(&folder, format, rotation, lines)
                }
                Destination::File(path, file_mode) => self.write_to_file(&path, file_mode, lines),
                Destination::Stdout => {
                    let mut stdout = io::stdout().lock();
                    stdout
                        .write_all(&self.on_stdout.missing(&self.definitions, None))
                        .and_then(|()| write_to_stream(&mut stdout, lines))
                }
            };
            if written.is_err() {
                // A full disk may have room again once retention has run.
                self.release();
                return written;
            }
        }
        Ok(())
    }

    fn write_to_folder(
        &mut self,
        folder: &Folder,
        format: LogFormat,
        rotation: Rotation,
        lines: &mut &[u8],
    ) -> io::Result<()> {
        let max = rotation.file_bytes.min(rotation.total_bytes / 8).max(1);
        let max = if format == LogFormat::Parquet { max.min(JOURNAL_BYTES) } else { max };
        let today = crate::now().date();
        if self.date != today {
            self.release();
            (self.date, self.number) = (today, 1);
        }
        // Someone may have cleared the folder.
        self.current.take_if(|current| !lock::is_at(&current.file, &current.path));
        let current = match &mut self.current {
            Some(current) => current,
            None => {
                let claimed = self.claim(folder, format, max)?;
                let (origin, listeners) = (&self.origin, self.listeners.clone());
                let start = || Maintenance::start(folder, format, rotation, origin, listeners);
                self.maintenance.get_or_insert_with(start);
                self.current.insert(claimed)
            }
        };
        current.add_definitions(&self.definitions)?;
        let length = current.file.metadata()?.len();
        let room = (max.saturating_sub(length) as usize).min(lines.len());
        let end = memchr(b'\n', &lines[room.saturating_sub(1)..])
            .map_or(lines.len(), |at| room.max(1) + at);
        let mut part = &lines[..end];
        let appended = lines::append(&current.file, length, &mut part);
        *lines = &lines[end - part.len()..];

        if appended.is_ok() && length + end as u64 >= max {
            self.release();
            self.number += 1;
        }
        appended
    }

    /// The day's first file that is neither full nor someone else's.
    fn claim(&mut self, folder: &Folder, format: LogFormat, max: u64) -> io::Result<ClaimedFile> {
        if !self.marker.as_ref().is_some_and(Marker::is_in_place) {
            self.marker = Some(Marker::hold(folder, &self.nonce)?);
        }
        let server = self.origin.server.as_deref().unwrap_or_default();
        let mut options = folder.options();
        // A journal is never continued, so that sealing it twice gives the same files.
        options.create_new(format == LogFormat::Parquet);
        // Windows cannot shorten a file that is opened to append, and a torn line must go.
        options.append(cfg!(unix));
        let (place, name) = match format {
            LogFormat::Jsonl => (folder.make("")?, server.to_owned()),
            LogFormat::Parquet => (folder.make(JOURNAL)?, format!("{}-{server}", self.nonce)),
        };
        loop {
            let path = place.join(folder::log_name(&name, &self.date, self.number));
            match lock::claim(&path, &options) {
                Ok(Some(file)) => {
                    let length = lines::repair_torn_line(&file, &self.origin)?;
                    if length < max {
                        return Ok(ClaimedFile::new(file, path));
                    }
                }
                Ok(None) => {}
                // Another user's file, in a folder that we share.
                Err(_) if path.exists() && self.number < u32::from(u16::MAX) => {}
                Err(error) => return Err(error),
            }
            self.number += 1;
        }
    }

    fn write_to_file(&mut self, path: &Path, file_mode: u32, lines: &mut &[u8]) -> io::Result<()> {
        self.current.take_if(|current| !lock::is_at(&current.file, path));
        let current = match &mut self.current {
            Some(current) => current,
            None => self.current.insert(share(path, file_mode, &self.origin)?),
        };
        current.add_definitions(&self.definitions)?;
        match current.file.metadata()? {
            metadata if metadata.is_file() => lines::append(&current.file, metadata.len(), lines),
            _ => write_to_stream(&mut &current.file, lines),
        }
    }

    pub(super) fn time_to_seal(&self) -> Option<Duration> {
        let Destination::Folder(_, LogFormat::Parquet, rotation) = &self.destination else {
            return None;
        };
        Some(rotation.seal_after.saturating_sub(self.current.as_ref()?.opened.elapsed()))
    }

    pub(super) fn seal_if_due(&mut self) {
        if self.time_to_seal() == Some(Duration::ZERO) {
            self.release();
            self.number += 1;
        }
    }

    fn release(&mut self) {
        if let (Some(_), Some(maintenance)) = (self.current.take().map(drop), &self.maintenance) {
            maintenance.wake();
        }
    }

    pub(super) fn close(mut self) {
        self.marker.take().into_iter().for_each(Marker::release);
        if matches!(self.destination, Destination::Folder(_, LogFormat::Parquet, _)) {
            self.release();
        }
        self.current = None;
        self.maintenance.take().into_iter().for_each(Maintenance::finish);
    }
}

/// Several wrappers may be given one file. Each appends whole batches, and holds a shared lock that
/// keeps `compact` away.
fn share(path: &Path, file_mode: u32, origin: &Record) -> io::Result<ClaimedFile> {
    let folder = Folder { path: path.parent().unwrap_or(path).to_owned(), file_mode };
    if !folder.path.as_os_str().is_empty() {
        folder.make("")?;
    }
    let is_stream = path.metadata().is_ok_and(|it| !it.is_file());
    if !is_stream && let Some(alone) = lock::claim(path, &folder.options())? {
        lines::repair_torn_line(&alone, origin)?;
    }
    // A pipe that we also held open for reading would never tell us that its reader left.
    let file = folder.options().read(!is_stream).append(true).open(path)?;
    if cfg!(unix) && !is_stream {
        file.lock_shared()?;
    }
    Ok(ClaimedFile::new(file, path.to_owned()))
}

/// In pieces that a pipe takes whole, so that writers sharing it do not mix their lines.
fn write_to_stream(stream: &mut impl Write, lines: &mut &[u8]) -> io::Result<()> {
    const ATOMIC_BYTES: usize = 4096;
    let fitting = memrchr(b'\n', &lines[..lines.len().min(ATOMIC_BYTES)]);
    let end = fitting.or_else(|| memchr(b'\n', lines)).map_or(lines.len(), |at| at + 1);
    stream.write_all(&lines[..end])?;
    stream.flush()?;
    *lines = &lines[end..];
    Ok(())
}

//! Parquet tables: one for each event, with the fields of its JSON as typed columns.

mod checksum;
mod columns;
mod keys;
mod rows;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::CrcWriter;
use mcpblame_record::{Event, Record};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

use crate::folder::{self, Folder, JOURNAL};
use crate::lock;

pub(crate) use checksum::verified_times;
pub(crate) use keys::KeyedTable;
pub(crate) use rows::{has_only_our_columns, kind_of, read};

const CREATOR_MARK: &str = "mcpblame version ";
const BATCH_ROWS: usize = 256;
const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 64 << 10;

/// A file in the making. Without its footer it is unreadable, so it appears by rename.
pub(crate) struct NewFile {
    file: File,
    temporary: PathBuf,
    target: PathBuf,
}

impl NewFile {
    pub(crate) fn create(folder: &Folder, target: PathBuf) -> io::Result<Self> {
        let place = folder.make(JOURNAL)?;
        loop {
            let temporary = place.join(format!("{}.tmp", folder::random_hex(8)));
            // The lock keeps `sweep` away, unless that came first.
            if let Some(file) = lock::claim(&temporary, &folder.options())? {
                return Ok(Self { file, temporary, target });
            }
        }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// `modified` is its source's, so that retention knows the age of what it holds.
    pub(crate) fn publish(self, folder: &Folder, modified: SystemTime) -> io::Result<()> {
        self.file.set_modified(modified)?;
        self.file.sync_data()?;
        let place = folder.make(self.target.parent().unwrap_or(Path::new("")))?;
        fs::rename(&self.temporary, folder.path.join(&self.target))?;
        // The source is deleted next, and a power cut must not undo only the rename.
        let _ = File::open(place).and_then(|place| place.sync_all());
        Ok(())
    }

    /// For a file that replaces no source, and so need not outlast a power cut.
    pub(crate) fn publish_unsynced(self, folder: &Folder) -> io::Result<()> {
        fs::rename(&self.temporary, folder.path.join(&self.target))
    }

    /// Removes what killed processes left half made.
    pub(crate) fn sweep(folder: &Folder) {
        for path in folder::entries(&folder.path.join(JOURNAL)) {
            if folder::file_name(&path).ends_with(".tmp")
                && let Ok(Some(_held)) = lock::claim_existing(&path)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

pub(crate) struct TableWriter {
    event: Event,
    rows: Vec<Record>,
    writer: ArrowWriter<CrcWriter<File>>,
    file: NewFile,
}

impl TableWriter {
    /// Relative to the folder.
    pub(crate) fn path(event: Event, date: &str, name: &str) -> PathBuf {
        [event.word(), &format!("date={date}"), &format!("{name}.parquet")].iter().collect()
    }

    pub(crate) fn create(folder: &Folder, event: Event, path: PathBuf) -> io::Result<Self> {
        let file = NewFile::create(folder, path)?;
        let properties = WriterProperties::builder()
            .set_created_by([CREATOR_MARK, env!("CARGO_PKG_VERSION")].concat())
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_page_size_limit(PAGE_BYTES)
            .build();
        let schema = columns::batch(event, &[]).map_err(io::Error::other)?.schema();
        let writer = ArrowWriter::try_new(
            CrcWriter::new(file.file().try_clone()?),
            schema,
            Some(properties),
        )?;
        Ok(Self { event, rows: Vec::new(), writer, file })
    }

    pub(crate) fn push(&mut self, record: Record) -> io::Result<()> {
        // Captured payloads and contracts are large, so they are not left to pile up.
        let is_heavy = [&record.request, &record.response, &record.contract]
            .into_iter()
            .flatten()
            .any(|it| it.len() > PAGE_BYTES);
        self.rows.push(record);
        if is_heavy || self.rows.len() >= BATCH_ROWS { self.write_rows() } else { Ok(()) }
    }

    fn write_rows(&mut self) -> io::Result<()> {
        self.writer.write(&columns::batch(self.event, &self.rows).map_err(io::Error::other)?)?;
        self.rows.clear();
        if self.writer.in_progress_size() > GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<NewFile> {
        self.write_rows()?;
        self.writer.flush()?;
        self.writer.sync()?;
        let data_bytes = self.writer.inner().crc().amount().into();
        for entry in checksum::entries(self.writer.inner().crc()) {
            self.writer.append_key_value_metadata(entry);
        }
        self.writer.close()?;
        checksum::write_footer_sum(self.file.file(), data_bytes)?;
        Ok(self.file)
    }
}

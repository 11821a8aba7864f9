//! Parquet tables: one for each event, with the fields of its JSON as typed columns.

mod checksum;
mod columns;
mod guard;
mod keys;
mod rows;

use std::fs::File;
use std::io;
use std::path::PathBuf;

use flate2::CrcWriter;
use mcpblame_record::{Event, Record};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

use crate::folder::Folder;
use crate::new_file::NewFile;
use checksum::CREATOR_MARK;
pub(crate) use checksum::verified_times;
pub(crate) use keys::KeyedTable;
pub(crate) use rows::{check_sums, has_only_our_columns, has_text, kind_of, read, read_where};

const BATCH_ROWS: usize = 256;
const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 64 << 10;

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

//! Two CRC-32s in a table's footer: of the data, and of all that follows it. A damaged Parquet file
//! often decodes without an error, to other rows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::{Crc, CrcReader};
use mcpblame_record::{Field, Timestamp};
use parquet::file::metadata::{KeyValue, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;

use super::guard::guarded;

pub(super) const CREATOR_MARK: &str = "mcpblame version ";

/// The length of the data, and its sum.
const DATA_KEY: &str = "mcpblame.crc32";
/// Files of the first release have none.
const FOOTER_KEY: &str = "mcpblame.footer";
/// Eight hexadecimal digits follow, which count as zeros in the sum.
const FOOTER_MARK: &str = "footer-crc32:";
const BLANK_SUM: &[u8; 8] = b"00000000";
/// The writer's name is this near the end. Only three bytes for each column follow it.
const WRITER_NAME_BYTES: u64 = 1024;

pub(super) fn entries(data: &Crc) -> [KeyValue; 2] {
    [
        KeyValue::new(DATA_KEY.to_owned(), format!("{} {}", data.amount(), data.sum())),
        KeyValue::new(FOOTER_KEY.to_owned(), format!("{FOOTER_MARK}00000000")),
    ]
}

/// With the page indexes before it.
struct Footer(Bytes);

impl Footer {
    fn read(source: &impl ChunkReader, data_bytes: u64) -> io::Result<Self> {
        let length = source.len().saturating_sub(data_bytes);
        Ok(Self(source.get_bytes(data_bytes, length as usize)?))
    }

    fn place_of_sum(&self) -> Option<Range<usize>> {
        let start = memchr::memmem::rfind(&self.0, FOOTER_MARK.as_bytes())? + FOOTER_MARK.len();
        Some(start..start + BLANK_SUM.len()).filter(|it| it.end <= self.0.len())
    }

    fn sum(&self, place: &Range<usize>) -> String {
        let mut crc = Crc::new();
        for part in [&self.0[..place.start], BLANK_SUM, &self.0[place.end..]] {
            crc.update(part);
        }
        format!("{:08x}", crc.sum())
    }
}

/// For a table that has just been closed.
pub(super) fn write_footer_sum(mut file: &File, data_bytes: u64) -> io::Result<()> {
    let footer = Footer::read(file, data_bytes)?;
    let place = footer.place_of_sum().ok_or_else(|| damaged("its footer has no checksum"))?;
    file.seek(SeekFrom::Start(data_bytes + place.start as u64))?;
    file.write_all(footer.sum(&place).as_bytes())
}

fn damaged(how: &str) -> io::Error {
    io::Error::other(format!("damaged Parquet data: {how}"))
}

fn value_of<'a>(metadata: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    metadata.file_metadata().key_value_metadata()?.iter().find(|it| it.key == key)?.value.as_deref()
}

/// The first and last `ts` in each row group of calls or sessions, if a whole footer of ours vouches for them.
pub(crate) fn verified_times(file: &File) -> Option<Vec<[Timestamp; 2]>> {
    let metadata = guarded(|| Ok(ParquetMetaDataReader::new().parse_and_finish(file)?)).ok()?;
    let footer =
        Footer::read(file, value_of(&metadata, DATA_KEY)?.split(' ').next()?.parse().ok()?).ok()?;
    footer
        .place_of_sum()
        .filter(|place| footer.sum(place).as_bytes() == &footer.0[place.clone()])?;
    let columns = metadata.file_metadata().schema_descr().columns();
    let place_of = |name| columns.iter().position(|it| it.name() == name);
    let ts = place_of("transport").and(place_of("ts"))?;
    let times = metadata.row_groups().iter().map(|group| match group.column(ts).statistics()? {
        Statistics::Int64(it) if it.null_count_opt() == Some(0) => {
            Some([*it.min_opt()?, *it.max_opt()?].map(Timestamp::from_micros))
        }
        _ => None,
    });
    times.collect()
}

pub(super) fn verify(source: &impl ChunkReader, metadata: &ParquetMetaData) -> io::Result<()> {
    let value = |key| value_of(metadata, key);
    let stated = value(DATA_KEY).and_then(|it| it.split_once(' '));
    let data_bytes = stated.and_then(|it| it.0.parse().ok()).unwrap_or(0);
    let mut data = CrcReader::new(source.get_read(0)?.take(data_bytes));
    io::copy(&mut data, &mut io::sink())?;
    if stated.is_none_or(|it| it.1 != data.crc().sum().to_string()) {
        // Another tool that rewrites the file may carry our keys over, but not our name as its writer.
        // That is also looked for in the bytes, because a damaged footer can parse without it.
        let end = Footer::read(source, source.len().saturating_sub(WRITER_NAME_BYTES))?;
        let has = |text: &str| memchr::memmem::find(&end.0, text.as_bytes()).is_some();
        let is_named =
            metadata.file_metadata().created_by().is_some_and(|it| it.starts_with(CREATOR_MARK));
        let is_ours = is_named || (has(CREATOR_MARK) && has(FOOTER_MARK));
        return if is_ours { Err(damaged("the checksum is wrong")) } else { Ok(()) };
    }
    let footer = Footer::read(source, data_bytes)?;
    let is_whole = match footer.place_of_sum() {
        Some(place) => footer.sum(&place).as_bytes() == &footer.0[place],
        None => value(FOOTER_KEY).is_none() && is_plausible(metadata),
    };
    if is_whole { Ok(()) } else { Err(damaged("the footer is not as it was written")) }
}

/// All that can be checked of a footer with no sum. It is from a release whose columns we all know.
fn is_plausible(metadata: &ParquetMetaData) -> bool {
    let about = metadata.file_metadata();
    let rows: Option<i64> =
        metadata.row_groups().iter().try_fold(0, |sum: i64, it| sum.checked_add(it.num_rows()));
    rows == Some(about.num_rows())
        && about.schema().get_fields().iter().all(|it| Field::named(it.name()).is_some())
}

//! The file of one day's summary. It is a cache: one that is damaged, or whose inputs have changed, is passed over.
//!
//! It holds a magic word, the length and the CRC-32 of a header, the header as JSON, the compressed parts, and
//! a CRC-32 of all that. The header has its own, because its inputs' times are used before the rest is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::{Crc, CrcReader, CrcWriter};
use mcpblame_record::{Stretch, SummaryParts, SummarySink, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::folder::{self, Folder, SUMMARIES};
use crate::read::spans::Span;

const MAGIC: &[u8; 20] = b"mcpblame summary v1\n";
const UNDATED: &str = "undated";
/// A smaller one is held in memory, and a larger one stays open.
const SMALL_BYTES: usize = 1 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// What it can answer, and which version made it.
    pub(crate) kind: String,
    /// The start of its day, in microseconds.
    pub(crate) day: i64,
    /// Every file that has a record of the day, by its stamp.
    pub(crate) inputs: BTreeMap<String, Span>,
    /// The bytes of each part. There are none if the day was too small to be worth it.
    pub(crate) parts: Vec<u64>,
}

impl Header {
    pub(crate) fn file_name(&self) -> String {
        file_name(Stretch::day_from(self.day), &[&self.kind])
    }
}

/// The date, and a hash of each text. The last text is the kind.
pub(crate) fn file_name(day: Stretch, texts: &[&str]) -> String {
    let date = day.first().map_or(UNDATED.into(), |first| first.date());
    texts.iter().fold(date, |name, text| format!("{name}-{}", folder::derived_name(text)))
}

/// Other files among the summaries are not ours to delete.
pub(crate) fn is_file_name(name: &str) -> bool {
    let dated = name.split_at_checked(10).filter(|(date, _)| Timestamp::parse(date).is_some());
    let hashes = dated.map(|(_, rest)| rest).or(name.strip_prefix(UNDATED));
    let hashes = hashes.and_then(|rest| rest.strip_prefix('-'));
    hashes.is_some_and(|hashes| hashes.split('-').all(folder::is_derived_name))
}

/// The kind that a sink makes, of a day among many.
pub(crate) fn stored_kind(sink: &impl SummarySink) -> Option<String> {
    sink.kinds(usize::MAX).pop()
}

/// Going by a file's name.
pub(crate) fn is_of_kinds(name: &str, kinds: &[String]) -> bool {
    kinds.iter().any(|kind| name.ends_with(&folder::derived_name(kind)))
}

trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// A summary's compressed parts.
pub(crate) struct Packed {
    source: Box<dyn Source>,
    start: u64,
    pub(crate) parts: Vec<u64>,
}

impl Packed {
    pub(crate) fn new(parts: &[Vec<u8>], level: i32) -> Self {
        let compress = |part: &Vec<u8>| zstd::bulk::compress(part, level);
        let parts = parts.iter().map(compress).collect::<io::Result<Vec<_>>>();
        let parts = parts.expect("any bytes can be compressed");
        let mut file = SpooledTempFile::new(SMALL_BYTES);
        // With no room on disk, it stays in memory.
        let source: Box<dyn Source> = match parts.iter().try_for_each(|part| file.write_all(part)) {
            Ok(()) => Box::new(file),
            Err(_) => Box::new(Cursor::new(parts.concat())),
        };
        Self { source, start: 0, parts: parts.iter().map(|part| part.len() as u64).collect() }
    }

    /// With the parts that the header names: all of them, or none.
    pub(crate) fn write(&mut self, header: &Header, out: &mut dyn Write) -> io::Result<()> {
        let (mut out, json) = (CrcWriter::new(out), serde_json::to_vec(header)?);
        let [length, sum] = [json.len() as u32, crc_of(&json)].map(u32::to_le_bytes);
        out.write_all(&[&MAGIC[..], &length, &sum, &json].concat())?;
        self.source.seek(SeekFrom::Start(self.start))?;
        io::copy(&mut (&mut self.source).take(header.parts.iter().sum()), &mut out)?;
        let sum = out.crc().sum();
        out.write_all(&sum.to_le_bytes())
    }

    pub(crate) fn into_parts(self) -> SummaryParts {
        let Self { source, start, parts } = self;
        let source = Mutex::new(source);
        let read = move |number: usize| -> io::Result<Vec<u8>> {
            let mut packed = vec![0; *parts.get(number).ok_or(io::ErrorKind::NotFound)? as usize];
            let mut source = source.lock();
            source.seek(SeekFrom::Start(start + parts[..number].iter().sum::<u64>()))?;
            source.read_exact(&mut packed)?;
            drop(source);
            zstd::decode_all(&packed[..])
        };
        Arc::new(move |number| read(number).unwrap_or_default())
    }
}

/// A summary that was found, and is not verified yet.
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) header: Header,
}

fn crc_of(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Also returns where the parts begin.
fn read_header(mut source: impl Read) -> Option<(Header, u64)> {
    let mut start = [0; MAGIC.len() + 8];
    source.read_exact(&mut start).ok()?;
    let (length, sum) = start.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (length, mut json) = (u32::from_le_bytes(*length).into(), Vec::new());
    source.take(length).read_to_end(&mut json).ok()?;
    (crc_of(&json).to_le_bytes() == sum).then_some(())?;
    Some((serde_json::from_slice(&json).ok()?, start.len() as u64 + length))
}

impl Found {
    pub(crate) fn at(path: PathBuf) -> Option<Self> {
        let (header, _) = read_header(File::open(&path).ok().filter(|_| path.is_file())?)?;
        Some(Self { path, header })
    }

    /// `None` if it is damaged, or has been replaced since it was found.
    pub(crate) fn verified(&self) -> Option<Packed> {
        let mut file = File::open(&self.path).ok()?;
        let length = file.metadata().ok()?.len();
        let mut source: Box<dyn Source> = if length > SMALL_BYTES as u64 {
            Box::new(file)
        } else {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok()?;
            Box::new(Cursor::new(bytes))
        };
        let mut summed = CrcReader::new((&mut source).take(length.checked_sub(4)?));
        let (header, start) = read_header(&mut summed)?;
        io::copy(&mut BufReader::with_capacity(64 << 10, &mut summed), &mut io::sink()).ok()?;
        let (sum, mut stated) = (summed.crc().sum(), [0; 4]);
        source.read_exact(&mut stated).ok()?;
        let is_whole = sum.to_le_bytes() == stated && header == self.header;
        is_whole.then_some(Packed { source, start, parts: header.parts })
    }
}

/// Of those beside the logs.
pub(crate) fn remove_all(folder: &Folder, is_wanted: impl Fn(&Path) -> bool) {
    for path in folder::entries(&folder.path.join(SUMMARIES)) {
        if is_file_name(folder::file_name(&path)) && is_wanted(&path) {
            let _ = fs::remove_file(&path);
        }
    }
}

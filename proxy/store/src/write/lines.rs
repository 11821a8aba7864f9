//! Keeps a JSONL file to whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use mcpblame_record::{GapReason, Record, Timestamp, parse_json};
use memchr::memrchr;

use crate::gap::{Lost, gap};
use crate::read::jsonl::start_of_last_line;

const BLOCK_BYTES: u64 = 64 << 10;

pub(super) fn gap_line(origin: &Record, time: Timestamp, reason: GapReason, lost: Lost) -> Vec<u8> {
    let mut line = Vec::new();
    gap(origin, time, reason, lost).write_line(&mut line);
    line
}

/// Writes `lines` at the end of a file of `length` bytes, and takes what was written off them.
/// If the disk fills in the middle of a line, that line is taken out of the file again.
pub(super) fn append(mut file: &File, length: u64, lines: &mut &[u8]) -> io::Result<()> {
    let Err(error) = file.write_all(lines) else {
        *lines = &[];
        return Ok(());
    };
    let written = file.metadata().map_or(0, |it| it.len().saturating_sub(length) as usize);
    let whole = memrchr(b'\n', &lines[..written.min(lines.len())]).map_or(0, |at| at + 1);
    let _ = file.set_len(length + whole as u64);
    *lines = &lines[whole..];
    Err(error)
}

pub(super) fn ends_mid_line(mut file: &File) -> bool {
    let mut last = [b'\n'];
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).is_ok() && last != *b"\n"
}

/// Replaces a torn last line with a gap, because jq drops all that follows one. The caller holds
/// the lock. Returns the file's length, and leaves the cursor there.
pub(super) fn repair_torn_line(mut file: &File, writer: &Record) -> io::Result<u64> {
    let length = file.seek(SeekFrom::End(0))?;
    if !ends_mid_line(file) {
        return file.seek(SeekFrom::End(0));
    }
    let start = start_of_last_line(file, length)?;
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut tail)?;
    let replacement = if parse_json(&tail).is_ok() {
        b"\n".to_vec()
    } else {
        let mut first = Vec::new();
        file.rewind()?;
        BufReader::new(file.take(BLOCK_BYTES)).read_until(b'\n', &mut first)?;
        let origin = parse_json(&first).map_or_else(|_| writer.clone(), |parsed| parsed.record);
        file.set_len(start)?;
        gap_line(&origin, crate::now(), GapReason::TornLine, Lost::in_lines(&tail))
    };
    append(file, file.seek(SeekFrom::End(0))?, &mut &replacement[..])?;
    file.stream_position()
}

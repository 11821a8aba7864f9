//! Keeps a JSONL file to whole lines, and counts those that do not make it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::AddAssign;

use mcpblame_observe::record::{Event, GapReason, parse_json};
use mcpblame_observe::{Masked, Record};
use memchr::memrchr;

use crate::folder::random_hex;

/// `event` is the first field that a line has.
const CALL_START: &[u8] = br#"{"event":"mcp_call""#;
const GAP_START: &[u8] = br#"{"event":"mcp_gap""#;
const BLOCK_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lost {
    pub(crate) calls: u64,
    pub(crate) others: u64,
}

impl AddAssign for Lost {
    fn add_assign(&mut self, more: Self) {
        *self = Self { calls: self.calls + more.calls, others: self.others + more.others };
    }
}

impl Lost {
    pub(crate) fn of_gap(gap: &Record) -> Self {
        let count = |count: Option<i64>| count.unwrap_or(0).max(0) as u64;
        Self { calls: count(gap.count), others: count(gap.other_count) }
    }

    /// A lost gap loses all that it counted.
    pub(crate) fn in_lines(lines: &[u8]) -> Self {
        let mut lost = Self::default();
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let gap = line.starts_with(GAP_START).then(|| parse_json(line).ok()).flatten();
            lost += match gap.map(|gap| gap.record) {
                Some(gap) => Self::of_gap(&gap),
                None if is_call(line) => Self { calls: 1, others: 0 },
                None => Self { calls: 0, others: 1 },
            };
        }
        lost
    }
}

/// A line torn before its event shows was most likely a call.
fn is_call(line: &[u8]) -> bool {
    let start = &line[..line.len().min(CALL_START.len() + 8)];
    CALL_START.starts_with(line)
        || memchr::memmem::find(start, Event::Call.word().as_bytes()).is_some()
}

pub(crate) fn gap(origin: &Record, reason: GapReason, lost: Lost) -> Masked {
    Masked::gap(origin, random_hex(10).into(), crate::now(), reason, (lost.calls, lost.others))
}

pub(super) fn gap_line(origin: &Record, reason: GapReason, lost: Lost) -> Vec<u8> {
    let mut line = Vec::new();
    gap(origin, reason, lost).write_line(&mut line);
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
pub(super) fn mend(mut file: &File, writer: &Record) -> io::Result<u64> {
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
        gap_line(&origin, GapReason::TornLine, Lost::in_lines(&tail))
    };
    append(file, file.seek(SeekFrom::End(0))?, &mut &replacement[..])?;
    file.stream_position()
}

fn start_of_last_line(mut file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(BLOCK_BYTES);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        if let Some(at) = memrchr(b'\n', &block) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

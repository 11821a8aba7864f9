//! Counts records that were lost, for an `mcp_gap` and for whoever watches.

use std::ops::AddAssign;

use mcpblame_observe::Masked;
use mcpblame_record::{Event, GapReason, Record, Timestamp, parse_json};

use crate::folder::random_hex;

/// `event` is the first field that a line has.
const CALL_START: &[u8] = br#"{"event":"mcp_call""#;
const GAP_START: &[u8] = br#"{"event":"mcp_gap""#;

/// Hears at once of what the logs will say later, or never.
pub trait Monitor: Send + Sync {
    /// `origin` is any record of the server and side that lost them.
    fn lost(&self, origin: &Record, reason: GapReason, lost: Lost);

    /// A row that another process wrote, and that the bucket now has.
    fn shipped(&self, row: &Record);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    pub calls: u64,
    pub others: u64,
}

impl AddAssign for Lost {
    fn add_assign(&mut self, more: Self) {
        *self = Self { calls: self.calls + more.calls, others: self.others + more.others };
    }
}

impl Lost {
    pub fn from_gap(gap: &Record) -> Self {
        let count = |count: Option<i64>| count.unwrap_or(0).max(0) as u64;
        Self { calls: count(gap.count), others: count(gap.other_count) }
    }

    /// A lost gap loses all that it counted.
    pub(crate) fn in_lines(lines: &[u8]) -> Self {
        let mut lost = Self::default();
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let gap = line.starts_with(GAP_START).then(|| parse_json(line).ok()).flatten();
            lost += match gap.map(|gap| gap.record) {
                Some(gap) => Self::from_gap(&gap),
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

pub(crate) fn gap(origin: &Record, time: Timestamp, reason: GapReason, lost: Lost) -> Masked {
    Masked::gap(origin, random_hex(10).into(), time, reason, (lost.calls, lost.others))
}

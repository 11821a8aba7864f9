//! stdio framing: one message a line.

use memchr::memchr;

use super::{Collector, Frame};
use crate::estimate_requests;

#[derive(Default)]
pub struct LineFramer {
    line: Collector,
    /// Bytes were lost, and the line now arriving has no start.
    headless: bool,
}

impl LineFramer {
    /// A frame has no line feed, but keeps a carriage return: to JSON that is white space.
    ///
    /// Returns how many requests seem to be in the remains of a line that lost its start.
    pub fn push(&mut self, mut bytes: &[u8], limit: usize, mut each: impl FnMut(Frame<'_>)) -> u64 {
        let mut skipped = 0;
        if self.headless {
            let end = memchr(b'\n', bytes);
            let (remains, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            (skipped, bytes, self.headless) = (estimate_requests(remains), rest, end.is_none());
        }
        while let Some(end) = memchr(b'\n', bytes) {
            if self.line.is_empty() && end <= limit {
                each(Frame::whole(&bytes[..end]));
            } else {
                self.line.push(&bytes[..end], limit);
                each(self.line.frame());
                self.line.clear();
            }
            bytes = &bytes[end + 1..];
        }
        self.line.push(bytes, limit);
        skipped
    }

    /// At the end of the stream, gives the last line if it has no line feed.
    pub fn finish(&mut self, each: impl FnOnce(Frame<'_>)) {
        if !self.line.is_empty() {
            each(self.line.frame());
        }
        self.line.clear();
    }

    /// Gives up the line in progress, and returns how many requests it seemed to hold.
    /// `mid_line` says that the next bytes do not start a line.
    pub(crate) fn lose(&mut self, mid_line: bool) -> u64 {
        let lost = estimate_requests(self.line.frame().bytes);
        self.line.clear();
        self.headless = mid_line;
        lost
    }
}

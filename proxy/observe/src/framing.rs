//! Cuts a stream of bytes into messages. Where the chunks end makes no difference.

mod decode;
mod lines;
mod outline;
mod sse;

pub(crate) use decode::Decoder;
pub use lines::LineFramer;
pub use sse::{SseEvent, SseFramer};

use outline::Outline;

/// One line, event or body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub bytes: &'a [u8],
    /// As it was sent, which for an oversize frame is more than `bytes` holds.
    pub size: usize,
    /// `bytes` is only an outline: the outer keys and their short values.
    pub oversize: bool,
}

impl<'a> Frame<'a> {
    pub(crate) fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, size: bytes.len(), oversize: false }
    }
}

/// Gathers one frame. Past its limit it keeps an outline, so memory stays bounded.
#[derive(Default)]
pub(crate) struct Collector {
    bytes: Vec<u8>,
    size: usize,
    outline: Option<Box<Outline>>,
}

impl Collector {
    /// What a thousand idle streams may each keep between messages.
    const KEPT_CAPACITY: usize = 4096;

    pub(crate) fn push(&mut self, bytes: &[u8], limit: usize) {
        self.size += bytes.len();
        if self.outline.is_none() && self.size <= limit {
            return self.bytes.extend_from_slice(bytes);
        }
        let gathered = std::mem::take(&mut self.bytes);
        let outline = self.outline.get_or_insert_default();
        outline.push(&gathered);
        outline.push(bytes);
    }

    pub(crate) fn frame(&self) -> Frame<'_> {
        let bytes = self.outline.as_ref().map_or(&self.bytes[..], |outline| outline.bytes());
        Frame { bytes, size: self.size, oversize: self.outline.is_some() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.size == 0
    }

    pub(crate) fn held(&self) -> usize {
        self.frame().bytes.len()
    }

    pub(crate) fn clear(&mut self) {
        if self.bytes.capacity() > Self::KEPT_CAPACITY {
            self.bytes = Vec::new();
        }
        self.bytes.clear();
        self.size = 0;
        self.outline = None;
    }
}

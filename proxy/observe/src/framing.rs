//! Cuts a stream of bytes into messages. Where the chunks end makes no difference.

mod decode;
mod lines;
mod outline;
mod sse;

use std::cell::RefCell;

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

thread_local! {
    /// The largest buffer that has come free. Fresh pages cost more than reading a message does.
    static SPARE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn free_spare() {
    SPARE.take();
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
    const LARGE: usize = 128 << 10;

    pub(crate) fn push(&mut self, bytes: &[u8], limit: usize) {
        self.size += bytes.len();
        if self.outline.is_none() && self.size <= limit {
            if self.size > self.bytes.capacity().max(Self::LARGE) {
                self.take_spare();
            }
            return self.bytes.extend_from_slice(bytes);
        }
        let gathered = std::mem::take(&mut self.bytes);
        let outline = self.outline.get_or_insert_default();
        outline.push(&gathered);
        outline.push(bytes);
    }

    fn take_spare(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            if spare.capacity() >= self.size {
                spare.extend_from_slice(&self.bytes);
                self.bytes = std::mem::take(spare);
            }
        });
    }

    fn give_up_buffer(&mut self) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        SPARE.with_borrow_mut(|spare| {
            if bytes.capacity() > spare.capacity() {
                *spare = bytes;
            }
        });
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
            self.give_up_buffer();
        }
        self.bytes.clear();
        self.size = 0;
        self.outline = None;
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if self.bytes.capacity() >= Self::LARGE {
            self.give_up_buffer();
        }
    }
}

//! Cuts a stream of bytes into messages. Where the chunks end makes no difference.

mod decode;
mod lines;
mod skeleton;
mod sse;

use std::cell::RefCell;

use memchr::memmem;

use skeleton::Skeleton;

pub(crate) use decode::Decoder;
pub use lines::LineFramer;
pub use sse::{SseEvent, SseFramer};

/// One line, event or body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub bytes: &'a [u8],
    /// As it was sent, which for an oversize frame is more than `bytes` holds.
    pub size: usize,
    /// `bytes` is only a skeleton: the outer keys and their short values.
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

/// Gathers one frame. Past its limit it keeps a skeleton, so memory stays bounded.
#[derive(Default)]
pub(crate) struct Collector {
    bytes: Vec<u8>,
    size: usize,
    skeleton: Option<Box<Skeleton>>,
}

impl Collector {
    /// What a thousand idle streams may each keep between messages.
    const KEPT_CAPACITY: usize = 4096;
    const LARGE: usize = 128 << 10;

    pub(crate) fn push(&mut self, bytes: &[u8], limit: usize) {
        self.size += bytes.len();
        if self.skeleton.is_none() && self.size <= limit {
            if self.size > self.bytes.capacity().max(Self::LARGE) {
                self.take_spare();
            }
            return self.bytes.extend_from_slice(bytes);
        }
        let gathered = std::mem::take(&mut self.bytes);
        let skeleton = self.skeleton.get_or_insert_default();
        skeleton.push(&gathered);
        skeleton.push(bytes);
    }

    /// Keeps only the skeleton of a large frame.
    pub(crate) fn shed(&mut self) {
        if self.bytes.len() > Self::LARGE {
            self.push(&[], 0);
        }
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
        let bytes = self.skeleton.as_ref().map_or(&self.bytes[..], |skeleton| skeleton.bytes());
        Frame { bytes, size: self.size, oversize: self.skeleton.is_some() }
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
        self.skeleton = None;
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if self.bytes.capacity() >= Self::LARGE {
            self.give_up_buffer();
        }
    }
}

/// How many requests these bytes seem to hold. For bytes that there was no room to read.
/// A method that is cut off before it shows whether it is a notification does not count yet.
pub fn estimate_requests(bytes: &[u8]) -> u64 {
    const KEY: &[u8] = br#""method""#;
    const NOTIFICATION: &[u8] = b"\"notifications";
    let is_request = |at: &usize| {
        let value = bytes[at + KEY.len()..].trim_ascii_start().strip_prefix(b":");
        let value = value.unwrap_or_default().trim_ascii_start();
        !value.starts_with(NOTIFICATION) && !NOTIFICATION.starts_with(value)
    };
    memmem::find_iter(bytes, KEY).filter(is_request).count() as u64
}

//! What has come from one socket and has not been passed on. It is large only while much is coming.

use std::cell::RefCell;
use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// What a thousand quiet streams may each keep.
pub(super) const QUIET_BYTES: usize = 8 << 10;
const BUSY_BYTES: usize = 128 << 10;
const MOST_SPARE: usize = 8;

thread_local! {
    /// Large buffers go round, because fresh pages cost more than filling them does.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Incoming {
    bytes: Vec<u8>,
    start: usize,
    was_full: bool,
}

impl Incoming {
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub(super) fn take(&mut self, count: usize) -> &[u8] {
        self.start += count;
        &self.bytes[self.start - count..self.start]
    }

    /// Returns zero at the end of the stream. It may be cancelled.
    pub(super) async fn fill(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<usize> {
        if self.was_full && self.bytes.capacity() < BUSY_BYTES {
            self.move_to(
                SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(BUSY_BYTES)),
            );
        } else if self.bytes.len() < QUIET_BYTES {
            self.rest();
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        if self.bytes.len() == self.bytes.capacity() {
            self.bytes.reserve(QUIET_BYTES);
        }
        let length = socket.read_buf(&mut self.bytes).await?;
        self.was_full = self.bytes.len() == self.bytes.capacity();
        Ok(length)
    }

    /// At the end of a message.
    pub(super) fn rest(&mut self) {
        self.was_full = false;
        if self.bytes.capacity() >= BUSY_BYTES && self.unread().len() < QUIET_BYTES {
            let mut large = self.move_to(Vec::with_capacity(QUIET_BYTES));
            large.clear();
            SPARE
                .with_borrow_mut(|spare| spare.extend((spare.len() < MOST_SPARE).then_some(large)));
        }
    }

    fn move_to(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.extend_from_slice(self.unread());
        self.start = 0;
        std::mem::replace(&mut self.bytes, buffer)
    }
}

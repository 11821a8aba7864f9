//! One budget for the memory of the whole process.
//!
//! The allocator counts what is in use, so the transport's buffers and the libraries' count too.
//! Whatever is about to grow asks first, and the least needed is refused first. Forwarding is
//! never refused, and only takes smaller buffers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub static MEMORY: MemoryBudget = MemoryBudget::new();

/// With the percentage of the limit that may be in use for it to grow. The rest is for code, small
/// allocations, the allocator's slack, and connections that are still to come.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Refused, a message is read as a skeleton.
    Messages = 35,
    /// Refused, a compressed body is not read. From here on, unfinished messages are also let go.
    Decoding = 45,
    /// Refused, a large request cannot be sent again.
    Resending = 54,
    /// Refused, traffic or records are only counted.
    Queues = 55,
}

#[derive(Debug)]
pub struct MemoryBudget {
    limit: AtomicUsize,
    used: AtomicUsize,
}

impl MemoryBudget {
    const fn new() -> Self {
        Self { limit: AtomicUsize::new(usize::MAX), used: AtomicUsize::new(0) }
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    #[inline]
    pub fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    #[inline]
    pub fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// How many more bytes may be taken for this.
    pub fn room(&self, purpose: Purpose) -> usize {
        (self.limit() / 100 * purpose as usize).saturating_sub(self.used.load(Relaxed))
    }

    /// How large a message may grow, of which `held` bytes are here. Small ones are always read.
    pub(crate) fn room_for_message(&self, held: usize) -> usize {
        const SMALL: usize = 4 << 10;
        self.room(Purpose::Messages).saturating_add(held).max(SMALL)
    }
}

/// For memory that a C library takes, which the allocator does not see.
#[derive(Default)]
pub(crate) struct Charge(usize);

impl Charge {
    pub(crate) fn add_up_to(&mut self, bytes: usize, most: usize) {
        let bytes = bytes.min(most.saturating_sub(self.0));
        MEMORY.charge(bytes);
        self.0 += bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        MEMORY.release(self.0);
    }
}

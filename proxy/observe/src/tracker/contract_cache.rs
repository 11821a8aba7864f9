//! The tool lists in recent use, and the pages of those that are not complete yet.

use std::sync::Arc;

use lru::LruCache;
use mcpblame_contract::{Checker, Contract};
use mcpblame_record::{Moment, Text};

use super::caller::SessionId;
use crate::Limits;
use crate::digest::cache;
use crate::memory::MEMORY;

pub(super) struct ListedContract {
    pub(super) hash: Text,
    pub(super) at: Moment,
    pub(super) other_seen_at: Option<Moment>,
}

/// The contracts in recent use. Every session may have a list of its own, so sessions hold only hashes.
pub(super) struct ContractCache {
    pub(super) contracts: LruCache<Text, Arc<Contract>>,
    pub(super) bytes: usize,
    max_bytes: usize,
}

impl ContractCache {
    pub(super) fn put(&mut self, contract: Arc<Contract>) -> Arc<Contract> {
        let size = |contract: &Contract| contract.list().len() + size_of::<Contract>();
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.contracts.pop_lru()
        {
            self.bytes -= size(&oldest);
        }
        let kept = self.contracts.get_or_insert(contract.hash.clone(), || {
            self.bytes += size(&contract);
            contract
        });
        kept.clone()
    }

    pub(super) fn get(&mut self, hash: &Text) -> Option<Arc<Contract>> {
        self.contracts.get(hash).cloned()
    }
}

pub(super) struct Contracts {
    /// The pages so far, by who is listing and the cursor that comes next.
    pub(super) unfinished: LruCache<u64, Vec<Box<[u8]>>>,
    /// By a digest of the pages, which most sessions get byte for byte the same.
    pub(super) parsed: LruCache<u64, Text>,
    pub(super) cache: ContractCache,
    pub(super) checker: Checker,
    pub(super) by_build: LruCache<u64, ListedContract>,
    /// Goes up with each `list_changed`, so that pages from before and after make no list.
    pub(super) changes: LruCache<Option<SessionId>, u64>,
}

impl Contracts {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            unfinished: cache(32),
            parsed: cache(512),
            cache: ContractCache {
                contracts: LruCache::unbounded(),
                bytes: 0,
                max_bytes: limits.buffered_bytes.min(MEMORY.limit() / 2) / 8,
            },
            checker: Checker::default(),
            by_build: cache(512),
            changes: cache(512),
        }
    }
}

//! Names the arguments that made no difference: two calls differ in them, and got the very same list.
//!
//! Only hashes are compared, under a key that lasts as long as the process. None is stored.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use lru::LruCache;
use mcpblame_record::{Text, text};

use super::Call;
use crate::digest::cache;
use crate::request::canonical_digest;

/// Of all sessions together.
const MAX_LISTS: usize = 4096;
const MAX_ARGUMENTS: usize = 32;
/// Calls that carry so much are no searches, and take long to compare.
const MAX_ARGUMENT_BYTES: usize = 8 << 10;

/// Each argument's name, and the hash of its value.
type Arguments = Vec<(Text, u64)>;

pub(super) struct Lists {
    pub(super) key: RandomState,
    /// By session, tool and list: the last call that got it.
    calls: LruCache<u64, Arguments>,
}

impl Lists {
    pub(super) fn new() -> Self {
        Self { key: RandomState::default(), calls: cache(MAX_LISTS) }
    }

    /// `list` is the hash of the call's list. `None` if the call cannot be compared.
    pub(super) fn ignored_arguments(&mut self, call: &Call, list: u64) -> Option<Vec<Text>> {
        let work = &call.request.work;
        work.raw.as_ref().filter(|raw| raw.len() <= MAX_ARGUMENT_BYTES)?;
        let members = work.arguments().into_iter().flat_map(|it| it.members());
        let own: Arguments = members
            .take(MAX_ARGUMENTS)
            .map(|(name, it)| (text::name(&name), self.key.hash_one(canonical_digest(it, 16))))
            .collect();
        let key = self.key.hash_one((call.session, &work.tool, list));
        let Some(earlier) = self.calls.put(key, own) else { return Some(Vec::new()) };
        let own = self.calls.peek(&key)?;
        let differing =
            own.iter().chain(&earlier).filter(|it| own.contains(it) != earlier.contains(it));
        let mut names: Vec<_> = differing.map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        Some(names)
    }
}

//! Remembers the ids that were read, so that a record in two files counts once.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use mcpblame_record::Record;

/// Ids count up in hexadecimal, so those that differ only in their last digit share an entry.
#[derive(Clone, Copy)]
pub(crate) struct IdKey {
    rest: [u32; 3],
    digit: u32,
}

impl IdKey {
    pub(crate) fn new(id: &str) -> Self {
        let id = id.as_bytes();
        let digit = |at: usize| {
            Some((at, char::from(id[at]).to_digit(16).filter(|_| !id[at].is_ascii_uppercase())?))
        };
        let (rest, digit) = match (0..id.len()).rev().find_map(digit) {
            Some((at, digit)) => ((&id[..at], &id[at + 1..]), digit),
            None => ((id, &id[..0]), 16),
        };
        let [first, second] = [1, 2].map(|seed| FixedState::with_seed(seed).hash_one((seed, rest)));
        Self { rest: [first as u32, (first >> 32) as u32, second as u32], digit: 1 << digit }
    }
}

#[derive(Default)]
pub(crate) struct SeenIds {
    digits: HashMap<[u32; 3], u32>,
    /// A row without an id has come, which a second reading would count again.
    pub(crate) has_rows_without_id: bool,
}

impl SeenIds {
    /// A row without an id is never a repeat.
    pub(crate) fn is_new(&mut self, record: &Record) -> bool {
        self.is_new_key(record.id.as_deref().map(IdKey::new))
    }

    #[inline]
    pub(crate) fn is_new_key(&mut self, key: Option<IdKey>) -> bool {
        self.has_rows_without_id |= key.is_none();
        key.is_none_or(|key| self.insert(key))
    }

    pub(crate) fn has(&self, record: &Record) -> bool {
        let key = record.id.as_deref().map(IdKey::new);
        key.is_some_and(|key| {
            self.digits.get(&key.rest).is_some_and(|digits| digits & key.digit != 0)
        })
    }

    /// Returns whether it was new.
    fn insert(&mut self, key: IdKey) -> bool {
        let digits = self.digits.entry(key.rest).or_default();
        std::mem::replace(digits, *digits | key.digit) & key.digit == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_same_id_is_a_repeat() {
        let ids = [
            "", "0", "a", "A", "x", "a0", "0a", "a-1", "a-10", "a-11", "a-1-end", "a-2-end",
            "a--end",
        ];
        let mut seen = SeenIds::default();
        assert!(ids.iter().all(|id| seen.insert(IdKey::new(id))));
        assert!(ids.iter().all(|id| !seen.insert(IdKey::new(id))));
    }
}

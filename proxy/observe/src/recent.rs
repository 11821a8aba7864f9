//! A map that forgets its oldest entries.

use std::hash::Hash;

use foldhash::HashMap;

/// Holds at least the last `capacity` insertions, and at most twice as many.
pub(crate) struct Recent<K, V> {
    capacity: usize,
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, newer: HashMap::default(), older: HashMap::default() }
    }

    /// Returns whether the key is new.
    pub(crate) fn insert(&mut self, key: K, value: V) -> bool {
        let was_known = self.remove(&key).is_some();
        if self.newer.len() >= self.capacity {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
        !was_known
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.newer.remove(key).or_else(|| self.older.remove(key))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.newer.is_empty() && self.older.is_empty()
    }
}

/// Stands for a value in a table in memory. It is never stored.
pub(crate) fn digest(value: impl Hash) -> u64 {
    use std::hash::BuildHasher;
    foldhash::quality::FixedState::default().hash_one(value)
}

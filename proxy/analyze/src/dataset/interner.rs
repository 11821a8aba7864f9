//! Keeps each distinct value once, under a number.

use std::hash::Hash;
use std::ops::Index;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Hash + Eq"))]
pub(crate) struct Interner<T> {
    values: IndexSet<T, foldhash::fast::RandomState>,
    #[serde(skip)]
    by_key: HashMap<u64, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: IndexSet::default(), by_key: HashMap::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub(crate) fn id(&mut self, value: T) -> u32 {
        self.values.insert_full(value).0 as u32
    }

    /// With a key that was seen before, the value is not made.
    pub(crate) fn id_by(&mut self, key: Option<u64>, make: impl FnOnce() -> T) -> u32 {
        if let Some(&id) = key.and_then(|key| self.by_key.get(&key)) {
            return id;
        }
        let id = self.id(make());
        self.by_key.extend(key.map(|key| (key, id)));
        id
    }

    /// Returns the number here of each of the other's values.
    pub(crate) fn merge(&mut self, other: Self) -> Vec<u32> {
        other.into_values().map(|value| self.id(value)).collect()
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.values.into_iter()
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.values)
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.values[id as usize]
    }
}

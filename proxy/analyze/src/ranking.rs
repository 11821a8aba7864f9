//! Sums counts by item, and orders the items by them.

use std::collections::BTreeMap;

/// The most frequent first, and equals in their own order.
pub(crate) fn ranked<T: Ord>(items: impl IntoIterator<Item = (T, u64)>) -> Vec<(T, u64)> {
    let mut sums = BTreeMap::new();
    items.into_iter().for_each(|(item, count)| *sums.entry(item).or_insert(0) += count);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    sums
}

pub(crate) fn most_common<T: Ord>(items: impl IntoIterator<Item = (T, u64)>) -> Option<(T, u64)> {
    ranked(items).into_iter().next()
}

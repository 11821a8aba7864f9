//! Pairs the items of an old list with those of a new one.

use std::collections::BTreeMap;

use serde_json::Value;

/// The items of two lists, by name.
pub(super) struct Matched<'a> {
    pub(super) removed: Vec<(&'a str, &'a Value)>,
    pub(super) added: Vec<(&'a str, &'a Value)>,
    pub(super) kept: Vec<(&'a str, &'a Value, &'a Value)>,
}

impl<'a> Matched<'a> {
    /// `identity` says which names are the same item.
    pub(super) fn by(
        key: &str,
        identity: fn(&str) -> String,
        old: &'a [Value],
        new: &'a [Value],
    ) -> Self {
        let index = |items: &'a [Value]| -> BTreeMap<_, _> {
            let named = items.iter().filter_map(|item| Some((item[key].as_str()?, item)));
            named.map(|(name, item)| (identity(name), (name, item))).collect()
        };
        let (old, mut new) = (index(old), index(new));
        let (mut removed, mut kept) = (Vec::new(), Vec::new());
        for (identity, (name, before)) in old {
            match new.remove(&identity) {
                Some((_, after)) => kept.push((name, before, after)),
                None => removed.push((name, before)),
            }
        }
        Self { removed, added: new.into_values().collect(), kept }
    }
}

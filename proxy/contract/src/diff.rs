//! The changes between two contracts, each under a rule.

mod change;
mod headers;
mod impact;
mod lists;
mod matched;
mod parameters;
mod reach;
mod renames;
mod rules;
mod server;
mod tools;
mod words;

use crate::Snapshot;
pub use change::Change;
pub use impact::{Traffic, argument_types};
use reach::Reach;
pub use reach::{ArgumentTypes, Impact};
pub use rules::{Rule, Severity};

/// The gravest first.
pub fn diff(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = tools::changes(old.tools(), new.tools());
    changes.extend(lists::changes(old, new));
    changes.extend(server::changes(old, new));
    sort(&mut changes);
    changes
}

pub fn sort(changes: &mut Vec<Change>) {
    changes.sort_by_cached_key(|change| {
        (
            std::cmp::Reverse(change.severity),
            change.kind != "tool",
            change.kind,
            change.name.clone(),
            change.rule,
            change.path.clone(),
            change.id.clone(),
        )
    });
    changes.dedup_by(|a, b| a.id == b.id);
}

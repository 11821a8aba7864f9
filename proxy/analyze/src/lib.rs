//! Records and contracts in, findings out. No I/O and no clock: the results are plain data for `cli` to show.

mod conformance;
pub mod diagnose;
pub mod diff;
mod dimension;
pub mod probe;
pub mod report;
mod schema;
mod snapshot;
mod standing;
mod wording;

pub use conformance::Checker;
pub use dimension::{Dimension, Key, UnknownDimension};
pub use snapshot::{Identity, LISTS, Snapshot};

//! Records in, findings out. No I/O and no clock: the results are plain data for `cli` to show.

pub mod context;
pub mod contracts;
pub mod coverage;
pub mod dataset;
pub mod diagnose;
mod dimension;
pub mod lookup;
pub mod report;
mod signature;
pub mod upgrades;
pub mod watch;
pub mod wording;

pub use dimension::{Dimension, Key, UnknownDimension};

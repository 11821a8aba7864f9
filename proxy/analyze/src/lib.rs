//! Records in, findings out. No I/O and no clock: the results are plain data for `cli` to show.

mod dimension;
pub mod report;

pub use dimension::{Dimension, Key, UnknownDimension};

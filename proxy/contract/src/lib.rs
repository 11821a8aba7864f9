//! A server's contract: its tool list, its schemas, what changed in them, and whether a call fits.
//! No I/O and no clock.

mod checker;
mod comparison;
pub mod diff;
mod schema;
pub mod shape;
mod snapshot;
mod tool_list;
mod values;

pub use checker::{CallToCheck, Checked, Checker};
pub use comparison::{Comparison, Sample};
pub use schema::{array_without_items, example, input_problem, rejects};
pub use snapshot::{FIRST_MODERN_REVISION, Identity, Snapshot};
pub use tool_list::{Contract, canonical_tool, hash_of, plain_numbers, tool_name};
pub use values::{UNLISTED, declared_value};

//! Records in, answers out. No I/O and no clock: the results are plain data for `cli` to show.
//!
//! There is one judge, and each of its steps uses only those before it:
//!
//! 1. `dataset` holds a server's rows, and `history` says how each went.
//! 2. `summary` is all that the search reads of them: exact counts, and a bounded sample of sessions.
//! 3. `traits` is the table of the ways in which a call can go badly, and `priors` has all the numbers.
//! 4. `evidence` is the one test, and `search` finds the slices of the calls that it holds for.
//! 5. `details` counts each cause exactly, and `findings` adds what fixed rules recognise.
//! 6. `assessment` gives the state, with `coverage`. `text` puts it into words.
//!
//! `diagnose`, `status`, `gate` and `watch` each show a part of that. `report` only counts.
//! `daily` stands above them all: it summarises each day of large logs, so that it is read only once.

mod assessment;
pub mod context;
pub mod contracts;
mod counts;
pub mod coverage;
pub mod daily;
pub mod dataset;
mod details;
pub mod diagnose;
mod dimension;
mod distribution;
mod evidence;
mod findings;
pub mod gate;
mod history;
pub mod lookup;
pub mod offers;
mod options;
mod priors;
mod ranking;
pub mod report;
mod rollout;
mod search;
mod signature;
pub mod status;
mod summary;
mod text;
mod traits;
pub mod upgrades;
pub mod watch;
pub mod wording;
mod words;

pub use assessment::ServerState;
pub use counts::{Rate, Unit};
pub use details::{DependencyChange, FormChange, Impact, Verdict};
pub use dimension::{Dimension, Key, UnknownDimension};
pub use findings::{Finding, FindingRule, Gravity};
pub use options::{Expected, Margin, Options};
pub use priors::MIN_HANG_MS;
pub use summary::ContractChange;
pub use traits::Symptom;
pub use words::{listed, moment, quoted_within};

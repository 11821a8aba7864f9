//! What `watch` keeps from one look at the logs to the next.
//!
//! `window` has each server's past, and diagnoses it. `troubles` says what in a diagnosis is worth a
//! message, and `alerts` makes incidents of that, each with a beginning and an end.

mod alerts;
mod events;
mod past;
mod row;
mod stored;
mod thinning;
mod troubles;
mod window;

pub use alerts::{Alert, Alerts, Change, Look, News, THE_LOGS};
pub use troubles::Severity;
pub use window::Window;

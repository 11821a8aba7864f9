//! One file for each command.

pub(crate) mod accept;
pub(crate) mod audit;
pub(crate) mod check;
pub(crate) mod compact;
pub(crate) mod copy;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod drain;
pub(crate) mod drill;
pub(crate) mod gate;
pub(crate) mod http;
pub(crate) mod import;
pub(crate) mod manual;
pub(crate) mod pin;
pub(crate) mod probe;
pub(crate) mod report;
pub(crate) mod schema;
pub(crate) mod ship;
pub(crate) mod show;
pub(crate) mod snapshot;
pub(crate) mod sql;
pub(crate) mod status;
pub(crate) mod stdio;
pub(crate) mod tail;
pub(crate) mod watch;
pub(crate) mod wrap;

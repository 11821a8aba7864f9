//! What `snapshot`, `diff` and `check` share: getting a contract, and judging changes to it.

pub(crate) mod files;
pub(crate) mod judging;
pub(crate) mod recorded;
pub(crate) mod server;

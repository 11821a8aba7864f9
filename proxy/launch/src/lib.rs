//! How servers are started on this machine.
//!
//! - `command` reads a launch command, `naming` names its server, and `identity` finds what really ran;
//! - `listener` tells whether a local HTTP server has started again;
//! - `clients` reads and edits MCP clients' settings files, for `wrap` and `audit`;
//! - `references` finds where the user's own rules and instructions name a tool;
//! - `newest` asks a registry for releases, and `install` has one fetched for `try`;
//! - `import` makes records of a client's own logs.

pub mod audit;
pub mod clients;
pub mod command;
pub mod identity;
pub mod import;
pub mod install;
pub mod listener;
pub mod naming;
pub mod newest;
pub mod references;
pub mod wrap;

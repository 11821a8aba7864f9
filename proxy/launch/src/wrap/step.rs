//! What is done to one server.

use std::path::PathBuf;

use serde::Serialize;

use super::draft::Draft;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Wrap,
    /// It is wrapped already, and gets another wrapper or other flags.
    Repair,
    Route,
    Bridge,
    Unwrap,
    Pin,
    Unpin,
    Leave,
}

#[derive(Serialize)]
pub struct Step {
    pub server: String,
    pub project: Option<PathBuf>,
    pub action: Action,
    /// Why it is left.
    pub reason: Option<String>,
    pub before: String,
    pub after: Option<String>,
}

/// Or why the entry is left as it is.
pub(super) type Decision = Result<(Action, Draft), String>;

//! What a trial is given.

use std::path::PathBuf;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::places::Places;
use super::workload::Workload;
use crate::Program;

/// A release, and the command that starts it.
pub struct Side {
    pub name: String,
    pub program: Program,
}

pub struct Setup<'a> {
    pub workload: &'a Workload,
    pub places: &'a Places,
    /// Where releases are installed.
    pub installs: PathBuf,
    /// For each reply.
    pub timeout: Duration,
    pub secrets: Vec<String>,
    pub stop: CancellationToken,
    pub progress: &'a dyn Fn(&str),
}

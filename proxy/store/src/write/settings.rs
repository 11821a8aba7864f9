//! Where the log goes, in which format, and who hears of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::{Folder, Monitor, Notifier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Jsonl,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    pub file_bytes: u64,
    /// For the whole folder. The oldest free files go first.
    pub total_bytes: u64,
    /// How long a record may wait in the journal before it is in Parquet.
    pub seal_after: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Folder(Folder, LogFormat, Rotation),
    /// With its permissions. It is neither rotated nor pruned.
    File(PathBuf, u32),
    Stdout,
}

impl std::fmt::Display for Destination {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(Folder { path, .. }, ..) | Self::File(path, _) => path.display().fmt(out),
            Self::Stdout => out.write_str("stdout"),
        }
    }
}

/// Who is told of a writer's losses, and of the files that it seals.
#[derive(Clone, Default)]
pub struct Listeners {
    pub monitor: Option<Arc<dyn Monitor>>,
    pub shipper: Option<Notifier>,
}

impl Destination {
    pub fn folder(&self) -> Option<&Folder> {
        match self {
            Self::Folder(folder, ..) => Some(folder),
            _ => None,
        }
    }
}

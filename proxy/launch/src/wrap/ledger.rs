//! What was changed in one file, kept beside its backups. By it, commands find the file from any folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ledger {
    version: u32,
    pub(super) file: PathBuf,
    /// The names in the logs of all that have been wrapped in it, also those that have gone since.
    pub(super) servers: BTreeSet<String>,
    /// While it has our hook: how many of the containers around that were there before.
    pub(super) hook_depth: Option<usize>,
}

impl Ledger {
    pub(super) fn new(file: &Path) -> Self {
        Self { version: VERSION, file: file.into(), servers: BTreeSet::new(), hook_depth: None }
    }

    /// Without one that can be read, the file is still found where its client lists it.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let ledger: Self = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        (ledger.version == VERSION).then_some(ledger)
    }
}

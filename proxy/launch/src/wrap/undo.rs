//! The text that `pin` and `wrap --bridge` have replaced in one file, kept beside its backups.

use std::io::ErrorKind;

use mcpblame_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder::{UNDO, WrapFolder};
use crate::clients::{Entry, SettingsFile};

const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Edit {
    Pin,
    Bridge,
}

#[derive(Clone, Serialize, Deserialize)]
struct Replaced {
    edit: Edit,
    /// The entry's project, its key and its own words after the edit. One that has changed since is
    /// the user's again.
    entry: Vec<String>,
    spelt: Vec<String>,
    /// When the edit was made, in microseconds.
    #[serde(default)]
    at: Option<i64>,
    #[serde(skip)]
    is_used: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Undo {
    version: u32,
    replaced: Vec<Replaced>,
}

fn identity(entry: &Entry) -> Vec<String> {
    let project = entry.project.as_ref().map(|it| it.to_string_lossy()).unwrap_or_default();
    [&*project, &entry.key].into_iter().chain(entry.own_words()).map(String::from).collect()
}

impl Undo {
    pub(super) fn read(home: &WrapFolder, file: &SettingsFile) -> anyhow::Result<Self> {
        let path = home.backup(file, UNDO);
        let undo = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { version: VERSION, replaced: Vec::new() })
            }
            bytes => bytes.and_then(|it| Ok(serde_json::from_slice::<Self>(&it)?)),
        };
        let undo =
            undo.map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
        anyhow::ensure!(undo.version == VERSION, "{} is from a later mcpblame", path.display());
        Ok(undo)
    }

    pub(super) fn remember(&mut self, edit: Edit, edited: &Entry, spelt: Vec<String>) {
        let entry = identity(edited);
        self.replaced.retain(|it| (it.edit, &it.entry) != (edit, &entry));
        self.replaced.push(Replaced {
            edit,
            entry,
            spelt,
            at: Some(mcpblame_store::now().micros()),
            is_used: false,
        });
    }

    /// `None` if the entry has had no such edit. Its time may not be known.
    pub(super) fn time_of(&self, edit: Edit, edited: &Entry) -> Option<Option<Timestamp>> {
        let entry = identity(edited);
        let found = self.replaced.iter().find(|it| (it.edit, &it.entry) == (edit, &entry))?;
        Some(found.at.map(Timestamp::from_micros))
    }

    /// It stays on disk until the file has been written.
    pub(super) fn take(&mut self, edit: Edit, edited: &Entry) -> Option<Vec<String>> {
        let entry = identity(edited);
        let found = self.replaced.iter_mut().find(|it| (it.edit, &it.entry) == (edit, &entry))?;
        found.is_used = true;
        Some(found.spelt.clone())
    }

    pub(super) fn without_used(mut self) -> Self {
        self.replaced.retain(|it| !it.is_used);
        self
    }

    pub(super) fn save(&self, home: &WrapFolder, file: &SettingsFile) -> std::io::Result<()> {
        let path = home.backup(file, UNDO);
        match self.replaced.is_empty() {
            true if path.exists() => std::fs::remove_file(path),
            true => Ok(()),
            false => home.write(&path, &serde_json::to_vec_pretty(self)?),
        }
    }
}

//! What `watch` has told, and what it is still to post. A restart reads it back.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use mcpblame_analyze::gate::Revisions;
use mcpblame_analyze::watch::Alerts;
use mcpblame_store::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub(super) text: String,
    pub(super) details: Value,
    /// How often the receiver did not answer it.
    pub(super) unanswered: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct WatchState {
    #[serde(default)]
    version: u32,
    pub(super) alerts: Alerts,
    pub(super) outbox: VecDeque<Message>,
    #[serde(default)]
    pub(super) revisions: Revisions,
    /// For Alertmanager, the alert of each open incident as it was last told.
    #[serde(default)]
    pub(super) firing: BTreeMap<String, Value>,
    #[serde(skip)]
    path: PathBuf,
}

/// The path of another file that belongs to the state.
pub(super) fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

impl WatchState {
    /// A damaged file is set aside: a message that is told twice is better than a pager that is down.
    pub(super) fn open(path: PathBuf) -> anyhow::Result<Self> {
        let mut state = Self::default();
        if path.is_file() {
            let document = files::read(&path, MAX_BYTES)
                .and_then(|text| Ok(serde_json::from_str::<Value>(&text)?));
            let version = document.as_ref().ok().and_then(|it| it["version"].as_u64()).unwrap_or(1);
            ensure!(
                version <= VERSION.into(),
                "{} is of version {version}, from a later mcpblame",
                path.display()
            );
            match document.and_then(|document| Ok(serde_json::from_value(document)?)) {
                Ok(read) => {
                    state = read;
                    state.alerts.resume();
                }
                Err(cause) => set_aside(&path, &cause)?,
            }
        }
        let state = Self { version: VERSION, path, ..state };
        state.save().map(|()| state)
    }

    /// It quotes the logs, and so is its owner's alone.
    pub(super) fn save(&self) -> anyhow::Result<()> {
        files::write_private(&self.path, |out| Ok(serde_json::to_writer(out, self)?))
    }

    /// A state that cannot be written is no reason to stop watching.
    pub(super) fn save_or_warn(&self) {
        self.save()
            .unwrap_or_else(|error| tracing::warn!("{error:#}. A restart may repeat a message"));
    }
}

fn set_aside(path: &Path, cause: &anyhow::Error) -> anyhow::Result<()> {
    let mut names = (1..).map(|number| beside(path, &format!("damaged-{number}")));
    let aside = names.find(|name| !name.exists()).unwrap_or_default();
    let (shown, shown_aside) = (path.display(), aside.display());
    std::fs::rename(path, &aside)
        .with_context(|| format!("{shown} is damaged, and cannot be moved"))?;
    tracing::warn!(
        "{shown} is damaged ({cause:#}), so it was moved to {shown_aside}. Open incidents are told again"
    );
    Ok(())
}

//! What `try` has found, without any value, and the tools that the user has allowed it to call.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use anyhow::{Context, ensure};
use mcpblame_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder::WrapFolder;

const VERSION: u32 = 1;
const MAX_RESULTS: usize = 50;

/// The mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Untested,
    Same,
    Changed,
    Worse,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TrialResult {
    pub ts: String,
    /// Each a version, or an image's digest.
    pub old: String,
    pub candidate: String,
    pub verdict: Verdict,
    /// Those that are changed or worse.
    pub tools: BTreeSet<String>,
    /// How many replies of each tool were compared.
    pub compared: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tried {
    /// Its name in the logs, and what its command names.
    pub names: [String; 2],
    pub allowed: BTreeSet<String>,
    /// The latest for each candidate, the oldest first.
    pub results: Vec<TrialResult>,
}

#[derive(Serialize, Deserialize)]
pub struct Trials {
    version: u32,
    pub servers: Vec<Tried>,
}

impl TrialResult {
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::parse(&self.ts)
    }
}

impl Tried {
    pub fn of_release(&self, release: &str) -> Option<&TrialResult> {
        self.results.iter().find(|it| it.candidate == release)
    }

    pub fn add(&mut self, result: TrialResult) {
        self.results.retain(|it| it.candidate != result.candidate);
        self.results.push(result);
        self.results.drain(..self.results.len().saturating_sub(MAX_RESULTS));
    }
}

impl Trials {
    pub fn read(home: &WrapFolder) -> anyhow::Result<Self> {
        let path = home.trials();
        let trials = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { version: VERSION, servers: Vec::new() })
            }
            bytes => bytes.and_then(|it| Ok(serde_json::from_slice::<Self>(&it)?)),
        };
        let trials = trials.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(trials.version == VERSION, "{} is from a later mcpblame", path.display());
        Ok(trials)
    }

    pub fn of(&self, names: &[String; 2]) -> Option<&Tried> {
        self.servers.iter().find(|it| it.names == *names)
    }

    /// It reads the file anew, because a trial is long and another may have ended meanwhile.
    pub fn change(
        home: &WrapFolder,
        names: &[String; 2],
        change: impl FnOnce(&mut Tried),
    ) -> anyhow::Result<()> {
        let mut all = Self::read(home)?;
        let known = all.servers.extract_if(.., |it| it.names == *names).last();
        let mut own = known.unwrap_or_else(|| Tried { names: names.clone(), ..Tried::default() });
        change(&mut own);
        all.servers.push(own);
        let written = home.write(&home.trials(), &serde_json::to_vec_pretty(&all)?);
        written.with_context(|| format!("cannot write {}", home.trials().display()))
    }
}

//! `DIR/contracts/`: each server's last contracts, which retention spares, and which one each kind
//! of caller last saw. That is how a change is noticed across processes and restarts.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcpblame_record::micros::HOUR;
use mcpblame_record::registry::split_release;
use mcpblame_record::{Record, Text, parse_json};
use serde::{Deserialize, Serialize};

use crate::folder::{self, Folder};
use crate::key;
use crate::new_file::NewFile;

const KEPT_CONTRACTS: usize = 20;
const MAX_CALLERS: usize = 2048;
/// A fleet that runs two builds goes back and forth with every session.
const REPEAT_AFTER_MICROS: i64 = HOUR;
const STATE: &str = "state";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SeenContracts {
    /// For each tenant and set of client capabilities, the hash that it last saw, and when.
    seen: BTreeMap<String, (Text, i64)>,
    /// For each change that was told of, when.
    told: BTreeMap<String, i64>,
}

impl SeenContracts {
    /// The hash before, if this sighting is a change to tell of.
    fn advance(&mut self, caller: String, hash: &Text, at: i64) -> Option<Text> {
        let (previous, _) = self.seen.insert(caller, (hash.clone(), at)).unzip();
        if self.seen.len() > MAX_CALLERS {
            let oldest = self.seen.values().map(|(_, at)| *at).min();
            self.seen.retain(|_, (_, at)| Some(*at) > oldest);
        }
        self.told.retain(|_, told| at - *told < REPEAT_AFTER_MICROS);
        let previous = previous.filter(|previous| previous != hash)?;
        let change = format!("{previous} {hash}");
        let is_news = !self.told.contains_key(&change) && self.told.len() < MAX_CALLERS;
        is_news.then(|| self.told.insert(change, at)).map(|_| previous)
    }
}

pub(crate) struct Drift {
    pub(crate) previous_hash: Text,
    /// The snapshot, unless it is no longer kept.
    pub(crate) previous: Option<Text>,
}

/// One server's. Without a folder that can be written, it remembers for as long as the process.
pub(crate) struct ContractHistory {
    folder: Option<Folder>,
    state: SeenContracts,
    recent: VecDeque<Record>,
}

impl ContractHistory {
    pub(crate) fn new(folder: Option<Folder>) -> Self {
        Self { folder, state: SeenContracts::default(), recent: VecDeque::new() }
    }

    /// Lists differ between tenants, with what the client can do, and between two packages that have
    /// one key. None of that is a change.
    pub(crate) fn caller_of(contract: &Record) -> String {
        let package = contract.build.as_deref().and_then(split_release).map(|it| it.0);
        folder::derived_name(&format!(
            "{} {} {}{}",
            key::optional(contract.side.as_ref()),
            key::optional(contract.tenant.as_ref()),
            key::optional(contract.client_capabilities.as_ref().map(|names| names.join(" "))),
            package.unwrap_or_default()
        ))
    }

    /// Takes an `mcp_contract`.
    pub(crate) fn note(&mut self, contract: &Record) -> Option<Drift> {
        let (hash, at) = (contract.contract_hash.as_ref()?, contract.ts?.micros());
        let in_memory =
            self.state.advance(Self::caller_of(contract), hash, at).map(|previous_hash| {
                let previous = self
                    .recent
                    .iter()
                    .find(|recent| recent.contract_hash.as_ref() == Some(&previous_hash));
                Drift { previous: previous.and_then(|it| it.contract.clone()), previous_hash }
            });
        self.recent.retain(|it| it.contract_hash != contract.contract_hash);
        self.recent.truncate(KEPT_CONTRACTS - 1);
        self.recent.push_front(contract.clone());
        match &self.folder {
            Some(folder) => note_in(folder, contract, hash, at).unwrap_or(in_memory),
            None => in_memory,
        }
    }
}

fn file_of(place: &Path, hash: &str) -> PathBuf {
    place.join(format!("{}.json", folder::slug(hash)))
}

fn note_in(folder: &Folder, contract: &Record, hash: &Text, at: i64) -> io::Result<Option<Drift>> {
    let server = contract.server.as_deref().unwrap_or_default();
    let relative = folder::contracts_of(server);
    let place = folder.make(&relative)?;
    let lock = folder.options().open(place.join("lock"))?;
    lock.lock()?;
    let publish = |target: PathBuf, content: &[u8]| {
        let file = NewFile::create(folder, target)?;
        file.file().write_all(content)?;
        file.publish_unsynced(folder)
    };

    let saved = fs::read(place.join(STATE)).unwrap_or_default();
    let mut state: SeenContracts = serde_json::from_slice(&saved).unwrap_or_default();
    let drift =
        state.advance(ContractHistory::caller_of(contract), hash, at).map(|previous_hash| {
            let stored = fs::read(file_of(&place, &previous_hash))
                .ok()
                .and_then(|line| parse_json(&line).ok());
            Drift { previous: stored.and_then(|parsed| parsed.record.contract), previous_hash }
        });
    match fs::File::options().write(true).open(file_of(&place, hash)) {
        Ok(known) => known.set_modified(SystemTime::now())?,
        Err(_) => {
            let mut line = Vec::new();
            contract.write_line(&mut line);
            publish(file_of(&relative, hash), &line)?;
            drop_oldest(&place);
        }
    }
    publish(relative.join(STATE), &serde_json::to_vec(&state)?)?;
    Ok(drift)
}

fn drop_oldest(place: &Path) {
    let mut files = folder::entries(place);
    files.retain(|path| folder::file_name(path).ends_with(".json"));
    files.sort_by_cached_key(|path| {
        std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok())
    });
    files.iter().skip(KEPT_CONTRACTS).for_each(|path| drop(fs::remove_file(path)));
}

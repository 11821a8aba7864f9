//! What the logs know of contracts: how one stood at some time, and the calls that were made under it.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::diff::Traffic;
use mcpblame_contract::{Identity, Snapshot};
use mcpblame_record::display::printable;
use mcpblame_record::micros::MINUTE;
use mcpblame_record::{Record, Selection, Text, Timestamp};

/// Another contract seen this close to the one chosen may have been answering beside it.
const OVERLAP_MICROS: i64 = 10 * MINUTE;

fn several_servers<'a>(what: &str, names: impl Iterator<Item = &'a Text>) -> String {
    let names = names.map(|name| printable(name)).collect::<Vec<_>>().join(", ");
    format!("the logs hold {what} of several servers: choose one with --server, from: {names}")
}

/// When a contract was last known to apply, and the server's version then.
type Sighting = (Option<Timestamp>, Option<Text>);

/// Finds the contract that was last known to apply at or before some time.
pub struct ContractSearch {
    at: Option<Timestamp>,
    /// By hash and version.
    texts: BTreeMap<(Text, Option<Text>), Text>,
    /// By server and hash.
    last_seen: BTreeMap<Text, BTreeMap<Text, Sighting>>,
    first_seen: Option<Timestamp>,
}

impl ContractSearch {
    pub fn new(at: Option<Timestamp>) -> Self {
        Self { at, texts: BTreeMap::new(), last_seen: BTreeMap::new(), first_seen: None }
    }

    /// A record that is not wanted may still hold the text of a contract that is.
    pub fn add(&mut self, record: &Record, is_wanted: bool) {
        let Some(hash) = record.contract_hash.clone() else { return };
        if let Some(text) = &record.contract {
            self.texts.insert((hash.clone(), record.server_version.clone()), text.clone());
        }
        // A session's time is its start, which may be long before its list.
        if !is_wanted || (record.contract.is_none() && record.method.is_none()) {
            return;
        }
        self.first_seen = self.first_seen.into_iter().chain(record.ts).min();
        if self.at.is_none_or(|at| record.ts <= Some(at)) {
            let of_server =
                self.last_seen.entry(record.server.clone().unwrap_or_default()).or_default();
            let known = of_server.entry(hash).or_default();
            *known = known.clone().max((record.ts, record.server_version.clone()));
        }
    }

    /// `warn` hears of each other contract that may have been answering beside it.
    pub fn finish(self, mut warn: impl FnMut(&str)) -> Result<Snapshot, String> {
        if self.last_seen.len() > 1 {
            return Err(several_servers("contracts", self.last_seen.keys()));
        }
        let mut sightings: Vec<_> = self.last_seen.into_values().flatten().collect();
        sightings.sort_by_key(|(_, (ts, _))| *ts);
        let (hash, (ts, version)) = sightings.pop().ok_or_else(|| match self.first_seen {
            Some(first) => format!("no contract had been seen by then: the first is from {first}"),
            None => "the logs hold no such contract. One is recorded when a client lists all the tools through mcpblame".into(),
        })?;
        sightings.retain(|(_, (seen, _))| seen.map(|it| it.plus_micros(OVERLAP_MICROS)) >= ts);
        for (other, (_, version)) in &sightings {
            let version = version.as_deref().unwrap_or("unknown");
            warn(&format!(
                "{other} (version {version}) was seen shortly before this contract, {hash}. --contract chooses one"
            ));
        }
        let any_version = || self.texts.iter().find(|(key, _)| key.0 == hash).map(|(_, text)| text);
        let text = self.texts.get(&(hash.clone(), version)).or_else(any_version);
        let text = text.ok_or_else(|| {
            format!("the contract then was {hash}, and its record is no longer in these logs")
        })?;
        Snapshot::parse(text).map_err(|cause| format!("the stored contract is damaged, {cause}"))
    }
}

/// Finds the calls of the one server that two contracts are about.
pub struct TrafficSearch<'a> {
    selection: &'a Selection,
    contracts: [&'a Identity; 2],
    /// By server: the client's side, and the server's.
    traffic: BTreeMap<Text, [Traffic; 2]>,
    matching: BTreeSet<Text>,
    unrecorded: BTreeMap<Text, i64>,
}

impl<'a> TrafficSearch<'a> {
    pub fn new(selection: &'a Selection, contracts: [&'a Identity; 2]) -> Self {
        let (traffic, matching, unrecorded) = Default::default();
        Self { selection, contracts, traffic, matching, unrecorded }
    }

    /// Those of a call or a session that `add` looks at.
    pub fn fields(&self) -> Vec<&'static str> {
        #[rustfmt::skip]
        let own = [
            "event", "server", "side", "server_name", "contract_hash", "session_id", "session_kind", "run_id",
            "method", "tool", "outcome", "failed", "counted", "flags", "args_present", "arg_types",
        ];
        own.into_iter().chain(self.selection.id_filters().map(|(field, _)| field)).collect()
    }

    pub fn add(&mut self, record: &Record) {
        let (server, is_in_period) =
            (record.server.clone().unwrap_or_default(), self.selection.has_time(record));
        if !self.selection.matches(record) || (record.method.is_some() && !is_in_period) {
            return;
        }
        let names = [record.server_name.as_deref(), record.server.as_deref()];
        let is_about = |contract: &&Identity| {
            record.contract_hash.as_ref() == Some(&contract.contract_hash)
                || contract.server_name.as_deref().is_some_and(|name| names.contains(&Some(name)))
        };
        self.matching.extend(self.contracts.iter().any(is_about).then(|| server.clone()));
        if let Some(count) = record.count.filter(|_| record.reason.is_some() && is_in_period) {
            let sum = self.unrecorded.entry(server.clone()).or_default();
            *sum = sum.saturating_add(count);
        }
        let side = usize::from(record.side.as_deref() == Some("server"));
        self.traffic.entry(server).or_default()[side].add(record);
    }

    /// The server's name and its calls. `warn` hears of calls that gaps count.
    pub fn finish(self, warn: impl FnOnce(&str)) -> Result<(Text, Traffic), String> {
        let Self { mut traffic, matching, unrecorded, .. } = self;
        traffic.retain(|_, sides| sides.iter().any(Traffic::has_calls));
        if traffic.keys().any(|server| matching.contains(server)) {
            traffic.retain(|server, _| matching.contains(server));
        }
        if traffic.len() > 1 {
            return Err(several_servers("calls", traffic.keys()));
        }
        let (server, [client_side, server_side]) =
            traffic.pop_first().ok_or("--logs: no tool or prompt calls were found")?;
        if let Some(count) = unrecorded.get(&server).filter(|count| **count > 0) {
            warn(&format!("{count} requests were not recorded, and are in none of these counts"));
        }
        // The two sides see the same calls.
        Ok((server, if client_side.has_calls() { client_side } else { server_side }))
    }
}

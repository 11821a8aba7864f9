//! The tools that a server has offered over time: which it has now, and which have gone.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::diff::diff;
use mcpblame_contract::{Snapshot, tool_name};
use mcpblame_record::registry::split_release;
use mcpblame_record::{Text, Timestamp};
use serde_json::Value;

use crate::dataset::{Dataset, Listed};

/// The latest are compared with the present one. A checkout may have another list in each session.
const MAX_PAST_LISTS: usize = 20;

/// A tool list that a client got.
#[derive(Clone)]
pub struct Offer {
    pub time: Timestamp,
    pub release: Option<Text>,
    hash: Text,
    client: Option<Text>,
    /// It is from before the calls that were read, and its release may have been followed by others.
    is_kept: bool,
}

/// A tool that was offered, and no longer is.
pub struct Gone {
    pub tool: String,
    pub since: Timestamp,
    pub renamed_to: Option<String>,
    /// The tools that have come since it was last offered. One of them may do its job.
    pub added: Vec<String>,
}

#[derive(Default)]
pub struct Offered {
    pub tools: BTreeSet<String>,
    pub gone: Vec<Gone>,
}

pub struct Offers {
    /// In the order of time.
    all: Vec<Offer>,
    lists: BTreeMap<Text, Listed>,
}

impl Offers {
    /// The rows must be sorted by time.
    pub(crate) fn new(data: &Dataset) -> Self {
        let offers = data.rows.chunk_by(|a, b| a.source == b.source).filter_map(|rows| {
            let source = &data.sources[rows[0].source];
            let hash = source.contract.clone().filter(|it| data.contracts.contains_key(it))?;
            let (release, client) = (source.release_name().cloned(), source.client_name.clone());
            Some(Offer { time: rows[0].time.get()?, release, hash, client, is_kept: false })
        });
        let offers: Vec<_> = offers.collect();
        // The log folder keeps a list for longer than the calls that were made under it.
        let earlier = data.contracts.iter().filter_map(|(hash, listed)| {
            let (first, time) = (offers.first()?, listed.seen.first()?);
            let release = listed.builds.first().or(listed.versions.first()).cloned();
            // The key may once have been another package's.
            let is_own = time < first.time && package_of(&release) == package_of(&first.release);
            is_own.then(|| Offer { time, release, hash: hash.clone(), client: None, is_kept: true })
        });
        let mut all: Vec<_> = earlier.collect();
        all.sort_by_key(|offer| offer.time);
        all.extend(offers);
        Self { all, lists: data.contracts.clone() }
    }

    pub fn snapshot(&self, offer: &Offer) -> Option<Snapshot> {
        self.lists[&offer.hash].snapshot()
    }

    /// The last of the release with this version or digest, or else the last of all.
    pub fn of_release(&self, version: &str) -> Option<&Offer> {
        let is_it =
            |it: &&Offer| it.release.as_ref().and_then(|it| it.rsplit('@').next()) == Some(version);
        self.all.iter().rfind(is_it).or(self.all.last())
    }

    /// The last list before the latest change of release or of tools, and the first after it.
    pub fn last_upgrade(&self) -> Option<[&Offer; 2]> {
        let differ = |pair: &&[Offer]| {
            let releases =
                pair[0].release.as_ref().zip(pair[1].release.as_ref()).filter(|_| !pair[0].is_kept);
            pair[0].hash != pair[1].hash || releases.is_some_and(|(old, new)| old != new)
        };
        self.all.windows(2).rfind(differ).map(|pair| [&pair[0], &pair[1]])
    }

    fn tools_in(&self, offer: &Offer) -> BTreeMap<String, Value> {
        self.snapshot(offer).as_ref().map(by_name).unwrap_or_default()
    }

    /// Each client has a cache of its own, so one may still run an old release. `client` begins the
    /// name that it gives. For one that has no records, all stand in.
    pub fn to_client(&self, client: &str) -> Offered {
        let is_own = |it: &&Offer| it.client.as_ref().is_some_and(|name| name.starts_with(client));
        let mut own: Vec<_> = self.all.iter().filter(is_own).collect();
        if own.is_empty() {
            own.extend(&self.all);
        }
        let Some(latest) = own.last() else { return Offered::default() };
        // One release may show other tools in another project, for the flags that it has there.
        let same_release = own.iter().rev().take_while(|it| it.release == latest.release);
        let same_release: Vec<_> = same_release.collect();
        let first = same_release.iter().rposition(|it| it.hash == latest.hash).unwrap_or(0);
        let present: BTreeMap<_, _> =
            same_release[..=first].iter().map(|it| (&it.hash, **it)).collect();
        let now: BTreeMap<_, _> = present.values().flat_map(|it| self.tools_in(it)).collect();

        let (since, mut known) =
            (same_release[first].time, BTreeSet::from_iter(present.into_keys()));
        let earlier = &self.all[..self.all.partition_point(|it| it.time < since)];
        let past = (0..earlier.len()).rev().filter(|&at| known.insert(&earlier[at].hash));
        let mut gone = Vec::<Gone>::new();
        for at in past.take(MAX_PAST_LISTS) {
            let went = earlier.get(at + 1).map_or(since, |next| next.time);
            let mut then = self.tools_in(&earlier[at]);
            then.retain(|name, _| gone.iter().all(|it| it.tool != *name));
            gone.extend(gone_between(then, &now, went));
        }
        Offered { tools: now.into_keys().collect(), gone }
    }
}

impl Offered {
    pub fn after(old: &Snapshot, new: &Snapshot, since: Timestamp) -> Self {
        let now = by_name(new);
        Self { gone: gone_between(by_name(old), &now, since), tools: now.into_keys().collect() }
    }
}

fn package_of(release: &Option<Text>) -> Option<&str> {
    split_release(release.as_ref()?).map(|(name, _)| name)
}

fn by_name(snapshot: &Snapshot) -> BTreeMap<String, Value> {
    snapshot.tools().iter().map(|tool| (tool_name(tool).to_owned(), tool.clone())).collect()
}

fn gone_between(
    mut then: BTreeMap<String, Value>,
    now: &BTreeMap<String, Value>,
    since: Timestamp,
) -> Vec<Gone> {
    let mut added = now.clone();
    added.retain(|name, _| !then.contains_key(name));
    then.retain(|name, _| !now.contains_key(name));
    let mut renames = renames(&then, &added);
    let gone = |tool: String| Gone {
        since,
        renamed_to: renames.remove(&tool).or_else(|| only_one_like(&tool, &added)),
        added: added.keys().cloned().collect(),
        tool,
    };
    then.into_keys().map(gone).collect()
}

fn renames(
    removed: &BTreeMap<String, Value>,
    added: &BTreeMap<String, Value>,
) -> BTreeMap<String, String> {
    let [old, new] =
        [removed, added].map(|tools| Snapshot::from_json(tools.values().cloned().collect()).ok());
    let changes = old.zip(new).map(|(old, new)| diff(&old, &new)).unwrap_or_default();
    changes.into_iter().filter_map(|change| Some((change.name, change.renamed_to?))).collect()
}

/// As `run_code_unsafe` is for `run_code`, whatever their descriptions.
fn only_one_like(tool: &str, added: &BTreeMap<String, Value>) -> Option<String> {
    let mut alike = added.keys().filter(|name| name.contains(tool) || tool.contains(*name));
    alike.next().filter(|_| alike.next().is_none()).cloned()
}

//! Which tool list each call was made under, and what changed from one list to the next.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::Snapshot;
use mcpblame_contract::diff::{Change, Rule, Severity, diff};
use mcpblame_record::{ErrorClass, Text};
use serde::Serialize;

use super::{Cell, Dictionary, Summary};
use crate::dataset::{Listed, Source, Span};

/// Comparing two lists can take a second.
pub(crate) const MAX_PAIRS: usize = 3;

/// Hashes: the contract that worked, and the one that may not.
pub(crate) type Pair = (Text, Text);

#[derive(Clone, Serialize)]
pub struct ContractChange {
    #[serde(flatten)]
    pub change: Change,
    pub previous_hash: Text,
    pub contract_hash: Text,
    pub first_seen: Option<String>,
    /// The failed calls that this change accounts for.
    pub failed_calls: u64,
}

pub(crate) struct ToolLists<'a> {
    listed: &'a BTreeMap<Text, Listed>,
    of_sources: Vec<Option<&'a Text>>,
    /// When each contract was in use.
    used: BTreeMap<&'a Text, Span>,
    /// The latest first: each pair of which one followed the other, with its changes.
    pub(crate) updates: Vec<(Pair, Vec<Change>)>,
}

/// Whether this change is why these calls failed.
pub(crate) fn accounts_for(change: &Change, calls: Cell<'_>) -> bool {
    let Cell { request, ending, .. } = calls;
    let breaks_it = |violation: &Text| {
        let rest = violation.strip_prefix(&change.path).filter(|_| change.path.contains('/'));
        rest.is_some_and(|rest| rest.starts_with([':', '/']))
    };
    let is_why = match ending.failed_as(ErrorClass::InvalidOutput) {
        true => change.severity > Severity::Info && change.rule.id().starts_with("output-"),
        false => {
            change.severity == Severity::Breaking
                && change
                    .hits(&request.arguments)
                    .unwrap_or(ending.violations.iter().any(breaks_it))
        }
    };
    request.tool.as_deref() == Some(&change.name) && is_why
}

/// Many servers close their schemas and check nothing, so what a schema refuses may only be ignored.
fn hold_against_calls<'a>(change: &mut Change, mut calls: impl Iterator<Item = Cell<'a>>) {
    let has_got_through = |cell: Cell<'_>| {
        cell.has_passed()
            && cell.request.tool.as_deref() == Some(&change.name)
            && change.hits(&cell.request.arguments) == Some(true)
    };
    if change.rule == Rule::ParameterRemoved && calls.any(has_got_through) {
        let name = change.path.trim_start_matches("arguments/");
        change.message =
            format!("`{name}` is gone, and calls that send it still succeed, so it is ignored");
        (change.rule, change.severity) = (Rule::ParameterIgnored, Severity::Warning);
    }
}

/// The contract on record for a call, or else the only one that its build has shown.
fn shown_to<'a>(names: &Dictionary<'a>, source: &'a Source) -> Option<&'a Text> {
    let showed = |listed: &Listed| match (&source.build, &source.version) {
        (Some(build), _) => listed.builds.contains(build),
        (None, version) => version.as_ref().is_some_and(|it| listed.versions.contains(it)),
    };
    source.contract.as_ref().or_else(|| {
        let mut shown = names.contracts.iter().filter(|(_, listed)| showed(listed));
        shown.next().filter(|_| shown.next().is_none()).map(|(hash, _)| hash)
    })
}

impl<'a> ToolLists<'a> {
    pub(crate) fn new(summary: &Summary<'a>) -> Self {
        let names = &summary.names;
        let mut used = BTreeMap::<_, Span>::new();
        for cell in &summary.cells {
            if let Some(hash) = &cell.source.contract {
                let seen = used.entry(hash).or_default();
                *seen = Span::covering([*seen, cell.seen]);
            }
        }
        let of_sources = names.sources.iter().map(|(_, source)| shown_to(names, source)).collect();
        let lists = Self { listed: names.contracts, of_sources, used, updates: Vec::new() };
        let mut updates = lists.latest_updates();
        for ((_, new), changes) in &mut updates {
            let calls =
                summary.all_cells().filter(|cell| lists.of_source(cell.row.source) == Some(new));
            changes.iter_mut().for_each(|change| hold_against_calls(change, calls.clone()));
        }
        Self { updates, ..lists }
    }

    /// Lists that one build shows side by side, as to different tenants, are no update.
    fn latest_updates(&self) -> Vec<(Pair, Vec<Change>)> {
        let mut hashes: Vec<_> = self.listed.keys().collect();
        hashes.sort_by_cached_key(|hash| self.seen(hash).first());
        let is_update = |(old, new): &Pair| {
            let [before, after] = [old, new].map(|hash| &self.listed[hash]);
            (&before.versions, &before.builds) != (&after.versions, &after.builds)
                || self.seen(old).last() <= self.seen(new).first()
        };
        let pairs = hashes.windows(2).rev().map(|pair| (pair[0].clone(), pair[1].clone()));
        let pairs = pairs.filter(is_update).take(MAX_PAIRS);
        pairs.filter_map(|pair| self.changes(&pair).map(|changes| (pair, changes))).collect()
    }

    /// The tools whose own definitions have changed. What changed for most of them came with an SDK.
    pub(crate) fn redefined(&self, names: &Dictionary<'_>) -> Vec<u32> {
        let mut tools = BTreeSet::new();
        for ((_, new), changes) in &self.updates {
            let mut of_rules = BTreeMap::<_, BTreeSet<_>>::new();
            changes.iter().for_each(|change| {
                _ = of_rules.entry(change.rule.id()).or_default().insert(&*change.name)
            });
            let listed = self.snapshot(new).map_or(0, |snapshot| snapshot.tools().len());
            tools.extend(
                of_rules
                    .into_values()
                    .filter(|own| own.len() == 1 || 2 * own.len() <= listed)
                    .flatten(),
            );
        }
        let is_redefined =
            |(_, name): &(u32, &Option<Text>)| name.as_deref().is_some_and(|it| tools.contains(it));
        names.tools.iter().filter(is_redefined).map(|(tool, _)| tool).collect()
    }

    pub(crate) fn of_source(&self, source: u32) -> Option<&'a Text> {
        self.of_sources[source as usize]
    }

    pub(crate) fn snapshot(&self, hash: &Text) -> Option<Snapshot> {
        self.listed.get(hash)?.snapshot()
    }

    /// `None` if either list is no longer in the logs.
    fn changes(&self, pair: &Pair) -> Option<Vec<Change>> {
        let known = self.updates.iter().find(|(own, _)| own == pair).map(|(_, all)| all.clone());
        known.or_else(|| Some(diff(&self.snapshot(&pair.0)?, &self.snapshot(&pair.1)?)))
    }

    pub(crate) fn is_in_period(&self, hash: &Text) -> bool {
        self.used.contains_key(hash) || self.listed.get(hash).is_some_and(|it| it.is_in_period)
    }

    /// When calls or lists showed this contract.
    pub(crate) fn seen(&self, hash: &Text) -> Span {
        let of_lists = self.listed.get(hash).map(|listed| listed.seen);
        Span::covering(self.used.get(hash).copied().into_iter().chain(of_lists))
    }

    /// Those that account for the most failures come first.
    pub(crate) fn joined(&self, pair: &Pair, failures: &[Cell<'_>]) -> Option<Vec<ContractChange>> {
        let mut of_tools = BTreeMap::<Option<&str>, Vec<_>>::new();
        for cell in failures.iter().filter(|cell| cell.is_bad()) {
            of_tools.entry(cell.request.tool.as_deref()).or_default().push(*cell);
        }
        let join = |change: Change| {
            let of_tool = of_tools.get(&Some(&*change.name)).into_iter().flatten();
            let explained = of_tool.filter(|cell| accounts_for(&change, **cell));
            ContractChange {
                failed_calls: explained.map(|cell| cell.count).sum(),
                previous_hash: pair.0.clone(),
                contract_hash: pair.1.clone(),
                first_seen: self.seen(&pair.1).first().map(|time| time.to_string()),
                change,
            }
        };
        let mut changes: Vec<_> = self.changes(pair)?.into_iter().map(join).collect();
        changes.sort_by_key(|change| std::cmp::Reverse(change.failed_calls));
        Some(changes)
    }
}

//! What changed between the tool lists on record, joined to the calls that failed.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_contract::Snapshot;
use mcpblame_contract::diff::{Change, Severity, diff};
use mcpblame_record::{ErrorClass, Text};

use super::axes::{CONTRACT, VERSION};
use super::batches::Batch;
use super::diagnosis::ContractChange;
use super::explanation::Explanation;
use super::history::History;
use super::ranking::most_common;
use super::terms::{Filter, Term};
use crate::dataset::{Listed, Source, Span};

/// Comparing two lists can take a second.
const MAX_PAIRS: usize = 3;

/// Hashes: the contract that worked, and the one that does not.
pub(super) type Pair = (Text, Text);

pub(super) struct Contracts<'a> {
    history: &'a History,
    of_sources: Vec<Option<&'a Text>>,
}

/// Whether this change is why these calls failed.
pub(super) fn accounts_for(change: &Change, calls: Batch<'_>) -> bool {
    let Batch { request, ending, .. } = calls;
    let breaks_it = |violation: &Text| {
        let rest = violation.strip_prefix(&change.path).filter(|_| change.path.contains('/'));
        rest.is_some_and(|rest| rest.starts_with([':', '/']))
    };
    request.tool.as_deref() == Some(&change.name)
        && match ending.failed_as(ErrorClass::InvalidOutput) {
            true => change.severity > Severity::Info && change.rule.id().starts_with("output-"),
            false => {
                change.severity == Severity::Breaking
                    && change
                        .hits(&request.arguments)
                        .unwrap_or(ending.violations.iter().any(breaks_it))
            }
        }
}

impl<'a> Contracts<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        let of_sources = history.data.sources.iter().map(|it| shown_to(history, it.1)).collect();
        Self { history, of_sources }
    }

    pub(super) fn of_source(&self, source: u32) -> Option<&'a Text> {
        self.of_sources[source as usize]
    }

    pub(super) fn snapshot(&self, hash: &Text) -> Option<Snapshot> {
        self.history.data.contracts.get(hash)?.snapshot()
    }

    /// `None` if either list is no longer in the logs.
    pub(super) fn changes(&self, (old, new): &Pair) -> Option<Vec<Change>> {
        Some(diff(&self.snapshot(old)?, &self.snapshot(new)?))
    }

    /// The latest pairs of which one contract followed the other. Those that one build shows side by
    /// side, as to different tenants, are no update.
    pub(super) fn updates(&self) -> Vec<Pair> {
        let all = &self.history.data.contracts;
        let mut hashes: Vec<_> = all.keys().map(|hash| (self.seen(hash), hash)).collect();
        hashes.sort_by_key(|it| it.0.first());
        let is_update = |pair: &&[(Span, &Text)]| {
            let [old, new] = [0, 1].map(|side| &all[pair[side].1]);
            (&old.versions, &old.builds) != (&new.versions, &new.builds)
                || pair[0].0.last() <= pair[1].0.first()
        };
        let pairs = hashes.windows(2).rev().filter(is_update).take(MAX_PAIRS);
        pairs.map(|pair| (pair[0].1.clone(), pair[1].1.clone())).collect()
    }

    pub(super) fn is_in_period(&self, hash: &Text) -> bool {
        let axis = &self.history.axes[CONTRACT];
        axis.find(hash).is_some_and(|value| axis.values[value as usize].seen.0.is_some())
            || self.history.data.contracts.get(hash).is_some_and(|it| it.is_in_period)
    }

    /// When calls or lists showed this contract.
    pub(super) fn seen(&self, hash: &Text) -> Span {
        let axis = &self.history.axes[CONTRACT];
        let of_calls = axis.find(hash).map(|value| axis.values[value as usize].seen);
        Span::covering(
            of_calls.into_iter().chain(self.history.data.contracts.get(hash).map(|it| it.seen)),
        )
    }

    /// The contracts on the two sides of a cause. They may be one and the same.
    pub(super) fn behind(&self, cause: &Explanation, hits: &[Batch<'_>]) -> Option<Pair> {
        let history = self.history;
        let own = match &cause.terms[0] {
            Term::Tenure { version, .. } => Term::one(VERSION, *version),
            term => term.clone(),
        };
        let own = Filter::new(history, &[own]);
        let hash_of = |it: &Batch<'_>| self.of_source(it.row.source);
        let of_own = || history.all_batches().filter(|it| own.has_source(it.row.source));
        let commonest = |calls: &mut dyn Iterator<Item = Batch<'_>>| {
            most_common(calls.filter_map(|it| Some((hash_of(&it)?, it.count)))).map(|it| it.0)
        };
        let mut own_hits = hits.iter().copied().filter(|it| own.has_source(it.row.source));
        let new = commonest(&mut own_hits).or_else(|| commonest(&mut of_own()))?;
        let since = Span::covering(of_own().map(|it| it.seen)).first();
        let others =
            history.all_batches().filter(|it| !own.has_source(it.row.source) && !it.row.failed);
        let rank = |it: &Batch<'_>| {
            let came_before = history.sightings[it.row.source as usize].first() <= since;
            (
                it.has_passed() && cause.tools.contains(&history.tools.of_row(&it.row)),
                came_before,
                it.seen.last(),
            )
        };
        let old = others.filter(|it| hash_of(it).is_some()).max_by_key(rank)?;
        Some((hash_of(&old)?.clone(), new.clone()))
    }

    /// The last changes that the proxy saw happen. A list that flips back and forth comes once.
    pub(super) fn drifts(&self) -> Vec<Pair> {
        let mut drifts = self.history.data.drifts.clone();
        drifts.sort();
        let in_order = |(_, old, new): (_, Text, Text)| {
            let is_return = self.seen(&new).first() < self.seen(&old).first();
            if is_return { (new, old) } else { (old, new) }
        };
        let mut known = BTreeSet::new();
        let pairs =
            drifts.into_iter().rev().map(in_order).filter(|pair| known.insert(pair.clone()));
        pairs.take(MAX_PAIRS).collect()
    }

    /// Those that account for the most failures come first.
    pub(super) fn joined(
        &self,
        pair: &Pair,
        failures: &[Batch<'_>],
    ) -> Option<Vec<ContractChange>> {
        let mut of_tools = BTreeMap::<Option<&str>, Vec<_>>::new();
        failures
            .iter()
            .for_each(|it| of_tools.entry(it.request.tool.as_deref()).or_default().push(it));
        let join = |change: Change| {
            let hit = of_tools.get(&Some(&*change.name)).into_iter().flatten();
            ContractChange {
                failed_calls: hit
                    .filter(|it| it.is_bad() && accounts_for(&change, ***it))
                    .map(|it| it.count)
                    .sum(),
                previous_hash: pair.0.clone(),
                contract_hash: pair.1.clone(),
                first_seen: self.seen(&pair.1).first().map(|it| it.to_string()),
                change,
            }
        };
        let mut changes: Vec<_> = self.changes(pair)?.into_iter().map(join).collect();
        changes.sort_by_key(|it| std::cmp::Reverse(it.failed_calls));
        Some(changes)
    }
}

/// The contract on record for a call, or else the only one that its build has shown.
fn shown_to<'a>(history: &'a History, source: &'a Source) -> Option<&'a Text> {
    let showed = |listed: &Listed| match (&source.build, &source.version) {
        (Some(build), _) => listed.builds.contains(build),
        (None, version) => version.as_ref().is_some_and(|it| listed.versions.contains(it)),
    };
    source.contract.as_ref().or_else(|| {
        let mut shown = history.data.contracts.iter().filter(|(_, listed)| showed(listed));
        shown.next().filter(|_| shown.next().is_none()).map(|(hash, _)| hash)
    })
}

//! Counts for one row of a report.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use mcpblame_record::{Flag, Text};
use serde::Serialize;

use crate::dataset::{Dataset, Role, Sum, SumKey};
use crate::distribution::Distribution;

#[derive(Default, Serialize)]
pub struct Counts {
    /// Counted calls.
    pub calls: u64,
    pub failed_calls: u64,
    pub sessions: u64,
    pub failed_sessions: u64,
    /// What `failure_rate` rests on: `calls` where there are any, else `sessions`.
    pub unit: &'static str,
    pub failure_rate: Option<f64>,
    pub identical_retries: u64,
    /// Of the same unit as the rate.
    pub outcomes: BTreeMap<Text, u64>,
    pub error_classes: BTreeMap<Text, u64>,
    /// Whose fault the failed calls are.
    pub faults: BTreeMap<&'static str, u64>,
    pub version_sources: BTreeMap<Text, u64>,
    /// The builds that name a package. Its version is often not the one that the server reports.
    pub packages: BTreeSet<Text>,
    pub latency_ms: Option<Latency>,
}

/// By nearest rank, over the counted calls.
#[derive(Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

/// Rows that add the same to every count but those of sessions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RowClass {
    source: u32,
    ending: u32,
    is_call: bool,
    has_own_words: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    kinds: HashMap<RowClass, u64>,
    durations: Distribution,
    /// All, and the failed: how many sessions, and the last set of them that was counted.
    sessions: [(u64, Option<usize>); 2],
}

impl Tally {
    pub(super) fn add(&mut self, source: u32, key: &SumKey, sum: &Sum) {
        let SumKey { ending, role, has_own_words, .. } = *key;
        let kind = RowClass { source, ending, is_call: role != Role::Session, has_own_words };
        *self.kinds.entry(kind).or_default() += sum.count;
        self.durations.merge(&sum.durations_ms);
    }

    /// Takes `count` alike sessions. They count once, however often they come under one `number` in a row.
    pub(super) fn add_sessions(&mut self, number: usize, count: u64, failed: bool) {
        for (sessions, last) in self.sessions.iter_mut().take(1 + usize::from(failed)) {
            *sessions += count * u64::from(last.replace(number) != Some(number));
        }
    }

    /// How many failed calls have no version, and whether any call has one.
    pub(super) fn versions(&self, dataset: &Dataset) -> (u64, bool) {
        let calls = || self.kinds.iter().filter(|it| it.0.is_call);
        let has_version = |kind: &RowClass| dataset.sources[kind.source].version.is_some();
        let unversioned = calls()
            .filter(|(class, _)| dataset.endings[class.ending].failed && !has_version(class));
        (unversioned.map(|(_, count)| count).sum(), calls().any(|(class, _)| has_version(class)))
    }

    pub(super) fn finish(mut self, dataset: &Dataset) -> Counts {
        let [(sessions, _), (failed_sessions, _)] = self.sessions;
        let mut counts = Counts { sessions, failed_sessions, ..Counts::default() };
        let has_calls = self.kinds.keys().any(|it| it.is_call);
        for (kind, count) in self.kinds {
            let (source, ending) = (&dataset.sources[kind.source], &dataset.endings[kind.ending]);
            if kind.is_call {
                counts.calls += count;
                counts.failed_calls += count * u64::from(ending.failed);
                if let Some(fault) = ending.fault {
                    *counts.faults.entry(fault.word()).or_default() += count;
                }
                counts.identical_retries += count * u64::from(ending.has(Flag::IdenticalRetry));
            }
            counts.packages.extend(source.package().cloned());
            let [outcome, class] = &ending.words;
            let words = [
                (&mut counts.outcomes, outcome.as_ref()),
                (&mut counts.error_classes, class.as_ref().filter(|_| ending.failed)),
                (
                    &mut counts.version_sources,
                    source.version_source.as_ref().filter(|_| source.version.is_some()),
                ),
            ];
            for (all, word) in
                words.into_iter().filter(|_| kind.is_call == has_calls && kind.has_own_words)
            {
                word.into_iter().for_each(|word| *all.entry(word.clone()).or_default() += count);
            }
        }
        let (unit, failed, total) = match has_calls {
            false => ("sessions", failed_sessions, sessions),
            true => ("calls", counts.failed_calls, counts.calls),
        };
        let failure_rate = (total > 0).then(|| failed as f64 / total as f64);
        Counts {
            unit,
            failure_rate,
            latency_ms: Latency::from_durations(&mut self.durations),
            ..counts
        }
    }
}

impl Latency {
    fn from_durations(durations: &mut Distribution) -> Option<Self> {
        let max = durations.max()?;
        let mut at =
            |percent: u64| durations.at_rank((durations.count * percent).div_ceil(100) - 1);
        Some(Self { p50: at(50)?, p95: at(95)?, p99: at(99)?, max })
    }
}

//! Counts for one row of a report.

use std::collections::BTreeMap;

use mcpblame_observe::record::{Flag, VersionSource};
use mcpblame_observe::{Record, Text};
use serde::Serialize;

#[derive(Serialize)]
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
    pub version_sources: BTreeMap<Text, u64>,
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

#[derive(Clone, Copy, PartialEq)]
enum Topic {
    Outcome,
    ErrorClass,
    VersionSource,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) calls: u64,
    pub(super) failed_calls: u64,
    pub(super) sessions: u64,
    pub(super) failed_sessions: u64,
    pub(super) failed_without_version: u64,
    pub(super) has_version: bool,
    identical_retries: u64,
    /// Whether of calls, and how often. A list, because there is one for each session.
    words: Vec<(bool, Topic, Text, u64)>,
    durations: Vec<f64>,
}

impl Tally {
    fn count(&mut self, (of_calls, topic, word, times): (bool, Topic, Text, u64)) {
        match self.words.iter_mut().find(|it| it.0 == of_calls && it.1 == topic && it.2 == word) {
            Some(known) => known.3 += times,
            None => self.words.push((of_calls, topic, word, times)),
        }
    }

    fn count_words(&mut self, record: &Record, of_calls: bool) {
        let class = record.error_class.as_ref().filter(|_| record.is_failure());
        let source = record.version_source.as_ref().filter(|_| record.server_version.is_some());
        for (topic, word) in [
            (Topic::Outcome, record.outcome.as_ref()),
            (Topic::ErrorClass, class),
            (Topic::VersionSource, source),
        ] {
            word.into_iter().for_each(|word| self.count((of_calls, topic, word.clone(), 1)));
        }
    }

    pub(super) fn add_call(&mut self, call: &Record) {
        let has_version = call.server_version.as_ref().is_some_and(|version| !version.is_empty());
        self.calls += 1;
        self.failed_calls += u64::from(call.is_failure());
        self.failed_without_version += u64::from(call.is_failure() && !has_version);
        self.has_version |= has_version;
        self.identical_retries += u64::from(call.has_flag(Flag::IdenticalRetry));
        self.durations.extend(call.duration_ms);
        self.count_words(call, true);
    }

    /// For a session that has no calls to speak for it.
    pub(super) fn of_session_row(row: &Record) -> Self {
        let mut tally = Self::default();
        tally.count_words(row, false);
        tally
    }

    /// Its calls that had no version now have their process's.
    pub(super) fn credit_to_process(&mut self) {
        let of_source = |it: &&(bool, Topic, Text, u64)| it.0 && it.1 == Topic::VersionSource;
        let unversioned =
            self.calls.saturating_sub(self.words.iter().filter(of_source).map(|it| it.3).sum());
        if unversioned > 0 {
            self.count((
                true,
                Topic::VersionSource,
                VersionSource::Process.word().into(),
                unversioned,
            ));
        }
        (self.failed_without_version, self.has_version) = (0, true);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed_calls += other.failed_calls;
        self.sessions += other.sessions;
        self.failed_sessions += other.failed_sessions;
        self.failed_without_version += other.failed_without_version;
        self.has_version |= other.has_version;
        self.identical_retries += other.identical_retries;
        self.durations.extend(other.durations);
        other.words.into_iter().for_each(|word| self.count(word));
    }

    pub(super) fn finish(mut self) -> Counts {
        let of_calls = self.calls > 0;
        let (unit, failed, total) = match of_calls {
            true => ("calls", self.failed_calls, self.calls),
            false => ("sessions", self.failed_sessions, self.sessions),
        };
        self.durations.sort_unstable_by(f64::total_cmp);
        let rank =
            |percent: usize| self.durations[(self.durations.len() * percent).div_ceil(100) - 1];
        let words = |topic| {
            let wanted = self.words.iter().filter(|it| it.0 == of_calls && it.1 == topic);
            wanted.map(|it| (it.2.clone(), it.3)).collect()
        };
        Counts {
            calls: self.calls,
            failed_calls: self.failed_calls,
            sessions: self.sessions,
            failed_sessions: self.failed_sessions,
            unit,
            failure_rate: (total > 0).then(|| failed as f64 / total as f64),
            identical_retries: self.identical_retries,
            outcomes: words(Topic::Outcome),
            error_classes: words(Topic::ErrorClass),
            version_sources: words(Topic::VersionSource),
            latency_ms: (!self.durations.is_empty()).then(|| Latency {
                p50: rank(50),
                p95: rank(95),
                p99: rank(99),
                max: rank(100),
            }),
        }
    }
}

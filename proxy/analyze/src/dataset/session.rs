//! What is known of one session: whether it counts, whether it failed, and which version it had.

use mcpblame_record::{
    CallsSeen, EndReason, Event, SessionOutcome, Text, Timestamp, VersionSource, text_key,
};
use serde::{Deserialize, Serialize};

use super::interner::Interner;
use super::row::Row;
use super::values::{Lifecycle, Source};

/// A row's duration has seven digits, and a session's last record is written after its end.
const SLACK: (f64, i64) = (1.001, 1_000_000);

/// Which of a session's own rows has been seen. A later state replaces an earlier one.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) enum SessionState {
    #[default]
    OnlyCalls,
    Started,
    /// `compact` closed it, and its real end may still arrive.
    Abandoned,
    Ended,
}

impl SessionState {
    pub(super) fn from_row(event: Event, end_reason: Option<EndReason>) -> Self {
        match (event, end_reason) {
            (Event::Session, Some(EndReason::Abandoned)) => Self::Abandoned,
            (Event::Session, _) => Self::Ended,
            _ => Self::Started,
        }
    }
}

/// The one version that some rows name.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) enum OnlyVersion {
    #[default]
    Unseen,
    /// The number of a source that has it.
    Is(u32),
    Several,
}

impl OnlyVersion {
    pub(super) fn add(&mut self, source: u32, sources: &Interner<Source>) {
        *self = match (*self, &sources[source].version) {
            (Self::Unseen, Some(_)) => Self::Is(source),
            (Self::Is(known), version @ Some(_)) if sources[known].version != *version => {
                Self::Several
            }
            (same, _) => same,
        };
    }

    fn merge(&mut self, other: Self, sources: &Interner<Source>) {
        match other {
            Self::Unseen => {}
            Self::Is(source) => self.add(source, sources),
            Self::Several => *self = other,
        }
    }

    pub(super) fn source(self) -> Option<u32> {
        if let Self::Is(source) = self { Some(source) } else { None }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) id: Option<Text>,
    /// Its own row, or else its first call.
    pub(crate) row: Option<Row>,
    /// That row's number in the dataset's `keys`.
    pub(crate) keys: u32,
    pub(crate) life: Option<u32>,
    pub(crate) run: u64,
    pub(crate) state: SessionState,
    /// Of its calls at any time.
    pub(crate) calls: CallsSeen,
    pub(super) version: OnlyVersion,
    /// Of its calls over stdio.
    pub(super) process: OnlyVersion,
    /// Calls that have nothing but their caller in common.
    pub(crate) is_grouping: bool,
    pub(crate) is_in_period: bool,
    pub(crate) is_in_baseline: bool,
    pub(crate) has_baseline_call: bool,
    /// Its writer died, so without an end it is abandoned, and not open.
    pub(crate) was_killed: bool,
    /// These two are of the period only.
    pub(crate) has_counted_call: bool,
    pub(crate) has_counted_failure: bool,
    /// It has made calls of tools, prompts or resources that a day's summary has counted.
    pub(crate) has_summarised_work: bool,
    /// The `list_key` of the tool list that it got on a summarised day without any work, or else 0.
    pub(crate) unused_list: u32,
    /// A day's summary has counted all of it. It then stands for this many like it, which may be none.
    pub(crate) summarised: Option<u32>,
}

impl Session {
    pub(crate) fn grouping() -> Self {
        Self { is_grouping: true, ..Self::default() }
    }

    /// The same in every day's summary, unlike a value's number.
    pub(crate) fn list_key(hash: &Text) -> u32 {
        (text_key(Some(hash)) as u32).max(1)
    }

    pub(crate) fn count(&self) -> u64 {
        self.summarised.map_or(1, u64::from)
    }

    /// A time that none of its records is after.
    pub(crate) fn ended_by(&self) -> Option<Timestamp> {
        let row = self.row.filter(|_| self.state == SessionState::Ended)?;
        let length = Some(f64::from(row.duration_ms) * 1000.0).filter(|it| it.is_finite())?;
        Some(row.time.get()?.plus_micros((length * SLACK.0) as i64).plus_micros(SLACK.1))
    }

    /// Adds what the records of another stretch of time say of it.
    pub(super) fn merge(&mut self, other: Self, sources: &Interner<Source>) {
        let is_first_call = self.state == SessionState::OnlyCalls
            && other.row.is_some_and(|row| self.row.is_none_or(|first| row.time < first.time));
        if other.state > self.state || is_first_call {
            (self.row, self.keys, self.life) = (other.row, other.keys, other.life);
            (self.run, self.state, self.is_grouping) = (other.run, other.state, other.is_grouping);
        }
        self.calls.merge(other.calls);
        self.version.merge(other.version, sources);
        self.process.merge(other.process, sources);
        self.has_summarised_work |= other.has_summarised_work;
        self.unused_list = self.unused_list.max(other.unused_list);
        self.is_in_period |= other.is_in_period;
        self.is_in_baseline |= other.is_in_baseline;
        self.has_baseline_call |= other.has_baseline_call;
        self.has_counted_call |= other.has_counted_call;
        self.has_counted_failure |= other.has_counted_failure;
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state > SessionState::Started
    }

    /// The reason that stands for the end of a session that has none.
    pub(crate) fn missing_end(&self) -> Option<EndReason> {
        let reason = if self.was_killed { EndReason::Abandoned } else { EndReason::Open };
        (!self.has_ended()).then_some(reason)
    }

    /// It failed with no call to show for it: the server died, or the log has only sessions.
    pub(crate) fn failed_by_itself(&self) -> bool {
        self.has_ended() && self.row.is_some_and(|row| row.failed) && !self.calls.has_failure
    }

    /// Not a grouping of calls, nor a client that only asked for the protocol's era.
    pub(crate) fn is_real(&self) -> bool {
        let is_probe = self.calls.outcome() == SessionOutcome::Probe && !self.failed_by_itself();
        !self.is_grouping && !is_probe
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.is_in_period && self.is_real()
    }

    /// Whether it is part of the period or of its baseline.
    pub(crate) fn is_kept(&self) -> bool {
        (self.is_in_period || self.is_in_baseline) && self.is_real()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_counted_failure || self.failed_by_itself()
    }

    /// The source of its row. An open session gets the version that its end would give it.
    pub(super) fn own_source(
        &self,
        written: u32,
        sources: &mut Interner<Source>,
        lives: &Interner<Lifecycle>,
    ) -> u32 {
        if self.has_ended() {
            return written;
        }
        let is_derived = self.life.is_some_and(|life| lives[life].is_derived);
        let (version, version_source) =
            match self.version.source().filter(|_| self.calls.confirms_version(is_derived)) {
                Some(known) => {
                    (sources[known].version.clone(), sources[known].version_source.clone())
                }
                None => (None, VersionSource::Unknown.field()),
            };
        match version == sources[written].version {
            true => written,
            false => sources.id(Source { version, version_source, ..sources[written].clone() }),
        }
    }
}

//! What a report keeps of one session until all records are in.

use std::collections::BTreeMap;

use mcpblame_observe::record::{EndReason, SessionKind, SessionOutcome, Transport, VersionSource};
use mcpblame_observe::{Record, Text};

use super::Tally;
use crate::standing::Standing;
use crate::{Dimension, Key};

#[derive(Default)]
enum Process {
    #[default]
    Unseen,
    /// A stdio child is one build, so its name and version also hold for its earlier errors.
    Is(Option<Text>, Text),
    Changed,
}

#[derive(Default)]
pub(super) struct Session {
    id: Option<Text>,
    is_real: bool,
    standing: Standing,
    /// The keys of its own row, and that row's outcome.
    own: Vec<Vec<Key>>,
    own_words: Tally,
    row_failed: bool,
    is_grouping: bool,
    has_probe: bool,
    has_other_call: bool,
    has_failed_call: bool,
    is_in_period: bool,
    process: Process,
    whole: Tally,
    parts: BTreeMap<Vec<Key>, Tally>,
}

/// Every combination of the record's values.
fn keys_of(record: &Record, by: &[Dimension]) -> Vec<Vec<Key>> {
    by.iter().fold(vec![Vec::new()], |starts, dimension| {
        let values = dimension.keys(record);
        let extended =
            |start: &Vec<Key>, value: &Key| start.iter().chain([value]).cloned().collect();
        starts
            .iter()
            .flat_map(|start| values.iter().map(move |value| extended(start, value)))
            .collect()
    })
}

fn standing_of(row: &Record) -> Standing {
    Standing::of(row.event(), row.end_reason.as_deref().and_then(EndReason::parse))
}

impl Session {
    pub(super) fn new(id: Option<Text>) -> Self {
        Self { id, is_real: true, ..Self::default() }
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Someone else's log may use one session id twice.
    pub(super) fn is_another(&self, row: &Record) -> bool {
        self.standing == Standing::Ended && standing_of(row) == Standing::Ended
    }

    pub(super) fn is_unended(&self) -> bool {
        self.standing < Standing::Abandoned
    }

    pub(super) fn is_grouping(&self) -> bool {
        self.is_grouping && self.whole.calls > 0
    }

    pub(super) fn add_call(&mut self, call: &Record, by: &[Dimension], is_in_period: bool) {
        let is_probe = call.is_probe();
        self.has_probe |= is_probe;
        self.has_other_call |= !is_probe;
        self.has_failed_call |= call.is_failure();
        self.is_in_period |= is_in_period;
        if let Some(version) =
            call.server_version.as_ref().filter(|_| call.transport == Transport::Stdio.field())
        {
            match &self.process {
                Process::Unseen if self.is_real => {
                    self.process = Process::Is(call.server_name.clone(), version.clone())
                }
                Process::Is(_, known) if known == version => {}
                _ => self.process = Process::Changed,
            }
        }
        if self.own.is_empty() {
            self.own = keys_of(call, by);
        }
        if is_in_period && call.is_counted() {
            self.whole.add_call(call);
            for key in keys_of(call, by) {
                self.parts.entry(key).or_default().add_call(call);
            }
        }
    }

    pub(super) fn add_row(&mut self, row: &Record, by: &[Dimension], is_in_period: bool) {
        self.is_in_period |= is_in_period;
        if standing_of(row) <= self.standing {
            return;
        }
        self.standing = standing_of(row);
        self.own = keys_of(row, by);
        self.own_words = Tally::of_session_row(row);
        self.row_failed = row.is_failure();
        self.is_grouping = row.session_kind == SessionKind::Derived.field() && row.run_id.is_none();
        self.has_probe |= row.outcome == SessionOutcome::Probe.field();
    }

    /// Its share of the server's totals, and of each row.
    pub(super) fn finish(
        mut self,
        by: &[Dimension],
        is_open: bool,
    ) -> (Tally, BTreeMap<Vec<Key>, Tally>) {
        let is_probe =
            self.has_probe && !self.has_other_call && !self.row_failed && !self.has_failed_call;
        let is_unit = self.is_real && self.is_in_period && !self.is_grouping && !is_probe;
        // It failed with no call to show for it: the server died, or the log has only sessions.
        let failed_by_itself = self.row_failed && !self.has_failed_call;
        let mut parts = std::mem::take(&mut self.parts);
        if parts.is_empty() && is_unit {
            parts.extend(self.own.iter().map(|key| (key.clone(), self.own_words.clone())));
            self.whole = self.own_words.clone();
        }
        let mut rows = BTreeMap::<Vec<Key>, Tally>::new();
        for (mut key, mut part) in parts {
            self.complete(&mut key, by, is_open);
            if matches!(self.process, Process::Is(..)) {
                part.credit_to_process();
            }
            rows.entry(key).or_default().merge(part);
        }
        if matches!(self.process, Process::Is(..)) {
            self.whole.credit_to_process();
        }
        for tally in rows.values_mut().chain([&mut self.whole]).filter(|_| is_unit) {
            tally.sessions = 1;
            tally.failed_sessions = u64::from(tally.failed_calls > 0 || failed_by_itself);
        }
        (self.whole, rows)
    }

    /// Fills in what a call could not know by itself.
    fn complete(&self, key: &mut [Key], by: &[Dimension], is_open: bool) {
        let word = |word: &'static str| Key::Text(Text::new_static(word));
        for (index, (value, dimension)) in key.iter_mut().zip(by).enumerate() {
            let known = match &self.process {
                _ if dimension.is_field("end_reason") && self.is_real && self.is_unended() => {
                    Some(word(if is_open { EndReason::Open } else { EndReason::Abandoned }.word()))
                }
                _ if dimension.is_of_sessions() => self.own.first().map(|own| own[index].clone()),
                Process::Is(..)
                    if dimension.is_field("version_source")
                        && *value == word(VersionSource::Unknown.word()) =>
                {
                    Some(word(VersionSource::Process.word()))
                }
                _ if *value != Key::Null => None,
                Process::Is(_, version) if dimension.is_field("server_version") => {
                    Some(Key::Text(version.clone()))
                }
                Process::Is(name, _) if dimension.is_field("server_name") => {
                    name.clone().map(Key::Text)
                }
                _ => None,
            };
            if let Some(known) = known {
                *value = known;
            }
        }
    }
}

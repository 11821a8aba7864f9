//! The past of each server, within bounds on memory that a busy server cannot take from a quiet one.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpblame_record::{Event, Record, Text, Timestamp};

use super::alerts::Alerts;
use super::past::{BASELINE, Past};
use super::row::Groups;
use super::thinning::fair_share;
use crate::dataset::Dataset;
use crate::diagnose::{Diagnosis, diagnose, put_worst_first};
use crate::options::Options;

/// Of all servers together. Those with the most rows give way first.
const MAX_WHOLE_ROWS: usize = 200_000;
/// What one server's sample is drawn for, and those of all together.
const SAMPLE_ROWS: (usize, usize) = (8000, 80_000);
const MAX_GROUP_BYTES: usize = 24 << 20;
/// Of one server at least, and of all together.
const EVENT_BYTES: (usize, usize) = (2 << 20, 24 << 20);
const MAX_AHEAD: Duration = Duration::from_secs(3600);
/// Silence is news too, so a server with no new record is diagnosed this often in each `stale_after`.
const LOOKS_AT_SILENCE: u32 = 10;

/// A server's name, and the side that recorded it.
pub(super) type Place = (Option<Text>, Option<Text>);

#[derive(Default)]
pub struct Window {
    length: Duration,
    pub(super) pasts: BTreeMap<Place, Past>,
    pub(super) groups: Groups,
    /// What came before this has been read back from a stored past, and is not taken again.
    pub(super) stored_until: Option<Timestamp>,
    rows_since_trim: usize,
    calls: u64,
    /// When all servers were last diagnosed, and how many sources could not be read then.
    diagnosed: Option<(Timestamp, usize)>,
}

impl Window {
    /// `length` is the period that is told of. The week before it shows what is usual.
    pub fn new(length: Duration) -> Self {
        Self { length, ..Self::default() }
    }

    /// How old a record can be, and still be of use.
    pub fn reach(&self) -> Duration {
        self.length.saturating_add(BASELINE)
    }

    /// A record from a clock that is far ahead is dated an hour from `now`. So it shows as that for
    /// an hour, and then ages like any other.
    pub fn add(&mut self, mut record: Record, now: Timestamp) {
        let Some(time) = record.ts.map(|it| it.min(now.plus(MAX_AHEAD))) else { return };
        let event = record.event().filter(|event| *event != Event::Exchange);
        let is_stored = Some(time) < self.stored_until && !record.is_definition();
        let Some(event) = event.filter(|_| !is_stored) else { return };
        let event_bytes = EVENT_BYTES.0.max(EVENT_BYTES.1 / self.pasts.len().max(1));
        let past = self.pasts.entry((record.server.clone(), record.side.clone())).or_default();
        (record.ts, past.has_news) = (Some(time), true);
        if !matches!(event, Event::Call | Event::Session | Event::SessionStart) {
            return past.events.add(record, event_bytes);
        }
        let mut row = self.groups.row_of(&record, time);
        row.client = past.client_of(&record, &row);
        past.add(row, now);
        self.calls += u64::from(row.is_call());
        self.rows_since_trim += 1;
        if self.rows_since_trim >= MAX_WHOLE_ROWS / 4 || self.groups.bytes >= MAX_GROUP_BYTES {
            self.trim();
        }
    }

    /// All the calls that it has been given.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// By the server's name, which is empty where the records give none.
    pub fn last_calls(&self) -> BTreeMap<&str, Timestamp> {
        let mut all = BTreeMap::new();
        for ((server, _), past) in &self.pasts {
            let Some(time) = past.last_call.or(past.last_row) else { continue };
            let last = all.entry(server.as_deref().unwrap_or_default()).or_insert(time);
            *last = time.max(*last);
        }
        all
    }

    /// Keeps what came before each open incident.
    pub fn pin(&mut self, alerts: &Alerts) {
        for ((server, _), past) in &mut self.pasts {
            past.onset = alerts.open(server.as_deref().unwrap_or_default()).map(|it| it.onset());
        }
    }

    /// Long texts take more memory than their rows do, so for those the budgets are halved until they fit.
    fn trim(&mut self) {
        self.rows_since_trim = 0;
        let sample_rows = SAMPLE_ROWS.0.min(SAMPLE_ROWS.1 / self.pasts.len().max(1));
        for halvings in 0..16 {
            let sizes = self.pasts.values().map(|past| past.whole.len());
            let max_whole = fair_share(sizes, MAX_WHOLE_ROWS >> halvings);
            let mut has_thinned = false;
            for past in self.pasts.values_mut() {
                if halvings > 0 || past.needs_thinning(self.length, max_whole) {
                    past.thin(self.length, max_whole, sample_rows >> halvings);
                    has_thinned = true;
                }
            }
            if has_thinned {
                self.groups.keep_only(self.pasts.values().flat_map(Past::rows));
            }
            if self.groups.bytes < MAX_GROUP_BYTES * 3 / 4 {
                break;
            }
        }
    }

    /// Brings `diagnoses` up to date, the worst first.
    pub fn diagnose(&mut self, diagnoses: &mut Vec<Diagnosis>, options: &Options) {
        let (reading, reach) = (&options.reading, self.reach());
        let (now, unread) = (reading.now.unwrap_or_default(), reading.unread.len());
        let is_due = self.diagnosed.is_none_or(|(then, unread_then)| {
            now.since(then) >= reading.stale_after / LOOKS_AT_SILENCE || unread != unread_then
        });
        if is_due {
            self.diagnosed = Some((now, unread));
            let is_gone = |past: &Past| past.last_row.is_some_and(|last| now.since(last) > reach);
            self.pasts.retain(|_, past| past.has_news || !is_gone(past));
            diagnoses.clear();
        }
        self.trim();
        let due = self
            .pasts
            .values_mut()
            .filter_map(|past| (std::mem::take(&mut past.has_news) || is_due).then_some(&*past));
        let datasets = due.flat_map(|past| past.datasets(&self.groups, self.length));
        let new = diagnose(datasets.collect(), options);
        diagnoses.retain(|old| {
            !new.iter()
                .any(|diagnosis| (&diagnosis.server, &diagnosis.side) == (&old.server, &old.side))
        });
        diagnoses.extend(new);
        put_worst_first(diagnoses);
    }

    /// For `gate`: the stretch of the window in which every call is kept, of one server or of all.
    pub fn whole_datasets(&self, server: Option<&str>) -> Vec<Dataset> {
        let own = self
            .pasts
            .iter()
            .filter(|((name, _), _)| server.is_none() || name.as_deref() == server);
        own.flat_map(|(_, past)| past.whole_datasets(&self.groups, self.length)).collect()
    }
}

//! One server's past: every recent row, and of the week before that a sample and the number of calls.

use std::time::Duration;

use foldhash::HashMap;
use mcpblame_record::{ColumnSink, Record, Selection, Text, Timestamp};

use super::events::Events;
use super::row::{Groups, Row, RowKind};
use super::thinning;
use crate::dataset::{Dataset, DatasetBuilder, LeftOut, TENANT};

/// How long before the window calls still show what is usual.
pub(super) const BASELINE: Duration = Duration::from_secs(7 * 86_400);
/// Callers choose their names and their credentials, so both are bounded.
const MAX_CLIENTS: usize = 16;
const MAX_TENANTS: usize = 20_000;

#[derive(Default)]
pub(super) struct Past {
    /// In no order. What arrives late is here too, until the next thinning.
    pub(super) whole: Vec<Row>,
    /// From before `whole_since`, in the order of time.
    pub(super) sample: Vec<Row>,
    pub(super) whole_since: Option<i64>,
    pub(super) left_out: LeftOut,
    pub(super) events: Events,
    /// The names of the clients. A row's number for one is its place here, plus one.
    pub(super) clients: Vec<Text>,
    client_of_tenants: HashMap<u64, u8>,
    /// No clock that runs ahead moves these two past the time of arrival.
    pub(super) last_row: Option<Timestamp>,
    pub(super) last_call: Option<Timestamp>,
    /// When its open incident began.
    pub(super) onset: Option<Timestamp>,
    /// It has had records since it was last diagnosed.
    pub(super) has_news: bool,
}

impl Past {
    pub(super) fn add(&mut self, row: Row, now: Timestamp) {
        self.note(&row, Timestamp::from_micros(row.micros).min(now));
        if !self.would_mislead(&row) {
            self.whole.push(row);
        }
    }

    pub(super) fn restore(&mut self, row: Row) {
        self.note(&row, Timestamp::from_micros(row.micros));
        if row.rank == 0 { &mut self.whole } else { &mut self.sample }.push(row);
    }

    fn note(&mut self, row: &Row, time: Timestamp) {
        self.last_row = self.last_row.max(Some(time));
        self.last_call = self.last_call.max(row.is_call().then_some(time));
    }

    /// Without the call that failed, its session would seem to have failed by itself.
    fn would_mislead(&self, row: &Row) -> bool {
        row.kind == RowKind::FailedWithCall
            && Some(row.micros) < self.whole_since
            && self.last_call.is_some()
    }

    /// A stateless call is counted for the client that last shook hands for its tenant.
    pub(super) fn client_of(&mut self, record: &Record, row: &Row) -> u8 {
        let Some(name) = &record.client_name else {
            return self.client_of_tenants.get(&row.keys[TENANT]).copied().unwrap_or(0);
        };
        if !self.clients.contains(name) && self.clients.len() < MAX_CLIENTS {
            self.clients.push(name.clone());
        }
        if self.client_of_tenants.len() >= MAX_TENANTS {
            self.client_of_tenants.clear();
        }
        let number = self.clients.iter().position(|it| it == name).map_or(0, |at| at as u8 + 1);
        self.client_of_tenants.insert(row.keys[TENANT], number);
        number
    }

    /// The period that is told of. It reaches back to the onset of an open incident.
    fn period_start(&self, window: Duration) -> Option<Timestamp> {
        let start = self.last_row?.minus(window);
        Some(self.onset.map_or(start, |onset| onset.min(start)))
    }

    /// Thinning sorts all rows, so it waits until an eighth of them can go.
    pub(super) fn needs_thinning(&self, window: Duration, max_whole: usize) -> bool {
        let start = self.last_row.map(|last| last.minus(window).micros());
        let old = self.whole.iter().filter(|row| Some(row.micros) < start).count();
        8 * old.max(self.whole.len().saturating_sub(max_whole)) > self.whole.len()
    }

    pub(super) fn thin(&mut self, window: Duration, max_whole: usize, budget: usize) {
        let Some((last, period)) = self.last_row.zip(self.period_start(window)) else { return };
        self.whole.sort_unstable_by_key(|row| row.micros);
        let start = last.minus(window).micros().max(self.whole_since.unwrap_or(i64::MIN));
        let first = self.whole.partition_point(|row| row.micros < start);
        let first = first.max(self.whole.len().saturating_sub(max_whole));
        let mut batch: Vec<_> = self.whole.drain(..first).collect();
        self.whole.shrink_to(self.whole.len() + self.whole.len() / 4);
        let before = self.whole_since;
        self.whole_since = batch.last().map(|row| row.micros).max(Some(start));

        thinning::rank(&mut batch);
        // The calls of a session whose end comes this late have been chosen from already.
        let is_late = |row: &&mut Row| !row.is_call() && Some(row.micros) < before;
        let has_calls = self.last_call.is_some();
        batch
            .iter_mut()
            .filter(|row| has_calls && is_late(row))
            .for_each(|row| row.rank = u32::MAX);
        batch.retain(|row| !self.would_mislead(row));
        let oldest = period.minus(BASELINE).micros();
        self.sample.extend(batch);
        self.sample.retain(|row| row.micros >= oldest);
        self.sample.sort_unstable_by_key(|row| row.micros);

        let onset = self.onset.map(Timestamp::micros);
        let mut stays = thinning::choose(&self.sample, &self.whole, budget, onset).into_iter();
        for row in self.sample.extract_if(.., |_| stays.next() == Some(false)) {
            if row.kind == RowKind::Work {
                let client = usize::from(row.client).checked_sub(1);
                self.left_out.add(row.micros, client.and_then(|at| self.clients.get(at)));
            }
        }
        self.sample.shrink_to_fit();
        self.left_out.keep(oldest..i64::MAX);
        self.events.forget_before(period);
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sample.iter().chain(&self.whole)
    }

    pub(super) fn datasets(&self, groups: &Groups, window: Duration) -> Vec<Dataset> {
        let since = self.period_start(window);
        let builder = DatasetBuilder::new(Selection { since, ..Selection::default() });
        let builder = builder.with_baseline(since.map(|since| since.minus(BASELINE)));
        self.build(builder, groups, &self.sample, self.left_out.clone())
    }

    /// Without the sample, in which a replica that has gone quiet would not show.
    pub(super) fn whole_datasets(&self, groups: &Groups, window: Duration) -> Vec<Dataset> {
        let start = self.last_row.map(|last| last.minus(window).micros());
        let until = self.left_out.until.filter(|until| Some(*until) > start);
        let first = self.sample.partition_point(|row| Some(row.micros) <= until.max(start));
        let left_out = LeftOut { until, ..LeftOut::default() };
        self.build(
            DatasetBuilder::new(Selection::default()),
            groups,
            &self.sample[first..],
            left_out,
        )
    }

    fn build(
        &self,
        mut builder: DatasetBuilder,
        groups: &Groups,
        sample: &[Row],
        left_out: LeftOut,
    ) -> Vec<Dataset> {
        self.events.records().for_each(|record| builder.add(record.clone()));
        groups.feed(sample, &mut builder);
        groups.feed(&self.whole, &mut builder);
        let mut datasets = builder.finish();
        datasets.iter_mut().for_each(|dataset| dataset.left_out = left_out.clone());
        datasets
    }
}

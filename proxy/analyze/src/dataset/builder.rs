//! Sorts records, in any order, into a dataset for each server and side.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use mcpblame_record::{
    ColumnSink, Columns, Event, Group, Reach, Record, Selection, Side, Text, Timestamp, text_key,
};

use super::groups::{DETAIL, Fields, GROUPS, PLACE, REPORT_GROUPS, REQUEST};
use super::traffic::{Head, When};
use super::{CompactTime, Dataset, Detail, Request, Row, Span};
use crate::dimension::{Dimension, Keys};

/// With a filter by id, each id has a place of its own.
const MAX_PLACES: usize = 1 << 16;

/// What the logs hold, whatever was selected.
#[derive(Default)]
pub struct Contents {
    pub servers: BTreeSet<Text>,
    pub span: Option<(Timestamp, Timestamp)>,
}

#[derive(Clone)]
pub struct DatasetBuilder {
    pub(crate) selection: Selection,
    pub(crate) baseline: Option<Range<Timestamp>>,
    pub(crate) by: Option<Vec<Dimension>>,
    /// The ids of writers that died. Each starts the ids of its sessions.
    killed_writers: BTreeSet<String>,
    pub(crate) servers: Vec<Dataset>,
    numbers: HashMap<(Option<Text>, Text), usize>,
    places: HashMap<u64, Option<(usize, Event)>>,
    span: Span,
}

impl ColumnSink for DatasetBuilder {
    fn groups(&self) -> Option<Vec<Group>> {
        let groups = if self.by.is_some() { REPORT_GROUPS } else { GROUPS };
        let mut groups: Vec<_> = groups.iter().map(|it| it.to_vec()).collect();
        groups[PLACE].extend(self.selection.id_filters().map(|it| it.0));
        let by = self.by.iter().flatten();
        groups.push(by.map(Dimension::fields).collect::<Option<Vec<_>>>()?.concat());
        Some(groups)
    }

    fn reach(&self) -> Reach {
        let first = self.baseline.as_ref().map(|it| it.start).or(self.selection.since);
        super::reach::needed(&self.servers, first, self.selection.until)
    }

    fn add(&mut self, record: Record) {
        let record = &record;
        let Some((server, event)) = self.place_of(record) else { return };
        let [session, run] = [&record.session_id, &record.run_id].map(|id| text_key(id.as_deref()));
        match event {
            Event::Call | Event::SessionStart | Event::Session | Event::Pending => {
                let duration_ms = record.duration_ms.unwrap_or(f64::NAN);
                let request_bytes = record.request_bytes.map_or(f32::NAN, |it| it as f32);
                let response_bytes = record.response_bytes.map_or(f32::NAN, |it| it as f32);
                let head = Head {
                    time: record.ts,
                    session,
                    run,
                    duration_ms,
                    request_bytes,
                    response_bytes,
                    detail: None,
                };
                self.add_traffic(server, event, head, record);
            }
            Event::Contract => {
                self.servers[server].add_contract(record, self.selection.holds(record.ts))
            }
            Event::Shape | Event::Dependencies => self.servers[server].add_definition(record),
            Event::Exchange if self.by.is_none() => self.servers[server].captured.add(record),
            _ if record.is_acceptance() => self.servers[server].add_acceptance(record),
            _ if self.selection.holds(record.ts) => self.servers[server].add_other(event, record),
            _ => {}
        }
    }

    fn add_columns(&mut self, columns: &Columns<'_>) {
        for &row in columns.rows {
            let key = columns.keys[PLACE][row];
            let place = self.places.get(&key).copied().unwrap_or_else(|| {
                let place = self.place_of(&(columns.read)(PLACE, row));
                if self.places.len() == MAX_PLACES {
                    self.places.clear();
                }
                *self.places.entry(key).or_insert(place)
            });
            if let Some((server, event @ (Event::Call | Event::SessionStart | Event::Session))) =
                place
            {
                let head = Head {
                    time: columns.times[row],
                    session: columns.session_ids[row],
                    run: columns.run_ids[row],
                    duration_ms: columns.durations_ms[row],
                    request_bytes: columns.request_bytes[row],
                    response_bytes: columns.response_bytes[row],
                    detail: None,
                };
                self.add_traffic(server, event, head, &(columns, row));
            }
        }
    }
}

impl DatasetBuilder {
    pub fn new(selection: Selection) -> Self {
        let (servers, numbers, places, span) = Default::default();
        Self {
            selection,
            baseline: None,
            by: None,
            killed_writers: BTreeSet::new(),
            servers,
            numbers,
            places,
            span,
        }
    }

    /// Also keeps each row's duration and its values of these dimensions, and which sessions were
    /// killed.
    pub fn with_details(self, by: &[Dimension], killed_writers: BTreeSet<String>) -> Self {
        Self { by: Some(by.to_vec()), killed_writers, ..self }
    }

    /// Also keeps the rows from `start` until the period begins. They are in no total.
    pub fn with_baseline(self, start: Option<Timestamp>) -> Self {
        Self { baseline: start.zip(self.selection.since).map(|(start, end)| start..end), ..self }
    }

    pub fn contents(&self) -> Contents {
        let servers = self.servers.iter().filter_map(|it| it.server.clone()).collect();
        Contents { servers, span: self.span.first().zip(self.span.last()) }
    }

    /// In the order of their names.
    pub fn finish(mut self) -> Vec<Dataset> {
        self.servers.iter_mut().for_each(Dataset::add_pending_rows);
        self.servers.retain(|dataset| !dataset.is_empty());
        self.servers.sort_by_key(|it| (it.server.clone(), it.side.clone()));
        for dataset in &mut self.servers {
            for session in dataset.sessions.iter_mut().filter(|_| !self.killed_writers.is_empty()) {
                let writer = session.id.as_deref().and_then(|id| id.split('-').next());
                session.was_killed = writer.is_some_and(|it| self.killed_writers.contains(it));
            }
            dataset.fill_in_versions(|_| true);
            dataset.fill_in_captured_values();
            dataset.add_session_rows(|_| true);
            if self.selection.since.or(self.selection.until).is_some() && self.by.is_none() {
                dataset.set_outsiders_apart();
            }
        }
        self.servers
    }

    /// The datasets of one stretch of time, before anything is settled that another could change.
    pub(crate) fn into_parts(mut self) -> (Vec<Dataset>, Span) {
        for dataset in &mut self.servers {
            dataset.add_pending_rows();
            dataset.fill_in_captured_values();
        }
        (self.servers, self.span)
    }

    /// Takes those of the stretch that begins at `start`.
    pub(crate) fn merge(&mut self, (parts, span): (Vec<Dataset>, Span), start: Option<Timestamp>) {
        self.span = Span::covering([self.span, span]);
        for part in parts {
            let (number, when) = (self.number_of(&part.server, &part.side), self.when(start));
            if self.selection.has_server(&part.server) {
                self.servers[number].merge(part, when);
            }
        }
    }

    pub(crate) fn keeps(&self, time: Option<Timestamp>) -> bool {
        self.when(time) != When::Outside
    }

    fn when(&self, time: Option<Timestamp>) -> When {
        match self.baseline.as_ref().zip(time) {
            _ if self.selection.holds(time) => When::Period,
            Some((baseline, time)) if baseline.contains(&time) => When::Baseline,
            _ => When::Outside,
        }
    }

    fn number_of(&mut self, server: &Option<Text>, side: &Text) -> usize {
        *self.numbers.entry((server.clone(), side.clone())).or_insert_with_key(|name| {
            let (server, side) = name.clone();
            self.servers.push(Dataset { server, side, ..Dataset::default() });
            self.servers.len() - 1
        })
    }

    fn place_of(&mut self, record: &Record) -> Option<(usize, Event)> {
        let event = record.event()?;
        let side = record.side.clone().unwrap_or(Text::new_static(Side::Client.word()));
        let number = self.number_of(&record.server, &side);
        self.selection.matches(record).then_some((number, event))
    }

    fn add_traffic(&mut self, server: usize, event: Event, mut head: Head, fields: &impl Fields) {
        head.detail = self.by.as_ref().map(|by| {
            let key = fields
                .key(DETAIL)
                .map(|key| by.iter().fold(key, |key, it| it.with_time(key, head.time)));
            let make = || {
                fields.read(DETAIL, |record| {
                    Keys(by.iter().map(|it| it.keys(record, head.time)).collect())
                })
            };
            Detail {
                keys: self.servers[server].keys.id_by(key, make),
                duration_ms: head.duration_ms,
            }
        });
        let (head, when) = (&head, self.when(head.time));
        self.span.add(CompactTime::new(head.time));
        match event {
            Event::Call => self.servers[server].add_call(head, fields, when),
            Event::Pending if when == When::Outside => {}
            Event::Pending => {
                let dataset = &mut self.servers[server];
                let session = dataset.session_number(head.session, fields);
                let request = fields.id_in(&mut dataset.requests, REQUEST, Request::from_record);
                let row = dataset.row(head, session, request, fields);
                dataset
                    .add_pending(Row { is_baseline: when == When::Baseline, ..row }, head.detail);
            }
            _ => self.servers[server].add_session(event, head, fields, when),
        }
    }
}

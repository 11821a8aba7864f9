//! Sorts records, in any order, into a dataset for each server and side.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use mcpblame_record::{
    ColumnSink, Columns, ErrorClass, Event, Group, Reach, Record, Selection, Side, Text, Timestamp,
    text_key,
};

use super::{
    CompactTime, Dataset, Detail, Ending, Interner, Lifecycle, Request, Role, Row, Session,
    SessionState, Source, Span,
};
use crate::{Dimension, signature};

const PLACE: usize = 0;
const SOURCE: usize = 1;
const TENANT: usize = 2;
const REQUEST: usize = 3;
const ENDING: usize = 4;
const LIFE: usize = 5;
const SESSION: usize = 6;
/// The fields that a report splits by.
const DETAIL: usize = 7;
/// With a filter by id, each id has a place of its own.
const MAX_PLACES: usize = 1 << 16;

/// Past this many distinct endings for a server, an error's text is kept without its ids and
/// numbers. Past twice as many it is left out.
const MAX_ENDINGS: usize = 100_000;

/// A record, or a row of columns.
trait Fields {
    fn key(&self, group: usize) -> Option<u64>;
    fn read<T>(&self, group: usize, make: impl FnOnce(&Record) -> T) -> T;

    fn id_in<T>(&self, all: &mut Interner<T>, group: usize, make: impl FnOnce(&Record) -> T) -> u32
    where
        T: std::hash::Hash + Eq,
    {
        all.id_by(self.key(group), || self.read(group, make))
    }
}

impl Fields for Record {
    fn key(&self, _: usize) -> Option<u64> {
        None
    }

    fn read<T>(&self, _: usize, make: impl FnOnce(&Record) -> T) -> T {
        make(self)
    }
}

impl Fields for (&Columns<'_>, usize) {
    fn key(&self, group: usize) -> Option<u64> {
        Some(self.0.keys[group][self.1])
    }

    fn read<T>(&self, group: usize, make: impl FnOnce(&Record) -> T) -> T {
        make(&(self.0.read)(group, self.1))
    }
}

/// The fields that differ from row to row. The ids are keys, and zero for none.
struct Head {
    time: Option<Timestamp>,
    session: u64,
    run: u64,
    duration_ms: f64,
    response_bytes: f32,
    detail: Option<Detail>,
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Period,
    Baseline,
    Outside,
}

/// What the logs hold, whatever was selected.
#[derive(Default)]
pub struct Contents {
    pub servers: BTreeSet<Text>,
    pub span: Option<(Timestamp, Timestamp)>,
}

pub struct DatasetBuilder {
    selection: Selection,
    baseline: Option<Range<Timestamp>>,
    by: Option<Vec<Dimension>>,
    /// The ids of writers that died. Each starts the ids of its sessions.
    killed_writers: BTreeSet<String>,
    servers: Vec<Dataset>,
    numbers: HashMap<(Option<Text>, Text), usize>,
    places: HashMap<u64, Option<(usize, Event)>>,
    span: Span,
}

impl ColumnSink for DatasetBuilder {
    fn groups(&self) -> Option<Vec<Group>> {
        let mut groups: Vec<_> = Self::GROUPS.iter().map(|it| it.to_vec()).collect();
        groups[PLACE].extend(self.selection.id_filters().map(|it| it.0));
        let by = self.by.iter().flatten();
        groups.push(by.map(Dimension::fields).collect::<Option<Vec<_>>>()?.concat());
        Some(groups)
    }

    fn reach(&self) -> Reach {
        let first = self.baseline.as_ref().map(|it| it.start).or(self.selection.since);
        super::reach::of(&self.servers, first, self.selection.until)
    }

    fn add(&mut self, record: Record) {
        let record = &record;
        let Some((server, event)) = self.place_of(record) else { return };
        let [session, run] = [&record.session_id, &record.run_id].map(|id| text_key(id.as_deref()));
        match event {
            Event::Call | Event::SessionStart | Event::Session | Event::Pending => {
                let duration_ms = record.duration_ms.unwrap_or(f64::NAN);
                let response_bytes = record.response_bytes.map_or(f32::NAN, |it| it as f32);
                let head = Head {
                    time: record.ts,
                    session,
                    run,
                    duration_ms,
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
                    response_bytes: columns.response_bytes[row],
                    detail: None,
                };
                self.add_traffic(server, event, head, &(columns, row));
            }
        }
    }
}

impl DatasetBuilder {
    #[rustfmt::skip]
    pub(crate) const GROUPS: &[&[&str]] = &[
        &["event", "server", "side"],
        &[
            "server_name", "server_version", "version_source", "build", "contract_hash", "instance",
            "labels", "client_name", "client_version", "protocol_version", "transport", "dependencies_hash",
            "imported_from",
        ],
        &["tenant"],
        &["method", "tool", "tools", "requester", "args_present", "arg_types", "arg_values"],
        &[
            "method", "outcome", "failed", "counted", "error_code", "error_class", "error_message",
            "http_status", "flags", "violations", "result_shape", "result_items",
        ],
        &[
            "session_kind", "end_reason", "exit_code", "stderr_tail", "client_capabilities",
            "server_capabilities",
        ],
        &["session_id"],
    ];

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
            dataset.fill_in_versions();
            dataset.fill_in_captured_values();
            dataset.add_session_rows();
        }
        self.servers
    }

    fn place_of(&mut self, record: &Record) -> Option<(usize, Event)> {
        let event = record.event()?;

        let side = record.side.clone().unwrap_or(Text::new_static(Side::Client.word()));
        let number = self.numbers.entry((record.server.clone(), side)).or_insert_with_key(|name| {
            let (server, side) = name.clone();
            self.servers.push(Dataset { server, side, ..Dataset::default() });
            self.servers.len() - 1
        });
        self.selection.matches(record).then_some((*number, event))
    }

    fn add_traffic(&mut self, server: usize, event: Event, mut head: Head, fields: &impl Fields) {
        head.detail = self.by.as_ref().map(|by| {
            let key = fields
                .key(DETAIL)
                .map(|key| by.iter().fold(key, |key, it| it.with_time(key, head.time)));
            let make = || {
                fields
                    .read(DETAIL, |record| by.iter().map(|it| it.keys(record, head.time)).collect())
            };
            Detail {
                keys: self.servers[server].keys.id_by(key, make),
                duration_ms: head.duration_ms,
            }
        });
        let head = &head;
        let when = match self.baseline.as_ref().zip(head.time) {
            _ if self.selection.holds(head.time) => When::Period,
            Some((baseline, time)) if baseline.contains(&time) => When::Baseline,
            _ => When::Outside,
        };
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

impl Dataset {
    fn session_number(&mut self, key: u64, fields: &impl Fields) -> u32 {
        *self.session_numbers.entry(key).or_insert_with(|| {
            let id = fields.read(SESSION, |record| record.session_id.clone());
            // Calls that name no session share one grouping.
            self.sessions.push(Session { id, is_grouping: key == 0, ..Session::default() });
            self.sessions.len() as u32 - 1
        })
    }

    fn row(&mut self, head: &Head, session: u32, request: u32, fields: &impl Fields) -> Row {
        let known = self.endings.len();
        let ending = fields.id_in(&mut self.endings, ENDING, |record| {
            let ending = Ending::from_record(record);
            let message = match known / MAX_ENDINGS {
                0 => ending.message,
                1 => ending.message.map(|text| signature::normalize(&text, None).into()),
                _ => None,
            };
            Ending { message, ..ending }
        });
        Row {
            time: CompactTime::new(head.time),
            session,
            source: fields.id_in(&mut self.sources, SOURCE, Source::from_record),
            tenant: fields.id_in(&mut self.tenants, TENANT, |record| record.tenant.clone()),
            request,
            ending,
            duration_ms: head.duration_ms as f32,
            response_bytes: head.response_bytes,
            is_baseline: false,
            role: Role::Session,
            failed: self.endings[ending].failed,
        }
    }

    fn add_call(&mut self, head: &Head, fields: &impl Fields, when: When) {
        let number = self.session_number(head.session, fields);
        let request = fields.id_in(&mut self.requests, REQUEST, Request::from_record);
        let mut row = self.row(head, number, request, fields);
        let (request, ending) = (&self.requests[request], &self.endings[row.ending]);
        row.role = match (ending.counted, request.is_work) {
            (false, _) => Role::Uncounted,
            (true, true) => Role::Work,
            (true, false) => Role::Housekeeping,
        };
        // A failed handshake holds the revision that was offered, and other calls the one agreed.
        if row.failed && request.is("initialize") && !ending.failed_as(ErrorClass::ProtocolVersion)
        {
            let source = Source { protocol_version: None, ..self.sources[row.source].clone() };
            row.source = self.sources.id(source);
        }
        let (session, source) = (&mut self.sessions[number as usize], &self.sources[row.source]);
        if session.state == SessionState::OnlyCalls
            && session.row.is_none_or(|first| row.time < first.time)
        {
            (session.row, session.keys) = (Some(row), head.detail.unwrap_or_default().keys);
            session.run = if head.session == 0 { 0 } else { head.run };
        }
        session.calls.add(ending.is_probe, row.failed, source.version.is_some());
        session.version.add(row.source, &self.sources);
        if source.is_stdio && head.session != 0 {
            session.process.add(row.source, &self.sources);
        }
        match when {
            When::Period => {
                session.is_in_period = true;
                session.has_counted_call |= ending.counted;
                session.has_counted_failure |= ending.counted && row.failed;
            }
            When::Baseline => {
                session.is_in_baseline = true;
                session.has_baseline_call |= ending.counted;
            }
            When::Outside => return,
        }
        self.rows.push(Row { is_baseline: when == When::Baseline, ..row });
        self.details.extend(head.detail);
    }

    fn add_session(&mut self, event: Event, head: &Head, fields: &impl Fields, when: When) {
        let life = fields.id_in(&mut self.lives, LIFE, Lifecycle::from_record);
        let state = SessionState::from_row(event, self.lives[life].end_reason);
        let known = (head.session != 0).then(|| self.session_number(head.session, fields));
        // Someone else's log may have no session ids, or use one twice. The calls stay with the first.
        let is_free = |number: &u32| {
            state < SessionState::Ended
                || self.sessions[*number as usize].state < SessionState::Ended
        };
        let number = known.filter(is_free).unwrap_or_else(|| {
            self.sessions.push(Session::default());
            self.sessions.len() as u32 - 1
        });
        let session = &mut self.sessions[number as usize];
        session.is_in_period |= when == When::Period;
        session.is_in_baseline |= when == When::Baseline;
        if state <= session.state {
            return;
        }
        // The union of a session's arguments is costly, and says less than its calls do.
        let request = match session.row.filter(|_| session.has_counted_call) {
            Some(call) => call.request,
            None => fields.id_in(&mut self.requests, REQUEST, Request::from_record),
        };
        let row = self.row(head, number, request, fields);
        let session = &mut self.sessions[number as usize];
        (session.row, session.keys) = (Some(row), head.detail.unwrap_or_default().keys);
        (session.life, session.state, session.run) = (Some(life), state, head.run);
        session.is_grouping = self.lives[life].is_derived && head.run == 0;
        session.version.add(row.source, &self.sources);
        if self.endings[row.ending].is_probe {
            session.calls.add(true, false, false);
        }
    }
}

//! The recent records, in a form small enough to keep and quick to make a dataset of.
//!
//! A call is its few numbers, and a key for each group of its fields. Each distinct group is kept once.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use mcpblame_record::{
    ColumnSink, Columns, Event, Field, Record, Selection, Text, Timestamp, parse_json, text_key,
};

use crate::dataset::{self, Dataset, DatasetBuilder};

const GROUPS: usize = dataset::GROUPS.len();
/// Calls and sessions. Past either limit the oldest go, however recent they are.
const MAX_ROWS: usize = 400_000;
const MAX_GROUP_BYTES: usize = 16 << 20;
/// Of the other events, such as tool lists and notices.
const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_AHEAD: Duration = Duration::from_secs(3600);
const BATCH_ROWS: usize = 4096;

struct Row {
    time: Timestamp,
    session: u64,
    run: u64,
    duration_ms: f32,
    request_bytes: f32,
    response_bytes: f32,
    keys: [u64; GROUPS],
    is_call: bool,
}

#[derive(Default)]
pub struct Window {
    length: Duration,
    rows: Vec<Row>,
    /// As JSON, by key.
    groups: HashMap<u64, Box<[u8]>>,
    group_bytes: usize,
    /// With each one's size, and for a definition its key.
    events: VecDeque<(Record, usize, Option<u64>)>,
    event_bytes: usize,
    definitions: HashSet<u64>,
    /// What came before this is kept, so that a regression does not become the usual as time passes.
    pinned: Option<Timestamp>,
    /// Apart from that, all before this has been let go.
    start: Option<Timestamp>,
    /// A limit let go of rows that were not yet too old.
    is_cut_short: bool,
    /// When the latest record arrived. No clock that runs ahead moves the window past that.
    now: Option<Timestamp>,
    last_calls: BTreeMap<Option<Text>, Timestamp>,
    taken: u64,
}

fn key_of(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl Window {
    pub fn new(length: Duration) -> Self {
        Self { length, ..Self::default() }
    }

    /// A record from a clock that is far ahead is dated an hour from `now`. So it shows as that for
    /// an hour, and then ages like any other.
    pub fn add(&mut self, mut record: Record, now: Timestamp) {
        let Some(time) = record.ts.map(|it| it.min(now.plus(MAX_AHEAD))) else { return };
        (record.ts, self.now) = (Some(time), Some(now));
        match record.event() {
            Some(Event::Call | Event::Session | Event::SessionStart) => self.add_row(&record, time),
            Some(Event::Exchange) | None => {}
            Some(_) => self.add_event(record),
        }
        if self.rows.len() >= MAX_ROWS || self.group_bytes >= MAX_GROUP_BYTES {
            self.trim();
        }
    }

    fn add_row(&mut self, record: &Record, time: Timestamp) {
        let (is_call, mut json) = (record.event() == Some(Event::Call), Vec::new());
        let keys = std::array::from_fn(|group| {
            json.clear();
            record.write_fields(
                dataset::GROUPS[group].iter().filter_map(|it| Field::named(it)),
                &mut json,
            );
            let key = key_of(&json);
            self.groups.entry(key).or_insert_with(|| {
                self.group_bytes += json.len();
                json[..].into()
            });
            key
        });
        let [session, run] = [&record.session_id, &record.run_id].map(|id| text_key(id.as_deref()));
        let duration_ms = record.duration_ms.map_or(f32::NAN, |it| it as f32);
        let request_bytes = record.request_bytes.map_or(f32::NAN, |it| it as f32);
        let response_bytes = record.response_bytes.map_or(f32::NAN, |it| it as f32);
        self.rows.push(Row {
            time,
            session,
            run,
            duration_ms,
            request_bytes,
            response_bytes,
            keys,
            is_call,
        });
        if is_call {
            self.taken += 1;
            let time = self.now.map_or(time, |now| time.min(now));
            let last = self.last_calls.entry(record.server.clone()).or_insert(time);
            *last = time.max(*last);
        }
    }

    fn add_event(&mut self, record: Record) {
        let Record {
            server,
            side,
            contract_hash,
            result_shape,
            dependencies_hash,
            server_version,
            build,
            ..
        } = &record;
        let is_definition =
            matches!(record.event(), Some(Event::Contract | Event::Shape | Event::Dependencies));
        let key = is_definition.then(|| {
            key_of((
                &record.event,
                server,
                side,
                contract_hash,
                result_shape,
                dependencies_hash,
                server_version,
                build,
            ))
        });
        if key.is_some_and(|it| !self.definitions.insert(it)) {
            return;
        }
        let mut line = Vec::new();
        record.write_line(&mut line);
        self.event_bytes += line.len() + size_of::<Record>();
        self.events.push_back((record, line.len() + size_of::<Record>(), key));
        while self.event_bytes > MAX_EVENT_BYTES {
            let oldest = self.events.iter().position(|it| it.2.is_none()).unwrap_or(0);
            let Some((_, size, key)) = self.events.remove(oldest) else { break };
            self.event_bytes -= size;
            key.into_iter().for_each(|key| _ = self.definitions.remove(&key));
        }
    }

    pub fn pin(&mut self, until: Option<Timestamp>) {
        self.pinned = until;
    }

    /// Older records are not wanted again.
    pub fn start(&self) -> Option<Timestamp> {
        self.start
    }

    /// Its start, if a limit has moved that.
    pub fn dropped_until(&self) -> Option<Timestamp> {
        self.start.filter(|_| self.is_cut_short)
    }

    pub fn last_calls(&self) -> &BTreeMap<Option<Text>, Timestamp> {
        &self.last_calls
    }

    /// All the calls that it has been given.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Lets go of what is too old, or too much.
    pub fn trim(&mut self) {
        self.rows.sort_unstable_by_key(|it| it.time);
        let Some(newest) = self.rows.last().map(|it| it.time).min(self.now) else { return };
        let most = if self.group_bytes >= MAX_GROUP_BYTES {
            self.rows.len() / 2
        } else {
            MAX_ROWS * 3 / 4
        };
        let index_at = |time: Timestamp| self.rows.partition_point(|it| it.time < time);
        let stretch = |end: Timestamp, after: usize, most: usize| {
            index_at(end.minus(self.length)).max(after.saturating_sub(most))..after
        };
        let pinned =
            self.pinned.map_or(0..0, |end| stretch(end, index_at(end.plus_micros(1)), most / 2));
        let recent = stretch(newest, self.rows.len(), most - pinned.len());
        let start = self.rows[recent.start.min(self.rows.len() - 1)].time.min(newest);
        let is_cut = recent.start > index_at(newest.minus(self.length));
        self.is_cut_short =
            is_cut || (self.is_cut_short && self.start > Some(newest.minus(self.length)));
        let start = if recent.start > 0 { start } else { newest.minus(self.length) };
        self.start = self.start.max(Some(start));

        // A session is filed under its start, and is needed for as long as a call of it is.
        let is_kept = |place: usize| pinned.contains(&place) || recent.contains(&place);
        let live: HashSet<_> =
            (0..).zip(&self.rows).filter(|it| is_kept(it.0)).map(|it| it.1.session).collect();
        let mut places = 0..;
        self.rows.retain(|row| {
            places.next().is_some_and(is_kept)
                || (!row.is_call && row.session != 0 && live.contains(&row.session))
        });

        let used: HashSet<_> = self.rows.iter().flat_map(|it| it.keys).collect();
        self.groups.retain(|key, _| used.contains(key));
        self.group_bytes = self.groups.values().map(|it| it.len()).sum();
        self.events.retain(|it| it.2.is_some() || it.0.ts >= Some(start));
        self.event_bytes = self.events.iter().map(|it| it.1).sum();
    }

    pub fn datasets(&self, selection: Selection) -> Vec<Dataset> {
        let mut builder = DatasetBuilder::new(selection);
        self.events.iter().for_each(|it| builder.add(it.0.clone()));
        for rows in self.rows.chunks(BATCH_ROWS) {
            let keys: Vec<_> =
                (0..GROUPS).map(|group| rows.iter().map(|it| it.keys[group]).collect()).collect();
            let read = |group: usize, row: usize| {
                parse_json(&self.groups[&rows[row].keys[group]])
                    .map(|it| it.record)
                    .unwrap_or_default()
            };
            builder.add_columns(&Columns {
                rows: &Vec::from_iter(0..rows.len()),
                times: &Vec::from_iter(rows.iter().map(|it| Some(it.time))),
                session_ids: &Vec::from_iter(rows.iter().map(|it| it.session)),
                run_ids: &Vec::from_iter(rows.iter().map(|it| it.run)),
                durations_ms: &Vec::from_iter(rows.iter().map(|it| f64::from(it.duration_ms))),
                request_bytes: &Vec::from_iter(rows.iter().map(|it| it.request_bytes)),
                response_bytes: &Vec::from_iter(rows.iter().map(|it| it.response_bytes)),
                keys: &keys,
                read: &read,
            });
        }
        builder.finish()
    }
}

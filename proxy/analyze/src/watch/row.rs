//! A call or a session in a form small enough to keep, and quick to make a dataset of.
//!
//! It is its few numbers, and a key for each group of its fields. Each distinct group is kept once.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use mcpblame_record::{ColumnSink, Columns, Event, Field, Record, Timestamp, parse_json, text_key};
use serde::{Deserialize, Serialize};

use crate::dataset::{DatasetBuilder, GROUPS};

const BATCH_ROWS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum RowKind {
    /// A call of a tool, a prompt or a resource.
    Work,
    OtherCall,
    Session,
    /// The end of a session that has failed because a call of it did.
    FailedWithCall,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) micros: i64,
    pub(super) session: u64,
    run: u64,
    /// The bits of its duration, and of the sizes of its request and its response. JSON has no NaN.
    measures: [u32; 3],
    pub(super) keys: [u64; GROUPS.len()],
    /// The lowest stay in the sample longest. It is zero until the row is in that.
    pub(super) rank: u32,
    /// The number of its client among its server's.
    pub(super) client: u8,
    pub(super) kind: RowKind,
    pub(super) failed: bool,
}

impl Row {
    pub(super) fn is_call(&self) -> bool {
        matches!(self.kind, RowKind::Work | RowKind::OtherCall)
    }
}

pub(super) fn key_of(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

#[derive(Default)]
pub(super) struct Groups {
    /// As JSON, by key.
    pub(super) all: HashMap<u64, Box<[u8]>>,
    pub(super) bytes: usize,
}

impl Groups {
    pub(super) fn insert(&mut self, key: u64, json: &[u8]) {
        self.all.entry(key).or_insert_with(|| {
            self.bytes += json.len();
            json.into()
        });
    }

    pub(super) fn row_of(&mut self, record: &Record, time: Timestamp) -> Row {
        let mut json = Vec::new();
        let keys = std::array::from_fn(|group| {
            json.clear();
            record.write_fields(GROUPS[group].iter().filter_map(|it| Field::named(it)), &mut json);
            let key = key_of(&json);
            self.insert(key, &json);
            key
        });
        let [session, run] = [&record.session_id, &record.run_id].map(|id| text_key(id.as_deref()));
        let sizes =
            [record.request_bytes, record.response_bytes].map(|size| size.map(|it| it as f64));
        let measures = [record.duration_ms, sizes[0], sizes[1]]
            .map(|measure| measure.map_or(f32::NAN, |it| it as f32).to_bits());
        let kind = match record.event() {
            Some(Event::Call) if record.is_work() || record.tool.is_some() => RowKind::Work,
            Some(Event::Call) => RowKind::OtherCall,
            _ if record.failed_calls > Some(0) => RowKind::FailedWithCall,
            _ => RowKind::Session,
        };
        let (micros, failed) = (time.micros(), record.is_failure());
        Row { micros, session, run, measures, keys, rank: 0, client: 0, kind, failed }
    }

    pub(super) fn keep_only<'r>(&mut self, rows: impl Iterator<Item = &'r Row>) {
        let used: HashSet<_> = rows.flat_map(|row| row.keys).collect();
        self.all.retain(|key, _| used.contains(key));
        self.bytes = self.all.values().map(|json| json.len()).sum();
    }

    pub(super) fn feed(&self, rows: &[Row], builder: &mut DatasetBuilder) {
        for rows in rows.chunks(BATCH_ROWS) {
            let keys_of = |group: usize| rows.iter().map(|row| row.keys[group]).collect();
            let measures = |at: usize| rows.iter().map(move |row| f32::from_bits(row.measures[at]));
            let read = |group: usize, row: usize| {
                let json = self.all.get(&rows[row].keys[group]);
                json.and_then(|json| Some(parse_json(json).ok()?.record)).unwrap_or_default()
            };
            builder.add_columns(&Columns {
                rows: &Vec::from_iter(0..rows.len()),
                times: &Vec::from_iter(
                    rows.iter().map(|it| Some(Timestamp::from_micros(it.micros))),
                ),
                session_ids: &Vec::from_iter(rows.iter().map(|row| row.session)),
                run_ids: &Vec::from_iter(rows.iter().map(|row| row.run)),
                durations_ms: &Vec::from_iter(measures(0).map(f64::from)),
                request_bytes: &Vec::from_iter(measures(1)),
                response_bytes: &Vec::from_iter(measures(2)),
                keys: &Vec::from_iter((0..GROUPS.len()).map(keys_of)),
                read: &read,
            });
        }
    }
}

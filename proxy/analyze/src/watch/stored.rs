//! The window as lines of JSON, so that a restart need not read a week of a bucket. It is only a cache.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use mcpblame_record::{Text, Timestamp, parse_json};
use serde::{Deserialize, Serialize};

use super::row::Row;
use super::window::{Place, Window};
use crate::dataset::{COARSE_STEP, LeftOut};

const VERSION: u32 = 1;
/// Files may still arrive for the latest records, so those are read again and not stored.
const UNSETTLED: Duration = Duration::from_secs(3600);
/// After a longer stop, catching up would keep `watch` from the present for too long.
const MAX_AGE: Duration = Duration::from_secs(86_400);

#[derive(Serialize, Deserialize)]
enum Line {
    Head {
        version: u32,
        until: i64,
    },
    Group(u64, String),
    /// The rows and events that follow are this one's.
    Server {
        place: Place,
        whole_since: Option<i64>,
        left_out: LeftOut,
        clients: Vec<Text>,
    },
    Row(Row),
    Event(String),
    End,
}

impl Window {
    pub fn store(&self, mut out: impl Write) -> io::Result<()> {
        let last = self.pasts.values().filter_map(|past| past.last_row).max().unwrap_or_default();
        let until = Some(last.minus(UNSETTLED)).max(self.stored_until).unwrap_or_default().micros();
        let until = until - until.rem_euclid(COARSE_STEP);
        let mut write = |line: Line| {
            serde_json::to_writer(&mut out, &line)?;
            out.write_all(b"\n")
        };
        write(Line::Head { version: VERSION, until })?;
        for (key, json) in &self.groups.all {
            write(Line::Group(*key, String::from_utf8_lossy(json).into()))?;
        }
        for (place, past) in &self.pasts {
            let (place, clients, mut left_out) =
                (place.clone(), past.clients.clone(), past.left_out.clone());
            left_out.keep(i64::MIN..until);
            let whole_since = past.whole_since.min(Some(until));
            write(Line::Server { place, whole_since, left_out, clients })?;
            past.rows()
                .filter(|row| row.micros < until)
                .try_for_each(|row| write(Line::Row(*row)))?;
            let is_settled = |time: Timestamp| time.micros() < until;
            for record in past.events.records().filter(|it| it.ts.is_some_and(is_settled)) {
                let mut json = Vec::new();
                record.write_line(&mut json);
                write(Line::Event(String::from_utf8_lossy(&json).into()))?;
            }
        }
        write(Line::End)?;
        out.flush()
    }

    /// With the time from which the logs have to be read. `None` if it is too old, or of another version.
    pub fn restored(
        length: Duration,
        stored: impl BufRead,
        now: Timestamp,
    ) -> io::Result<Option<(Self, Timestamp)>> {
        let (mut window, mut place) = (Self::new(length), Place::default());
        for line in stored.lines() {
            match serde_json::from_str(&line?)? {
                Line::Head { version, until } => {
                    let until = Timestamp::from_micros(until);
                    if version != VERSION || now.since(until) > MAX_AGE {
                        return Ok(None);
                    }
                    window.stored_until = Some(until);
                }
                Line::Group(key, json) => window.groups.insert(key, json.as_bytes()),
                Line::Server { place: own, whole_since, left_out, clients } => {
                    place = own;
                    let past = window.pasts.entry(place.clone()).or_default();
                    (past.whole_since, past.left_out, past.clients) =
                        (whole_since, left_out, clients);
                }
                Line::Row(row) => window.pasts.entry(place.clone()).or_default().restore(row),
                Line::Event(json) => {
                    let record = parse_json(json.as_bytes()).map_err(io::Error::other)?.record;
                    window.pasts.entry(place.clone()).or_default().events.add(record, usize::MAX);
                }
                Line::End => {
                    window
                        .pasts
                        .values_mut()
                        .for_each(|it| it.sample.sort_by_key(|row| row.micros));
                    return Ok(window.stored_until.map(|until| (window, until)));
                }
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

//! Stamps records with an id, hands them to the sink, and keeps notices from flooding it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcpblame_record::{Event, GapReason, Moment, NoticeKind, Record, SCHEMA_VERSION, Text, text};
use smol_str::format_smolstr;

use crate::draft::NOTICE_BYTES;
use crate::{Config, Identity, Masked, Sink};

const NOTICES_PER_WINDOW: u64 = 20;
const NOTICE_WINDOW: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Output {
    config: Arc<Config>,
    sink: Box<dyn Sink>,
    last_id: u64,
    /// For each kind of notice, when its window began and how many there have been since.
    windows: BTreeMap<NoticeKind, (Moment, u64)>,
    /// Requests and other records.
    losses: BTreeMap<GapReason, (u64, u64)>,
}

impl Output {
    pub(super) fn new(config: Arc<Config>, sink: Box<dyn Sink>) -> Self {
        Self { config, sink, last_id: 0, windows: BTreeMap::new(), losses: BTreeMap::new() }
    }

    /// A record with the fields that every event has.
    #[inline(always)]
    pub(crate) fn new_record(&mut self, event: Event, at: Moment) -> Record {
        self.last_id += 1;
        Record {
            event: event.field(),
            schema: Some(SCHEMA_VERSION),
            ts: Some(at.wall),
            id: Some(format_smolstr!("{}-{:x}", self.config.nonce, self.last_id)),
            server: Some(self.config.server.clone()),
            side: self.config.side.field(),
            instance: self.config.instance.clone(),
            labels: self.config.labels.clone(),
            ..Record::default()
        }
    }

    pub(super) fn write(&mut self, mut record: Masked) {
        if self.config.is_injected {
            record.flag_as_injected();
        }
        self.sink.record(record);
    }

    pub(super) fn identify(&mut self, stderr: Option<&str>) -> Option<Identity> {
        self.sink.identify(stderr)
    }

    pub(super) fn listener(&mut self) -> Option<u64> {
        self.sink.listener()
    }

    pub(super) fn admits(&mut self, kind: NoticeKind, now: Moment) -> bool {
        self.summarize_repeats(now, false);
        let (_, count) = self.windows.entry(kind).or_insert((now, 0));
        *count += 1;
        *count <= NOTICES_PER_WINDOW
    }

    /// `message` must be masked already.
    pub(super) fn notice(
        &mut self,
        kind: NoticeKind,
        session_id: Option<Text>,
        status: Option<u16>,
        message: &str,
        now: Moment,
    ) {
        let notice = Record {
            session_id,
            http_status: status.map(i64::from),
            kind: kind.field(),
            message: Some(text::cut(message, NOTICE_BYTES).into()),
            ..self.new_record(Event::Notice, now)
        };
        self.write(Masked::new(notice));
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        let overflowing = self.windows.values().filter(|(_, count)| *count > NOTICES_PER_WINDOW);
        overflowing.map(|(start, _)| start.steady + NOTICE_WINDOW).min()
    }

    /// Closes the windows that are over, with one notice for all that each held back.
    pub(super) fn summarize_repeats(&mut self, now: Moment, is_last: bool) {
        let is_over = |start: Moment| is_last || now.since(start) >= NOTICE_WINDOW;
        while let Some((&kind, &(_, count))) = self.windows.iter().find(|(_, it)| is_over(it.0)) {
            self.windows.remove(&kind);
            if count > NOTICES_PER_WINDOW {
                let repeats = count - NOTICES_PER_WINDOW;
                let summary = Record {
                    kind: kind.field(),
                    message: Some(format_smolstr!("{repeats} more like this were not written")),
                    count: Some(repeats as i64),
                    ..self.new_record(Event::Notice, now)
                };
                self.write(Masked::new(summary));
            }
        }
    }

    pub(crate) fn lose(&mut self, reason: GapReason, requests: u64, others: u64) {
        if requests + others > 0 {
            let lost = self.losses.entry(reason).or_default();
            *lost = (lost.0 + requests, lost.1 + others);
        }
    }

    pub(crate) fn flush(&mut self, now: Moment) {
        // A loss is forgotten only once its gap is written: the sink may be what panics.
        while let Some((&reason, &lost)) = self.losses.first_key_value() {
            let origin = self.new_record(Event::Gap, now);
            let id = origin.id.clone().unwrap_or_default();
            self.write(Masked::gap(&origin, id, now.wall, reason, lost));
            self.losses.remove(&reason);
        }
        self.sink.flush();
    }
}

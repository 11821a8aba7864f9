//! The last step before storage: a draft still borrows what peers wrote, and a record does not.

use std::ops::Deref;

use mcpblame_record::{
    EndReason, Event, Fault, Field, Flag, GapReason, NoticeKind, Record, SCHEMA_VERSION,
    SessionKind, Text, Timestamp, Transport, text,
};

use crate::mask::{self, Known};
use crate::outcome::ErrorText;
use crate::trace::Trace;
use crate::{Config, Identity};

const ERROR_TEXT_BYTES: usize = 1024;
/// For the `message` of a notice or a drift.
pub(crate) const NOTICE_BYTES: usize = 4096;

/// Takes the observer's records. It must not block: traffic does not wait for the observer.
pub trait Sink: Send {
    fn record(&mut self, record: Masked);
    /// Asked while what a stdio child runs is unknown: whenever it writes, and when it ends. Only then
    /// is there `stderr`.
    fn identify(&mut self, _stderr: Option<&str>) -> Option<Identity> {
        None
    }
    /// A number for the socket that an HTTP upstream listens on, if this machine can tell. A server
    /// that has started again has another.
    fn listener(&mut self) -> Option<u64> {
        None
    }
    /// Called when the observer has caught up.
    fn flush(&mut self) {}
}

/// A record that is fit to be stored. Only this crate can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct Masked(pub(crate) Record, Option<Box<Trace>>);

impl Masked {
    pub(crate) fn new(record: Record) -> Self {
        Self(record, None)
    }

    pub(crate) fn flag_as_injected(&mut self) {
        let flags = self.0.flags.get_or_insert_default();
        flags.extend(Flag::Injected.field());
        flags.sort();
    }

    /// For a record of traffic that was played back from a client's own log. The fields that the log
    /// could not tell are cleared.
    pub fn into_imported(
        mut self,
        client: &'static str,
        transport: Transport,
        unknown: &[&str],
    ) -> Self {
        if self.0.event() != Some(Event::Notice) {
            (self.0.imported_from, self.0.transport) =
                (Some(Text::new_static(client)), transport.field());
        }
        if transport != Transport::Stdio && self.0.session_kind.is_some() {
            self.0.session_kind = SessionKind::Protocol.field();
        }
        unknown.iter().filter_map(|name| Field::named(name)).for_each(|it| (it.clear)(&mut self.0));
        self
    }

    /// For a record of a session whose client has logged that it lost the connection.
    pub fn into_dropped(mut self) -> Self {
        self.0.end_reason = self.0.end_reason.take().and(EndReason::Dropped.field());
        self
    }

    /// A call's, for its span. Of this only the trace's id is stored.
    pub fn trace(&self) -> Option<&Trace> {
        self.1.as_deref()
    }

    /// A gap holds no peer's text, so storage may report its own losses.
    /// `origin` is any record of the writer that lost them.
    pub fn gap(
        origin: &Record,
        id: Text,
        ts: Timestamp,
        reason: GapReason,
        lost: (u64, u64),
    ) -> Self {
        Self::new(Record {
            event: Event::Gap.field(),
            schema: Some(SCHEMA_VERSION),
            ts: Some(ts),
            id: Some(id),
            server: origin.server.clone(),
            side: origin.side.clone(),
            instance: origin.instance.clone(),
            labels: origin.labels.clone(),
            flags: origin.inherited_flags(),
            count: Some(lost.0 as i64),
            other_count: Some(lost.1 as i64),
            reason: reason.field(),
            ..Record::default()
        })
    }

    /// What `accept` writes. `place` has its time, its id, and the server that it is about.
    pub fn acceptance(place: Record, is_undone: bool) -> Self {
        let Record { ts, id, server, side, launched, .. } = place;
        let (kind, message) = match is_undone {
            true => (NoticeKind::AcceptanceUndone, "the user has taken back what they accepted"),
            false => (NoticeKind::Accepted, "the user has accepted what the server does now"),
        };
        Self::new(Record {
            event: Event::Notice.field(),
            schema: Some(mcpblame_record::SCHEMA_VERSION),
            kind: kind.field(),
            message: Some(Text::new_static(message)),
            count: Some(1),
            ts,
            id,
            server,
            side,
            launched,
            ..Record::default()
        })
    }

    /// `self` is the new `mcp_contract`. The message may quote the two contracts, and nothing else.
    pub fn drift_from(&self, previous_hash: Text, severity: &'static str, message: &str) -> Self {
        Self::new(Record {
            event: Event::Drift.field(),
            id: self.id.as_ref().map(|id| format!("{id}-drift").into()),
            previous_hash: Some(previous_hash),
            severity: Some(Text::new_static(severity)),
            message: Some(text::cut(message, NOTICE_BYTES).into()),
            contract: None,
            client_capabilities: None,
            ..self.0.clone()
        })
    }
}

impl Deref for Masked {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

/// What peers wrote in a finished call, with what is needed to mask it.
pub(crate) struct Draft<'a> {
    pub(crate) error: ErrorText<'a>,
    pub(crate) request: Option<&'a [u8]>,
    pub(crate) response: Option<&'a [u8]>,
    /// Of the HTTP request that carried it.
    pub(crate) secrets: Vec<String>,
}

impl Draft<'_> {
    fn secrets<'s>(&'s self, config: &'s Config) -> Vec<&'s str> {
        config.secrets.iter().chain(&self.secrets).map(String::as_str).collect()
    }

    /// The request and the reply, for an `mcp_exchange`.
    pub(crate) fn payloads(&self, config: &Config) -> [Option<Text>; 2] {
        let own = self.request.map(mask::secrets_of_request).unwrap_or_default();
        let secrets = [self.secrets(config), own.iter().map(String::as_str).collect()].concat();
        let masked = |raw| mask::payload(raw, config.limits.capture_bytes, &secrets).into();
        [self.request.map(masked), self.response.map(masked)]
    }

    #[inline(always)]
    pub(crate) fn mask<'k>(
        self,
        mut record: Record,
        trace: Option<Box<Trace>>,
        config: &Config,
        sent_before: impl FnOnce() -> Known<'k>,
    ) -> Masked {
        let message = match (&self.error, self.request) {
            _ if !config.keep_text => None,
            (ErrorText::Ours(text), _) => Some(text::cut(text, ERROR_TEXT_BYTES)),
            (ErrorText::Peers(text), Some(request)) => {
                let mut known = sent_before();
                known.requests.insert(0, request);
                known.secrets = self.secrets(config);
                known.is_searchable().then(|| mask::head(text, ERROR_TEXT_BYTES, &known))
            }
            // Without the request, its values could not be found in the text.
            (ErrorText::Peers(_), None) | (ErrorText::None, _) => None,
        };
        record.error_message = message.map(Text::from);
        // From the masked text, so that a reader would come to the same.
        record.fault = Fault::of(&record).and_then(Fault::field);
        Masked(record, trace)
    }
}

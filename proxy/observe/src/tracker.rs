//! State that both transports share: pending calls, live sessions, and who is answering.
//!
//! Every request that is opened here ends in exactly one `mcp_call`.

mod attribution;
mod caller;
mod contract_cache;
mod contracts;
mod deadlines;
mod expected_errors;
mod finish;
mod held;
mod history;
mod holding;
mod lifecycle;
mod notifications;
mod output;
mod overdue;
mod pending;
mod repeated_lists;
mod results;
mod sessions;
mod shapes;
mod tasks;
mod versions;

use std::sync::Arc;

use lru::LruCache;
use mcpblame_record::{
    ErrorClass, Event, Flag, GapReason, Moment, NoticeKind, Record, SessionKind, Text, text,
};

use crate::digest::cache;
use crate::framing::Frame;
use crate::mask::{self, Known, ToolWords};
use crate::memory::MEMORY;
use crate::message::{Body, Id, Message, Peer};
use crate::outcome::Ending;
use crate::reply::Reply;
use crate::request::Request;
use crate::{Config, Masked, Sink};
pub(crate) use caller::{Caller, SessionId};
pub(crate) use pending::{Call, CallId, Carrier, Parked};
pub(crate) use sessions::{Session, SessionKey};
pub use shapes::MAX_SHAPES;

const NOISE_BYTES: usize = 512;

pub(crate) struct CallTracker {
    pub(crate) config: Arc<Config>,
    /// The one that was given, or that a stdio child turned out to be.
    build: Option<Text>,
    dependencies_hash: Option<Text>,
    pub(crate) now: Moment,
    pub(crate) out: output::Output,
    pub(crate) sessions: sessions::Sessions,
    pub(crate) pending: pending::Pending,
    pub(crate) attribution: attribution::Attribution,
    pub(crate) expected_errors: expected_errors::ExpectedErrors,
    tasks: tasks::Tasks,
    contracts: contract_cache::Contracts,
    tool_words: ToolWords,
    shapes: shapes::Shapes,
    lists: repeated_lists::Lists,
    /// The last call that has waited long enough for an `mcp_pending`.
    last_overdue: CallId,
    /// Bytes of unfinished HTTP messages.
    pub(crate) buffered: usize,
    /// The class of a failure that was the first of its kind, until the HTTP side takes it.
    pub(crate) first_of_class: Option<ErrorClass>,
    classes_seen: Vec<ErrorClass>,
    pub(crate) has_had_contact: bool,
    /// The child's last message broke off, so the lines that follow may be the rest of a result.
    pub(crate) is_mid_message: bool,
    held: Vec<held::Held>,
    history: history::History,
    captured_successes: LruCache<u64, ()>,
    /// Requests that were opened and are not yet on record or in a gap.
    unrecorded: u64,
}

impl CallTracker {
    pub(crate) fn new(config: Config, sink: Box<dyn Sink>) -> Self {
        let config = Arc::new(config);
        Self {
            build: config.build.clone(),
            dependencies_hash: None,
            now: Moment::default(),
            out: output::Output::new(config.clone(), sink),
            sessions: sessions::Sessions::new(config.clone()),
            pending: pending::Pending::default(),
            attribution: attribution::Attribution::default(),
            expected_errors: expected_errors::ExpectedErrors::new(),
            tasks: tasks::Tasks::new(),
            contracts: contract_cache::Contracts::new(&config.limits),
            tool_words: ToolWords::default(),
            shapes: shapes::Shapes::new(),
            lists: repeated_lists::Lists::new(),
            last_overdue: 0,
            buffered: 0,
            first_of_class: None,
            classes_seen: Vec::new(),
            has_had_contact: false,
            is_mid_message: false,
            held: Vec::new(),
            history: history::History::default(),
            captured_successes: cache(8192),
            unrecorded: 0,
            config,
        }
    }

    /// `stderr` is that of a child that has ended.
    pub(crate) fn identify(&mut self, session: SessionId, stderr: Option<&str>) {
        let Some(found) = self.out.identify(stderr) else { return };
        self.build = self.build.take().or(found.build.as_deref().map(text::name));
        if let Some(dependencies) = found.dependencies {
            self.dependencies_hash = Some(dependencies.hash());
            let record = Record {
                dependencies_hash: self.dependencies_hash.clone(),
                ecosystem: dependencies.ecosystem.field(),
                program: dependencies.program,
                packages: Some(dependencies.packages),
                ..self.out.new_record(Event::Dependencies, self.now)
            };
            self.out.write(Masked::new(record));
        }
        let (build, dependencies_hash) = (self.build.clone(), self.dependencies_hash.clone());
        let runtime = found.runtime.as_deref().map(text::name);
        let found = Record { build, dependencies_hash, runtime, ..Record::default() };
        self.sessions.get_mut(session).into_iter().for_each(|it| it.summary.describe(&found));
    }

    /// How many more bytes may be held. Small messages are always read.
    pub(crate) fn bytes_available(&self) -> usize {
        let held = self.buffered + self.pending.held();
        self.config.limits.buffered_bytes.saturating_sub(held).max(1024)
    }

    pub(crate) fn read_request(
        &mut self,
        message: &Message<'_>,
        started: Moment,
    ) -> Option<Request> {
        let Body::Request { id, method, params } = &message.body else { return None };
        let limits = &self.config.limits;
        Some(Request::read(
            (id, method, *params),
            message,
            started,
            limits,
            self.bytes_available().min(MEMORY.room_for_message(0)),
        ))
    }

    pub(crate) fn open(&mut self, mut call: Call) -> CallId {
        self.unrecorded += 1;
        let mut has_one_sender = false;
        if let Some(session) = self.sessions.get_mut(call.session) {
            session.add_request(&mut call, self.now);
            has_one_sender = session.kind != SessionKind::Derived;
        }
        let id = self.pending.insert(call, has_one_sender);
        if self.pending.len() > self.config.limits.pending_calls
            && let Some(oldest) = self.pending.oldest()
        {
            self.end_call(oldest, &Ending::Unobserved(Flag::Evicted));
        }
        id
    }

    /// Takes a reply or a notification.
    pub(crate) fn receive(
        &mut self,
        session: Option<SessionId>,
        from: Peer,
        message: &Message<'_>,
        carrier: &Carrier,
    ) {
        if let Some(session) = session.and_then(|id| self.sessions.get_mut(id)) {
            session.last_seen = self.now;
        }
        match &message.body {
            Body::Result { id, result, parts } => {
                if let Some(session) = session.filter(|_| from == Peer::Client) {
                    self.history.add_answer(session, *result, self.now);
                }
                self.pair(
                    session,
                    from,
                    Some(id),
                    Reply::from_result(*result, *parts, message),
                    carrier,
                );
            }
            Body::Error { id, error } => {
                self.pair(session, from, id.as_ref(), Reply::from_error(*error, message), carrier);
            }
            Body::Notification { method, params: Some(params) } if tasks::is_push(method) => {
                self.take_task_state(session, (method, *params), message, carrier);
            }
            Body::Notification { method, params } => self.notify(session, from, method, *params),
            Body::Request { .. } => {}
        }
    }

    fn pair(
        &mut self,
        session: Option<SessionId>,
        from: Peer,
        id: Option<&Id>,
        mut reply: Reply<'_>,
        carrier: &Carrier,
    ) {
        let live = session.and_then(|session| Some((session, self.sessions.get(session)?)));
        if let (Some((session, state)), Some(id)) = (live, id) {
            let has_one_sender = state.kind != SessionKind::Derived;
            if let Some(call) =
                self.pending.find(session, from.other(), id, carrier, has_one_sender)
            {
                if let Some(pending) = self.pending.get_mut(call) {
                    reply.flags.add_if(Flag::IdMismatch, pending.request.id.exact != id.exact);
                    reply.flags.add_if(Flag::Resumed, carrier.resumed_from.is_some());
                    pending.build = carrier.build.clone().or(pending.build.take());
                }
                return self.end_call(call, &Ending::Reply(reply));
            }
            if carrier.resumed_from.is_some() || state.gave_up_on(id) {
                return;
            }
        }
        let id = id.map_or("no id".into(), |id| format!("id {}", id.text));
        let code = reply.code.map(|code| format!(" and error {code}")).unwrap_or_default();
        let message = || format!("the {} sent a reply with {id}{code} to no request", from.word());
        self.notice(NoticeKind::UnmatchedReply, session, |_| message());
    }

    /// Bytes from `peer` were dropped, and may have held any reply that it owed.
    pub(crate) fn give_up_replies_from(&mut self, session: SessionId, peer: Peer) {
        for id in self.pending.in_session(session) {
            let is_owed = |call: &Call| call.requester != peer && !call.request.is_subscription();
            if self.pending.get(id).is_some_and(is_owed) {
                self.end_call(id, &Ending::Unobserved(Flag::Unseen));
            }
        }
    }

    /// `message` is not run for a notice that is held back.
    pub(crate) fn notice(
        &mut self,
        kind: NoticeKind,
        session: Option<SessionId>,
        message: impl FnOnce(&Self) -> String,
    ) {
        self.notice_with_status(kind, session, None, message);
    }

    pub(crate) fn notice_with_status(
        &mut self,
        kind: NoticeKind,
        session: Option<SessionId>,
        status: Option<u16>,
        message: impl FnOnce(&Self) -> String,
    ) {
        if self.out.admits(kind, self.now) {
            let message = message(self);
            let session = session.and_then(|id| self.sessions.get(id)).map(|it| it.id.clone());
            self.out.notice(kind, session, status, &message, self.now);
        }
    }

    /// What text that belongs to no one call may be repeating.
    pub(crate) fn known(&self) -> Known<'_> {
        let pending = self.pending.newest().filter_map(|call| call.request.work.raw.as_deref());
        let mut known = Known { requests: pending.take(256).collect(), ..self.known_of_server() };
        self.history.add_all_to(&mut known);
        known
    }

    fn known_of_server(&self) -> Known<'_> {
        Known {
            secrets: self.config.secrets.iter().map(String::as_str).collect(),
            tools: Some(&self.tool_words),
            lacks_arguments: self.config.lacks_arguments,
            ..Known::default()
        }
    }

    /// A line that a child printed and that is no message.
    pub(crate) fn stdout_noise(&mut self, session: Option<SessionId>, line: Frame<'_>) {
        self.notice(NoticeKind::StdoutNoise, session, |tracker| {
            let text =
                String::from_utf8_lossy(&line.bytes[..line.bytes.len().min(16 * NOISE_BYTES)]);
            let (is_indented, text) = (text.starts_with([' ', '\t']), text.trim());
            // A broken or pretty-printed reply would bring its result along.
            let may_be_data = line.oversize
                || is_indented
                || tracker.is_mid_message
                || text.contains('\0')
                || text.starts_with(['{', '"', '\''])
                || text.trim_end_matches(',').parse::<f64>().is_ok()
                || ["\"jsonrpc\"", "\"result\"", "\"text\"", "'jsonrpc'"]
                    .iter()
                    .any(|it| text.contains(it));
            let known = tracker.known();
            if tracker.config.keep_text && !may_be_data && known.is_searchable() {
                mask::head(text, NOISE_BYTES, &known)
            } else {
                format!("a line of {} bytes that is not JSON-RPC", line.size)
            }
        });
    }

    /// Runs `step`. If it panics, whatever it lost is counted, and the observer carries on.
    pub(crate) fn catch_panic(&mut self, step: impl FnOnce(&mut Self)) {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| step(self))).is_err() {
            let waiting = (self.pending.len() + self.held.len()) as u64;
            let lost = self.unrecorded.saturating_sub(waiting);
            self.unrecorded -= lost;
            self.out.lose(GapReason::ObserverPanic, lost, u64::from(lost == 0));
        }
    }
}

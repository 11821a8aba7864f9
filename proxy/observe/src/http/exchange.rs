//! One HTTP request and its response, from the request's head to the response's last byte.

use std::sync::Arc;

use mcpblame_record::{Flag, GapReason, Moment, NoticeKind, Text, text};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::body::Body;
use crate::digest::digest;
use crate::framing::{Frame, SseEvent};
use crate::head::{Head, METHOD, STATUS, TARGET};
use crate::message::{self, Message};
use crate::outcome::Ending;
use crate::reply::Reply;
use crate::request::{Implementation, Request};
use crate::trace::{Parent, Trace};
use crate::tracker::{Call, CallId, CallTracker, Caller, Carrier, SessionId, SessionKey};
use crate::{ExchangeId, Peer, estimate_requests};

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
/// Of a response that begins before its request has ended. Such responses are short refusals.
const EARLY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Get,
    Post,
    Delete,
    Other,
}

pub(super) struct Response {
    pub(super) status: u16,
    pub(super) head: Arc<[u8]>,
    pub(super) is_event_stream: bool,
}

pub(crate) struct Exchange {
    pub(super) started: Moment,
    pub(super) last_active: Moment,
    pub(super) head: Arc<[u8]>,
    pub(super) verb: Verb,
    pub(super) caller: Caller,
    /// From `Mcp-Session-Id`, or from the URL of an HTTP+SSE session.
    pub(super) key: Option<SessionKey>,
    pub(super) session: Option<SessionId>,
    pub(super) calls: Vec<CallId>,
    pub(super) carrier: Carrier,
    pub(super) response: Option<Response>,
    pub(super) response_body: Body,
    pub(super) last_event: Option<u64>,
    /// This is a GET stream that keeps its session alive.
    pub(super) holds_session: bool,
    /// Its headers are those of an MCP client, whatever its body is.
    pub(super) looks_like_mcp: bool,
    pub(super) is_metadata: bool,
    pub(super) lost_bytes: bool,
    /// Its share of the tracker's `buffered`.
    pub(super) charged: usize,
    protocol_version: Option<Text>,
    parent: Option<Parent>,
    /// `None` once it has been read.
    request_body: Option<Body>,
    /// Requests whose session only the response can tell.
    handshakes: Vec<Request>,
    early: Vec<u8>,
}

fn endpoint_key(target: &str) -> SessionKey {
    SessionKey::Endpoint(digest(percent_decode_str(target).decode_utf8_lossy()))
}

impl Exchange {
    pub(super) fn new(
        tracker: &mut CallTracker,
        id: ExchangeId,
        head: &[u8],
        caller: Caller,
    ) -> Self {
        let [method, target, session, version, resumed, accept, traceparent, encoding] = Head(head)
            .pick([
                METHOD,
                TARGET,
                "mcp-session-id",
                "mcp-protocol-version",
                "last-event-id",
                "accept",
                "traceparent",
                "content-encoding",
            ]);
        let verb = match method.as_deref() {
            Some("GET") => Verb::Get,
            Some("POST") => Verb::Post,
            Some("DELETE") => Verb::Delete,
            _ => Verb::Other,
        };
        let target = target.unwrap_or_default();
        let endpoint = tracker.expected_errors.serves_sse.then(|| endpoint_key(&target));
        let endpoint =
            endpoint.filter(|&key| verb == Verb::Post && tracker.sessions.find(key).is_some());
        let key = endpoint.or(session.map(|id| SessionKey::Protocol(digest(id))));
        let session = key.and_then(|key| tracker.sessions.find(key));
        if let Some(session) = session.and_then(|id| tracker.sessions.get_mut(id)) {
            // The server closes the session's streams before it answers the DELETE.
            session.client_is_leaving |= verb == Verb::Delete;
        }
        let encoding = encoding.map(|_| Head(head).joined("content-encoding")).unwrap_or_default();
        let accepts_events = || accept.is_some_and(|accept| accept.contains("text/event-stream"));
        Self {
            started: tracker.now,
            last_active: tracker.now,
            head: head.into(),
            verb,
            caller,
            key,
            session,
            calls: Vec::new(),
            carrier: Carrier { exchange: Some(id), build: None, resumed_from: resumed.map(digest) },
            response: None,
            response_body: Body::Ignored,
            last_event: None,
            holds_session: false,
            looks_like_mcp: key.is_some() || version.is_some() || accepts_events(),
            is_metadata: verb == Verb::Get && target.contains(METADATA_PATH),
            lost_bytes: false,
            charged: 0,
            protocol_version: version.as_deref().map(text::name),
            parent: traceparent.as_deref().and_then(Parent::parse),
            request_body: (verb == Verb::Post).then(|| Body::new(&encoding, false)),
            handshakes: Vec::new(),
            early: Vec::new(),
        }
    }

    pub(super) fn held(&self) -> usize {
        self.request_body.as_ref().map_or(0, Body::held) + self.response_body.held()
    }

    pub(crate) fn body(&mut self, tracker: &mut CallTracker, from: Peer, bytes: &[u8]) {
        self.last_active = tracker.now;
        let limits = tracker.config.limits;
        let limit = limits.message_bytes.min(tracker.bytes_available());
        match (from, &mut self.request_body) {
            (Peer::Client, Some(body)) => body.push(bytes, limit, &limits, |_| {}),
            (Peer::Client, None) => {}
            (Peer::Server, Some(_)) if self.early.len() + bytes.len() <= EARLY_BYTES => {
                self.early.extend(bytes)
            }
            (Peer::Server, Some(_)) => self.response_body = Body::Unreadable(Flag::Unseen),
            (Peer::Server, None) => {
                let mut body = std::mem::take(&mut self.response_body);
                body.push(bytes, limit, &limits, |event| self.event(tracker, &event));
                self.response_body = body;
            }
        }
    }

    pub(crate) fn lost(&mut self, tracker: &mut CallTracker, from: Peer) {
        if from == Peer::Server {
            self.lost_bytes = true;
            self.response_body.lose();
            if let Some(session) = self.session.filter(|_| self.holds_session) {
                tracker.give_up_replies_from(session, Peer::Server);
            }
        } else if let Some(body) = &mut self.request_body {
            let held = body.whole().map_or(0, |frame| estimate_requests(frame.bytes));
            tracker.out.lose(GapReason::QueueFull, held, 0);
            body.lose();
        }
    }

    /// A client may stop sending when it is answered early, and then the body is not whole.
    pub(crate) fn request_end(&mut self, tracker: &mut CallTracker, is_whole: bool) {
        let Some(body) = self.request_body.take() else { return };
        let mut has_messages = false;
        if let Some(frame) = body.whole().filter(|frame| frame.size > 0) {
            let only_messages = message::read(frame, |message| {
                has_messages = true;
                tracker.catch_panic(|tracker| self.client_message(tracker, &message));
            });
            if !only_messages && self.looks_like_mcp && is_whole {
                let message = format!("a POST of {} bytes that is not JSON-RPC", frame.size);
                tracker.notice(NoticeKind::ClientNoise, self.session, |_| message);
            }
        }
        let is_unread = match body {
            Body::Unreadable(flag) => flag == Flag::Undecodable,
            _ => !is_whole && !has_messages,
        };
        let is_json = || Head(&self.head).joined("content-type").contains("json");
        if is_unread && (self.looks_like_mcp || is_json()) {
            tracker.out.lose(GapReason::UnreadableRequest, 1, 0);
        }
        if self.response.is_some() {
            self.apply_response(tracker);
            let early = std::mem::take(&mut self.early);
            self.body(tracker, Peer::Server, &early);
        }
    }

    fn client_message(&mut self, tracker: &mut CallTracker, message: &Message<'_>) {
        match tracker.read_request(message, self.started) {
            Some(request)
                if request.is_handshake() && !matches!(self.key, Some(SessionKey::Endpoint(_))) =>
            {
                self.handshakes.push(request);
            }
            Some(request) => self.open(tracker, request),
            None => {
                let session = self.session.or_else(|| tracker.sessions.find(self.key_for(None)));
                tracker.receive(session, Peer::Client, message, &Carrier::default());
            }
        }
    }

    /// Where the protocol has no session, callers that look alike share one.
    fn key_for(&self, client: Option<&Implementation>) -> SessionKey {
        self.key.unwrap_or_else(|| SessionKey::Derived(digest((&self.caller, client))))
    }

    fn join(&mut self, tracker: &mut CallTracker, client: Option<&Implementation>) -> SessionId {
        let live = self.session.filter(|&id| tracker.sessions.get(id).is_some());
        let key = self.key_for(client);
        *self
            .session
            .insert(live.unwrap_or_else(|| tracker.session(key, &self.caller, self.started)))
    }

    fn open(&mut self, tracker: &mut CallTracker, mut request: Request) {
        let session = self.join(tracker, request.client.as_ref().filter(|_| request.is_modern));
        request.protocol_version =
            request.protocol_version.or_else(|| self.protocol_version.clone());
        request.trace = Trace::new(request.trace.map(|it| it.parent), self.parent);
        let mut call = Call::new(session, Peer::Client, request, self.caller.clone());
        (call.exchange, call.http_head) = (self.carrier.exchange, Some(self.head.clone()));
        self.calls.push(tracker.open(call));
    }

    pub(super) fn open_handshakes(&mut self, tracker: &mut CallTracker) {
        for request in std::mem::take(&mut self.handshakes) {
            self.open(tracker, request);
        }
    }

    pub(crate) fn response(&mut self, tracker: &mut CallTracker, head: &[u8]) {
        let build_header = tracker.config.build_header.as_deref().unwrap_or_default();
        let [status, kind, encoding, transfer, build] = Head(head).pick([
            STATUS,
            "content-type",
            "content-encoding",
            "transfer-encoding",
            build_header,
        ]);
        let status = status.and_then(|status| status.parse().ok()).unwrap_or_default();
        let media_type =
            kind.as_deref().unwrap_or_default().as_bytes().split(|&byte| byte == b';').next();
        let is_event_stream = media_type.is_some_and(|media_type| {
            media_type.trim_ascii().eq_ignore_ascii_case(b"text/event-stream")
        });
        if self.verb == Verb::Post || is_event_stream || self.is_metadata {
            let encoding =
                encoding.map(|_| Head(head).joined("content-encoding")).unwrap_or_default();
            let transfer = transfer.filter(|it| it != "chunked").map(|it| format!(",{it}"));
            self.response_body =
                Body::new(&(encoding + &transfer.unwrap_or_default()), is_event_stream);
        }
        self.last_active = tracker.now;
        self.carrier.build = build.as_deref().map(text::name);
        self.response = Some(Response { status, head: head.into(), is_event_stream });
        if self.request_body.is_none() {
            self.apply_response(tracker);
        }
    }

    /// Once both the request and the response's head are known.
    fn apply_response(&mut self, tracker: &mut CallTracker) {
        let Some(response) = &self.response else { return };
        let (status, is_event_stream) = (response.status, response.is_event_stream);
        let head = response.head.clone();
        if !self.handshakes.is_empty() {
            let [issued] = Head(&head).pick(["mcp-session-id"]);
            if let Some(id) = issued.filter(|_| status < 300) {
                let key = SessionKey::Protocol(digest(id));
                tracker.sessions.forget(key);
                (self.key, self.session) = (Some(key), None);
            }
            self.open_handshakes(tracker);
        }
        for &id in &self.calls {
            if let Some(call) = tracker.pending.get_mut(id) {
                (call.http_status, call.response_head) = (Some(status), Some(head.clone()));
                call.build.clone_from(&self.carrier.build);
            }
        }
        if self.verb == Verb::Post && self.calls.is_empty() {
            self.response_body = Body::Ignored;
        }
        let belongs = self.key.is_some() || self.carrier.resumed_from.is_some();
        if self.verb == Verb::Get && is_event_stream && status < 300 && belongs {
            self.hold_session(tracker);
        }
        self.show_headers_if_new(tracker);
    }

    fn hold_session(&mut self, tracker: &mut CallTracker) {
        let (id, now) = (self.join(tracker, None), tracker.now);
        if let Some(session) = tracker.sessions.get_mut(id) {
            self.holds_session = true;
            session.streams += 1;
            session.resumed_at = self.carrier.resumed_from.map(|_| now).or(session.resumed_at);
        }
    }

    pub(super) fn event(&mut self, tracker: &mut CallTracker, event: &SseEvent<'_>) {
        if let Some(id) = event.id.filter(|id| !id.is_empty()) {
            self.last_event = Some(digest(String::from_utf8_lossy(id)));
        }
        let is_message = matches!(event.name, b"" | b"message");
        if event.name == b"endpoint" && self.verb == Verb::Get && !self.holds_session {
            let [own] = Head(&self.head).pick([TARGET]);
            let target =
                resolve(&own.unwrap_or_default(), &String::from_utf8_lossy(event.data.bytes));
            tracker.expected_errors.serves_sse = true;
            self.key = Some(endpoint_key(&target));
            self.hold_session(tracker);
        } else if !self.server_frame(tracker, event.data, true)
            && is_message
            && self.session.is_some()
        {
            let message = format!("an event of {} bytes that is not JSON-RPC", event.data.size);
            tracker.notice(NoticeKind::ServerNoise, self.session, |_| message);
        }
    }

    /// Returns whether the frame held nothing but messages.
    pub(super) fn server_frame(
        &mut self,
        tracker: &mut CallTracker,
        frame: Frame<'_>,
        is_complete: bool,
    ) -> bool {
        message::read(frame, |message| {
            if is_complete || !message.flags.has(Flag::Truncated) {
                tracker.catch_panic(|tracker| self.server_message(tracker, &message));
                self.show_headers_if_new(tracker);
            }
        })
    }

    fn server_message(&mut self, tracker: &mut CallTracker, message: &Message<'_>) {
        let is_refusal = self.response.as_ref().is_some_and(|response| response.status >= 400);
        match &message.body {
            // SDKs refuse a POST with `id: null`, or with an id of their own making.
            message::Body::Error { id, error }
                if !self.calls.is_empty()
                    && !message.flags.has(Flag::Batch)
                    && (id.is_none() || (is_refusal && self.calls.len() == 1)) =>
            {
                let ending = Ending::Reply(Reply::from_error(*error, message));
                self.calls.iter().for_each(|&call| tracker.end_call(call, &ending));
            }
            message::Body::Request { .. } => {
                let Some(request) = tracker.read_request(message, tracker.now) else { return };
                let mut call =
                    Call::new(self.join(tracker, None), Peer::Server, request, self.caller.clone());
                (call.http_head, call.build) =
                    (Some(self.head.clone()), self.carrier.build.clone());
                tracker.open(call);
            }
            _ => tracker.receive(self.session, Peer::Server, message, &self.carrier),
        }
    }
}

/// The path and query that `reference` means on a stream that was fetched from `base`.
fn resolve(base: &str, reference: &str) -> String {
    let url = Url::parse(&format!("http://server{base}")).and_then(|base| base.join(reference));
    url.map(|url| url[Position::BeforePath..Position::AfterQuery].to_owned()).unwrap_or_default()
}

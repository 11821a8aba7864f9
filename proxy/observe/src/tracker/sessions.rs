//! The live sessions: what each has learnt, and when each must next be looked at.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use lru::LruCache;
use mcpblame_record::{
    EndReason, Flag, Moment, Record, SessionKind, SessionSummary, Text, Transport,
};

use super::Call;
use super::caller::SessionId;
use crate::Config;
use crate::digest::cache;
use crate::message::{Id, Peer};
use crate::request::Implementation;

const REMEMBERED_CALLS: usize = 32;

/// A digest of whatever ties requests together. A raw session id is a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SessionKey {
    Process,
    Protocol(u64),
    /// The URL that an HTTP+SSE stream told its client to post to.
    Endpoint(u64),
    Derived(u64),
}

/// What the peers said of themselves.
#[derive(Clone, Default)]
pub(crate) struct Handshake {
    pub(crate) client: Option<Implementation>,
    pub(crate) server: Option<Implementation>,
    pub(crate) protocol_version: Option<Text>,
    pub(crate) client_capabilities: Option<Vec<Text>>,
    pub(crate) server_capabilities: Option<Vec<Text>>,
    /// The hash of its last complete tool list, until the server says that the list has changed.
    pub(crate) contract: Option<Text>,
}

pub(crate) struct Session {
    pub(crate) id: Text,
    pub(crate) key: SessionKey,
    pub(crate) kind: SessionKind,
    pub(crate) transport: Transport,
    pub(crate) started: Moment,
    pub(crate) last_seen: Moment,
    pub(crate) handshake: Handshake,
    pub(crate) summary: SessionSummary,
    pub(crate) pending: usize,
    pub(crate) streams: usize,
    pub(crate) resumed_at: Option<Moment>,
    /// The client has begun to close it, so what is left unanswered is no longer the server's fault.
    pub(crate) client_is_leaving: bool,
    /// It takes no new requests, and ends with its last pending call.
    pub(crate) ending: Option<EndReason>,
    /// The client has sent `server/discover`, and the server has not refused it.
    pub(super) has_standing_probe: bool,
    pub(super) is_announced: bool,
    /// Its rows are written already. A client keeps using its id after the server lost it.
    pub(super) is_ghost: bool,
    failures: VecDeque<u64>,
    given_up: VecDeque<u64>,
    /// The progress tokens of its last calls that have their replies.
    spent_tokens: VecDeque<u64>,
    deadline: Duration,
}

fn remember(list: &mut VecDeque<u64>, item: u64) {
    list.truncate(REMEMBERED_CALLS - 1);
    list.push_front(item);
}

impl Session {
    pub(super) fn add_request(&mut self, call: &mut Call, now: Moment) {
        self.pending += 1;
        self.last_seen = now;
        let request = &mut call.request;
        self.has_standing_probe |= request.is_probe() && self.kind == SessionKind::Process;
        if call.requester == Peer::Client && (request.is_handshake() || request.is_modern) {
            // Stateless legacy clients share a derived session, and only one of them shook hands.
            if request.is_modern || self.kind != SessionKind::Derived {
                self.handshake.client = request.client.clone().or(self.handshake.client.take());
            }
            if request.is_handshake() || self.handshake.client_capabilities.is_none() {
                self.handshake.client_capabilities = request.client_capabilities();
            }
        }
        if !self.failures.is_empty() && mcpblame_record::is_work(&request.method) {
            let is_retry = request.work.fingerprint().is_some_and(|it| self.failures.contains(&it));
            request.flags.add_if(Flag::IdenticalRetry, is_retry);
        }
    }

    /// After a success, the same call again is no longer a retry.
    pub(super) fn note_result(&mut self, call: &Call, failed: bool) {
        let is_retry = call.request.flags.has(Flag::IdenticalRetry);
        if let Some(fingerprint) =
            (failed || is_retry).then(|| call.request.work.fingerprint()).flatten()
        {
            self.failures.retain(|&earlier| earlier != fingerprint);
            if failed {
                remember(&mut self.failures, fingerprint);
            }
        }
    }

    pub(super) fn give_up_on(&mut self, id: &Id) {
        remember(&mut self.given_up, id.loose);
    }

    pub(super) fn gave_up_on(&self, id: &Id) -> bool {
        self.given_up.contains(&id.loose)
    }

    pub(super) fn spend_token(&mut self, token: u64) {
        remember(&mut self.spent_tokens, token);
    }

    pub(super) fn has_spent(&self, token: u64) -> bool {
        self.spent_tokens.contains(&token)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.pending + self.streams > 0
    }

    /// Brings the summary up to date with the handshake.
    pub(super) fn describe(&mut self) {
        let Handshake { client, client_capabilities, server_capabilities, .. } =
            self.handshake.clone();
        let Implementation { name, version } = client.unwrap_or_default();
        self.summary.describe(&Record {
            client_name: name,
            client_version: version,
            client_capabilities,
            server_capabilities,
            ..Record::default()
        });
    }
}

pub(crate) struct Sessions {
    config: Arc<Config>,
    live: HashMap<SessionId, Box<Session>>,
    keys: HashMap<SessionKey, SessionId>,
    /// A deadline may be early: traffic does not move it, and it is checked when it comes.
    deadlines: BTreeSet<(Duration, SessionId)>,
    /// Protocol sessions that we ended and their clients may not have; and a lost one's id.
    ended: LruCache<SessionKey, (Handshake, Option<Text>)>,
    next_id: SessionId,
}

impl Sessions {
    pub(super) fn new(config: Arc<Config>) -> Self {
        let ended = cache(config.limits.sessions);
        let (live, keys, deadlines) = Default::default();
        Self { config, live, keys, deadlines, ended, next_id: 0 }
    }

    pub(crate) fn find(&self, key: SessionKey) -> Option<SessionId> {
        self.keys.get(&key).copied()
    }

    pub(crate) fn get(&self, id: SessionId) -> Option<&Session> {
        self.live.get(&id).map(|session| &**session)
    }

    pub(crate) fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.live.get_mut(&id).map(|session| &mut **session)
    }

    pub(super) fn is_full(&self) -> bool {
        self.live.len() >= self.config.limits.sessions
    }

    pub(super) fn ids(&self) -> Vec<SessionId> {
        let mut ids: Vec<_> = self.live.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// `start` is its `mcp_session_start`, as far as it is known.
    pub(super) fn insert(
        &mut self,
        key: SessionKey,
        mut start: Record,
        started: Moment,
    ) -> SessionId {
        let (kind, transport) = match key {
            SessionKey::Process => (SessionKind::Process, Transport::Stdio),
            SessionKey::Protocol(_) => (SessionKind::Protocol, Transport::Http),
            SessionKey::Endpoint(_) => (SessionKind::Protocol, Transport::Sse),
            SessionKey::Derived(_) => (SessionKind::Derived, Transport::Http),
        };
        let (handshake, lost_id) = self.ended.pop(&key).unwrap_or_default();
        let is_ghost = lost_id.is_some();
        let id = lost_id.or(start.id.take()).unwrap_or_default();
        let mut summary = SessionSummary::default();
        summary.describe(&Record {
            session_id: Some(id.clone()),
            session_kind: kind.field(),
            transport: transport.field(),
            ..start
        });
        let session = Session {
            id,
            key,
            kind,
            transport,
            started,
            last_seen: started,
            handshake,
            summary,
            pending: 0,
            streams: 0,
            resumed_at: None,
            client_is_leaving: false,
            ending: None,
            has_standing_probe: false,
            is_announced: is_ghost,
            is_ghost,
            failures: VecDeque::new(),
            given_up: VecDeque::new(),
            spent_tokens: VecDeque::new(),
            deadline: Duration::ZERO,
        };
        self.next_id += 1;
        self.live.insert(self.next_id, Box::new(session));
        self.keys.insert(key, self.next_id);
        self.schedule(self.next_id, started);
        self.next_id
    }

    /// From now on its key opens a new session.
    pub(super) fn unlink(&mut self, id: SessionId, reason: EndReason) {
        let Some(session) = self.live.get(&id) else { return };
        if self.keys.get(&session.key) != Some(&id) {
            return;
        }
        self.keys.remove(&session.key);
        if matches!(session.key, SessionKey::Protocol(_)) {
            let lost_id = (reason == EndReason::Lost).then(|| session.id.clone());
            self.ended.put(session.key, (session.handshake.clone(), lost_id));
        }
    }

    /// A server may hand out an id again, after a restart for one.
    pub(crate) fn forget(&mut self, key: SessionKey) {
        self.ended.pop(&key);
    }

    pub(super) fn remove(&mut self, id: SessionId) -> Option<Box<Session>> {
        let session = self.live.remove(&id)?;
        self.deadlines.remove(&(session.deadline, id));
        Some(session)
    }

    pub(super) fn next_deadline(&self) -> Option<(Duration, SessionId)> {
        self.deadlines.first().copied()
    }

    /// Sets the session's next deadline, and returns whether that moved it.
    pub(super) fn schedule(&mut self, id: SessionId, now: Moment) -> bool {
        let Some(session) = self.live.get_mut(&id) else { return false };
        let after = |moment: Moment, wait| moment.steady.saturating_add(wait);
        let active = if session.is_busy() { now } else { session.last_seen };
        let deadline = [
            (!session.is_announced).then(|| after(session.started, self.config.timeout_after)),
            (session.kind != SessionKind::Process).then(|| after(active, self.config.session_idle)),
            (session.kind == SessionKind::Derived && session.ending.is_none())
                .then(|| after(session.started, self.config.session_max_age)),
        ];
        let earlier = session.deadline;
        self.deadlines.remove(&(earlier, id));
        if let Some(deadline) = deadline.into_iter().flatten().min() {
            session.deadline = deadline;
            self.deadlines.insert((deadline, id));
        }
        session.deadline != earlier
    }
}

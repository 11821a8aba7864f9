//! Requests that wait for a reply, and which of them a reply belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mcpblame_record::{Flag, Flags, Moment, Text};

use super::caller::{Caller, SessionId};
use crate::head::Head;
use crate::message::{Id, Peer};
use crate::request::Request;
use crate::{Config, ExchangeId};

/// Counts up, so the smallest is the oldest.
pub(crate) type CallId = u64;

/// Clients that share a derived session all count from 1. This bounds the search among them.
const MAX_CANDIDATES: usize = 64;

pub(crate) struct Call {
    pub(crate) session: SessionId,
    pub(crate) requester: Peer,
    pub(crate) request: Request,
    pub(crate) caller: Caller,
    /// The POST that it came in.
    pub(crate) exchange: Option<ExchangeId>,
    pub(crate) http_head: Option<Arc<[u8]>>,
    pub(crate) response_head: Option<Arc<[u8]>>,
    pub(crate) http_status: Option<u16>,
    pub(crate) build: Option<Text>,
    /// Its POST is over, and the reply is to come on another stream.
    pub(crate) is_detached: bool,
    pub(crate) parked: Option<Parked>,
    /// The `id` of its record, once an `mcp_pending` has named it.
    pub(crate) record_id: Option<Text>,
}

impl Call {
    /// A client waits for its reply. A subscription has none, and an era probe may get none.
    pub(super) fn can_time_out(&self) -> bool {
        self.requester == Peer::Client
            && !self.request.is_subscription()
            && !self.request.is_probe()
    }

    /// `flags` are those of its outcome. A task's result ends the call that began the task.
    pub(super) fn is_tool_call(&self, flags: Flags) -> bool {
        self.request.method == "tools/call" || flags.has(Flag::TaskResult)
    }

    pub(crate) fn new(
        session: SessionId,
        requester: Peer,
        request: Request,
        caller: Caller,
    ) -> Self {
        let (exchange, http_head, http_status, build, parked) = (None, None, None, None, None);
        let is_detached = false;
        Self {
            session,
            requester,
            request,
            caller,
            exchange,
            http_head,
            response_head: None,
            http_status,
            build,
            is_detached,
            parked,
            record_id: None,
        }
    }

    /// Those in the heads of its HTTP request and response.
    pub(crate) fn secrets(&self, config: &Config) -> Vec<String> {
        let heads = [&self.http_head, &self.response_head].into_iter().flatten();
        heads.flat_map(|head| Head(head).secrets(config)).collect()
    }
}

/// Its stream ended after an event with an id, so the client may resume it.
#[derive(Clone, Copy)]
pub(crate) struct Parked {
    pub(crate) since: Moment,
    pub(crate) until: Duration,
    pub(crate) last_event: u64,
    pub(crate) client_left: bool,
}

/// The HTTP response that a message arrived in. All empty on stdio.
#[derive(Default)]
pub(crate) struct Carrier {
    pub(crate) exchange: Option<ExchangeId>,
    pub(crate) build: Option<Text>,
    pub(crate) resumed_from: Option<u64>,
}

type IndexKey = (SessionId, Peer, u64, Option<ExchangeId>, CallId);

#[derive(Default)]
pub(crate) struct Pending {
    calls: BTreeMap<CallId, Box<Call>>,
    index: BTreeSet<IndexKey>,
    parked: BTreeSet<(Duration, CallId)>,
    next_id: CallId,
    held: usize,
}

fn index_key(id: CallId, call: &Call) -> IndexKey {
    (call.session, call.requester, call.request.id.loose, call.exchange, id)
}

impl Pending {
    pub(crate) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(crate) fn held(&self) -> usize {
        self.held
    }

    pub(crate) fn oldest(&self) -> Option<CallId> {
        self.calls.keys().next().copied()
    }

    pub(super) fn first_after(&self, id: CallId) -> Option<(CallId, &Call)> {
        self.calls.range(id + 1..).next().map(|(id, call)| (*id, &**call))
    }

    pub(crate) fn newest(&self) -> impl Iterator<Item = &Call> {
        self.calls.values().rev().map(|call| &**call)
    }

    pub(crate) fn get(&self, id: CallId) -> Option<&Call> {
        self.calls.get(&id).map(|call| &**call)
    }

    pub(crate) fn get_mut(&mut self, id: CallId) -> Option<&mut Call> {
        self.calls.get_mut(&id).map(|call| &mut **call)
    }

    /// `has_one_sender` says that one sender numbers all of the session's requests.
    pub(super) fn insert(&mut self, mut call: Call, has_one_sender: bool) -> CallId {
        let exact = call.request.id.exact;
        let twin = has_one_sender
            .then(|| self.with_id(call.session, call.requester, &call.request.id))
            .and_then(|mut others| others.find(|(_, other)| other.request.id.exact == exact))
            .map(|(id, _)| id);
        if let Some(twin) = twin.and_then(|id| self.get_mut(id)) {
            twin.request.flags.add(Flag::DuplicateId);
            call.request.flags.add(Flag::DuplicateId);
        }
        self.next_id += 1;
        self.held += call.request.work.held();
        self.index.insert(index_key(self.next_id, &call));
        self.calls.insert(self.next_id, Box::new(call));
        self.next_id
    }

    pub(super) fn remove(&mut self, id: CallId) -> Option<Box<Call>> {
        let call = self.calls.remove(&id)?;
        self.held -= call.request.work.held();
        self.index.remove(&index_key(id, &call));
        if let Some(parked) = call.parked {
            self.parked.remove(&(parked.until, id));
        }
        Some(call)
    }

    pub(crate) fn park(&mut self, id: CallId, parked: Parked) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.is_detached = true;
        if let Some(earlier) = call.parked.replace(parked) {
            self.parked.remove(&(earlier.until, id));
        }
        self.parked.insert((parked.until, id));
    }

    pub(super) fn next_parked(&self) -> Option<(Duration, CallId)> {
        self.parked.first().copied()
    }

    /// Oldest first.
    pub(crate) fn in_session(&self, session: SessionId) -> Vec<CallId> {
        let keys = self.index.range((session, Peer::Client, 0, None, 0)..);
        let mut ids: Vec<_> = keys.take_while(|key| key.0 == session).map(|key| key.4).collect();
        ids.sort_unstable();
        ids
    }

    /// The call that a reply answers: on its own exchange before any other, and with the very
    /// same id before a like one.
    pub(super) fn find(
        &self,
        session: SessionId,
        requester: Peer,
        id: &Id,
        carrier: &Carrier,
        has_one_sender: bool,
    ) -> Option<CallId> {
        let rank = |(number, call): &(CallId, &Call)| {
            let resumes_another = call.parked.map(|it| it.last_event) != carrier.resumed_from;
            (call.request.id.exact != id.exact, resumes_another, *number)
        };
        let first = (session, requester, id.loose, carrier.exchange, 0);
        let own = self.candidates(first, (first.0, first.1, first.2, first.3, CallId::MAX));
        let found = own.min_by_key(rank).or_else(|| {
            // With several senders, a call on a live POST is another client's.
            let may_answer =
                |call: &Call| has_one_sender || call.is_detached || call.exchange.is_none();
            self.with_id(session, requester, id)
                .filter(|(_, call)| may_answer(call))
                .min_by_key(rank)
        });
        found.map(|(number, _)| number)
    }

    /// The call that a cancellation names, unless it could be any of several clients'.
    pub(super) fn named(
        &self,
        session: SessionId,
        requester: Peer,
        id: &Id,
        has_one_sender: bool,
    ) -> Option<CallId> {
        let calls = || self.with_id(session, requester, id);
        let best =
            calls().min_by_key(|(number, call)| (call.request.id.exact != id.exact, *number));
        best.filter(|_| has_one_sender || calls().count() == 1).map(|(number, _)| number)
    }

    fn with_id(
        &self,
        session: SessionId,
        peer: Peer,
        id: &Id,
    ) -> impl Iterator<Item = (CallId, &Call)> + use<'_> {
        let last = (session, peer, id.loose, Some(ExchangeId::MAX), CallId::MAX);
        self.candidates((session, peer, id.loose, None, 0), last)
    }

    fn candidates(&self, first: IndexKey, last: IndexKey) -> impl Iterator<Item = (CallId, &Call)> {
        let keys = self.index.range(first..=last).take(MAX_CANDIDATES);
        keys.filter_map(|key| Some((key.4, self.get(key.4)?)))
    }
}

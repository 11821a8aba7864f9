//! Puts the server's version and its source on a call.

use mcpblame_record::{Flag, Outcome, SessionKind, Side, VersionSource};

use super::attribution::LISTENER_TIME;
use super::{Call, CallTracker};
use crate::outcome::CallOutcome;
use crate::request::Implementation;

impl CallTracker {
    /// `handshake_server` is the server that this very call's handshake named.
    pub(super) fn attribute(
        &mut self,
        call: &Call,
        call_outcome: &CallOutcome<'_>,
        stamp: Option<&Implementation>,
        handshake_server: Option<Implementation>,
    ) -> (Implementation, VersionSource) {
        let (request, now) = (&call.request, self.now);
        // A client's reply to a server's request says nothing about the server.
        let stamp = stamp.filter(|_| call.requester == crate::Peer::Client);
        let is_stale = self.attribution.listener.is_none_or(|it| now.since(it.1) >= LISTENER_TIME);
        if self.config.side == Side::Server && is_stale {
            self.attribution.listener = Some((self.out.listener(), now));
        }
        if let Some(server) = stamp.or(handshake_server.as_ref()) {
            self.attribution.see(server, self.attribution.origin(call), now);
            self.attribution.latest_build.clone_from(&call.build);
            self.release_with_stamp(server);
            if request.is_handshake() {
                self.attribution.last_handshake = Some(now);
            }
            let source =
                if stamp.is_some() { VersionSource::Result } else { VersionSource::Handshake };
            return (server.clone(), source);
        }
        // A build that refuses every handshake is a build that does not agree.
        let is_servers_fault = !matches!(call.http_status, Some(400..500));
        if request.is_handshake()
            && call_outcome.failed
            && is_servers_fault
            && !call_outcome.flags.has(Flag::ProxyError)
        {
            self.attribution.last_dissent = Some(now);
        }
        self.identity_of(call, call_outcome)
    }

    /// From what was known before this call's own reply.
    pub(super) fn identity_of(
        &self,
        call: &Call,
        call_outcome: &CallOutcome<'_>,
    ) -> (Implementation, VersionSource) {
        let (request, now) = (&call.request, self.now);
        let session = self.sessions.get(call.session);
        let kind = session.map(|session| session.kind);
        let is_same_build = call.build.is_none() || call.build == self.attribution.latest_build;
        let is_one_process = kind == Some(SessionKind::Process)
            || (self.config.side == Side::Server && is_same_build);
        let may_infer = kind == Some(SessionKind::Derived)
            && is_same_build
            && (self.config.side == Side::Client || self.attribution.is_same_process(call))
            && !request.is_modern
            && !request.is_handshake()
            && call_outcome.outcome != Outcome::TransportError;
        let evidence = [
            (
                session.and_then(|session| session.handshake.server.as_ref()),
                VersionSource::Handshake,
            ),
            (self.attribution.process(call).filter(|_| is_one_process), VersionSource::Process),
            (self.attribution.inferred(now).filter(|_| may_infer), VersionSource::Inferred),
        ];
        let best =
            evidence.into_iter().find_map(|(server, source)| Some((server?.clone(), source)));
        best.unwrap_or((Implementation::default(), VersionSource::Unknown))
    }
}

//! Turns a pending call and its ending into an `mcp_call`.

use mcpblame_record::{
    EndReason, ErrorClass, Event, Flag, Moment, Outcome, Record, SessionKind, Text, VersionSource,
    is_work,
};

use super::caller::SessionId;
use super::held::Awaited;
use super::{Call, CallId, CallTracker, Session, tasks};
use crate::digest::digest;
use crate::draft::Draft;
use crate::mask::Known;
use crate::message::Peer;
use crate::outcome::{CallOutcome, Ending, ErrorText};
use crate::reply::Reply;
use crate::request::{Implementation, capability_names, pick, read_name};
use crate::{Capture, Masked};

/// What the Python SDK answers to calls in flight when its stdin closes.
const CONNECTION_CLOSED: i64 = -32000;
/// Larger calls in flight are not searched for each error of another.
const RUNNING_REQUEST_BYTES: usize = 64 << 10;

impl CallTracker {
    pub(crate) fn end_call(&mut self, id: CallId, ending: &Ending<'_>) {
        let Some(call) = self.pending.remove(id) else { return };
        let session = call.session;
        if let Some(session) = self.sessions.get_mut(session) {
            session.pending = session.pending.saturating_sub(1);
            session.last_seen = self.now;
        }
        self.catch_panic(|tracker| tracker.finish(call, ending));
        self.end_if_drained(session);
    }

    pub(super) fn finish(&mut self, mut call: Box<Call>, ending: &Ending<'_>) {
        if call.request.method == "tasks/result" && matches!(ending, Ending::Reply(_)) {
            call.request.task.into_iter().for_each(|task| self.release_poll(task));
        }
        let for_task = self.tasks.follow(&mut call, ending);
        let ending = for_task.as_ref().unwrap_or(ending);
        let reply = if let Ending::Reply(reply) = ending { Some(reply) } else { None };
        if let Ending::Broken { status: Some(status), .. } | Ending::ProxyFault { status, .. } =
            ending
        {
            call.http_status = Some(*status);
        }
        // A parked call that got no reply ended with its stream.
        let parked = call.parked.filter(|_| matches!(ending, Ending::ServerLeft(_)));
        let ended = parked.map_or(self.now, |parked| parked.since);
        let call_outcome = self.judge(&call, ending, ended);

        let handshake_server = reply.and_then(|reply| self.learn_from(&call, reply));
        let identity = self.attribute(
            &call,
            &call_outcome,
            reply.and_then(|it| it.stamp.as_ref()),
            handshake_server,
        );
        let awaits_version = identity.1 == VersionSource::Unknown
            && call.request.is_modern
            && call.exchange.is_none()
            && call_outcome.failed
            && reply.is_some();
        let is_provisional =
            reply.is_some_and(|it| it.is_provisional) && call_outcome.flags.has(Flag::TaskResult);
        let awaited = call.request.task.filter(|_| is_provisional).map(Awaited::TaskResult);
        let awaited = awaited.or(awaits_version.then_some(Awaited::Stamp));
        let mut base = self.out.new_record(Event::Call, call.request.started);
        base.id = call.record_id.take().or(base.id);
        let mut record = self.call_record(base, &call, &call_outcome, reply, identity, ended);
        record.args_present = call.request.work.argument_names.take();
        record.arg_types = call.request.work.argument_types.take();
        let mut flags = call_outcome.flags;
        let is_other = record.protocol_version != call.request.protocol_version;
        flags.add_if(Flag::OtherRevision, call.request.is_handshake() && is_other);
        reply
            .into_iter()
            .for_each(|reply| self.outline_result(&call, reply, &mut flags, &mut record));
        self.apply_contract(&call, reply, &mut flags, &mut record);
        record.flags = flags.field();
        record.arg_values =
            self.config.records_values.then(|| self.declared_values(&call, &record)).flatten();
        self.update_session(&call, &call_outcome, reply.is_some());

        let is_captured = self.should_capture(&record, &call_outcome);
        let needs_secrets = is_captured || matches!(call_outcome.text, ErrorText::Peers(_));
        let draft = Draft {
            error: call_outcome.text,
            request: call.request.work.raw.as_deref(),
            response: reply.map(|reply| reply.raw),
            secrets: if needs_secrets { call.secrets(&self.config) } else { Vec::new() },
        };
        let exchange =
            is_captured.then(|| self.exchange_record(&draft, &record, call.request.started));
        let masked = draft
            .mask(record, call.request.trace.clone(), &self.config, || self.sent_before(&call));
        match awaited {
            Some(awaited) => self.hold(call.session, awaited, masked),
            None => self.write_call(call.session, masked),
        }
        exchange.into_iter().for_each(|exchange| self.out.write(exchange));
        if let Some(raw) = call.request.work.raw.take() {
            self.history.add_request(call.session, raw);
        }
    }

    /// What else of its session a call's error may be repeating.
    fn sent_before(&self, call: &Call) -> Known<'_> {
        let running = self.pending.newest().take(64).filter(|it| it.session == call.session);
        let running = running.filter_map(|it| it.request.work.raw.as_deref());
        let earlier = running.filter(|raw| raw.len() <= RUNNING_REQUEST_BYTES).collect();
        let mut known = Known { earlier, ..self.known_of_server() };
        self.history.add_session_to(&mut known, call.session, call.request.started);
        known
    }

    fn judge<'a>(&mut self, call: &Call, ending: &Ending<'a>, ended: Moment) -> CallOutcome<'a> {
        let session = self.sessions.get(call.session);
        let request = &call.request;
        let is_clients = call.requester == Peer::Client;
        let client_left = session.is_some_and(|it| it.client_is_leaving)
            || call.parked.is_some_and(|parked| parked.client_left);
        let is_hang_up = match ending {
            Ending::ServerLeft(_) | Ending::Broken { status: None, .. } => true,
            Ending::Reply(reply) => {
                reply.code == Some(CONNECTION_CLOSED) && call.exchange.is_none()
            }
            _ => false,
        };
        let ending = if is_hang_up && client_left { &Ending::ClientLeft } else { ending };

        let waited = ended.since(request.started);
        let timed_out =
            (call.can_time_out() && waited >= self.config.timeout_after).then_some(waited);
        let mut call_outcome = CallOutcome::from_ending(ending, call.http_status, timed_out);
        call_outcome.flags.merge(request.flags);

        let in_protocol_session = session.is_some_and(|it| it.kind == SessionKind::Protocol);
        let is_not_found =
            call.http_status == Some(404) && call_outcome.class != Some(ErrorClass::Capability);
        if call_outcome.failed && in_protocol_session && is_not_found && !request.is_handshake() {
            call_outcome.class = Some(ErrorClass::SessionLost);
        }
        if self.expected_errors.covers(call, &call_outcome, session) {
            call_outcome.excuse(Some(Flag::Negotiation));
        } else if (is_hang_up && (request.is_subscription() || !is_clients))
            || request.flags.has(Flag::TaskRepeat)
        {
            call_outcome.excuse(None);
        }
        call_outcome
    }

    /// Notes what a handshake or a probe was told. Returns the server that a handshake named.
    fn learn_from(&mut self, call: &Call, reply: &Reply<'_>) -> Option<Implementation> {
        let request = &call.request;
        let is_opening = request.is_handshake() || request.is_probe();
        let result = reply.result.filter(|_| is_opening && call.requester == Peer::Client);
        let [server, version, capabilities] =
            pick(Some(result?), ["serverInfo", "protocolVersion", "capabilities"]);
        let server = server.map(Implementation::read);
        let session = self.sessions.get_mut(call.session)?;
        session.handshake.server_capabilities = capabilities.map(capability_names);
        if request.is_probe() {
            return server;
        }
        session.handshake.protocol_version = read_name(version);
        let server = server.unwrap_or_default();
        if session.kind != SessionKind::Derived {
            session.handshake.server = Some(server.clone());
        }
        Some(server)
    }

    #[inline(always)]
    pub(super) fn call_record(
        &self,
        base: Record,
        call: &Call,
        call_outcome: &CallOutcome<'_>,
        reply: Option<&Reply<'_>>,
        (server, source): (Implementation, VersionSource),
        ended: Moment,
    ) -> Record {
        let request = &call.request;
        let session = self.sessions.get(call.session);
        let handshake = session.map(|session| &session.handshake);
        let client = request.client.as_ref().or(handshake.and_then(|it| it.client.as_ref()));
        let agreed = handshake.and_then(|it| it.protocol_version.as_ref());
        // What a handshake offers gives way to what was agreed.
        let protocol_version = match request.is_handshake() && call_outcome.outcome == Outcome::Ok {
            true => agreed,
            false => request.protocol_version.as_ref().or(agreed),
        };
        let is_work = is_work(&request.method) || call_outcome.flags.has(Flag::TaskResult);
        let is_pushed = tasks::is_push(&request.method) && call_outcome.flags.has(Flag::TaskResult);
        Record {
            session_id: session.map(|session| session.id.clone()),
            run_id: call.caller.run_id.clone(),
            tenant: call.caller.tenant.clone(),
            version_source: server
                .version
                .as_ref()
                .map_or(VersionSource::Unknown, |_| source)
                .field(),
            server_name: server.name,
            server_version: server.version,
            build: self.build.clone().or_else(|| call.build.clone()),
            dependencies_hash: self.dependencies_hash.clone(),
            client_name: client.and_then(|client| client.name.clone()),
            client_version: client.and_then(|client| client.version.clone()),
            protocol_version: protocol_version.cloned(),
            transport: session.and_then(|session| session.transport.field()),
            method: Some(request.method.clone()),
            tool: request.work.tool.clone(),
            request_id: (!is_pushed).then(|| request.id.text.clone()),
            requester: Some(Text::new_static(call.requester.word())),
            outcome: call_outcome.outcome.field(),
            failed: Some(call_outcome.failed),
            counted: Some(call_outcome.failed || (is_work && call_outcome.outcome == Outcome::Ok)),
            error_code: call_outcome.code,
            error_class: call_outcome.class.and_then(ErrorClass::field),
            duration_ms: Some(ended.millis_since(request.started)),
            http_status: call.http_status.map(i64::from),
            request_bytes: (!is_pushed).then_some(request.size as i64),
            response_bytes: reply.map(|reply| reply.size as i64),
            trace_id: request.trace.as_ref().map(|trace| trace.id()),
            ..base
        }
    }

    fn update_session(&mut self, call: &Call, call_outcome: &CallOutcome<'_>, was_answered: bool) {
        if let Some(class) = call_outcome
            .class
            .filter(|class| call_outcome.failed && !self.classes_seen.contains(class))
        {
            self.classes_seen.push(class);
            self.first_of_class = Some(class);
        }
        let Some(session) = self.sessions.get_mut(call.session) else { return };
        if call_outcome.failed || call_outcome.outcome == Outcome::Ok {
            session.note_result(call, call_outcome.failed);
        }
        session.has_standing_probe &= !(call.request.is_probe() && call_outcome.code.is_some());
        if !was_answered {
            session.give_up_on(&call.request.id);
        }
        // A task goes on after the reply that hands it out, and so does its progress.
        if was_answered && call_outcome.outcome != Outcome::Continued {
            call.request.progress_token.into_iter().for_each(|token| session.spend_token(token));
        }
        if is_lost(session, call, call_outcome) {
            session.ending.get_or_insert(EndReason::Lost);
            self.sessions.unlink(call.session, EndReason::Lost);
        }
    }

    fn should_capture(&mut self, record: &Record, call_outcome: &CallOutcome<'_>) -> bool {
        match self.config.capture {
            Capture::None => false,
            Capture::All => true,
            Capture::Errors
                if call_outcome.failed || call_outcome.flags.has(Flag::SuspectedError) =>
            {
                true
            }
            Capture::Errors => {
                let kind =
                    digest((&record.method, &record.tool, &record.build, &record.server_version));
                record.is_counted() && self.captured_successes.put(kind, ()).is_none()
            }
        }
    }

    fn exchange_record(&mut self, draft: &Draft<'_>, call: &Record, started: Moment) -> Masked {
        let [request, response] = draft.payloads(&self.config);
        Masked::new(Record {
            session_id: call.session_id.clone(),
            call_id: call.id.clone(),
            request,
            response,
            ..self.out.new_record(Event::Exchange, started)
        })
    }

    #[inline(always)]
    pub(super) fn write_call(&mut self, session: SessionId, call: Masked) {
        if let Some(live) = self.sessions.get_mut(session) {
            live.summary.add_call(&call);
            // After a refused probe, the handshake is still to come.
            if !live.is_announced && !call.has_flag(Flag::Negotiation) {
                self.catch_panic(|tracker| tracker.announce(session));
            }
        }
        self.out.write(call);
        self.unrecorded = self.unrecorded.saturating_sub(1);
    }
}

fn is_lost(session: &Session, call: &Call, call_outcome: &CallOutcome<'_>) -> bool {
    session.transport == mcpblame_record::Transport::Http
        && session.kind == SessionKind::Protocol
        && call_outcome.class == Some(ErrorClass::SessionLost)
        && call.http_status.is_some_and(|status| status >= 400)
}

//! A stdio child: its three streams, and how it ended.

use mcpblame_record::display::signal_name;
use mcpblame_record::{EndReason, ErrorClass, Flag, GapReason, NoticeKind, Record};

use crate::framing::{Frame, LineFramer};
use crate::memory::MEMORY;
use crate::outcome::Ending;
use crate::stderr::StderrTail;
use crate::tracker::{Call, CallTracker, Caller, Carrier, SessionId, SessionKey};
use crate::{ChildExit, Peer, message};

/// The statuses of SIGHUP, SIGINT and SIGTERM, which someone sends on purpose. Some clients signal
/// the whole process tree from its leaves up, so the server may go before we hear of it.
const STOPPED: [i32; 3] = [129, 130, 143];

pub(crate) struct StdioSession {
    session: SessionId,
    caller: Caller,
    from_client: LineFramer,
    from_server: LineFramer,
    stderr: StderrTail,
    /// The client closed stdin or stdout, or sent a signal.
    client_left: bool,
    was_told_to_stop: bool,
    has_spoken: bool,
}

impl StdioSession {
    pub(crate) fn new(tracker: &mut CallTracker) -> Self {
        let config = &tracker.config;
        let caller =
            Caller { run_id: config.run_id.clone(), tenant: config.tenant.clone(), agent: 0 };
        Self {
            session: tracker.session(SessionKey::Process, &caller, tracker.now),
            caller,
            from_client: LineFramer::default(),
            from_server: LineFramer::default(),
            stderr: StderrTail::default(),
            client_left: false,
            was_told_to_stop: false,
            has_spoken: false,
        }
    }

    pub(crate) fn bytes(&mut self, tracker: &mut CallTracker, from: Peer, bytes: &[u8]) {
        if from == Peer::Server {
            self.has_spoken = true;
            tracker.identify(self.session, None);
        }
        let framer =
            if from == Peer::Client { &mut self.from_client } else { &mut self.from_server };
        let limit = tracker.config.limits.message_bytes.min(MEMORY.room_for_message(framer.held()));
        framer.push(bytes, limit, |line| {
            read_line(tracker, (self.session, &self.caller), from, line, true);
        });
    }

    pub(crate) fn stderr(&mut self, bytes: &[u8]) {
        self.stderr.push(bytes);
    }

    pub(crate) fn closed(&mut self, tracker: &mut CallTracker, from: Peer) {
        let framer =
            if from == Peer::Client { &mut self.from_client } else { &mut self.from_server };
        framer.finish(|line| read_line(tracker, (self.session, &self.caller), from, line, false));
        if from == Peer::Client {
            self.note_client_left(tracker);
        }
    }

    pub(crate) fn stop_asked(&mut self, tracker: &mut CallTracker) {
        self.was_told_to_stop = true;
        self.note_client_left(tracker);
    }

    fn note_client_left(&mut self, tracker: &mut CallTracker) {
        self.client_left = true;
        if let Some(session) = tracker.sessions.get_mut(self.session) {
            session.client_is_leaving = true;
        }
    }

    pub(crate) fn lost(&mut self, tracker: &mut CallTracker, from: Peer) {
        let framer =
            if from == Peer::Client { &mut self.from_client } else { &mut self.from_server };
        tracker.out.lose(GapReason::QueueFull, framer.lose(), 0);
        tracker.give_up_replies_from(self.session, from);
    }

    pub(crate) fn exited(mut self, tracker: &mut CallTracker, exit: ChildExit) {
        tracker.identify(self.session, Some(&self.stderr.text()));
        self.closed(tracker, Peer::Server);
        let (status, how) = match exit {
            ChildExit::Code(code) => (code, format!("the server exited with status {code}")),
            ChildExit::Signal(signal) => {
                (128 + signal, format!("the server was ended by signal {signal}"))
            }
        };
        // A launcher passes its child's signal on as a status.
        let signal = signal_name(status.into()).map(|name| format!(" ({name})"));
        let how = how + &signal.unwrap_or_default();
        let left_calls_open =
            !self.client_left && !tracker.pending.in_session(self.session).is_empty();
        let ended_badly = (status != 0 && !self.was_told_to_stop && !STOPPED.contains(&status))
            || left_calls_open;
        if !ended_badly {
            let reason =
                if self.client_left { EndReason::ClientClosed } else { EndReason::ServerExited };
            return tracker.end_session(self.session, reason, &Ending::ClientLeft);
        }
        // Some servers fail on their way out, when no call can suffer from it any more.
        let is_done = self.client_left
            && self.has_spoken
            && tracker.pending.in_session(self.session).is_empty();
        self.fail(
            tracker,
            if is_done { EndReason::ClientClosed } else { EndReason::ServerExited },
            status,
            &how,
        );
    }

    pub(crate) fn spawn_failed(self, tracker: &mut CallTracker, status: i32, cause: &str) {
        self.fail(tracker, EndReason::SpawnFailed, status, cause);
    }

    fn fail(mut self, tracker: &mut CallTracker, reason: EndReason, status: i32, cause: &str) {
        let keep_text = tracker.config.keep_text;
        let tail = keep_text.then(|| self.stderr.masked(&tracker.known())).flatten();
        if let Some(session) = tracker.sessions.get_mut(self.session) {
            // A crash is the server's doing, even if the client had finished sending.
            session.client_is_leaving = false;
            session.summary.add_failure(&Record {
                ts: Some(tracker.now.wall),
                error_class: ErrorClass::Transport.field(),
                error_message: keep_text.then(|| cause.into()),
                ..Record::default()
            });
        }
        tracker.end_session_with(self.session, reason, &Ending::ServerLeft(cause), |row| {
            row.exit_code = Some(status.into());
            row.stderr_tail = tail.map(Into::into);
        });
    }
}

fn read_line(
    tracker: &mut CallTracker,
    (session, caller): (SessionId, &Caller),
    from: Peer,
    line: Frame<'_>,
    is_terminated: bool,
) {
    let line = Frame { bytes: line.bytes.strip_suffix(b"\r").unwrap_or(line.bytes), ..line };
    let mut has_messages = false;
    let only_messages = message::read(line, |message| {
        has_messages = true;
        if from == Peer::Server {
            tracker.is_mid_message = message.flags.has(Flag::Truncated);
        }
        tracker.catch_panic(|tracker| match tracker.read_request(&message, tracker.now) {
            Some(request) => drop(tracker.open(Call::new(session, from, request, caller.clone()))),
            // Its sender died while writing it, and the other side got no reply.
            None if !is_terminated && message.flags.has(Flag::Truncated) => {}
            None => tracker.receive(Some(session), from, &message, &Carrier::default()),
        });
    });
    match from {
        _ if only_messages => {}
        Peer::Server => {
            tracker.stdout_noise(Some(session), line);
            if let Some(reply) = message::reply_within(line.bytes).filter(|_| !has_messages) {
                tracker.receive(Some(session), from, &reply, &Carrier::default());
            }
        }
        // What a client sends is the user's data, so it is not quoted.
        Peer::Client => tracker.notice(NoticeKind::ClientNoise, Some(session), |_| {
            format!("a line of {} bytes that is not JSON-RPC", line.size)
        }),
    }
}

//! Does what is due when time has passed, and at shutdown.

use std::time::Duration;

use mcpblame_record::{EndReason, NoticeKind, SessionKind, Side};

use super::caller::SessionId;
use super::{CallTracker, Parked};
use crate::outcome::Ending;

/// How long a call waits for its client to resume the stream.
const RESUME_WAIT: Duration = Duration::from_secs(5 * 60);

impl CallTracker {
    pub(crate) fn park(&mut self, call: super::CallId, last_event: u64, client_left: bool) {
        let until = self.now.steady + RESUME_WAIT;
        self.pending.park(call, Parked { since: self.now, until, last_event, client_left });
    }

    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [
            self.sessions.next_deadline().map(|(at, _)| at),
            self.pending.next_parked().map(|(at, _)| at),
            self.next_overdue().map(|(at, _)| at),
            self.next_release(),
            self.out.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub(crate) fn tick(&mut self) {
        let now = self.now;
        self.release_overdue();
        while let Some((_, call)) = self.next_overdue().filter(|(at, _)| *at <= now.steady) {
            self.write_pending(call);
        }
        while let Some((_, call)) = self.pending.next_parked().filter(|(at, _)| *at <= now.steady) {
            self.expire_parked(call);
        }
        while let Some((_, id)) = self.sessions.next_deadline().filter(|(at, _)| *at <= now.steady)
        {
            self.review_session(id);
        }
        self.out.summarize_repeats(now, false);
    }

    fn expire_parked(&mut self, id: super::CallId) {
        let Some((call, parked)) = self.pending.get(id).and_then(|it| Some((it, it.parked?)))
        else {
            return;
        };
        let is_being_resumed = self.sessions.get(call.session).is_some_and(|session| {
            let resumed = session.resumed_at.filter(|at| at.steady >= parked.since.steady);
            resumed.is_some_and(|at| session.streams > 0 || self.now.since(at) < RESUME_WAIT)
        });
        if is_being_resumed {
            self.pending.park(id, Parked { until: self.now.steady + RESUME_WAIT, ..parked });
        } else {
            self.end_call(
                id,
                &Ending::ServerLeft("the stream ended before the reply, and was not resumed"),
            );
        }
    }

    fn review_session(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get(id) else { return };
        let (age, quiet) = (self.now.since(session.started), self.now.since(session.last_seen));
        let can_expire = session.kind != SessionKind::Process && !session.is_busy();
        let is_old = session.kind == SessionKind::Derived && age >= self.config.session_max_age;
        if can_expire && quiet >= self.config.session_idle {
            return self.end_session(id, EndReason::Idle, &Ending::Shutdown);
        }
        if is_old {
            self.retire_session(id, EndReason::MaxAge, None);
        }
        if age >= self.config.timeout_after {
            self.announce(id);
        }
        self.sessions.schedule(id, self.now);
    }

    pub(crate) fn shut_down(&mut self) {
        for id in self.sessions.ids() {
            self.end_session(id, EndReason::Shutdown, &Ending::Shutdown);
        }
        while let Some(call) = self.pending.oldest() {
            self.end_call(call, &Ending::Shutdown);
        }
        if self.config.side == Side::Server {
            self.notice(NoticeKind::Stopped, None, |_| "the proxy was stopped".into());
        }
        self.out.summarize_repeats(self.now, true);
    }
}

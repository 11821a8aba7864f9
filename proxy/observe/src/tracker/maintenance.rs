//! Opens and ends sessions, and does what is due when time has passed.

use std::time::Duration;

use mcpblame_record::{EndReason, Event, Flag, GapReason, Moment, Record, SessionKind};

use super::{CallTracker, Caller, Parked, SessionId, SessionKey};
use crate::Masked;
use crate::outcome::Ending;

/// How long a call waits for its client to resume the stream.
pub(crate) const RESUME_WAIT: Duration = Duration::from_secs(5 * 60);

impl CallTracker {
    /// The session with this key, opened if need be.
    pub(crate) fn session(
        &mut self,
        key: SessionKey,
        caller: &Caller,
        started: Moment,
    ) -> SessionId {
        if let Some(id) = self.sessions.find(key) {
            return id;
        }
        if self.sessions.is_full() {
            self.evict_session();
        }
        let start = Record {
            run_id: caller.run_id.clone(),
            tenant: caller.tenant.clone(),
            build: self.build.clone(),
            ..self.out.new_record(Event::SessionStart, started)
        };
        self.sessions.insert(key, start, started)
    }

    /// Ends the one that has been quiet longest.
    fn evict_session(&mut self) {
        while let Some((_, id)) = self.sessions.next_deadline() {
            if !self.sessions.schedule(id, self.now) {
                return self.end_session(
                    id,
                    EndReason::Evicted,
                    &Ending::Unobserved(Flag::Evicted),
                );
            }
        }
    }

    pub(super) fn announce(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get_mut(id).filter(|it| !it.is_announced) else { return };
        session.is_announced = true;
        session.describe();
        self.out.write(Masked::new(session.summary.start()));
        self.sessions.schedule(id, self.now);
    }

    /// Ends it once its open POSTs have. Calls that wait on no POST get `ending` now.
    pub(crate) fn retire_session(
        &mut self,
        id: SessionId,
        reason: EndReason,
        ending: Option<&Ending<'_>>,
    ) {
        self.sessions.unlink(id, reason);
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.ending.get_or_insert(reason);
        for call in ending.map(|_| self.pending.in_session(id)).unwrap_or_default() {
            let is_loose =
                self.pending.get(call).is_some_and(|it| it.is_detached || it.exchange.is_none());
            if let Some(ending) = ending.filter(|_| is_loose) {
                self.end_call(call, ending);
            }
        }
        self.end_if_drained(id);
    }

    pub(super) fn end_if_drained(&mut self, id: SessionId) {
        if let Some(reason) =
            self.sessions.get(id).filter(|it| it.pending == 0).and_then(|it| it.ending)
        {
            self.end_session(id, reason, &Ending::Shutdown);
        }
    }

    pub(crate) fn end_session(&mut self, id: SessionId, reason: EndReason, ending: &Ending<'_>) {
        self.end_session_with(id, reason, ending, |_| {});
    }

    /// Its pending calls end as `ending` says. `amend` adds to its row.
    pub(crate) fn end_session_with(
        &mut self,
        id: SessionId,
        reason: EndReason,
        ending: &Ending<'_>,
        amend: impl FnOnce(&mut Record),
    ) {
        self.sessions.unlink(id, reason);
        let reason = self.sessions.get_mut(id).and_then(|it| it.ending.take()).unwrap_or(reason);
        for call in self.pending.in_session(id) {
            self.end_call(call, ending);
        }
        self.release_held_calls(id);
        self.announce(id);
        let Some(mut session) = self.sessions.remove(id).filter(|it| !it.is_ghost) else { return };
        // An idle session ended when it fell silent, not when we noticed.
        let end = if reason == EndReason::Idle { session.last_seen } else { self.now };
        session.describe();
        let mut row = session.summary.finish(reason, Some(end.wall));
        row.duration_ms = Some(end.millis_since(session.started));
        amend(&mut row);
        self.out.write(Masked::new(row));
    }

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
        self.out.summarize_repeats(self.now, true);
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

//! Opens, announces and ends sessions.

use mcpblame_record::{EndReason, Event, Flag, Moment, Record};

use super::caller::{Caller, SessionId};
use super::{CallTracker, SessionKey};
use crate::Masked;
use crate::outcome::Ending;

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
            launched: self.config.launched.clone(),
            pinned_to: self.config.pinned_to.clone(),
            folder_hash: self.config.folder_hash.clone(),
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
}

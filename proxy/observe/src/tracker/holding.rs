//! Holds records back, and lets them go once they are corrected or overdue.

use std::time::Duration;

use mcpblame_record::{Flag, Outcome, Record, VersionSource};

use super::CallTracker;
use super::caller::SessionId;
use super::held::{Awaited, Held};
use crate::Masked;
use crate::request::Implementation;

impl CallTracker {
    pub(super) fn hold(&mut self, session: SessionId, awaited: Awaited, call: Masked) {
        self.held.push(Held { session, awaited, until: self.now.steady + awaited.time(), call });
    }

    pub(super) fn next_release(&self) -> Option<Duration> {
        self.held.iter().map(|it| it.until).min()
    }

    /// Returns whether there was any.
    fn release(&mut self, is_due: impl Fn(&Held) -> bool, amend: impl Fn(&mut Record)) -> bool {
        let due: Vec<_> = self.held.extract_if(.., |it| is_due(it)).collect();
        let has_any = !due.is_empty();
        for Held { session, mut call, .. } in due {
            amend(&mut call.0);
            self.write_call(session, call);
        }
        has_any
    }

    pub(super) fn release_overdue(&mut self) {
        let now = self.now.steady;
        self.release(|it| it.until <= now, |_| {});
    }

    pub(super) fn release_held_calls(&mut self, session: SessionId) {
        self.release(|it| it.session == session, |_| {});
    }

    pub(super) fn release_with_stamp(&mut self, server: &Implementation) {
        let stamp = |call: &mut Record| {
            if server.version.is_some() {
                call.server_name.clone_from(&server.name);
                call.server_version.clone_from(&server.version);
                call.version_source = VersionSource::Process.field();
            }
        };
        self.release(|it| it.awaited == Awaited::Stamp, stamp);
    }

    /// The task's result has come, so the poll before it was only a poll.
    pub(super) fn release_poll(&mut self, task: u64) {
        let as_poll = |call: &mut Record| {
            (call.outcome, call.failed, call.counted) =
                (Outcome::Ok.field(), Some(false), Some(false));
            (call.tool, call.args_present, call.arg_types, call.arg_values) = Default::default();
            (call.error_class, call.fault, call.error_message, call.violations) =
                Default::default();
            call.flags.iter_mut().for_each(|all| all.retain(|it| it != Flag::TaskResult.word()));
            call.flags.take_if(|all| all.is_empty());
        };
        if self.release(|it| it.awaited == Awaited::TaskResult(task), as_poll) {
            self.tasks.reopen(task);
        }
    }
}

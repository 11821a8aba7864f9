//! Writes an `mcp_pending` for a request that has waited long, since its `mcp_call` may never come.

use std::time::Duration;

use mcpblame_record::{Event, Record};

use super::{CallId, CallTracker};
use crate::Masked;
use crate::outcome::{CallOutcome, Ending};

const PENDING_AFTER: Duration = Duration::from_secs(10);

impl CallTracker {
    /// Calls are numbered as they begin, so the next one that has not been looked at is due first.
    pub(super) fn next_overdue(&self) -> Option<(Duration, CallId)> {
        let (id, call) = self.pending.first_after(self.last_overdue)?;
        Some((call.request.started.steady + PENDING_AFTER.min(self.config.timeout_after), id))
    }

    pub(super) fn write_pending(&mut self, id: CallId) {
        self.last_overdue = id;
        let Some(call) = self.pending.get(id).filter(|it| it.can_time_out()) else { return };
        let (session, base) =
            (call.session, self.out.new_record(Event::Call, call.request.started));
        let waiting = CallOutcome::from_ending(&Ending::Cancelled, None, None);
        let identity = self.identity_of(call, &waiting);
        let so_far = self.call_record(base, call, &waiting, None, identity, self.now);
        let record = Record {
            event: Event::Pending.field(),
            id: so_far.id.as_ref().map(|id| format!("{id}-pending").into()),
            call_id: so_far.id.clone(),
            contract_hash: self.hash_for(call, &so_far),
            args_present: call.request.work.argument_names.clone(),
            arg_types: call.request.work.argument_types.clone(),
            outcome: None,
            failed: None,
            counted: None,
            http_status: None,
            ..so_far
        };
        if let Some(call) = self.pending.get_mut(id) {
            call.record_id.clone_from(&record.call_id);
        }
        self.announce(session);
        self.out.write(Masked::new(record));
    }
}

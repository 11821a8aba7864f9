//! What only all the days together can say of a session, and so no day's summary has settled.

use foldhash::HashSet;
use mcpblame_record::Text;

use super::Starts;
use crate::dataset::{Dataset, DropKind, Row, Session};
use crate::summary::CallOutcome;

pub(super) struct Hindsight<'a> {
    data: &'a Dataset,
    working_clients: HashSet<Option<&'a Option<Text>>>,
    refused_lists: HashSet<u32>,
    is_shared: bool,
}

impl<'a> Hindsight<'a> {
    pub(super) fn new(data: &'a Dataset, starts: &Starts) -> Self {
        let working =
            data.sessions.iter().zip(data.have_worked()).filter(|(_, has_worked)| *has_worked);
        let sources: HashSet<_> = working.map(|(session, _)| source_of(session)).collect();
        Self {
            data,
            working_clients: sources.into_iter().map(|source| client_of(data, source)).collect(),
            refused_lists: starts.refusals.keys().map(Session::list_key).collect(),
            is_shared: data.is_shared(),
        }
    }

    #[inline]
    pub(super) fn outcome(&self, row: &Row, so_far: CallOutcome) -> CallOutcome {
        let session = || &self.data.sessions[row.session as usize];
        let may_be_refused = row.is_summarised && !self.refused_lists.is_empty();
        if may_be_refused && self.refused_lists.contains(&session().unused_list) {
            return if row.is_session() { CallOutcome::FailedStart } else { CallOutcome::Neutral };
        }
        // A monitor never makes a call, and leaves when it has seen enough.
        let is_monitor =
            || !self.working_clients.contains(&client_of(self.data, source_of(session())));
        match so_far {
            CallOutcome::Dropped(kind) if !kind.has_reason() && is_monitor() => CallOutcome::Good,
            // `drops` exempts a shared server, but one quiet day may not have shown that it is one.
            CallOutcome::Dropped(DropKind::Reconnects | DropKind::Reconnected)
                if self.is_shared =>
            {
                CallOutcome::Good
            }
            _ => so_far,
        }
    }
}

fn source_of(session: &Session) -> Option<u32> {
    Some(session.row?.source)
}

fn client_of(data: &Dataset, source: Option<u32>) -> Option<&Option<Text>> {
    Some(&data.sources[source?].client_name)
}

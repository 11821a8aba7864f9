//! Says which build answered a call, and how that is known.
//!
//! JSON-RPC errors carry no identity. Behind a balancer, giving one the last version seen would
//! blame the healthy build, so without real evidence a call has no version.

use std::collections::VecDeque;
use std::time::Duration;

use mcpblame_record::{Moment, Text};

use super::Call;
use crate::head::Head;
use crate::request::Implementation;

/// Stateless legacy calls take their version from handshakes this recent, if all of them agree.
const AGREEMENT_WINDOW: Duration = Duration::from_secs(10 * 60);

/// No server starts again within this time.
pub(super) const LISTENER_TIME: Duration = Duration::from_millis(20);
const MAX_ORIGINS: usize = 256;

/// Two replies with the same origin came from the same process. A replica can be replaced between
/// two calls, and no call need fail for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Listener(u64),
    Connection(u64),
}

#[derive(Default)]
pub(crate) struct Attribution {
    latest: Option<(Implementation, Moment)>,
    /// What the build header said then.
    pub(super) latest_build: Option<Text>,
    pub(super) last_handshake: Option<Moment>,
    /// When something other than `latest` last answered.
    pub(super) last_dissent: Option<Moment>,
    /// The upstream has been unreachable since `latest`, and may have come back as another build.
    may_have_restarted: bool,
    /// Where `latest` has answered from, the newest first.
    origins: VecDeque<Origin>,
    pub(super) listener: Option<(Option<u64>, Moment)>,
}

impl Attribution {
    pub(super) fn see(&mut self, server: &Implementation, origin: Option<Origin>, now: Moment) {
        self.may_have_restarted = false;
        match &mut self.latest {
            Some((latest, at)) if latest == server => *at = now,
            other => {
                let replaced = other.replace((server.clone(), now)).map(|(_, at)| at);
                self.last_dissent =
                    replaced.into_iter().chain(self.last_dissent).max_by_key(|at| at.steady);
                self.origins.clear();
            }
        }
        if let Some(origin) = origin.filter(|it| !self.origins.contains(it)) {
            self.origins.truncate(MAX_ORIGINS - 1);
            self.origins.push_front(origin);
        }
    }

    pub(crate) fn lose_contact(&mut self) {
        self.may_have_restarted = true;
    }

    pub(super) fn origin(&self, call: &Call) -> Option<Origin> {
        let connection = || Head(call.response_head.as_ref()?).connection().map(Origin::Connection);
        self.listener?.0.map(Origin::Listener).or_else(connection)
    }

    pub(super) fn is_same_process(&self, call: &Call) -> bool {
        !self.may_have_restarted && self.origin(call).is_none_or(|it| self.origins.contains(&it))
    }

    pub(super) fn process(&self, call: &Call) -> Option<&Implementation> {
        self.latest.as_ref().filter(|_| self.is_same_process(call)).map(|(server, _)| server)
    }

    pub(super) fn inferred(&self, now: Moment) -> Option<&Implementation> {
        let is_recent = |at: Option<Moment>| at.is_some_and(|at| now.since(at) < AGREEMENT_WINDOW);
        let all_agree = is_recent(self.last_handshake) && !is_recent(self.last_dissent);
        self.latest.as_ref().filter(|_| all_agree).map(|(server, _)| server)
    }
}

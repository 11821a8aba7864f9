//! How a call or a session's start went, as the judge sees it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum CallOutcome {
    Good,
    /// With the number of its signature.
    Error(u32),
    Hang,
    /// A session that never became usable.
    FailedStart,
    /// The same, where the client left before any client's time limit.
    AbandonedStart,
    /// A session that ended wrongly, or so it seems.
    Dropped(DropKind),
    /// It shows nothing either way, as when a client cancels at once, or the fault was the proxy's.
    Neutral,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum DropKind {
    LateProgress,
    RefusedRevision,
    /// The client's own log says so.
    Logged,
    AfterHandshake,
    /// One of many in a row that made no call.
    IdleReconnect,
    /// The first of several sessions that each began as the last ended, and one of the others.
    Reconnects,
    Reconnected,
    /// It finished the work of one that was dropped, so that it went well shows nothing.
    Aftermath,
}

impl DropKind {
    /// Without a reason, it may only be how that client works.
    pub(crate) fn has_reason(self) -> bool {
        matches!(self, Self::LateProgress | Self::RefusedRevision)
    }

    pub(crate) fn clause(self) -> &'static str {
        match self {
            Self::LateProgress => {
                "the client drops the connection when progress comes after the reply"
            }
            Self::RefusedRevision => {
                "the client leaves when the handshake names another protocol revision than it offered"
            }
            Self::Logged => "the client's log says that the connection was dropped",
            Self::AfterHandshake => "the client leaves after the handshake",
            Self::IdleReconnect | Self::Reconnects | Self::Reconnected | Self::Aftermath => {
                "the client reconnects again and again"
            }
        }
    }
}

impl CallOutcome {
    pub(crate) fn signature(self) -> Option<u32> {
        if let Self::Error(number) = self { Some(number) } else { None }
    }

    pub(crate) fn is_bad(self) -> bool {
        match self {
            Self::Dropped(kind) => kind.has_reason(),
            other => !matches!(other, Self::Good | Self::Neutral),
        }
    }
}

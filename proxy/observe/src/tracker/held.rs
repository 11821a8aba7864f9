//! Records that wait a moment, because a reply that is about to come may correct them.

use std::time::Duration;

use super::caller::SessionId;
use crate::Masked;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    /// A stdio process is still to say what it is.
    Stamp,
    /// A poll has shown that this task failed, and `tasks/result` says how.
    TaskResult(u64),
}

impl Awaited {
    pub(super) fn time(self) -> Duration {
        match self {
            // Short enough that the record is still on disk within 100 ms.
            Self::Stamp => Duration::from_millis(50),
            Self::TaskResult(_) => Duration::from_secs(5),
        }
    }
}

pub(super) struct Held {
    pub(super) session: SessionId,
    pub(super) awaited: Awaited,
    pub(super) until: Duration,
    pub(super) call: Masked,
}

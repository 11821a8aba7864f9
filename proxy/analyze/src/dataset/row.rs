//! One call, or one session that stands in for its calls.

use serde::{Deserialize, Serialize};

use super::place::Place;
use super::time::CompactTime;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Role {
    /// A counted call of a tool, a prompt or a resource.
    Work,
    /// Another request, counted because it failed.
    Housekeeping,
    /// It stands for a session that has no counted call, or that failed outside any.
    Session,
    /// In no rate. It still shows which build was answering.
    Uncounted,
    /// In no rate. `diagnose` adds it for a session's start, which may have gone badly.
    Start,
    /// In no rate, and not among the rows. It stands for one client's traffic in a stretch of time. It has
    /// `failed` if that was far below the usual, and its `response_bytes` are the calls a minute.
    Interval,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) time: CompactTime,
    pub(crate) session: u32,
    pub(crate) source: u32,
    pub(crate) tenant: u32,
    pub(crate) request: u32,
    pub(crate) ending: u32,
    /// These three are NaN where they are not known.
    pub(crate) duration_ms: f32,
    pub(crate) request_bytes: f32,
    pub(crate) response_bytes: f32,
    /// Of its result: zero if it has none or that is not known, and at most 65,535.
    pub(crate) items: u16,
    pub(crate) place: Place,
    pub(crate) role: Role,
    pub(crate) failed: bool,
    /// It is from before the period, and only shows what is usual.
    pub(crate) is_baseline: bool,
    /// A day's summary has counted it already. It is here as part of that day's sample.
    pub(crate) is_summarised: bool,
}

impl Row {
    pub(crate) fn is_counted_call(&self) -> bool {
        matches!(self.role, Role::Work | Role::Housekeeping)
    }

    /// Zero where it is not known, and at most some decades, so that it can be added to a time.
    pub(crate) fn duration_micros(&self) -> i64 {
        (f64::from(self.duration_ms).clamp(0.0, 1e12) * 1e3) as i64
    }

    pub(crate) fn is_counted(&self) -> bool {
        !matches!(self.role, Role::Uncounted | Role::Start | Role::Interval)
    }

    pub(crate) fn is_session(&self) -> bool {
        matches!(self.role, Role::Session | Role::Start)
    }

    pub(crate) fn is_in_totals(&self) -> bool {
        !self.is_baseline && self.role != Role::Start
    }
}

/// What only `report` needs of a row.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(crate) struct Detail {
    /// Its number in the dataset's `keys`.
    pub(crate) keys: u32,
    /// Exact, or NaN.
    pub(crate) duration_ms: f64,
}

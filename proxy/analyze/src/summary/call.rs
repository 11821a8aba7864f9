//! One call, as the judge sees it.

use crate::dataset::{CallOutcome, Row};

/// A call, or a session's start.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) row: Row,
    /// Among the server's rows, which are in the order of time.
    pub(crate) index: u32,
    pub(crate) tool: u32,
    /// A hash that is shared by the calls that stand or fall together: mostly those of one session.
    pub(crate) unit: u32,
    pub(crate) outcome: CallOutcome,
    /// It is in the sample only because its session had a rare error, so it would inflate a sum of errors.
    pub(crate) is_drawn_for_error: bool,
    /// How many calls it stands for. It is zero for a row that a day's summary has counted already.
    pub(crate) count: u32,
    /// Tells sessions apart. The row of a counted call names only a session that is like its own.
    pub(crate) session: u32,
}

impl Call {
    /// It has a row of its own, and is not made from the counts of a day's summary.
    pub(crate) fn is_row(&self) -> bool {
        !self.row.is_summarised || self.count == 0
    }

    pub(crate) fn is_good(&self) -> bool {
        self.outcome == CallOutcome::Good
    }
}

//! What the model knows of one server: exact counts of alike calls, and a sample of whole sessions.
//!
//! Its size does not grow with the number of calls. The summaries of different sessions merge, in any
//! order, into the summary of them all.

mod cells;
mod dictionary;
pub(crate) mod sample;
mod tool_lists;
pub(crate) mod typical;

use std::sync::Arc;

use crate::dataset::{Row, Span};
pub(crate) use cells::Cell;
pub(crate) use dictionary::{Dictionary, Signature, TEXT};
pub use tool_lists::ContractChange;
pub(crate) use tool_lists::{MAX_PAIRS, Pair, ToolLists, accounts_for};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
}

impl Call {
    pub(crate) fn is_good(&self) -> bool {
        self.outcome == CallOutcome::Good
    }
}

pub(crate) struct Summary<'a> {
    pub(crate) names: Arc<Dictionary<'a>>,
    /// All three are in the order of time.
    pub(crate) cells: Vec<Cell<'a>>,
    pub(crate) sample: Vec<Call>,
    /// The traffic of each client. They are made from all the rows together, so a part has none.
    pub(crate) intervals: Vec<Call>,
}

impl<'a> Summary<'a> {
    /// `calls` are in the order of time.
    pub(crate) fn of(
        names: &Arc<Dictionary<'a>>,
        calls: impl ExactSizeIterator<Item = Call> + Clone,
    ) -> Self {
        let cells = Cell::all_of(names, calls.clone());
        Self {
            cells,
            sample: sample::draw(names, calls),
            intervals: Vec::new(),
            names: names.clone(),
        }
    }

    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.sample.extend(other.sample);
        self.sample.sort_by_key(|call| call.index);
        let sample = sample::draw(&self.names, self.sample.into_iter());
        Self { cells: Cell::merged(self.cells, other.cells), sample, ..self }
    }

    pub(crate) fn all_cells(&self) -> impl Iterator<Item = Cell<'a>> + Clone {
        self.cells.iter().copied()
    }

    /// Those of the period, without the errors that are expected.
    pub(crate) fn period_cells(&self) -> impl Iterator<Item = Cell<'a>> + Clone {
        self.all_cells()
            .filter(|cell| cell.row.is_in_totals() && !self.names.is_expected(cell.outcome))
    }

    /// When each source was heard from.
    pub(crate) fn sightings(&self) -> Vec<Span> {
        let mut sightings = vec![Span::default(); self.names.sources.len()];
        for cell in &self.cells {
            let known = &mut sightings[cell.row.source as usize];
            *known = Span::covering([*known, cell.seen]);
        }
        sightings
    }
}

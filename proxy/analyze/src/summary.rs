//! What the judge knows of one server: exact counts of alike calls, and a sample of whole sessions.
//!
//! Its size does not grow with the number of calls. The summaries of different sessions merge, in any
//! order, into the summary of them all.

mod call;
mod cells;
mod dictionary;
pub(crate) mod sample;
mod tool_lists;
pub(crate) mod typical;

use std::sync::Arc;

use crate::dataset::Span;
pub(crate) use crate::dataset::{CallOutcome, DropKind};
pub(crate) use call::Call;
pub(crate) use cells::{Cell, Cells};
pub(crate) use dictionary::{Dictionary, Signature, TEXT};
pub use tool_lists::ContractChange;
pub(crate) use tool_lists::{MAX_PAIRS, Pair, ToolLists, accounts_for};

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

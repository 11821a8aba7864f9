//! Exact counts of calls that differ only in their time, session, tenant and measurements.

use foldhash::HashMap;
use mcpblame_record::Flag;

use super::call::Call;
use super::{CallOutcome, Dictionary};
use crate::dataset::{Ending, Request, Role, Row, Source, Span};

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) source: &'a Source,
    pub(crate) request: &'a Request,
    pub(crate) ending: &'a Ending,
    /// The first of its rows, and that row's index.
    pub(crate) row: Row,
    pub(crate) index: u32,
    pub(crate) tool: u32,
    pub(crate) outcome: CallOutcome,
    pub(crate) count: u64,
    pub(crate) seen: Span,
}

type Key = ([u32; 3], Role, [bool; 2], CallOutcome);

fn key(row: &Row, outcome: CallOutcome) -> Key {
    ([row.source, row.request, row.ending], row.role, [row.failed, row.is_baseline], outcome)
}

impl<'a> Cell<'a> {
    pub(crate) fn of(names: &Dictionary<'a>, call: &Call) -> Self {
        let Call { row, index, tool, outcome, .. } = *call;
        let mut seen = Span::default();
        seen.add(row.time);
        let (source, request, ending) =
            (&names.sources[row.source], &names.requests[row.request], &names.endings[row.ending]);
        Self { source, request, ending, row, index, tool, outcome, count: 1, seen }
    }

    /// In the order of their first calls.
    pub(crate) fn all_of(names: &Dictionary<'a>, calls: impl Iterator<Item = Call>) -> Vec<Self> {
        let mut cells = Cells::default();
        calls.for_each(|call| cells.add(names, &call));
        cells.finish()
    }

    pub(crate) fn merged(mut cells: Vec<Self>, others: Vec<Self>) -> Vec<Self> {
        cells.extend(others);
        cells.sort_by_key(|cell| cell.index);
        let (mut merged, mut numbers) = (Vec::new(), HashMap::default());
        for cell in cells {
            let number = *numbers.entry(key(&cell.row, cell.outcome)).or_insert_with(|| {
                merged.push(Self { count: 0, ..cell });
                merged.len() - 1
            });
            let sum = &mut merged[number];
            (sum.count, sum.seen) = (sum.count + cell.count, Span::covering([sum.seen, cell.seen]));
        }
        merged
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.row.failed && self.row.is_counted()
    }

    /// It failed, or it reads as if it had.
    pub(crate) fn is_bad(&self) -> bool {
        self.has_failed() || self.ending.has(Flag::SuspectedError)
    }

    pub(crate) fn has_passed(&self) -> bool {
        !self.row.failed && self.row.is_counted()
    }
}

/// Gathers calls into cells.
#[derive(Default)]
pub(crate) struct Cells<'a> {
    cells: Vec<Cell<'a>>,
    numbers: HashMap<Key, usize>,
}

impl<'a> Cells<'a> {
    #[inline]
    pub(crate) fn add(&mut self, names: &Dictionary<'a>, call: &Call) {
        let number = *self.numbers.entry(key(&call.row, call.outcome)).or_insert_with(|| {
            self.cells.push(Cell { count: 0, ..Cell::of(names, call) });
            self.cells.len() - 1
        });
        self.cells[number].count += u64::from(call.count);
        self.cells[number].seen.add(call.row.time);
    }

    pub(crate) fn finish(mut self) -> Vec<Cell<'a>> {
        self.cells.retain(|cell| cell.count > 0);
        self.cells
    }
}

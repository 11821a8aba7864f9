//! Rows that differ only in their time, session and tenant.
//!
//! Millions of rows make some thousands of batches, and every symptom shows alike in all the rows of
//! one. So most questions are asked once for each batch, and need no pass over the rows.

use foldhash::HashMap;
use mcpblame_record::Flag;

use crate::dataset::{Ending, Request, Row, Source, Span};

/// A batch with its values looked up.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub(super) source: &'a Source,
    pub(super) request: &'a Request,
    pub(super) ending: &'a Ending,
    /// The first of its rows, and that row's place.
    pub(super) row: Row,
    pub(super) place: u32,
    pub(super) count: u64,
    pub(super) seen: Span,
}

impl Batch<'_> {
    pub(super) fn has_failed(&self) -> bool {
        self.row.failed && self.row.is_counted()
    }

    /// It failed, or it reads as if it had.
    pub(super) fn is_bad(&self) -> bool {
        self.has_failed() || self.ending.has(Flag::SuspectedError)
    }

    pub(super) fn has_passed(&self) -> bool {
        !self.row.failed && self.row.is_counted()
    }
}

/// What is kept of a batch.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub(super) row: Row,
    pub(super) place: u32,
    pub(super) count: u32,
    pub(super) seen: Span,
}

impl Summary {
    pub(super) fn starting_at(place: u32, row: &Row) -> Self {
        Self { row: *row, place, count: 0, seen: Span::default() }
    }

    pub(super) fn add(&mut self, row: &Row) {
        self.count += 1;
        self.seen.add(row.time);
    }
}

pub(super) struct Batches {
    /// In the order of their first rows.
    pub(super) all: Vec<Summary>,
    pub(super) of_rows: Vec<u32>,
}

impl Batches {
    /// `traits` has a bit for whatever else can set two rows apart, such as being slow.
    pub(super) fn new(rows: &[Row], traits: impl Fn(&Row) -> u8) -> Self {
        let (mut all, mut numbers) = (Vec::new(), HashMap::<u128, u32>::default());
        let number_of = |(place, row): (u32, &Row)| {
            let rest = [row.role as u8, row.failed.into(), row.is_baseline.into(), traits(row)];
            let parts = [row.source, row.request, row.ending, u32::from_le_bytes(rest)];
            let key = parts.into_iter().fold(0, |key, part| key << 32 | u128::from(part));
            let number = *numbers.entry(key).or_insert_with(|| {
                all.push(Summary::starting_at(place, row));
                all.len() as u32 - 1
            });
            all[number as usize].add(row);
            number
        };
        let of_rows = (0..rows.len() as u32).zip(rows).map(number_of).collect();
        Self { all, of_rows }
    }
}

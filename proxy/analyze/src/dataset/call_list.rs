//! Each counted call's cell, session, tenant and minute, in about a byte a call.
//!
//! Cells cannot tell how many sessions or tenants a cause hit, or what happened in a stretch of time.
//! This list can, and it is unpacked only for a day at a time.

use bitcode::{Decode, Encode};
use indexmap::IndexSet;

use super::Row;
use super::place::Place;

/// In `CallList::sessions`. A higher number is that of a session in the dataset, after these.
const NEW_WHOLE_SESSION: u32 = 0;
const SAME_SESSION: u32 = 1;

/// Numbers of which most fit into a byte, which compresses far better than wider ones do.
#[derive(Default, Encode, Decode)]
struct SmallNumbers {
    bytes: Vec<u8>,
    large: Vec<u32>,
}

impl SmallNumbers {
    fn push(&mut self, number: u32) {
        let byte = number.try_into().unwrap_or(u8::MAX);
        self.bytes.push(byte);
        self.large.extend((byte == u8::MAX).then_some(number));
    }

    fn iter(&self) -> impl Iterator<Item = u32> {
        let mut large = self.large.iter().copied();
        let number = move |&byte: &u8| match byte {
            u8::MAX => large.next().unwrap_or_default(),
            small => small.into(),
        };
        self.bytes.iter().map(number)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ListedCall {
    /// Cells are numbered by source, the commonest first. This is the first of the call's source.
    pub(crate) first_cell: u32,
    pub(crate) cell: u32,
    pub(crate) tenant: u32,
    /// `Ok` with the number of a session in the dataset. `Err` with one that only tells it from the last.
    pub(crate) session: Result<u32, u32>,
    /// Since the start of its day.
    pub(crate) minute: u32,
}

#[derive(Default, Encode, Decode)]
pub(crate) struct CallList {
    /// For each run of calls that have the same session, tenant and source.
    lengths: SmallNumbers,
    sessions: Vec<u32>,
    tenants: Vec<u32>,
    /// Among `first_cells`.
    sources: SmallNumbers,
    /// For each call: its cell among those of its source, and the step from the last call's minute.
    cells: SmallNumbers,
    steps: SmallNumbers,
    first_cells: Vec<u32>,
}

impl CallList {
    /// The calls of a whole session must come together.
    pub(crate) fn new(calls: impl Iterator<Item = ListedCall>) -> Self {
        let (mut list, mut last, mut length) = (Self::default(), None::<ListedCall>, 0);
        let mut first_cells = IndexSet::<_, foldhash::fast::RandomState>::default();
        let run = |call: ListedCall| (call.session, call.tenant, call.first_cell);
        for call in calls {
            if last.map(run) != Some(run(call)) {
                last.inspect(|_| list.lengths.push(std::mem::take(&mut length)));
                list.sessions.push(match call.session {
                    same if last.is_some_and(|last| last.session == same) => SAME_SESSION,
                    Ok(number) => SAME_SESSION + 1 + number,
                    Err(_) => NEW_WHOLE_SESSION,
                });
                list.tenants.push(call.tenant);
                list.sources.push(first_cells.insert_full(call.first_cell).0 as u32);
            }
            list.cells.push(call.cell - call.first_cell);
            // Steps forward are even, and those back are odd.
            let before = last.map_or(0, |last| last.minute);
            list.steps.push(2 * call.minute.abs_diff(before) + u32::from(call.minute < before));
            (last, length) = (Some(call), length + 1);
        }
        list.lengths.push(length);
        Self { first_cells: first_cells.into_iter().collect(), ..list }
    }

    /// Gives each call with its index.
    #[inline]
    pub(super) fn for_each(&self, mut each: impl FnMut(usize, ListedCall)) {
        let mut calls = self.cells.iter().zip(self.steps.iter()).enumerate();
        let (mut session, mut minute) = (Err(0), 0);
        for (run, (length, source)) in self.lengths.iter().zip(self.sources.iter()).enumerate() {
            session = match self.sessions[run] {
                NEW_WHOLE_SESSION => Err(run as u32),
                SAME_SESSION => session,
                number => Ok(number - SAME_SESSION - 1),
            };
            let (tenant, first_cell) = (self.tenants[run], self.first_cells[source as usize]);
            for (index, (rank, step)) in calls.by_ref().take(length as usize) {
                minute = if step % 2 == 0 { minute + step / 2 } else { minute - step / 2 };
                let cell = first_cell + rank;
                each(index, ListedCall { first_cell, cell, tenant, session, minute });
            }
        }
    }
}

/// For each call of a list, in its order. They take seven times the room of the list.
#[derive(Default, Encode, Decode)]
pub(crate) struct Measures {
    /// The duration, and the bytes of the request and of the response.
    numbers: Vec<(f32, f32, f32)>,
    items_and_places: Vec<(u16, u16)>,
}

impl Measures {
    pub(crate) fn push(&mut self, row: &Row) {
        self.numbers.push((row.duration_ms, row.request_bytes, row.response_bytes));
        self.items_and_places.push((row.items, row.place.0));
    }

    #[inline]
    pub(super) fn fill_in(&self, index: usize, row: &mut Row) {
        (row.duration_ms, row.request_bytes, row.response_bytes) = self.numbers[index];
        let (items, place) = self.items_and_places[index];
        (row.items, row.place) = (items, Place(place));
    }
}

//! The calls of summarised days, as the judge needs them. Only a sample of them is among the rows.

use foldhash::HashMap;
use indexmap::IndexMap;
use mcpblame_record::SummaryParts;
use serde::{Deserialize, Serialize};

use super::time::in_seconds;
use super::{CallOutcome, CompactTime, Role, Row, Session};

/// With the rows of this many days like the largest, the sample has three quarters of its full size.
const MIN_THINNED_DAYS: u64 = 3;

/// What a rule of the findings saw in a call, which it could tell only beside the calls around it.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    LastAttempt,
    /// By its bytes alone, since its shape may be on record only on another day.
    OverCap,
    OverTwiceTheCap,
    AuthLoop,
    Stale,
    /// The first call of its session that was stale, or that found the session lost.
    FirstStale,
    FirstLost,
    /// The same, where the client then started a new session.
    Renewed,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Marks(u8);

impl Marks {
    pub(crate) fn add(&mut self, mark: Mark) {
        self.0 |= 1 << mark as u8;
    }

    pub(crate) fn has(self, mark: Mark) -> bool {
        self.0 >> mark as u8 & 1 == 1
    }
}

/// How a row went, and what the sample needs to know of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) outcome: CallOutcome,
    pub(crate) unit: u32,
    /// It was kept for what it shows, and not by chance.
    pub(crate) is_picked: bool,
}

/// Alike calls. An error's outcome has no signature yet, since that depends on the question.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CountedCell {
    /// It has a session like theirs, and no time, tenant or measures.
    pub(crate) row: Row,
    pub(crate) outcome: CallOutcome,
    pub(crate) marks: Marks,
    pub(crate) count: u32,
    #[serde(with = "in_seconds")]
    pub(crate) first: CompactTime,
    #[serde(with = "in_seconds")]
    pub(crate) last: CompactTime,
}

/// The last three are whether the session is a grouping, its unused list, and on a laptop the session
/// itself. There it decides which package a call is of.
type CellKey = ([u32; 3], Role, [bool; 2], CallOutcome, Marks, bool, u32, Option<u32>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TenantKey {
    pub(crate) tenant: u32,
    pub(crate) role: Role,
    pub(crate) failed: bool,
    pub(crate) is_baseline: bool,
}

/// The rows of one instance that came within a short time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Beat {
    #[serde(with = "in_seconds")]
    pub(crate) first: CompactTime,
    #[serde(with = "in_seconds")]
    pub(crate) last: CompactTime,
    pub(crate) source: u32,
    pub(crate) rows: u32,
}

/// Where a day's list of calls is, and what its numbers stand for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CountedDay {
    pub(crate) start: CompactTime,
    /// The list's number among the summary's parts. The measures come after it.
    pub(crate) first_part: usize,
    pub(crate) has_measures: bool,
    /// Its rows, if its sample is only a share of a whole one and it is of the period. Or else 0.
    pub(crate) thinned_rows: u64,
    #[serde(skip)]
    pub(crate) parts: Option<SummaryParts>,
    /// The dataset's numbers for the list's cells, tenants and sessions.
    #[serde(skip)]
    pub(crate) numbers: [Vec<u32>; 3],
}

impl CountedDay {
    pub(super) fn unpack<T: bitcode::DecodeOwned>(&self, part: usize) -> T {
        let bytes = self.parts.as_ref().map(|parts| parts(part)).unwrap_or_default();
        bitcode::decode(&bytes).expect("a summary's checksum and version have been verified")
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub(crate) cells: Vec<CountedCell>,
    #[serde(skip)]
    pub(super) cell_numbers: HashMap<CellKey, u32>,
    /// The same calls again. Tenants would multiply the cells, so they have a table of their own.
    pub(crate) of_tenants: IndexMap<TenantKey, u32, foldhash::fast::RandomState>,
    pub(crate) days: Vec<CountedDay>,
    /// For each row that `is_summarised`, in their order.
    pub(crate) labels: Vec<Label>,
    /// For the period and the baseline, the hash up to which all units are among the rows.
    pub(crate) sample_limits: Option<[u32; 2]>,
    pub(crate) beats: Vec<Beat>,
    pub(crate) longest_auth_loop: usize,
    pub(crate) is_of_one_machine: bool,
}

impl Counted {
    /// Returns the number of the cell that it went into.
    #[inline]
    pub(crate) fn add(&mut self, new: CountedCell, session: &Session) -> u32 {
        let row = &new.row;
        let key = (
            [row.source, row.request, row.ending],
            row.role,
            [row.failed, row.is_baseline],
            new.outcome,
            new.marks,
            session.is_grouping,
            session.unused_list,
            self.is_of_one_machine.then_some(row.session),
        );
        let number = *self.cell_numbers.entry(key).or_insert_with(|| {
            self.cells.push(CountedCell { count: 0, ..new });
            self.cells.len() as u32 - 1
        });
        let cell = &mut self.cells[number as usize];
        (cell.count, cell.last) = (cell.count.saturating_add(new.count), cell.last.max(new.last));
        number
    }

    /// Every day is sampled as thinly as the thinnest. So a share is enough only if that day has about
    /// that share of the period's rows, or less.
    pub(crate) fn is_too_thin(&self, rows: &[Row]) -> bool {
        let Some(largest) = self.days.iter().map(|day| day.thinned_rows).max() else {
            return false;
        };
        let cells = self.cells.iter().filter(|cell| !cell.row.is_baseline);
        let own = rows.iter().filter(|row| !row.is_summarised && !row.is_baseline).count() as u64;
        largest * MIN_THINNED_DAYS > own + cells.map(|cell| u64::from(cell.count)).sum::<u64>()
    }

    pub(crate) fn has_measures(&self) -> bool {
        self.days.iter().all(|day| day.has_measures)
    }

    /// `rows` are the dataset's, before any is taken out.
    pub(super) fn keep_only(&mut self, rows: &[Row], is_kept: impl Fn(&Row) -> bool) {
        let mut sampled = rows.iter().filter(|row| row.is_summarised);
        self.labels.retain(|_| sampled.next().is_some_and(&is_kept));
        self.cells.iter_mut().filter(|cell| !is_kept(&cell.row)).for_each(|cell| cell.count = 0);
    }
}

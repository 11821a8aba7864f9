//! All of one server's calls in the order of time, each with how it went, and their summary.
//!
//! The model reads only the summary. The rows are gone through again for the counts that are shown.

mod drops;
mod outcomes;
mod pace;
mod places;
mod starts;
mod units;

use std::ops::Range;
use std::sync::Arc;

use mcpblame_record::{Side, Timestamp};
use rayon::prelude::*;

use crate::dataset::{CompactTime, Dataset, Interner, Row, Source};
use crate::options::Options;
use crate::summary::{Call, CallOutcome, Cell, Dictionary, Summary, typical};
use crate::words::moment;
pub(crate) use outcomes::NO_TEXT;
pub(crate) use starts::Starts;

const MINUTE_MICROS: i64 = 60_000_000;
/// A row this far from all the others has a clock that is wrong.
const STRAY_MICROS: i64 = 30 * 24 * 60 * MINUTE_MICROS;
/// One thread summarises this many.
const PART_ROWS: usize = 1 << 19;

pub(crate) struct History<'a> {
    pub(crate) data: &'a Dataset,
    pub(crate) starts: Starts,
    pub(crate) summary: Summary<'a>,
    /// These two have an item for each row.
    outcomes: Vec<CallOutcome>,
    units: Vec<u32>,
}

impl<'a> History<'a> {
    /// What is slow or large is set by the sources that are not `on_trial`.
    pub(crate) fn new(
        data: &'a mut Dataset,
        options: &Options,
        on_trial: impl Fn(&Source) -> bool,
    ) -> Self {
        starts::fill_in_clients(data);
        let starts = starts::add_start_rows(data);
        // The further keys keep the order from depending on that of the files.
        data.rows.par_sort_unstable_by_key(|row| {
            (row.time, !row.is_session(), row.failed, row.duration_ms.to_bits())
        });
        places::fill_in(data);
        let intervals = pace::intervals(data, &options.reading).unwrap_or_default();
        let (data, mut tools) = (&*data, Interner::default());
        let tool_of_request: Vec<_> =
            data.requests.iter().map(|(_, request)| tools.id(request.name().cloned())).collect();
        let mut names = Dictionary {
            sources: &data.sources,
            tenants: &data.tenants,
            requests: &data.requests,
            endings: &data.endings,
            contracts: &data.contracts,
            shapes: &data.shapes,
            typical: typical::of_tools(data, &tool_of_request, tools.len(), on_trial),
            tools,
            tool_of_request,
            signatures: Interner::default(),
            is_beside_server: data.side == Side::Server.word(),
            is_of_one_machine: data.is_of_one_machine(),
            latest_true_time: options.reading.latest_true_time(),
            may_be_behind: may_be_behind(data, options.reading.shipped_until),
        };
        let (outcomes, units) = rayon::join(
            || outcomes::of_rows(data, &starts, options, &mut names),
            || units::of_rows(data),
        );
        let summary = Summary::of(&Arc::new(names), std::iter::empty());
        let history = Self { data, starts, summary, outcomes, units };
        let summarise = |first: usize| {
            let part = first as u32..(first + PART_ROWS).min(data.rows.len()) as u32;
            Summary::of(&history.summary.names, history.calls_in(part))
        };
        let parts: Vec<_> =
            (0..data.rows.len()).into_par_iter().step_by(PART_ROWS).map(summarise).collect();
        let mut summary = parts.into_iter().reduce(Summary::merge).unwrap_or(history.summary);
        let interval = |(index, row): (u32, Row)| Call {
            row,
            index,
            tool: summary.names.tool_of_request[row.request as usize],
            unit: row.time.micros().map_or(0, |micros| (micros / 1_000_000) as u32),
            outcome: CallOutcome::Neutral,
            is_drawn_for_error: false,
        };
        summary.intervals = (data.rows.len() as u32..).zip(intervals).map(interval).collect();
        Self { summary, ..history }
    }

    pub(crate) fn names(&self) -> &Dictionary<'a> {
        &self.summary.names
    }

    #[inline]
    pub(crate) fn row(&self, index: u32) -> &'a Row {
        &self.data.rows[index as usize]
    }

    #[inline]
    pub(crate) fn call(&self, index: u32) -> Call {
        let (row, at) = (*self.row(index), index as usize);
        let tool = self.names().tool_of_request[row.request as usize];
        Call {
            row,
            index,
            tool,
            unit: self.units[at],
            outcome: self.outcomes[at],
            is_drawn_for_error: false,
        }
    }

    fn calls_in(
        &self,
        indexes: Range<u32>,
    ) -> impl ExactSizeIterator<Item = Call> + DoubleEndedIterator + Clone {
        indexes.map(|index| self.call(index))
    }

    pub(crate) fn calls(&self) -> impl DoubleEndedIterator<Item = Call> + Clone {
        self.calls_in(0..self.data.rows.len() as u32)
    }

    /// All that a trait can apply to.
    pub(crate) fn calls_and_intervals(&self) -> impl Iterator<Item = Call> + Clone {
        self.calls().chain(self.summary.intervals.iter().copied())
    }

    /// The indexes of the period's rows that are wanted, without the errors that are expected.
    pub(crate) fn period_indexes(
        &self,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> impl Iterator<Item = u32> {
        let rows = (0..).zip(&self.data.rows).zip(&self.outcomes);
        rows.filter(move |((_, row), outcome)| {
            row.is_in_totals() && is_wanted(row) && !self.names().is_expected(**outcome)
        })
        .map(|((index, _), _)| index)
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell<'a>> + Clone {
        self.summary.period_cells()
    }

    pub(crate) fn cells_of(&self, indexes: impl Iterator<Item = u32>) -> Vec<Cell<'a>> {
        Cell::all_of(self.names(), indexes.map(|index| self.call(index)))
    }

    /// In microseconds, without the first and last hundredth where those lie far out.
    pub(crate) fn span(&self) -> Option<(i64, i64)> {
        let rows = &self.data.rows;
        let rows = &rows[rows.partition_point(|row| row.time == CompactTime::UNKNOWN)..];
        let last = rows.len().checked_sub(1)?;
        let trim = (last / 100 + 1).min(last / 2);
        let [first, early, late, last] =
            [0, trim, last - trim, last].map(|at| rows[at].time.micros().unwrap_or_default());
        let reach = (10 * (late - early)).max(STRAY_MICROS);
        Some((
            if early - first > reach { early } else { first },
            if last - late > reach { late } else { last },
        ))
    }

    /// Logs of a few seconds need finer times.
    pub(crate) fn moment(&self, time: Timestamp) -> String {
        moment(time, self.span().is_some_and(|(first, last)| last - first < MINUTE_MICROS))
    }
}

/// Those that were heard from after `shipped_until`, and have not been stopped since.
fn may_be_behind(data: &Dataset, shipped_until: Option<Timestamp>) -> Vec<bool> {
    let mut all = vec![false; data.sources.len()];
    let is_late = |row: &&Row| shipped_until.is_some() && row.time.get() > shipped_until;
    for row in data.rows.iter().rev().take_while(is_late) {
        all[row.source as usize] |= !data.has_stopped(&data.sources[row.source].instance, row.time);
    }
    all
}

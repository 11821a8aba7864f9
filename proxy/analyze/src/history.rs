//! All of one server's calls in the order of time, each with how it went, and their summary.
//!
//! The search reads only the summary. The calls are gone through again for the counts that are shown.
//! Of a summarised day the rows are only a sample, and its calls are counted from that day's summary.

mod drops;
mod hindsight;
mod outcomes;
mod pace;
mod places;
mod starts;
mod units;

use std::ops::Range;
use std::sync::Arc;

use mcpblame_record::micros::{DAY, MINUTE};
use mcpblame_record::{Side, Timestamp};
use rayon::prelude::*;

use crate::dataset::{CompactTime, Dataset, Interner, Label, Marks, Row, Source, TenantKey};
use crate::options::Options;
use crate::summary::{Call, CallOutcome, Cell, Dictionary, Summary, typical};
use crate::words::moment;
use hindsight::Hindsight;
pub(crate) use outcomes::NO_TEXT;
pub(crate) use starts::Starts;

/// A row this far from all the others has a clock that is wrong.
const STRAY_MICROS: i64 = 30 * DAY;
/// One thread summarises this many.
const PART_ROWS: usize = 1 << 19;

pub(crate) struct History<'a> {
    pub(crate) data: &'a Dataset,
    pub(crate) starts: Starts,
    pub(crate) summary: Summary<'a>,
    /// Each row's outcome and sampling unit.
    labels: Vec<Label>,
    /// For each of the dataset's counted cells.
    counted: Vec<Call>,
}

/// How much has to be known of the calls of summarised days.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grain {
    /// Only what alike calls share. One call then stands for them all, which is far quicker.
    Cells,
    /// Only each call's tenant, its role and whether it failed.
    Tenants,
    /// All of that, and each call's session and minute.
    Calls,
    /// Also its duration, its sizes and its place in its session.
    Measures,
}

impl<'a> History<'a> {
    /// What is slow or large is set by the sources that are not `on_trial`.
    pub(crate) fn new(
        data: &'a mut Dataset,
        options: &Options,
        on_trial: impl Fn(&Source) -> bool,
    ) -> Self {
        let starts = put_in_order(data, false);
        let intervals = pace::intervals(data, &options.reading).unwrap_or_default();
        Self::labelled(data, starts, options, on_trial).with_hindsight().summarised(intervals)
    }

    /// The history of one day that is being summarised. Its own summary stays empty.
    pub(crate) fn of_one_day(data: &'a mut Dataset) -> Self {
        let starts = put_in_order(data, true);
        Self::labelled(data, starts, &Options::default(), |_| false)
    }

    fn labelled(
        data: &'a Dataset,
        starts: Starts,
        options: &Options,
        on_trial: impl Fn(&Source) -> bool,
    ) -> Self {
        let mut tools = Interner::default();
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
            sample_limits: data.counted.sample_limits,
        };
        let ((outcomes, of_cells), units) = rayon::join(
            || outcomes::of_rows_and_cells(data, &starts, options, &mut names),
            || units::of_rows(data),
        );
        let mut stored = data.counted.labels.iter();
        let label = |((row, outcome), unit): ((&Row, _), _)| {
            let own = Label { outcome, unit, is_picked: false };
            let stored = row.is_summarised.then(|| stored.next()).flatten();
            stored.map_or(own, |stored| Label { outcome, ..*stored })
        };
        let labels = data.rows.iter().zip(outcomes).zip(units).map(label).collect();
        let counted = data.counted.cells.iter().zip(of_cells).map(|(cell, outcome)| Call {
            row: Row { time: cell.first, ..cell.row },
            index: data.rows.partition_point(|row| row.time < cell.first) as u32,
            tool: names.tool_of_request[cell.row.request as usize],
            unit: 0,
            outcome,
            is_drawn_for_error: false,
            count: cell.count,
            session: cell.row.session,
        });
        let counted = counted.collect();
        let summary = Summary::of(&Arc::new(names), std::iter::empty());
        Self { data, starts, summary, labels, counted }
    }

    fn with_hindsight(mut self) -> Self {
        let hindsight = Hindsight::new(self.data, &self.starts);
        for (row, label) in self.data.rows.iter().zip(&mut self.labels) {
            label.outcome = hindsight.outcome(row, label.outcome);
        }
        for call in &mut self.counted {
            call.outcome = hindsight.outcome(&call.row, call.outcome);
        }
        self
    }

    fn summarised(self, intervals: Vec<Row>) -> Self {
        let data = self.data;
        let summarise = |first: usize| {
            let part = first as u32..(first + PART_ROWS).min(data.rows.len()) as u32;
            Summary::of(&self.summary.names, self.calls_in(part))
        };
        let parts: Vec<_> =
            (0..data.rows.len()).into_par_iter().step_by(PART_ROWS).map(summarise).collect();
        let counted = self.counted_cells(|_| true).collect();
        let mut summary = parts.into_iter().reduce(Summary::merge).unwrap_or(self.summary);
        summary.cells = Cell::merged(summary.cells, counted);
        let interval = |(index, row): (u32, Row)| Call {
            row,
            index,
            tool: summary.names.tool_of_request[row.request as usize],
            unit: row.time.micros().map_or(0, |micros| (micros / 1_000_000) as u32),
            outcome: CallOutcome::Neutral,
            is_drawn_for_error: false,
            count: 1,
            session: row.session,
        };
        summary.intervals = (data.rows.len() as u32..).zip(intervals).map(interval).collect();
        Self { summary, ..self }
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
        let (row, label) = (*self.row(index), self.labels[index as usize]);
        Call {
            row,
            index,
            tool: self.names().tool_of_request[row.request as usize],
            unit: label.unit,
            outcome: label.outcome,
            is_drawn_for_error: label.is_picked,
            count: u32::from(!row.is_summarised),
            session: row.session,
        }
    }

    fn calls_in(
        &self,
        indexes: Range<u32>,
    ) -> impl ExactSizeIterator<Item = Call> + DoubleEndedIterator + Clone {
        indexes.map(|index| self.call(index))
    }

    /// The calls that have rows of their own.
    pub(crate) fn calls(
        &self,
    ) -> impl ExactSizeIterator<Item = Call> + DoubleEndedIterator + Clone {
        self.calls_in(0..self.data.rows.len() as u32)
    }

    /// Gives the rows in the order of time, then the calls of summarised days, and then the intervals.
    /// Their counts add up to all that there were. `is_wanted` may look only at what alike calls share.
    #[inline]
    pub(crate) fn for_each_call(
        &self,
        grain: Grain,
        is_wanted: impl Fn(&Call) -> bool,
        mut each: impl FnMut(&Call),
    ) {
        self.calls().filter(&is_wanted).for_each(|call| each(&call));
        let of_tenant = |(key, &count): (&TenantKey, _)| {
            let (TenantKey { tenant, role, failed, is_baseline }, any) = (*key, self.counted[0]);
            Call { row: Row { tenant, role, failed, is_baseline, ..any.row }, count, ..any }
        };
        match grain {
            Grain::Cells => {
                self.counted.iter().filter(|it| it.count > 0 && is_wanted(it)).for_each(&mut each)
            }
            Grain::Tenants => {
                let all = self.data.counted.of_tenants.iter().map(of_tenant);
                all.filter(&is_wanted).for_each(|calls| each(&calls));
            }
            Grain::Calls | Grain::Measures => self.data.for_each_counted(
                |cell| is_wanted(&self.counted[cell]),
                (CompactTime::UNKNOWN, grain == Grain::Measures),
                |cell, row, session| {
                    each(&Call { row: *row, count: 1, session, ..self.counted[cell] })
                },
            ),
        }
        self.summary.intervals.iter().filter(|interval| is_wanted(interval)).for_each(each);
    }

    /// The cells of summarised days that have such marks.
    pub(crate) fn counted_cells(
        &self,
        is_wanted: impl Fn(Marks) -> bool,
    ) -> impl Iterator<Item = Cell<'a>> {
        let all = self.data.counted.cells.iter().zip(&self.counted);
        all.filter(move |(cell, _)| cell.count > 0 && is_wanted(cell.marks)).map(|(cell, call)| {
            let mut own = Cell { count: cell.count.into(), ..Cell::of(self.names(), call) };
            own.seen.add(cell.last);
            own
        })
    }

    /// The indexes of the period's rows that are wanted, without the errors that are expected, and
    /// without the samples of summarised days.
    pub(crate) fn period_indexes(
        &self,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> impl Iterator<Item = u32> {
        let rows = (0..).zip(&self.data.rows).zip(&self.labels);
        rows.filter(move |((_, row), label)| {
            let is_own = row.is_in_totals() && !row.is_summarised;
            is_own && is_wanted(row) && !self.names().is_expected(label.outcome)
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
        moment(time, self.span().is_some_and(|(first, last)| last - first < MINUTE))
    }
}

/// Completes the rows with what their sessions say, and sorts them by time.
fn put_in_order(data: &mut Dataset, is_one_day: bool) -> Starts {
    starts::fill_in_clients(data);
    let starts = starts::add_start_rows(data, is_one_day);
    // The further keys keep the order from depending on that of the files.
    let key = |row: &Row| (row.time, !row.is_session(), row.failed, row.duration_ms.to_bits());
    match data.counted.labels.is_empty() {
        true => data.rows.par_sort_unstable_by_key(key),
        // The samples are in this order already, and must stay in that of their labels.
        false => data.rows.sort_by_key(key),
    }
    places::fill_in(data);
    starts
}

/// For each source, whether it may have records that are not shipped yet: it was heard from after
/// `shipped_until`, and has not been stopped since.
fn may_be_behind(data: &Dataset, shipped_until: Option<Timestamp>) -> Vec<bool> {
    let mut all = vec![false; data.sources.len()];
    let is_late = |row: &&Row| shipped_until.is_some() && row.time.get() > shipped_until;
    for row in data.rows.iter().rev().take_while(is_late) {
        all[row.source as usize] |= !data.has_stopped(&data.sources[row.source].instance, row.time);
    }
    all
}

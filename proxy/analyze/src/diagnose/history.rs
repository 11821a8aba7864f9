//! One server's rows in the order of time, with all that is worked out for them just once.

use std::ops::Range;

use foldhash::HashMap;
use mcpblame_record::{Text, Timestamp};
use rayon::prelude::*;

use super::axes::{self, Axis};
use super::batches::{Batch, Batches, Summary};
use super::cycle::MINUTE_MICROS;
use super::signs::{self, Sign, Signs};
use super::typical::{self, Typical};
use super::units::Units;
use super::{Options, sessions};
use crate::dataset::{CompactTime, Dataset, Interner, Row, Span};

/// A row this far from all the others has a clock that is wrong.
const STRAY_MICROS: i64 = 30 * 24 * 60 * MINUTE_MICROS;

/// The names of tools, and the methods of requests that have no tool.
pub(super) struct Tools {
    pub(super) names: Interner<Option<Text>>,
    pub(super) of_request: Vec<u32>,
}

impl Tools {
    fn new(data: &Dataset) -> Self {
        let mut names = Interner::default();
        let of_request = data.requests.iter().map(|(_, it)| names.id(it.name().cloned())).collect();
        Self { names, of_request }
    }

    #[inline]
    pub(super) fn of_row(&self, row: &Row) -> u32 {
        self.of_request[row.request as usize]
    }
}

/// A row is known by its place in `data.rows`. Those without a time come first.
pub(super) struct History {
    pub(super) data: Dataset,
    pub(super) tools: Tools,
    /// For each tool.
    pub(super) typical: Vec<Typical>,
    pub(super) signs: Signs,
    pub(super) units: Units,
    pub(super) axes: Vec<Axis>,
    /// For each source, a number for its client's name.
    pub(super) clients: Vec<Option<u32>>,
    /// When each source was heard from.
    pub(super) sightings: Vec<Span>,
    /// Why each contract that clients refuse is refused, by its hash.
    pub(super) refusals: HashMap<Text, String>,
    /// For each session whose handshake or tool list did not come about, how that ended.
    pub(super) stalls: HashMap<u32, u32>,
    pub(super) batches: Batches,
}

impl History {
    pub(super) fn new(mut data: Dataset, options: &Options) -> Self {
        sessions::fill_in_clients(&mut data);
        let starts = sessions::add_start_rows(&mut data);
        // The further keys keep the order from depending on that of the files.
        data.rows.par_sort_unstable_by_key(|row| {
            (row.time, !row.is_session(), row.failed, row.duration_ms.to_bits())
        });
        let tools = Tools::new(&data);
        let typical = typical::of_tools(&data, &tools.of_request, tools.names.len(), |_| true);
        let traits = |row: &Row| {
            // No symptom reads the time or the size of a session, or of a call that failed.
            let is_measured = !(row.is_session() || (row.failed && row.is_counted()));
            let of_call =
                if is_measured { typical[tools.of_row(row) as usize].traits(row) } else { 0 };
            of_call << 2 | signs::traits_of_session(&data, &starts.failed, row)
        };
        let (batches, units) =
            rayon::join(|| Batches::new(&data.rows, traits), || Units::new(&data));
        let signs = Signs::new(&data, &batches, &tools, &typical, &starts.failed, options);
        let mut sightings = vec![Span::default(); data.sources.len()];
        for batch in &batches.all {
            let known = &mut sightings[batch.row.source as usize];
            *known = Span::covering([*known, batch.seen]);
        }
        let counted = batches.all.iter().filter(|it| it.row.is_counted());
        let requests = counted.map(|it| (it.row.request, it.count.into()));
        let axes = axes::of_fields(&data, &sightings, requests);
        let (refusals, stalls) = (starts.refusals, starts.stalls);
        let mut names = Interner::default();
        let clients =
            data.sources.iter().map(|it| Some(names.id(it.1.client_name.clone()?))).collect();
        Self {
            data,
            tools,
            typical,
            signs,
            units,
            axes,
            clients,
            sightings,
            refusals,
            stalls,
            batches,
        }
    }

    #[inline]
    pub(super) fn row(&self, place: u32) -> &Row {
        &self.data.rows[place as usize]
    }

    #[inline]
    pub(super) fn sign(&self, place: u32) -> Sign {
        self.signs.of_batches[self.batch(place)]
    }

    #[inline]
    pub(super) fn batch(&self, place: u32) -> usize {
        self.batches.of_rows[place as usize] as usize
    }

    #[inline]
    pub(super) fn unit(&self, place: u32) -> u32 {
        self.units.of_rows[place as usize]
    }

    #[inline]
    pub(super) fn tool(&self, place: u32) -> u32 {
        self.tools.of_row(self.row(place))
    }

    pub(super) fn places(&self) -> Range<u32> {
        0..self.data.rows.len() as u32
    }

    pub(super) fn timed_places(&self) -> Range<u32> {
        self.data.rows.partition_point(|it| it.time == CompactTime::UNKNOWN) as u32
            ..self.places().end
    }

    /// From one row to another, with all that have the same times as those two.
    pub(super) fn places_between(&self, first: u32, last: u32) -> Range<u32> {
        let (rows, [first, last]) = (&self.data.rows, [first, last].map(|it| self.row(it).time));
        rows.partition_point(|it| it.time < first) as u32
            ..rows.partition_point(|it| it.time <= last) as u32
    }

    /// The rows that `judge` has an answer for. It is asked only about the first row of each batch.
    pub(super) fn judged<T: Copy, F: Fn(u32) -> Option<T>>(
        &self,
        judge: F,
    ) -> impl DoubleEndedIterator<Item = (u32, T)> + Clone + use<'_, T, F> {
        let answers: Vec<_> = self.batches.all.iter().map(|it| judge(it.place)).collect();
        let end = if answers.iter().any(Option::is_some) { self.places().end } else { 0 };
        let rows = (0..end).zip(&self.batches.of_rows[..end as usize]);
        rows.filter_map(move |(place, &batch)| Some((place, answers[batch as usize]?)))
    }

    /// The places of the rows that findings are of, in the batches that are wanted.
    pub(super) fn period_places(
        &self,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> impl Iterator<Item = u32> + Clone {
        let is_taken = move |row: &Row| {
            row.is_in_totals() && !(row.failed && self.signs.is_expected(row)) && is_wanted(row)
        };
        self.judged(move |place| is_taken(self.row(place)).then_some(())).map(|it| it.0)
    }

    /// Those of the period, without the errors that are expected.
    pub(super) fn batches(&self) -> impl Iterator<Item = Batch<'_>> + Clone {
        self.all_batches().filter(|it| it.row.is_in_totals() && !self.signs.is_expected(&it.row))
    }

    pub(super) fn all_batches(&self) -> impl Iterator<Item = Batch<'_>> + Clone {
        self.batches.all.iter().map(|it| self.looked_up(it))
    }

    /// Batches of only these rows.
    pub(super) fn batched(&self, places: impl Iterator<Item = u32>) -> Vec<Batch<'_>> {
        let (mut summaries, mut numbers) = (Vec::new(), vec![None; self.batches.all.len()]);
        for place in places {
            let number = *numbers[self.batch(place)].get_or_insert_with(|| {
                summaries.push(Summary::starting_at(place, self.row(place)));
                summaries.len() - 1
            });
            summaries[number].add(self.row(place));
        }
        summaries.iter().map(|it| self.looked_up(it)).collect()
    }

    pub(super) fn single(&self, place: u32) -> Batch<'_> {
        let mut summary = Summary::starting_at(place, self.row(place));
        summary.add(self.row(place));
        self.looked_up(&summary)
    }

    #[inline]
    fn looked_up(&self, &Summary { row, place, count, seen }: &Summary) -> Batch<'_> {
        Batch {
            source: &self.data.sources[row.source],
            request: &self.data.requests[row.request],
            ending: &self.data.endings[row.ending],
            row,
            place,
            count: count.into(),
            seen,
        }
    }

    /// In microseconds, without the first and last hundredth where those lie far out.
    pub(super) fn span(&self) -> Option<(i64, i64)> {
        let rows = &self.data.rows[self.timed_places().start as usize..];
        let last = rows.len().checked_sub(1)?;
        let trim = (last / 100 + 1).min(last / 2);
        let [first, early, late, last] =
            [0, trim, last - trim, last].map(|it| rows[it].time.micros().unwrap_or_default());
        let reach = (10 * (late - early)).max(STRAY_MICROS);
        Some((
            if early - first > reach { early } else { first },
            if last - late > reach { late } else { last },
        ))
    }

    /// Logs of a few seconds need finer times.
    pub(super) fn moment(&self, time: Timestamp) -> String {
        super::moment(time, self.span().is_some_and(|(first, last)| last - first < MINUTE_MICROS))
    }
}

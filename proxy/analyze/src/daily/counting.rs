//! Turns the rows of one server's day into counts, a list of its calls, and a sample.
//!
//! How each call went is settled here, while all the calls around it are at hand. A session that began
//! or ended on another day is kept, and its own row is made once the days are merged.

use std::cmp::Reverse;

use foldhash::HashMap;
use mcpblame_record::Stretch;
use mcpblame_record::micros::{MINUTE, SECOND};
use rayon::prelude::*;

use crate::dataset::place::Place;
use crate::dataset::{
    Beat, CallList, CallOutcome, CompactTime, Counted, CountedCell, CountedDay, Dataset, Label,
    LeftOut, ListedCall, Measures, Row, TenantKey,
};
use crate::findings::Marked;
use crate::history::History;
use crate::summary::{Call, sample};

/// Any longer pause of an instance shows between two beats.
const BEAT_MICROS: i64 = 30 * SECOND;
/// They show how a session began: its probe, its handshake and its tool list.
const OPENING_ROWS: u32 = 3;
/// With this many days, their samples together are enough if each has that share of a whole one.
pub(super) const MANY_DAYS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SummaryLevel {
    /// A sample that is enough together with those of other days.
    SmallSample,
    /// Also each call's measures.
    Measures,
    /// Those, and a sample that is enough by itself.
    WholeSample,
}

/// One day's rows, with how each went.
struct Day<'a> {
    history: &'a History<'a>,
    are_whole: &'a [bool],
    have_worked: &'a [bool],
    /// For each session, the one that stands for it. A session that is not whole stands for itself.
    stand_ins: Vec<u32>,
}

/// Returns the further parts of the summary: the list of calls, and perhaps their measures.
pub(super) fn summarise(data: &mut Dataset, stretch: Stretch, level: SummaryLevel) -> Vec<Vec<u8>> {
    let are_whole = &data.whole_sessions(stretch);
    data.fill_in_versions(|_| true);
    data.add_session_rows(|session| are_whole[session as usize]);
    let have_worked = data.have_worked();
    let history = &History::of_one_day(data);
    let day = Day {
        history,
        are_whole,
        have_worked: &have_worked,
        stand_ins: stand_ins(history, are_whole),
    };
    let divisor = if level == SummaryLevel::WholeSample { 1 } else { MANY_DAYS };
    let ((mut counted, cells), ((rows, labels, limit), (beats, left_out))) =
        rayon::join(|| day.count(), || (day.sample(divisor), day.pace()));
    (counted.labels, counted.beats, counted.sample_limits) = (labels, beats, Some([limit; 2]));
    let Day { stand_ins, .. } = day;

    let mut are_kept = vec![false; are_whole.len()];
    let kept = rows.iter().map(|row| &row.session).chain(&stand_ins);
    kept.for_each(|&session| are_kept[session as usize] = true);
    for (number, session) in data.sessions.iter_mut().enumerate() {
        session.summarised = are_whole[number].then_some(0);
        session.has_summarised_work = have_worked[number];
    }
    for &stand_in in &stand_ins {
        data.sessions[stand_in as usize].summarised.iter_mut().for_each(|count| *count += 1);
    }
    let all_rows = std::mem::replace(&mut data.rows, rows);
    (data.counted, data.left_out) = (counted, left_out);
    let numbers = data.keep_sessions(&are_kept);

    let (start, has_measures) =
        (CompactTime::new(stretch.day().first()), level != SummaryLevel::SmallSample);
    let (first_part, parts, day_numbers) = Default::default();
    data.counted.days.push(CountedDay {
        start,
        has_measures,
        thinned_rows: if divisor > 1 && limit < u32::MAX { all_rows.len() as u64 } else { 0 },
        first_part,
        parts,
        numbers: day_numbers,
    });
    let session =
        |own: u32| if are_whole[own as usize] { Err(own) } else { Ok(numbers[own as usize]) };
    list_calls(&data.counted, &all_rows, &cells, session)
}

/// Whole sessions that no count or finding tells apart have the last of them for a stand-in.
fn stand_ins(history: &History<'_>, are_whole: &[bool]) -> Vec<u32> {
    let (data, mut last) = (history.data, HashMap::default());
    let class = |number: u32| {
        let session = &data.sessions[number as usize];
        let row = session.row.filter(|_| are_whole[number as usize])?;
        let has_crashed = session.life.is_some_and(|life| data.lives[life].exit_code.is_some());
        Some((
            (session.life, session.calls, session.is_grouping, row.source, row.failed),
            (session.has_counted_call, session.has_counted_failure, session.unused_list),
            (history.starts.failed[number as usize], history.starts.stalls.get(&number)),
            has_crashed.then(|| row.duration_micros() / MINUTE),
        ))
    };
    let numbers = 0..data.sessions.len() as u32;
    for number in numbers.clone() {
        let own = (data.sessions[number as usize].row.map(|row| row.time), number);
        class(number).into_iter().for_each(|class| {
            let known = last.entry(class).or_insert(own);
            *known = own.max(*known);
        });
    }
    numbers.map(|number| class(number).map_or(number, |class| last[&class].1)).collect()
}

impl Day<'_> {
    /// The row that stands for a session is the day's to count only if the session is.
    fn is_own(&self, row: &Row) -> bool {
        !row.is_session() || self.are_whole[row.session as usize]
    }

    /// The cells, by source and the commonest first, and each row's cell.
    fn count(&self) -> (Counted, Vec<Option<u32>>) {
        let (data, marked) = (self.history.data, Marked::new(self.history));
        let mut counted = Counted::default();
        counted.is_of_one_machine = self.history.names().is_of_one_machine;
        counted.longest_auth_loop = marked.longest_auth_loop;
        let add = |(call, &marks): (Call, _)| {
            let row = Row {
                session: self.stand_ins[call.row.session as usize],
                time: CompactTime::UNKNOWN,
                tenant: 0,
                duration_ms: f32::NAN,
                request_bytes: f32::NAN,
                response_bytes: f32::NAN,
                items: 0,
                place: Place::default(),
                is_summarised: true,
                ..call.row
            };
            let cell = CountedCell {
                row,
                outcome: unsigned(call.outcome),
                marks,
                count: 1,
                first: call.row.time,
                last: call.row.time,
            };
            self.is_own(&call.row).then(|| counted.add(cell, &data.sessions[row.session as usize]))
        };
        let mut of_rows: Vec<_> = self.history.calls().zip(&marked.of_rows).map(add).collect();
        for &Row { tenant, role, failed, is_baseline, .. } in
            data.rows.iter().filter(|row| self.is_own(row))
        {
            *counted
                .of_tenants
                .entry(TenantKey { tenant, role, failed, is_baseline })
                .or_default() += 1;
        }
        counted.of_tenants.sort_unstable_keys();
        let mut cells: Vec<_> = counted.cells.drain(..).enumerate().collect();
        cells.sort_by_key(|(_, cell)| (cell.row.source, Reverse(cell.count)));
        let mut numbers = vec![0; cells.len()];
        (0..).zip(&cells).for_each(|(new, (old, _))| numbers[*old] = new);
        of_rows.iter_mut().flatten().for_each(|cell| *cell = numbers[*cell as usize]);
        counted.cells = cells.into_iter().map(|(_, cell)| cell).collect();
        (counted, of_rows)
    }

    /// The rows that are kept, their labels, and the hash up to which that is all of them.
    fn sample(&self, divisor: u32) -> (Vec<Row>, Vec<Label>, u32) {
        let drawn = sample::draw_share(self.history.names(), self.history.calls(), divisor);
        // `Some` for a row that is kept, and true if that is not by chance.
        let mut are_picked: Vec<_> =
            self.telling_rows().into_iter().map(|it| it.then_some(true)).collect();
        for call in drawn.calls {
            are_picked[call.index as usize] = Some(call.is_drawn_for_error);
        }
        let kept = self.history.calls().zip(are_picked).filter(|(call, _)| self.is_own(&call.row));
        let (rows, labels) = kept
            .filter_map(|(call, is_picked)| {
                let label = Label {
                    outcome: unsigned(call.outcome),
                    unit: call.unit,
                    is_picked: is_picked?,
                };
                Some((Row { is_summarised: true, ..call.row }, label))
            })
            .unzip();
        (rows, labels, drawn.limit)
    }

    /// For each row, whether the judge would miss it: those of the stand-ins, the first and last of each
    /// source, and the opening of a session that is not whole and has done no work yet.
    fn telling_rows(&self) -> Vec<bool> {
        let data = self.history.data;
        let mut are_telling = vec![false; data.rows.len()];
        let (mut sources, mut sessions) = (vec![None; data.sources.len()], HashMap::default());
        for (index, row) in data.rows.iter().enumerate().filter(|(_, row)| self.is_own(row)) {
            are_telling[index] = sources[row.source as usize].replace(index).is_none();
            if self.are_whole[row.session as usize] {
                are_telling[index] |= self.stand_ins[row.session as usize] == row.session;
            } else if !self.have_worked[row.session as usize] {
                let seen = sessions.entry(row.session).or_insert(0);
                *seen += 1;
                are_telling[index] |= *seen <= OPENING_ROWS;
            }
        }
        sources.into_iter().flatten().for_each(|last| are_telling[last] = true);
        are_telling
    }

    /// When each instance was heard from, and how many calls each client made.
    fn pace(&self) -> (Vec<Beat>, LeftOut) {
        let data = self.history.data;
        let (mut beats, mut left_out) = (Vec::<Beat>::new(), LeftOut::default());
        let step = |row: &Row| row.time.micros().map(|micros| micros.div_euclid(BEAT_MICROS));
        let mut of_sources = vec![None::<(Beat, u32)>; data.sources.len()];
        for rows in data.rows.chunk_by(|one, next| step(one) == step(next)) {
            let mut sources = Vec::new();
            for row in rows.iter().filter(|row| self.is_own(row)) {
                let (beat, work) = of_sources[row.source as usize].get_or_insert_with(|| {
                    sources.push(row.source);
                    (Beat { first: row.time, last: row.time, source: row.source, rows: 0 }, 0)
                });
                (beat.last, beat.rows) = (row.time, beat.rows + 1);
                *work += u32::from(data.requests[row.request].is_work && !row.is_session());
            }
            let mut of_instances = HashMap::default();
            for (beat, work) in sources.into_iter().filter_map(|it| of_sources[it as usize].take())
            {
                let source = &data.sources[beat.source];
                if let Some(micros) = beat.first.micros().filter(|_| work > 0) {
                    left_out.add_calls(micros, source.client_name.as_ref(), work);
                }
                let number = *of_instances.entry(&source.instance).or_insert_with(|| {
                    beats.push(Beat { rows: 0, ..beat });
                    beats.len() - 1
                });
                let own = &mut beats[number];
                (own.last, own.rows) = (own.last.max(beat.last), own.rows + beat.rows);
            }
        }
        (beats, left_out)
    }
}

/// An error's signature depends on the question, which may declare it expected.
fn unsigned(outcome: CallOutcome) -> CallOutcome {
    if outcome.signature().is_some() { CallOutcome::Error(0) } else { outcome }
}

/// `cells` has each row's cell, and `session` gives a row's session as the list names it.
fn list_calls(
    counted: &Counted,
    rows: &[Row],
    cells: &[Option<u32>],
    session: impl Fn(u32) -> Result<u32, u32>,
) -> Vec<Vec<u8>> {
    let (day, mut first_cells) = (&counted.days[0], HashMap::default());
    for (number, cell) in (0..).zip(&counted.cells) {
        first_cells.entry(cell.row.source).or_insert(number);
    }
    // Calls with the same session, tenant and source are listed as one run.
    let key = |(index, row): (u32, &Row)| {
        [row.session, row.tenant, row.source, index]
            .iter()
            .fold(0, |key, &it| key << 32 | u128::from(it))
    };
    let mut order: Vec<u128> = (0..).zip(rows).map(key).collect();
    order.par_sort_unstable();
    let mut measures = Measures::default();
    let list = CallList::new(order.into_iter().map(|key| key as u32).filter_map(|index| {
        let (row, cell) = (&rows[index as usize], cells[index as usize]?);
        if day.has_measures {
            measures.push(row);
        }
        let micros =
            row.time.micros().zip(day.start.micros()).map_or(0, |(time, start)| time - start);
        Some(ListedCall {
            first_cell: first_cells[&row.source],
            cell,
            tenant: row.tenant,
            session: session(row.session),
            minute: (micros / MINUTE) as u32,
        })
    }));
    [bitcode::encode(&list)]
        .into_iter()
        .chain(day.has_measures.then(|| bitcode::encode(&measures)))
        .collect()
}

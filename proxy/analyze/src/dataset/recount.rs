//! Goes through the counted calls of summarised days, as if they were rows.

use mcpblame_record::Stretch;
use mcpblame_record::micros::{DAY, MINUTE};

use super::counted::CountedCell;
use super::place::Place;
use super::{CallList, CompactTime, Dataset, Measures, Row};

/// A whole session that is not in the dataset gets a number from here on.
const SPARE_SESSIONS: u32 = 1 << 31;

impl Dataset {
    /// Gives each counted call of the wanted cells: its cell, its row with the time in whole minutes, and
    /// a number for its session. `since` leaves out the days before it.
    #[inline]
    pub(crate) fn for_each_counted(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        (since, with_measures): (CompactTime, bool),
        mut each: impl FnMut(usize, &Row, u32),
    ) {
        let (counted, mut spare) = (&self.counted, SPARE_SESSIONS);
        for day in counted.days.iter().filter(|it| it.start.plus_micros(DAY) > since) {
            let [cells, tenants, sessions] = &day.numbers;
            let wanted = |&cell: &u32| {
                let is_wanted = counted.cells[cell as usize].count > 0 && is_wanted(cell as usize);
                is_wanted.then_some(cell as usize)
            };
            let cells: Vec<_> = cells.iter().map(wanted).collect();
            if cells.iter().all(Option::is_none) {
                continue;
            }
            let measures: Option<Measures> =
                (day.has_measures && with_measures).then(|| day.unpack(day.first_part + 1));
            let (has_time, mut last_session) = (day.start != CompactTime::UNKNOWN, None);
            day.unpack::<CallList>(day.first_part).for_each(|index, call| {
                let Some(cell) = cells[call.cell as usize] else { return };
                let mut row = counted.cells[cell].row;
                row.tenant = tenants[call.tenant as usize];
                row.time =
                    day.start.plus_micros(i64::from(has_time) * i64::from(call.minute) * MINUTE);
                spare += u32::from(last_session.replace(call.session) != Some(call.session));
                let session = call.session.map_or(spare, |own| sessions[own as usize]);
                if let Some(measures) = &measures {
                    measures.fill_in(index, &mut row);
                    row.place = self.place_by_age(&row, session);
                }
                each(cell, &row, session);
            });
        }
    }

    /// A day's summary does not know when a session of an earlier day began.
    #[inline]
    pub(crate) fn place_by_age(&self, row: &Row, session: u32) -> Place {
        let begun = self.sessions.get(session as usize).and_then(|session| session.row?.time.get());
        match begun.zip(row.time.get()) {
            Some((begun, time)) if !Stretch::day_of(Some(time)).holds(Some(begun)) => {
                row.place.at_age(time.since(begun).as_secs() as i64)
            }
            _ => row.place,
        }
    }

    /// How many counted calls of the period are so, from the minute of `since` on. `is_so` sees only their cells.
    pub(crate) fn count_counted(&self, since: CompactTime, is_so: impl Fn(&Row) -> bool) -> u64 {
        let since = since.start_of_minute();
        let cells = &self.counted.cells;
        let is_own =
            |cell: &CountedCell| !cell.row.is_baseline && cell.last >= since && is_so(&cell.row);
        let within = cells.iter().filter(|cell| cell.first >= since && is_own(cell));
        let mut count = within.map(|cell| u64::from(cell.count)).sum();
        let is_cut = |cell: usize| cells[cell].first < since && is_own(&cells[cell]);
        self.for_each_counted(is_cut, (since, false), |_, row, _| {
            count += u64::from(row.time >= since)
        });
        count
    }
}

//! Gives each call its place in its session. Stateless calls have none.

use mcpblame_record::micros::SECOND;

use crate::dataset::Dataset;
use crate::dataset::place::Place;

/// Calls that a client sends together overlap each other, though one of them is the first.
const TOGETHER_MICROS: i64 = SECOND / 10;

/// What a session's rows have shown so far, in microseconds.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// The latest end of any of its calls. A ping does not reach what a call does, so it ends no pause.
    end: Option<i64>,
    /// Its last call that began alone: the row's index, and its start, pause and age.
    alone: Option<(usize, i64, [Option<i64>; 2])>,
}

/// The rows are in the order of time.
pub(super) fn fill_in(data: &mut Dataset) {
    let mut all = vec![Seen::default(); data.sessions.len()];
    for index in 0..data.rows.len() {
        let row = data.rows[index];
        let (session, request) =
            (&data.sessions[row.session as usize], &data.requests[row.request]);
        let is_call =
            request.is_work && !request.is_from_server && !row.is_session() && !session.is_grouping;
        let Some(start) = row.time.micros().filter(|_| is_call && !row.duration_ms.is_nan()) else {
            continue;
        };
        let (seen, begun) =
            (&mut all[row.session as usize], session.row.and_then(|first| first.time.micros()));
        // A summary does not say when the session's last call of that day was.
        let idle_since = seen.end.or(begun.filter(|_| !session.has_summarised_work));
        let [pause, age] = [idle_since, begun].map(|then| Some((start - then?).max(0) / SECOND));
        if row.is_summarised {
            data.rows[index].place = data.place_by_age(&row, row.session);
            continue;
        }
        let overlaps = seen.end > Some(start);
        data.rows[index].place = Place::new([Some(overlaps.into()), pause, age]);
        let first = seen.alone.filter(|(_, own, _)| overlaps && start - own < TOGETHER_MICROS);
        if let Some((first, _, [pause, age])) = first {
            data.rows[first].place = Place::new([Some(1), pause, age]);
        }
        seen.alone = (!overlaps).then_some((index, start, [pause, age]));
        seen.end = seen.end.max(Some(start + row.duration_micros()));
    }
}

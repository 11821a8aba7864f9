//! The part of the rules that looks at single calls, or at their order. It marks them, so that a day's
//! summary can count the marks and let the calls go.

use std::collections::BTreeMap;

use foldhash::HashMap;
use mcpblame_record::micros::MINUTE;
use mcpblame_record::{ErrorClass, NoticeKind, Outcome};

use super::evidence::notices;
use crate::context::tokens;
use crate::dataset::{CompactTime, Mark, Marks, Role, Row};
use crate::history::History;
use crate::summary::{Cell, TEXT};
use crate::traits::fields::split_path;

/// Claude Code refuses or cuts a result past this.
pub(super) const CAP_TOKENS: u64 = 25_000;
pub(super) const LOOP_REFUSALS: usize = 3;
/// A refusal this long after the last is a new attempt, and no loop.
const LOOP_MICROS: i64 = 10 * MINUTE;

pub(crate) struct Marked<'a> {
    history: &'a History<'a>,
    pub(crate) of_rows: Vec<Marks>,
    pub(crate) longest_auth_loop: usize,
}

impl<'a> Marked<'a> {
    pub(crate) fn new(history: &'a History<'a>) -> Self {
        let (troubled, mut of_rows) =
            (Troubled::new(history), vec![Marks::default(); history.data.rows.len()]);
        let (looping, longest) = auth_loops(history);
        let (stale, lost) = (stale_calls(history, &troubled), first_lost_calls(history, &troubled));
        let marked = [
            (Mark::LastAttempt, last_attempts(history, &troubled)),
            (Mark::OverCap, replies_over_cap(history, 1)),
            (Mark::OverTwiceTheCap, replies_over_cap(history, 2)),
            (Mark::AuthLoop, looping),
            (Mark::FirstStale, stale.iter().filter_map(|own| own.first().copied()).collect()),
            (Mark::Stale, stale.concat()),
            (Mark::Renewed, renewed(history, &lost)),
            (Mark::FirstLost, lost),
        ];
        for (mark, indexes) in marked {
            indexes.into_iter().for_each(|index| of_rows[index as usize].add(mark));
        }
        let longest_auth_loop = longest.max(history.data.counted.longest_auth_loop);
        Self { history, of_rows, longest_auth_loop }
    }

    /// Of the period, without the errors that are expected.
    pub(super) fn cells(&self, mark: Mark) -> Vec<Cell<'a>> {
        let history = self.history;
        let indexes = (0..).zip(&self.of_rows).filter(|(_, marks)| marks.has(mark));
        let counted = history.counted_cells(|marks| marks.has(mark));
        let counted = counted
            .filter(|cell| cell.row.is_in_totals() && !history.names().is_expected(cell.outcome));
        Cell::merged(history.cells_of(indexes.map(|(index, _)| index)), counted.collect())
    }

    /// The replies of which a model is shown more than the cap.
    pub(super) fn over_cap(&self) -> Vec<Cell<'a>> {
        let marked = |mark, copies| {
            let mut cells = self.cells(mark);
            cells.retain(|cell| copies_of_text(self.history, &cell.row) == copies);
            cells
        };
        Cell::merged(marked(Mark::OverCap, 1), marked(Mark::OverTwiceTheCap, 2))
    }
}

/// The indexes of the calls of each session and tenant that had a failure, in order.
struct Troubled<'a> {
    history: &'a History<'a>,
    indexes: Vec<u32>,
}

impl<'a> Troubled<'a> {
    fn new(history: &'a History<'a>) -> Self {
        let sessions = &history.data.sessions;
        let is_troubled: Vec<_> = sessions.iter().map(|it| it.has_counted_failure).collect();
        let is_wanted =
            |row: &Row| is_troubled[row.session as usize] && row.time.micros().is_some();
        let indexes = history.period_indexes(|_| true).filter(|&it| is_wanted(history.row(it)));
        let mut keys: Vec<_> = indexes
            .map(|index| u64::from(history.row(index).session) << 32 | u64::from(index))
            .collect();
        keys.sort_unstable();
        let mut indexes: Vec<_> = keys.into_iter().map(|it| it as u32).collect();
        for own in indexes.chunk_by_mut(|&a, &b| history.row(a).session == history.row(b).session) {
            own.sort_by_key(|&it| history.row(it).tenant);
        }
        Self { history, indexes }
    }

    fn sessions(&self) -> impl Iterator<Item = &[u32]> {
        let caller = |index| (self.history.row(index).session, self.history.row(index).tenant);
        self.indexes.chunk_by(move |&a, &b| caller(a) == caller(b))
    }
}

/// Failures after which their session never called that tool again.
fn last_attempts(history: &History<'_>, troubled: &Troubled<'_>) -> Vec<u32> {
    let (mut failures, mut last_called) =
        (Vec::new(), vec![usize::MAX; history.names().tools.len()]);
    for (number, indexes) in troubled.sessions().enumerate() {
        // An open session may yet try again, unless it has gone on to something else.
        let mut is_settled =
            history.data.sessions[history.row(indexes[0]).session as usize].has_ended();
        for call in indexes
            .iter()
            .rev()
            .map(|&index| history.call(index))
            .filter(|call| call.row.role == Role::Work)
        {
            let is_last = std::mem::replace(&mut last_called[call.tool as usize], number) != number;
            failures.extend((is_last && is_settled && call.row.failed).then_some(call.index));
            is_settled = true;
        }
    }
    failures
}

/// A model is shown the text or `structuredContent`, not both, and an image is not counted as text.
fn copies_of_text(history: &History<'_>, row: &Row) -> u64 {
    let paths =
        history.data.endings[row.ending].shape.as_ref().and_then(|it| history.data.shapes.get(it));
    let has = |wanted: &str| {
        paths.into_iter().flatten().filter_map(|it| split_path(it)).any(|it| it.0 == wanted)
    };
    match (has("content/*/data"), has(TEXT) && has("structuredContent")) {
        (true, _) => 0,
        (false, is_twice) => 1 + u64::from(is_twice),
    }
}

fn replies_over_cap(history: &History<'_>, copies: u64) -> Vec<u32> {
    let is_over_cap = |row: &Row| {
        tokens(row.response_bytes as u64) / copies > CAP_TOKENS
            && history.data.requests[row.request].is("tools/call")
    };
    history.period_indexes(is_over_cap).collect()
}

/// The refusals that are part of a loop, and the length of the longest. A client in a loop opens a new
/// session each time, and may bring a new token.
fn auth_loops(history: &History<'_>) -> (Vec<u32>, usize) {
    let is_refusal = |row: &Row| {
        let ending = &history.data.endings[row.ending];
        ending.class == Some(ErrorClass::Auth) && matches!(ending.http_status, Some(401 | 403))
    };
    let caller_of = |row: &Row| &history.data.sources[row.source].instance;
    let mut callers = HashMap::<_, Vec<_>>::default();
    for index in history.period_indexes(|row| row.role != Role::Session && is_refusal(row)) {
        callers.entry(caller_of(history.row(index))).or_default().push((index, history.row(index)));
    }
    if callers.is_empty() {
        return (Vec::new(), 0);
    }
    let mut successes = HashMap::<u32, Vec<CompactTime>>::default();
    successes.extend(callers.values().flatten().map(|(_, row)| (row.tenant, Vec::new())));
    for row in history
        .data
        .rows
        .iter()
        .filter(|row| history.data.endings[row.ending].outcome == Some(Outcome::Ok))
    {
        successes.get_mut(&row.tenant).into_iter().for_each(|times| times.push(row.time));
    }

    let (mut looping, mut longest) = (Vec::new(), 0);
    for rows in callers.into_values() {
        let goes_on = |(_, last): &(u32, &Row), (_, next): &(u32, &Row)| {
            let passed = &successes[&last.tenant];
            let has_passed = passed
                .get(passed.partition_point(|&it| it <= last.time))
                .is_some_and(|&it| it < next.time);
            !has_passed
                && last
                    .time
                    .micros()
                    .zip(next.time.micros())
                    .is_some_and(|(a, b)| b - a < LOOP_MICROS)
        };
        for run in rows
            .chunk_by(goes_on)
            .filter(|run| run.iter().filter(|(_, row)| row.failed).count() + 1 >= LOOP_REFUSALS)
        {
            longest = longest.max(run.len());
            looping.extend(run.iter().map(|it| it.0));
        }
    }
    (looping, longest)
}

fn first_lost_calls(history: &History<'_>, troubled: &Troubled<'_>) -> Vec<u32> {
    let is_lost = |index: &u32| {
        history.data.endings[history.row(*index).ending].failed_as(ErrorClass::SessionLost)
    };
    troubled.sessions().filter_map(|indexes| indexes.iter().copied().find(is_lost)).collect()
}

/// Those of the `lost` whose callers shook hands again later.
fn renewed(history: &History<'_>, lost: &[u32]) -> Vec<u32> {
    let data = history.data;
    let caller_of = |row: &Row| (row.tenant, &data.sources[row.source].instance);
    let is_start = |row: &&Row| !row.failed && data.requests[row.request].is("initialize");
    let starts = data.rows.iter().take_while(|_| !lost.is_empty()).filter(is_start);
    let last_starts: HashMap<_, _> = starts.map(|row| (caller_of(row), row.time)).collect();
    let is_renewed = |index: &u32| {
        let row = history.row(*index);
        last_starts.get(&caller_of(row)).is_some_and(|&start| start > row.time)
    };
    lost.iter().copied().filter(is_renewed).collect()
}

/// For each session, the calls that were refused after a change of the tool list that it did not fetch.
fn stale_calls(history: &History<'_>, troubled: &Troubled<'_>) -> Vec<Vec<u32>> {
    let (data, mut changes) = (history.data, BTreeMap::<u32, Vec<_>>::new());
    for notice in
        notices(history, NoticeKind::ListChanged).filter(|it| it.message.contains("/tools/"))
    {
        if let Some(&session) = data.session_numbers.get(&notice.session) {
            changes.entry(session).or_default().push(notice.time);
        }
    }
    let of_session = |indexes: &[u32]| {
        let changes = changes.get(&history.row(indexes[0]).session)?;
        let mut listed_at = None;
        let is_stale = |index: &u32| {
            let row = history.row(*index);
            if data.requests[row.request].is("tools/list") {
                listed_at = Some(row.time);
            }
            let refusals = [ErrorClass::InvalidArguments, ErrorClass::UnknownTool];
            let has_changed = |since| changes.iter().any(|&time| since < time && time <= row.time);
            refusals.into_iter().any(|class| data.endings[row.ending].failed_as(class))
                && row.role == Role::Work
                && listed_at.is_some_and(has_changed)
        };
        Some(indexes.iter().copied().filter(is_stale).collect())
    };
    troubled.sessions().filter_map(of_session).collect()
}

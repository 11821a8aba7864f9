//! Cuts a shared server's traffic into intervals for each client, and says which had far too few calls.
//! One person's or one agent's calls stop whenever their work is done, so those have no intervals.

mod grid;
mod silence;
mod usual;

use foldhash::HashMap;
use mcpblame_record::Timestamp;
use mcpblame_record::micros::SECOND;

use crate::coverage::Reading;
use crate::dataset::place::Place;
use crate::dataset::{CompactTime, Dataset, Ending, LeftOut, Request, Role, Row, Session, Source};
use crate::priors::TRAFFIC_SHARE;
use crate::ranking::ranked;
use crate::summary::typical::percentile;
use grid::{Grid, LENGTHS, MEAN_CALLS};
use silence::Silence;

/// Logs that still make this many intervals get up to this many calls in each, so that smaller clients show.
const ENOUGH_INTERVALS: i64 = 48;
const AMPLE_CALLS: i64 = 400;
const MAX_INTERVALS: i64 = 3000;
/// Calls come in sessions, so with fewer usual ones chance alone can empty an interval.
const MIN_USUAL_CALLS: f32 = 25.0;
/// A client has this many calls in its busier intervals. The others count as one.
const MIN_CLIENT_CALLS: u64 = 50;
const MAX_CLIENTS: usize = 7;
/// Logs that have been silent for longer are old logs.
const MAX_SILENCE: i64 = 86_400 * SECOND;

/// Until when all calls have arrived. Replicas ship their records at different times.
fn whole_until(data: &Dataset, rows: &[Row], reading: &Reading) -> Option<i64> {
    let (last, stale_after) = (rows.last()?.time.micros()?, reading.stale_after.as_micros() as i64);
    let is_recent = |row: &&Row| row.time.micros() > Some(last - stale_after);
    let mut lasts = HashMap::default();
    for row in rows.iter().rev().take_while(is_recent) {
        lasts.entry(&data.sources[row.source].instance).or_insert(row.time);
    }
    lasts.retain(|name, last| !data.has_stopped(name, *last));
    let due = reading.due_until.map(|due| due.micros() - stale_after);
    let due = due.filter(|due| (last..last + MAX_SILENCE).contains(due));
    due.or(lasts.into_values().min().and_then(CompactTime::micros)).or(Some(last))
}

fn grid(rows: &[Row], left_out: &LeftOut, end: i64) -> Option<Grid> {
    // A few rows may have a clock that is far out.
    let first = rows.get(rows.len() / 1000)?.time.micros()?;
    let first = left_out.counts().next().map_or(first, |(start, ..)| start.min(first));
    let all =
        rows.len() as i64 + left_out.counts().map(|(.., calls)| i64::from(calls)).sum::<i64>();
    let span = end - first;
    let [least, ample] = [MEAN_CALLS, AMPLE_CALLS].map(|calls| span / all * calls);
    let longest = LENGTHS[LENGTHS.len() - 1] * SECOND;
    let shortest =
        least.max(span / MAX_INTERVALS).max(ample.min(span / ENOUGH_INTERVALS).min(longest));
    let fits = |length: &i64| *length >= shortest && length % left_out.step() == 0;
    let length = LENGTHS.map(|it| it * SECOND).into_iter().find(fits)?;
    let start = (first.div_euclid(length) + 1) * length;
    Some(Grid { start, length, count: usize::try_from((end - start) / length).ok()? })
}

/// For each client that has enough, a source of it and its calls in each interval. Then the others'.
fn counts_of_clients(data: &Dataset, rows: &[Row], grid: Grid) -> Vec<(Source, Vec<f32>)> {
    let mut firsts = HashMap::default();
    let first = |(id, source): (u32, &'_ Source)| {
        Some(*firsts.entry(source.client_name.clone()?).or_insert(id))
    };
    let clients: Vec<_> = data.sources.iter().map(first).collect();
    // A stateless call is taken for that of the client that last shook hands for its tenant.
    let (mut of_tenants, mut counts) = (vec![None; data.tenants.len()], HashMap::default());
    for row in rows {
        let client = &mut of_tenants[row.tenant as usize];
        *client = clients[row.source as usize].or(*client);
        let is_work = data.requests[row.request].is_work && !row.is_session() && !row.is_summarised;
        if let Some(at) = row.time.micros().and_then(|time| grid.index_of(time)).filter(|_| is_work)
        {
            counts.entry(*client).or_insert_with(|| vec![0.0; grid.count])[at] += 1.0;
        }
    }
    for (time, name, calls) in data.left_out.counts() {
        let client = name.as_ref().and_then(|name| firsts.get(name).copied());
        if let Some(at) = grid.index_of(time) {
            counts.entry(client).or_insert_with(|| vec![0.0; grid.count])[at] += calls as f32;
        }
    }
    let busy = |own: &[f32]| percentile(own.iter().copied(), 75) as u64;
    let sizes = ranked(counts.iter().map(|(client, own)| (*client, busy(own))));
    let large = sizes.into_iter().filter(|(_, calls)| *calls >= MIN_CLIENT_CALLS);
    let named = large
        .filter_map(|(client, _)| Some((data.sources[client?].clone(), counts.remove(&client)?)));
    let mut all: Vec<_> = named.take(MAX_CLIENTS).collect();
    let others =
        Source { client_name: None, client_version: None, ..data.sources[rows[0].source].clone() };
    all.push((others, sums(counts.values(), grid)));
    all
}

fn sums<'c>(series: impl Iterator<Item = &'c Vec<f32>> + Clone, grid: Grid) -> Vec<f32> {
    (0..grid.count).map(|at| series.clone().map(|own| own[at]).sum()).collect()
}

/// The intervals in which calls went unrecorded, or in which the server had been shut down.
fn blind_spots(data: &Dataset, totals: &[f32], grid: Grid) -> Vec<bool> {
    let index = |time: CompactTime| grid.index_of(time.micros()?);
    let mut are_blind = vec![false; grid.count];
    for at in data.gaps.iter().filter(|gap| gap.requests > 0).filter_map(|gap| index(gap.time)) {
        let short = (0..at).rev().take_while(|&it| totals[it] < MIN_USUAL_CALLS);
        short.chain([at]).for_each(|it| are_blind[it] = true);
    }
    for at in data.stops.iter().filter_map(|(_, time)| index(*time)) {
        let silent = (at + 1..grid.count).take_while(|&it| totals[it] == 0.0);
        silent.for_each(|it| are_blind[it] = true);
    }
    are_blind
}

/// In the order of time, as the dataset's rows are.
pub(super) fn intervals(data: &mut Dataset, reading: &Reading) -> Option<Vec<Row>> {
    let latest = reading.latest_true_time();
    let rows = &data.rows[..data.rows.partition_point(|row| row.time <= latest)];
    let rows = &rows[rows.partition_point(|row| row.time == CompactTime::UNKNOWN)..];
    let end = data.is_shared().then(|| whole_until(data, rows, reading))??;
    let mut grid = grid(rows, &data.left_out, end)?;
    let silence = Silence::until(end, rows, &data.left_out);
    grid.count += usize::from(silence.is_some());
    let clients = counts_of_clients(data, rows, grid);
    let totals = sums(clients.iter().map(|(_, counts)| counts), grid);
    let (usual_totals, are_blind) = (usual::of(&totals, grid), blind_spots(data, &totals, grid));
    let period = rows.iter().find(|row| !row.is_baseline)?.time;

    let blank = Row {
        session: data.sessions.len() as u32,
        request: data.requests.id(Request::default()),
        ending: data.endings.id(Ending::default()),
        duration_ms: (grid.length / 1000) as f32,
        role: Role::Interval,
        failed: false,
        is_summarised: false,
        items: 0,
        place: Place::default(),
        ..rows[0]
    };
    data.sessions.push(Session::grouping());
    let (mut intervals, minutes) = (Vec::new(), blank.duration_ms / 60_000.0);
    for (source, counts) in clients {
        let source = data.sources.id(source);
        for (at, usual) in usual::of(&counts, grid).into_iter().enumerate() {
            let interval = |start: i64, calls: f32, failed: bool| {
                let time = CompactTime::new(Some(Timestamp::from_micros(start)));
                let is_baseline = time.plus_micros(grid.length) < period;
                Row { time, source, response_bytes: calls / minutes, failed, is_baseline, ..blank }
            };
            let stretch = grid.start_of(at)..grid.start_of(at + 1);
            if usual.least < MIN_USUAL_CALLS || are_blind[at] {
                continue;
            }
            if let Some(silence) = silence.filter(|silence| silence.start < stretch.end) {
                intervals
                    .extend(silence.pieces(stretch, usual.least).map(|it| interval(it, 0.0, true)));
                continue;
            }
            // Calls that another client has taken over are not lost. Near either line, nothing can be told.
            let (own, spare) = (counts[at] / TRAFFIC_SHARE, totals[at] - usual_totals[at].calls);
            let is_low = own < usual.calls && spare < 0.0;
            let is_clear = !is_low || (own < usual.least && spare < -usual.least / 2.0);
            intervals.extend(is_clear.then(|| interval(stretch.start, counts[at], is_low)));
        }
    }
    intervals.sort_by_key(|row| row.time);
    Some(intervals)
}

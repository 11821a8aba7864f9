//! Chooses which of a server's older rows stay: a sample of whole sessions from each part of the week,
//! and the latest calls of each tenant, build and kind of request, however rare it is.

use foldhash::{HashMap, HashSet};
use mcpblame_record::micros::HOUR;

use super::row::{Row, RowKind, key_of};
use crate::dataset::{REQUEST, SOURCE, TENANT};

/// Each stretch of this length has an equal share, so that a busy hour does not push out the week.
const STRETCH_MICROS: i64 = 6 * HOUR;
/// A stateless server has one endless session for each tenant, so sessions are taken in pieces.
const PIECE_ROWS: usize = 16;
/// A group keeps its calls back to this many good ones, as its share allows, and at most the last number.
const LATEST_CALLS: (usize, usize, usize) = (3, 30, 100);

/// The most that each may have, if together they are to fit the budget.
pub(super) fn fair_share(sizes: impl Iterator<Item = usize>, mut budget: usize) -> usize {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    for (at, &size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - at);
        if size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

fn stretch(row: &Row) -> i64 {
    row.micros.div_euclid(STRETCH_MICROS)
}

/// A session's first piece has the same rank in every batch, so one that two batches share stays whole.
pub(super) fn rank(batch: &mut [Row]) {
    batch.sort_unstable_by_key(|row| (row.session, row.micros));
    for session in batch.chunk_by_mut(|a, b| a.session == b.session) {
        for (number, piece) in session.chunks_mut(PIECE_ROWS).enumerate() {
            let first = piece[0];
            let own = (number > 0 || first.session == 0).then_some(first.micros);
            let rank = key_of((first.session, stretch(&first), own)) as u32 | 1;
            piece.iter_mut().for_each(|row| row.rank = rank);
        }
    }
}

/// For each of `older`, whether it stays. Both lists are in the order of time. What came before `onset`
/// has a budget of its own, so that a long incident does not become the usual.
pub(super) fn choose(older: &[Row], whole: &[Row], budget: usize, onset: Option<i64>) -> Vec<bool> {
    let (before, since) =
        older.split_at(older.partition_point(|row| onset.is_none_or(|it| row.micros < it)));
    let mut stays = of_each_stretch(before, budget);
    stays.extend(of_each_stretch(since, budget / 2));
    for (group, budget) in [(TENANT, 2 * budget), (SOURCE, budget / 4), (REQUEST, budget / 4)] {
        latest_of_each(group, older, whole, budget).into_iter().for_each(|at| stays[at] = true);
    }
    // A session is filed under its start, and is needed for as long as a call of it is.
    let kept = older.iter().zip(&stays).filter(|(_, stays)| **stays).map(|(row, _)| row);
    let live: HashSet<_> =
        kept.chain(whole).filter(|it| it.is_call()).map(|it| it.session).collect();
    for (row, stays) in older.iter().zip(&mut stays) {
        *stays |= !row.is_call() && row.session != 0 && live.contains(&row.session);
    }
    stays
}

fn of_each_stretch(rows: &[Row], budget: usize) -> Vec<bool> {
    let stretches = || rows.chunk_by(|a, b| stretch(a) == stretch(b));
    let share = fair_share(stretches().map(<[_]>::len), budget);
    let lowest = |rows: &[Row]| {
        let mut ranks: Vec<_> = rows.iter().map(|row| row.rank).collect();
        let limit = (share < ranks.len()).then(|| *ranks.select_nth_unstable(share).1);
        Vec::from_iter(rows.iter().map(|row| limit.is_none_or(|limit| row.rank < limit)))
    };
    stretches().flat_map(lowest).collect()
}

/// The indexes in `older`. Counting back to a number of good calls keeps a run of failures whole, and
/// leaves the rate of failures as it was.
fn latest_of_each(group: usize, older: &[Row], whole: &[Row], budget: usize) -> Vec<usize> {
    let (least, most, max_calls) = LATEST_CALLS;
    let is_work = |row: &&Row| row.kind == RowKind::Work;
    let mut counts: HashMap<_, _> =
        older.iter().filter(is_work).map(|row| (row.keys[group], [0; 2])).collect();
    let wanted = (budget / counts.len().max(1)).clamp(least, most);
    let mut is_needed = |row: &Row| {
        counts.get_mut(&row.keys[group]).filter(|_| is_work(&row)).is_some_and(|[good, all]| {
            let is_needed = *good < wanted && *all < max_calls;
            (*good, *all) = (*good + usize::from(!row.failed), *all + 1);
            is_needed
        })
    };
    whole.iter().rev().for_each(|row| _ = is_needed(row));
    (0..older.len()).rev().filter(|&at| is_needed(&older[at])).take(budget).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_small_keep_all_and_the_large_share_the_rest() {
        assert_eq!(fair_share([10, 5000, 20, 900].into_iter(), 1000), 485);
        assert_eq!(fair_share([10, 20].into_iter(), 30), usize::MAX);
    }
}

//! Spreads a pass over millions of rows across the cores.

use std::ops::Range;
use std::panic::resume_unwind;

/// Fewer are done before a thread has started.
const FEWEST_ROWS: usize = 100_000;
const MOST_THREADS: usize = 8;

/// One result for each part of `0..rows`, in order.
pub(super) fn in_parts<T: Send>(rows: usize, work: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
    if rows < 2 * FEWEST_ROWS {
        return vec![work(0..rows)];
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (parts, work) = (cores.min(MOST_THREADS).min(rows / FEWEST_ROWS), &work);
    std::thread::scope(|scope| {
        let start =
            |part: usize| scope.spawn(move || work(rows * part / parts..rows * (part + 1) / parts));
        let threads: Vec<_> = (0..parts).map(start).collect();
        threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

pub(super) fn both<A: Send, B>(
    rows: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    if rows < FEWEST_ROWS {
        return (first(), second());
    }
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| resume_unwind(panic)), second)
    })
}

//! The intervals in which calls are counted.

/// In seconds. The shortest is taken that has enough calls, and that makes not too many intervals.
pub(super) const LENGTHS: [i64; 8] = [30, 60, 120, 300, 600, 900, 1800, 3600];
pub(super) const MEAN_CALLS: i64 = 60;

/// In microseconds.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) start: i64,
    pub(super) length: i64,
    pub(super) count: usize,
}

impl Grid {
    pub(super) fn index_of(self, time: i64) -> Option<usize> {
        usize::try_from((time - self.start).div_euclid(self.length))
            .ok()
            .filter(|at| *at < self.count)
    }

    pub(super) fn start_of(self, index: usize) -> i64 {
        self.start + index as i64 * self.length
    }
}

//! What a reader offers so that large logs can be read a day at a time, and each day only once.
//!
//! Copies of a record have the same time. So the summaries of different stretches never overlap,
//! however the records are spread over files.

use std::sync::Arc;

use crate::micros::DAY;

use crate::{ColumnSink, Timestamp};

/// A day in UTC, or the part of one on one side of a period's edge. In microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    pub start: i64,
    /// The first instant that is left out.
    pub end: i64,
}

impl Stretch {
    /// It stands for the records that have no time.
    const UNTIMED: Self = Self { start: i64::MIN, end: i64::MIN + 1 };

    pub fn day_of(time: Option<Timestamp>) -> Self {
        time.map_or(Self::UNTIMED, |time| {
            Self::day_from(time.micros() - time.micros().rem_euclid(DAY))
        })
    }

    /// `start` is that of a whole day.
    pub fn day_from(start: i64) -> Self {
        if start == i64::MIN { Self::UNTIMED } else { Self { start, end: start + DAY } }
    }

    pub fn first(self) -> Option<Timestamp> {
        (self != Self::UNTIMED).then(|| Timestamp::from_micros(self.start))
    }

    pub fn day(self) -> Self {
        Self::day_of(self.first())
    }

    #[inline]
    pub fn holds(self, time: Option<Timestamp>) -> bool {
        (self.start..self.end).contains(&time.map_or(i64::MIN, Timestamp::micros))
    }

    /// The pieces into which these times cut it, in order.
    pub fn cut_at(self, cuts: &[Timestamp]) -> Vec<Self> {
        let inner = cuts.iter().filter(|cut| self.holds(Some(**cut))).map(|cut| cut.micros());
        let mut edges: Vec<_> = inner.chain([self.start, self.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        edges.windows(2).map(|pair| Self { start: pair[0], end: pair[1] }).collect()
    }
}

/// Gives one part of a summary, by its number. The large parts stay on disk until they are needed.
pub type SummaryParts = Arc<dyn Fn(usize) -> Vec<u8> + Send + Sync>;

/// Takes a summary for each stretch that it wants. It takes the records around those as any sink does.
pub trait SummarySink: ColumnSink + Sync {
    /// Takes the records of one stretch.
    type Builder: ColumnSink + Send;
    type Summary: Send;

    /// Whether logs of this size are better read through summaries.
    fn takes_summaries(&self, bytes: u64) -> bool;

    /// The names of the kinds of summary that will do, for a question about this many days.
    /// `summarise` makes the last.
    fn kinds(&self, days: usize) -> Vec<String>;

    /// The times at which a day has to be cut.
    fn cuts(&self) -> Vec<Timestamp>;

    fn wants(&self, stretch: Stretch) -> bool;

    fn builder(&self) -> Self::Builder;

    /// Returns the summary's parts.
    fn summarise(&self, builder: Self::Builder, stretch: Stretch, days: usize) -> Vec<Vec<u8>>;

    /// `None` if the parts are no summary of those kinds.
    fn open(&self, parts: SummaryParts) -> Option<Self::Summary>;

    /// A stretch that is not wanted only adds to what is known of sessions and tool lists.
    fn merge(&mut self, summary: Self::Summary, stretch: Stretch);
}

//! Sends each record to the builder of its stretch of time, and keeps only so many builders in memory.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::{Group, Reach, Record, Stretch, SummarySink, Timestamp};
use rayon::prelude::*;

use super::destination::{Destination, Once};
use crate::keyed::{KeyedRows, ReadGroup};
use crate::seen::SeenIds;
use crate::summary::Packed;

/// With more rows than this in all builders, those that have gone idle are summarised.
const MAX_OPEN_ROWS: usize = 600_000;
/// A builder is idle once this many rows have gone to others. A session's last record comes late.
const IDLE_ROWS: usize = 150_000;

/// Of zstd. Somebody is waiting for an answer, and nobody for `compact`.
const ANSWERING_LEVEL: i32 = 1;
const STORING_LEVEL: i32 = 16;

struct Open<B> {
    builder: B,
    seen: SeenIds,
    rows: usize,
    /// How many rows had come in all, when it got its last.
    last_used: usize,
}

pub(super) enum Closed {
    /// It has a summary from an earlier reading, so its records are dropped.
    Stored,
    /// With its kind.
    Summarised(String, Packed),
    /// A record came after it was summarised, so it has to be read again.
    Spoiled,
}

/// Which stretches are being read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Round {
    All,
    Only(Stretch),
    /// Only the records around them are still wanted.
    None,
}

pub(super) struct Router<'a, S: SummarySink> {
    pub(super) sink: &'a mut S,
    /// Of the records around the wanted stretches.
    seen: SeenIds,
    cuts: Vec<Timestamp>,
    pub(super) round: Round,
    open: BTreeMap<Stretch, Open<S::Builder>>,
    pub(super) closed: BTreeMap<Stretch, Closed>,
    /// Those that the question is known to have.
    pub(super) stretches: BTreeSet<Stretch>,
    /// The summaries are to be kept beside the logs, and nothing is to be answered.
    pub(super) is_only_storing: bool,
    rows: usize,
}

impl<'a, S: SummarySink> Router<'a, S> {
    pub(super) fn new(sink: &'a mut S) -> Self {
        let (cuts, seen, open, closed) =
            (sink.cuts(), SeenIds::default(), BTreeMap::new(), BTreeMap::new());
        Self {
            sink,
            seen,
            cuts,
            round: Round::All,
            open,
            closed,
            stretches: BTreeSet::new(),
            is_only_storing: false,
            rows: 0,
        }
    }

    /// Those of a day that the sink wants.
    pub(super) fn wanted_of(&self, day: Stretch) -> Vec<Stretch> {
        day.cut_at(&self.cuts).into_iter().filter(|stretch| self.sink.wants(*stretch)).collect()
    }

    /// How many days are judged together with this one: those of the period, or of its baseline.
    pub(super) fn days_with(&self, stretch: Stretch) -> usize {
        let part = |one: &Stretch| self.cuts.iter().filter(|cut| cut.micros() <= one.start).count();
        let together = self.stretches.iter().filter(|other| part(other) == part(&stretch));
        if self.sink.wants(stretch) { together.count() } else { usize::MAX }
    }

    /// Whether the records of a wanted stretch are taken in this round.
    pub(super) fn is_due(&self, stretch: Stretch) -> bool {
        match self.round {
            Round::All => !matches!(self.closed.get(&stretch), Some(Closed::Stored)),
            round => round == Round::Only(stretch),
        }
    }

    fn stretch_of(&self, time: Option<Timestamp>) -> Stretch {
        let day = Stretch::day_of(time);
        day.cut_at(&self.cuts).into_iter().find(|stretch| stretch.holds(time)).unwrap_or(day)
    }

    /// `None` if these rows of a wanted stretch are to be dropped.
    fn builder_for(&mut self, stretch: Stretch, rows: usize) -> Option<Once<'_, S::Builder>> {
        self.is_due(stretch).then_some(())?;
        if let Some(closed) = self.closed.get_mut(&stretch) {
            *closed = Closed::Spoiled;
            return None;
        }
        self.rows += rows;
        let open = self.open.entry(stretch).or_insert_with(|| Open {
            builder: self.sink.builder(),
            seen: SeenIds::default(),
            rows: 0,
            last_used: 0,
        });
        (open.rows, open.last_used) = (open.rows + rows, self.rows);
        Some(Once { sink: &mut open.builder, seen: &mut open.seen })
    }

    fn close_idle(&mut self) {
        if self.open.values().map(|open| open.rows).sum::<usize>() > MAX_OPEN_ROWS {
            let idle = self.open.iter().filter(|(_, open)| self.rows - open.last_used > IDLE_ROWS);
            let idlest = idle.min_by_key(|(_, open)| open.last_used).map(|(stretch, _)| *stretch);
            self.close(|stretch| Some(stretch) == idlest);
        }
    }

    pub(super) fn close(&mut self, is_wanted: impl Fn(Stretch) -> bool) {
        self.stretches.extend(self.open.keys());
        let wanted: Vec<_> =
            self.open.keys().copied().filter(|stretch| is_wanted(*stretch)).collect();
        let take =
            |stretch| Some((stretch, self.days_with(stretch), self.open.remove(&stretch)?.builder));
        let (builders, sink): (Vec<_>, _) =
            (wanted.into_iter().filter_map(take).collect(), &*self.sink);
        let level = if self.is_only_storing { STORING_LEVEL } else { ANSWERING_LEVEL };
        let summarise = |(stretch, days, builder)| {
            let packed = Packed::new(&sink.summarise(builder, stretch, days), level);
            (stretch, Closed::Summarised(sink.kinds(days).pop().unwrap_or_default(), packed))
        };
        let made: Vec<_> = builders.into_par_iter().map(summarise).collect();
        self.closed.extend(made);
    }
}

impl<S: SummarySink> Destination for Router<'_, S> {
    fn groups(&self) -> Option<Vec<Group>> {
        self.sink.groups()
    }

    fn reach(&self) -> Reach {
        self.sink.reach()
    }

    fn add(&mut self, record: Record) {
        let stretch = self.stretch_of(record.ts);
        if !self.sink.wants(stretch) {
            Once { sink: self.sink, seen: &mut self.seen }.add(record);
        } else if let Some(mut builder) = self.builder_for(stretch, 1) {
            builder.add(record);
            if self.rows.is_multiple_of(1024) {
                self.close_idle();
            }
        }
    }

    fn add_rows(&mut self, rows: &KeyedRows, mut taken: &[usize], read: &ReadGroup) {
        while let Some(&first) = taken.first() {
            let stretch = self.stretch_of(rows.times[first]);
            let count = taken.iter().take_while(|&&row| stretch.holds(rows.times[row])).count();
            let (own, rest) = taken.split_at(count);
            if !self.sink.wants(stretch) {
                Once { sink: self.sink, seen: &mut self.seen }.add_rows(rows, own, read);
            } else if let Some(mut builder) = self.builder_for(stretch, count) {
                builder.add_rows(rows, own, read);
            }
            taken = rest;
        }
        self.close_idle();
    }
}

//! When each instance, and each side of a trial, was heard from.

use std::time::Duration;

use foldhash::HashMap;
use mcpblame_record::{EndReason, Text, Timestamp};

use crate::dataset::{Beat, Dataset};

/// A pause is held against the one that is this far down among the longest.
const KEPT_PAUSES: usize = 5;

/// A row's index among those that are asked about, and its time.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) index: usize,
    pub(super) time: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) from: Sighting,
    pub(super) to: Sighting,
}

impl Pause {
    pub(super) fn length(&self) -> Duration {
        self.to.time.since(self.from.time)
    }
}

#[derive(Clone)]
pub(super) struct Stream {
    pub(super) first: Sighting,
    pub(super) last: Sighting,
    pub(super) rows: usize,
    /// The longest first.
    pub(super) pauses: Vec<Pause>,
    /// It has rows that are not the other builds'.
    pub(super) may_be_asked_about: bool,
    pub(super) has_other_builds: bool,
    /// Its proxy was stopped in good order after its last row.
    pub(super) has_left: bool,
}

impl Stream {
    fn note(stream: &mut Option<Self>, [seen, last]: [Sighting; 2], side: Option<bool>) {
        let own = stream.get_or_insert_with(|| Self {
            first: seen,
            last: seen,
            rows: 0,
            pauses: Vec::new(),
            may_be_asked_about: false,
            has_other_builds: false,
            has_left: false,
        });
        let pause = Pause { from: own.last, to: seen };
        if own.pauses.get(KEPT_PAUSES - 1).is_none_or(|it| it.length() < pause.length()) {
            own.pauses
                .insert(own.pauses.partition_point(|it| it.length() >= pause.length()), pause);
            own.pauses.truncate(KEPT_PAUSES);
        }
        own.last = Sighting { time: last.time.max(own.last.time), ..last };
        own.rows += last.index + 1 - seen.index;
        own.may_be_asked_about |= side != Some(false);
        own.has_other_builds |= side == Some(false);
    }

    pub(super) fn longest_pause(&self) -> Duration {
        self.pauses.first().map_or(Duration::ZERO, Pause::length)
    }

    /// How many rows it makes while the others make this many.
    pub(super) fn expected_rows(&self, of_others: usize) -> f64 {
        let in_long_pauses: usize = self
            .pauses
            .iter()
            .take(KEPT_PAUSES - 1)
            .map(|pause| (pause.to.index - pause.from.index).saturating_sub(1))
            .sum();
        let beside =
            (self.last.index + 1 - self.first.index - self.rows).saturating_sub(in_long_pauses);
        of_others as f64 * self.rows as f64 / beside.max(self.rows / 4).max(1) as f64
    }
}

pub(super) struct Streams<'a> {
    pub(super) all: Option<Stream>,
    /// The other builds', and the candidate's.
    pub(super) sides: [Option<Stream>; 2],
    pub(super) instances: Vec<(&'a Option<Text>, Stream)>,
}

impl<'a> Streams<'a> {
    pub(super) fn new(data: &'a Dataset, beats: &[Beat], sides: Option<&[Option<bool>]>) -> Self {
        let mut numbers = HashMap::default();
        let number = |instance| {
            let next = numbers.len();
            *numbers.entry(instance).or_insert(next)
        };
        let of_source: Vec<_> = data.sources.iter().map(|it| &it.1.instance).map(number).collect();
        let (mut all, mut of_sides, mut instances) =
            (None, [None, None], vec![None; numbers.len()]);
        let mut next = 0;
        for beat in beats {
            let index = next;
            next += beat.rows as usize;
            let Some((first, last)) = beat.first.get().zip(beat.last.get()) else { continue };
            let seen = [Sighting { index, time: first }, Sighting { index: next - 1, time: last }];
            let side = sides.and_then(|it| it[beat.source as usize]);
            let of_side = side.map(|it| &mut of_sides[usize::from(it)]);
            let streams = [&mut all, &mut instances[of_source[beat.source as usize]]];
            streams.into_iter().chain(of_side).for_each(|it| Stream::note(it, seen, side));
        }
        for session in &data.sessions {
            let is_shutdown = |life| data.lives[life].end_reason == Some(EndReason::Shutdown);
            let Some(row) = session.row.filter(|_| session.life.is_some_and(is_shutdown)) else {
                continue;
            };
            // A duration has seven digits.
            let length = (f64::from(row.duration_ms) * 1001.0) as i64;
            let end = row.time.get().map(|start| start.plus_micros(length));
            if let Some(stream) = &mut instances[of_source[row.source as usize]] {
                stream.has_left |= end >= Some(stream.last.time);
            }
        }
        for (instance, time) in &data.stops {
            if let Some(stream) = numbers.get(instance).and_then(|at| instances[*at].as_mut()) {
                stream.has_left |= time.get() >= Some(stream.last.time);
            }
        }
        let named =
            numbers.into_iter().filter_map(|(name, at)| Some((name, instances[at].take()?)));
        let mut instances: Vec<_> = named.collect();
        instances.sort_by_key(|it| it.0);
        Self { all, sides: of_sides, instances }
    }

    /// Of all instances together. Where sessions stay on one, each has few pauses of its own to go by.
    pub(super) fn usual_pause(&self) -> Duration {
        let pauses = self.instances.iter().flat_map(|(_, stream)| &stream.pauses);
        let mut lengths: Vec<_> = pauses.map(Pause::length).collect();
        lengths.sort();
        lengths.into_iter().nth_back(KEPT_PAUSES - 1).unwrap_or_default()
    }

    pub(super) fn of_instance(&self, name: &Option<Text>) -> Option<&Stream> {
        let at = self.instances.binary_search_by_key(&name, |it| it.0).ok()?;
        Some(&self.instances[at].1)
    }
}

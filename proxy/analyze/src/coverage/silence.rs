//! Records that should have come and have not: of a whole server, a side of a trial, or one replica.

use std::time::Duration;

use foldhash::HashSet;
use mcpblame_record::display::pluralize;
use mcpblame_record::{Side, Text, Timestamp};

use super::stream::{Pause, Stream, Streams};
use super::{Candidate, MIN_CALLS, MissingKind, PRESENT, Survey};
use crate::dataset::Row;
use crate::words::moment;

/// A silence is unusual at this many times the longest before it.
const UNUSUAL_SILENCE: u32 = 2;
/// A pause amid the records is a hole at this many times the usual one.
const UNUSUAL_PAUSE: u32 = 5;
/// With fewer rows a server has no pace that it could be expected to keep.
const MIN_ROWS_FOR_A_PACE: usize = 100;

impl Survey<'_> {
    pub(super) fn silences(&mut self, streams: &Streams<'_>, troubled: &[&Text]) {
        let Some(all) = &streams.all else { return };
        let end = self.reading.due_until.map_or(all.last.time, |it| it.max(all.last.time));
        match self.candidate {
            Some(candidate) => self.of_sides(streams, candidate, end),
            None => self.of_server(all, end),
        }
        // An agent's instance is idle whenever it likes.
        let is_beside_server = self.data.side == Side::Server.word();
        let usual = streams.usual_pause();
        for (name, stream) in streams.instances.iter().filter(|it| it.1.may_be_asked_about) {
            let is_replica =
                is_beside_server || (self.candidate.is_some() && !stream.has_other_builds);
            if let Some(name) = name.as_ref().filter(|_| is_replica) {
                self.of_replica(name, stream, all, usual, troubled.contains(&name));
                self.holes_in(name, stream, usual);
            }
        }
    }

    fn is_stale(&self, stream: &Stream, end: Timestamp) -> bool {
        end.since(stream.last.time) > self.reading.stale_after
    }

    fn is_unusually_silent(&self, stream: &Stream, end: Timestamp) -> bool {
        self.is_stale(stream, end)
            && end.since(stream.last.time) > UNUSUAL_SILENCE * stream.longest_pause()
    }

    fn add_silence(&mut self, of: &str, stream: &Stream) {
        let message = format!("No call{of} has arrived since {}.", moment(stream.last.time, false));
        self.add(MissingKind::Quiet, true, message);
    }

    /// A laptop that is idle is missing nothing.
    fn of_server(&mut self, all: &Stream, end: Timestamp) {
        let has_pace = all.rows >= MIN_ROWS_FOR_A_PACE
            && all.last.time.since(all.first.time) > self.reading.stale_after
            && !self.data.is_of_one_machine();
        if (self.reading.expects_traffic && self.is_stale(all, end))
            || (has_pace && self.is_unusually_silent(all, end))
        {
            self.add_silence("", all);
        }
    }

    fn of_sides(&mut self, streams: &Streams<'_>, candidate: &Candidate<'_>, end: Timestamp) {
        let names = [" of the other builds".to_owned(), format!(" of {}", candidate.name)];
        for (name, stream) in names.iter().zip(&streams.sides).rev() {
            if let Some(stream) = stream.as_ref().filter(|it| self.is_stale(it, end)) {
                self.add_silence(name, stream);
            }
        }
        let Some(others) = &streams.sides[0] else { return };
        let side = |row: &Row| candidate.sides[row.source as usize];
        let tool = |row: &Row| self.data.requests[row.request].name();
        let requests: HashSet<_> = self
            .rows
            .iter()
            .filter(|row| side(row) == Some(false))
            .map(|row| row.request)
            .collect();
        let tools: HashSet<_> = requests.iter().map(|it| self.data.requests[*it].name()).collect();
        let is_unmatched = |(index, row): &(usize, &Row)| {
            let is_alone =
                *index > others.last.index || (row.failed && !tools.contains(&tool(row)));
            side(row) == Some(true) && row.is_counted_call() && is_alone
        };
        let unmatched = self.rows.iter().enumerate().filter(is_unmatched);
        let (count, failed) =
            unmatched.fold((0, 0), |sum, (_, row)| (sum.0 + 1, sum.1 + u64::from(row.failed)));
        let message = format!(
            "Nothing of the other builds stands beside {} of {}: they came later than the others' \
             last, or failed in a tool that the others were not asked for.",
            pluralize(count, "call"),
            candidate.name
        );
        // The last call or two are always without a match.
        if count >= MIN_CALLS || failed > 2 {
            self.add_unseen(MissingKind::Unmatched, count, message);
        }
    }

    /// Replicas ship at different times, so one may be behind for a while. That is waited for only
    /// if it had the trouble: otherwise the trouble would seem to have ended.
    fn of_replica(
        &mut self,
        name: &str,
        stream: &Stream,
        all: &Stream,
        usual: Duration,
        had_trouble: bool,
    ) {
        if stream.has_left {
            return;
        }
        let whole_until = self.coverage.whole_until.get_or_insert(stream.last.index);
        *whole_until = stream.last.index.min(*whole_until);
        let silence = all.last.time.since(stream.last.time);
        let is_behind = had_trouble && silence > UNUSUAL_SILENCE * usual;
        let is_silent = is_behind
            || (self.is_unusually_silent(stream, all.last.time) && silence > UNUSUAL_PAUSE * usual);
        let is_gone = (self.candidate.is_none() && silence > PRESENT.0)
            || self.was_taken_over(stream, stream.last.time, silence);
        if is_silent && !is_gone {
            self.add_silence(&format!(" from {name}, which was not seen to stop,"), stream);
        }
    }

    /// Whether the others made up for most of its calls, as they do when it is out of rotation. A
    /// candidate's share is too small for that to show, and it is bad news either way.
    fn was_taken_over(&self, stream: &Stream, from: Timestamp, silence: Duration) -> bool {
        let length = silence.min(from.since(stream.first.time));
        let index_at = |time| self.beats.partition_point(|beat| beat.first.get() <= Some(time));
        let [start, middle, end] = [from.minus(length), from, from.plus(length)].map(index_at);
        let [before, after] = [start..middle, middle..end]
            .map(|beats| self.beats[beats].iter().map(|beat| f64::from(beat.rows)).sum::<f64>());
        let share = stream.rows as f64 / (stream.last.index + 1 - stream.first.index) as f64;
        self.candidate.is_none() && after >= before * (1.0 - share / 2.0)
    }

    /// A file that never arrived leaves a pause in which the other replicas went on.
    fn holes_in(&mut self, name: &str, stream: &Stream, usual: Duration) {
        let is_unusual = |pause: &&Pause| pause.length() > UNUSUAL_PAUSE * usual;
        for pause in stream.pauses.iter().filter(is_unusual) {
            let calls = stream.expected_rows(pause.to.index - pause.from.index - 1) as u64;
            let [from, to] = [pause.from, pause.to].map(|it| moment(it.time, false));
            let message = format!(
                "{name} has no record from {from} to {to}, when it would have had about {}.",
                pluralize(calls, "call")
            );
            if calls >= MIN_CALLS && !self.was_taken_over(stream, pause.from.time, pause.length()) {
                self.add_unseen(MissingKind::Quiet, calls, message);
            }
        }
    }
}

//! What is missing from a server's records, and whether it could hide trouble.
//!
//! What was seen still proves trouble. But while anything that `could_hide_trouble` is missing, the
//! state is not `steady`, the gate does not pass, and an alert does not end.

mod silence;
mod stream;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use mcpblame_record::display::pluralize;
use mcpblame_record::{Flag, NoticeKind, Outcome, Text, Timestamp};
use serde::Serialize;

use crate::dataset::{Beat, CompactTime, Dataset, Role, Row};
use crate::words::moment;
use stream::Streams;

/// With fewer calls than this, one in seven could fail and none be seen.
pub(crate) const MIN_CALLS: u64 = 20;
/// With fewer on a release, it could fail every second call and none be seen.
const MIN_CALLS_SINCE_A_CHANGE: u64 = 5;
/// This share of the calls can be lost, and all have failed, without making a cause.
const TOLERATED_SHARE: f64 = 0.001;
/// With this many unseen calls for each that was seen, `watch` tells that it is blind.
const BLINDING_SHARE: f64 = 0.25;
/// Clocks that are kept in time differ by far less.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// The present is the last hour, or as far back as it takes to have this many rows.
const PRESENT: (Duration, usize) = (Duration::from_secs(3600), 100);
/// Records are shipped at least this often, under the default settings.
pub const STALE_AFTER: Duration = Duration::from_secs(300);
/// With the manifests' settings, a record is usually in the bucket within this time.
pub const SHIPPING_TIME: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingKind {
    Gap,
    Unobserved,
    Unread,
    Quiet,
    ClockAhead,
    CutShort,
    TooFewCalls,
    /// Calls of a candidate that no call of the other builds can be set beside.
    Unmatched,
}

#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub kind: MissingKind,
    pub message: String,
    pub could_hide_trouble: bool,
}

/// A file or a bucket that could not be read whole.
#[derive(Clone)]
pub struct UnreadSource {
    pub name: String,
    pub cause: String,
    /// Where its name tells whose records it has.
    pub server: Option<Text>,
    /// None of its records is later.
    pub written: Option<Timestamp>,
}

/// What only the reader of the logs knows.
#[derive(Clone)]
pub struct Reading {
    pub now: Option<Timestamp>,
    /// Records should reach this far. `None` for logs that end where they end.
    pub due_until: Option<Timestamp>,
    pub stale_after: Duration,
    /// Any silence longer than that is missing, and not only one that the server is not used to.
    pub expects_traffic: bool,
    /// Only the latest records matter, and not the whole period.
    pub is_of_the_present: bool,
    pub unread: Vec<UnreadSource>,
    /// Retention has deleted records of the period, up to this time.
    pub pruned_until: Option<Timestamp>,
    /// Replicas ship their records at different times, so those after this may be of only some of them.
    pub shipped_until: Option<Timestamp>,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            now: None,
            due_until: None,
            stale_after: STALE_AFTER,
            expects_traffic: false,
            is_of_the_present: false,
            unread: Vec::new(),
            pruned_until: None,
            shipped_until: None,
        }
    }
}

impl Reading {
    /// A record from after this has a clock that runs ahead.
    pub(crate) fn latest_true_time(&self) -> CompactTime {
        self.now.map_or(CompactTime::LAST, |now| CompactTime::new(Some(now.plus(CLOCK_SKEW))))
    }
}

/// A build on trial. Only what it could hide behind is asked about.
pub(crate) struct Candidate<'a> {
    pub(crate) name: &'a str,
    /// For each source: true for its own, false for another build's, and `None` if that is not known.
    pub(crate) sides: &'a [Option<bool>],
    /// The index of its first row.
    pub(crate) first: usize,
    /// The share of its calls that may be unseen.
    pub(crate) margin: f64,
}

impl Candidate<'_> {
    pub(crate) fn side(&self, row: &Row) -> Option<bool> {
        self.sides[row.source as usize]
    }
}

#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Coverage {
    pub missing: Vec<Missing>,
    /// Calls that are known, or reckoned, to have been made and not judged.
    #[serde(skip)]
    pub(crate) unseen_calls: u64,
    /// Each replica that is still expected to write has written up to this row.
    #[serde(skip)]
    pub(crate) whole_until: Option<usize>,
    /// So many calls were not recorded or not observed that the rest may well look fine.
    #[serde(skip)]
    pub(crate) is_blinded: bool,
}

/// What is looked at, for the rules in this module and in `silence`.
struct Survey<'a> {
    data: &'a Dataset,
    reading: &'a Reading,
    candidate: Option<&'a Candidate<'a>>,
    /// The rows that are asked about, in the order of time, without any from a clock that runs ahead.
    rows: &'a [Row],
    /// The times of those rows, and of the calls of summarised days.
    beats: Vec<Beat>,
    /// What is missing from before this does not matter.
    from: Option<Timestamp>,
    coverage: Coverage,
    /// The indexes in `coverage.missing` of what has a number in `unseen_calls`.
    counted: Vec<usize>,
}

impl Coverage {
    /// `data.rows` are in the order of time. `troubled` are the instances that a cause is put down to.
    pub(crate) fn new(
        data: &Dataset,
        reading: &Reading,
        candidate: Option<&Candidate<'_>>,
        troubled: &[&Text],
    ) -> Self {
        let is_true = |row: &Row| row.time <= reading.latest_true_time();
        let (rows, ahead) = data.rows.split_at(data.rows.partition_point(is_true));
        let first = match candidate {
            Some(candidate) => candidate.first.min(rows.len()),
            None if reading.is_of_the_present => start_of_present(rows, data.left_out.until),
            None => rows.partition_point(|row| row.is_baseline),
        };
        let is_narrowed = first > 0 || candidate.is_some();
        let from = rows.get(first).and_then(|row| row.time.get()).filter(|_| is_narrowed);
        let (coverage, counted) = Default::default();
        let (rows, times) = (&rows[first..], CompactTime::new(from)..=reading.latest_true_time());
        let beats = beats(data, rows, times);
        let mut survey = Survey { data, reading, candidate, rows, beats, from, coverage, counted };

        let streams = Streams::new(data, &survey.beats, candidate.map(|it| it.sides));
        survey.unread_sources();
        survey.clocks_ahead(ahead);
        survey.silences(&streams, troubled);
        survey.gaps(&streams);
        survey.unobserved_calls();
        survey.calls_not_passed_on(&streams);
        survey.period_cut_short();
        if candidate.is_none() {
            survey.too_few_calls();
        }
        survey.weigh_unseen_calls();
        survey.coverage.whole_until = survey.coverage.whole_until.map(|it| first + it);
        survey.coverage
    }

    /// The first of what could hide trouble.
    pub fn blind_spot(&self) -> Option<&Missing> {
        self.missing.iter().find(|it| it.could_hide_trouble)
    }

    /// All that is missing but `TooFewCalls`, which is no loss, and which every young log has.
    pub fn losses(&self) -> impl Iterator<Item = &Missing> {
        self.missing.iter().filter(|it| it.kind != MissingKind::TooFewCalls)
    }
}

/// What is left out of a sample would look like holes.
fn start_of_present(rows: &[Row], sampled_until: Option<i64>) -> usize {
    let start = rows.last().and_then(|row| row.time.get()).map(|end| end.minus(PRESENT.0));
    let start = start.max(sampled_until.map(Timestamp::from_micros));
    rows.partition_point(|row| row.time.get() < start).min(rows.len().saturating_sub(PRESENT.1))
}

fn beats(data: &Dataset, rows: &[Row], times: RangeInclusive<CompactTime>) -> Vec<Beat> {
    let beat = |row: &Row| Beat { first: row.time, last: row.time, source: row.source, rows: 1 };
    let mut beats: Vec<_> = rows.iter().filter(|row| !row.is_summarised).map(beat).collect();
    beats.extend(data.counted.beats.iter().filter(|beat| times.contains(&beat.last)));
    beats.sort_by_key(|beat| beat.first);
    beats
}

impl Survey<'_> {
    fn add(&mut self, kind: MissingKind, could_hide_trouble: bool, message: String) {
        self.coverage.missing.push(Missing { kind, message, could_hide_trouble });
    }

    /// Counts the matching calls in the period that is asked about.
    fn count(&self, is_so: impl Fn(&Row) -> bool) -> u64 {
        let is_so = |row: &Row| is_so(row) && self.may_be_asked_about(row);
        let own = self.rows.iter().filter(|row| !row.is_summarised && is_so(row));
        own.count() as u64 + self.data.count_counted(CompactTime::new(self.from), is_so)
    }

    /// Whether these could hide trouble depends on how many they are all together.
    fn add_unseen(&mut self, kind: MissingKind, calls: u64, message: String) {
        if calls > 0 {
            self.coverage.unseen_calls = self.coverage.unseen_calls.saturating_add(calls);
            self.counted.push(self.coverage.missing.len());
            self.add(kind, false, message);
        }
    }

    fn weigh_unseen_calls(&mut self) {
        let share = self.candidate.map_or(TOLERATED_SHARE, |it| it.margin);
        let unseen = self.coverage.unseen_calls;
        let seen = if unseen > 0 { self.count(Row::is_counted) as f64 } else { 0.0 };
        let are_many = unseen as f64 > share * seen;
        let is_lost = |at: &usize| self.coverage.missing[*at].kind != MissingKind::Quiet;
        self.coverage.is_blinded = unseen >= MIN_CALLS
            && unseen as f64 > BLINDING_SHARE * seen
            && self.counted.iter().any(is_lost);
        self.counted.iter().for_each(|&at| self.coverage.missing[at].could_hide_trouble = are_many);
    }

    /// Failures that the other builds have lost could only count for a candidate.
    fn may_be_asked_about(&self, row: &Row) -> bool {
        self.candidate.is_none_or(|it| it.side(row) != Some(false))
    }

    /// A loss is noted after it has happened, and a file is written after its records.
    fn is_recent(&self, time: Option<Timestamp>) -> bool {
        time.zip(self.from).is_none_or(|(time, from)| time >= from.minus(self.reading.stale_after))
    }

    /// One damaged line may be all that is left of many.
    fn unread_sources(&mut self) {
        let is_ours = |it: &&UnreadSource| it.server.is_none() || it.server == self.data.server;
        let own =
            self.reading.unread.iter().filter(is_ours).filter(|it| self.is_recent(it.written));
        let own: BTreeMap<_, _> = own.rev().map(|it| (&it.name, &it.cause)).collect();
        if let Some((name, cause)) = own.first_key_value() {
            let more = match own.len() as u64 - 1 {
                0 => String::new(),
                count => format!(" Nor could {}.", pluralize(count, "other file")),
            };
            let message = format!("{name} could not be read whole: {cause}.{more}");
            self.add(MissingKind::Unread, true, message);
        }
    }

    fn clocks_ahead(&mut self, ahead: &[Row]) {
        let Some((last, time)) = ahead.last().and_then(|row| Some((row, row.time.get()?))) else {
            return;
        };
        let instance = self.data.sources[last.source].instance.as_deref().unwrap_or("a proxy");
        let own = ahead.iter().filter(|row| row.role != Role::Start && !row.is_summarised);
        let since = self.reading.latest_true_time();
        let count =
            own.count() as u64 + self.data.count_counted(since, |row| row.role != Role::Start);
        let message = format!(
            "The clock of {instance} runs ahead: it has dated {} as late as {}.",
            pluralize(count.max(1), "record"),
            moment(time, false)
        );
        self.add(MissingKind::ClockAhead, true, message);
    }

    fn gaps(&mut self, streams: &Streams<'_>) {
        let (mut requests, mut others) = (0_u64, 0_u64);
        for gap in self.data.gaps.iter().filter(|gap| self.is_recent(gap.time.get())) {
            if streams.of_instance(&gap.instance).is_none_or(|it| it.may_be_asked_about) {
                requests = requests.saturating_add(gap.requests);
                others = others.saturating_add(gap.others);
            }
        }
        let [requests_lost, others_lost] =
            [pluralize(requests, "request"), pluralize(others, "other record")];
        let message =
            format!("Not recorded, and in no figure here: {requests_lost} and {others_lost}.");
        match requests {
            0 if others > 0 => self.add(MissingKind::Gap, false, message),
            _ => self.add_unseen(MissingKind::Gap, requests, message),
        }
    }

    fn unobserved_calls(&mut self) {
        let count = self.count(|row| {
            row.role == Role::Uncounted
                && self.data.endings[row.ending].outcome == Some(Outcome::Unobserved)
        });
        let message = format!("The proxy did not see how {} ended.", pluralize(count, "call"));
        self.add_unseen(MissingKind::Unobserved, count, message);
    }

    /// The server never got these, so they say nothing of it.
    fn calls_not_passed_on(&mut self, streams: &Streams<'_>) {
        let failed_by_proxy = self.count(|row| {
            row.failed
                && self.data.endings[row.ending].has(Flag::ProxyFault)
                && row.is_counted_call()
        });
        let refusals = self.data.notices.iter().filter(|notice| {
            notice.kind == NoticeKind::Refused
                && notice.http_status >= Some(500)
                && self.is_recent(notice.time.get())
                && streams.of_instance(&notice.instance).is_none_or(|it| it.may_be_asked_about)
        });
        let count = failed_by_proxy + refusals.map(|notice| notice.count).sum::<u64>();
        let message =
            format!("The proxy itself failed or refused {}.", pluralize(count, "request"));
        self.add_unseen(MissingKind::Unobserved, count, message);
    }

    fn period_cut_short(&mut self) {
        if let Some(time) = self.reading.pruned_until.filter(|it| self.is_recent(Some(*it))) {
            let time = moment(time, false);
            let message =
                format!("Retention has deleted records up to {time}, so the period is not whole.");
            self.add(MissingKind::CutShort, true, message);
        }
        // What goes on shows in the rows that are left.
        let period =
            self.data.rows.iter().find(|row| !row.is_baseline).and_then(|it| it.time.micros());
        let has_baseline = self.data.rows.first().is_some_and(|row| row.is_baseline);
        if let Some(micros) =
            self.data.left_out.until.filter(|it| !has_baseline || Some(*it) > period)
        {
            let time = moment(Timestamp::from_micros(micros), false);
            let message = format!("The window is full, so it has every call only since {time}.");
            self.add(MissingKind::CutShort, false, message);
        }
    }

    /// A log of sessions alone has them in place of calls.
    fn too_few_calls(&mut self) {
        let has_calls = self.data.rows.iter().any(|row| !row.is_session());
        let calls = || {
            let all = self.data.rows.iter().filter(|row| !row.is_baseline);
            all.filter(|row| if has_calls { row.is_counted_call() } else { row.is_counted() })
        };
        let release = |row: &Row| {
            let source = &self.data.sources[row.source];
            source.build.as_ref().or(source.version.as_ref())
        };
        let latest = self.rows.iter().rev().find_map(release);
        let [all, of_latest] = [None, latest].map(|wanted| {
            let own = calls().rev().filter(|row| wanted.is_none() || release(row) == wanted);
            own.take(MIN_CALLS as usize).count() as u64
        });
        if all < MIN_CALLS {
            let message =
                format!("It has had {}, too few to say what is usual.", pluralize(all, "call"));
            self.add(MissingKind::TooFewCalls, true, message);
        } else if let Some(latest) = latest.filter(|_| of_latest < MIN_CALLS) {
            let message = format!("It has had only {} on {latest}.", pluralize(of_latest, "call"));
            self.add(MissingKind::TooFewCalls, of_latest < MIN_CALLS_SINCE_A_CHANGE, message);
        }
    }
}

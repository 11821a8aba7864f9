//! Reads large logs through a summary of each day.
//!
//! A stored summary is used if its inputs are exactly the files that have records of its day. The other
//! days are read, summarised, and stored for the next time. So is a day that the period's edge cuts,
//! but that is not stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mcpblame_record::{Stretch, SummarySink, Timestamp};
use rayon::prelude::*;

use super::Logs;
use super::routing::{Closed, Round, Router};
use super::scan::Scan;
use super::spans::{Portion, Span, Stamp};
use super::unread::Unread;
use crate::folder::{self, SUMMARIES};
use crate::summary::{Found, Header, Packed};
use crate::{cache, files};

type Inputs = BTreeMap<Stamp, Span>;

/// Beside the logs, a summary is kept only if it has at most this share of its inputs' bytes.
/// A small day would take more, and is quick to read. Long sessions take about a sixth.
const MAX_SHARE: f64 = 0.25;

/// A summary from an earlier reading that holds.
struct Stored {
    /// Among those that were found.
    number: usize,
    packed: Packed,
}

struct Days<'a, S: SummarySink> {
    logs: &'a Logs,
    scan: Scan<'a, Router<'a, S>>,
    found: Vec<Found>,
    /// What each day's new summary was made from. Reading another day again may find more files.
    made_from: BTreeMap<Stretch, Inputs>,
    /// The files of which all has been read.
    done: BTreeSet<PathBuf>,
}

impl Logs {
    /// Gives the sink all that [`Logs::scan`] would, but as summaries if the logs are large.
    pub fn scan_by_days(&self, sink: &mut impl SummarySink) -> Unread {
        if !self.bytes().is_some_and(|bytes| sink.takes_summaries(bytes)) {
            return self.scan(sink);
        }
        let cache = self.cache_of("summaries");
        let mut days = Days::new(self, sink, cache.as_deref());
        let stored = days.read_unsummarised();
        if let Some(cache) = &cache {
            let used = stored.values().map(|stored| &days.found[stored.number].path);
            used.filter(|path| path.starts_with(cache)).for_each(|path| cache::keep(path));
            cache.parent().into_iter().for_each(cache::sweep);
        }
        let mut all: BTreeMap<_, _> =
            stored.into_iter().map(|(day, it)| (day, it.packed)).collect();
        for (stretch, header, mut packed) in days.new_summaries() {
            if let Some((cache, header)) = cache.as_ref().zip(header) {
                let _ = files::write_private(&cache.join(header.file_name()), |out| {
                    packed.write(&header, out)
                });
            }
            all.insert(stretch, packed);
        }
        days.merge(all);
        days.read_around();
        days.finish()
    }

    /// Summarises each whole day that has no summary beside the logs yet, for `compact` to put there.
    pub(crate) fn summarise_days(
        &self,
        sink: &mut impl SummarySink,
    ) -> (Vec<(Header, Packed)>, Unread) {
        let mut days = Days::new(self, sink, None);
        days.scan.destination.is_only_storing = true;
        days.read_unsummarised();
        let mut bytes = BTreeMap::new();
        for (path, stamp, _) in days.scan.spans.all() {
            bytes.extend(path.metadata().map(|metadata| (stamp.clone(), metadata.len())));
        }
        let bounded = |(_, header, packed): (_, Option<Header>, _)| {
            let mut header = header?;
            let inputs: u64 = header.inputs.keys().filter_map(|stamp| bytes.get(stamp)).sum();
            if header.parts.iter().sum::<u64>() as f64 > MAX_SHARE * inputs as f64 {
                header.parts.clear();
            }
            Some((header, packed))
        };
        (days.new_summaries().into_iter().filter_map(bounded).collect(), days.finish())
    }
}

impl<'a, S: SummarySink> Days<'a, S> {
    fn new(logs: &'a Logs, sink: &'a mut S, cache: Option<&Path>) -> Self {
        let kinds = sink.kinds(usize::MAX);
        let of_buckets: Vec<_> = logs.copies().iter().flat_map(|it| it.summaries(&kinds)).collect();
        logs.bring(of_buckets.iter().map(PathBuf::as_path));
        let places = logs.folders().into_iter().map(|folder| folder.join(SUMMARIES));
        let places = places.chain(cache.map(PathBuf::from));
        let paths = places.flat_map(|place| folder::entries(&place)).chain(of_buckets);
        let (found, made_from, done) =
            (paths.filter_map(Found::at).collect(), BTreeMap::new(), BTreeSet::new());
        Self { logs, scan: Scan::new(logs, Router::new(sink)), found, made_from, done }
    }

    fn finish(self) -> Unread {
        self.scan.finish()
    }

    fn span_of(&self, path: &Path) -> Option<&Span> {
        self.scan.spans.of(path)
    }

    /// The files that are known to have records of each day.
    fn inputs(&self) -> BTreeMap<Stretch, Inputs> {
        let mut all = BTreeMap::<_, Inputs>::new();
        for (_, stamp, span) in self.scan.spans.all() {
            span.days().for_each(|day| {
                _ = all.entry(day).or_default().insert(stamp.clone(), span.clone())
            });
        }
        all
    }

    /// The days of which something could not be read.
    fn damaged_days(&self) -> BTreeSet<Stretch> {
        let days = self.scan.damaged.iter().flat_map(|(path, span)| {
            let known = path.as_deref().and_then(|path| self.span_of(path));
            span.days().chain(known.into_iter().flat_map(Span::days))
        });
        days.collect()
    }

    /// The summaries that were found and fit a day, the best first, each with its number.
    fn usable(&self, day: Stretch, inputs: &Inputs) -> Vec<(usize, &Found)> {
        let router = &self.scan.destination;
        let fits = |(_, Found { header, .. }): &(usize, &Found)| {
            header.day == day.start
                && header.inputs.keys().eq(inputs.keys())
                && (router.is_only_storing || !header.parts.is_empty())
        };
        let of_kind = |kind: String| {
            self.found.iter().enumerate().filter(fits).filter(move |(_, it)| it.header.kind == kind)
        };
        router.sink.kinds(router.days_with(day)).into_iter().flat_map(of_kind).collect()
    }

    /// Learns the times of these files, as far as that takes no reading of their records.
    fn survey(&mut self, paths: &[PathBuf]) {
        paths.iter().for_each(|path| _ = self.scan.spans.stamp(path));
        let unknown = paths.iter().filter(|path| self.span_of(path).is_none()).cloned().collect();
        self.scan.portions(unknown);
    }

    /// Reads those of the files that may have records for this round, the oldest first.
    fn read_due(&mut self, mut paths: Vec<PathBuf>) {
        let is_due = |router: &Router<'_, S>, span: Option<&Span>| {
            span.is_none_or(|span| {
                let mut stretches = span.days().flat_map(|day| router.wanted_of(day));
                stretches.any(|stretch| router.is_due(stretch) && span.overlaps(stretch))
            })
        };
        paths.retain(|path| is_due(&self.scan.destination, self.span_of(path)));
        paths.sort_by_cached_key(|path| {
            self.span_of(path).map(|span| span.last).or_else(|| likely_time(path))
        });
        self.logs.bring(paths.iter().map(PathBuf::as_path));
        self.done.extend(paths.iter().cloned());
        let (due, left): (Vec<_>, Vec<Portion>) = (self.scan.portions(paths).into_iter())
            .partition(|portion| is_due(&self.scan.destination, portion.span.as_ref()));
        left.iter().for_each(|portion| _ = self.done.remove(&portion.path));
        self.scan.read(&due);
    }

    /// Reads and summarises each wanted stretch that has no summary yet. Returns the stored ones that hold.
    fn read_unsummarised(&mut self) -> BTreeMap<Stretch, Stored> {
        let (logs, mut stored) = (self.logs, None);
        logs.in_listings(|paths| {
            stored.get_or_insert_with(|| self.choose_stored(&paths));
            self.survey(&paths);
            self.read_due(paths);
        });
        self.scan.destination.close(|_| true);
        // A file that was not known may have turned out to have records of a summarised day.
        let (inputs, damaged, mut stored) =
            (self.inputs(), self.damaged_days(), stored.unwrap_or_default());
        stored.retain(|day, stored| {
            let named = self.found[stored.number].header.inputs.keys();
            let is_as_named = inputs.get(day).is_some_and(|inputs| named.eq(inputs.keys()));
            let holds = is_as_named && !damaged.contains(day);
            self.scan.destination.closed.extend((!holds).then_some((*day, Closed::Spoiled)));
            holds
        });
        self.made_from = inputs;
        let closed = self.scan.destination.closed.iter();
        let spoiled =
            closed.filter(|(_, it)| matches!(it, Closed::Spoiled)).map(|(stretch, _)| *stretch);
        Vec::from_iter(spoiled).into_iter().for_each(|stretch| self.read_again(stretch));
        stored
    }

    fn choose_stored(&mut self, paths: &[PathBuf]) -> BTreeMap<Stretch, Stored> {
        let named = self.found.iter().flat_map(|found| found.header.inputs.clone());
        self.scan.spans.vouched.extend(named);
        self.survey(paths);
        let inputs = self.inputs();
        let router = &mut self.scan.destination;
        router.stretches = inputs.keys().flat_map(|day| router.wanted_of(*day)).collect();
        let whole =
            inputs.iter().filter(|(day, _)| self.scan.destination.wanted_of(**day) == [**day]);
        let candidates: Vec<_> =
            whole.map(|(day, inputs)| (*day, self.usable(*day, inputs))).collect();
        let verified = |(day, all): (Stretch, Vec<(usize, &Found)>)| {
            all.into_iter().find_map(|(number, found)| {
                Some((day, Stored { number, packed: found.verified()? }))
            })
        };
        let stored: BTreeMap<_, _> = candidates.into_par_iter().filter_map(verified).collect();
        self.scan.destination.closed.extend(stored.keys().map(|day| (*day, Closed::Stored)));
        stored
    }

    fn read_again(&mut self, stretch: Stretch) {
        let (logs, router) = (self.logs, &mut self.scan.destination);
        router.closed.remove(&stretch);
        router.round = Round::Only(stretch);
        logs.in_listings(|paths| {
            self.survey(&paths);
            self.read_due(paths);
        });
        self.scan.destination.close(|_| true);
        let inputs = self.inputs().remove_entry(&stretch);
        self.made_from.remove(&stretch);
        self.made_from.extend(inputs);
    }

    /// Those that were made since the last call. One that may be stored has a header.
    fn new_summaries(&mut self) -> Vec<(Stretch, Option<Header>, Packed)> {
        let damaged = self.damaged_days();
        let made = std::mem::take(&mut self.scan.destination.closed).into_iter();
        let with_header = |(stretch, closed): (Stretch, Closed)| {
            let Closed::Summarised(kind, packed) = closed else { return None };
            let inputs = self.made_from.remove(&stretch).filter(|_| !damaged.contains(&stretch));
            let header = inputs.map(|inputs| Header {
                kind,
                day: stretch.start,
                inputs,
                parts: packed.parts.clone(),
            });
            Some((stretch, header, packed))
        };
        made.filter_map(with_header).collect()
    }

    /// A few at a time are unpacked side by side.
    fn merge(&mut self, summaries: BTreeMap<Stretch, Packed>) {
        let mut summaries = summaries.into_iter().peekable();
        while summaries.peek().is_some() {
            let (batch, sink) = (
                summaries.by_ref().take(rayon::current_num_threads()),
                &*self.scan.destination.sink,
            );
            let open =
                |(stretch, packed): (Stretch, Packed)| (stretch, sink.open(packed.into_parts()));
            for (stretch, summary) in
                Vec::from_iter(batch).into_par_iter().map(open).collect::<Vec<_>>()
            {
                if let Some(summary) = summary.or_else(|| self.remake(stretch)) {
                    self.scan.destination.sink.merge(summary, stretch);
                }
            }
        }
    }

    /// For a stored summary that cannot be opened, as when another build of this version has made it.
    fn remake(&mut self, stretch: Stretch) -> Option<S::Summary> {
        self.read_again(stretch);
        let (_, _, packed) = self.new_summaries().pop()?;
        self.scan.destination.sink.open(packed.into_parts())
    }

    /// Sessions reach beyond the period, and tool lists are from before it. Summaries tell of those too.
    fn read_around(&mut self) {
        let router = &self.scan.destination;
        let (mut days, damaged) = (self.inputs(), self.damaged_days());
        days.retain(|day, _| router.wanted_of(*day) != [*day]);
        let mut unread: BTreeSet<_> = days.keys().copied().collect();
        days.retain(|day, _| router.wanted_of(*day).is_empty() && !damaged.contains(day));
        days.retain(|day, inputs| !self.usable(*day, inputs).is_empty());
        let mut is_merged = BTreeSet::new();
        loop {
            let reach = self.scan.destination.sink.reach();
            let is_within = |inputs: &Inputs| inputs.values().any(|span| span.is_within(&reach));
            let within = days.iter().find(|(_, inputs)| is_within(inputs)).map(|(day, _)| *day);
            let earlier = days.keys().rfind(|day| reach.lacks_earlier && day.first() < reach.first);
            let Some((day, inputs)) =
                within.or(earlier.copied()).and_then(|day| days.remove_entry(&day))
            else {
                break;
            };
            let sink = &*self.scan.destination.sink;
            let open = |(_, found): (usize, &Found)| sink.open(found.verified()?.into_parts());
            if let Some(summary) = self.usable(day, &inputs).into_iter().find_map(open) {
                self.scan.destination.sink.merge(summary, day);
                is_merged.insert(day);
            }
        }
        unread.retain(|day| !is_merged.contains(day));
        let mut paths = Vec::new();
        for (path, _, span) in self.scan.spans.all() {
            if !self.done.contains(path) && span.days().any(|day| unread.contains(&day)) {
                paths.push(path.clone());
            }
        }
        paths.sort();
        let rest = self.scan.portions(paths);
        self.scan.destination.round = Round::None;
        self.scan.read_within_reach(rest);
    }
}

/// Only the order of reading goes by it.
fn likely_time(path: &Path) -> Option<i64> {
    let named = folder::date_of_log(folder::file_name(path)).and_then(Timestamp::parse);
    let modified = || Some(crate::timestamp(path.metadata().ok()?.modified().ok()?));
    named.or_else(modified).map(Timestamp::micros)
}

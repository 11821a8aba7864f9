//! Reads large logs into datasets through a summary of each day, which the store keeps for the next time.
//!
//! A summary is the day's dataset. For `report` its calls are sums. For the judge, a server with many
//! calls has them counted, beside a sample, and one with few keeps all its rows.

mod counting;

use mcpblame_record::{
    ColumnSink, Columns, Group, Reach, Record, Selection, Stretch, SummaryParts, SummarySink,
    Timestamp, text_key,
};
use rayon::prelude::*;

use crate::dataset::{Dataset, DatasetBuilder, Span};
use crate::report;
use counting::{MANY_DAYS, SummaryLevel};

/// Raise it whenever a summary of the same records would differ.
const FORMAT: u32 = 2;
/// A server's day with more calls than this is summarised, unless the user says otherwise.
pub const EXACT_CALLS: u64 = 50_000;
/// Logs with fewer bytes than this for each of those calls are read in a moment.
const BYTES_OF_A_CALL: u64 = 320;

/// Why the logs are being read.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    First,
    /// Again, because a cause has to be counted by durations, sizes or places in a session.
    WithMeasures,
    /// Again, because a few days have most of the calls, and so need whole samples.
    WithWholeSamples,
    /// To be kept beside the logs, so as small as can be.
    Storing,
}

pub struct DailyBuilder {
    pub builder: DatasetBuilder,
    pub exact_calls: u64,
    pub pass: Pass,
}

impl DailyBuilder {
    /// Whether the sample is much smaller than the rows would give.
    pub fn needs_whole_samples(&self) -> bool {
        self.builder.servers.iter().any(|data| data.counted.is_too_thin(&data.rows))
    }

    /// The kinds of stored summary that will do. If there is none, the last kind is made.
    fn usable_levels(&self, days: usize) -> &'static [SummaryLevel] {
        match self.pass {
            Pass::Storing => &[SummaryLevel::SmallSample],
            Pass::WithWholeSamples => &[SummaryLevel::WholeSample],
            _ if days < MANY_DAYS as usize => &[SummaryLevel::WholeSample],
            Pass::WithMeasures => &[SummaryLevel::WholeSample, SummaryLevel::Measures],
            Pass::First => {
                &[SummaryLevel::WholeSample, SummaryLevel::Measures, SummaryLevel::SmallSample]
            }
        }
    }
}

impl ColumnSink for DailyBuilder {
    fn add(&mut self, record: Record) {
        self.builder.add(record);
    }

    fn groups(&self) -> Option<Vec<Group>> {
        self.builder.groups()
    }

    fn add_columns(&mut self, columns: &Columns<'_>) {
        self.builder.add_columns(columns);
    }

    fn reach(&self) -> Reach {
        self.builder.reach()
    }
}

pub struct DaySummary((Vec<Dataset>, Span));

impl SummarySink for DailyBuilder {
    type Builder = DatasetBuilder;
    type Summary = DaySummary;

    /// A filter by id leaves few rows, and would need summaries of its own.
    fn takes_summaries(&self, bytes: u64) -> bool {
        let is_large = bytes >= self.exact_calls.saturating_mul(BYTES_OF_A_CALL);
        is_large && self.builder.selection.id_filters().next().is_none()
    }

    fn kinds(&self, days: usize) -> Vec<String> {
        // Sessions are known by a hash, which may differ between machines.
        let version =
            format!("{} {FORMAT} {:x}", env!("CARGO_PKG_VERSION"), text_key(Some("session")));
        let (exact, drills) = (self.exact_calls, self.builder.selection.has_injected);
        let name = |what: String| format!("{version}: {what}, exact to {exact}, drills {drills}");
        match &self.builder.by {
            Some(by) => {
                let names: Vec<_> = by.iter().map(ToString::to_string).collect();
                vec![name(format!("report by {}", serde_json::json!(names)))]
            }
            None => self
                .usable_levels(days)
                .iter()
                .map(|it| name(format!("judge {}", *it as u8)))
                .collect(),
        }
    }

    fn cuts(&self) -> Vec<Timestamp> {
        let DatasetBuilder { selection, baseline, .. } = &self.builder;
        let start = baseline.as_ref().map(|baseline| baseline.start);
        [start, selection.since, selection.until].into_iter().flatten().collect()
    }

    fn wants(&self, stretch: Stretch) -> bool {
        self.builder.keeps(stretch.first())
    }

    fn builder(&self) -> DatasetBuilder {
        let mut builder = DatasetBuilder::new(Selection::default());
        builder.by = self.builder.by.clone();
        builder
    }

    fn summarise(&self, builder: DatasetBuilder, stretch: Stretch, days: usize) -> Vec<Vec<u8>> {
        let (mut datasets, span) = builder.into_parts();
        let level = self.usable_levels(days).last().copied().unwrap_or(SummaryLevel::WholeSample);
        let summarise = |data: &mut Dataset| {
            let is_large = data.rows.len() as u64 > self.exact_calls;
            match &self.builder.by {
                Some(by) => report::summarise(data, by, stretch, is_large),
                // Each program is judged apart, and only all the days together say which there are.
                None if is_large && data.may_be_several_servers() => {}
                None if is_large => return counting::summarise(data, stretch, level),
                None => {}
            }
            Vec::new()
        };
        let lists: Vec<_> = datasets.par_iter_mut().map(summarise).collect();
        let mut parts = vec![Vec::new()];
        for (data, own) in datasets.iter_mut().zip(lists) {
            data.counted.days.iter_mut().for_each(|day| day.first_part = parts.len());
            parts.extend(own);
        }
        parts[0] = bitcode::serialize(&(datasets, span)).expect("a dataset has only plain values");
        parts
    }

    fn open(&self, parts: SummaryParts) -> Option<DaySummary> {
        let (mut datasets, span): (Vec<Dataset>, Span) = bitcode::deserialize(&parts(0)).ok()?;
        for day in datasets.iter_mut().flat_map(|data| &mut data.counted.days) {
            day.parts = Some(parts.clone());
        }
        Some(DaySummary((datasets, span)))
    }

    fn merge(&mut self, summary: DaySummary, stretch: Stretch) {
        self.builder.merge(summary.0, stretch.first());
    }
}

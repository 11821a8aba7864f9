//! Reads logs into the dataset, for `report`, `diagnose`, `status` and the demo.

use mcpblame_analyze::coverage::Reading;
use mcpblame_analyze::daily::Pass;
use mcpblame_analyze::dataset::{Contents, Dataset, DatasetBuilder};
use mcpblame_analyze::diagnose::{Diagnosis, Incident, diagnose, incidents};
use mcpblame_analyze::report::{ServerReport, report};
use mcpblame_analyze::status::{Status, statuses};
use mcpblame_analyze::{Dimension, Options};
use mcpblame_record::micros::DAY;
use mcpblame_record::{Selection, Timestamp};
use mcpblame_store::{Logs, Unread};
use serde::Serialize;

use crate::flags::logs::SummaryFlags;
use crate::{progress, reading};

/// `status` has a hook waiting for it, so it does not read a year of logs.
pub(crate) const STATUS_DAYS: u32 = 45;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) servers: Vec<ServerReport>,
    pub(crate) unread: Unread,
    #[serde(skip)]
    pub(crate) contents: Contents,
}

#[derive(Serialize)]
pub(crate) struct Diagnoses {
    pub(crate) servers: Vec<Diagnosis>,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) unread: Unread,
    #[serde(skip)]
    pub(crate) contents: Contents,
}

/// Reads the logs, and gives them to `answer`. If the days' summaries have too small a sample, or a cause
/// needs durations or sizes that they lack, the logs are read again for those.
fn answered<T>(
    logs: &Logs,
    (builder, summaries): (DatasetBuilder, SummaryFlags),
    answer: impl Fn(Vec<Dataset>, Reading) -> Vec<T>,
    needs_measures: impl Fn(&T) -> bool,
) -> (Vec<T>, Unread, Contents) {
    let mut pass = Pass::First;
    progress::showing(logs, || {
        loop {
            let mut sink = summaries.of(builder.clone(), pass);
            let (unread, contents) = (logs.scan_by_days(&mut sink), sink.builder.contents());
            if pass == Pass::First && sink.needs_whole_samples() {
                pass = Pass::WithWholeSamples;
                continue;
            }
            let answers = answer(sink.builder.finish(), reading::of_scan(&unread, &contents));
            if pass != Pass::First || !answers.iter().any(&needs_measures) {
                return (answers, unread, contents);
            }
            pass = Pass::WithMeasures;
        }
    })
}

impl Report {
    pub(crate) fn read(
        logs: &Logs,
        by: &[Dimension],
        selection: Selection,
        summaries: SummaryFlags,
    ) -> Self {
        let killed = logs.liveness().killed().map(|(writer, _)| writer.into()).collect();
        let builder = DatasetBuilder::new(selection).with_details(by, killed);
        let (servers, unread, contents) =
            answered(logs, (builder, summaries), |datasets, _| report(datasets, by), |_| false);
        Self { servers, unread, contents }
    }
}

impl Diagnoses {
    /// Records from `baseline` until the period begins show what is usual.
    pub(crate) fn read(
        logs: &Logs,
        (selection, baseline): (Selection, Option<Timestamp>),
        options: &Options,
        summaries: SummaryFlags,
    ) -> Self {
        let pruned_until =
            logs.pruned_until().filter(|&time| selection.since.is_some_and(|since| since < time));
        // With no period given, local files may be a copy that ends where it ends.
        let is_until_now = selection.since.is_some() || logs.has_buckets();
        let due_until = reading::due_until(logs, &selection).filter(|_| is_until_now);
        let answer = |datasets, reading| {
            let reading = Reading { due_until, pruned_until, ..reading };
            diagnose(datasets, &Options { reading, ..options.clone() })
        };
        let builder = DatasetBuilder::new(selection).with_baseline(baseline);
        let (servers, unread, contents) =
            answered(logs, (builder, summaries), answer, |server| server.needs_measures);
        Self { incidents: incidents(&servers), servers, unread, contents }
    }
}

/// Of the last weeks in which anything was recorded.
pub(crate) fn read_statuses(logs: Logs, servers: Vec<String>) -> (Vec<Status>, Unread) {
    let logs = logs.only_latest(STATUS_DAYS);
    let answer = |datasets, reading| {
        let due_until = reading::due_until(&logs, &Selection::default());
        let reading = Reading { due_until, is_of_the_present: true, ..reading };
        statuses(datasets, &Options { reading, ..Options::default() })
    };
    let builder = DatasetBuilder::new(Selection { servers, ..Selection::default() });
    let (mut statuses, unread, _) =
        answered(&logs, (builder, SummaryFlags::default()), answer, |status| status.needs_measures);
    // A key's older days also bring the programs that no longer run under it.
    let last_used = |status: &Status| status.last_call.max(status.last_started);
    let newest = statuses.iter().filter_map(last_used).max();
    let since = newest.map(|time| time.plus_micros(-i64::from(STATUS_DAYS) * DAY));
    statuses.retain(|status| !status.runs.shares_its_key || last_used(status) >= since);
    (statuses, unread)
}

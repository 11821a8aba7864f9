//! Reads logs into the dataset, for `report`, `diagnose`, `status` and the demo.

use std::time::Duration;

use mcpblame_analyze::Dimension;
use mcpblame_analyze::coverage::Reading;
use mcpblame_analyze::dataset::{Contents, DatasetBuilder};
use mcpblame_analyze::diagnose::{Diagnosis, Incident, diagnose, incidents};
use mcpblame_analyze::report::{ServerReport, report};
use mcpblame_analyze::status::{Status, statuses};
use mcpblame_analyze::{Expected, Options};
use mcpblame_record::{Selection, Timestamp};
use mcpblame_store::{Logs, Unread};
use serde::Serialize;

use crate::{progress, reading};

/// `status` has a hook waiting for it, so it does not read a year of logs.
pub(crate) const STATUS_TIME: Duration = Duration::from_secs(45 * 24 * 3600);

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

impl Report {
    pub(crate) fn read(logs: &Logs, by: &[Dimension], selection: Selection) -> Self {
        let killed = logs.liveness().killed().map(|(writer, _)| writer.into()).collect();
        let mut builder = DatasetBuilder::new(selection).with_details(by, killed);
        let unread = progress::showing(logs, || logs.scan(&mut builder));
        let contents = builder.contents();
        let servers = report(&builder.finish(), by);
        Self { servers, unread, contents }
    }
}

impl Diagnoses {
    /// Records from `baseline` until the period begins show what is usual.
    pub(crate) fn read(
        logs: &Logs,
        selection: Selection,
        baseline: Option<Timestamp>,
        expected: Vec<Expected>,
    ) -> Self {
        let pruned_until =
            logs.pruned_until().filter(|&it| selection.since.is_some_and(|since| since < it));
        // With no period given, local files may be a copy that ends where it ends.
        let is_until_now = selection.since.is_some() || logs.has_buckets();
        let due_until = reading::due_until(logs, &selection).filter(|_| is_until_now);
        progress::showing(logs, || {
            let mut builder = DatasetBuilder::new(selection).with_baseline(baseline);
            let (unread, contents) = (logs.scan(&mut builder), builder.contents());
            let reading =
                Reading { due_until, pruned_until, ..reading::of_scan(&unread, &contents) };
            let servers = diagnose(builder.finish(), &Options { expected, reading });
            Self { incidents: incidents(&servers), servers, unread, contents }
        })
    }
}

/// Of the last weeks in which anything was recorded.
pub(crate) fn read_statuses(logs: Logs, servers: Vec<String>) -> (Vec<Status>, Unread) {
    let logs = logs.only_latest(STATUS_TIME);
    progress::showing(&logs, || {
        let mut builder = DatasetBuilder::new(Selection { servers, ..Selection::default() });
        let unread = logs.scan(&mut builder);
        let reading = Reading {
            due_until: reading::due_until(&logs, &Selection::default()),
            is_of_the_present: true,
            ..reading::of_scan(&unread, &builder.contents())
        };
        (statuses(builder.finish(), &Options { reading, ..Options::default() }), unread)
    })
}

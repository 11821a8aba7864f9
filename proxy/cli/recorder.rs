//! Joins a tap, an observer and a writer for one server.

use std::time::Instant;

use anyhow::Context;
use mcpblame_analyze::Checker;
use mcpblame_observe::contract::{CallToCheck, Checked};
use mcpblame_observe::record::{Flag, NoticeKind};
use mcpblame_observe::{Config, Masked, Observer, Record, Sink, Text, Timestamp};
use mcpblame_store::{
    Address, Destination, Exporter, Folder, Meter, Metrics, Role, Shipper, Watchers, Writer,
};
use mcpblame_transport::Tap;

use crate::drift::DriftWatch;
use crate::identity::Search;

const WARNING_INTERVAL_MICROS: i64 = 60_000_000;
const NO_THREAD: &str = "cannot start a thread";

/// Where one server's records go.
pub(crate) struct Outputs {
    /// With none, traffic passes and nothing is kept.
    pub(crate) destination: Option<Destination>,
    pub(crate) ship: Option<String>,
    pub(crate) otlp: Option<String>,
    pub(crate) queue_bytes: usize,
}

impl Outputs {
    pub(crate) fn folder(&self) -> Option<&Folder> {
        match &self.destination {
            Some(Destination::Folder(folder, ..)) => Some(folder),
            _ => None,
        }
    }

    pub(crate) fn start_shipper(
        &self,
        role: Role,
        metrics: Option<&Metrics>,
    ) -> anyhow::Result<Option<Shipper>> {
        let start = |(folder, url)| Shipper::start(folder, url, role, metrics.cloned());
        self.folder().cloned().zip(self.ship.clone()).map(start).transpose().context(NO_THREAD)
    }
}

pub(crate) enum Observed {
    Command(Vec<String>),
    Upstream(Address),
    Drill,
}

pub(crate) struct Recorder {
    pub(crate) tap: Tap,
    drift: Option<DriftWatch>,
    writer: Option<Writer>,
    exporter: Option<Exporter>,
}

impl Recorder {
    pub(crate) fn start(
        config: Config,
        outputs: Outputs,
        watchers: Watchers,
        server: Observed,
    ) -> anyhow::Result<Self> {
        let origin = Record {
            server: Some(config.server.clone()),
            side: config.side.field(),
            instance: config.instance.clone(),
            labels: config.labels.clone(),
            flags: config.is_injected.then(|| Flag::Injected.field().into_iter().collect()),
            ..Record::default()
        };
        let (upstream, search) = match server {
            Observed::Command(words) => (None, Search::Unstarted(words)),
            Observed::Upstream(address) => (Some(address), Search::Over),
            Observed::Drill => (None, Search::Over),
        };
        let meter = watchers.metrics.as_ref().map(|metrics| metrics.meter(&origin));
        let exporter = Exporter::start(outputs.otlp.as_deref(), &origin, upstream, meter.clone());
        let (exporter, folder) = (exporter.context(NO_THREAD)?, outputs.folder().cloned());
        let writer =
            outputs.destination.map(|it| Writer::start(it, &config.nonce, origin, watchers));
        let writer = writer.transpose().context(NO_THREAD)?;
        let outlet = |drift, search| Outlet {
            store: writer.as_ref().map(Writer::sink),
            meter: meter.clone(),
            exporter: exporter.clone(),
            drift,
            search,
            checker: Checker::default(),
            unreachable_at: None,
        };
        // What a drill lets the agent see is not the server's contract, and so has no drift.
        let drift = (writer.is_some() && !config.is_injected)
            .then(|| DriftWatch::new(folder, Box::new(outlet(None, Search::Over))));
        let observer = Observer::new(config, Box::new(outlet(drift.clone(), search)));
        let tap = Tap::start(observer, outputs.queue_bytes).context(NO_THREAD)?;
        Ok(Self { tap, drift, writer, exporter })
    }

    /// Returns by `deadline`, whatever is still unwritten.
    pub(crate) fn close(self, deadline: Instant) {
        self.tap.close(deadline);
        self.exporter.iter().for_each(Exporter::finish);
        self.drift.into_iter().for_each(|drift| drift.close(deadline));
        self.writer.into_iter().for_each(|writer| writer.close(deadline));
        self.exporter.into_iter().for_each(|exporter| exporter.wait(deadline));
    }
}

/// Where the observer's calls are checked and its records go. It also says on stderr what an
/// operator must act on, and would not look for in the records.
struct Outlet<S> {
    store: Option<S>,
    meter: Option<Meter>,
    exporter: Option<Exporter>,
    drift: Option<DriftWatch>,
    search: Search,
    checker: Checker,
    unreachable_at: Option<Timestamp>,
}

impl<S: Sink> Sink for Outlet<S> {
    fn check(&mut self, call: &CallToCheck<'_>) -> Checked {
        self.checker.check(call)
    }

    fn find_build(&mut self, has_spoken: bool) -> Option<Text> {
        self.search.poll(has_spoken)
    }

    fn record(&mut self, record: Masked) {
        let server = record.server.as_deref().unwrap_or_default();
        if [NoticeKind::OauthResourceMismatch.field(), NoticeKind::Refused.field()]
            .contains(&record.kind)
        {
            tracing::warn!(%server, "{}", record.message.as_deref().unwrap_or_default());
        } else if record.has_flag(Flag::ProxyError)
            && record.ts > self.unreachable_at.map(|at| at.plus_micros(WARNING_INTERVAL_MICROS))
        {
            self.unreachable_at = record.ts;
            tracing::warn!(%server, "{}", record.error_message.as_deref().unwrap_or("the upstream gave no response"));
        }
        if let Some(drift) = self.drift.as_ref().filter(|_| record.contract.is_some()) {
            drift.see(&record);
        }
        self.meter.iter().for_each(|meter| meter.count(&record));
        self.exporter.iter().for_each(|exporter| exporter.offer(&record));
        if let Some(store) = &mut self.store {
            store.record(record);
        }
    }

    fn flush(&mut self) {
        self.store.iter_mut().for_each(Sink::flush);
    }
}

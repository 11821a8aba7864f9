//! Joins a tap, an observer and a writer for one server.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use mcpblame_launch::identity::Search;
use mcpblame_launch::listener::listener_of;
use mcpblame_observe::{Config, Identity, Masked, Observer, Sink};
use mcpblame_record::micros::MINUTE;
use mcpblame_record::{Flag, NoticeKind, Record, Timestamp};
use mcpblame_store::{
    Destination, DriftWatch, Folder, Listeners, Monitor, Notifier, Role, Shipper, Writer,
};
use mcpblame_telemetry::{Exporter, Meter, Metrics};
use mcpblame_transport::Tap;
use mcpblame_transport::http::Upstream;

const WARNING_INTERVAL_MICROS: i64 = MINUTE;
const NO_THREAD: &str = "cannot start a thread";

/// Where one server's records go.
#[derive(Clone, PartialEq)]
pub(crate) struct Outputs {
    /// With none, traffic passes and nothing is kept.
    pub(crate) destination: Option<Destination>,
    pub(crate) ship: Option<String>,
    pub(crate) otlp: Option<String>,
    pub(crate) queue_bytes: usize,
}

impl Outputs {
    pub(crate) fn folder(&self) -> Option<&Folder> {
        self.destination.as_ref()?.folder()
    }

    pub(crate) fn start_shipper(
        &self,
        role: Role,
        metrics: Option<&Arc<Metrics>>,
    ) -> anyhow::Result<Option<Shipper>> {
        let Some((folder, url)) = self.folder().cloned().zip(self.ship.clone()) else {
            return Ok(None);
        };
        let shipper = Shipper::start(folder, url, role, None).context(NO_THREAD)?;
        metrics.iter().for_each(|metrics| metrics.add_shipper(&shipper.status));
        Ok(Some(shipper))
    }
}

pub(crate) enum Observed {
    Command(Vec<String>),
    Upstream(Upstream),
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
        metrics: Option<&Arc<Metrics>>,
        shipper: Option<Notifier>,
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
        let local_port = match &server {
            Observed::Upstream(upstream) if upstream.is_loopback() => Some(upstream.port()),
            _ => None,
        };
        let (upstream, search) = match server {
            Observed::Command(words) => (None, Search::Unstarted(words)),
            Observed::Upstream(it) => (Some((it.host().to_owned(), it.port())), Search::Over),
            Observed::Drill => (None, Search::Over),
        };
        let meter = metrics.map(|metrics| metrics.meter(&origin));
        let listeners =
            Listeners { monitor: metrics.map(|it| it.clone() as Arc<dyn Monitor>), shipper };
        let exporter = Exporter::start(outputs.otlp.as_deref(), &origin, upstream, meter.clone());
        let (exporter, folder) = (exporter.context(NO_THREAD)?, outputs.folder().cloned());
        let writer = outputs
            .destination
            .map(|destination| Writer::start(destination, &config.nonce, origin, listeners));
        let writer = writer.transpose().context(NO_THREAD)?;
        let sink = |drift, search| RecordSink {
            store: writer.as_ref().map(Writer::sink),
            meter: meter.clone(),
            exporter: exporter.clone(),
            drift,
            search,
            local_port,
            unreachable_at: None,
        };
        // What a drill lets the agent see is not the server's contract, and so has no drift.
        let drift = (writer.is_some() && !config.is_injected)
            .then(|| DriftWatch::new(folder, Box::new(sink(None, Search::Over))));
        let observer = Observer::new(config, Box::new(sink(drift.clone(), search)));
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
struct RecordSink<S> {
    store: Option<S>,
    meter: Option<Arc<Meter>>,
    exporter: Option<Exporter>,
    drift: Option<DriftWatch>,
    search: Search,
    local_port: Option<u16>,
    unreachable_at: Option<Timestamp>,
}

impl<S: Sink> Sink for RecordSink<S> {
    fn identify(&mut self, stderr: Option<&str>) -> Option<Identity> {
        self.search.poll(stderr)
    }

    fn listener(&mut self) -> Option<u64> {
        listener_of(self.local_port?)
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

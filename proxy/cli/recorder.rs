//! Joins a tap, an observer and a writer for one server.

use std::time::Instant;

use anyhow::Context;
use mcpblame_analyze::Checker;
use mcpblame_observe::contract::{CallToCheck, Checked};
use mcpblame_observe::record::{Flag, NoticeKind};
use mcpblame_observe::{Config, Masked, Observer, Record, Sink, Timestamp};
use mcpblame_store::{Destination, Writer};
use mcpblame_transport::Tap;

use crate::drift::DriftWatch;

const WARNING_INTERVAL_MICROS: i64 = 60_000_000;

pub(crate) struct Recorder {
    pub(crate) tap: Tap,
    drift: Option<DriftWatch>,
    writer: Option<Writer>,
}

impl Recorder {
    /// With no destination, traffic passes and nothing is kept.
    pub(crate) fn start(
        config: Config,
        destination: Option<Destination>,
        queue_bytes: usize,
    ) -> anyhow::Result<Self> {
        let origin = Record {
            server: Some(config.server.clone()),
            side: config.side.field(),
            instance: config.instance.clone(),
            labels: config.labels.clone(),
            ..Record::default()
        };
        let folder = match &destination {
            Some(Destination::Folder(folder, ..)) => Some(folder.clone()),
            _ => None,
        };
        let writer = destination.map(|it| Writer::start(it, &config.nonce, origin)).transpose();
        let writer = writer.context("cannot start a thread")?;
        let drift = writer.as_ref().map(|writer| DriftWatch::new(folder, Box::new(writer.sink())));
        let sink = Outlet {
            store: writer.as_ref().map(Writer::sink),
            drift: drift.clone(),
            checker: Checker::default(),
            unreachable_at: None,
        };
        let tap = Tap::start(Observer::new(config, Box::new(sink)), queue_bytes)
            .context("cannot start a thread")?;
        Ok(Self { tap, drift, writer })
    }

    /// Returns by `deadline`, whatever is still unwritten.
    pub(crate) fn close(self, deadline: Instant) {
        self.tap.close(deadline);
        self.drift.into_iter().for_each(|drift| drift.close(deadline));
        self.writer.into_iter().for_each(|writer| writer.close(deadline));
    }
}

/// Where the observer's calls are checked and its records go. It also says on stderr what an
/// operator must act on, and would not look for in the records.
struct Outlet<S> {
    store: Option<S>,
    drift: Option<DriftWatch>,
    checker: Checker,
    unreachable_at: Option<Timestamp>,
}

impl<S: Sink> Sink for Outlet<S> {
    fn check(&mut self, call: &CallToCheck<'_>) -> Checked {
        self.checker.check(call)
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
        if let Some(store) = &mut self.store {
            store.record(record);
        }
    }

    fn flush(&mut self) {
        self.store.iter_mut().for_each(Sink::flush);
    }
}

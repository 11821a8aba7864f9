//! Exports each call as a span over OTLP/HTTP. Spans wait in a short queue for a thread of their
//! own, and past that they are dropped and counted: the log is what must be complete.

mod collector;
mod settings;
mod span;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpblame_observe::Masked;
use mcpblame_record::{Event, Record};
use mcpblame_store::remote;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Meter;
use collector::Collector;
use settings::Settings;

pub use span::Address;

/// For one batch. The pauses between them add up to about half a minute.
const MAX_TRIES: u32 = 7;

#[derive(Default)]
struct SpanQueue {
    calls: VecDeque<Masked>,
    is_closed: bool,
    is_done: bool,
}

struct Shared {
    settings: Settings,
    meter: Option<Arc<Meter>>,
    state: Mutex<SpanQueue>,
    changed: Condvar,
}

#[derive(Clone)]
pub struct Exporter(Arc<Shared>);

impl Exporter {
    /// `None` unless `url` or the `OTEL_*` variables name a collector. Wrong settings are warned of,
    /// and stop nothing else.
    pub fn start(
        url: Option<&str>,
        origin: &Record,
        address: Option<Address>,
        meter: Option<Arc<Meter>>,
    ) -> std::io::Result<Option<Self>> {
        let Some(settings) = Settings::read(url, origin) else { return Ok(None) };
        let (state, changed) = Default::default();
        let exporter = Self(Arc::new(Shared { settings, meter, state, changed }));
        exporter.0.count(0, 0);
        let shared = exporter.0.clone();
        std::thread::Builder::new().name("exporter".into()).spawn(move || {
            shared.run(address.as_ref());
            shared.state().is_done = true;
            shared.changed.notify_all();
        })?;
        Ok(Some(exporter))
    }

    pub fn offer(&self, record: &Masked) {
        let Shared { settings, changed, .. } = &*self.0;
        if record.event() != Some(Event::Call) || !settings.sampler.keeps(record) {
            return;
        }
        let mut state = self.0.state();
        if state.calls.len() >= settings.queued_spans {
            return self.0.count(0, 1);
        }
        state.calls.push_back(record.clone());
        if [1, settings.batch_spans].contains(&state.calls.len()) {
            changed.notify_all();
        }
    }

    /// Begins to send what is left, with one try.
    pub fn finish(&self) {
        self.0.state().is_closed = true;
        self.0.changed.notify_all();
    }

    pub fn wait(self, deadline: Instant) {
        drop(
            self.0.wait_while(deadline.saturating_duration_since(Instant::now()), |it| !it.is_done),
        );
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, SpanQueue> {
        self.state.lock()
    }

    fn wait_while(
        &self,
        max: Duration,
        waiting: impl FnMut(&mut SpanQueue) -> bool,
    ) -> MutexGuard<'_, SpanQueue> {
        let mut state = self.state();
        self.changed.wait_while_for(&mut state, waiting, max);
        state
    }

    fn count(&self, exported: u64, dropped: u64) {
        self.meter.iter().for_each(|meter| meter.count_spans(exported, dropped));
    }

    /// Empty once it is closed and all are taken.
    fn next_batch(&self) -> Vec<Masked> {
        let max = self.settings.batch_spans;
        drop(self.wait_while(Duration::MAX, |it| it.calls.is_empty() && !it.is_closed));
        let mut state =
            self.wait_while(self.settings.delay, |it| it.calls.len() < max && !it.is_closed);
        let count = state.calls.len().min(max);
        state.calls.drain(..count).collect()
    }

    fn run(&self, address: Option<&Address>) {
        let collector = Collector::new(&self.settings);
        let mut has_warned = false;
        let mut tell = |problem: Option<&str>| match (
            std::mem::replace(&mut has_warned, problem.is_some()),
            problem,
        ) {
            (false, Some(cause)) => tracing::warn!(
                "cannot export spans: {cause}. Traffic and records go on, and dropped spans are counted"
            ),
            (true, None) => tracing::info!("exporting spans works again"),
            _ => {}
        };
        tell(collector.as_ref().err().map(String::as_str));
        loop {
            let spans: Vec<_> =
                self.next_batch().iter().map(|it| span::from_call(it, address)).collect();
            let count = spans.len() as u64;
            if count == 0 {
                return;
            }
            let taken = collector.as_ref().map_or(0, |it| self.export(it, spans, &mut tell));
            self.count(taken, count - taken);
        }
    }

    /// Returns how many the collector took.
    fn export(
        &self,
        collector: &Collector,
        spans: Vec<Span>,
        tell: &mut impl FnMut(Option<&str>),
    ) -> u64 {
        let count = spans.len() as u64;
        let body = collector.encode(spans);
        for tries in 1..=MAX_TRIES {
            let is_closed = self.state().is_closed;
            let Err(refusal) = collector.post(body.clone()) else {
                tell(None);
                return count;
            };
            tell(Some(&refusal.cause));
            match refusal.retry_after.filter(|_| !is_closed && tries < MAX_TRIES) {
                Some(asked) => {
                    drop(self.wait_while(asked.max(remote::pause_after(tries)), |it| !it.is_closed))
                }
                None => {
                    return refusal.rejected.map_or(0, |rejected| count.saturating_sub(rejected));
                }
            }
        }
        0
    }
}

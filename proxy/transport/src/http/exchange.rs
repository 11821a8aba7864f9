//! What the observer is told of one request and its response, whichever way they are forwarded.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpblame_observe::{ExchangeEnd, ExchangeId, Input, Peer};

use super::Route;
use crate::tap::TapStream;

/// How long a request that the upstream did not take is still read, so that it gets its record.
pub(super) const UNSENT_BODY_TIME: Duration = Duration::from_secs(5);

/// Shared by both halves. However they end, the last to go tells the observer.
pub(super) struct Exchange {
    pub(super) route: Arc<Route>,
    /// `None` if the tap had no room for its head.
    id: Option<ExchangeId>,
    end: OnceLock<(ExchangeEnd, String)>,
    is_stream: AtomicBool,
}

impl Exchange {
    pub(super) fn begin(route: &Arc<Route>, write_head: impl FnOnce(&mut Vec<u8>)) -> Arc<Self> {
        let id = route.last_exchange.fetch_add(1, Ordering::Relaxed);
        let id = route.tap.offer(Input::Request(id), write_head).map(|_| id);
        route.in_flight.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            route: route.clone(),
            id,
            end: OnceLock::new(),
            is_stream: AtomicBool::new(false),
        })
    }

    pub(super) fn respond(&self, is_stream: bool, write_head: impl FnOnce(&mut Vec<u8>)) {
        if let Some(id) = self.id {
            self.route.tap.insist(Input::Response(id), write_head);
        }
        if is_stream {
            self.is_stream.store(true, Ordering::Relaxed);
            self.route.in_flight.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.is_stream.load(Ordering::Relaxed)
    }

    /// The first word stands.
    pub(super) fn end(&self, end: ExchangeEnd, cause: String) {
        let _ = self.end.set((end, cause));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let dropped = if self.route.closing.is_cancelled() {
            ExchangeEnd::Shutdown
        } else {
            ExchangeEnd::ClientLeft
        };
        let (end, cause) = self.end.take().unwrap_or((dropped, String::new()));
        if let Some(id) = self.id {
            self.route.tap.note(Input::End(id, end), &cause);
        }
        if !self.is_stream() {
            self.route.in_flight.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// One half's copy.
pub(super) struct Tapped {
    pub(super) exchange: Arc<Exchange>,
    stream: TapStream,
}

impl Tapped {
    pub(super) fn new(exchange: Arc<Exchange>, from: Peer) -> Self {
        Self { stream: TapStream::of_exchange(exchange.id, from), exchange }
    }

    /// Call it before the last bytes go, so that the observer has the request before any reply.
    pub(super) fn end_request(mut self) {
        let tap = &self.exchange.route.tap;
        self.stream.end(tap);
        if let Some(id) = self.exchange.id {
            tap.note(Input::RequestEnd(id), "");
        }
    }

    pub(super) fn copy(&mut self, bytes: &[u8]) {
        self.stream.copy(&self.exchange.route.tap, bytes);
    }
}

impl Drop for Tapped {
    fn drop(&mut self) {
        self.stream.end(&self.exchange.route.tap);
    }
}

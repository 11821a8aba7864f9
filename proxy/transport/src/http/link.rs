//! Ties the end of a client's HTTP/1.1 connection to the end of its upstream connection.
//!
//! TCP does not say whether a client that stops sending has left, or still waits for its response.
//! If it stops right after its request, the upstream is told the same, and decides as it would
//! without us. If it stops later, it has left.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use mcpblame_observe::ExchangeEnd;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::ExchangeTap;

/// A request that was already on its way when the upstream closed gets a new connection.
const CLOSE_DELAY: Duration = Duration::from_millis(100);
/// After a request's last byte.
const HALF_CLOSE_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Link {
    /// The client speaks HTTP/2.
    pub(super) is_multiplexed: AtomicBool,
    /// The upstream does, and so cannot be told of a half-close.
    pub(super) has_multiplexed_upstream: AtomicBool,
    /// The client has stopped sending, and may still be reading.
    pub(super) half_closed: CancellationToken,
    /// hyper has taken the whole of the latest request for the upstream.
    pub(super) is_request_taken: AtomicBool,
    exchanges: AtomicUsize,
    last_begun: Mutex<Option<Instant>>,
    upstreams: AtomicUsize,
    upstream_ended: Notify,
}

impl Link {
    pub(super) fn is_multiplexed(&self) -> bool {
        self.is_multiplexed.load(Relaxed)
    }

    fn is_all_http1(&self) -> bool {
        !self.is_multiplexed() && !self.has_multiplexed_upstream.load(Relaxed)
    }

    /// Whether the end of the client's stream, which is read now, came with its latest request. A
    /// pipelined request has waited in a buffer, and nothing was read meanwhile.
    pub(super) fn is_half_close(&self, last_read: Instant) -> bool {
        let since = self.last_begun.lock().map_or(last_read, |it| it.max(last_read));
        self.exchanges.load(Relaxed) > 0 && self.is_all_http1() && since.elapsed() < HALF_CLOSE_TIME
    }

    pub(super) fn begin(self: &Arc<Self>, exchange: Arc<ExchangeTap>) -> OpenExchange {
        self.exchanges.fetch_add(1, Relaxed);
        *self.last_begun.lock() = Some(Instant::now());
        self.is_request_taken.store(false, Relaxed);
        OpenExchange { link: self.clone(), exchange }
    }

    /// Drives an upstream connection to its end.
    pub(super) fn spawn(self: &Arc<Self>, connection: impl Future + Send + 'static) {
        let link = self.clone();
        link.upstreams.fetch_add(1, Relaxed);
        tokio::spawn(async move {
            connection.await;
            link.upstreams.fetch_sub(1, Relaxed);
            link.upstream_ended.notify_one();
        });
    }

    /// Until an HTTP/1.1 client has lost its HTTP/1.1 upstream connection. An HTTP/2 server ends one
    /// with a GOAWAY, which costs no call, so its client keeps its own and gets a new one upstream.
    pub(super) async fn upstream_closed(&self) {
        loop {
            self.upstream_ended.notified().await;
            tokio::time::sleep(CLOSE_DELAY).await;
            if self.is_all_http1() && self.upstreams.load(Relaxed) == 0 {
                return;
            }
        }
    }
}

/// Held until the response has ended.
pub(super) struct OpenExchange {
    link: Arc<Link>,
    exchange: Arc<ExchangeTap>,
}

impl Drop for OpenExchange {
    fn drop(&mut self) {
        self.link.exchanges.fetch_sub(1, Relaxed);
        // Most servers take a half-close for a goodbye, so a reply that is missing is not their fault.
        if self.link.half_closed.is_cancelled() {
            self.exchange.end(ExchangeEnd::ClientLeft, String::new());
        }
    }
}

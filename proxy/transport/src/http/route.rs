//! A listener's settings, which a reload replaces, and its shutdown, which outlasts them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::connect::{Connector, UpstreamHttp};
use super::guard::Allowed;
use super::tls::Tls;
use super::upstream::Upstream;
use crate::Tap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostHeader {
    Keep,
    Rewrite,
}

#[derive(Clone)]
pub struct Options {
    pub upstream: Upstream,
    pub upstream_http: UpstreamHttp,
    pub tls: Tls,
    /// By default `Host` is kept for a loopback upstream, and rewritten for any other.
    pub host_header: Option<HostHeader>,
    pub allowed: Allowed,
    pub connect_timeout: Duration,
    pub max_connections: usize,
    pub max_header_bytes: usize,
    /// How long calls in flight get at shutdown.
    pub grace: Duration,
}

/// An exchange keeps the one that it began with.
pub(super) struct Route {
    pub(super) options: Options,
    pub(super) rewrites_host: bool,
    pub(super) connector: Connector,
    pub(super) tap: Tap,
}

impl Route {
    pub(super) fn new(options: Options, tap: Tap) -> Arc<Self> {
        let Options { upstream, upstream_http, tls, host_header, .. } = options.clone();
        let rewrites_host =
            host_header.map_or(!upstream.is_loopback(), |mode| mode == HostHeader::Rewrite);
        let connector = Connector::new(upstream, upstream_http, tls);
        Arc::new(Self { options, rewrites_host, connector, tap })
    }

    /// The reason for refusing a request with these headers.
    pub(super) fn check<'h>(
        &self,
        client_host: &'h [u8],
        hosts: impl Iterator<Item = &'h [u8]>,
        origins: impl Iterator<Item = &'h [u8]>,
    ) -> Result<(), String> {
        match self.rewrites_host || !self.options.allowed.is_empty() {
            true => self.options.allowed.check(hosts.chain([client_host]), origins),
            false => Ok(()),
        }
    }
}

/// All that the requests to one port share.
pub(super) struct Port {
    pub(super) route: Mutex<Arc<Route>>,
    /// Each exchange that will end by itself holds a clone: all but event streams.
    pub(super) in_flight: Arc<()>,
    /// From then on, each response closes its connection.
    pub(super) stop: CancellationToken,
    /// Ends the connections that have been idle since.
    pub(super) hanging_up: CancellationToken,
    /// Ends those and the event streams, once no reply is owed.
    pub(super) closing: Arc<CancellationToken>,
}

impl Port {
    pub(super) fn new(route: Arc<Route>) -> Self {
        let (in_flight, stop, closing) = <(_, _, Arc<CancellationToken>)>::default();
        Self { route: route.into(), in_flight, stop, hanging_up: closing.child_token(), closing }
    }

    pub(super) fn route(&self) -> Arc<Route> {
        self.route.lock().clone()
    }
}

//! Accepts connections, and at shutdown lets the calls on them finish.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use mcpblame_observe::Input;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connect::TCP_KEEPALIVE;
use super::forward::forward;
use super::pool::{MAX_HEADERS, Pool};
use super::route::{Options, Port, Route};
use super::sockets::ClientReader;
use crate::Tap;

const BACKLOG: u32 = 4096;
/// Between requests, and never during one. Longer than any client keeps a connection, so that it
/// is always the client that closes.
const IDLE_CONNECTION: Duration = Duration::from_secs(15 * 60);
const STREAMS_PER_CONNECTION: u32 = 1024;
const MAX_REFUSALS: usize = 256;
const REFUSAL_TIME: Duration = Duration::from_millis(500);
/// Longer than the observer takes to catch up.
const DRAIN_POLL: Duration = Duration::from_millis(30);
/// A busy client uses each of its connections in this many, and so learns that it is to close.
const QUIET_POLLS: u32 = 8;
/// While calls go on, idle connections are kept this long. Later, the upstream may have gone.
const LINGER_TIME: Duration = Duration::from_secs(5);
/// A client that has stopped sending may also have left, and nothing would tell us.
const HALF_CLOSED_TIME: Duration = Duration::from_secs(60);
/// What is left of that at shutdown.
const HALF_CLOSED_GRACE: Duration = Duration::from_secs(1);
const SEND_BUFFER_BYTES: usize = 128 << 10;

pub struct Proxy {
    listener: TcpListener,
    pub address: SocketAddr,
}

/// A proxy that is taking connections.
pub struct Serving {
    port: Arc<Port>,
    task: JoinHandle<()>,
}

impl Serving {
    /// For the requests that come from now on.
    pub fn reconfigure(&self, options: Options, tap: Tap) {
        *self.port.route.lock() = Route::new(options, tap);
    }

    /// The task ends once the calls in flight are over, or the grace period is.
    pub fn stop(self) -> JoinHandle<()> {
        self.port.stop.cancel();
        self.task
    }
}

impl Proxy {
    /// Call it inside the runtime. The upstream need not be there yet.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        // Each stream takes two.
        crate::allow_many_descriptors();
        let listener = bind(address)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// `hurry` cuts a shutdown short.
    pub fn serve(self, options: Options, tap: Tap, hurry: CancellationToken) -> Serving {
        let port = Arc::new(Port::new(Route::new(options, tap)));
        // Spawned here, hyper's generic code is compiled with this crate, as one unit that inlines well.
        Serving { task: tokio::spawn(accept(self.listener, port.clone(), hurry)), port }
    }
}

async fn accept(listener: TcpListener, port: Arc<Port>, hurry: CancellationToken) {
    let (connections, refusals) = (TaskTracker::new(), TaskTracker::new());
    let admit = |socket| {
        let route = port.route();
        if connections.len() < route.options.max_connections {
            connections.spawn(serve_connection(socket, server(&route.options), port.clone()));
        } else if refusals.len() < MAX_REFUSALS {
            refusals.spawn(refuse(socket, route));
        }
    };
    while let Some(accepted) = port.stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => admit(socket),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
    close(listener).for_each(admit);
    connections.close();
    let hanging_up = port.hanging_up.clone();
    tokio::spawn(async move {
        sleep(LINGER_TIME).await;
        hanging_up.cancel();
    });
    hurry.run_until_cancelled(drain(&port, &connections)).await;
    port.closing.cancel();
}

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    // On Windows this option would let another process take over the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Gives the connections that the kernel had already accepted. Their clients have sent a request.
fn close(listener: TcpListener) -> impl Iterator<Item = TcpStream> {
    let listener = listener.into_std().ok();
    let waiting = std::iter::from_fn(move || listener.as_ref()?.accept().ok());
    waiting.take(BACKLOG as usize).filter_map(|(socket, _)| {
        socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)).ok()
    })
}

fn server(options: &Options) -> auto::Builder<TokioExecutor> {
    // Above the limit itself, so that most refusals are ours and can name the flag.
    let hard_limit = options.max_header_bytes.saturating_mul(2).max(256 << 10);
    let mut server = auto::Builder::new(TokioExecutor::new());
    server
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_CONNECTION)
        .preserve_header_case(true)
        .auto_date_header(false)
        .max_headers(MAX_HEADERS)
        .max_buf_size(hard_limit);
    server
        .http2()
        .auto_date_header(false)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        .max_header_list_size(hard_limit.try_into().unwrap_or(u32::MAX));
    server
}

async fn serve_connection(
    socket: TcpStream,
    server: auto::Builder<TokioExecutor>,
    port: Arc<Port>,
) {
    let _ = socket.set_nodelay(true);
    let _ = SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(TCP_KEEPALIVE));
    let (pool, (reader, writer)) = (Arc::<Pool>::default(), socket.into_split());
    let link = &pool.link;
    let socket = TokioIo::new(tokio::io::join(ClientReader::new(reader, link.clone()), writer));
    let service = service_fn(|request| forward(port.clone(), pool.clone(), request));
    // HTTP/2 can say goodbye at any time. HTTP/1.1 can only in a response, and closing an idle
    // connection cuts a request that is on its way.
    let stopping = async {
        port.stop.cancelled().await;
        if !link.is_multiplexed() {
            port.hanging_up.cancelled().await;
        }
    };
    let has_left = async {
        link.half_closed.cancelled().await;
        port.stop.run_until_cancelled(sleep(HALF_CLOSED_TIME)).await;
        sleep(HALF_CLOSED_GRACE).await;
    };
    let mut connection = std::pin::pin!(server.serve_connection(socket, service));
    let served = 'serving: {
        tokio::select! {
            biased;
            served = connection.as_mut() => break 'serving served,
            () = stopping => {}
            () = link.upstream_closed() => {}
            () = link.half_closed.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            served = connection => served,
            () = has_left => return,
        }
    };
    let Err(error) = served else { return };
    tracing::debug!("a client's connection ended: {error}");
    if error.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse_too_large) {
        let reason = format!(
            "a request's head was far over --max-header-bytes, or had over {MAX_HEADERS} fields"
        );
        port.route().tap.offer(Input::Refused(431), |text| text.extend(reason.bytes()));
    }
}

async fn refuse(mut socket: TcpStream, route: Arc<Route>) {
    let reason =
        format!("all {} connections are in use (--max-connections)", route.options.max_connections);
    route.tap.offer(Input::Refused(503), |text| text.extend(reason.bytes()));
    let body = format!("mcpblame: {reason}\n");
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: text/plain; charset=utf-8\r\n\
         x-content-type-options: nosniff\r\ncontent-length: {}\r\n\
         retry-after: 1\r\nconnection: close\r\n\r\n{body}",
        body.len()
    );
    // Some clients discard a response that comes before their request. And closing with the
    // request unread would reset the connection, and take the response with it.
    let _ = timeout(REFUSAL_TIME, socket.readable()).await;
    let answer = async {
        socket.write_all(response.as_bytes()).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(REFUSAL_TIME, answer).await;
}

/// An event stream may still owe a reply, which only the observer knows.
async fn drain(port: &Port, connections: &TaskTracker) {
    let route = port.route();
    let deadline = Instant::now() + route.options.grace;
    let replied = async {
        let mut quiet_polls = 0;
        while quiet_polls < QUIET_POLLS {
            sleep(DRAIN_POLL).await;
            let is_busy = Arc::strong_count(&port.in_flight) > 1 || route.tap.awaits_replies();
            quiet_polls = if is_busy { 0 } else { quiet_polls + 1 };
        }
    };
    tokio::select! {
        _ = timeout_at(deadline, replied) => {}
        () = connections.wait() => {}
    }
    port.closing.cancel();
    let _ = timeout_at(deadline.max(Instant::now() + DRAIN_POLL), connections.wait()).await;
}

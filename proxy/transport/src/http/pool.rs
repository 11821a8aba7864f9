//! The upstream connections of one client's connection, and sending a request on one.
//!
//! No two clients share one, since a balancer may choose a replica for each connection. An HTTP/1.1
//! client has one at a time. An HTTP/2 client has as many as its open streams need.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::http::uri::Authority;
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcpblame_observe::ExchangeEnd;
use mcpblame_observe::memory::{MEMORY, Purpose};
use parking_lot::Mutex;
use tokio_util::io::InspectReader;

use super::connect::Connector;
use super::failure::{
    BoxError, causes, is_hang_up, is_ours, is_reset_of_one_stream, proves_unprocessed,
};
use super::link::Link;
use super::request_body::RequestBody;
use super::route::Route;
use super::sockets::UpstreamSocket;

/// An HTTP/2 client cannot be shown that a kept connection closed under its request. So for such a
/// client we stop using one well before a server would: gunicorn closes it after 2 s.
const MULTIPLEXED_IDLE: Duration = Duration::from_millis(1500);
/// Or the server's own limit, past which a call would queue behind streams that never end.
const STREAMS_PER_CONNECTION: usize = 1024;
/// What a stalled reader can make us hold: usually, and when memory is short.
const STREAM_WINDOWS: [u32; 2] = [512 << 10, 64 << 10];
/// Also the limit for a response's head.
const READ_BUFFER_BYTES: usize = 408 << 10;
const SEND_BUFFER_BYTES: usize = 128 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_ANSWER_TIME: Duration = Duration::from_secs(1);
/// A server whose event loop is busy with a call answers no PING. SDKs wait this long for a reply.
const PING_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: usize = 8;
pub(super) const MAX_HEADERS: usize = 256;

static LAST_CONNECTION: AtomicU64 = AtomicU64::new(0);

/// How the exchange ended with no response, and why.
pub(super) struct Failure(pub(super) ExchangeEnd, pub(super) String);

impl Failure {
    fn new(status: StatusCode, is_ours: bool, cause: String) -> Self {
        let end = if is_ours { ExchangeEnd::ProxyFault } else { ExchangeEnd::Unreachable };
        Self(end(status.as_u16()), cause)
    }
}

enum Sender {
    One(http1::SendRequest<RequestBody>),
    /// Each exchange holds the `Arc`, so its count is that of the open streams.
    Two(Arc<Multiplexed>),
}

struct Multiplexed {
    sender: http2::SendRequest<RequestBody>,
    max_streams: Arc<AtomicUsize>,
    last_read: Arc<Mutex<Instant>>,
}

pub(super) struct Connection {
    /// No other in this process has the same.
    pub(super) number: u64,
    sender: Sender,
    last_used: Instant,
}

impl Connection {
    /// A second handle, if it can carry several requests at once.
    fn share(&self) -> Option<Self> {
        let Sender::Two(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Two(sender.clone()), ..*self })
    }
}

#[derive(Default)]
struct Kept {
    /// Those that can take a request. The one used last is last.
    connections: Vec<Connection>,
    /// Where they lead. A reload may name another upstream.
    destination: u64,
}

#[derive(Default)]
pub(super) struct Pool {
    pub(super) link: Arc<Link>,
    kept: Mutex<Kept>,
    /// Streams that begin together wait for one connection, until that turns out to be HTTP/1.1.
    is_http1: tokio::sync::Mutex<bool>,
}

/// A request that has had no response. If its client gives up while the connection answers not even
/// a PING, the client's next try must not wait on that too. Any other cancel leaves it in use, since
/// a new connection may lead to another replica.
struct Unanswered<'a> {
    pool: &'a Pool,
    connection: u64,
    last_read: &'a Mutex<Instant>,
    sent: Instant,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let pinged = self.sent.max(*self.last_read.lock() + PING_INTERVAL);
        if pinged.elapsed() > PING_ANSWER_TIME {
            self.pool.kept.lock().connections.retain(|it| it.number != self.connection);
        }
    }
}

impl Pool {
    /// The request has a `Host`, and a URI that is only a path and query.
    pub(super) async fn send(
        &self,
        route: &Route,
        mut request: Request<RequestBody>,
    ) -> Result<(Response<Incoming>, Connection), Failure> {
        let connector = &route.connector;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (mut connection, is_reused) = match self.take(connector).await {
                Some(connection) => (connection, true),
                None => (Box::pin(self.open(route)).await?, false),
            };
            let is_http2 = matches!(connection.sender, Sender::Two(_));
            self.link.has_multiplexed_upstream.store(is_http2, Relaxed);
            if is_http2 && self.link.half_closed.is_cancelled() {
                return Err(Failure(ExchangeEnd::ClientLeft, String::new()));
            }
            address(&mut request, connector, is_http2);
            let (error, unprocessed) = match self.send_on(&mut connection, request).await {
                Ok(response) => {
                    route.options.tls.note_response();
                    return Ok((response, connection));
                }
                Err(failed) => failed,
            };
            match unprocessed.filter(|_| attempts < MAX_ATTEMPTS && (is_reused || is_http2)) {
                Some(again) => request = again,
                None => {
                    let was_too_large =
                        is_http2 && attempts < MAX_ATTEMPTS && proves_unprocessed(&error);
                    return Err(self.failure(route, &error, is_reused, was_too_large));
                }
            }
        }
    }

    fn failure(
        &self,
        route: &Route,
        error: &hyper::Error,
        is_reused: bool,
        was_too_large: bool,
    ) -> Failure {
        let cause = format!("no response from {}: {}", route.connector.describe(), causes(error));
        if self.link.half_closed.is_cancelled() {
            return Failure(ExchangeEnd::ClientLeft, cause);
        }
        // The client's own connection would have closed under it, and it has a rule for that.
        if is_reused && is_hang_up(error) && !self.link.is_multiplexed() {
            return Failure(ExchangeEnd::Cut, cause);
        }
        let own_cause = was_too_large.then_some("the request was too large to keep and send again");
        match own_cause.or(route.options.tls.suspected_refusal()).filter(|_| !is_ours(error)) {
            Some(own_cause) => {
                Failure::new(StatusCode::BAD_GATEWAY, true, format!("{cause} ({own_cause})"))
            }
            None => Failure::new(StatusCode::BAD_GATEWAY, is_ours(error), cause),
        }
    }

    /// With an error comes the request, if it is certain that the upstream has not processed it.
    async fn send_on(
        &self,
        connection: &mut Connection,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, (hyper::Error, Option<Request<RequestBody>>)> {
        let (mut sender, last_read) = match &mut connection.sender {
            Sender::Two(shared) => (shared.sender.clone(), &*shared.last_read),
            Sender::One(sender) => {
                return sender.try_send_request(request).await.map_err(|mut failed| {
                    let unsent = failed.take_message();
                    (failed.into_error(), unsent)
                });
            }
        };
        let (head, body) = request.into_parts();
        let (spare, number) = (body.spare_copy(), connection.number);
        let unanswered =
            Unanswered { pool: self, connection: number, last_read, sent: Instant::now() };
        match sender.send_request(Request::from_parts(head.clone(), body)).await {
            Ok(response) => {
                std::mem::forget(unanswered);
                Ok(response)
            }
            Err(error) => {
                // One that refuses streams, or is going away, is not tried again.
                if !is_reset_of_one_stream(&error) {
                    self.kept.lock().connections.retain(|it| it.number != number);
                }
                let body = proves_unprocessed(&error).then(|| spare.rewind()).flatten();
                Err((error, body.map(|body| Request::from_parts(head, body))))
            }
        }
    }

    async fn take(&self, connector: &Connector) -> Option<Connection> {
        let mut connection = self.choose(connector)?;
        if let Sender::One(sender) = &mut connection.sender {
            // Its task may still need a turn after the last response.
            sender.ready().await.ok()?;
        }
        Some(connection)
    }

    fn choose(&self, connector: &Connector) -> Option<Connection> {
        let (mut kept, is_multiplexed) = (self.kept.lock(), self.link.is_multiplexed());
        if kept.destination != connector.destination {
            *kept = Kept { destination: connector.destination, connections: Vec::new() };
        }
        kept.connections.retain(|connection| match &connection.sender {
            Sender::One(_) => !is_multiplexed || connection.last_used.elapsed() < MULTIPLEXED_IDLE,
            Sender::Two(shared) => !shared.sender.is_closed(),
        });
        let has_room = |it: &&Connection| match &it.sender {
            Sender::One(_) => false,
            Sender::Two(shared) => Arc::strong_count(shared) <= shared.max_streams.load(Relaxed),
        };
        kept.connections.iter().find(has_room).and_then(Connection::share).or_else(|| {
            let is_free = |it: &Connection| matches!(&it.sender, Sender::One(it) if !is_multiplexed || it.is_ready());
            let place = kept.connections.iter().rposition(is_free)?;
            Some(kept.connections.remove(place))
        })
    }

    /// For a connection whose response has ended in good order.
    pub(super) fn give_back(&self, route: &Route, connection: Connection) {
        if let Sender::One(_) = connection.sender {
            self.keep(route, Connection { last_used: Instant::now(), ..connection });
        }
    }

    fn keep(&self, route: &Route, connection: Connection) {
        let mut kept = self.kept.lock();
        if kept.destination == route.connector.destination {
            kept.connections.push(connection);
        }
    }

    async fn open(&self, route: &Route) -> Result<Connection, Failure> {
        let (connector, limit) = (&route.connector, route.options.connect_timeout);
        let opening = async {
            let turn = Some(self.is_http1.lock().await).filter(|is_http1| !**is_http1);
            if let Some(shared) = turn.as_ref().and_then(|_| self.choose(connector)) {
                return Ok(shared);
            }
            let (sender, number) =
                (self.handshake(connector).await?, LAST_CONNECTION.fetch_add(1, Relaxed));
            let connection = Connection { number, sender, last_used: Instant::now() };
            match connection.share() {
                Some(shared) => self.keep(route, shared),
                None => turn.into_iter().for_each(|mut is_http1| *is_http1 = true),
            }
            Ok::<_, BoxError>(connection)
        };
        let (status, error) = match tokio::time::timeout(limit, opening).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => (StatusCode::BAD_GATEWAY, error),
            Err(_) => {
                let cause = format!("no connection within {limit:?} (--connect-timeout)");
                (StatusCode::GATEWAY_TIMEOUT, cause.into())
            }
        };
        Err(Failure::new(status, is_ours(&*error), connector.unreachable(&*error)))
    }

    async fn handshake(&self, connector: &Connector) -> Result<Sender, BoxError> {
        let (socket, is_http2) = connector.connect().await?;
        if !is_http2 {
            let mut builder = http1::Builder::new();
            // Requests are small, and one plain write costs less than a vectored one.
            builder.preserve_header_case(true).max_headers(MAX_HEADERS).writev(false);
            // A proxy may mend these, and a client that dialled directly might have taken them.
            builder
                .max_buf_size(READ_BUFFER_BYTES)
                .allow_obsolete_multiline_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true);
            let socket = UpstreamSocket::new(socket, self.link.clone());
            let (sender, connection) = builder.handshake(TokioIo::new(socket)).await?;
            self.link.spawn(connection);
            return Ok(Sender::One(sender));
        }
        let window = STREAM_WINDOWS[usize::from(MEMORY.room(Purpose::Messages) == 0)];
        let last_read = Arc::new(Mutex::new(Instant::now()));
        let noted = last_read.clone();
        let socket = InspectReader::new(socket, move |_| *noted.lock() = Instant::now());
        let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(window)
            // Room for every stream, so that one slow reader cannot stall the others.
            .initial_connection_window_size(window * STREAMS_PER_CONNECTION as u32)
            .max_send_buf_size(SEND_BUFFER_BYTES)
            .max_header_list_size(256 << 10)
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .handshake(TokioIo::new(socket))
            .await?;
        let max_streams = Arc::new(AtomicUsize::new(connection.current_max_send_streams()));
        let shared = Multiplexed { sender, max_streams: max_streams.clone(), last_read };
        self.link.spawn(poll_fn(move |context| {
            max_streams
                .store(connection.current_max_send_streams().min(STREAMS_PER_CONNECTION), Relaxed);
            Pin::new(&mut connection).poll(context)
        }));
        Ok(Sender::Two(shared.into()))
    }
}

/// Puts the host where the connection's protocol wants it.
fn address(request: &mut Request<RequestBody>, connector: &Connector, is_http2: bool) {
    let (upstream, proxy) = (&connector.upstream, connector.forward_proxy());
    *request.version_mut() = if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    if is_http2 {
        let host = request.headers_mut().remove(HOST);
        let host = host.and_then(|it| Authority::try_from(it.as_bytes()).ok());
        uri.authority = host.or(uri.authority).or_else(|| Some(upstream.authority.clone()));
    } else {
        if let Some(Ok(host)) = uri.authority.take().map(|it| it.as_str().parse()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        uri.authority = proxy.map(|_| upstream.authority.clone());
        if let Some(credentials) = proxy.flatten() {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }
    uri.scheme = uri.authority.as_ref().map(|_| upstream.scheme.clone());
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
}

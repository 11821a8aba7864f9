//! The port for probes and metrics. It knows nothing of any upstream, so a server that is down
//! cannot get its sidecar restarted.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Allowed;

/// Longer than the usual time between two scrapes.
const IDLE_TIME: Duration = Duration::from_secs(75);
const MAX_CONNECTIONS: usize = 256;
const MAX_BODY_BYTES: usize = 64 << 10;
const PLAIN_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Admin {
    /// Host names, besides bare addresses and loopback names.
    pub allowed: Allowed,
    /// Once it is cancelled, we are not ready. `/drain` cancels it.
    pub leaving: CancellationToken,
    pub metrics: Arc<dyn Fn() -> String + Send + Sync>,
    /// Further paths. A port that has them is read-only, and so has no `/drain`.
    pub pages: Option<Arc<Pages>>,
    /// Where there is one, `/metrics` needs it. `pages` are told whether it was given.
    pub token: Option<String>,
}

/// It runs off the runtime's thread, for one request at a time.
type Pages = dyn Fn(Request<Bytes>, Access) -> Page + Send + Sync;

/// What a request may see. It goes by the address that we listen on, and not by the peer's: a
/// service mesh connects from loopback for anyone.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It has the token, or there is none and the port is on loopback.
    Full,
    /// There is no token, and other machines can reach the port.
    Public,
    LacksToken,
}

impl Access {
    pub fn refusal(self) -> Page {
        let why = match self {
            Self::Public => {
                "this holds errors and tenants, so off loopback it is served only with --admin-token"
            }
            _ => "give the token as `Authorization: Bearer`, as the password, or as ?token=",
        };
        (StatusCode::UNAUTHORIZED, PLAIN_TEXT, format!("mcpblame: {why}\n"))
    }
}

/// A status, a content type and a body.
pub type Page = (StatusCode, &'static str, String);

impl Admin {
    /// Call it inside the runtime, once the proxied ports are bound. It serves until the runtime ends.
    pub fn start(self, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = super::listen::bind(address)?;
        let bound = listener.local_addr()?;
        tokio::spawn(Arc::new(self).serve(listener, !bound.ip().to_canonical().is_loopback()));
        Ok(bound)
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, is_public: bool) {
        let (mut connections, rendering) =
            (Vec::<tokio::task::JoinHandle<_>>::new(), Arc::new(Mutex::new(())));
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(Duration::from_millis(250)).await;
                continue;
            };
            // The oldest gives way: connections that say nothing must not lock the kubelet out.
            connections.retain(|it| !it.is_finished());
            if connections.len() >= MAX_CONNECTIONS {
                connections.remove(0).abort();
            }
            let (admin, rendering) = (self.clone(), rendering.clone());
            let service = service_fn(move |request| {
                let (admin, rendering) = (admin.clone(), rendering.clone());
                let is_local = peer.ip().to_canonical().is_loopback();
                let access = admin.access(&request, is_public);
                async move {
                    Ok::<_, Infallible>(admin.answer(request, is_local, access, &rendering).await)
                }
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
            connections.push(tokio::spawn(server.serve_connection(TokioIo::new(socket), service)));
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        is_local: bool,
        access: Access,
        rendering: &Mutex<()>,
    ) -> Response<Full<Bytes>> {
        let (status, kind, text) = self.page(request, is_local, access, rendering).await;
        let mut response = Response::new(Full::from(text));
        *response.status_mut() = status;
        let fields = [
            (header::CONTENT_TYPE, kind),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            match status {
                StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Basic realm=\"mcpblame\""),
                _ => (header::ALLOW, "GET, HEAD"),
            },
        ];
        response
            .headers_mut()
            .extend(fields.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn page(
        &self,
        request: Request<Incoming>,
        is_local: bool,
        access: Access,
        rendering: &Mutex<()>,
    ) -> Page {
        let plain = |status, text: &str| (status, PLAIN_TEXT, format!("{text}\n"));
        let all = |name| request.headers().get_all(name).into_iter().map(HeaderValue::as_bytes);
        let names = all(header::HOST).filter(|host| !is_address(host));
        if let Err(reason) = self.allowed.check(names, [].into_iter()) {
            return plain(StatusCode::FORBIDDEN, &format!("mcpblame: {reason}"));
        }
        let is_get = [Method::GET, Method::HEAD].contains(request.method());
        let render: Box<dyn FnOnce() -> Page + Send> =
            match (request.uri().path(), self.pages.clone()) {
                ("/readyz", _) if is_get && self.leaving.is_cancelled() => {
                    return plain(StatusCode::SERVICE_UNAVAILABLE, "stopping");
                }
                ("/healthz" | "/readyz", _) if is_get => return plain(StatusCode::OK, "ok"),
                ("/metrics", _) if access == Access::LacksToken => return access.refusal(),
                ("/metrics", _) if is_get => {
                    let metrics = self.metrics.clone();
                    Box::new(move || (StatusCode::OK, PLAIN_TEXT, metrics()))
                }
                (_, Some(pages)) => {
                    let (head, body) = request.into_parts();
                    let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
                        return plain(
                            StatusCode::PAYLOAD_TOO_LARGE,
                            "mcpblame: the body is over 64 KiB",
                        );
                    };
                    Box::new(move || pages(Request::from_parts(head, body.to_bytes()), access))
                }
                ("/drain", None) if request.method() == Method::POST => {
                    // A browser gives an Origin, and any page can make it post to loopback.
                    if !is_local || all(header::ORIGIN).next().is_some() {
                        return plain(
                            StatusCode::FORBIDDEN,
                            "mcpblame: only a program on this host may ask that",
                        );
                    }
                    self.leaving.cancel();
                    return plain(StatusCode::OK, "stopping");
                }
                _ if !is_get => {
                    return plain(StatusCode::METHOD_NOT_ALLOWED, "mcpblame: this port takes GET");
                }
                _ => {
                    return plain(
                        StatusCode::NOT_FOUND,
                        "mcpblame: there are /healthz, /readyz and /metrics",
                    );
                }
            };
        // One at a time, and off the thread that forwards.
        let _turn = rendering.lock().await;
        let rendered = tokio::task::spawn_blocking(render).await;
        rendered.unwrap_or_else(|_| plain(StatusCode::INTERNAL_SERVER_ERROR, "mcpblame: a bug"))
    }

    /// A browser sends the token in the URL, or asks its user for it as a password.
    fn access(&self, request: &Request<Incoming>, is_public: bool) -> Access {
        let Some(token) = &self.token else {
            return if is_public { Access::Public } else { Access::Full };
        };
        let query =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let in_query = query.filter(|it| it.0 == "token").map(|it| it.1);
        let header = request.headers().get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        let bearer = header.and_then(|it| it.strip_prefix("Bearer "));
        let password = header.and_then(|header| {
            let pair =
                String::from_utf8(BASE64_STANDARD.decode(header.strip_prefix("Basic ")?).ok()?);
            Some(pair.ok()?.split_once(':')?.1.to_owned())
        });
        let mut given = in_query.chain(bearer.map(Into::into)).chain(password.map(Into::into));
        match given.any(|it| it.as_bytes().ct_eq(token.as_bytes()).into()) {
            true => Access::Full,
            false => Access::LacksToken,
        }
    }
}

/// The kubelet and Prometheus dial a pod's address. DNS rebinding needs a name.
fn is_address(host: &[u8]) -> bool {
    Authority::try_from(host)
        .is_ok_and(|authority| authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
}

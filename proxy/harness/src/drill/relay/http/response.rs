//! The response to one request of the agent's. The observer gets a copy of just what the agent saw.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Response, StatusCode};
use mcpblame_observe::{ExchangeEnd, Peer};
use mcpblame_transport::http::is_event_stream;
use mcpblame_transport::{BodyTap, ExchangeTap, Tap};
use tokio::sync::{mpsc, oneshot};

use crate::drill::relay::injector::Action;

/// After the token. Some clients take the transport from the end of the URL.
pub(crate) const PATH: &str = "/mcp";

/// hyper drops what it has not yet written when a body fails.
const FLUSH_TIME: Duration = Duration::from_millis(50);

type Head = (StatusCode, HeaderMap);

pub(super) struct ChannelBody(mpsc::Receiver<io::Result<Bytes>>);

impl ChannelBody {
    pub(super) fn not_found() -> Response<Self> {
        Self(mpsc::channel(1).1).with_head((StatusCode::NOT_FOUND, HeaderMap::new()))
    }

    fn with_head(self, head: Head) -> Response<Self> {
        let mut response = Response::new(self);
        (*response.status_mut(), *response.headers_mut()) = head;
        response
    }
}

impl Body for ChannelBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|chunk| chunk.map(|it| it.map(Frame::data)))
    }
}

pub(super) fn event(id: Option<&[u8]>, message: &[u8]) -> Vec<u8> {
    let id = id.map(|id| [b"id: ", id, b"\n"].concat()).unwrap_or_default();
    [b"event: message\n", &id[..], b"data: ", message, b"\n\n"].concat()
}

pub(super) struct ResponseWriter {
    /// Until it is sent.
    head: Option<(oneshot::Sender<Head>, Head)>,
    body: mpsc::Sender<io::Result<Bytes>>,
    copy: BodyTap,
    is_cut: bool,
}

impl ResponseWriter {
    pub(super) fn new(
        tap: &Tap,
        request: &Parts,
        body: &[u8],
    ) -> (Self, impl Future<Output = io::Result<Response<ChannelBody>>> + use<>) {
        let exchange = ExchangeTap::begin(tap, request, PATH, [b"", b""], None);
        let mut sent = exchange.body(Peer::Client);
        sent.copy(body);
        sent.end_request();
        let ((head, has_head), (body, chunks)) = (oneshot::channel(), mpsc::channel(4));
        let response = async move {
            Ok(ChannelBody(chunks).with_head(has_head.await.map_err(io::Error::other)?))
        };
        let (head, copy) = (Some((head, Head::default())), exchange.body(Peer::Server));
        (Self { head, body, copy, is_cut: false }, response)
    }

    pub(super) fn agent_left(&self) -> impl Future<Output = ()> + use<> {
        let body = self.body.clone();
        async move { body.closed().await }
    }

    /// The head that the first bytes will go under.
    pub(super) fn plan(&mut self, status: StatusCode, headers: HeaderMap) {
        self.head.iter_mut().for_each(|it| it.1 = (status, headers.clone()));
    }

    fn plan_own(&mut self, status: u16, content_type: &'static str, retry_after: Option<u64>) {
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.extend(retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        self.plan(StatusCode::from_u16(status).unwrap_or_default(), headers);
    }

    pub(super) fn begin(&mut self) {
        let Some((sender, (status, headers))) = self.head.take() else { return };
        self.copy.exchange.respond(status, &headers, None);
        let _ = sender.send((status, headers));
    }

    async fn write(&mut self, bytes: Vec<u8>) {
        if let Some((_, (_, headers))) = &mut self.head
            && !is_event_stream(headers)
            && !self.is_cut
        {
            headers.insert(header::CONTENT_LENGTH, bytes.len().into());
        }
        self.begin();
        self.copy.copy(&bytes);
        let _ = self.body.send(Ok(bytes.into())).await;
    }

    pub(super) async fn without_server(&mut self, action: Action) {
        let is_stream = matches!(&action, Action::Send(messages) if messages.len() > 1);
        self.plan_own(200, if is_stream { "text/event-stream" } else { "application/json" }, None);
        self.apply(
            action,
            &[],
            |message| if is_stream { event(None, message) } else { message.to_vec() },
        )
        .await;
    }

    /// Returns whether more may follow. After a dropped reply it never returns: the agent must give up.
    pub(super) async fn apply(
        &mut self,
        action: Action,
        as_it_came: &[u8],
        framed: impl Fn(&[u8]) -> Vec<u8>,
    ) -> bool {
        let (status, retry_after) = match action {
            Action::Pass => {
                self.write(as_it_came.to_vec()).await;
                return true;
            }
            Action::Send(messages) => {
                self.write(messages.iter().flat_map(|it| framed(it)).collect()).await;
                return true;
            }
            Action::Drop | Action::Hold(_) => std::future::pending().await,
            Action::Cut(half) => {
                self.is_cut = true;
                self.copy.exchange.end(ExchangeEnd::Cut, String::new());
                self.write(framed(&half).trim_ascii_end().to_vec()).await;
                tokio::time::sleep(FLUSH_TIME).await;
                let _ = self.body.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
                return false;
            }
            Action::Status(status, retry_after) => (status, retry_after),
            Action::LoseSession => (404, None),
        };
        self.plan_own(status, "text/plain", retry_after);
        let reason = StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        self.write(reason.unwrap_or_default().into()).await;
        false
    }

    pub(super) fn complete(&mut self) {
        self.copy.exchange.end(ExchangeEnd::Complete, String::new());
    }
}

//! The fault relay for a server over Streamable HTTP.

mod response;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use mcpblame_observe::framing::SseFramer;
use mcpblame_transport::Tap;
use mcpblame_transport::http::{
    ClientResponse, HttpClient, Upstream, is_event_stream, strip_hop_by_hop,
};
use tokio::net::TcpListener;

use super::injector::{Action, Decision, RequestKind, Scope};
use super::state::RelayState;
use crate::child::MESSAGE_BYTES;
use crate::client::{CLOSE_TIMEOUT, SESSION};
pub(super) use response::PATH;
use response::{ChannelBody, ResponseWriter};

pub(super) struct HttpRelay {
    state: Arc<RelayState>,
    client: HttpClient,
    target: String,
    /// Added to each request.
    headers: HeaderMap,
    tap: Tap,
    last_exchange: AtomicU64,
}

pub(super) async fn serve(listener: TcpListener, relay: Arc<HttpRelay>) {
    let state = relay.state.clone();
    while let Some(Ok((socket, _))) = state.over.run_until_cancelled(listener.accept()).await {
        let (relay, _) = (relay.clone(), socket.set_nodelay(true));
        let service = service_fn(move |request| exchange(relay.clone(), request));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
        state.tasks.spawn(state.over.clone().run_until_cancelled_owned(connection));
    }
}

/// An error closes the connection.
async fn exchange(
    relay: Arc<HttpRelay>,
    request: Request<Incoming>,
) -> io::Result<Response<ChannelBody>> {
    let (head, body) = request.into_parts();
    if head.uri.path().trim_end_matches('/') != format!("/{}{PATH}", relay.state.token) {
        return Ok(ChannelBody::not_found());
    }
    let body =
        Limited::new(body, MESSAGE_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
    let (mut writer, response) = ResponseWriter::new(&relay.tap, &head, &body);
    relay.state.tasks.clone().spawn(async move {
        let agent_left = writer.agent_left();
        tokio::select! {
            () = relay.respond(head, body, &mut writer) => writer.complete(),
            () = agent_left => {}
            () = relay.state.over.cancelled() => {}
        }
    });
    response.await
}

impl HttpRelay {
    pub(super) fn new(
        state: Arc<RelayState>,
        upstream: Upstream,
        headers: HeaderMap,
    ) -> io::Result<Self> {
        let (tap, target) = ((state.taps)()?, upstream.target().to_owned());
        let client = HttpClient::new(upstream).map_err(io::Error::other)?;
        Ok(Self { state, client, target, headers, tap, last_exchange: AtomicU64::new(0) })
    }

    async fn respond(&self, head: Parts, body: Bytes, writer: &mut ResponseWriter) {
        let session = head.headers.get(SESSION).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let number = self.last_exchange.fetch_add(1, Ordering::Relaxed);
        let scope = Scope {
            is_session: session.is_some(),
            name: session.map_or_else(|| format!(" {number}"), String::from),
        };
        let was_lost = self.state.injector().has_lost(&scope);
        let decision = match body.is_empty() {
            true if was_lost => Decision::Answer(Action::LoseSession),
            true => Decision::Forward(Vec::new(), RequestKind::Other),
            false => self.state.injector().request(&scope, &body),
        };
        match decision {
            Decision::Answer(action) => {
                if matches!(action, Action::LoseSession) && !was_lost {
                    let goodbye = self.send(Method::DELETE, head.headers, Bytes::new());
                    let _ = tokio::time::timeout(CLOSE_TIMEOUT, goodbye).await;
                }
                writer.without_server(action).await;
            }
            Decision::Forward(request, request_kind) => {
                let passed = match self.send(head.method, head.headers, request.into()).await {
                    Ok(response) => self.pass(response, &scope, request_kind, writer).await,
                    Err(cause) => Err(cause),
                };
                passed.unwrap_or_else(|cause| self.state.injector().give_up(cause));
            }
        }
    }

    /// Redirects are followed here, since an agent that followed one would leave the relay behind.
    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<ClientResponse, String> {
        strip_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::ACCEPT_ENCODING, header::EXPECT]
        {
            headers.remove(name);
        }
        headers.extend(self.headers.clone());
        self.client.follow(method, &mut self.target.clone(), headers, body).await
    }

    async fn decide(&self, scope: &Scope, message: &[u8]) -> Action {
        loop {
            let action = self.state.injector().reply(scope, message);
            match action {
                Action::Hold(time) => tokio::time::sleep(time).await,
                action => return action,
            }
        }
    }

    async fn pass(
        &self,
        response: ClientResponse,
        scope: &Scope,
        request_kind: RequestKind,
        writer: &mut ResponseWriter,
    ) -> Result<(), String> {
        let (mut head, mut body) = response.into_parts();
        let holds_head = request_kind == RequestKind::CallForStatus;
        if let (status @ (429 | 500..), true) =
            (head.status.as_u16(), holds_head || request_kind == RequestKind::Call)
        {
            return Err(format!("the server itself answered a call with HTTP {status}"));
        }
        strip_hop_by_hop(&mut head.headers);
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::LOCATION);
        let is_stream = is_event_stream(&head.headers);
        writer.plan(head.status, head.headers);
        if !is_stream {
            let whole = Limited::new(body, MESSAGE_BYTES).collect().await;
            let whole = whole
                .map_err(|error| format!("the server's response could not be read: {error}"))?;
            let whole = whole.to_bytes();
            writer.apply(self.decide(scope, &whole).await, &whole, <[u8]>::to_vec).await;
            return Ok(());
        } else if !holds_head {
            writer.begin();
        }
        let (mut framer, mut as_it_came) = (SseFramer::default(), Vec::new());
        while let Some(Ok(frame)) = body.frame().await {
            let data = frame.into_data().unwrap_or_default();
            for line in data.split_inclusive(|&byte| byte == b'\n') {
                as_it_came.extend_from_slice(line);
                let mut found = None;
                framer.push(line, MESSAGE_BYTES, |event| {
                    found = Some((event.id.map(<[u8]>::to_vec), event.data.bytes.to_vec()));
                });
                if as_it_came.len() > MESSAGE_BYTES {
                    return Err("the server sent an event of over 64 MiB".into());
                }
                let is_comment = as_it_came.ends_with(b"\n\n") || as_it_came.ends_with(b"\n\r\n");
                let (action, id) = match found {
                    Some((id, message)) => (self.decide(scope, &message).await, id),
                    None if is_comment => (Action::Pass, None),
                    None => continue,
                };
                let event = std::mem::take(&mut as_it_came);
                if !(holds_head && matches!(action, Action::Pass)) {
                    let framed = |message: &[u8]| response::event(id.as_deref(), message);
                    if !writer.apply(action, &event, framed).await {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}

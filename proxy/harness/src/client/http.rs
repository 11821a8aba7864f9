//! A server over Streamable HTTP, or over HTTP+SSE.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderValue};
use mcpblame_observe::framing::SseFramer;
use mcpblame_transport::http::{ClientResponse, HttpClient, Upstream, is_event_stream};
use serde_json::Value;

use super::error::RequestError;
use super::messages;
use crate::child::MESSAGE_BYTES;

pub(crate) const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// Before a stream is resumed, unless its server has named a time.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);

pub(super) struct HttpConnection {
    client: HttpClient,
    /// The path and query that messages are posted to.
    target: String,
    headers: HeaderMap,
    /// For the next message only.
    pub(super) mirrors: HeaderMap,
    inbox: VecDeque<Value>,
    stream: Option<(ClientResponse, SseFramer)>,
    /// Where a stream that hung up can be resumed.
    last_event: Option<HeaderValue>,
    retry: Duration,
    endpoint: Option<String>,
    /// HTTP+SSE: every reply comes on the one stream.
    pub(super) is_sse: bool,
}

impl HttpConnection {
    pub(super) fn new(url: &Upstream, mut headers: HeaderMap) -> Result<Self, String> {
        headers
            .entry(header::ACCEPT)
            .or_insert(HeaderValue::from_static("application/json, text/event-stream"));
        let (target, inbox) = (url.target().to_owned(), VecDeque::new());
        Ok(Self {
            client: HttpClient::new(url.clone())?,
            target,
            headers,
            mirrors: HeaderMap::new(),
            inbox,
            stream: None,
            last_event: None,
            retry: DEFAULT_RETRY,
            endpoint: None,
            is_sse: false,
        })
    }

    pub(super) fn agree_on(&mut self, version: &str) {
        self.headers.extend(
            version.parse().ok().map(|version| (header::HeaderName::from_static(VERSION), version)),
        );
    }

    async fn request(
        &mut self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<ClientResponse, RequestError> {
        let response = self
            .client
            .follow(method, &mut self.target, headers, body)
            .await
            .map_err(RequestError::Fatal)?;
        match response.status().as_u16() {
            401 => Err(RequestError::Fatal(RequestError::Status(401).during(""))),
            403 => Err(RequestError::Status(403)),
            _ => Ok(response),
        }
    }

    pub(super) async fn send(&mut self, message: &Value) -> Result<(), RequestError> {
        let mut headers = self.headers.clone();
        headers.extend(std::mem::take(&mut self.mirrors));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(version) =
            message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
        {
            for (name, value) in
                [(VERSION, version), ("mcp-method", message["method"].as_str().unwrap_or_default())]
            {
                let _ = value.parse().map(|value| headers.insert(name, value));
            }
        }
        let response = self.request(Method::POST, headers, message.to_string().into()).await?;
        let status = response.status();
        if let Some(session) = response
            .headers()
            .get(SESSION)
            .filter(|_| message["method"] == "initialize" && status.is_success())
        {
            self.headers.insert(SESSION, session.clone());
        }
        let expects_reply =
            message.get("method").is_some() && message.get("id").is_some() && !self.is_sse;
        if status.is_success() && is_event_stream(response.headers()) {
            if expects_reply {
                (self.stream, self.last_event) = (Some((response, SseFramer::default())), None);
            }
            return Ok(());
        }
        let broke = |error| {
            RequestError::Fatal(format!("the server's response could not be read: {error}"))
        };
        let body = Limited::new(response, MESSAGE_BYTES).collect().await.map_err(broke)?.to_bytes();
        let found = messages(&body).filter(|all| {
            all.iter()
                .any(|message| message.get("result").is_some() || message["error"].is_object())
        });
        match (status.as_u16(), found) {
            (429, _) => Err(RequestError::Fatal("the server answered with HTTP 429".into())),
            (200..300, _) if !expects_reply => Ok(()),
            (200..300, Some(found)) => {
                (self.stream, self.last_event) = (None, None);
                self.inbox.extend(found);
                Ok(())
            }
            (400 | 404 | 500.., Some(found)) if found[0]["error"].is_object() => {
                Err(RequestError::from_jsonrpc(&found[0]["error"]))
            }
            (status, _) => Err(RequestError::Status(status)),
        }
    }

    pub(super) async fn receive(&mut self) -> Result<Value, RequestError> {
        loop {
            match self.inbox.pop_front() {
                Some(message) => return Ok(message),
                None => self.read_stream().await?,
            }
        }
    }

    async fn read_stream(&mut self) -> Result<(), RequestError> {
        let ended = || RequestError::Ended("the server ended its response".into());
        let (body, framer) = self.stream.as_mut().ok_or_else(ended)?;
        let Some(Ok(frame)) = body.frame().await else {
            let last_event = self.last_event.take().filter(|_| !self.is_sse).ok_or_else(ended)?;
            self.retry = framer.retry().unwrap_or(self.retry);
            tokio::time::sleep(self.retry).await;
            let mut headers = self.headers.clone();
            headers.insert("last-event-id", last_event);
            return self.listen(headers).await;
        };
        let mut is_oversize = false;
        framer.push(frame.data_ref().map_or(&[][..], |data| data), MESSAGE_BYTES, |event| {
            is_oversize |= event.data.oversize;
            self.last_event =
                event.id.and_then(|id| HeaderValue::from_bytes(id).ok()).or(self.last_event.take());
            match event.name {
                b"endpoint" => {
                    self.endpoint =
                        Some(String::from_utf8_lossy(event.data.bytes).trim().to_owned())
                }
                _ => self.inbox.extend(messages(event.data.bytes).into_iter().flatten()),
            }
        });
        if is_oversize {
            Err(RequestError::Fatal("the server sent an event of over 64 MiB".into()))
        } else {
            Ok(())
        }
    }

    async fn listen(&mut self, headers: HeaderMap) -> Result<(), RequestError> {
        let response = self.request(Method::GET, headers, Bytes::new()).await?;
        if !response.status().is_success() || !is_event_stream(response.headers()) {
            return Err(RequestError::Status(response.status().as_u16()));
        }
        self.stream = Some((response, SseFramer::default()));
        Ok(())
    }

    /// Opens the stream of an HTTP+SSE server, and learns where to post.
    pub(super) async fn switch_to_sse(&mut self) -> Result<(), RequestError> {
        self.listen(self.headers.clone()).await?;
        self.is_sse = true;
        loop {
            match self.endpoint.take() {
                Some(endpoint) => {
                    self.target = self
                        .client
                        .resolve(&self.target, &endpoint)
                        .map_err(RequestError::Fatal)?;
                    return Ok(());
                }
                None => self.read_stream().await?,
            }
        }
    }

    pub(super) async fn close(mut self) {
        if self.headers.contains_key(SESSION) {
            let goodbye = self.request(Method::DELETE, self.headers.clone(), Bytes::new());
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, goodbye).await;
        }
    }
}

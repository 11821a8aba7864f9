//! One plain exchange. The request's body and the response move side by side, since a server may
//! answer before it has read.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use bytes::Buf;
use mcpblame_observe::{ExchangeEnd, Peer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::timeout;

use super::framing::Framing;
use super::incoming::{Incoming, QUIET_BYTES};
use super::request::Request;
use super::response::{self, Reading, Response};
use super::write_field;
use crate::http::Route;
use crate::http::exchange::{Tapped, UNSENT_BODY_TIME};
use crate::http::forward::own_response_text;
use crate::http::pool::Failure;

/// One connection's buffers.
pub(super) struct Relay<'a> {
    route: &'a Arc<Route>,
    pub(super) from_client: Incoming,
    /// The request's, for the upstream.
    pub(super) head: Vec<u8>,
    from_upstream: Incoming,
    response_head: Vec<u8>,
}

enum Ended {
    /// With whether the upstream's connection can be used again.
    Complete(bool),
    Unanswered(Failure),
    /// The client's connection is no more use.
    Closed,
}

impl<'a> Relay<'a> {
    pub(super) fn new(route: &'a Arc<Route>) -> Self {
        let (from_client, head, from_upstream, response_head) = Default::default();
        Self { route, from_client, head, from_upstream, response_head }
    }

    /// Returns whether the client may send another request.
    pub(super) async fn exchange(&mut self, client: &mut TcpStream, request: Request) -> bool {
        let (socket, mut to_client) = client.split();
        self.from_client.take(request.head_bytes);
        let copy = Some(Tapped::new(request.exchange.clone(), Peer::Client));
        let mut upload = Upload {
            socket,
            incoming: &mut self.from_client,
            left: request.body_bytes,
            copy,
            is_sent: false,
        };
        self.head.extend_from_slice(upload.take());

        let (pool, mut is_last) = (&self.route.pool, false);
        let connected = match pool.take_plain() {
            Some(upstream) => Ok(upstream),
            None => tokio::select! {
                opened = Box::pin(pool.open_plain()) => opened,
                () = upload.client_leaves(), if upload.left == 0 => return false,
            },
        };
        let ended = match connected {
            Ok(mut upstream) => {
                let (socket, to_upstream) = upstream.split();
                let download = Download {
                    socket,
                    incoming: &mut self.from_upstream,
                    head: &mut self.response_head,
                    request: &request,
                    is_last: &mut is_last,
                };
                let ended = tokio::select! {
                    biased;
                    () = upload.run(&self.head, to_upstream) => Ended::Closed,
                    ended = download.run(&mut to_client) => ended,
                };
                if matches!(ended, Ended::Complete(true)) && upload.is_sent {
                    pool.give_back_plain(upstream);
                }
                ended
            }
            Err(failure) => Ended::Unanswered(failure),
        };
        let goes_on = match ended {
            Ended::Complete(_) => true,
            Ended::Closed => false,
            Ended::Unanswered(Failure(status, cause)) => {
                tracing::debug!("{cause}");
                is_last = self.route.is_last(true);
                let fields = if is_last { "connection: close\r\n" } else { "" };
                let response = own_response_text(status, fields, &cause);
                request.exchange.end(ExchangeEnd::Unreachable(status.as_u16()), cause);
                to_client.write_all(response.as_bytes()).await.is_ok()
            }
        };
        if upload.left > 0 {
            if !goes_on {
                let _ = to_client.shutdown().await;
            }
            let _ = timeout(UNSENT_BODY_TIME, upload.discard()).await;
        }
        let goes_on = goes_on && upload.left == 0 && !is_last;
        self.from_upstream.take(self.from_upstream.unread().len());
        [&mut self.from_client, &mut self.from_upstream].into_iter().for_each(Incoming::rest);
        [&mut self.head, &mut self.response_head].into_iter().for_each(|it| {
            it.clear();
            it.shrink_to(QUIET_BYTES);
        });
        goes_on
    }
}

struct Upload<'a> {
    socket: ReadHalf<'a>,
    incoming: &'a mut Incoming,
    left: u64,
    copy: Option<Tapped>,
    is_sent: bool,
}

impl Upload<'_> {
    /// As much of the body as has come. The observer has it before the upstream does.
    fn take(&mut self) -> &[u8] {
        let piece = self.incoming.take(self.left.min(self.incoming.unread().len() as u64) as usize);
        self.left -= piece.len() as u64;
        self.copy.iter_mut().filter(|_| !piece.is_empty()).for_each(|copy| copy.copy(piece));
        self.copy.take_if(|_| self.left == 0).into_iter().for_each(Tapped::end_request);
        piece
    }

    async fn has_more(&mut self) -> bool {
        self.incoming.fill(&mut self.socket).await.is_ok_and(|length| length > 0)
    }

    /// Returns only if the client leaves. If the upstream stops reading, its response says why.
    async fn run(&mut self, start: &[u8], mut upstream: WriteHalf<'_>) {
        let mut is_taken = upstream.write_all(start).await.is_ok();
        while self.left > 0 {
            if !self.has_more().await {
                return;
            }
            let piece = self.take();
            is_taken = is_taken && upstream.write_all(piece).await.is_ok();
        }
        self.is_sent = is_taken;
        self.client_leaves().await;
    }

    /// A request that follows at once waits its turn.
    async fn client_leaves(&mut self) {
        self.incoming.rest();
        while self.incoming.unread().len() < QUIET_BYTES {
            if !self.has_more().await {
                return;
            }
        }
        pending().await
    }

    async fn discard(&mut self) {
        while self.left > 0 && self.has_more().await {
            self.take();
        }
    }
}

struct Download<'a> {
    socket: ReadHalf<'a>,
    incoming: &'a mut Incoming,
    head: &'a mut Vec<u8>,
    request: &'a Request,
    /// The client has been told that its connection ends with this response.
    is_last: &'a mut bool,
}

impl Download<'_> {
    async fn run(mut self, client: &mut WriteHalf<'_>) -> Ended {
        let response = match self.read_head().await {
            Ok(response) => response,
            Err(cause) => {
                return Ended::Unanswered(self.request.exchange.route.pool.no_response(&cause));
            }
        };
        *self.is_last = self.request.exchange.route.is_last(response.says_close);
        if *self.is_last {
            write_field(self.head, "connection", b"close");
        }
        self.head.extend_from_slice(b"\r\n");
        self.pass_body(&response, client).await.unwrap_or(Ended::Closed)
    }

    async fn read_head(&mut self) -> Result<Response, String> {
        let mut reading = Reading::Incomplete;
        loop {
            match reading {
                Reading::Final(response) => {
                    self.incoming.take(response.head_bytes);
                    return Ok(response);
                }
                Reading::Interim(size) => _ = self.incoming.take(size),
                Reading::Incomplete => {
                    if self.incoming.fill(&mut self.socket).await.map_err(|it| it.to_string())? == 0
                    {
                        return Err("it closed the connection".into());
                    }
                }
            }
            reading = response::read(self.incoming.unread(), self.request, self.head)?;
        }
    }

    async fn pass_body(
        &mut self,
        response: &Response,
        client: &mut WriteHalf<'_>,
    ) -> std::io::Result<Ended> {
        let (exchange, mut framing) = (&self.request.exchange, response.framing);
        let mut copy = Tapped::new(exchange.clone(), Peer::Server);
        let mut closing = pin!(exchange.route.closing.cancelled());
        let cut = |cause: &str| {
            exchange.end(ExchangeEnd::Cut, format!("the response broke off: {cause}"));
            Ok(Ended::Closed)
        };
        loop {
            let length = framing.pass(self.incoming.unread(), |data| copy.copy(data));
            if framing.has_ended() {
                exchange.end(ExchangeEnd::Complete, String::new());
            }
            send(client, self.head, self.incoming.take(length), framing).await?;
            if framing.has_ended() {
                return Ok(Ended::Complete(
                    response.keeps_alive && self.incoming.unread().is_empty(),
                ));
            } else if framing == Framing::Broken {
                return cut("its chunks are malformed");
            }
            let end = tokio::select! {
                biased;
                read = self.incoming.fill(&mut self.socket) => match read {
                    Ok(0) if framing == Framing::UntilClose => ExchangeEnd::Complete,
                    Ok(0) => return cut("the connection closed before its end"),
                    Ok(_) => continue,
                    Err(error) => return cut(&error.to_string()),
                },
                () = &mut closing, if response.is_stream => ExchangeEnd::Shutdown,
            };
            exchange.end(end, String::new());
            let Some(last) = framing.early_end() else { return Ok(Ended::Closed) };
            client.write_all(last).await?;
            return Ok(Ended::Complete(false));
        }
    }
}

/// In one write, after what is waiting in `before`. A body that ends with its connection goes on in
/// chunks, so that the client can tell an end from a break.
async fn send(
    client: &mut WriteHalf<'_>,
    before: &mut Vec<u8>,
    bytes: &[u8],
    framing: Framing,
) -> std::io::Result<()> {
    if framing == Framing::UntilClose && !bytes.is_empty() {
        before.extend(format!("{:x}\r\n", bytes.len()).bytes());
        client.write_all_buf(&mut Buf::chain(&before[..], bytes).chain(&b"\r\n"[..])).await?;
    } else if before.is_empty() {
        client.write_all(bytes).await?;
    } else {
        before.extend_from_slice(bytes);
        client.write_all(before).await?;
    }
    before.clear();
    Ok(())
}

//! Bodies that pass each chunk on at once, and leave a copy in the tap.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use mcpblame_observe::{ExchangeEnd, Peer};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::connect::causes;
use super::endpoint::EndpointRewriter;
use super::exchange::{Exchange, Tapped, UNSENT_BODY_TIME};
use super::headers::Dialled;
use super::pool::Lease;

type Polled = Poll<Option<Result<Frame<Bytes>, hyper::Error>>>;

pub(super) struct RequestBody {
    /// `None` once it has ended.
    open: Option<(Incoming, Tapped)>,
    is_draining: bool,
}

impl RequestBody {
    pub(super) fn new(body: Incoming, exchange: Arc<Exchange>) -> Self {
        let is_empty = body.is_end_stream();
        let mut body =
            Self { open: Some((body, Tapped::new(exchange, Peer::Client))), is_draining: false };
        if is_empty {
            body.finish();
        }
        body
    }

    fn finish(&mut self) {
        if let Some((_, tapped)) = self.open.take() {
            tapped.end_request();
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Some((body, tapped)) = &mut self.open else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(&mut *body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|data| tapped.copy(data)),
            Some(Err(_)) => tapped.exchange.end(ExchangeEnd::ClientLeft, String::new()),
            None => {}
        }
        if !matches!(frame, Some(Ok(_))) || body.is_end_stream() {
            self.finish();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.open.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.open.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if self.open.is_some()
            && !self.is_draining
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut rest = Self { open: self.open.take(), is_draining: true };
            runtime.spawn(async move {
                let read = async { while rest.frame().await.is_some() {} };
                let _ = tokio::time::timeout(UNSENT_BODY_TIME, read).await;
            });
        }
    }
}

pub(super) struct ResponseBody {
    body: Incoming,
    /// `None` once it has ended.
    open: Option<(Tapped, Lease)>,
    /// An event stream has no end of its own.
    closing: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    rewriter: Option<Box<(EndpointRewriter, Dialled)>>,
    error: Option<hyper::Error>,
}

impl ResponseBody {
    /// With `rewrite_for`, an `endpoint` event is pointed at that origin.
    pub(super) fn new(
        body: Incoming,
        exchange: Arc<Exchange>,
        lease: Lease,
        rewrite_for: Option<Dialled>,
    ) -> Self {
        let is_stream = exchange.is_stream();
        let mut body = Self {
            closing: is_stream.then(|| Box::pin(exchange.route.closing.clone().cancelled_owned())),
            rewriter: rewrite_for.map(|dialled| Box::new((EndpointRewriter::default(), dialled))),
            open: Some((Tapped::new(exchange, Peer::Server), lease)),
            body,
            error: None,
        };
        if body.body.is_end_stream() {
            body.finish(ExchangeEnd::Complete, String::new());
        }
        body
    }

    fn finish(&mut self, end: ExchangeEnd, cause: String) {
        let Some((tapped, lease)) = self.open.take() else { return };
        tapped.exchange.end(end, cause);
        if end == ExchangeEnd::Complete {
            tapped.exchange.route.pool.give_back(lease);
        }
    }

    fn pass(&mut self, data: Bytes) -> Bytes {
        let Some((tapped, _)) = &mut self.open else { return data };
        tapped.copy(&data);
        let Some((rewriter, dialled)) = self.rewriter.as_deref_mut() else { return data };
        rewriter
            .push(&data, |url| dialled.point_here(url, &tapped.exchange.route.options.upstream))
            .into()
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        while self.open.is_some() {
            match Pin::new(&mut self.body).poll_frame(context) {
                Poll::Ready(Some(Ok(frame))) => {
                    let frame = frame.map_data(|data| self.pass(data));
                    if self.body.is_end_stream() || frame.is_trailers() {
                        self.finish(ExchangeEnd::Complete, String::new());
                    }
                    if frame.data_ref().is_none_or(|data| !data.is_empty()) {
                        return Poll::Ready(Some(Ok(frame)));
                    }
                }
                Poll::Ready(Some(Err(error))) => {
                    self.finish(
                        ExchangeEnd::Cut,
                        format!("the response broke off: {}", causes(&error)),
                    );
                    // hyper drops what it has buffered when a body fails, so it first gets a turn to flush.
                    self.error = Some(error);
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Ready(None) => self.finish(ExchangeEnd::Complete, String::new()),
                Poll::Pending => {
                    let Some(closing) = &mut self.closing else { return Poll::Pending };
                    ready!(closing.as_mut().poll(context));
                    self.finish(ExchangeEnd::Shutdown, String::new());
                }
            }
        }
        let held = self.rewriter.take().map(|it| it.0.finish()).filter(|held| !held.is_empty());
        Poll::Ready(
            held.map(|held| Ok(Frame::data(held.into()))).or_else(|| self.error.take().map(Err)),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.open.is_none() && self.rewriter.is_none() && self.error.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        if self.rewriter.is_some() { SizeHint::default() } else { self.body.size_hint() }
    }
}

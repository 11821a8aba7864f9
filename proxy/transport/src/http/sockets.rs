//! The two sockets of a [`Link`]. They pass a half-close from the client to the upstream, and read
//! less at a time when memory is short.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use mcpblame_observe::memory::{MEMORY, Purpose};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::connect::Socket;
use super::link::Link;

const SHORT_READ_BYTES: usize = 8 << 10;

/// hyper's buffers grow to fit its reads, and a peer that has stalled keeps several of them full.
fn read_within_budget(
    socket: &mut (impl AsyncRead + Unpin),
    context: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    if buffer.remaining() <= SHORT_READ_BYTES || MEMORY.room(Purpose::Messages) > 0 {
        return Pin::new(socket).poll_read(context, buffer);
    }
    let mut short = ReadBuf::new(buffer.initialize_unfilled_to(SHORT_READ_BYTES));
    ready!(Pin::new(socket).poll_read(context, &mut short))?;
    let length = short.filled().len();
    buffer.advance(length);
    Poll::Ready(Ok(()))
}

/// hyper drops an exchange when it reads the end of the stream, so a half-close is kept from it.
pub(super) struct ClientReader {
    socket: OwnedReadHalf,
    link: Arc<Link>,
    last_read: Instant,
    is_half_closed: bool,
}

impl ClientReader {
    pub(super) fn new(socket: OwnedReadHalf, link: Arc<Link>) -> Self {
        Self { socket, link, last_read: Instant::now(), is_half_closed: false }
    }
}

impl AsyncRead for ClientReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        if !self.is_half_closed {
            ready!(read_within_budget(&mut self.socket, context, buffer))?;
        }
        if buffer.remaining() < room {
            self.last_read = Instant::now();
        } else if self.link.is_half_close(self.last_read) {
            self.is_half_closed = true;
            self.link.half_closed.cancel();
        }
        if self.is_half_closed { Poll::Pending } else { Poll::Ready(Ok(())) }
    }
}

/// For HTTP/1.1. It stops sending once the client has, and the request has gone.
pub(super) struct UpstreamSocket {
    socket: Box<dyn Socket>,
    link: Arc<Link>,
    /// `None` once that is done.
    half_closed: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl UpstreamSocket {
    pub(super) fn new(socket: Box<dyn Socket>, link: Arc<Link>) -> Self {
        let half_closed = Some(Box::pin(link.half_closed.clone().cancelled_owned()));
        Self { socket, link, half_closed }
    }
}

impl AsyncRead for UpstreamSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        read_within_budget(&mut self.socket, context, buffer)
    }
}

impl AsyncWrite for UpstreamSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    /// hyper calls it on every turn on which it has nothing left to write.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(half_closed) = &mut self.half_closed else { return Poll::Ready(Ok(())) };
        if half_closed.as_mut().poll(context).is_ready() && self.link.is_request_taken.load(Relaxed)
        {
            return self.poll_shutdown(context);
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.half_closed.is_some() {
            // The response may be there to read, even if the upstream has gone.
            let _ = ready!(Pin::new(&mut self.socket).poll_shutdown(context));
            self.half_closed = None;
        }
        Poll::Ready(Ok(()))
    }
}

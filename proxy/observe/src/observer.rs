//! The way in: a transport says what happened, and when.

use std::time::Duration;

use crate::http::Exchanges;
use crate::ledger::Ledger;
use crate::pipes::Pipes;
use crate::record::{GapReason, NoticeKind};
use crate::{Config, Moment, Peer, Sink};

/// Numbers a proxy's HTTP exchanges.
pub type ExchangeId = u64;

/// Some inputs come with bytes, as each one says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The first input of a stdio child.
    Started,
    /// What a peer wrote to the other.
    Bytes(Peer),
    /// What the child wrote to stderr.
    Stderr,
    Closed(Peer),
    /// The client sent a signal to end the child, or stopped reading its output.
    StopAsked,
    Exited(ChildExit),
    /// With the cause. The number is the status that the wrapper exits with.
    SpawnFailed(i32),

    /// With a head from [`crate::HeadWriter`].
    Request(ExchangeId),
    /// With a piece of the body, still in its `Content-Encoding`.
    Body(ExchangeId, Peer),
    RequestEnd(ExchangeId),
    /// With a head.
    Response(ExchangeId),
    /// The last input of an exchange. With the cause, if there is one.
    End(ExchangeId, ExchangeEnd),
    /// With the reason why the proxy itself turned a request or a connection away.
    Refused(u16),

    /// A stream's bytes were dropped, and it goes on from here: on stdio, with a new line.
    Lost {
        exchange: Option<ExchangeId>,
        from: Peer,
    },
    /// How many requests the dropped bytes seemed to hold.
    Dropped(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildExit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExchangeEnd {
    Complete,
    ClientLeft,
    /// No response came, and the proxy answered with this status.
    Unreachable(u16),
    /// The response broke off.
    Cut,
    Shutdown,
}

/// Watches one server: one stdio child, or all exchanges with one HTTP upstream.
///
/// No method panics. A bug costs the records that it touched, and an `mcp_gap` counts them.
pub struct Observer {
    ledger: Ledger,
    pipes: Option<Pipes>,
    exchanges: Exchanges,
}

impl Observer {
    pub fn new(config: Config, sink: Box<dyn Sink>) -> Self {
        Self { ledger: Ledger::new(config, sink), pipes: None, exchanges: Exchanges::new() }
    }

    pub fn handle(&mut self, at: Moment, input: Input, bytes: &[u8]) {
        self.ledger.now = at;
        let (pipes, http) = (&mut self.pipes, &mut self.exchanges);
        let text = || crate::text::lossy(bytes);
        self.ledger.contained(|ledger| match (input, pipes.as_mut()) {
            (Input::Started, _) => *pipes = Some(Pipes::new(ledger)),
            (Input::Bytes(from), Some(pipes)) => pipes.bytes(ledger, from, bytes),
            (Input::Stderr, Some(pipes)) => pipes.stderr(bytes),
            (Input::Closed(from), Some(pipes)) => pipes.closed(ledger, from),
            (Input::StopAsked, Some(pipes)) => pipes.stop_asked(ledger),
            (Input::Lost { exchange: None, from }, Some(pipes)) => pipes.lost(ledger, from),
            (Input::Exited(exit), _) => {
                pipes.take().into_iter().for_each(|it| it.exited(ledger, exit))
            }
            (Input::SpawnFailed(status), _) => {
                pipes.take().into_iter().for_each(|it| it.spawn_failed(ledger, status, &text()));
            }
            (Input::Request(id), _) => http.request(ledger, id, bytes),
            (Input::Body(id, from), _) => http.body(ledger, id, from, bytes),
            (Input::RequestEnd(id), _) => http.request_end(ledger, id),
            (Input::Response(id), _) => http.response(ledger, id, bytes),
            (Input::End(id, end), _) => http.end(ledger, id, end, &text()),
            (Input::Lost { exchange: Some(id), from }, _) => http.lost(ledger, id, from),
            (Input::Refused(status), _) => {
                ledger
                    .notice_with_status(NoticeKind::Refused, None, Some(status), |_| text().into());
            }
            (Input::Dropped(requests), _) => ledger.out.lose(GapReason::QueueFull, requests, 0),
            // The client may write on after the child has gone.
            (_, None) => {}
        });
    }

    /// On the steady clock: when [`Self::catch_up`] next has work, even with no input.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.ledger.next_deadline()
    }

    /// Whether some call's reply is still to come. A subscription has none to wait for.
    pub fn awaits_replies(&self) -> bool {
        self.ledger
            .pending
            .newest()
            .any(|call| !call.request.is_subscription() && call.parked.is_none())
    }

    /// Call it after each run of inputs. It does what is due, and flushes the sink.
    pub fn catch_up(&mut self, now: Moment) {
        self.ledger.now = now;
        self.ledger.contained(Ledger::tick);
        self.ledger.contained(|ledger| ledger.out.flush(now));
    }

    /// Call it on the observer's thread, once large messages have stopped.
    pub fn free_spare_memory(&self) {
        crate::framing::free_spare();
    }

    /// Ends every call and session that is still open.
    pub fn finish(mut self, now: Moment) {
        self.ledger.now = now;
        self.ledger.contained(|ledger| self.exchanges.shut_down(ledger));
        self.ledger.contained(Ledger::shut_down);
        self.ledger.contained(|ledger| ledger.out.flush(now));
    }
}

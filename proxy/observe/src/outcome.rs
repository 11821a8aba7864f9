//! Judges how a call ended: its outcome, and whether the server is to be charged with it.

use std::borrow::Cow;
use std::time::Duration;

use mcpblame_record::{ErrorClass, Flag, Flags, Outcome};

use crate::classify::classify;
use crate::reply::Reply;

pub(crate) enum Ending<'a> {
    Reply(Reply<'a>),
    /// An HTTP response that held no reply. `body` helps to classify it, and is never stored.
    Status {
        status: u16,
        message: String,
        body: &'a str,
    },
    /// The server could not be reached, or what it sent broke off.
    Broken {
        cause: &'a str,
        status: Option<u16>,
    },
    /// The proxy could not pass it on, and answered with this status.
    ProxyFault {
        cause: &'a str,
        status: u16,
    },
    /// The server ended the process or the stream in good order, with no reply.
    ServerLeft(&'a str),
    Cancelled,
    ClientLeft,
    Shutdown,
    /// A reply may have passed unread. The flag says why.
    Unobserved(Flag),
}

pub(crate) enum ErrorText<'a> {
    None,
    /// A peer wrote it, so it must be masked.
    Peers(Cow<'a, str>),
    Ours(Cow<'a, str>),
}

pub(crate) struct CallOutcome<'a> {
    pub(crate) outcome: Outcome,
    pub(crate) failed: bool,
    pub(crate) code: Option<i64>,
    pub(crate) class: Option<ErrorClass>,
    pub(crate) text: ErrorText<'a>,
    pub(crate) flags: Flags,
}

impl<'a> CallOutcome<'a> {
    fn harmless(outcome: Outcome, flag: Option<Flag>) -> Self {
        let flags = flag.map_or_else(Flags::default, |flag| Flags::default().with(flag));
        Self { outcome, failed: false, code: None, class: None, text: ErrorText::None, flags }
    }

    fn failure(outcome: Outcome, class: ErrorClass, text: impl Into<Cow<'a, str>>) -> Self {
        let text = ErrorText::Ours(text.into());
        Self { failed: true, class: Some(class), text, ..Self::harmless(outcome, None) }
    }

    /// `timed_out` is how long the client waited, if that was long enough to blame the server.
    pub(crate) fn from_ending(
        ending: &Ending<'a>,
        status: Option<u16>,
        timed_out: Option<Duration>,
    ) -> Self {
        let mut call_outcome = match ending {
            Ending::Reply(reply) => Self::from_reply(reply, status),
            // After any other redirect, a client does not send its POST again.
            Ending::Status { status: 307 | 308, .. } => {
                Self::harmless(Outcome::TransportError, Some(Flag::Redirected))
            }
            Ending::Status { status, message, body } => {
                let class = match classify(None, Some(*status), body) {
                    // A page of HTML says nothing about the call's arguments or its tool.
                    class @ (ErrorClass::SessionLost | ErrorClass::ProtocolVersion) => class,
                    ErrorClass::Transport => ErrorClass::Transport,
                    _ if *status < 300 => ErrorClass::Transport,
                    _ => classify(None, Some(*status), ""),
                };
                Self::failure(Outcome::TransportError, class, message.clone())
            }
            Ending::Broken { cause, status } => {
                let class =
                    if *status == Some(504) { ErrorClass::Timeout } else { ErrorClass::Transport };
                let mut call_outcome = Self::failure(Outcome::TransportError, class, *cause);
                call_outcome.flags.add_if(Flag::ProxyError, status.is_some());
                call_outcome
            }
            Ending::ProxyFault { cause, .. } => Self {
                flags: Flags::default().with(Flag::ProxyError).with(Flag::ProxyFault),
                ..Self::failure(Outcome::TransportError, ErrorClass::Transport, *cause)
            },
            Ending::ServerLeft(cause) => {
                Self::failure(Outcome::Unanswered, ErrorClass::Transport, *cause)
            }
            Ending::Cancelled => Self::harmless(Outcome::Cancelled, None),
            Ending::ClientLeft => Self::harmless(Outcome::Unanswered, Some(Flag::ClientLeft)),
            Ending::Shutdown => Self::harmless(Outcome::Unanswered, Some(Flag::Shutdown)),
            Ending::Unobserved(flag) => Self::harmless(Outcome::Unobserved, Some(*flag)),
        };
        let gave_up = matches!(ending, Ending::Cancelled | Ending::ClientLeft)
            || (call_outcome.outcome == Outcome::Cancelled && call_outcome.code.is_some());
        if let Some(waited) = timed_out.filter(|_| gave_up) {
            let message =
                format!("the client gave up after {:.1} s with no reply", waited.as_secs_f64());
            let timeout = Self::failure(call_outcome.outcome, ErrorClass::Timeout, message);
            call_outcome = Self { flags: call_outcome.flags, ..timeout };
        }
        call_outcome
    }

    fn from_reply(reply: &Reply<'a>, status: Option<u16>) -> Self {
        let failed = matches!(reply.outcome, Outcome::ProtocolError | Outcome::ToolError);
        let has_error = failed || reply.flags.has(Flag::SuspectedError);
        let text = reply.text.clone().filter(|text| has_error && !text.is_empty());
        Self {
            outcome: reply.outcome,
            failed,
            code: reply.code,
            class: has_error
                .then(|| classify(reply.code, status, text.as_deref().unwrap_or_default())),
            text: text.map_or(ErrorText::None, ErrorText::Peers),
            flags: reply.flags,
        }
    }

    /// The error stays on record, and is not held against the server.
    pub(crate) fn excuse(&mut self, flag: Option<Flag>) {
        self.failed = false;
        flag.into_iter().for_each(|flag| self.flags.add(flag));
    }
}

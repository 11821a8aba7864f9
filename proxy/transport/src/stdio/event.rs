//! What the streams' threads and the system tell the thread that supervises a child.

use std::fs::File;

use mcpblame_observe::ChildExit;
#[cfg(unix)]
pub(super) use nix::sys::signal::Signal;

/// Windows has none to pass on.
#[cfg(windows)]
#[derive(Clone, Copy)]
pub(super) enum Signal {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Stdin,
    Stdout,
    Stderr,
}

pub(super) enum Event {
    ClientEof,
    /// With our end of the client's pipe, unless the client stopped reading it.
    OutputEnded(Stream, Option<File>),
    #[cfg_attr(windows, allow(dead_code))]
    Signal(Signal),
    Exited(ChildExit),
}

//! Runs a server as a child, and relays its three streams, its signals and its exit.
//!
//! Each stream has a thread that reads and then writes, so a slow reader slows its peer just as it
//! would without us. This thread waits for whatever ends the session.

mod event;
pub mod locate;
mod relay;
#[cfg(unix)]
#[path = "stdio/unix.rs"]
mod system;
#[cfg(windows)]
#[path = "stdio/windows.rs"]
mod system;
#[cfg(unix)]
mod tree;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use mcpblame_observe::{ChildExit, Input, Peer};

use crate::Tap;
use event::{Event, Stream};
use relay::Relay;
pub use system::{Signals, exit_like};

#[cfg(unix)]
pub use {system::CHILD, tree::process_links};

/// TERM this close to EOF is the TypeScript client's era probe, which kills us a second later.
const COINCIDENCE_WINDOW: Duration = Duration::from_millis(500);
const PROBE_GRACE: Duration = Duration::from_millis(600);
/// Clients that close stdin, wait and then send TERM, kill us two seconds after that.
const CLIENT_GRACE: Duration = Duration::from_millis(1500);
const DEFAULT_GRACE: Duration = Duration::from_secs(5);
/// For processes that the child left behind when it ended by itself.
const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
/// How long the records may take once the child has gone.
const FLUSH_TIME: Duration = Duration::from_millis(1500);
const HURRIED_FLUSH_TIME: Duration = Duration::from_millis(300);
/// A client that sees EOF may kill us at once, so a child that is exiting gets time to be recorded.
const EOF_DELAY: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(10);

pub struct Finished {
    pub exit: ChildExit,
    /// When the client may lose patience with us.
    pub flush_by: Instant,
}

/// Returns when the child has ended and all that it wrote has been passed on.
///
/// `grace` is the time from SIGTERM to SIGKILL. By default it is a little less than the client's.
pub fn run(
    program: &OsStr,
    arguments: &[OsString],
    grace: Option<Duration>,
    signals: Signals,
    tap: &Tap,
) -> Finished {
    tap.note(Input::Started, "");
    match Wrapper::start(program, arguments, grace, signals, tap) {
        Ok(wrapper) => wrapper.supervise(),
        Err(error) => {
            let (status, cause) = locate::explain(program, &error);
            tracing::error!("{cause}");
            tap.note(Input::SpawnFailed(status), &cause);
            Finished { exit: ChildExit::Code(status), flush_by: Instant::now() + FLUSH_TIME }
        }
    }
}

struct Wrapper<'a> {
    tap: &'a Tap,
    child: system::Child,
    events: Receiver<Event>,
    outputs: Vec<Relay>,
    grace: Option<Duration>,
    eof_at: Option<Instant>,
    terminated_at: Option<Instant>,
    /// By a signal that a server may also take as "reload".
    interrupted_at: Option<Instant>,
    was_killed: bool,
    /// Our stdout, and when to close it, after the child has closed its own.
    closing_stdout: Option<(File, Instant)>,
}

impl<'a> Wrapper<'a> {
    fn start(
        program: &OsStr,
        arguments: &[OsString],
        grace: Option<Duration>,
        signals: Signals,
        tap: &'a Tap,
    ) -> io::Result<Self> {
        let [(child_in, to_child), (from_child, child_out), (from_stderr, child_err)] =
            [io::pipe()?, io::pipe()?, io::pipe()?];
        let mut command = Command::new(locate::program(program));
        command.args(arguments).stdin(Stdio::from(child_in)).stdout(child_out).stderr(child_err);
        let (sender, events) = mpsc::sync_channel(64);
        let child = system::Child::spawn(command, signals, &sender)?;

        let [stdin, stdout, stderr] = system::take_standard_streams()?;
        Relay::start(Stream::Stdin, stdin, system::file(to_child), tap, &sender)?;
        let outputs = vec![
            Relay::start(Stream::Stdout, system::file(from_child), stdout, tap, &sender)?,
            Relay::start(Stream::Stderr, system::file(from_stderr), stderr, tap, &sender)?,
        ];
        let (eof_at, terminated_at, interrupted_at, closing_stdout) = (None, None, None, None);
        Ok(Self {
            tap,
            child,
            events,
            outputs,
            grace,
            eof_at,
            terminated_at,
            interrupted_at,
            was_killed: false,
            closing_stdout,
        })
    }

    fn supervise(mut self) -> Finished {
        let exit = loop {
            let kill_at = self.kill_at().filter(|_| !self.was_killed);
            let close_at = self.closing_stdout.as_ref().map(|(_, at)| *at);
            if let Some(exit) = self.next_event(kill_at.into_iter().chain(close_at).min()) {
                break exit;
            }
            self.closing_stdout.take_if(|(_, at)| *at <= Instant::now());
            if !self.was_killed && self.is_out_of_time() {
                self.was_killed = true;
                self.child.kill_tree();
            }
        };
        self.child.note_exit();
        if self.interrupted_at.is_some_and(|at| at.elapsed() < DEFAULT_GRACE) {
            self.tap.note(Input::StopAsked, "");
        }
        self.drain();
        self.tap.note(Input::Exited(exit), "");
        self.end_leftovers();
        // The client sees EOF when we exit, by which time the records are written.
        std::mem::forget(self.closing_stdout.take());
        let flush_by = match self.kill_at() {
            Some(kill_at) => {
                kill_at.clamp(Instant::now(), Instant::now() + FLUSH_TIME) + HURRIED_FLUSH_TIME
            }
            None => Instant::now() + FLUSH_TIME,
        };
        Finished { exit, flush_by }
    }

    fn kill_at(&self) -> Option<Instant> {
        let terminated = self.terminated_at?;
        let grace = self.grace.unwrap_or(default_grace(terminated, self.eof_at));
        Some(terminated + grace)
    }

    fn is_out_of_time(&self) -> bool {
        self.kill_at().is_some_and(|at| at <= Instant::now())
    }

    /// Handles one event, or waits until `until`. Returns the child's exit if that was the event.
    fn next_event(&mut self, until: Option<Instant>) -> Option<ChildExit> {
        let event = match until {
            Some(until) => {
                self.events.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
            }
            None => self.events.recv().ok(),
        };
        match event? {
            Event::Exited(exit) => return Some(exit),
            Event::ClientEof => self.eof_at = Some(Instant::now()),
            Event::OutputEnded(stream, ours) => {
                self.outputs.retain(|relay| relay.stream != stream);
                if stream == Stream::Stdout {
                    self.closing_stdout = ours.map(|file| (file, Instant::now() + EOF_DELAY));
                }
            }
            Event::Signal(signal) if system::is_terminate(signal) => {
                if self.terminated_at.is_none() {
                    self.terminated_at = Some(Instant::now());
                    self.tap.note(Input::StopAsked, "");
                }
                self.child.terminate_tree();
            }
            Event::Signal(signal) => {
                self.interrupted_at = Some(Instant::now());
                self.child.signal(signal);
            }
        }
        None
    }

    /// Passes on what the child left in its pipes. A grandchild may hold them open for good, so
    /// this also ends when they fall quiet.
    fn drain(&mut self) {
        let began = Instant::now();
        self.outputs.iter_mut().for_each(Relay::begin_draining);
        while !self.outputs.iter_mut().all(Relay::is_drained) {
            let was_interrupted = self.interrupted_at.is_some_and(|at| at > began);
            if (self.is_out_of_time() || was_interrupted) && began.elapsed() > 5 * POLL {
                break;
            }
            self.next_event(Some(Instant::now() + POLL));
        }
        self.tap.note(Input::Closed(Peer::Server), "");
    }

    fn end_leftovers(&mut self) {
        if !self.child.has_leftovers() {
            return;
        }
        if self.terminated_at.is_none() {
            self.child.terminate_tree();
        }
        let own_deadline = Instant::now() + self.grace.unwrap_or(LEFTOVER_GRACE);
        let deadline = self.kill_at().unwrap_or(own_deadline);
        while Instant::now() < deadline.min(self.kill_at().unwrap_or(deadline))
            && self.child.has_leftovers()
        {
            self.next_event(Some(Instant::now() + POLL));
        }
        self.child.kill_tree();
    }
}

/// How long the child has after SIGTERM. The client's order of EOF and TERM tells when it will kill us.
fn default_grace(terminated: Instant, eof: Option<Instant>) -> Duration {
    match eof {
        Some(eof) if terminated.max(eof) - terminated.min(eof) < COINCIDENCE_WINDOW => PROBE_GRACE,
        Some(eof) if eof < terminated => CLIENT_GRACE,
        _ => DEFAULT_GRACE,
    }
}

/// scripts/deadlines.py measures the same on a real clock.
#[test]
fn the_child_is_killed_before_the_client_would_kill_us() {
    let (eof, millis) = (Instant::now(), Duration::from_millis);
    assert!(default_grace(eof + millis(5), Some(eof)) < millis(1000));
    assert!(default_grace(eof + millis(2000), Some(eof)) < millis(2000));
    assert_eq!(default_grace(eof, None), millis(5000));
}

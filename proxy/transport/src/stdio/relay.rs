//! Copies one stream, chunk by chunk, as it comes.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use mcpblame_observe::{Input, Peer};

use super::event::{Event, Stream};
use super::system;
use crate::Tap;
use crate::tap::TapStream;

const CHUNK_BYTES: usize = 64 << 10;
/// After the child's exit, a pipe that has been empty this long is done with.
const QUIET: Duration = Duration::from_millis(100);
/// The most that a pipe holds. Any more comes from a grandchild.
const PIPE_BYTES: u64 = 1 << 20;
/// A grandchild that keeps writing is given this long.
const CHATTER_TIME: Duration = Duration::from_millis(500);
/// The observer looks at the server's process when that first speaks, to find its build. A client
/// that leaves within this time would race it, so the server's input stays open until it has looked.
const LOOK_TIME: Duration = Duration::from_millis(500);

static FIRST_OUTPUT: OnceLock<Instant> = OnceLock::new();

#[derive(Default)]
struct Progress {
    read: AtomicU64,
    written: AtomicU64,
}

pub(super) struct Relay {
    pub(super) stream: Stream,
    /// Weak, because the child must get EPIPE when the relay ends.
    source: Weak<File>,
    progress: Arc<Progress>,
    /// When draining began, and how much had been read by then.
    began: (Instant, u64),
    /// The same for when progress was last seen.
    moved: (Instant, u64),
}

impl Relay {
    pub(super) fn start(
        stream: Stream,
        source: File,
        sink: File,
        tap: &Tap,
        events: &SyncSender<Event>,
    ) -> io::Result<Self> {
        let (source, progress) = (Arc::new(source), Arc::<Progress>::default());
        let mark = (Instant::now(), 0);
        let relay = Self {
            stream,
            source: Arc::downgrade(&source),
            progress: progress.clone(),
            began: mark,
            moved: mark,
        };
        let (tap, events) = (tap.clone(), events.clone());
        std::thread::Builder::new().name(format!("{stream:?}").to_lowercase()).spawn(
            move || {
                let reached_eof = pump(stream, &source, &sink, &tap, &progress);
                // Each note goes in before a peer can learn of the end and react to it.
                let event = match (stream, reached_eof) {
                    (Stream::Stdin, false) => return,
                    (Stream::Stdin, true) => {
                        tap.note(Input::Closed(Peer::Client), "");
                        Event::ClientEof
                    }
                    (Stream::Stdout, false) => {
                        tap.note(Input::StopAsked, "");
                        Event::OutputEnded(stream, None)
                    }
                    _ => Event::OutputEnded(stream, Some(sink)),
                };
                let _ = events.send(event);
                if let (Stream::Stdin, Some(&spoke_at)) = (stream, FIRST_OUTPUT.get()) {
                    tap.wait_until_read(spoke_at + LOOK_TIME);
                }
            },
        )?;
        Ok(relay)
    }

    pub(super) fn begin_draining(&mut self) {
        self.began = (Instant::now(), self.progress.read.load(Ordering::Acquire));
        self.moved = self.began;
    }

    /// Whether all that the child wrote has been passed on, though the pipe is still open.
    pub(super) fn is_drained(&mut self) -> bool {
        let is_empty = self.source.upgrade().is_some_and(|pipe| !system::has_input(&pipe));
        let [read, written] =
            [&self.progress.read, &self.progress.written].map(|it| it.load(Ordering::Acquire));
        if read != self.moved.1 {
            self.moved = (Instant::now(), read);
        }
        let is_idle = is_empty && read == written;
        let is_only_chatter = is_idle || written > self.began.1 + PIPE_BYTES + CHUNK_BYTES as u64;
        (is_idle && self.moved.0.elapsed() >= QUIET)
            || (is_only_chatter && self.began.0.elapsed() >= CHATTER_TIME)
    }
}

/// Returns true at the end of `source`, and false when `sink` takes no more.
fn pump(stream: Stream, mut source: &File, sink: &File, tap: &Tap, progress: &Progress) -> bool {
    let mut copy =
        TapStream::for_pipe(if stream == Stream::Stdin { Peer::Client } else { Peer::Server });
    let mut buffer = vec![0; CHUNK_BYTES];
    let reached_eof = loop {
        let chunk = match source.read(&mut buffer) {
            Ok(0) => break true,
            Ok(length) => &buffer[..length],
            Err(error) if should_retry(&error, source, false) => continue,
            Err(_) => break true,
        };
        progress.read.fetch_add(chunk.len() as u64, Ordering::Release);
        if stream == Stream::Stdout {
            FIRST_OUTPUT.get_or_init(Instant::now);
        }
        // The copy goes in first, or the observer could see a reply before its request.
        let _wake = match stream {
            Stream::Stderr => tap.offer(Input::Stderr, |batch| batch.extend_from_slice(chunk)),
            _ => copy.copy(tap, chunk),
        };
        // A large write may block for long, and the observer must not sleep through that.
        let _wake = _wake.filter(|_| chunk.len() < 4096);
        if write_all(sink, chunk).is_err() {
            break false;
        }
        progress.written.fetch_add(chunk.len() as u64, Ordering::Release);
    };
    copy.end(tap);
    reached_eof
}

fn write_all(mut sink: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(length) => bytes = &bytes[length..],
            Err(error) if should_retry(&error, sink, true) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Node hands its children pipes that may be in non-blocking mode.
fn should_retry(error: &io::Error, file: &File, is_write: bool) -> bool {
    if error.kind() == ErrorKind::WouldBlock {
        system::wait_until_ready(file, is_write);
    }
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

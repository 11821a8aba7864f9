//! The live log. The observer never waits for it: records queue in memory for a thread that
//! writes them in batches, and what cannot be queued or written is counted in an `mcp_gap`.

mod definitions;
mod lines;
mod maintenance;
mod output;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpblame_observe::memory::{MEMORY, Purpose};
use mcpblame_observe::{Masked, Sink};
use mcpblame_record::{GapReason, Record};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Monitor;
use crate::gap::Lost;
use crate::unwritten::Unwritten;
use definitions::{Recent, Referenced};
use output::Output;
pub use settings::{Destination, Listeners, LogFormat, Rotation};

/// Past this, records that the disk has not taken yet are dropped and counted.
const QUEUE_BYTES: usize = 32 << 20;
/// Buffers larger than this are freed after use.
const BATCH_BYTES: usize = 256 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
struct LineQueue {
    lines: Vec<u8>,
    definitions: Referenced,
    dropped: Lost,
    is_closed: bool,
    is_done: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<LineQueue>,
    changed: Condvar,
    monitor: Option<Arc<dyn Monitor>>,
    origin: Record,
}

impl Shared {
    /// At once, because the gap that says the same may never be written.
    fn count_lost(&self, reason: GapReason, lines: &[u8]) -> Lost {
        let lost = Lost::in_lines(lines);
        self.monitor.iter().for_each(|monitor| monitor.lost(&self.origin, reason, lost));
        lost
    }

    fn state(&self) -> MutexGuard<'_, LineQueue> {
        self.state.lock()
    }
}

pub struct Writer(Arc<Shared>);

impl Writer {
    /// Touches no file yet. `origin` has the `server`, `side`, `instance` and `labels` for gaps.
    pub fn start(
        destination: Destination,
        nonce: &str,
        origin: Record,
        listeners: Listeners,
    ) -> std::io::Result<Self> {
        let monitor = listeners.monitor.clone();
        let shared = Arc::new(Shared { monitor, origin: origin.clone(), ..Shared::default() });
        let (for_thread, output) =
            (shared.clone(), Output::new(destination, nonce, origin, listeners));
        std::thread::Builder::new()
            .name("writer".into())
            .spawn(move || run(&for_thread, output))?;
        Ok(Self(shared))
    }

    pub fn sink(&self) -> impl Sink + use<> {
        QueueSink {
            shared: self.0.clone(),
            lines: Vec::new(),
            known: Recent::new(),
            wanted: Referenced::default(),
        }
    }

    /// Writes and seals what is left, but returns by `deadline` whatever the disk does.
    pub fn close(self, deadline: Instant) {
        self.0.state().is_closed = true;
        self.0.changed.notify_all();
        self.0.changed.wait_while_until(&mut self.0.state(), |state| !state.is_done, deadline);
    }
}

struct QueueSink {
    shared: Arc<Shared>,
    lines: Vec<u8>,
    known: Recent,
    wanted: Referenced,
}

impl Sink for QueueSink {
    fn record(&mut self, record: Masked) {
        if let Some(hash) = definitions::defined_by(&record).cloned() {
            return self.known.learn(hash, record, &mut self.wanted);
        }
        self.known.refer(&record, &mut self.wanted);
        record.write_line(&mut self.lines);
        if self.lines.len() >= BATCH_BYTES / 2 {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.lines.is_empty() {
            return;
        }
        let mut state = self.shared.state();
        state.definitions.take_from(&mut self.wanted);
        // However short memory is, records get enough for a slow write.
        let room = MEMORY.room(Purpose::Queues).clamp(QUEUE_BYTES / 16, QUEUE_BYTES);
        if state.lines.is_empty() {
            std::mem::swap(&mut state.lines, &mut self.lines);
        } else if state.lines.len() + self.lines.len() <= room {
            state.lines.extend_from_slice(&self.lines);
        } else {
            state.dropped += self.shared.count_lost(GapReason::SinkBlocked, &self.lines);
        }
        drop(state);
        self.shared.changed.notify_all();
        self.lines.clear();
        self.lines.shrink_to(BATCH_BYTES);
    }
}

fn run(shared: &Shared, mut output: Output) {
    let mut losses = BTreeMap::<GapReason, Lost>::new();
    let mut lines = Vec::new();
    let (mut has_warned, mut has_written) = (false, false);
    loop {
        let retry = (!losses.is_empty()).then_some(RETRY_AFTER);
        let wait = retry.into_iter().chain(output.time_to_seal()).min();
        let (mut state, is_idle) =
            (shared.state(), |state: &mut LineQueue| state.lines.is_empty() && !state.is_closed);
        shared.changed.wait_while_for(&mut state, is_idle, wait.unwrap_or(Duration::MAX));
        std::mem::swap(&mut state.lines, &mut lines);
        output.definitions = std::mem::take(&mut state.definitions);
        let (dropped, is_closed) = (std::mem::take(&mut state.dropped), state.is_closed);
        drop(state);

        if dropped != Lost::default() {
            *losses.entry(GapReason::SinkBlocked).or_default() += dropped;
        }
        losses.retain(|&reason, &mut lost| {
            output
                .write(&mut &lines::gap_line(&shared.origin, crate::now(), reason, lost)[..])
                .is_err()
        });
        let mut unwritten = &lines[..];
        if let Err(error) = output.write(&mut unwritten) {
            *losses.entry(GapReason::WriteFailed).or_default() +=
                shared.count_lost(GapReason::WriteFailed, unwritten);
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    "cannot write records to {}: {error}. Traffic goes on, and what is lost is counted",
                    output.destination
                );
            }
        } else if !lines.is_empty() && !std::mem::replace(&mut has_written, true) {
            count_earlier_losses(&mut output);
        }
        lines.clear();
        lines.shrink_to(BATCH_BYTES);
        if is_closed {
            break;
        }
        output.seal_if_due();
    }
    // A drill's records count for nothing, so neither does their loss.
    if let Some(folder) = output.destination.folder().filter(|_| !shared.origin.is_injected()) {
        losses.into_values().for_each(|lost| drop(Unwritten::note(folder, &shared.origin, lost)));
    }
    output.close();
    shared.state().is_done = true;
    shared.changed.notify_all();
}

/// Of several writers, the one that removes a note writes its gap.
fn count_earlier_losses(output: &mut Output) {
    let Some(folder) = output.destination.folder().cloned() else { return };
    for note in Unwritten::all_in(&folder.path) {
        let gap = lines::gap_line(&note.origin, note.time(), GapReason::WriteFailed, note.lost);
        if std::fs::remove_file(&note.path).is_ok() && output.write(&mut &gap[..]).is_err() {
            let _ = Unwritten::note(&folder, &note.origin, note.lost);
        }
    }
}

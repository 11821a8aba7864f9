//! The bounded queue between traffic and the observer, and the thread that empties it.
//!
//! Forwarding costs a lock and a copy. The observer takes what has gathered every few
//! milliseconds, so a busy proxy wakes it rarely and an idle one never.

mod exchange;
mod stream;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use mcpblame_observe::memory::{MEMORY, Purpose};
use mcpblame_observe::{Input, Observer, Peer};
use mcpblame_record::micros::SECOND;
use mcpblame_record::{Moment, Timestamp};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use exchange::{BodyTap, ExchangeTap};
pub use stream::TapStream;

const GATHER_TIME: Duration = Duration::from_millis(10);
/// The observer is woken early for this much, and keeps buffers of about this size. It is over two
/// reads, or a large message would wake it for each.
const GATHER_BYTES: usize = 132 << 10;
/// A larger buffer is kept this long after it was last needed: fresh pages cost more than the copy does.
const LARGE_BUFFER_TIME: Duration = Duration::from_secs(1);
/// Further behind than this, the observer stops giving way. On a busy machine, each turn that it
/// gives up goes to other programs, and it would still have replies to read when the server exits.
const MAX_POLITE_LAG: Duration = Duration::from_millis(50);
/// More than any one input holds.
const GROWTH_MARGIN: usize = 1 << 20;

struct Entry {
    at: Instant,
    input: Input,
    /// Where its bytes end in the batch.
    end: usize,
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    dropped_requests: u64,
}

impl Batch {
    fn show_to(&self, observer: &mut Observer, clock: &Clock, is_out_of_time: &AtomicBool) {
        let (mut start, is_large) = (0, self.size() > 4 * GATHER_BYTES);
        for (number, entry) in self.entries.iter().enumerate() {
            let input = match entry.input {
                Input::Body(id, from @ Peer::Server) if is_out_of_time.load(Relaxed) => {
                    Input::Lost { exchange: Some(id), from }
                }
                Input::Bytes(from @ Peer::Server) if is_out_of_time.load(Relaxed) => {
                    Input::Lost { exchange: None, from }
                }
                input => input,
            };
            observer.handle(clock.moment(entry.at), input, &self.bytes[start..entry.end]);
            start = entry.end;
            // A relay's thread that wakes on this core would wait for the whole batch.
            let is_behind = || is_large || entry.at.elapsed() > MAX_POLITE_LAG;
            if number % 4 == 3 && matches!(entry.input, Input::Bytes(_)) && !is_behind() {
                thread::yield_now();
            }
        }
    }

    fn shrink(&mut self) {
        self.bytes.shrink_to(2 * GATHER_BYTES);
        self.entries.shrink_to(GATHER_BYTES / size_of::<Entry>());
    }

    fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.dropped_requests == 0
    }
}

#[derive(Default)]
struct TapQueue {
    batch: Batch,
    is_asleep: bool,
    is_hurried: bool,
    is_closed: bool,
    is_done: bool,
    awaits_replies: bool,
    /// How many batches the observer has begun, and finished.
    taken: u64,
    read: u64,
}

struct Shared {
    state: Mutex<TapQueue>,
    /// Tells of each batch that is read, and of the end.
    done: Condvar,
    observer: OnceLock<Thread>,
    capacity: usize,
    last_exchange: AtomicU64,
    /// Responses are then skipped, so that each call still gets its record before we exit.
    is_out_of_time: AtomicBool,
}

#[derive(Clone)]
pub struct Tap(Arc<Shared>);

/// Wakes the observer when dropped. Holding it across a write keeps that off the peer's latency.
pub struct WakeGuard<'a>(Option<&'a Thread>);

impl Drop for WakeGuard<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(Thread::unpark);
    }
}

impl Tap {
    /// Past `capacity` bytes that the observer has not got to, traffic is not copied, only counted.
    pub fn start(observer: Observer, capacity: usize) -> std::io::Result<Self> {
        let (state, done, thread, last_exchange, is_out_of_time) = Default::default();
        let tap = Self(Arc::new(Shared {
            state,
            done,
            observer: thread,
            capacity,
            last_exchange,
            is_out_of_time,
        }));
        let for_thread = tap.clone();
        let thread = thread::Builder::new()
            .name("observer".into())
            .spawn(move || for_thread.observe(observer))?;
        tap.0.observer.get_or_init(|| thread.thread().clone());
        Ok(tap)
    }

    /// Ends the open sessions and flushes their records, but returns by `deadline`.
    pub fn close(&self, deadline: Instant) {
        self.state().is_closed = true;
        drop(WakeGuard(self.0.observer.get()));
        let half_time = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        for until in [half_time, deadline] {
            self.0.done.wait_while_until(&mut self.state(), |state| !state.is_done, until);
            self.0.is_out_of_time.store(true, Relaxed);
        }
    }

    /// Returns when the observer has read all that is queued now, or at `deadline`.
    pub(crate) fn wait_until_read(&self, deadline: Instant) {
        let mut state = self.state();
        let wanted = state.taken + 1;
        drop(WakeGuard(self.0.observer.get()));
        self.0.done.wait_while_until(&mut state, |state| state.read < wanted, deadline);
    }

    fn state(&self) -> MutexGuard<'_, TapQueue> {
        self.0.state.lock()
    }

    /// Whether a call is in flight, or may be in what the observer has not read yet.
    pub(crate) fn awaits_replies(&self) -> bool {
        let state = self.state();
        state.awaits_replies || state.batch.size() >= GATHER_BYTES
    }

    /// For the few small inputs that end something. They are never dropped.
    pub fn note(&self, input: Input, text: &str) {
        self.push_always(input, |bytes| bytes.extend_from_slice(text.as_bytes()));
    }

    /// For an input of which each accepted exchange has one, so the queue stays bounded.
    fn push_always(&self, input: Input, fill: impl FnOnce(&mut Vec<u8>)) {
        self.append(self.state(), input, fill);
    }

    /// `None` if there is no room. `fill` appends the input's bytes.
    pub(crate) fn offer(
        &self,
        input: Input,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Option<WakeGuard<'_>> {
        let state = self.state();
        let Batch { bytes, .. } = &state.batch;
        // To grow, the buffer doubles.
        let has_memory = bytes.len() + GROWTH_MARGIN <= bytes.capacity().max(2 * GROWTH_MARGIN)
            || MEMORY.room(Purpose::Queues) >= bytes.capacity();
        (has_memory && state.batch.size() < self.0.capacity)
            .then(|| self.append(state, input, fill))
    }

    /// Whether no listener or exchange holds it any more, but only its recorder and its observer.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) <= 2
    }

    fn append(
        &self,
        mut state: MutexGuard<'_, TapQueue>,
        input: Input,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> WakeGuard<'_> {
        fill(&mut state.batch.bytes);
        let end = state.batch.bytes.len();
        state.batch.entries.push(Entry { at: Instant::now(), input, end });
        let is_overdue =
            !state.is_hurried && state.batch.size() >= GATHER_BYTES.min(self.0.capacity / 2);
        state.is_hurried |= is_overdue;
        let must_wake = std::mem::take(&mut state.is_asleep) || is_overdue;
        WakeGuard(self.0.observer.get().filter(|_| must_wake))
    }

    fn count_dropped(&self, requests: u64) {
        let mut state = self.state();
        state.batch.dropped_requests += requests;
        drop(WakeGuard(self.0.observer.get().filter(|_| std::mem::take(&mut state.is_asleep))));
    }

    fn observe(&self, mut observer: Observer) {
        let (mut clock, mut batch, mut shrink_at) = (Clock::new(), Batch::default(), None);
        let mut flushed = clock.start;
        loop {
            let mut state = self.state();
            std::mem::swap(&mut state.batch, &mut batch);
            let (is_closed, taken) = (state.is_closed, Instant::now());
            state.is_hurried = false;
            state.taken += 1;
            drop(state);

            clock.follow_wall();
            batch.show_to(&mut observer, &clock, &self.0.is_out_of_time);
            observer.handle(clock.moment(taken), Input::Dropped(batch.dropped_requests), &[]);
            if is_closed {
                break observer.finish(clock.moment(taken));
            }
            // Each flush wakes the writer, so batches that were hurried share one.
            if batch.size() < GATHER_BYTES || taken >= flushed + GATHER_TIME / 2 {
                observer.catch_up(clock.moment(taken));
                flushed = taken;
            }
            self.rest(&mut batch, &observer, &clock, &mut shrink_at);
        }
        self.state().is_done = true;
        self.0.done.notify_all();
    }

    fn rest(
        &self,
        finished: &mut Batch,
        observer: &Observer,
        clock: &Clock,
        shrink_at: &mut Option<Duration>,
    ) {
        let (was_busy, now) = (!finished.is_empty(), clock.start.elapsed());
        if finished.size() >= GATHER_BYTES {
            *shrink_at = Some(now + LARGE_BUFFER_TIME);
        }
        finished.bytes.clear();
        finished.entries.clear();
        finished.dropped_requests = 0;
        if shrink_at.take_if(|at| *at <= now).is_some() {
            finished.shrink();
            self.state().batch.shrink();
            observer.free_spare_memory();
        }

        let awaits_replies = observer.awaits_replies();
        let mut state = self.state();
        state.awaits_replies = awaits_replies;
        state.read = state.taken;
        self.0.done.notify_all();
        let sleeps = !was_busy && state.batch.is_empty();
        state.is_asleep = sleeps;
        let is_wanted = state.is_closed || state.is_hurried;
        drop(state);
        match (sleeps, observer.next_deadline().into_iter().chain(*shrink_at).min()) {
            _ if is_wanted => {}
            (false, _) => thread::park_timeout(GATHER_TIME),
            (true, Some(deadline)) => thread::park_timeout(deadline.saturating_sub(now)),
            (true, None) => thread::park(),
        }
    }
}

/// Traffic reads only the steady clock, and wall times are worked out from it here.
struct Clock {
    start: Instant,
    wall_at_start: i64,
}

impl Clock {
    /// A smaller step is noise between two readings, and following it would reorder records.
    const STEP_MICROS: i64 = SECOND / 10;

    fn new() -> Self {
        // Inputs may be queued before this thread runs.
        let now = Instant::now();
        Self { start: now.checked_sub(Duration::from_secs(5)).unwrap_or(now), wall_at_start: 0 }
    }

    /// The two clocks part when a laptop sleeps, or its time is set.
    fn follow_wall(&mut self) {
        let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let implied = wall.as_micros() as i64 - self.start.elapsed().as_micros() as i64;
        if (implied - self.wall_at_start).abs() > Self::STEP_MICROS {
            self.wall_at_start = implied;
        }
    }

    fn moment(&self, at: Instant) -> Moment {
        let steady = at.saturating_duration_since(self.start);
        Moment {
            wall: Timestamp::from_micros(self.wall_at_start + steady.as_micros() as i64),
            steady,
        }
    }
}

//! Moves a spool's sealed files into a bucket, on a thread of its own.
//!
//! A file keeps its name, which comes from the journal that it was sealed from, and is deleted
//! only once the bucket has it. So shipping it again, after a crash or a lost answer, changes nothing.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::bucket::{Bucket, shown_url};
use crate::folder::{self, Folder, JOURNAL};
use crate::spool::{self, Sealed};
use crate::{Monitor, convert, lock, remote, table};

const CONCURRENCY: usize = 4;
/// An empty object. Query engines skip a name that starts like this.
const TRIAL_KEY: &str = "_mcpblame";
const PAUSE_AT_EXIT: Duration = Duration::from_millis(500);

/// Who ships, which decides what else is theirs to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A client waits for it to exit, so it tries once and leaves the rest to the next.
    Wrapper,
    /// It tries the bucket at once, so that a mistake shows before any file is sealed.
    Proxy,
    /// Others write the folder. It looks at this interval, also seals their JSONL, and tells
    /// its monitor of the rows that it ships.
    Alone(Duration),
}

#[derive(Clone, Copy, Default)]
pub struct ShippingStats {
    pub shipped: u64,
    pub failures: u64,
    pub is_failing: bool,
    pub backlog_files: u64,
    pub backlog_bytes: u64,
    pub backlog_age: Duration,
    is_closing: bool,
}

#[derive(Clone)]
pub struct ShipperStatus {
    folder: Folder,
    state: Arc<Mutex<ShippingStats>>,
}

impl ShipperStatus {
    pub fn stats(&self) -> ShippingStats {
        // Read off the disk, because the shipper may be stuck in one request.
        let files = spool::sealed_files(&self.folder).unwrap_or_default();
        let ages = files.iter().filter_map(|file| file.modified.elapsed().ok());
        ShippingStats {
            backlog_files: files.len() as u64,
            backlog_bytes: files.iter().map(|file| file.bytes).sum(),
            backlog_age: ages.max().unwrap_or_default(),
            ..*self.state.lock()
        }
    }
}

/// Tells the shipper that there may be new files.
#[derive(Clone)]
pub struct Notifier(SyncSender<()>);

impl Notifier {
    pub(crate) fn notify(&self) {
        // If the channel is full, a round is already due.
        let _ = self.0.try_send(());
    }
}

pub struct Shipper {
    pub notifier: Notifier,
    pub status: ShipperStatus,
    /// Ends when the thread does.
    ended: Receiver<()>,
}

impl Shipper {
    /// A wrong `url` is no error here. It is warned of and counted, as a bucket that is down is.
    pub fn start(
        folder: Folder,
        url: String,
        role: Role,
        monitor: Option<Arc<dyn Monitor>>,
    ) -> io::Result<Self> {
        let ((notifier, notified), (alive, ended)) = (mpsc::sync_channel(1), mpsc::sync_channel(0));
        let status = ShipperStatus { folder: folder.clone(), state: Arc::default() };
        // Before any writer's maintenance runs. If it fails, the first round says why.
        let _ = spool::mark(&folder);
        let needs_trial = role != Role::Wrapper;
        let mut work =
            Work { status: status.clone(), url, role, monitor, bucket: None, needs_trial };
        std::thread::Builder::new().name("shipper".into()).spawn(move || {
            work.run(&notified);
            drop(alive);
        })?;
        Ok(Self { notifier: Notifier(notifier), status, ended })
    }

    /// Ships what is left, but returns by `deadline`.
    pub fn close(&self, deadline: Instant) {
        self.status.state.lock().is_closing = true;
        self.notifier.notify();
        let _ = self.ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

/// Ships what is there, and returns how many files that was. It does not try again.
pub fn ship_once(folder: Folder, url: String) -> Result<u64, String> {
    let runtime = remote::runtime().map_err(|error| error.to_string())?;
    // A mistake must leave the folder as it is.
    let bucket = Bucket::open(&url, false)?;
    runtime.block_on(put(&bucket, TRIAL_KEY, Bytes::new()))?;
    let (status, role) =
        (ShipperStatus { folder, state: Arc::default() }, Role::Alone(Duration::ZERO));
    let mut work =
        Work { status, url, role, monitor: None, bucket: Some(bucket), needs_trial: false };
    work.round(&runtime)?;
    Ok(work.status.stats().shipped)
}

struct Work {
    status: ShipperStatus,
    url: String,
    role: Role,
    monitor: Option<Arc<dyn Monitor>>,
    bucket: Option<Bucket>,
    needs_trial: bool,
}

impl Work {
    fn run(&mut self, notified: &Receiver<()>) {
        let Ok(runtime) = remote::runtime() else {
            return tracing::warn!("cannot start shipping: there are no descriptors left");
        };
        let (mut failures, mut has_warned) = (0, false);
        loop {
            let is_closing = self.status.state.lock().is_closing;
            let outcome = self.round(&runtime);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            self.note(outcome, &mut has_warned);
            let gives_up = || self.role == Role::Wrapper || self.status.stats().backlog_files == 0;
            let pause = match self.role {
                _ if is_closing && (failures == 0 || gives_up()) => break,
                _ if is_closing => PAUSE_AT_EXIT,
                _ if self.status.state.lock().is_closing => Duration::ZERO,
                _ if failures > 0 => remote::pause_after(failures),
                Role::Alone(interval) => interval,
                Role::Wrapper | Role::Proxy => Duration::MAX,
            };
            if notified.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        runtime.shutdown_background();
    }

    fn note(&mut self, outcome: Result<(), String>, has_warned: &mut bool) {
        let mut state = self.status.state.lock();
        state.is_failing = outcome.is_err();
        state.failures += u64::from(outcome.is_err());
        let (url, folder) = (shown_url(&self.url), self.status.folder.path.display());
        match (std::mem::replace(has_warned, outcome.is_err()), outcome) {
            (false, Err(cause)) => tracing::warn!(
                "cannot ship to {url}: {cause}. Files wait in {folder}, and are tried again"
            ),
            (true, Err(cause)) => tracing::debug!("still cannot ship to {url}: {cause}"),
            (true, Ok(())) => tracing::info!("shipping to {url} works again"),
            (false, Ok(())) => {}
        }
    }

    fn round(&mut self, runtime: &Runtime) -> Result<(), String> {
        let locally =
            |error: io::Error| format!("cannot use {}: {error}", self.status.folder.path.display());
        spool::mark(&self.status.folder).map_err(locally)?;
        let sealed = self.seal_free_logs();
        let files = spool::sealed_files(&self.status.folder).map_err(locally)?;
        if !files.is_empty() || self.needs_trial {
            // After a failure it is opened anew: a file of credentials may have been mended.
            let bucket = self.bucket.take().map_or_else(|| Bucket::open(&self.url, false), Ok)?;
            runtime.block_on(self.ship_all(&bucket, &files))?;
            (self.bucket, self.needs_trial) = (Some(bucket), false);
        }
        sealed.map_err(locally)
    }

    /// A killed writer's journal must not wait for the next call.
    fn seal_free_logs(&self) -> io::Result<()> {
        let mut logs = folder::entries(&self.status.folder.path.join(JOURNAL));
        if matches!(self.role, Role::Alone(_)) {
            logs.extend(folder::entries(&self.status.folder.path));
        }
        logs.retain(|path| folder::date_of_log(folder::file_name(path)).is_some());
        let sealed =
            logs.iter().map(|log| convert::to_parquet(log, &self.status.folder, false).map(drop));
        sealed.collect::<Vec<_>>().into_iter().collect()
    }

    async fn ship_all(&self, bucket: &Bucket, files: &[Sealed]) -> Result<(), String> {
        if files.is_empty() {
            return put(bucket, TRIAL_KEY, Bytes::new()).await;
        }
        let mut results =
            stream::iter(files).map(|it| self.ship(bucket, it)).buffer_unordered(CONCURRENCY);
        let mut outcome = Ok(());
        while let Some(result) = results.next().await {
            match result {
                Ok(()) => {}
                // One file that cannot be read must not hold back the others.
                Err(Failure::Local(cause)) => outcome = Err(cause),
                Err(Failure::Bucket(cause)) => return Err(cause),
            }
        }
        outcome
    }

    async fn ship(&self, bucket: &Bucket, file: &Sealed) -> Result<(), Failure> {
        let locally =
            |error: io::Error| Failure::Local(format!("{}: {error}", file.path.display()));
        // The lock keeps the cap and other shippers away.
        let Some(mut held) = lock::claim_existing(&file.path).map_err(locally)? else {
            return Ok(());
        };
        let mut content = Vec::new();
        held.read_to_end(&mut content).map_err(locally)?;
        let content = Bytes::from(content);
        put(bucket, &file.key, content.clone()).await.map_err(Failure::Bucket)?;
        std::fs::remove_file(&file.path).map_err(locally)?;
        folder::remove_partition_if_past(&file.path);

        if let (Role::Alone(_), Some(monitor)) = (self.role, &self.monitor) {
            let _ = table::read(content, &mut |row| monitor.shipped(&row));
        }
        self.status.state.lock().shipped += 1;
        Ok(())
    }
}

enum Failure {
    Local(String),
    Bucket(String),
}

async fn put(bucket: &Bucket, key: &str, content: Bytes) -> Result<(), String> {
    let key = bucket.prefix.parts().chain(key.split('/').map(Into::into)).collect();
    bucket.put(&key, content).await
}

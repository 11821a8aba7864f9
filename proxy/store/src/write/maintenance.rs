//! A writer's housekeeping, on a thread of its own so that records do not wait for it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use mcpblame_record::Record;

use super::lines;
use super::settings::{Listeners, LogFormat, Rotation};
use crate::folder::{self, Folder, JOURNAL, WRITERS};
use crate::merge::{self, Policy};
use crate::{Liveness, Monitor, Notifier, convert, lock, retention};

/// A crash tears the file that was being written, which is among the newest.
const FILES_TO_REPAIR: usize = 256;
/// Going through this many takes longer than a short session does, which would have to wait for it.
const MANY_FILES: usize = 500;
const MIN_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Maintenance {
    wake: SyncSender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Maintenance {
    /// Makes a first round at once, unless the folder is large and has just had one.
    pub(super) fn start(
        folder: &Folder,
        format: LogFormat,
        rotation: Rotation,
        origin: &Record,
        listeners: Listeners,
    ) -> Self {
        let (wake, woken) = mpsc::sync_channel(1);
        let (folder, origin) = (folder.clone(), origin.clone());
        let work = move || {
            let is_due = !ran_recently(&folder);
            if is_due {
                repair_free_files(&folder, &origin);
                Liveness::trim(&folder);
            }
            let mut has_warned = false;
            for () in is_due.then_some(()).into_iter().chain(woken) {
                let place = folder.path.display();
                match round(&folder, format, rotation, listeners.monitor.as_deref()) {
                    Ok(true) if !std::mem::replace(&mut has_warned, true) => tracing::warn!(
                        "{place} has reached --max-log-bytes, so its oldest files go unshipped. A gap counts their records"
                    ),
                    Ok(_) => {}
                    Err(error) => tracing::info!("maintenance of {place} failed: {error}"),
                }
                listeners.shipper.iter().for_each(Notifier::notify);
            }
        };
        Self {
            wake,
            thread: std::thread::Builder::new().name("maintenance".into()).spawn(work).ok(),
        }
    }

    pub(super) fn wake(&self) {
        // If the channel is full, a round is already due.
        let _ = self.wake.try_send(());
    }

    pub(super) fn finish(self) {
        drop(self.wake);
        let _ = self.thread.map(JoinHandle::join);
    }
}

fn stamp_of(folder: &Folder) -> PathBuf {
    folder.path.join(WRITERS).join("tended")
}

fn ran_recently(folder: &Folder) -> bool {
    let tended = stamp_of(folder).metadata().and_then(|it| it.modified());
    tended.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < MIN_INTERVAL))
}

fn repair_free_files(folder: &Folder, origin: &Record) {
    let mut paths = folder::entries(&folder.path);
    paths.retain(|path| folder::date_of_log(folder::file_name(path)).is_some());
    paths.sort_by(|a, b| {
        folder::date_of_log(folder::file_name(b)).cmp(&folder::date_of_log(folder::file_name(a)))
    });
    for path in paths.iter().take(FILES_TO_REPAIR) {
        if File::open(path).is_ok_and(|file| lines::ends_mid_line(&file))
            && let Ok(Some(file)) = lock::claim(path, folder.options().create(false))
        {
            let _ = lines::repair_torn_line(&file, origin);
        }
    }
}

/// Returns whether the cap forced out a file that was not shipped yet.
fn round(
    folder: &Folder,
    format: LogFormat,
    rotation: Rotation,
    monitor: Option<&dyn Monitor>,
) -> io::Result<bool> {
    let mut sealed = Ok(());
    for journal in folder::entries(&folder.path.join(JOURNAL)) {
        if format == LogFormat::Parquet && folder::file_name(&journal).ends_with(".jsonl") {
            sealed = sealed.and(convert::to_parquet(&journal, folder, false).map(drop));
        }
    }
    // Whoever holds the lock is doing the rest.
    let Some(_lock) = lock::maintenance(folder, false)? else { return sealed.map(|()| false) };
    let (files, has_lost) = retention::prune(folder, rotation.total_bytes, monitor);
    let stamp = stamp_of(folder);
    let _ = match files >= MANY_FILES {
        true => folder.options().open(stamp).and_then(|it| it.set_modified(SystemTime::now())),
        false => std::fs::remove_file(stamp),
    };
    if format == LogFormat::Parquet && sealed.is_ok() {
        merge::small_files(
            folder,
            Policy::while_writing(rotation.total_bytes),
            |_| true,
            &mut |_, _| {},
        )?;
    }
    sealed.map(|()| has_lost)
}

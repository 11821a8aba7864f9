//! The loop of `watch`: read what is new, look, and tell.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpblame_analyze::coverage::UnreadSource;
use mcpblame_analyze::watch::Window;
use mcpblame_record::{Record, Selection, Timestamp};
use mcpblame_store::{Follower, Logs, LogsError, Problem, Unread, files, has_become_a_gap, now};
use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::TrySendError;

use super::messages::Composer;
use super::state::Message;
use super::watcher::Watcher;
use crate::output::{self, Format};
use crate::reading::unread_sources;

/// A session's start may be in an older file than its calls are.
const SESSION_TIME: Duration = Duration::from_secs(3600);
/// Of the files that could not be read, the latest are remembered.
const MAX_DAMAGED: usize = 1000;
/// A bucket that has failed at this many looks in a row is an incident, unless `--stale-after` is sooner.
const BLIND_LOOKS: u32 = 12;
const STORE_EVERY: Duration = Duration::from_secs(3600);

pub(super) struct Reader {
    pub(super) watcher: Arc<Watcher>,
    pub(super) selection: Selection,
    pub(super) window: Duration,
    pub(super) every: Duration,
    pub(super) format: Format,
    /// Where the window is kept for the next start. Local files are quick to read again.
    pub(super) past_path: Option<PathBuf>,
    pub(super) composer: Composer,
}

impl Reader {
    /// Each look is announced on the channel, until that closes.
    pub(super) fn follow(&self, logs: &Logs, looks: &Sender<()>) {
        let watcher = &*self.watcher;
        let stored_until = self.restore();
        let (reach, mut since) = self.starting_points(stored_until);
        let mut take = |record: Record| {
            if self.selection.matches(&record) && !record.is_injected() {
                watcher.window.lock().add(record, now());
            }
        };
        let (mut follower, mut unread) = Follower::start(logs, Some(now().minus(reach)), &mut take);
        let (mut total, mut damaged, mut stored) =
            (Unread::default(), Vec::<UnreadSource>::new(), None::<Instant>);
        loop {
            let began = Instant::now();
            let outage = follower.poll_buckets(since, &mut unread, &mut take).err();
            for problem in &unread.problems {
                tracing::warn!("{}: {}", problem.file, problem.cause);
            }
            (total.lines, total.files) = (total.lines + unread.lines, total.files + unread.files);
            self.remember(&mut damaged, &unread.problems);
            let problems = self.note_outage(outage, &damaged);
            let is_whole = problems.is_empty();
            let files = total.files + problems.len() as u64;
            self.print(
                &watcher.look(Unread { lines: total.lines, files, problems }, &self.composer),
            );
            if let Err(TrySendError::Closed(())) = looks.try_send(()) {
                return;
            }
            let recently = now().minus(self.window).minus(SESSION_TIME);
            if is_whole {
                since = since.max(recently);
                if stored.is_none_or(|then| then.elapsed() > STORE_EVERY) {
                    self.store();
                    stored = Some(Instant::now());
                }
            }
            follower.reach_back_to(recently);
            std::thread::sleep(self.every.saturating_sub(began.elapsed()));
            total.files -= damaged.extract_if(.., |it| has_become_a_gap(&it.name)).count() as u64;
            unread = follower.poll(&mut take);
        }
    }

    /// How far back local files are read, and from when a bucket is, where a week would take too long.
    fn starting_points(&self, stored_until: Option<Timestamp>) -> (Duration, Timestamp) {
        let (mut window, state) = (self.watcher.window.lock(), self.watcher.state.lock());
        window.pin(&state.alerts);
        let open = state.alerts.iter().filter(|(_, alert)| alert.ended().is_none());
        let start = open.map(|(_, alert)| alert.opened()).fold(now(), Ord::min);
        let since = start.minus(self.window).minus(SESSION_TIME).max(now().minus(window.reach()));
        (window.reach(), stored_until.unwrap_or(since))
    }

    /// Returns how far the stored window reaches.
    fn restore(&self) -> Option<Timestamp> {
        let path = self.past_path.as_ref()?;
        let restored = Window::restored(self.window, BufReader::new(File::open(path).ok()?), now());
        let warn =
            |error: &_| tracing::warn!("{} is damaged, and is made anew: {error}", path.display());
        let (window, until) = restored.inspect_err(warn).ok()??;
        *self.watcher.window.lock() = window;
        Some(until)
    }

    fn store(&self) {
        let Some(path) = &self.past_path else { return };
        if let Err(error) = files::write_private(path, |out| self.watcher.window.lock().store(out))
        {
            tracing::warn!("{error:#}. A restart will know less of what is usual");
        }
    }

    /// Returns it as a problem, if there is one.
    fn note_outage(&self, error: Option<LogsError>, damaged: &[UnreadSource]) -> Vec<Problem> {
        self.watcher.metrics.lock().is_source_failing = error.is_some();
        let mut shortfall = self.watcher.shortfall.lock();
        if let Some(error) = error.as_ref().filter(|_| shortfall.failing_since.is_none()) {
            tracing::warn!("{error}. It is tried again at each look")
        }
        shortfall.failing_since =
            error.as_ref().map(|_| shortfall.failing_since.unwrap_or_else(now));
        let patience = self.every.saturating_mul(BLIND_LOOKS).min(self.watcher.judging.stale_after);
        let has_lasted =
            shortfall.failing_since.is_some_and(|since| now().since(since) >= patience);
        shortfall.outage = error.as_ref().filter(|_| has_lasted).map(LogsError::to_string);
        let problems = Vec::from_iter(error.map(|error| match error {
            LogsError::Bucket { url, cause } => Problem { file: url, line: None, cause },
            other => Problem { file: "the logs".into(), line: None, cause: other.to_string() },
        }));
        shortfall.unread = [&unread_sources(&problems, [].iter()), damaged].concat();
        problems
    }

    /// A damaged file is read only once, and what it had is missing for as long as the window reaches.
    fn remember(&self, damaged: &mut Vec<UnreadSource>, problems: &[Problem]) {
        let servers: Vec<_> =
            self.watcher.window.lock().last_calls().into_keys().map(Into::into).collect();
        let new = unread_sources(problems, servers.iter()).into_iter();
        let written = |it: &UnreadSource| Some(it.written.map_or(now(), |time| time.min(now())));
        damaged.extend(new.map(|it| UnreadSource { written: written(&it), ..it }));
        damaged.retain(|it| it.written >= Some(now().minus(self.window)));
        damaged.drain(..damaged.len().saturating_sub(MAX_DAMAGED));
    }

    fn print(&self, messages: &[Message]) {
        for Message { text, details, .. } in messages {
            // A stdout that has closed is no reason to keep the news from the webhook.
            let _ = output::print(&match self.format {
                Format::Text => format!("{}\n{text}\n\n", now()),
                Format::Json => format!("{details}\n"),
            });
        }
    }
}

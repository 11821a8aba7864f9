//! The loop of `watch`: read what is new, look, and tell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpblame_analyze::coverage::UnreadSource;
use mcpblame_record::{Record, Selection};
use mcpblame_store::{Follower, Logs, LogsError, Problem, Unread, now};
use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::TrySendError;

use super::state::Message;
use super::watcher::Watcher;
use crate::output::{self, Format};
use crate::reading::unread_sources;

/// A session's start may be in an older file than its calls are.
const SESSION_MICROS: i64 = 3_600_000_000;
/// Of the files that could not be read, the latest are remembered.
const MAX_DAMAGED: usize = 1000;

pub(super) struct Reader {
    pub(super) watcher: Arc<Watcher>,
    pub(super) selection: Selection,
    pub(super) window: Duration,
    pub(super) every: Duration,
    pub(super) format: Format,
    /// Whether there is a webhook.
    pub(super) posts: bool,
}

impl Reader {
    /// Each look is announced on the channel, until that closes.
    pub(super) fn follow(&self, logs: &Logs, looks: &Sender<()>) {
        let watcher = &*self.watcher;
        let open_since = watcher.state.lock().alerts.open_since();
        watcher.window.lock().pin(open_since);
        let since = open_since.unwrap_or_else(now).minus(self.window).plus_micros(-SESSION_MICROS);
        let mut take = |record: Record| {
            if self.selection.matches(&record) && !record.is_injected() {
                watcher.window.lock().add(record, now());
            }
        };
        let (mut follower, mut unread) = Follower::start(logs, Some(since), &mut take);
        let (mut total, mut damaged) = (Unread::default(), Vec::new());
        loop {
            let began = Instant::now();
            let start = watcher.window.lock().start();
            follower.reach_back_to(start.unwrap_or(since));
            let from_buckets = follower.poll_buckets(&mut take);
            let was_failing = std::mem::replace(
                &mut watcher.metrics.lock().is_source_failing,
                from_buckets.is_err(),
            );
            let outage = from_buckets.map(|more| unread.add(more)).err();
            if let Some(error) = outage.as_ref().filter(|_| !was_failing) {
                tracing::warn!("{error}. It is tried again at each look")
            }
            for problem in &unread.problems {
                tracing::warn!("{}: {}", problem.file, problem.cause);
            }
            (total.lines, total.files) = (total.lines + unread.lines, total.files + unread.files);
            self.remember(&mut damaged, &unread.problems);
            let problems = Vec::from_iter(outage.map(|error| match error {
                LogsError::Bucket { url, cause } => Problem { file: url, line: None, cause },
                other => Problem { file: "the logs".into(), line: None, cause: other.to_string() },
            }));
            *watcher.unread.lock() =
                [unread_sources(&problems, [].iter()), damaged.clone()].concat();
            let files = total.files + problems.len() as u64;
            self.tell(watcher.look(Unread { lines: total.lines, files, problems }));
            if let Err(TrySendError::Closed(())) = looks.try_send(()) {
                return;
            }
            std::thread::sleep(self.every.saturating_sub(began.elapsed()));
            unread = follower.poll(&mut take);
        }
    }

    /// A damaged file is read only once, and what it had is missing for as long as the window reaches.
    fn remember(&self, damaged: &mut Vec<UnreadSource>, problems: &[Problem]) {
        let window = self.watcher.window.lock();
        let new = unread_sources(problems, window.last_calls().keys().flatten()).into_iter();
        let written = |it: &UnreadSource| Some(it.written.map_or(now(), |time| time.min(now())));
        damaged.extend(new.map(|it| UnreadSource { written: written(&it), ..it }));
        damaged.retain(|it| it.written >= window.start());
        damaged.drain(..damaged.len().saturating_sub(MAX_DAMAGED));
    }

    fn tell(&self, messages: Vec<Message>) {
        if messages.is_empty() {
            return;
        }
        for Message { text, details } in &messages {
            // A stdout that has closed is no reason to keep the news from the webhook.
            let _ = output::print(&match self.format {
                Format::Text => format!("{}\n{text}\n\n", now()),
                Format::Json => format!("{details}\n"),
            });
        }
        let mut state = self.watcher.state.lock();
        state.outbox.extend(messages.into_iter().filter(|_| self.posts));
        state.save_or_warn();
    }
}

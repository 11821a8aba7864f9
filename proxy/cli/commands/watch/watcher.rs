//! The window and its latest diagnosis, which the loop and the admin port share.

use mcpblame_analyze::coverage::{Reading, UnreadSource};
use mcpblame_analyze::diagnose::{self, diagnose, incidents};
use mcpblame_analyze::gate::{self, Answer, Gate};
use mcpblame_analyze::watch::{News, Window};
use mcpblame_analyze::{Options, State as ServerState};
use mcpblame_record::Selection;
use mcpblame_store::{Unread, now};
use mcpblame_telemetry::WatchMetrics;
use parking_lot::Mutex;
use serde_json::json;

use super::state::{Message, State};
use crate::analysis::Diagnoses;
use crate::flags::judging::Judging;
use crate::render::diagnosis::text;

pub(super) struct Watcher {
    pub(super) window: Mutex<Window>,
    pub(super) state: Mutex<State>,
    /// `None` until the logs have first been read.
    pub(super) latest: Mutex<Option<Diagnoses>>,
    pub(super) metrics: Mutex<WatchMetrics>,
    pub(super) judging: Judging,
    /// As of the latest look.
    pub(super) unread: Mutex<Vec<UnreadSource>>,
}

impl Watcher {
    fn options(&self, window: &Window) -> Options {
        self.judging.options(Reading {
            now: Some(now()),
            due_until: Some(now()),
            is_of_the_present: true,
            unread: self.unread.lock().clone(),
            dropped_until: window.dropped_until(),
            ..Reading::default()
        })
    }

    /// Diagnoses the window, and returns the messages that are due.
    pub(super) fn look(&self, unread: Unread) -> Vec<Message> {
        let mut window = self.window.lock();
        window.pin(self.state.lock().alerts.open_since());
        window.trim();
        let servers = diagnose(window.datasets(Selection::default()), &self.options(&window));
        let news = self.state.lock().alerts.update(&servers, window.last_calls());
        window.pin(self.state.lock().alerts.open_since());
        let messages = messages(&servers, &news);

        let (mut metrics, state) = (self.metrics.lock(), self.state.lock());
        let names = window.last_calls().keys().map(|it| it.as_deref().unwrap_or_default());
        metrics.open_alerts = names.map(|name| (name.into(), state.alerts.is_open(name))).collect();
        let described = servers.iter().map(|it| {
            [it.server.as_deref().unwrap_or_default(), &it.side, it.state.word()].map(String::from)
        });
        // One whose calls have all left the window is not forgotten.
        let silent =
            window.last_calls().keys().filter(|name| servers.iter().all(|it| it.server != **name));
        let silent = silent.map(|it| {
            [it.as_deref().unwrap_or_default(), "", ServerState::Unknown.word()].map(String::from)
        });
        metrics.states = described.chain(silent).collect();
        (metrics.calls, metrics.last_look_seconds) = (window.taken(), now().micros() / 1_000_000);
        let contents = Default::default();
        *self.latest.lock() =
            Some(Diagnoses { incidents: incidents(&servers), servers, unread, contents });
        messages
    }

    pub(super) fn gate(&self, server: Option<&str>, candidate: &str) -> Gate {
        let margin = self.judging.margin();
        let unknown = |reason| Gate::undecided(Answer::Unknown, reason, candidate, margin);
        if self.latest.lock().is_none() {
            return unknown("The logs are still being read.".into());
        }
        let selection = Selection {
            servers: server.into_iter().map(String::from).collect(),
            ..Selection::default()
        };
        let window = self.window.lock();
        gate::gate(window.datasets(selection), candidate, margin, &self.options(&window))
            .unwrap_or_else(unknown)
    }
}

/// Servers that get worse at the same look share one.
fn messages(servers: &[diagnose::Diagnosis], news: &News) -> Vec<Message> {
    let worse: Vec<_> = news.worse.iter().map(|&place| &servers[place]).collect();
    let began = (!worse.is_empty()).then(|| Message {
        text: text::for_chat(&worse),
        details: json!({"event": "regressed", "ts": now(), "servers": worse}),
    });
    let closed = |event: &str, alerts: &[(String, String)], text: String| {
        let servers = alerts.iter().map(|it| json!({"server": it.0, "summary": it.1}));
        let details = json!({"event": event, "ts": now(), "servers": Vec::from_iter(servers)});
        (!alerts.is_empty()).then_some(Message { text, details })
    };
    let ended = closed("ended", &news.ended, text::ended(&news.ended));
    let expired = closed("expired", &news.expired, text::expired(&news.expired));
    [began, ended, expired].into_iter().flatten().collect()
}

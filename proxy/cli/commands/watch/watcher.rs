//! The window and its latest diagnosis, which the loop and the admin port share.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpblame_analyze::coverage::{Reading, SHIPPING_TIME, UnreadSource};
use mcpblame_analyze::diagnose::incidents;
use mcpblame_analyze::gate::{self, Answer, Gate};
use mcpblame_analyze::watch::{Look, Window};
use mcpblame_analyze::{Options, ServerState};
use mcpblame_contract::diff::Severity;
use mcpblame_record::Timestamp;
use mcpblame_store::{Unread, now};
use mcpblame_telemetry::WatchMetrics;
use parking_lot::Mutex;

use super::messages::Composer;
use super::state::{Message, WatchState};
use crate::analysis::Diagnoses;
use crate::flags::judging::Judging;

/// What could not be read, as of the latest look.
#[derive(Clone, Default)]
pub(super) struct Shortfall {
    pub(super) unread: Vec<UnreadSource>,
    /// Since when a bucket has been failing. Silence after that is ours, and not a server's.
    pub(super) failing_since: Option<Timestamp>,
    /// The cause, once that has lasted long enough to tell.
    pub(super) outage: Option<String>,
}

/// Where several of these are locked, it is in this order.
pub(super) struct Watcher {
    pub(super) window: Mutex<Window>,
    /// With its time. `None` until the logs have first been read.
    pub(super) latest: Mutex<Option<(Diagnoses, Timestamp)>>,
    pub(super) metrics: Mutex<WatchMetrics>,
    pub(super) state: Mutex<WatchState>,
    pub(super) shortfall: Mutex<Shortfall>,
    pub(super) judging: Judging,
    pub(super) end_after: Duration,
    pub(super) has_buckets: bool,
    /// As words of a command.
    pub(super) logs: String,
}

impl Watcher {
    fn options(&self, now: Timestamp) -> Options {
        let Shortfall { unread, failing_since, .. } = self.shortfall.lock().clone();
        self.judging.options(Reading {
            now: Some(now),
            due_until: failing_since.or(Some(now)),
            is_of_the_present: true,
            shipped_until: self.has_buckets.then(|| now.minus(SHIPPING_TIME)),
            unread,
            ..Reading::default()
        })
    }

    /// Diagnoses the window, and returns the messages that are to be printed.
    pub(super) fn look(&self, unread: Unread, composer: &Composer) -> Vec<Message> {
        let (mut window, mut latest, now) = (self.window.lock(), self.latest.lock(), now());
        let mut servers = latest.take().map(|(diagnoses, _)| diagnoses.servers).unwrap_or_default();
        window.pin(&self.state.lock().alerts);
        window.diagnose(&mut servers, &self.options(now));
        let contents = Default::default();
        let diagnoses = Diagnoses { incidents: incidents(&servers), servers, unread, contents };
        let (diagnoses, _) = latest.insert((diagnoses, now));

        let (mut metrics, mut state) = (self.metrics.lock(), self.state.lock());
        let outage = self.shortfall.lock().outage.clone();
        let look = Look {
            now,
            diagnoses: &diagnoses.servers,
            last_calls: window.last_calls(),
            outage: outage.as_deref(),
            end_after: self.end_after,
        };
        let mut news = state.alerts.update(&look);
        let messages = composer.tell(&mut news, diagnoses, &mut state, now);
        if !messages.is_empty() {
            state.save_or_warn();
        }
        measure(&mut metrics, &look, &state);
        metrics.calls = window.calls();
        window.pin(&state.alerts);
        messages
    }

    /// `revision` is the name of Flagger's canary, and its checksum.
    pub(super) fn gate(
        &self,
        server: Option<&str>,
        candidate: &str,
        revision: Option<[&str; 2]>,
    ) -> Gate {
        let (margin, now) = (self.judging.margin(), now());
        let unknown = |reason| Gate::undecided(Answer::Unknown, reason, candidate, margin);
        let known = self.state.lock().revisions.clone();
        let mut revisions = known.clone();
        let revision =
            revision.map(|[canary, checksum]| revisions.asked_about(canary, checksum, now));
        let has_looked = self.latest.lock().is_some();
        let answer = match has_looked {
            false => unknown("The logs are still being read.".into()),
            true => {
                let datasets = self.window.lock().whole_datasets(server);
                gate::gate(datasets, candidate, revision, margin, &self.options(now))
                    .unwrap_or_else(unknown)
            }
        };
        // The admin port answers one request at a time, so nobody else has changed them meanwhile.
        if revisions != known {
            let mut state = self.state.lock();
            state.revisions = revisions;
            state.save_or_warn();
        }
        answer
    }
}

fn measure(metrics: &mut WatchMetrics, look: &Look<'_>, state: &WatchState) {
    let names = || look.last_calls.keys().copied();
    let is_worse = |name| state.alerts.open(name).is_some_and(|alert| !alert.is_blindness);
    metrics.open_alerts = names().map(|name| (name.into(), is_worse(name))).collect();
    let (mut states, mut changes) = (Vec::new(), BTreeMap::new());
    for side in look.diagnoses {
        let name = side.server.as_deref().unwrap_or_default();
        states.push([name, &side.side, side.state.word()].map(String::from));
        let own = side.contract_changes.iter();
        let breaking = own.filter(|it| it.change.severity == Severity::Breaking).count();
        let most = changes.entry(name.to_owned()).or_default();
        *most = breaking.max(*most);
    }
    let silent = names().filter(|name| !changes.contains_key(*name));
    states.extend(silent.map(|name| [name, "", ServerState::Unknown.word()].map(String::from)));
    (metrics.states, metrics.breaking_changes) = (states, changes.into_iter().collect());
    metrics.last_look_seconds = look.now.micros() / 1_000_000;
}

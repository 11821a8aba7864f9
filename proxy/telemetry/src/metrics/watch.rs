//! The metrics of `watch`.

use mcpblame_record::display::printable;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::families::{Labels, extended};

const STATES: [&str; 4] = ["regressed", "failing", "unknown", "steady"];

#[derive(Clone, Default)]
pub struct WatchMetrics {
    /// Each server's name, side and state.
    pub states: Vec<[String; 3]>,
    /// Each server, and whether a message has said that it is worse.
    pub open_alerts: Vec<(String, bool)>,
    /// Each server, and the changes of its tool list in the window that break callers.
    pub breaking_changes: Vec<(String, usize)>,
    pub calls: u64,
    pub refused_messages: u64,
    pub is_source_failing: bool,
    pub is_webhook_failing: bool,
    pub waiting_messages: usize,
    pub last_look_seconds: i64,
}

impl WatchMetrics {
    /// In Prometheus's text format.
    pub fn page(&self) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("mcpblame_watch"), String::new());
        let [states, alerts, changes] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
        for [server, side, own] in &self.states {
            for state in STATES {
                let labels = extended(
                    &Labels::new(),
                    &[("server", &printable(server)), ("side", &printable(side)), ("state", state)],
                );
                states.get_or_create(&labels).set((own == state).into());
            }
        }
        for (server, is_open) in &self.open_alerts {
            alerts
                .get_or_create(&extended(&Labels::new(), &[("server", &printable(server))]))
                .set((*is_open).into());
        }
        for (server, count) in &self.breaking_changes {
            changes
                .get_or_create(&extended(&Labels::new(), &[("server", &printable(server))]))
                .set(*count as i64);
        }
        registry.register(
            "breaking_changes",
            "Changes that break callers, between the tool lists that answered in the window",
            changes,
        );
        registry.register(
            "refused_messages",
            "Messages that the webhook refused for good, or that were given up",
            ConstCounter::new(self.refused_messages),
        );
        registry.register("state", "1 for the state that the server is in", states);
        registry.register(
            "alert",
            "1 from the message that a server is worse until that of its end",
            alerts,
        );
        registry.register("calls", "Calls that have been read", ConstCounter::new(self.calls));
        for (name, help, value) in [
            (
                "source_failing",
                "1 if the last look at a bucket failed",
                self.is_source_failing.into(),
            ),
            ("webhook_failing", "1 if the last post failed", self.is_webhook_failing.into()),
            (
                "waiting_messages",
                "Messages that the webhook has not taken yet",
                self.waiting_messages as i64,
            ),
            (
                "last_look_timestamp_seconds",
                "When the logs were last diagnosed",
                self.last_look_seconds,
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut page, &registry);
        page
    }
}

//! Posts the waiting messages. Those about one server keep their order, and none holds up another's.

use std::time::Duration;

use mcpblame_record::Timestamp;
use mcpblame_store::now;
use mcpblame_telemetry::webhook::{Failure, Service, Webhook};
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout_at};

use super::state::Message;
use super::watcher::Watcher;

/// After a round that failed. It doubles with each such round.
const PAUSE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
/// A message that has failed for this long is given up.
const MAX_AGE: Duration = Duration::from_secs(86_400);
/// Each of these tries may have arrived.
const MAX_UNANSWERED: u32 = 2;
/// Alertmanager forgets its alerts when it restarts.
const RESEND_EVERY: Duration = Duration::from_secs(60);

struct Courier<'a> {
    watcher: &'a Watcher,
    webhook: &'a Webhook,
    failed_rounds: u32,
    /// Nothing is posted before this, and before the second no message that the receiver broke on.
    closed_until: Instant,
    retry_at: Instant,
    resend_at: Instant,
    /// The texts of the messages that the receiver broke on.
    broken: Vec<String>,
}

/// Until `looks` closes.
pub(super) async fn deliver(watcher: &Watcher, webhook: Option<&Webhook>, mut looks: Receiver<()>) {
    let Some(webhook) = webhook else {
        while looks.recv().await.is_some() {}
        return;
    };
    let [closed_until, retry_at, resend_at] = [Instant::now(); 3];
    let (failed_rounds, broken) = Default::default();
    let mut courier =
        Courier { watcher, webhook, failed_rounds, closed_until, retry_at, resend_at, broken };
    loop {
        courier.round().await;
        let due =
            [courier.closed_until, courier.retry_at].into_iter().find(|it| *it > Instant::now());
        if timeout_at(due.unwrap_or(Instant::now() + RESEND_EVERY), looks.recv()).await == Ok(None)
        {
            return;
        }
    }
}

fn servers(message: &Message) -> impl Iterator<Item = &Value> {
    message.details["servers"].as_array().into_iter().flatten().map(|it| &it["server"])
}

impl Courier<'_> {
    async fn round(&mut self) {
        if Instant::now() < self.closed_until {
            return;
        }
        if Instant::now() >= self.retry_at {
            self.broken.clear();
        }
        let (mut at, mut held, watcher) = (0, Vec::new(), self.watcher);
        let message_at = |at: usize| watcher.state.lock().outbox.get(at).cloned();
        while let Some(message) = message_at(at) {
            let waits = self.broken.contains(&message.text)
                || servers(&message).any(|it| held.contains(it));
            if waits || !self.settle(at, &message).await {
                held.extend(servers(&message).cloned());
                at += 1;
            }
            if Instant::now() < self.closed_until {
                return;
            }
        }
        if at == 0 {
            self.failed_rounds = 0;
            self.resend().await;
        }
    }

    /// True if it has left the outbox.
    async fn settle(&mut self, at: usize, message: &Message) -> bool {
        let posted = self.webhook.try_post(&message.text, &message.details).await;
        let (mut metrics, mut state) = (self.watcher.metrics.lock(), self.watcher.state.lock());
        let was_failing = std::mem::replace(&mut metrics.is_webhook_failing, posted.is_err());
        if let Err((failure, cause)) = posted {
            state.outbox[at].unanswered += u32::from(failure == Failure::Unanswered);
            let made = message.details["ts"].as_str().and_then(Timestamp::parse);
            let is_hopeless = failure == Failure::Refused
                || state.outbox[at].unanswered >= MAX_UNANSWERED
                || made.is_some_and(|made| now().since(made) > MAX_AGE);
            if !is_hopeless {
                if !was_failing {
                    tracing::warn!(
                        "the webhook was not told: {cause}. The message waits, and is tried again"
                    );
                }
                drop((metrics, state));
                self.put_off(failure, message);
                return false;
            }
            metrics.refused_messages += 1;
            let first_line = message.text.lines().next().unwrap_or_default();
            tracing::warn!(
                "the webhook was not told: {cause}. This message is given up: {first_line}"
            );
        }
        state.outbox.remove(at);
        state.save_or_warn();
        true
    }

    fn put_off(&mut self, failure: Failure, message: &Message) {
        let pause = (PAUSE.0 * 2_u32.pow(self.failed_rounds.min(10))).min(PAUSE.1);
        if let Failure::Unavailable(asked) = failure {
            self.closed_until = Instant::now() + asked.unwrap_or(pause).max(PAUSE.0);
        } else {
            self.retry_at = Instant::now() + pause;
            self.broken.push(message.text.clone());
        }
        self.failed_rounds += 1;
    }

    async fn resend(&mut self) {
        let alerts: Vec<_> = self.watcher.state.lock().firing.values().cloned().collect();
        let is_due =
            self.webhook.service == Service::Alertmanager && Instant::now() >= self.resend_at;
        if is_due && !alerts.is_empty() {
            self.resend_at = Instant::now() + RESEND_EVERY;
            let posted = self.webhook.try_post("", &json!({"alerts": alerts})).await;
            self.watcher.metrics.lock().is_webhook_failing = posted.is_err();
        }
    }
}

//! Posts a drift once.

use mcpblame_contract::Comparison;
use mcpblame_contract::diff::{Change, Severity};
use mcpblame_record::micros::HOUR;
use mcpblame_store::{derived_name, key};
use mcpblame_telemetry::webhook::Webhook;
use serde_json::json;

use super::history::History;

const MAX_ROUNDS: u32 = 3;
/// A change that comes back sooner is a fleet going back and forth, and no news.
const FORGET_AFTER_MICROS: i64 = HOUR;

pub struct Announcer {
    webhook: Webhook,
    /// Stands for the server and the webhook: what one pair was told, another was not.
    audience: String,
    threshold: Option<Severity>,
}

impl Announcer {
    /// `server` is any text that stands for it.
    pub fn new(webhook: Webhook, url: &str, server: &str, threshold: Option<Severity>) -> Self {
        Self {
            webhook,
            audience: derived_name(&format!("{server} {}", key::optional(Some(url)))),
            threshold,
        }
    }

    /// `text` is the comparison for a chat. The caller saves the history's postings, also after an error.
    pub async fn announce(
        &self,
        comparison: &Comparison,
        text: String,
        history: &mut History,
    ) -> Result<(), String> {
        let Self { webhook, audience, threshold } = self;
        let due: Vec<_> =
            comparison.changes.iter().filter(|change| change.fails_at(*threshold)).collect();
        let key = |change: &Change| format!("{audience} {}", change.id);
        let now = mcpblame_store::now().micros();
        history.postings.retain(|id, posting| {
            if !id.starts_with(audience) {
                return true;
            }
            let is_there = due.iter().any(|change| key(change) == *id);
            posting.gone_since = (!is_there).then(|| posting.gone_since.unwrap_or(now));
            posting.gone_since.is_none_or(|since| now - since < FORGET_AFTER_MICROS)
        });
        let new: Vec<_> = due
            .iter()
            .filter(|change| !history.postings.entry(key(change)).or_default().is_settled)
            .collect();
        let Some(gravest) = new.first() else { return Ok(()) };
        let mut body = json!(comparison);
        body["severity"] = json!(gravest.severity);
        let posted = webhook.post(&text, &body).await;
        let mut is_given_up = false;
        for change in new {
            let posting = history.postings.entry(key(change)).or_default();
            posting.failed_rounds += u32::from(posted.is_err());
            posting.is_settled = posted.is_ok() || posting.failed_rounds >= MAX_ROUNDS;
            is_given_up |= posting.is_settled;
        }
        let next = match is_given_up {
            true => "It will not be tried again for these changes",
            false => "The next check tries again",
        };
        posted.map_err(|cause| format!("the webhook was not told: {cause}. {next}"))
    }
}

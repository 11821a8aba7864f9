//! Posts a message to a webhook, and says whether and when another try may help.

mod forms;

use std::time::{Duration, SystemTime};

use mcpblame_transport::http::{HttpClient, Upstream};
use serde_json::Value;
use tokio::time::{sleep, timeout};

pub use forms::{CHAT_UNITS, Service};

/// Before each try of `post`.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(2)];
/// A receiver may do its work before it answers, and would do it again for a second try.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const ALERTS_PATH: &str = "/api/v2/alerts";

/// By the end of the host's name.
const HOSTS: [(&str, Service); 8] = [
    ("hooks.slack.com", Service::Slack),
    ("hooks.slack-gov.com", Service::Slack),
    ("discord.com", Service::Discord),
    ("discordapp.com", Service::Discord),
    ("chat.googleapis.com", Service::GoogleChat),
    ("webhook.office.com", Service::Teams),
    ("logic.azure.com", Service::Teams),
    ("api.powerplatform.com", Service::Teams),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// This message will never be taken.
    Refused,
    /// No message can get through now. It may say for how long.
    Unavailable(Option<Duration>),
    /// The receiver broke on it, and may not on the next.
    Broke,
    /// It may have arrived all the same.
    Unanswered,
}

#[derive(Clone)]
pub struct Webhook {
    url: Upstream,
    pub service: Service,
}

impl Webhook {
    /// With no service given, the URL tells it.
    pub fn new(url: Upstream, service: Option<Service>) -> Self {
        let host = format!(".{}", url.host().to_lowercase());
        let known = HOSTS.iter().find(|it| host.ends_with(&format!(".{}", it.0))).map(|it| it.1);
        let known = known.or(url.target().ends_with(ALERTS_PATH).then_some(Service::Alertmanager));
        Self { service: service.or(known).unwrap_or(Service::Json), url }
    }

    /// Tries a few times. The error is the cause.
    pub async fn post(&self, text: &str, details: &Value) -> Result<(), String> {
        let (mut asked, mut last_cause) = (None, String::new());
        for pause in PAUSES {
            sleep(pause.max(asked.take().unwrap_or_default())).await;
            match self.try_post(text, details).await {
                Ok(()) => return Ok(()),
                Err((Failure::Refused | Failure::Unanswered, cause)) => return Err(cause),
                Err((Failure::Unavailable(Some(wait)), cause)) if wait > TIMEOUT => {
                    return Err(cause);
                }
                Err((Failure::Unavailable(wait), cause)) => (asked, last_cause) = (wait, cause),
                Err((Failure::Broke, cause)) => last_cause = cause,
            }
        }
        Err(last_cause)
    }

    /// `text` is for people, and may hold what a server wrote. The error comes with its cause.
    pub async fn try_post(&self, text: &str, details: &Value) -> Result<(), (Failure, String)> {
        let unreachable = |cause| (Failure::Unavailable(None), cause);
        let client = HttpClient::new(self.url.clone()).map_err(unreachable)?;
        let (target, body) = (self.target(), forms::body(self.service, text, details).to_string());
        let response = timeout(TIMEOUT, client.post_json(&target, body)).await;
        let silent = |_| (Failure::Unanswered, format!("it did not answer within {TIMEOUT:?}"));
        let response = response.map_err(silent)?.map_err(unreachable)?;
        let wait =
            response.headers().get("retry-after").and_then(|it| retry_after(it.to_str().ok()?));
        let status = response.status().as_u16();
        let failure = match status {
            200..300 => return Ok(()),
            429 | 503 => Failure::Unavailable(wait),
            408 | 500.. => Failure::Broke,
            _ => Failure::Refused,
        };
        Err((failure, format!("it answered with HTTP {status}")))
    }

    /// Alertmanager is named by its address alone, as it is to Prometheus.
    fn target(&self) -> String {
        let target = self.url.target();
        let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
        match self.service == Service::Alertmanager && !path.ends_with(ALERTS_PATH) {
            true => format!("{}{ALERTS_PATH}{query}", path.trim_end_matches('/')),
            false => target.into(),
        }
    }
}

/// Seconds, which Discord gives with a fraction, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let seconds = value.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    seconds.or_else(date).map(|wait| wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_known_by_its_host_and_by_nothing_that_only_looks_like_it() {
        for (url, service) in [
            ("https://hooks.slack.com/services/T/B/x", Service::Slack),
            ("https://canary.discord.com/api/webhooks/1/x", Service::Discord),
            ("https://chat.googleapis.com/v1/spaces/x/messages?key=k", Service::GoogleChat),
            ("https://prod-1.westus.logic.azure.com:443/workflows/x", Service::Teams),
            ("http://alertmanager:9093/api/v2/alerts", Service::Alertmanager),
            ("https://notdiscord.com/hooks.slack.com", Service::Json),
        ] {
            assert_eq!(Webhook::new(url.parse().unwrap(), None).service, service);
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
        let [fraction, date, huge, wrong] = ["1.5", &later, "1e9", "-1"].map(retry_after);
        assert_eq!(
            (fraction, huge, wrong),
            (Some(Duration::from_millis(1500)), Some(MAX_RETRY_AFTER), None)
        );
        assert!((90..=100).contains(&date.unwrap().as_secs()));
    }
}

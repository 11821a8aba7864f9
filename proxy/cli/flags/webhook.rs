//! Where `check` and `watch` post their messages.

use anyhow::Context;
use clap::Args;
use mcpblame_telemetry::webhook::{Service, Webhook};

use crate::settings::values;

const SERVICES: &[(&str, Service)] = &[
    ("json", Service::Json),
    ("slack", Service::Slack),
    ("discord", Service::Discord),
    ("google-chat", Service::GoogleChat),
    ("teams", Service::Teams),
    ("alertmanager", Service::Alertmanager),
];

#[derive(Args)]
pub(crate) struct WebhookFlags {
    /// Post each piece of news here, once
    #[arg(long, value_name = "URL", env = "MCPBLAME_WEBHOOK", hide_env_values = true)]
    webhook: Option<String>,
    /// The form of those posts [default: by the URL, and else json]
    #[arg(long, value_name = "SERVICE", value_parser = values::one_of(SERVICES))]
    webhook_format: Option<Service>,
}

impl WebhookFlags {
    /// With its URL.
    pub(crate) fn resolve(&self) -> anyhow::Result<Option<(Webhook, &str)>> {
        let Some(url) = self.webhook.as_deref().filter(|url| !url.is_empty()) else {
            return Ok(None);
        };
        Ok(Some((Webhook::new(url.parse().context("--webhook")?, self.webhook_format), url)))
    }
}

//! A live server, as the flags name it.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use mcpblame_contract::Snapshot;
use mcpblame_harness::client::{Era, Options, Target, is_legacy};
use mcpblame_harness::{Program, Server};
use mcpblame_store::{derived_name, key};

use crate::settings::values;

pub(crate) const SERVER: &str = "The server";

const ERAS: &[(&str, Era)] =
    &[("auto", Era::Auto), ("legacy", Era::Legacy), ("modern", Era::Modern)];

#[derive(Args)]
pub(crate) struct ServerFlags {
    /// Its URL, for Streamable HTTP or HTTP+SSE
    #[arg(long, value_name = "URL", conflicts_with = "command", help_heading = SERVER)]
    url: Option<String>,
    /// A header for every request. Repeat it for more
    #[arg(long, short = 'H', value_name = "NAME: VALUE", env = "MCPBLAME_HEADER", hide_env_values = true, help_heading = SERVER)]
    pub(crate) header: Vec<String>,
    /// How long to wait for each reply
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::positive_duration, help_heading = SERVER)]
    timeout: Duration,
    /// `legacy` is the initialize handshake, and `modern` is 2026-07-28 [default: the baseline's,
    /// or the newest that the server speaks]
    #[arg(long, value_name = "ERA", value_parser = values::one_of(ERAS), help_heading = SERVER)]
    protocol: Option<Era>,
    /// What to claim to support, such as roots,sampling. Some servers then list more tools
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = SERVER)]
    client_capabilities: Vec<String>,
    /// Its command, for stdio
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

impl ServerFlags {
    /// Tells this server from others, and gives away no key that its URL or command may hold.
    pub(crate) fn digest(&self) -> String {
        let command = key::list(self.command.iter().map(|word| word.display()));
        derived_name(&format!("{} {command}", key::optional(self.url.as_ref())))
    }

    pub(crate) fn is_given(&self) -> bool {
        self.url.is_some() || !self.command.is_empty()
    }

    /// A server offers different things in the two eras, so it is asked in the baseline's.
    pub(crate) fn resolve(&self, baseline: Option<&Snapshot>) -> anyhow::Result<Server> {
        self.resolve_in(baseline.and_then(|it| it.identity().protocol_version).as_deref())
    }

    pub(crate) fn resolve_in(&self, protocol_version: Option<&str>) -> anyhow::Result<Server> {
        let target = match &self.url {
            Some(url) => Target::from_url(url, &[], &self.header)?,
            None if self.command.is_empty() => bail!("name the server: --url URL, or -- CMD..."),
            None => Target::Command(Program::new(self.command.clone())),
        };
        Ok(Server::new(target, self.options(protocol_version)))
    }

    /// The URL, or the command.
    pub(crate) fn words(&self) -> Vec<String> {
        self.url
            .iter()
            .cloned()
            .chain(self.command.iter().map(|it| it.to_string_lossy().into()))
            .collect()
    }

    pub(crate) fn options(&self, protocol_version: Option<&str>) -> Options {
        let usual = if is_legacy(protocol_version) { Era::PreferLegacy } else { Era::Auto };
        let era = self.protocol.unwrap_or(usual);
        Options { era, timeout: self.timeout, capabilities: self.client_capabilities.clone() }
    }
}

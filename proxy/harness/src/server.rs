//! A live server, with the secrets that nothing it says may repeat.

use anyhow::{Context, anyhow, bail, ensure};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use mcpblame_contract::Snapshot;
use mcpblame_observe::mask;
use mcpblame_record::display::did_you_mean;

use crate::client::{Options, Session, Target};

const ERROR_BYTES: usize = 8192;
/// A shorter value would be found in ordinary words.
pub(crate) const SHORTEST_SECRET: usize = 4;

pub struct Server {
    pub target: Target,
    pub options: Options,
    pub secrets: Vec<String>,
}

/// `place` is where a plan or a campaign names it.
pub(crate) fn ensure_tool(snapshot: &Snapshot, tool: &str, place: &str) -> anyhow::Result<()> {
    let names: Vec<_> = snapshot.tools().iter().filter_map(|it| it["name"].as_str()).collect();
    ensure!(
        names.contains(&tool),
        "{place}: the server has no tool `{tool}`.{}",
        did_you_mean(tool, &names)
    );
    Ok(())
}

fn secrets_of(target: &Target) -> Vec<String> {
    match target {
        Target::Url(url, headers) => {
            let values = headers
                .values()
                .filter_map(|it| it.to_str().ok())
                .flat_map(|it| it.rsplit(' ').next());
            values
                .filter(|it| it.len() >= SHORTEST_SECRET)
                .map(String::from)
                .chain(url.secrets())
                .collect()
        }
        Target::Command(program) => {
            let own = mask::secrets_of_command(&[], program.variables.clone());
            [mcpblame_launch::command::secrets(&program.command), own].concat()
        }
    }
}

/// The error repeats no value, which may be a credential.
fn parse_headers(headers: &[String]) -> anyhow::Result<HeaderMap> {
    let parse = |line: &str| {
        let (name, value) = line
            .split_once(':')
            .filter(|(name, _)| !name.contains('='))
            .or_else(|| line.split_once('='))?;
        Some((
            name.trim().parse::<HeaderName>().ok()?,
            HeaderValue::from_bytes(value.trim().as_bytes()).ok()?,
        ))
    };
    let lines = headers.iter().flat_map(|it| it.lines()).filter(|it| !it.trim().is_empty());
    lines.map(|line| parse(line).context("--header must be \"NAME: VALUE\"")).collect()
}

impl Target {
    /// A header in `overrides` beats one in `headers`. Each is `NAME: VALUE`.
    pub fn from_url(url: &str, headers: &[String], overrides: &[String]) -> anyhow::Result<Self> {
        let mut headers = parse_headers(headers)?;
        headers.extend(parse_headers(overrides)?);
        Ok(Self::Url(url.parse().context("--url")?, headers))
    }
}

impl Server {
    pub fn new(target: Target, options: Options) -> Self {
        Self { secrets: secrets_of(&target), target, options }
    }

    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let (session, snapshot) = self.open().await?;
        session.close().await;
        Ok(snapshot)
    }

    pub(crate) async fn open(&self) -> anyhow::Result<(Session<'_>, Snapshot)> {
        let opened = Session::open(&self.target, &self.options).await;
        let (session, mut contract) = opened.map_err(|cause| anyhow!(self.masked(&cause)))?;
        self.hide_secrets_in(&mut contract);
        match Snapshot::from_json(contract) {
            Ok(snapshot) => Ok((session, snapshot)),
            Err(cause) => {
                session.close().await;
                bail!("the server's lists are malformed, {cause}")
            }
        }
    }

    pub(crate) fn masked(&self, error: &str) -> String {
        mask::for_terminal(error, ERROR_BYTES, &self.secrets())
    }

    pub(crate) fn hide_secrets_in(&self, value: &mut serde_json::Value) {
        mask::contract(value, &self.secrets());
    }

    fn secrets(&self) -> Vec<&str> {
        self.secrets.iter().map(String::as_str).collect()
    }
}

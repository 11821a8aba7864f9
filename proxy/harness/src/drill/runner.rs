//! Runs the subject once behind the fault relay, and records its calls.

use std::ffi::OsString;
use std::io::Write;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use mcpblame_record::display::shell_word;
use mcpblame_store::random_hex;
use mcpblame_store::toml_file::place;
use mcpblame_transport::Tap;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::campaign::{Campaign, Scenario, Subject};
use super::relay::{CallHistory, FaultInjector, Outcome, Reason, Relay, Rules, Taps};
use super::target::DrillTarget;
use crate::Program;
use crate::child::{Child, ChildEvent};
use crate::client::{self, Era, Options, is_legacy};
use crate::server::ensure_tool;

const STDERR_LINES: usize = 12;

pub(super) struct Runner {
    pub(super) target: DrillTarget,
    /// The built-in client's.
    options: Options,
    recording: Arc<dyn DrillRecording>,
    interrupted: CancellationToken,
}

pub(super) struct Run {
    pub(super) outcome: Outcome,
    pub(super) time: Duration,
    pub(super) agent_stderr: Option<String>,
}

/// Records what the agent saw.
pub trait DrillRecording: Send + Sync {
    /// For one server in one run of a scenario.
    fn start(&self, scenario: &str, run_id: &str) -> anyhow::Result<Tap>;

    /// Ends all that were started, and writes their records.
    fn finish(&self);
}

impl Runner {
    /// Asks the server for its tools, and calls none.
    pub(super) async fn prepare(
        campaign: &Campaign,
        target: DrillTarget,
        recording: Arc<dyn DrillRecording>,
        interrupted: CancellationToken,
    ) -> anyhow::Result<Self> {
        let (session, snapshot) = target.server.open().await?;
        let is_sse = session.is_sse();
        session.close().await;
        ensure!(!is_sse, "the server speaks HTTP+SSE, and a drill needs Streamable HTTP or stdio");
        for (tool, line) in campaign.rules.tools.iter().zip(&campaign.tool_lines) {
            ensure_tool(&snapshot, tool, &place(&campaign.path, *line))?;
        }
        let version = snapshot.identity().protocol_version;
        let era = if is_legacy(version.as_deref()) { Era::Legacy } else { Era::Modern };
        // The client's own timeout and the budget come first.
        let options = Options { era, timeout: Duration::MAX, ..target.server.options.clone() };
        Ok(Self { target, options, recording, interrupted })
    }

    /// `None` if it was interrupted.
    pub(super) async fn run(
        &self,
        campaign: &Campaign,
        scenario: &Scenario,
        usual: Option<&CallHistory>,
    ) -> anyhow::Result<Option<Run>> {
        if self.interrupted.is_cancelled() {
            return Ok(None);
        }
        let rules = Rules { retries: scenario.budget.retries, ..campaign.rules.clone() };
        let faults = scenario.faults.iter().map(|it| it.fault.clone()).collect();
        let injector = FaultInjector::new(rules, faults, usual.cloned());
        let (recording, name, run_id) =
            (self.recording.clone(), scenario.name.clone(), random_hex(8));
        let taps: Taps =
            Box::new(move || recording.start(&name, &run_id).map_err(std::io::Error::other));
        let relay = Relay::start(&self.target.server.target, injector, random_hex(16), taps).await;
        let relay = relay.context("cannot start the fault relay")?;
        let performed = self.perform(&campaign.subject, &relay, scenario.budget.time).await;
        let mut outcome = relay.finish().await;
        self.recording.finish();
        let (failure, time, stderr) = performed?;
        // An agent that we stopped had no chance to recover.
        let was_stopped = outcome.failures.contains_key(&Reason::TooManyRetries);
        if was_stopped || failure.as_ref().is_some_and(|it| it.0 == Reason::TooSlow) {
            outcome.failures.remove(&Reason::Unrecovered);
        }
        outcome.failures.extend(failure.filter(|_| !was_stopped));
        let masked = |text: &mut String| *text = self.target.server.masked(text);
        outcome.failures.values_mut().chain(&mut outcome.trouble).for_each(masked);
        let stderr = self.target.server.masked(stderr.trim_end());
        let lines: Vec<_> = stderr.lines().collect();
        let agent_stderr = Some(lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n"))
            .filter(|it| !it.is_empty());
        Ok(Some(Run { outcome, time, agent_stderr }).filter(|_| !self.interrupted.is_cancelled()))
    }

    /// Gives how the subject failed, how long it took, and its stderr.
    async fn perform(
        &self,
        subject: &Subject,
        relay: &Relay,
        max: Duration,
    ) -> anyhow::Result<(Option<(Reason, String)>, Duration, String)> {
        let (relay_target, began) = (self.relay_target(relay)?, Instant::now());
        let watch = async |work: Pin<&mut dyn Future<Output = Result<(), String>>>| {
            let failure = tokio::select! {
                done = work => done.err().map(|how| (Reason::Unrecovered, how)),
                () = tokio::time::sleep(max) => Some((Reason::TooSlow, format!("it had not ended after {max:?}"))),
                () = relay.is_over() => None,
                () = self.interrupted.cancelled() => None,
            };
            (failure, began.elapsed())
        };
        match subject {
            Subject::Agent(words) => {
                let (program, _settings) = self.agent(words, relay, &relay_target)?;
                let mut agent = Child::start(&program).map_err(|it| anyhow!("the agent: {it}"))?;
                agent.close_stdin();
                let (failure, time) = watch(pin!(wait_for_agent(&mut agent, relay))).await;
                Ok((failure, time, agent.end_now().await))
            }
            Subject::Client(client) => {
                let mut session = None;
                let server = (&relay_target, &self.options);
                let (failure, time) =
                    watch(pin!(client.perform(relay, server, &mut session))).await;
                if let Some(session) = session {
                    session.close().await;
                }
                Ok((failure, time, String::new()))
            }
        }
    }

    /// What the subject is given in place of the server.
    fn relay_target(&self, relay: &Relay) -> anyhow::Result<client::Target> {
        if self.target.is_http() {
            return Ok(client::Target::Url(relay.address.parse()?, Default::default()));
        }
        let us = std::env::current_exe().context("cannot find this executable")?;
        let bridge = vec![us.into(), "drill-stdio".into(), (&relay.address).into()];
        Ok(client::Target::Command(Program::new(bridge)))
    }

    /// With the settings file, which lasts as long as it is held.
    fn agent(
        &self,
        words: &[String],
        relay: &Relay,
        relay_target: &client::Target,
    ) -> anyhow::Result<(Program, NamedTempFile)> {
        let bridge: Vec<_> = match relay_target {
            client::Target::Command(it) => {
                it.command.iter().map(|it| it.to_string_lossy().into_owned()).collect()
            }
            client::Target::Url(..) => Vec::new(),
        };
        let (entry, way) = match bridge.split_first() {
            Some((program, rest)) => {
                let line = bridge.iter().map(shell_word).collect::<Vec<_>>();
                (
                    json!({"type": "stdio", "command": program, "args": rest}),
                    ("command", line.join(" ")),
                )
            }
            None => (json!({"type": "http", "url": relay.address}), ("url", relay.address.clone())),
        };
        let mut settings =
            tempfile::Builder::new().prefix("mcpblame-drill-").suffix(".json").tempfile()?;
        write!(settings, "{}", json!({"mcpServers": {&self.target.name: entry}}))?;
        let given = [way, ("config", settings.path().display().to_string())];
        let fill = |word: &String| match word.as_str() {
            "{command}" => bridge.clone(),
            _ => vec![
                given
                    .iter()
                    .fold(word.clone(), |word, it| word.replace(&format!("{{{}}}", it.0), &it.1)),
            ],
        };
        let command = words.iter().flat_map(fill).map(OsString::from).collect();
        let variables =
            given.map(|(name, value)| (format!("MCPBLAME_DRILL_{}", name.to_uppercase()), value));
        Ok((Program { command, variables: variables.into(), folder: None }, settings))
    }
}

/// The error says how it ended, if not with 0.
async fn wait_for_agent(agent: &mut Child, relay: &Relay) -> Result<(), String> {
    loop {
        match agent.receive().await {
            ChildEvent::Line(line) => relay.scan_output(&line),
            ChildEvent::Ended(Some(status)) if status.success() => return Ok(()),
            ChildEvent::Ended(Some(status)) => {
                return Err(format!("the agent ended with {status}"));
            }
            ChildEvent::Ended(None) | ChildEvent::Oversize(_) => {}
        }
    }
}

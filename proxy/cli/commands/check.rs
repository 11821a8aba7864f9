//! `mcpblame check`: a live server against a committed baseline, once or on a schedule.

mod history;
mod webhook;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_analyze::Snapshot;
use mcpblame_analyze::diff::{self, Change};
use mcpblame_store::derived_name;
use mcpblame_transport::http::Upstream;
use serde_json::json;

use super::Status;
use super::http::runtime;
use crate::contracts::files;
use crate::contracts::judging::{Comparison, Judging, Sample, Threshold};
use crate::contracts::server::ServerFlags;
use crate::render::changes::{self, ChangeFormat};
use crate::render::{self, shell_word};
use crate::service::Signals;
use crate::settings::values;
use history::History;

const SCHEDULE: &str = "On a schedule";

#[derive(Args)]
pub(crate) struct Arguments {
    /// The contract to hold the server to
    baseline: PathBuf,
    /// Accept the server as it is: write the baseline, or make it
    #[arg(long, conflicts_with = "every")]
    update: bool,
    /// Connect this many times, to catch a fleet that runs two builds
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::count)]
    samples: usize,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    live: ServerFlags,

    /// Check again at this interval, until SIGTERM
    #[arg(long, value_name = "TIME", value_parser = values::positive_duration, help_heading = SCHEDULE)]
    every: Option<Duration>,
    /// Stop after this many checks
    #[arg(long, value_name = "N", requires = "every", value_parser = values::count, help_heading = SCHEDULE)]
    rounds: Option<usize>,
    /// Where results and each contract seen are kept [default: under checks/ in the log folder]
    #[arg(long, value_name = "DIR", value_parser = values::path, help_heading = SCHEDULE)]
    history: Option<PathBuf>,
    /// Post each new drift here, once, as JSON with a `text` for chat services
    #[arg(long, value_name = "URL", env = "MCPBLAME_WEBHOOK", hide_env_values = true, help_heading = SCHEDULE)]
    webhook: Option<String>,
    /// The least severity that is posted [default: that of --fail-on]
    #[arg(long, value_name = "SEVERITY", help_heading = SCHEDULE)]
    webhook_on: Option<Threshold>,
}

impl Arguments {
    pub(crate) fn stays(&self) -> bool {
        self.every.is_some()
    }
}

/// Each contract that was met, and how often.
type Met = Vec<(Snapshot, usize)>;

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let webhook = arguments.webhook.as_deref().filter(|url| !url.is_empty());
    let webhook = webhook.map(str::parse::<Upstream>).transpose().context("--webhook")?;
    let server = arguments.live.digest();
    let webhook =
        webhook.map(|url| (url, derived_name(&format!("{server} {:?}", arguments.webhook))));
    if arguments.update {
        return runtime()?.block_on(update(arguments));
    }
    if !arguments.baseline.exists() && arguments.baseline.as_os_str() != "-" {
        bail!("there is no baseline at {}: add --update to make it", arguments.baseline.display());
    }
    let keeps_history =
        arguments.every.is_some() || arguments.history.is_some() || webhook.is_some();
    let history = keeps_history
        .then(|| History::open(arguments.history.clone(), &arguments.baseline, &server))
        .transpose()?;
    let mut watch = Watch {
        arguments,
        baseline: files::read(&arguments.baseline)?,
        history,
        webhook,
        last_shown: None,
    };
    // A wrong flag is an error now, and not an unreachable server in every round.
    arguments.live.resolve(None)?;
    runtime()?.block_on(async {
        let Some(every) = arguments.every else { return watch.round().await };
        let (mut signals, mut ticks) = (Signals::new()?, tokio::time::interval(every));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut status = Status::Clean;
        for _ in 0..arguments.rounds.unwrap_or(usize::MAX) {
            tokio::select! {
                biased;
                () = signals.next() => return Ok(Status::Clean),
                _ = ticks.tick() => {}
            }
            status = watch.round().await.unwrap_or_else(|error| {
                render::warn(&format!("{}: could not check: {error:#}", mcpblame_store::now()));
                Status::CouldNotRun
            });
        }
        Ok(status)
    })
}

/// In a rollout some samples fail, and what the others met still counts. With it comes why they failed.
async fn sample(
    arguments: &Arguments,
    baseline: Option<&Snapshot>,
) -> anyhow::Result<(Met, Option<anyhow::Error>)> {
    let mut errors = Vec::new();
    let (server, mut met) = (arguments.live.resolve(baseline)?, Met::new());
    for _ in 0..arguments.samples {
        let snapshot = match server.snapshot().await {
            Ok(snapshot) => snapshot,
            // A server that is down would cost a timeout for each sample.
            Err(error) if met.is_empty() && errors.len() + 1 >= arguments.samples.min(3) => {
                return Err(error);
            }
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        match met.iter_mut().find(|(known, _)| {
            known.identity() == snapshot.identity() && diff::diff(known, &snapshot).is_empty()
        }) {
            Some((_, count)) => *count += 1,
            None => met.push((snapshot, 1)),
        }
    }
    let failed = format!("{} of {} samples failed", errors.len(), arguments.samples);
    Ok((met, errors.pop().map(|error| error.context(failed))))
}

/// Two versions with one contract are no split: nothing that a caller sees differs.
fn is_split(met: &Met) -> bool {
    met.iter().skip(1).any(|(other, _)| !diff::diff(&met[0].0, other).is_empty())
}

fn compare(arguments: &Arguments, baseline: &Snapshot, met: &Met) -> anyhow::Result<Comparison> {
    let mut each: Vec<_> =
        met.iter().map(|(snapshot, _)| (snapshot, diff::diff(baseline, snapshot))).collect();
    each.sort_by_key(|(_, changes)| changes.first().map(|change| change.severity));
    let furthest = each.last().context("no samples were taken")?.0.identity();
    let mut changes: Vec<_> = each.into_iter().flat_map(|(_, changes)| changes).collect();
    if is_split(met) {
        changes.push(Change::of_split_fleet("more than one contract is answering".into()));
    }
    diff::sort(&mut changes);
    let mut comparison = arguments.judging.judge(baseline.identity(), furthest, changes)?;
    if arguments.samples > 1 {
        comparison.samples = met
            .iter()
            .map(|(snapshot, count)| Sample { identity: snapshot.identity(), count: *count })
            .collect();
    }
    Ok(comparison)
}

async fn update(arguments: &Arguments) -> anyhow::Result<Status> {
    let path = &arguments.baseline;
    let old = path
        .exists()
        .then(|| files::read(path))
        .transpose()
        .context("the baseline stays as it is; delete it to start afresh")?;
    let (met, error) = sample(arguments, old.as_ref().map(|(snapshot, _)| snapshot)).await?;
    if let Some(error) = error {
        return Err(error);
    }
    if is_split(&met) {
        bail!("more than one contract is answering, so the baseline stays as it is");
    }
    let (snapshot, _) = met.first().context("no samples were taken")?;
    let (before, text) = old.unwrap_or_else(|| (snapshot.clone(), String::new()));
    let comparison = compare(arguments, &before, &met)?;
    files::write(path, &snapshot.to_text())?;
    if !comparison.changes.is_empty() || arguments.judging.format != ChangeFormat::Text {
        changes::print(&comparison, arguments.judging.format, (path, &text))?;
    }
    if arguments.judging.format == ChangeFormat::Text {
        render::print(&format!(
            "Wrote {}: {}.\n",
            shell_word(path),
            changes::name(&comparison.new)
        ))?;
    }
    Ok(Status::Clean)
}

struct Watch<'a> {
    arguments: &'a Arguments,
    baseline: (Snapshot, String),
    history: Option<History>,
    webhook: Option<(Upstream, String)>,
    /// The ids of the changes that were last printed.
    last_shown: Option<Vec<String>>,
}

impl Watch<'_> {
    async fn round(&mut self) -> anyhow::Result<Status> {
        let arguments = self.arguments;
        if self.last_shown.is_some() && arguments.baseline.is_file() {
            // Someone may have accepted the drift meanwhile.
            self.baseline = files::read(&arguments.baseline)?;
        }
        let met = sample(arguments, Some(&self.baseline.0)).await;
        if let (Err(error), Some(history)) = (&met, &self.history) {
            history.add(json!({"status": "unreachable", "error": format!("{error:#}")}), &[]);
        }
        let (met, error) = met?;
        let comparison = compare(arguments, &self.baseline.0, &met)?;
        self.show(&comparison)?;
        if let Some(history) = &mut self.history {
            let severity = comparison.changes.first().map(|change| change.severity);
            let status = if severity.is_some() { "drift" } else { "same" };
            let entry = json!({"status": status, "severity": severity, "changes": self.last_shown, "server_version": comparison.new.server_version});
            history.add(entry, &met);
            if let Some(url) = &self.webhook {
                let threshold = arguments.webhook_on.unwrap_or(arguments.judging.fail_on);
                webhook::announce(url, &comparison, threshold, history).await;
            }
        }
        let fails = arguments.judging.fails(&comparison);
        match error {
            Some(error) if !fails => return Err(error),
            Some(error) => render::warn(&format!("{error:#}")),
            None => {}
        }
        Ok(Status::findings_if(fails))
    }

    /// On a schedule, a result is printed when it differs from the last.
    fn show(&mut self, comparison: &Comparison) -> anyhow::Result<()> {
        let ids = Some(comparison.changes.iter().map(|change| change.id.clone()).collect());
        if std::mem::replace(&mut self.last_shown, ids) == self.last_shown {
            return Ok(());
        }
        let format = self.arguments.judging.format;
        match self.arguments.every.map(|_| mcpblame_store::now()) {
            Some(_) if format == ChangeFormat::Json => {
                return render::print(&(serde_json::to_string(comparison)? + "\n"));
            }
            Some(now) if format == ChangeFormat::Text => render::print(&format!("{now}\n"))?,
            _ => {}
        }
        changes::print(comparison, format, (&self.arguments.baseline, &self.baseline.1))
    }
}

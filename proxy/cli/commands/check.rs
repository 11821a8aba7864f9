//! `mcpblame check`: a live server against a committed baseline, once or on a schedule.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_contract::{Comparison, Snapshot};
use mcpblame_harness::check::{Announcer, History, Samples};
use mcpblame_record::display::shell_word;
use mcpblame_store::files;
use mcpblame_telemetry::webhook::Service;
use mcpblame_transport::runtime;

use crate::flags::comparison::{ComparisonFlags, Threshold, read_snapshot};
use crate::flags::server::ServerFlags;
use crate::flags::webhook::WebhookFlags;
use crate::output::{self, ChangeFormat, Status};
use crate::render::changes;
use crate::service::Signals;
use crate::settings::{log_dir, values};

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
    flags: ComparisonFlags,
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
    #[command(flatten, next_help_heading = SCHEDULE)]
    webhook: WebhookFlags,
    /// The least severity that is posted [default: that of --fail-on]
    #[arg(long, value_name = "SEVERITY", help_heading = SCHEDULE)]
    webhook_on: Option<Threshold>,
}

impl Arguments {
    pub(crate) fn stays(&self) -> bool {
        self.every.is_some()
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let server = arguments.live.digest();
    let threshold = arguments.webhook_on.unwrap_or(arguments.flags.fail_on).severity();
    let webhook = arguments.webhook.resolve()?;
    anyhow::ensure!(
        webhook.as_ref().is_none_or(|(it, _)| it.service != Service::Alertmanager),
        "only `watch` posts to Alertmanager, since an alert has to be ended too"
    );
    let webhook = webhook.map(|(it, url)| Announcer::new(it, url, &server, threshold));
    if arguments.update {
        return runtime()?.block_on(update(arguments));
    }
    if !arguments.baseline.exists() && arguments.baseline.as_os_str() != "-" {
        bail!("there is no baseline at {}: add --update to make it", arguments.baseline.display());
    }
    let keeps_history =
        arguments.every.is_some() || arguments.history.is_some() || webhook.is_some();
    let default_folder = || History::default_folder(&log_dir()?, &arguments.baseline, &server);
    let open_history = || {
        let folder = arguments.history.clone().or_else(default_folder);
        History::open(folder.context("there is no home folder: give --history")?)
    };
    let history = keeps_history.then(open_history).transpose()?;
    let mut check_run = CheckRun {
        arguments,
        baseline: read_snapshot(&arguments.baseline)?,
        history,
        webhook,
        last_shown: None,
    };
    // A wrong flag is an error now, and not an unreachable server in every round.
    arguments.live.resolve(None)?;
    runtime()?.block_on(async {
        let Some(every) = arguments.every else { return check_run.round().await };
        let (mut signals, mut ticks) = (Signals::new()?, tokio::time::interval(every));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut status = Status::Clean;
        for _ in 0..arguments.rounds.unwrap_or(usize::MAX) {
            tokio::select! {
                biased;
                () = signals.next() => return Ok(Status::Clean),
                _ = ticks.tick() => {}
            }
            status = check_run.round().await.unwrap_or_else(|error| {
                output::warn(&format!("{}: could not check: {error:#}", mcpblame_store::now()));
                Status::CouldNotRun
            });
        }
        Ok(status)
    })
}

async fn update(arguments: &Arguments) -> anyhow::Result<Status> {
    let path = &arguments.baseline;
    let old = path
        .exists()
        .then(|| read_snapshot(path))
        .transpose()
        .context("the baseline stays as it is; delete it to start afresh")?;
    let server = arguments.live.resolve(old.as_ref().map(|(snapshot, _)| snapshot))?;
    let samples = Samples::take(&server, arguments.samples).await?;
    if let Some(error) = samples.error {
        return Err(error);
    } else if samples.is_split() {
        bail!("more than one contract is answering, so the baseline stays as it is");
    }
    let (before, text) = old.unwrap_or_else(|| (samples.first().clone(), String::new()));
    let comparison = arguments.flags.apply(samples.compare(&before))?;
    files::write(path, &samples.first().to_text())?;
    if !comparison.changes.is_empty() || arguments.flags.format != ChangeFormat::Text {
        changes::print(&comparison, arguments.flags.format, (path, &text))?;
    }
    if arguments.flags.format == ChangeFormat::Text {
        output::print(&format!(
            "Wrote {}: {}.\n",
            shell_word(path),
            changes::name(&comparison.new)
        ))?;
    }
    Ok(Status::Clean)
}

/// A history that cannot be written is no reason to stop checking.
fn warn_if_unsaved(saved: anyhow::Result<()>) {
    saved.unwrap_or_else(|error| output::warn(&format!("the history: {error:#}")));
}

struct CheckRun<'a> {
    arguments: &'a Arguments,
    baseline: (Snapshot, String),
    history: Option<History>,
    webhook: Option<Announcer>,
    /// The ids of the changes that were last printed.
    last_shown: Option<Vec<String>>,
}

impl CheckRun<'_> {
    async fn round(&mut self) -> anyhow::Result<Status> {
        let arguments = self.arguments;
        if self.last_shown.is_some() && arguments.baseline.is_file() {
            // Someone may have accepted the drift meanwhile.
            self.baseline = read_snapshot(&arguments.baseline)?;
        }
        let server = arguments.live.resolve(Some(&self.baseline.0))?;
        let samples = Samples::take(&server, arguments.samples).await.inspect_err(|error| {
            self.history.iter().for_each(|history| warn_if_unsaved(history.add_failure(error)));
        })?;
        let comparison = arguments.flags.apply(samples.compare(&self.baseline.0))?;
        self.show(&comparison)?;
        if let Some(history) = &mut self.history {
            warn_if_unsaved(history.add_result(&comparison, &samples));
            if let Some(webhook) = &self.webhook {
                let posted =
                    webhook.announce(&comparison, changes::for_chat(&comparison), history).await;
                posted.unwrap_or_else(|cause| output::warn(&cause));
                warn_if_unsaved(history.save_postings());
            }
        }
        let fails = arguments.flags.fails(&comparison);
        match samples.error {
            Some(error) if !fails => return Err(error),
            Some(error) => output::warn(&format!("{error:#}")),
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
        let format = self.arguments.flags.format;
        match self.arguments.every.map(|_| mcpblame_store::now()) {
            Some(_) if format == ChangeFormat::Json => {
                return output::print(&(serde_json::to_string(comparison)? + "\n"));
            }
            Some(now) if format == ChangeFormat::Text => output::print(&format!("{now}\n"))?,
            _ => {}
        }
        changes::print(comparison, format, (&self.arguments.baseline, &self.baseline.1))
    }
}

//! `mcpblame drill`: declared faults against a recovery budget.

mod recording;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use mcpblame_harness::BaselineFile;
use mcpblame_harness::drill::{
    self, Baseline, Campaign, Drill, DrillTarget, Report, ScenarioResult, ScenarioStatus,
};
use mcpblame_transport::runtime;
use tokio_util::sync::CancellationToken;

use crate::flags::server::{SERVER, ServerFlags};
use crate::output::{self, RunFormat, Status};
use crate::render;
use crate::service::Signals;
use crate::settings::{log_dir, values};
use recording::Recorders;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Shrink {
    Unexpected,
    All,
    None,
}

#[derive(Args)]
#[command(mut_arg("url", |it| it.help("Its URL, for Streamable HTTP")))]
pub(crate) struct Arguments {
    /// A TOML file: the agent, the tools that it may call, the faults, and what to expect
    #[arg(value_name = "CAMPAIGN")]
    campaign: PathBuf,
    /// Start nothing. Print the target, the calls, the scenarios and the plan's hash
    #[arg(long, conflicts_with_all = ["confirm", "approve"])]
    dry_run: bool,
    /// Really run it. The hash is the one that --dry-run prints
    #[arg(long, value_name = "HASH")]
    confirm: Option<String>,
    /// An approved run to compare this one with
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the baseline, if all goes as declared
    #[arg(long, requires = "baseline")]
    approve: bool,
    /// Which failing scenarios to cut down to their fewest faults. `all` takes in those declared to fail
    #[arg(long, value_name = "WHICH", default_value = "unexpected")]
    shrink: Shrink,
    /// Where those go [default: beside the campaign]
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    save_to: Option<PathBuf>,
    /// Where the calls are recorded [default: drills, in the log folder]
    #[arg(long, value_name = "DIR", value_parser = values::path)]
    log_dir: Option<PathBuf>,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: RunFormat,

    /// An mcp.json, as the Inspector and most clients have it, in place of --url or a command
    #[arg(long, value_name = "FILE", value_parser = values::path, conflicts_with_all = ["url", "command"], help_heading = SERVER)]
    mcp_config: Option<PathBuf>,
    /// Its key in that file, and its name in records and in {config}
    #[arg(long, value_name = "NAME", value_parser = values::name, help_heading = SERVER)]
    server: Option<String>,
    #[command(flatten)]
    live: ServerFlags,
}

impl Arguments {
    fn target(&self) -> anyhow::Result<DrillTarget> {
        let Self { live, server, .. } = self;
        match &self.mcp_config {
            Some(path) => DrillTarget::from_settings(
                path,
                server.as_deref(),
                &live.header,
                live.options(None),
            )
            .with_context(|| path.display().to_string()),
            None if live.is_given() => {
                Ok(DrillTarget::from_flags(live.resolve(None)?, server.clone(), &live.words()))
            }
            None => bail!("name the server: --url URL, --mcp-config FILE, or -- CMD..."),
        }
    }
}

#[derive(Args)]
pub(crate) struct BridgeArguments {
    address: String,
}

pub(crate) fn bridge(arguments: &BridgeArguments) -> anyhow::Result<Status> {
    let was_closed = drill::bridge(&arguments.address);
    Ok(Status::findings_if(!was_closed.context("cannot reach the drill, which may be over")?))
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let target = arguments.target()?;
    let campaign = Campaign::read(&arguments.campaign, target.is_http())?;
    let hash = drill::plan_hash(&campaign, &target);
    if arguments.dry_run {
        let shrinks = arguments.shrink != Shrink::None;
        output::print(&render::drill_plan::render(
            &campaign,
            &target,
            &hash,
            shrinks,
            arguments.format,
        )?)?;
        return Ok(Status::Clean);
    }
    // Neither error gives the hash away: whoever has it has been shown the plan.
    let confirmed = arguments.confirm.as_deref().context(
        "a drill really calls tools. Read its plan with --dry-run, and give the hash that it prints to --confirm",
    )?;
    ensure!(
        confirmed.trim() == hash,
        "that is not the hash of this campaign and this server. Read the plan again with --dry-run"
    );
    let approved = match &arguments.baseline {
        Some(path) if arguments.approve => Baseline::may_replace(path).map(|()| None)?,
        Some(path) => Some(Baseline::read_for(path, &campaign)?),
        None => None,
    };
    let mut report =
        runtime()?.block_on(perform(arguments, &campaign, target, approved.as_ref()))?;
    match arguments.baseline.as_ref().filter(|_| arguments.approve) {
        Some(path) if report.verdict == ScenarioStatus::Passed => {
            Baseline::new(&campaign, &report.scenarios).write(path)?;
            report.approved = true;
        }
        Some(_) => {
            output::warn("nothing was approved: only a whole run that goes as declared can be")
        }
        None => {}
    }
    output::print(&render::drill::render(&report, arguments.format)?)?;
    Ok(match report.verdict {
        ScenarioStatus::Passed => Status::Clean,
        ScenarioStatus::Failed => Status::Findings,
        ScenarioStatus::Void => Status::CouldNotRun,
    })
}

async fn perform(
    arguments: &Arguments,
    campaign: &Campaign,
    target: DrillTarget,
    approved: Option<&Baseline>,
) -> anyhow::Result<Report> {
    let (mut signals, interrupted) = (Signals::new()?, CancellationToken::new());
    let on_signal = interrupted.clone();
    tokio::spawn(async move {
        signals.next_or_hangup().await;
        on_signal.cancel();
    });
    let logs = arguments.log_dir.clone().or_else(|| Some(log_dir()?.join("drills")));
    let recording = Arc::new(Recorders {
        logs: logs.context("there is no home folder: give --log-dir")?,
        campaign: campaign.stem(),
        server: target.name.clone(),
        secrets: target.server.secrets.clone(),
        running: Default::default(),
    });
    let should_shrink: fn(&ScenarioResult) -> bool = match arguments.shrink {
        Shrink::Unexpected => |result| !result.as_expected,
        Shrink::All => |_| true,
        Shrink::None => |_| false,
    };
    let save_to = arguments.save_to.as_deref();
    let show = |result: &ScenarioResult| {
        if let Some(error) = &result.shrink_error {
            output::warn(&format!("no regression test was saved: {error}"));
        }
        match arguments.format {
            RunFormat::Text => output::print(&render::drill::scenario_text(result)),
            _ => Ok(()),
        }
    };
    Drill { campaign, approved, should_shrink, save_to, recording, interrupted }
        .run(target, show)
        .await
}

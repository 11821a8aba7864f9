//! `mcpblame drill`: declared faults against a recovery budget.

mod baseline;
mod campaign;
mod client;
mod faults;
mod judge;
mod preview;
mod runner;
mod shrink;
mod target;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use mcpblame_store::derived_name;
use mcpblame_transport::drill::Usual;
use tokio_util::sync::CancellationToken;

use super::Status;
use super::http::runtime;
use crate::approval::Approved;
use crate::render::drill::{Drilled, Report, Verdict};
use crate::render::{self, RunFormat};
use crate::service::Signals;
use crate::settings::{log_dir, values};
use baseline::Baseline;
use campaign::{Campaign, Control};
use runner::Runner;
use target::{Target, TargetFlags};

const INTERRUPTED: &str =
    "it was interrupted. Calls may have run halfway, and nothing of it is kept or resumed";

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
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(Args)]
pub(crate) struct BridgeArguments {
    address: String,
}

pub(crate) fn bridge(arguments: &BridgeArguments) -> anyhow::Result<Status> {
    let was_closed = mcpblame_transport::drill::bridge(&arguments.address);
    Ok(Status::findings_if(!was_closed.context("cannot reach the drill, which may be over")?))
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let target = arguments.target.resolve()?;
    let campaign = Campaign::read(&arguments.campaign, target.is_http())?;
    let hash = derived_name(&format!("{} {}", campaign.digest(), target.identity));
    if arguments.dry_run {
        let shrinks = arguments.shrink != Shrink::None;
        render::print(&preview::shown(&campaign, &target, &hash, shrinks, arguments.format)?)?;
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
    let mut report = Report {
        campaign: campaign.path.display().to_string(),
        hash,
        seed: campaign.rules.seed,
        verdict: Verdict::Void,
        void_because: None,
        approved: false,
        scenarios: Vec::new(),
    };
    runtime()?.block_on(perform(arguments, (&campaign, target), approved.as_ref(), &mut report))?;
    if report.void_because.is_none() {
        let is_green = report.scenarios.iter().all(Drilled::is_green);
        report.verdict = if is_green { Verdict::Passed } else { Verdict::Failed };
    }
    match arguments.baseline.as_ref().filter(|_| arguments.approve) {
        Some(path) if report.verdict == Verdict::Passed => {
            Baseline::new(&campaign, &report.scenarios).write(path)?;
            report.approved = true;
        }
        Some(_) => {
            render::warn("nothing was approved: only a whole run that goes as declared can be")
        }
        None => {}
    }
    render::print(&report.shown(arguments.format)?)?;
    Ok(match report.verdict {
        Verdict::Passed => Status::Clean,
        Verdict::Failed => Status::Findings,
        Verdict::Void => Status::CouldNotRun,
    })
}

async fn perform(
    arguments: &Arguments,
    (campaign, target): (&Campaign, Target),
    approved: Option<&Baseline>,
    report: &mut Report,
) -> anyhow::Result<()> {
    let (mut signals, interrupted) = (Signals::new()?, CancellationToken::new());
    let on_signal = interrupted.clone();
    tokio::spawn(async move {
        signals.next_or_hangup().await;
        on_signal.cancel();
    });
    let usual_logs = log_dir().map(|folder| folder.join("drills"));
    let logs = arguments
        .log_dir
        .clone()
        .or(usual_logs)
        .context("there is no home folder: give --log-dir")?;
    let runner = Runner::prepare(campaign, target, logs, interrupted.clone());
    let Some(runner) = interrupted.run_until_cancelled(runner).await else { bail!(INTERRUPTED) };
    let (runner, mut usual) = (runner?, None::<Usual>);

    for scenario in &campaign.scenarios {
        let Some(run) = runner.run(campaign, scenario, usual.as_ref()).await? else { break };
        let usual = usual.get_or_insert_with(|| run.outcome.usual.clone());
        let mut drilled = judge::judge(scenario, &run);
        drilled.changes = approved.map(|it| it.changes(&drilled)).unwrap_or_default();
        let is_wanted = match arguments.shrink {
            Shrink::Unexpected => !drilled.as_expected,
            wanted => wanted == Shrink::All,
        };
        if is_wanted && drilled.void_because.is_none() {
            let job = shrink::Job { runner: &runner, campaign, scenario, usual };
            match job.cut_down(&run.outcome, arguments.save_to.as_deref()).await {
                Ok(shrunk) => drilled.shrunk = shrunk,
                Err(error) => render::warn(&format!("no regression test was saved: {error:#}")),
            }
        }
        if matches!(arguments.format, RunFormat::Text) {
            render::print(&drilled.text())?;
        }
        let cause =
            drilled.void_because.as_ref().map(|it| format!("in \"{}\", {it}", scenario.name));
        let ends_all =
            cause.is_some() && (scenario.control != Control::None || run.outcome.trouble.is_some());
        report.void_because = report.void_because.take().or(cause);
        report.scenarios.push(drilled);
        if ends_all {
            break;
        }
    }
    if interrupted.is_cancelled() {
        report.void_because = Some(INTERRUPTED.into());
    }
    Ok(())
}

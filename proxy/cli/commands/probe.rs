//! `mcpblame probe`: fixed calls against an approved baseline.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;
use mcpblame_harness::BaselineFile;
use mcpblame_harness::probe::starter::{self, Failures};
use mcpblame_harness::probe::{self, Baseline, Plan};
use mcpblame_record::Selection;
use mcpblame_record::display::pluralize;
use mcpblame_transport::runtime;

use crate::flags::logs::{self, Sources};
use crate::flags::server::ServerFlags;
use crate::output::{self, RunFormat, Status};
use crate::render;

const STARTING: &str = "Starting a plan";

#[derive(Args)]
pub(crate) struct Arguments {
    /// A TOML file with a [[call]] for each call to make. No other tool is called
    #[arg(value_name = "PLAN")]
    plan: PathBuf,
    /// The approved replies
    #[arg(long, value_name = "FILE", required_unless_present = "init")]
    baseline: Option<PathBuf>,
    /// Accept the replies as they are: write the baseline
    #[arg(long)]
    approve: bool,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: RunFormat,
    #[command(flatten)]
    live: ServerFlags,

    /// Write PLAN from the server's tool list, with every call commented out
    #[arg(long, conflicts_with_all = ["baseline", "approve"], help_heading = STARTING)]
    init: bool,
    /// Write it from the failures that --capture has recorded [default: the log folder]
    #[arg(long, value_name = "LOGS", num_args = 0.., requires = "init", help_heading = STARTING)]
    from_logs: Option<Vec<PathBuf>>,
    /// Whose failures, if the logs hold several servers'
    #[arg(long, value_name = "NAME", requires = "from_logs", help_heading = STARTING)]
    server: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Some(path) = &arguments.baseline else { return write_first_plan(arguments) };
    let plan = Plan::read(&arguments.plan)?;
    let approved = match arguments.approve {
        true => Baseline::may_replace(path).map(|()| None)?,
        false => Some(Baseline::read_for(path, &plan)?),
    };
    let mut server = arguments
        .live
        .resolve_in(approved.as_ref().and_then(|it| it.protocol_version.as_deref()))?;
    server.secrets.extend_from_slice(&plan.secrets);
    let report = runtime()?.block_on(probe::run(&server, &plan, approved, path))?;
    output::print(&render::probe::render(&report, arguments.format)?)?;
    if let (failed @ 1.., all) = report.errors()
        && report.approved
    {
        output::warn(&format!(
            "{failed} of {} failed, so the baseline now expects those errors. \
             If that is not what you meant, mend the plan or the server, and approve again",
            pluralize(all as u64, "call")
        ));
    }
    Ok(Status::findings_if(report.failed() > 0))
}

fn write_first_plan(arguments: &Arguments) -> anyhow::Result<Status> {
    let path = &arguments.plan;
    ensure!(!path.exists(), "{} exists, and stays as it is", path.display());
    let (calls, next) = match &arguments.from_logs {
        Some(_) if arguments.live.is_given() => bail!("give --from-logs or a server, and not both"),
        Some(paths) => {
            let selection = Selection {
                servers: Vec::from_iter(arguments.server.clone()),
                ..Selection::default()
            };
            let (logs, mut failures) =
                (Sources::new(paths.clone()).open(&selection)?, Failures::default());
            logs::read(&logs, |record| {
                if selection.matches(&record) {
                    failures.add(record)
                }
            });
            (failures.into_calls()?, "They hold real argument values: read them")
        }
        None => {
            let snapshot = runtime()?.block_on(arguments.live.resolve(None)?.snapshot())?;
            let calls = snapshot.tools().iter().map(starter::call_of_tool).collect();
            (calls, "Take the # off those that are safe to make, give them real arguments")
        }
    };
    starter::write(path, &calls)?;
    let (path, count) = (path.display(), pluralize(calls.len() as u64, "call"));
    output::print(&format!(
        "Wrote {path} with {count}. {next}, then approve with --baseline FILE --approve.\n"
    ))?;
    Ok(Status::Clean)
}

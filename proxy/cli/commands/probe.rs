//! `mcpblame probe`: fixed calls against an approved baseline.

mod baseline;
mod plan;
mod starter;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_analyze::Snapshot;
use mcpblame_analyze::probe::{self, Answer, Call, Canary, Reply};
use mcpblame_transport::client::{self, Session};
use serde_json::Value;

use super::Status;
use super::http::runtime;
use crate::approval::Approved;
use crate::contracts::server::{Server, ServerFlags, ensure_tool};
use crate::render::probe::{Probed, Report};
use crate::render::{self, RunFormat};
use baseline::Baseline;
use plan::Plan;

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
    let Some(path) = &arguments.baseline else { return starter::write(arguments) };
    let plan = Plan::read(&arguments.plan)?;
    let approved = match arguments.approve {
        true => Baseline::may_replace(path).map(|()| None)?,
        false => Some(Baseline::read_for(path, &plan)?),
    };
    let server = arguments
        .live
        .resolve_in(approved.as_ref().and_then(|it| it.protocol_version.as_deref()))?;
    let (snapshot, replies) = runtime()?.block_on(async {
        let (mut session, snapshot) = server.open().await?;
        let replies = ask(&mut session, (&server, &snapshot), &plan, approved.as_ref()).await;
        session.close().await;
        anyhow::Ok((snapshot, replies?))
    })?;
    let is_approving = approved.is_none();
    let baseline = approved.map_or_else(|| approve(path, &plan, &snapshot, &replies), Ok)?;
    let calls = baseline
        .replies
        .iter()
        .zip(&replies)
        .map(|(old, new)| Probed::new(new, probe::compare(old, new)));
    let report = Report {
        plan: arguments.plan.display().to_string(),
        approved: is_approving,
        server_version: snapshot.identity().server_version,
        baseline_version: baseline.server_version.clone(),
        calls: calls.collect(),
    };
    render::print(&report.shown(arguments.format)?)?;
    Ok(Status::findings_if(report.failed() > 0))
}

fn approve(
    path: &Path,
    plan: &Plan,
    snapshot: &Snapshot,
    replies: &[Reply],
) -> anyhow::Result<Baseline> {
    if let Some(lost) = replies.iter().find(|it| !it.is_answered()) {
        let cause = lost.error_text.as_deref().unwrap_or_default();
        bail!("nothing was approved, because {} got no reply: {cause}", lost.title());
    }
    for ((line, call), reply) in
        plan.calls.iter().zip(replies.iter().filter(|it| it.canary.is_none()))
    {
        if let Some(path) = reply.first_missing(&call.exact) {
            bail!(
                "{}: `exact` names {path}, which the reply does not have. Approve without it to see its paths",
                plan.place(*line)
            );
        }
    }
    let baseline = Baseline::new(plan, snapshot, replies.to_vec());
    baseline.write(path).map(|()| baseline)
}

/// In the order of the baseline's replies, if there is one.
async fn ask(
    session: &mut Session<'_>,
    (server, snapshot): (&Server, &Snapshot),
    plan: &Plan,
    approved: Option<&Baseline>,
) -> anyhow::Result<Vec<Reply>> {
    let tool_of = |call: &Call| snapshot.tools().iter().find(|it| it["name"] == *call.tool);
    for (line, call) in plan.calls.iter().filter(|_| approved.is_none()) {
        ensure_tool(snapshot, &call.tool, &plan.place(*line))?;
    }
    let mut replies = Vec::new();
    for (_, call) in &plan.calls {
        let tool = tool_of(call);
        let canaries: Vec<_> = match approved {
            Some(it) => it
                .replies
                .iter()
                .filter(|it| it.call == call.name)
                .filter_map(|it| it.canary.clone())
                .collect(),
            None => {
                let schema = &tool.context("the tool has gone")?["inputSchema"];
                call.canaries
                    .iter()
                    .filter_map(|&kind| Canary::new(kind, schema, &call.arguments))
                    .collect()
            }
        };
        for canary in [None].into_iter().chain(canaries.into_iter().map(Some)) {
            let arguments =
                canary.as_ref().map_or(call.arguments.clone(), |it| it.applied_to(&call.arguments));
            let answer = answer(session, tool, arguments, server).await;
            replies.push(Reply::of(call, canary, answer, |text| server.masked(text)));
        }
    }
    Ok(replies)
}

async fn answer(
    session: &mut Session<'_>,
    tool: Option<&Value>,
    arguments: Value,
    server: &Server,
) -> Answer {
    let Some(tool) = tool else {
        return Answer::Missing("the server no longer lists this tool".into());
    };
    match session.call(tool, arguments).await {
        Ok(client::Answer::Result(mut result)) => {
            server.hide_secrets_in(&mut result);
            Answer::Result(result)
        }
        Ok(client::Answer::Error { code, message }) => Answer::Error { code, message },
        Err(cause) => Answer::Missing(cause.0),
    }
}

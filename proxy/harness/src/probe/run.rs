//! Makes a plan's calls, and holds the replies against the baseline or approves them.

use std::path::Path;

use anyhow::{Context, bail};
use mcpblame_contract::Snapshot;
use mcpblame_contract::diff::Severity;
use serde::Serialize;
use serde_json::Value;

use super::compare::{Difference, compare};
use super::{Baseline, Call, Canary, Plan, Reply};
use crate::BaselineFile;
use crate::client::{Answer, Session};
use crate::server::{Server, ensure_tool};

#[derive(Serialize)]
pub struct ProbeResult {
    pub name: String,
    pub is_canary: bool,
    pub outcome: String,
    pub passed: bool,
    pub changes: Vec<Difference>,
}

impl ProbeResult {
    fn new(reply: &Reply, changes: Vec<Difference>) -> Self {
        let passed = changes.iter().all(|it| it.severity == Severity::Info);
        Self {
            name: reply.title(),
            is_canary: reply.canary.is_some(),
            outcome: reply.outcome.clone(),
            passed,
            changes,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub plan: String,
    pub approved: bool,
    pub server_version: Option<String>,
    pub baseline_version: Option<String>,
    pub calls: Vec<ProbeResult>,
}

impl Report {
    /// How many of the plan's own calls ended in an error, and how many there are.
    pub fn errors(&self) -> (usize, usize) {
        let own = || self.calls.iter().filter(|it| !it.is_canary);
        (own().filter(|it| it.outcome.ends_with("_error")).count(), own().count())
    }

    pub fn failed(&self) -> usize {
        self.calls.iter().filter(|it| !it.passed).count()
    }
}

/// With no `approved` baseline, the replies become one at `path`.
pub async fn run(
    server: &Server,
    plan: &Plan,
    approved: Option<Baseline>,
    path: &Path,
) -> anyhow::Result<Report> {
    let (mut session, snapshot) = server.open().await?;
    let replies = ask(&mut session, (server, &snapshot), plan, approved.as_ref()).await;
    session.close().await;
    let (replies, is_approving) = (replies?, approved.is_none());
    let baseline = approved.map_or_else(|| approve(path, plan, &snapshot, &replies), Ok)?;
    let pairs = baseline.replies.iter().zip(&replies);
    Ok(Report {
        plan: plan.path.display().to_string(),
        approved: is_approving,
        server_version: snapshot.identity().server_version,
        calls: pairs.map(|(old, new)| ProbeResult::new(new, compare(old, new))).collect(),
        baseline_version: baseline.server_version,
    })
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
        if tool_of(call).is_some_and(|it| it["execution"]["taskSupport"] == "required") {
            bail!(
                "{}: {} runs only as a task, and probe makes plain calls. Leave it out of the plan",
                plan.place(*line),
                call.tool
            );
        }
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
                canary.as_ref().map_or(call.sent.clone(), |it| it.applied_to(&call.sent));
            let answer = answer(session, tool, arguments, server).await;
            replies.push(Reply::new(call, canary, answer, |text| server.masked(text)));
        }
    }
    Ok(replies)
}

async fn answer(
    session: &mut Session<'_>,
    tool: Option<&Value>,
    arguments: Value,
    server: &Server,
) -> Result<Answer, String> {
    let tool = tool.ok_or("the server no longer lists this tool")?;
    let mut answer = session.call(tool, arguments).await?;
    if let Answer::Result(result) = &mut answer {
        server.hide_secrets_in(result);
    }
    Ok(answer)
}

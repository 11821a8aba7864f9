//! Runs an agent against declared faults, and holds its recovery against a budget.
//!
//! - `campaign` and `faults` read the file, and `target` names the server;
//! - `runner` runs the `agent` or the `builtin_client` once behind the `relay`, which injects the faults;
//! - `result` judges that run, `baseline` compares it with an approved one, and `shrink` cuts it down.

mod baseline;
mod builtin_client;
mod campaign;
mod faults;
mod relay;
mod result;
mod runner;
mod shrink;
mod target;

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use mcpblame_store::derived_name;
use tokio_util::sync::CancellationToken;

pub use baseline::Baseline;
use campaign::Control;
pub use campaign::{Campaign, Scenario, Subject};
pub use relay::bridge;
pub use result::{Report, ScenarioResult, ScenarioStatus, Shrunk};
pub use runner::DrillRecording;
use runner::Runner;
pub use target::DrillTarget;

const INTERRUPTED: &str =
    "it was interrupted. Calls may have run halfway, and nothing of it is kept or resumed";

/// What the user confirms before anything runs.
pub fn plan_hash(campaign: &Campaign, target: &DrillTarget) -> String {
    derived_name(&format!("{} {}", campaign.digest(), target.identity))
}

pub struct Drill<'a> {
    pub campaign: &'a Campaign,
    pub approved: Option<&'a Baseline>,
    pub should_shrink: fn(&ScenarioResult) -> bool,
    /// For what is cut down. By default, beside the campaign.
    pub save_to: Option<&'a Path>,
    pub recording: Arc<dyn DrillRecording>,
    pub interrupted: CancellationToken,
}

impl Drill<'_> {
    /// `show` gets each scenario's result as it ends.
    pub async fn run(
        self,
        target: DrillTarget,
        mut show: impl FnMut(&ScenarioResult) -> anyhow::Result<()>,
    ) -> anyhow::Result<Report> {
        let Self { campaign, approved, should_shrink, save_to, recording, interrupted } = self;
        let hash = plan_hash(campaign, &target);
        let runner = Runner::prepare(campaign, target, recording, interrupted.clone());
        let Some(runner) = interrupted.run_until_cancelled(runner).await else {
            bail!(INTERRUPTED)
        };
        let (runner, mut usual, mut scenarios, mut void_because) =
            (runner?, None, Vec::new(), None);
        for scenario in &campaign.scenarios {
            let Some(run) = runner.run(campaign, scenario, usual.as_ref()).await? else { break };
            let usual = usual.get_or_insert_with(|| run.outcome.usual.clone());
            let mut result = result::judge(scenario, &run);
            result.changes = approved.map(|it| it.changes(&result)).unwrap_or_default();
            if should_shrink(&result) && result.void_because.is_none() {
                let job = shrink::Job { runner: &runner, campaign, scenario, usual };
                match job.cut_down(&run.outcome, save_to).await {
                    Ok(shrunk) => result.shrunk = shrunk,
                    Err(error) => result.shrink_error = Some(format!("{error:#}")),
                }
            }
            show(&result)?;
            let cause =
                result.void_because.as_ref().map(|why| format!("in \"{}\", {why}", scenario.name));
            let ends_all = cause.is_some()
                && (scenario.control != Control::None || run.outcome.trouble.is_some());
            void_because = void_because.or(cause);
            scenarios.push(result);
            if ends_all {
                break;
            }
        }
        let void_because = interrupted.is_cancelled().then(|| INTERRUPTED.into()).or(void_because);
        let verdict = match scenarios.iter().all(ScenarioResult::is_green) {
            _ if void_because.is_some() => ScenarioStatus::Void,
            true => ScenarioStatus::Passed,
            false => ScenarioStatus::Failed,
        };
        let (seed, campaign) = (campaign.rules.seed, campaign.path.display().to_string());
        Ok(Report { campaign, hash, seed, verdict, void_because, approved: false, scenarios })
    }
}

//! Fixed calls against an approved baseline: what a server returns, which no schema shows.
//!
//! `reply` boils an answer down to what should stay the same, with `shape` for a result. `canary`
//! makes deliberately wrong calls, and `compare` says what differs. `run` makes the calls of a `plan`.

mod baseline;
mod canary;
mod compare;
mod plan;
mod reply;
mod run;
mod shape;
pub mod starter;
mod variables;

use serde_json::Value;

pub use baseline::Baseline;
use canary::{Canary, CanaryKind};
pub use compare::Difference;
pub(crate) use compare::compare;
pub use plan::Plan;
pub(crate) use reply::{Reply, text_of};
pub use run::{ProbeResult, Report, run};
pub(crate) use shape::values_in;

/// One `[[call]]` of a plan.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub(crate) struct Call {
    name: String,
    tool: String,
    arguments: Value,
    /// With their variables filled in. The baseline knows only the plan's own text.
    #[serde(skip)]
    sent: Value,
    /// Paths under which values must stay the same. An empty one is the whole reply.
    exact: Vec<String>,
    ignore: Vec<String>,
    canaries: Vec<CanaryKind>,
}

/// The least arguments that a tool's schema accepts.
fn example_arguments(tool: &Value) -> Value {
    let example = mcpblame_contract::example(&tool["inputSchema"]);
    example.filter(Value::is_object).unwrap_or_else(|| serde_json::json!({}))
}

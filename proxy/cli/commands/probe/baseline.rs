//! The approved replies to one plan. Any doubt about the file is an error, and never a pass.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use mcpblame_analyze::Snapshot;
use mcpblame_analyze::probe::Reply;
use mcpblame_store::{derived_name, read_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::plan::Plan;
use crate::contracts::files;

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 256 << 20;
const MARK: &str = "mcpblame_probe";
const AGAIN: &str = "Check the server, and run this with --approve";

#[derive(Serialize, Deserialize)]
pub(super) struct Baseline {
    plan: String,
    pub(super) server_version: Option<String>,
    pub(super) protocol_version: Option<String>,
    pub(super) replies: Vec<Reply>,
}

/// Of its values, so that line endings and indentation may change. It catches slips, and not forgery.
fn digest(document: &Value) -> String {
    derived_name(&document.to_string())
}

fn text_of(path: &Path) -> std::io::Result<String> {
    read_text(File::open(path)?, MOST_BYTES)
}

/// A slip in the arguments must not overwrite the plan, or a contract.
pub(super) fn may_replace(path: &Path) -> anyhow::Result<()> {
    let is_other = text_of(path).is_ok_and(|text| !text.trim().is_empty() && !text.contains(MARK));
    ensure!(
        !is_other,
        "{} is not a probe's baseline, and stays as it is: delete it, or name another",
        path.display()
    );
    Ok(())
}

impl Baseline {
    pub(super) fn new(plan: &Plan, snapshot: &Snapshot, replies: Vec<Reply>) -> Self {
        let identity = snapshot.identity();
        Self {
            plan: plan.digest(),
            server_version: identity.server_version,
            protocol_version: identity.protocol_version,
            replies,
        }
    }

    pub(super) fn write(&self, path: &Path) -> anyhow::Result<()> {
        let mut document = json!(self);
        document[MARK] = VERSION.into();
        document["digest"] = digest(&document).into();
        files::write(path, &format!("{document:#}\n"))
    }

    pub(super) fn read(path: &Path, plan: &Plan) -> anyhow::Result<Self> {
        let name = path.display();
        let text = match text_of(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("there is no baseline at {name}. {AGAIN}")
            }
            text => text.with_context(|| format!("cannot read {name}"))?,
        };
        let mut document: Value = serde_json::from_str(&text)
            .with_context(|| format!("{name} is incomplete, or not JSON"))?;
        match document[MARK].as_u64() {
            Some(VERSION) => {}
            Some(other) => bail!("{name} is of version {other}, and this release reads {VERSION}"),
            None => bail!("{name} is not a probe's baseline"),
        }
        let stated = document.as_object_mut().and_then(|it| it.remove("digest"));
        ensure!(
            stated == Some(digest(&document).into()),
            "{name} has been altered since it was approved. {AGAIN}"
        );
        let baseline: Self =
            serde_json::from_value(document).with_context(|| format!("{name} is incomplete"))?;
        let approved = baseline.replies.iter().filter(|it| it.canary.is_none()).map(|it| &it.call);
        let is_its =
            baseline.plan == plan.digest() && approved.eq(plan.calls.iter().map(|it| &it.1.name));
        ensure!(is_its, "{name} was approved for another plan. {AGAIN}");
        Ok(baseline)
    }
}

//! `mcpblame diff`: the changes between two contracts.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use mcpblame_analyze::diff::diff;

use super::Status;
use crate::contracts::files;
use crate::contracts::judging::Judging;
use crate::render::{self, changes};

#[derive(Args)]
pub(crate) struct Arguments {
    /// A snapshot, a list of tools, or a tools/list result or reply. - is stdin
    #[arg(required_unless_present = "rules")]
    old: Option<PathBuf>,
    /// The same, after the change
    #[arg(required_unless_present = "rules")]
    new: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
    /// List the rules, and compare nothing
    #[arg(long)]
    rules: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Some((old, new)) =
        arguments.old.as_ref().zip(arguments.new.as_ref()).filter(|_| !arguments.rules)
    else {
        return render::print(&changes::rules()).map(|()| Status::Clean);
    };
    if old == new && old.as_os_str() == "-" {
        bail!("only one of the two can be stdin");
    }
    let ((before, text), (after, _)) = (files::read(old)?, files::read(new)?);
    let comparison =
        arguments.judging.judge(before.identity(), after.identity(), diff(&before, &after))?;
    changes::print(&comparison, arguments.judging.format, (old, &text))?;
    Ok(Status::findings_if(arguments.judging.fails(&comparison)))
}

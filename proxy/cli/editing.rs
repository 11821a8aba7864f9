//! What `wrap`, `unwrap` and `pin` share: show the change to each client's settings, ask, and make it.

use std::path::Path;

use anyhow::{Context, bail};
use clap::Args;
use mcpblame_launch::clients::{Entry, Settings, SettingsFile};
use mcpblame_launch::wrap::{self, Goal, Plan, WrapFolder};
use mcpblame_record::Suggestions;
use serde_json::json;

use crate::flags::clients::read_routes;
use crate::output::{self, Format, Status};
use crate::render;

const UPDATED_COPY: &str = "Updated the copy of mcpblame that the clients launch. Restart them.";

#[derive(Args)]
pub(crate) struct Editing {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show the change, and write nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// How to print the result
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}

impl Editing {
    pub(crate) fn new(yes: bool) -> Self {
        Self { yes, dry_run: false, format: Format::Text }
    }

    pub(crate) fn run(
        &self,
        Settings { files, mut problems, .. }: Settings,
        is_chosen: &dyn Fn(&SettingsFile, &Entry) -> bool,
        home: &WrapFolder,
        goal: Goal<'_>,
        suggest: &Suggestions,
    ) -> anyhow::Result<Status> {
        let mut routes = read_routes(home)?;
        let plans =
            files.into_iter().map(|file| Plan::new(file, goal, is_chosen, &mut routes, home));
        let mut plans = plans.collect::<anyhow::Result<Vec<_>>>()?;
        let is_text = self.format == Format::Text;
        if plans.is_empty() {
            bail!("no settings file could be read");
        }
        if is_text {
            output::print(&render::wrap::plans(&plans))?;
        }
        let erases = matches!(goal, Goal::Unwrap(it) if it.everything) && home.existing().is_some();
        let has_changes = erases || plans.iter().any(Plan::is_a_change);
        let is_written = has_changes && !self.dry_run && (self.yes || is_confirmed(is_text)?);
        let mut notes = Vec::new();
        if let Goal::Wrap(wrapping) = goal {
            let is_outdated = home.has_other_copy();
            let is_new = Path::new(wrapping.wrapper) == home.copy() && !home.copy().exists();
            if (is_written && (is_new || is_outdated)) || (self.yes && is_outdated) {
                home.make_copy().with_context(|| {
                    format!("cannot copy mcpblame to {}", home.copy().display())
                })?;
                notes.extend(is_outdated.then(|| UPDATED_COPY.to_owned()));
            } else if is_outdated {
                notes.push(render::status::OTHER_COPY.into());
            }
        }
        if is_written {
            let failures = wrap::apply(&mut plans, goal, home, &routes)?;
            failures.iter().for_each(output::warn_of);
            problems.extend(failures);
            notes.extend(erases.then(|| match home.existing() {
                Some(folder) => format!(
                    "{} stays: it has the backup of a file that is still wrapped, or was not found. Name that file.",
                    folder.display()
                ),
                None => "Nothing of mcpblame is left but your logs.".into(),
            }));
        }
        match self.format {
            Format::Text => {
                output::print(&render::wrap::ending(&plans, goal, &routes, notes, suggest))?
            }
            Format::Json => output::print_json(&json!({"files": plans, "problems": problems}))?,
        }
        let is_unpinnable = !has_changes && plans.iter().any(Plan::has_unpinnable);
        Ok(Status::findings_if(
            !problems.is_empty() || (is_unpinnable && matches!(goal, Goal::Pin(_))),
        ))
    }
}

fn is_confirmed(is_shown: bool) -> anyhow::Result<bool> {
    if !(is_shown && output::has_terminal()) {
        bail!(
            "nothing was written, because there is no terminal to ask on: add --yes, or --dry-run"
        );
    }
    output::ask("Write this?")
}

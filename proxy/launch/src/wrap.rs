//! Changes clients' settings, and changes them back: for `wrap`, `unwrap` and `pin`.
//!
//! `plan` goes through a file's entries. `recorder` puts us in front of a command, `routes` and `bridge`
//! are the two ways to a remote server, `pin` names a `release`, and `hook` is the start-up hook. `folder`
//! keeps the backups, `undo` the text that was replaced, `ledger` which files were changed, and
//! `trials` what `try` has found.

mod bridge;
mod draft;
mod folder;
mod hook;
mod index;
mod ledger;
mod pin;
mod plan;
mod recorder;
mod release;
mod routes;
mod step;
mod trials;
mod undo;

use anyhow::Context;
use mcpblame_store::Problem;

use crate::clients::Settings;
pub use folder::{WrapFolder, copy_into};
pub use pin::{PinState, Pinned, command_for};
pub use plan::{Goal, HookChange, Plan, Unwrapping};
pub use recorder::{Remotes, Wrapping};
pub use release::GoodRelease;
pub use routes::Routes;
pub use step::Action;
pub use trials::{TrialResult, Trials, Tried, Verdict};

/// Writes the changed files, and removes what is no longer needed. Gives the files that failed.
pub fn apply(
    plans: &mut [Plan],
    goal: Goal<'_>,
    home: &WrapFolder,
    routes: &Routes,
) -> anyhow::Result<Vec<Problem>> {
    routes.save(home)?;
    let failures = plans.iter_mut().filter_map(|plan| write(plan, home, goal).err()).collect();
    let written = plans.iter().filter_map(|plan| plan.changed.as_ref().filter(|_| plan.written));
    if let Goal::Unwrap(Unwrapping { everything: true, .. }) = goal {
        let unchanged = plans.iter().filter(|plan| !plan.is_a_change()).map(|plan| &plan.old);
        home.erase(
            written
                .chain(unchanged)
                .map(|it| &**it)
                .filter(|it| !recorder::has_wrapped(it, routes)),
        );
    } else if let Goal::Unwrap(_) | Goal::Unpin = goal {
        written
            .filter(|file| !recorder::has_wrapped(file, routes))
            .for_each(|file| home.forget(file));
        let known = Settings::read(&[], &home.changed_files()).unwrap_or_default();
        if known.problems.is_empty()
            && !known.files.iter().any(|it| recorder::needs(it, &home.copy()))
        {
            home.tidy();
        }
    }
    plans.iter_mut().for_each(|plan| _ = plan.backup.take_if(|it| !it.exists()));
    Ok(failures)
}

fn write(plan: &mut Plan, home: &WrapFolder, goal: Goal<'_>) -> Result<(), Problem> {
    let Some(changed) = &plan.changed else { return Ok(()) };
    let problem = |error: anyhow::Error| Problem {
        file: plan.file.clone(),
        line: None,
        cause: format!("not written: {error:#}"),
    };
    let backup = home.back_up(&plan.old, matches!(goal, Goal::Wrap(_)));
    let backup = backup.context("cannot make a backup").map_err(problem)?;
    let save =
        |undo: &undo::Undo| undo.save(home, &plan.old).context("cannot keep what is replaced");
    save(&plan.undo).map_err(problem)?;
    home.keep_ledger(&plan.old, &plan.ledger).context("cannot note the change").map_err(problem)?;
    if let Err(error) = plan.old.replace_with(&changed.bytes, backup.parent().unwrap_or(&backup)) {
        let _ = std::fs::remove_file(backup);
        return Err(problem(error));
    }
    // What is left over does no harm.
    let _ = save(&plan.undo.clone().without_used());
    (plan.written, plan.backup) = (true, Some(backup));
    Ok(())
}

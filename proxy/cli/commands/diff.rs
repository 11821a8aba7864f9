//! `mcpblame diff`: the changes between two contracts, or those of a server's last upgrade.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use mcpblame_contract::diff::{Severity, diff};
use mcpblame_contract::{Comparison, Identity};
use mcpblame_launch::references::UserFiles;
use mcpblame_record::show_local_time;

use crate::flags::clients::read_settings;
use crate::flags::comparison::{ComparisonFlags, read_snapshot};
use crate::lapses;
use crate::output::{self, ChangeFormat, Status};
use crate::render::changes;
use crate::statuses::Statuses;

#[derive(Args)]
pub(crate) struct Arguments {
    /// A server in the logs. Or a snapshot, a list of tools, or a tools/list result or reply. - is stdin
    #[arg(required_unless_present = "rules")]
    old: Option<PathBuf>,
    /// The same kind of file, after the change
    new: Option<PathBuf>,
    #[command(flatten)]
    flags: ComparisonFlags,
    /// List the rules, and compare nothing
    #[arg(long)]
    rules: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (old, new) = match (arguments.old.as_ref().filter(|_| !arguments.rules), &arguments.new) {
        (None, _) => return output::print(&changes::rules()).map(|()| Status::Clean),
        (Some(server), None) => return of_last_upgrade(server, &arguments.flags),
        (Some(old), Some(new)) => (old, new),
    };
    if old == new && old.as_os_str() == "-" {
        bail!("only one of the two can be stdin");
    }
    let ((before, text), (after, _)) = (read_snapshot(old)?, read_snapshot(new)?);
    let comparison = arguments.flags.apply(Comparison::new(
        before.identity(),
        after.identity(),
        diff(&before, &after),
    ))?;
    changes::print(&comparison, arguments.flags.format, (old, &text))?;
    Ok(Status::findings_if(arguments.flags.fails(&comparison)))
}

fn of_last_upgrade(server: &Path, flags: &ComparisonFlags) -> anyhow::Result<Status> {
    let (name, sources) = (server.to_string_lossy(), flags.sources());
    let statuses = Statuses::read(&sources, Vec::new())?;
    let settings =
        sources.is_default().then(|| read_settings(&[]).ok()).flatten().unwrap_or_default();
    let status = statuses.the_one(&name, &settings).map_err(|error| match server.is_file() {
        true => anyhow!("{name} is a file: give a second one to compare it with"),
        false => error,
    })?;
    let offers = status.offers.last_upgrade().with_context(|| {
        format!("the logs hold no change of {name}'s release or of its tool list")
    })?;
    let [before, after] = offers.map(|offer| status.offers.snapshot(offer));
    let (before, after) =
        before.zip(after).context("one of the two tool lists is no longer in the logs")?;
    // A server often reports a constant for its version.
    let [old, new] =
        [(&before, offers[0]), (&after, offers[1])].map(|(snapshot, offer)| Identity {
            server_name: offer.release.is_none().then(|| name.to_string()),
            server_version: offer.release.as_deref().map(String::from),
            ..snapshot.identity()
        });
    let comparison = Comparison::new(old, new, diff(&before, &after));
    let mut comparison = flags.apply_to_server(comparison, &name, status.last_call.is_some())?;
    comparison.changes.sort_by_key(|change| {
        Reverse(
            change
                .impact
                .as_ref()
                .filter(|_| change.severity > Severity::Info)
                .map_or(0, |it| it.calls),
        )
    });

    let user = UserFiles::read(&settings, false);
    let lapsed =
        lapses::of_server(status, &statuses.entries_of(status, &settings), &statuses, &user);
    user.problems().for_each(output::warn_of);
    if flags.format == ChangeFormat::Text {
        show_local_time();
    }
    changes::print_upgrade(&comparison, offers[1].time, &lapsed, flags.format)?;
    Ok(Status::findings_if(flags.fails(&comparison)))
}

//! `mcpblame pin`: write the last release that worked into the clients' settings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use mcpblame_analyze::State;
use mcpblame_launch::clients::SettingsFile;
use mcpblame_launch::wrap::{Goal, GoodRelease};

use crate::editing::Editing;
use crate::flags::clients::{ClientFlags, wrap_folder};
use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::settings::values;
use crate::statuses::{Statuses, good_release};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its key in the settings, or its name in the logs [default: each server that has got worse]
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// Put back the command that was there before the pin
    #[arg(long)]
    undo: bool,
    /// A client's settings file. Repeat it for more [default: those that `wrap` finds]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    file: Vec<PathBuf>,
    /// The logs that say which release worked [default: the log folder]
    #[arg(long, visible_alias = "log-dir", value_name = "LOGS", value_parser = values::path)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    editing: Editing,
}

/// Each entry's key, and the names that its records may have.
fn names(files: &[SettingsFile]) -> impl Iterator<Item = (&String, [String; 2])> {
    files.iter().flat_map(|file| {
        file.entries.iter().map(|it| (&it.key, it.recorded_names(file.project_of(it))))
    })
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut clients = ClientFlags { files: arguments.file.clone(), server: Vec::new() };
    let (read, home) = (clients.read()?, wrap_folder()?);
    let is_named = |(key, names): &(&String, [String; 2])| {
        arguments.server.as_ref().is_none_or(|it| *key == it || names.contains(it))
    };
    let mut entries: Vec<_> = names(&read.0).filter(is_named).collect();
    if entries.is_empty() {
        clients.server.extend(arguments.server.clone());
        clients.check_keys(&read.0)?;
    }
    let mut releases = Vec::new();
    if !arguments.undo {
        let statuses = Statuses::read(&Sources::new(arguments.logs.clone()), Vec::new())?;
        let status_of = |names: &[String; 2]| names.iter().find_map(|it| statuses.get(it));
        entries.retain(|it| {
            arguments.server.is_some()
                || status_of(&it.1).is_some_and(|it| it.state <= State::Failing)
        });
        releases.extend(entries.iter().filter_map(|it| good_release(status_of(&it.1)?)));
        let Some((key, _)) = entries.first() else {
            ensure!(
                !statuses.0.is_empty(),
                "no release is on record, so nothing was written. See `mcpblame wrap`"
            );
            return nothing_to_pin(arguments.editing.format);
        };
        releases.first().with_context(|| {
            format!("no release of {key} that worked better is on record, so nothing was written")
        })?;
        releases.iter().try_for_each(|it| check_guess(it, &entries))?;
    }
    let keys: Vec<_> = entries.iter().map(|it| it.0.clone()).collect();
    arguments.editing.run(
        read,
        &keys,
        &home,
        if arguments.undo { Goal::Unpin } else { Goal::Pin(&releases) },
    )
}

fn nothing_to_pin(format: Format) -> anyhow::Result<Status> {
    match format {
        Format::Text => output::print(
            "No server has got worse. Name one to pin it to the release that works now.\n",
        ),
        Format::Json => output::print_json(&serde_json::json!({"files": [], "problems": []})),
    }
    .map(|()| Status::Clean)
}

/// Imported records name no package.
fn check_guess(release: &GoodRelease, entries: &[(&String, [String; 2])]) -> anyhow::Result<()> {
    let (server, Some(version)) = (&release.server, &release.reported_version) else {
        return Ok(());
    };
    let own = entries.iter().filter(|it| it.1.contains(server));
    let packages = Vec::from_iter(BTreeSet::from_iter(own.map(|it| it.1[1].as_str())));
    ensure!(
        packages.len() == 1,
        "{server} stands for {}, and the logs do not say which ran. Choose with --file",
        packages.join(" and ")
    );
    output::warn(&format!(
        "{version} is the version that {server} reported, and its package may have another"
    ));
    Ok(())
}

//! `mcpblame pin`: write the last release that worked into the clients' settings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;
use mcpblame_analyze::ServerState;
use mcpblame_launch::clients::{Entry, Settings, SettingsFile};
use mcpblame_launch::wrap::{Goal, GoodRelease, TrialResult, Trials, Verdict};
use mcpblame_record::Suggestions;
use mcpblame_record::registry::version_in;

use crate::editing::Editing;
use crate::flags::clients::{ClientFlags, wrap_folder};
use crate::flags::logs::Sources;
use crate::output::{self, Format, Status};
use crate::settings::values;
use crate::settling;
use crate::statuses::{Statuses, good_release};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its key in the settings, or its name in the logs [default: each server that has got worse]
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// A version, or an image's tag or digest [default: the last release that worked]
    #[arg(value_name = "RELEASE", conflicts_with = "undo")]
    release: Option<String>,
    /// Put back the command that was there before the pin
    #[arg(long)]
    undo: bool,
    /// Take the release although `try` has found it worse
    #[arg(long, requires = "release")]
    force: bool,
    /// A client's settings file. Repeat it for more [default: those that `wrap` finds]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    file: Vec<PathBuf>,
    /// The logs that say which release worked [default: the log folder]
    #[arg(long, visible_alias = "log-dir", value_name = "LOGS", value_parser = values::path)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    editing: Editing,
}

type Placed<'s> = (&'s SettingsFile, &'s Entry);

/// An entry's key, what it runs, and its pin if the logs tell it apart by that. Entries that have all
/// alike are one server.
fn server_of((file, entry): Placed<'_>, statuses: &Statuses) -> [String; 3] {
    let [_, runs] = entry.recorded_names(file.project_of(entry));
    let pin = statuses.of_entry(file, entry).and_then(|it| it.runs.pin.as_deref());
    [entry.key.clone(), runs, pin.unwrap_or_default().into()]
}

/// For `try`, which has found this release fit.
pub(crate) fn take(
    server: &str,
    release: &str,
    file: Vec<PathBuf>,
    logs: Vec<PathBuf>,
    yes: bool,
) -> anyhow::Result<Status> {
    let (server, release) = (Some(server.into()), Some(release.into()));
    run(&Arguments {
        server,
        release,
        undo: false,
        force: false,
        file,
        logs,
        editing: Editing::new(yes),
    })
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut clients = ClientFlags { files: arguments.file.clone(), server: Vec::new() };
    let (settings, home) = (clients.read()?, wrap_folder()?);
    let suggest = Suggestions::for_logs(&arguments.logs).for_settings(&arguments.file);
    let is_named = |&(file, entry): &Placed<'_>| {
        let is_it = |name: &String| entry.key == *name || file.is_recorded_as(entry, name);
        arguments.server.as_ref().is_none_or(is_it)
    };
    let mut entries: Vec<_> = settings.entries().filter(is_named).collect();
    if entries.is_empty() {
        clients.server.extend(arguments.server.clone());
        clients.keys(&settings)?;
    }
    let statuses = match arguments.undo {
        true => Statuses(Vec::new()),
        false => Statuses::read(&Sources::new(arguments.logs.clone()), Vec::new())?,
    };
    let (named, trials) = (arguments.release.as_deref().map(version_named), Trials::read(&home)?);
    let tried = |file: &SettingsFile, entry: &Entry| {
        trials.of(&entry.recorded_names(file.project_of(entry)))?.of_release(named?)
    };
    let release_of = |file: &SettingsFile, entry: &Entry| {
        let good = statuses.of_entry(file, entry).and_then(good_release);
        named.map_or(good.clone(), |named| Some(by_name(named, good, tried(file, entry))))
    };
    if !arguments.undo {
        entries = choose(entries, arguments, &settings, &statuses)?;
        let Some((_, first)) = entries.first() else {
            ensure!(
                !statuses.0.is_empty(),
                "no release is on record, so nothing was written. See `mcpblame wrap`"
            );
            return nothing_to_pin(arguments.editing.format);
        };
        let releases: Vec<_> =
            entries.iter().filter_map(|(file, entry)| release_of(file, entry)).collect();
        ensure!(
            !releases.is_empty(),
            "no release of {} that worked better is on record, so nothing was written. To name one: {}",
            first.key,
            suggest.pin(&first.key, Some("RELEASE"))
        );
        check_guesses(&entries, &release_of)?;
        let mut results = entries.iter().filter_map(|(file, entry)| tried(file, entry));
        if let Some(result) =
            results.find(|result| result.verdict == Verdict::Worse && !arguments.force)
        {
            output::warn(&format!(
                "{} Nothing was written. To take it all the same, add --force",
                settling::in_words(result)
            ));
            return Ok(Status::Findings);
        }
    }
    let chosen: BTreeSet<_> = entries.into_iter().map(|it| server_of(it, &statuses)).collect();
    let goal = if arguments.undo { Goal::Unpin } else { Goal::Pin(&release_of) };
    arguments.editing.run(
        settings,
        &|file, entry| chosen.contains(&server_of((file, entry), &statuses)),
        &home,
        goal,
        &suggest,
    )
}

/// Where a key stands for several servers, the user means the one in trouble, or that of this project.
fn choose<'s>(
    entries: Vec<Placed<'s>>,
    arguments: &Arguments,
    settings: &Settings,
    statuses: &Statuses,
) -> anyhow::Result<Vec<Placed<'s>>> {
    let among = |is_meant: &dyn Fn(Placed<'_>) -> bool| {
        let meant: BTreeSet<_> = entries
            .iter()
            .copied()
            .filter(|it| is_meant(*it))
            .map(|it| server_of(it, statuses))
            .collect();
        Vec::from_iter(
            entries.iter().copied().filter(|it| meant.contains(&server_of(*it, statuses))),
        )
    };
    let in_trouble = among(&|(file, entry)| {
        !entry.is_disabled()
            && statuses.of_entry(file, entry).is_some_and(|it| it.state <= ServerState::Failing)
    });
    let here = among(&|(file, entry)| settings.is_here(file, entry));
    let ordered = match (&arguments.server, &arguments.release) {
        (None, _) => return Ok(in_trouble),
        (_, None) => [in_trouble, here, entries],
        (_, Some(_)) => [here, in_trouble, entries],
    };
    let chosen = ordered.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
    if let Some(packages) = several_packages(&chosen).filter(|_| arguments.release.is_some()) {
        bail!(
            "that key stands for {packages}, and one release cannot be of both. Choose with --file"
        );
    }
    Ok(chosen)
}

fn several_packages(entries: &[Placed<'_>]) -> Option<String> {
    let packages = BTreeSet::from_iter(
        entries.iter().map(|(file, it)| it.recorded_names(file.project_of(it))[1].clone()),
    );
    (packages.len() > 1).then(|| Vec::from_iter(packages).join(" and "))
}

/// Of `1.2.0` or `crm@1.2.0`.
pub(crate) fn version_named(named: &str) -> &str {
    named.rsplit(['@', '=']).next().unwrap_or(named)
}

/// Its dependencies are known if it is the release that worked, and their date if it has been tried.
fn by_name(version: &str, good: Option<GoodRelease>, tried: Option<&TrialResult>) -> GoodRelease {
    let good = good.unwrap_or_default();
    match good.build.as_deref().map(version_in) == Some(version.trim_start_matches('v')) {
        true => GoodRelease { named: Some(version.into()), ..good },
        false => {
            GoodRelease { installed_by: tried.and_then(TrialResult::time), ..good.other(version) }
        }
    }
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
fn check_guesses(
    entries: &[Placed<'_>],
    release_of: &dyn Fn(&SettingsFile, &Entry) -> Option<GoodRelease>,
) -> anyhow::Result<()> {
    let guess = |&(file, entry): &Placed<'_>| {
        Some((entry.key.clone(), release_of(file, entry)?.reported_version?))
    };
    for (key, version) in BTreeSet::from_iter(entries.iter().filter_map(guess)) {
        let own: Vec<_> = entries.iter().copied().filter(|(_, entry)| entry.key == key).collect();
        if let Some(packages) = several_packages(&own) {
            bail!(
                "{key} stands for {packages}, and the logs do not say which ran. Choose with --file"
            );
        }
        output::warn(&format!(
            "{version} is the version that {key} reported, and its package may have another"
        ));
    }
    Ok(())
}

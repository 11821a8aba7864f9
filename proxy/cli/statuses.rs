//! What the logs say of the servers in clients' settings, for `status`, `audit` and `pin`.

use std::cmp::Reverse;

use anyhow::bail;
use mcpblame_analyze::dataset::Runs;
use mcpblame_analyze::status::{Release, Status};
use mcpblame_analyze::upgrades::Change;
use mcpblame_launch::audit::Recorded;
use mcpblame_launch::clients::{Entry, Settings, SettingsFile};
use mcpblame_launch::naming;
use mcpblame_launch::wrap::GoodRelease;
use mcpblame_record::display::did_you_mean;
use mcpblame_record::registry::split_release;
use mcpblame_record::{Selection, Text, Timestamp};
use serde::Serialize;

use crate::analysis::read_statuses;
use crate::flags::logs::Sources;
use crate::{output, settling};

#[derive(Default, Serialize)]
pub(crate) struct History {
    pub(crate) build: Option<Text>,
    pub(crate) last_started: Option<Timestamp>,
    pub(crate) last_changed: Option<Change>,
}

pub(crate) struct Statuses(pub(crate) Vec<Status>);

impl Statuses {
    /// A default folder with nothing in it is no error.
    pub(crate) fn read(sources: &Sources, servers: Vec<String>) -> anyhow::Result<Self> {
        let logs = match sources.open(&Selection::default()) {
            Err(_) if sources.is_default() => return Ok(Self(Vec::new())),
            logs => logs?,
        };
        let (mut statuses, unread) = read_statuses(logs, servers);
        output::warn_of_unread(&unread);
        // Logs that were named may be of another machine.
        if sources.is_default() {
            settling::settle_all(&mut statuses);
        }
        Ok(Self(statuses))
    }

    /// One key may stand for several servers, each with its own package.
    pub(crate) fn of_entry(&self, file: &SettingsFile, entry: &Entry) -> Option<&Status> {
        let names = entry.recorded_names(file.project_of(entry));
        names.iter().find_map(|name| {
            let mut all = self.0.iter().filter(|it| it.server.as_deref() == Some(name));
            let may_be_it = |it: &&Status| {
                !(entry.names_what_runs() && (it.runs.has_command || it.runs.shares_its_key))
            };
            let alike = all.clone().filter(|it| it.runs.is(&names[1]));
            let best = alike.max_by_key(|it| fit_of(it, file, entry));
            best.or_else(|| all.find(may_be_it))
        })
    }

    /// Those that have this very server, and are switched on.
    pub(crate) fn entries_of<'s>(
        &self,
        status: &Status,
        settings: &'s Settings,
    ) -> Vec<(&'s SettingsFile, &'s Entry)> {
        let is_it = |(file, entry): &(&SettingsFile, &Entry)| {
            let is_same = |own: &Status| identity(own) == identity(status);
            !entry.is_disabled() && self.of_entry(file, entry).is_some_and(is_same)
        };
        settings.entries().filter(is_it).collect()
    }

    /// Of the servers that have this name, the one of this project, or else the only one.
    pub(crate) fn the_one(&self, name: &str, settings: &Settings) -> anyhow::Result<&Status> {
        let mut all: Vec<_> =
            self.0.iter().filter(|it| it.server.as_deref() == Some(name)).collect();
        all.dedup_by_key(|it| identity(it));
        let is_here = |status: &&Status| {
            self.entries_of(status, settings)
                .iter()
                .any(|(file, entry)| settings.is_here(file, entry))
        };
        let here: Vec<_> = all.iter().copied().filter(is_here).collect();
        match (&all[..], &here[..]) {
            ([], _) => {
                let names: Vec<_> = self.0.iter().filter_map(|it| it.server.as_deref()).collect();
                bail!("the logs hold no server called {name}.{}", did_you_mean(name, &names))
            }
            ([only], _) | (_, [only]) => Ok(only),
            _ => {
                let packages: Vec<_> = all
                    .iter()
                    .filter_map(|status| status.runs.pin.as_deref().or(status.runs.name.as_deref()))
                    .collect();
                bail!(
                    "{name} stands for {}. Run this in the project that you mean",
                    packages.join(" and ")
                )
            }
        }
    }
}

impl Recorded for Statuses {
    type History = History;

    fn history(
        &self,
        file: &SettingsFile,
        entry: &Entry,
    ) -> Option<(History, Option<GoodRelease>)> {
        let status = self.of_entry(file, entry)?;
        let history = History {
            build: status.build.clone(),
            last_started: status.last_started,
            last_changed: status.last_changed.clone(),
        };
        Some((history, good_release(status)))
    }
}

/// Both sides of a server have the same.
pub(crate) fn identity(status: &Status) -> [&Option<Text>; 3] {
    [&status.server, &status.runs.name, &status.runs.pin]
}

/// Among servers of one package. The folder comes first, since a new pin has no records yet.
fn fit_of(status: &Status, file: &SettingsFile, entry: &Entry) -> impl Ord + use<> {
    let Some(pin) = &status.runs.pin else { return (false, false, Reverse(status.state)) };
    let folder = file.project_of(entry).map(|it| naming::folder_hash(it));
    let own = entry.exact_release();
    let is_there = folder.is_some_and(|it| status.runs.folders.contains(&*it));
    (is_there, own.unwrap_or(Runs::UNPINNED) == pin, Reverse(status.state))
}

pub(crate) fn good_release(status: &Status) -> Option<GoodRelease> {
    Some(to_launch(status.last_good.as_ref()?, status))
}

pub(crate) fn to_launch(release: &Release, status: &Status) -> GoodRelease {
    let owned = |text: &Option<Text>| text.as_deref().map(String::from);
    // Many servers report a constant, so the word of one whose version has never changed is not taken.
    let has_died = status.troubles.iter().any(|it| it.symptom.is_of_starts());
    let is_telling =
        release.build.is_none() && (has_died || release.server_version != status.server_version);
    let packages = release.packages.iter().filter_map(|it| split_release(it));
    GoodRelease {
        named: None,
        may_be_newer: false,
        may_be_older: release.is_the_first,
        build: owned(&release.build),
        reported_version: owned(&release.server_version).filter(|_| is_telling),
        dependencies: release
            .dependencies
            .iter()
            .map(|(name, version)| (name.to_string(), version.to_string()))
            .collect(),
        packages: packages.map(|(name, version)| (name.into(), version.into())).collect(),
        // Without dependencies on record, there is nothing that a date is known to keep.
        installed_by: release.installed_by.filter(|_| !release.packages.is_empty()),
        is_still_running: release.is_still_running,
        ecosystem: release.ecosystem,
        program: owned(&release.program),
    }
}

//! Each server's state in the logs, joined with what the clients' settings say of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use mcpblame_analyze::ServerState;
use mcpblame_analyze::status::Status;
use mcpblame_launch::clients::{Entry, Settings, SettingsFile};
use mcpblame_launch::references::UserFiles;
use mcpblame_launch::wrap::{PinState, Pinned, TrialResult, Trials};
use mcpblame_record::registry::version_in;
use serde::Serialize;

use crate::flags::clients::{read_routes, wrap_folder};
use crate::lapses::{self, Lapse};
use crate::settings::{ConfigFile, is_default_log_dir, values, variable_of};
use crate::settling;
use crate::statuses::{Statuses, good_release};

#[derive(Serialize)]
pub(crate) struct Server<'a> {
    #[serde(flatten)]
    pub(crate) status: &'a Status,
    /// Whether `pin` can bring back the release that worked, or has.
    pub(crate) pin: Option<PinState>,
    pub(crate) pinned: Option<Pinned>,
    pub(crate) lapsed: Vec<Lapse>,
    /// What `try` has found of the release that runs, and of those that were tried against it.
    pub(crate) tried: Vec<TrialResult>,
    #[serde(skip)]
    pub(crate) entries: Vec<(&'a SettingsFile, &'a Entry)>,
}

#[derive(Serialize)]
pub(crate) struct Overview<'a> {
    pub(crate) servers: Vec<Server<'a>>,
    /// Keys in the clients' settings: of entries that are not wrapped, and of wrapped ones with no records.
    pub(crate) not_recorded: BTreeSet<String>,
    pub(crate) not_started: BTreeSet<String>,
    /// Those whose wrappers write outside the default log folder, and where.
    pub(crate) recorded_elsewhere: BTreeMap<String, String>,
    /// Those that have records, and have been taken out of the settings or switched off.
    pub(crate) removed: BTreeSet<String>,
}

impl Server<'_> {
    pub(crate) fn is_in_trouble(&self) -> bool {
        self.status.state <= ServerState::Failing
    }

    pub(crate) fn has_unguarded(&self) -> bool {
        self.lapsed.iter().any(|lapse| lapse.is_unguarded)
    }

    /// It is pinned to what worked, and no start since then has gone badly.
    pub(crate) fn awaits_a_restart(&self) -> bool {
        let (since, started) =
            (self.pinned.as_ref().and_then(|it| it.since), self.status.last_started);
        self.pin == Some(PinState::Pinned)
            && !(since.is_some() && started > since && self.status.last_seen() >= started)
    }
}

impl<'a> Overview<'a> {
    /// `keys` are those that the user named. With `only_here`, other projects' servers are left out.
    pub(crate) fn new(
        statuses: &'a Statuses,
        settings: &'a Settings,
        user: &UserFiles,
        keys: &[String],
        only_here: bool,
    ) -> Self {
        let home = wrap_folder().ok();
        let mut former =
            home.iter().flat_map(|home| home.former_servers(settings)).collect::<BTreeSet<_>>();
        former.extend(
            settings.entries().filter(|(_, it)| it.is_disabled()).map(|(_, it)| it.key.clone()),
        );
        let trials = home.as_ref().and_then(|home| Trials::read(home).ok());
        let (mut servers, mut removed) = (Vec::new(), BTreeSet::new());
        for status in &statuses.0 {
            let (name, mut entries) = (
                status.server.as_deref().unwrap_or_default(),
                statuses.entries_of(status, settings),
            );
            // One that was never in the settings may be launched by a client that we do not know.
            if entries.is_empty() && former.contains(name) {
                removed.insert(crate::render::server_name(Some(name), &status.runs));
                continue;
            }
            let is_configured = !entries.is_empty();
            entries.retain(|(file, entry)| !only_here || settings.is_here(file, entry));
            if is_configured && entries.is_empty() {
                continue;
            }
            let release = good_release(status).filter(|_| status.state <= ServerState::Failing);
            let own = || entries.iter().filter(|(file, _)| !file.place.is_plugin);
            let tried = trials
                .as_ref()
                .filter(|_| is_configured)
                .and_then(|it| settling::tried(it, status));
            let running = status.build.as_deref().map(version_in);
            let later =
                tried.and_then(|tried| tried.results.iter().rfind(|it| Some(&*it.old) == running));
            let tried =
                tried.and_then(|it| settling::of_running(it, status)).into_iter().chain(later);
            servers.push(Server {
                tried: tried.cloned().collect(),
                status,
                pin: own().filter_map(|(_, entry)| PinState::of(entry, release.as_ref()?)).min(),
                pinned: own().find_map(|(file, entry)| Pinned::of(home.as_ref()?, file, entry)),
                lapsed: lapses::of_server(status, &entries, statuses, user),
                entries,
            });
        }
        let routes = home.and_then(|home| read_routes(&home).ok());
        let (mut not_recorded, mut not_started) = (BTreeSet::new(), BTreeSet::new());
        let mut recorded_elsewhere = BTreeMap::new();
        for (file, entry) in
            settings.entries().filter(|(_, it)| it.is_among(keys) && !it.is_disabled())
        {
            let routed = entry.url().and_then(|url| routes.as_ref()?.upstream_of(url));
            // Imported or old records do not make an entry recorded from now on.
            if routed.is_none() && entry.wrapped_at().is_none() {
                not_recorded.insert(entry.key.clone());
            } else if let Some(logs) = other_logs_of(entry) {
                recorded_elsewhere.insert(entry.key.clone(), logs.display().to_string());
            } else if statuses.of_entry(file, entry).is_none() && settings.is_here(file, entry) {
                not_started.insert(entry.key.clone());
            }
        }
        Self { servers, not_recorded, not_started, recorded_elsewhere, removed }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.servers.is_empty()
            && self.recorded_elsewhere.is_empty()
            && [&self.not_recorded, &self.not_started, &self.removed].iter().all(|it| it.is_empty())
    }

    /// Of all servers, the unguarded first.
    pub(crate) fn into_lapses(self) -> Vec<Lapse> {
        let mut all: Vec<_> = self.servers.into_iter().flat_map(|server| server.lapsed).collect();
        lapses::sort(&mut all);
        all
    }
}

/// The folder or the file that a wrapper has written to, if readers do not look there by default.
fn other_logs_of(entry: &Entry) -> Option<PathBuf> {
    let setting = |flag: &str| {
        let variable = || entry.texts_in("env").find(|(name, _)| *name == variable_of(flag));
        values::path(entry.wrapper_flag(flag).or_else(|| Some(variable()?.1))?).ok()
    };
    let from_config = || {
        let config = ConfigFile::read(&setting("--config").filter(|it| it.is_file())?).ok()?;
        Some(config.top.get("log_file").or(config.top.get("log_dir"))?.first()?.into())
    };
    let logs = setting("--log-file").or_else(|| setting("--log-dir")).or_else(from_config)?;
    (logs.exists() && !is_default_log_dir(&logs)).then_some(logs)
}

//! The flags that choose clients' settings files, and servers in them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use mcpblame_launch::clients::Settings;
use mcpblame_launch::wrap::{Routes, WrapFolder};
use mcpblame_record::display::did_you_mean;

use crate::output;
use crate::settings::{ConfigFile, original_log_dir, plain_log_dir, values};

#[derive(Args)]
pub(crate) struct ClientFlags {
    /// Clients' settings files [default: those of Claude Desktop, Claude Code, Cursor, VS Code, Codex,
    /// Gemini CLI, Windsurf, opencode, Zed, Cline and Kiro, for you and for every project that they list]
    #[arg(value_name = "FILE", value_parser = values::path)]
    pub(crate) files: Vec<PathBuf>,
    /// Only the server with this key, or with this name in the logs. Repeat it for more
    #[arg(long, value_name = "NAME")]
    pub(crate) server: Vec<String>,
}

impl ClientFlags {
    /// What is wrong with a file is printed.
    pub(crate) fn read(&self) -> anyhow::Result<Settings> {
        let settings = read_settings(&self.files)?;
        settings.problems.iter().for_each(output::warn_of);
        Ok(settings)
    }

    /// The keys of the servers that were named. An entry that was wrapped by hand may have another
    /// name in the logs.
    pub(crate) fn keys(&self, settings: &Settings) -> anyhow::Result<Vec<String>> {
        let all = BTreeSet::from_iter(settings.entries().map(|(_, entry)| entry.key.as_str()));
        let mut keys = Vec::new();
        for name in &self.server {
            let mut named: Vec<_> = all.get(name.as_str()).into_iter().copied().collect();
            if named.is_empty() {
                let entries = settings.entries();
                let recorded = entries.filter(|(file, entry)| file.is_recorded_as(entry, name));
                named.extend(recorded.map(|(_, entry)| entry.key.as_str()));
            }
            if named.is_empty() {
                ensure!(
                    !all.is_empty(),
                    "no server has the key `{name}`: the settings have no servers"
                );
                let all = Vec::from_iter(all);
                let hint = did_you_mean(name, &all);
                bail!("no server has the key `{name}`.{hint} The keys are: {}", all.join(", "));
            }
            keys.extend(named.into_iter().map(String::from));
        }
        Ok(keys)
    }
}

/// With no `paths`, all that can be found.
pub(crate) fn read_settings(paths: &[PathBuf]) -> anyhow::Result<Settings> {
    Settings::read(paths, &wrap_folder().map(|home| home.changed_files()).unwrap_or_default())
}

pub(crate) fn wrap_folder() -> anyhow::Result<WrapFolder> {
    let (logs, plain) = original_log_dir()
        .zip(plain_log_dir())
        .context("there is no home folder, to keep a backup in")?;
    Ok(WrapFolder::beside(&logs, &plain))
}

/// They are kept as a config file for `mcpblame http`.
pub(crate) fn read_routes(home: &WrapFolder) -> anyhow::Result<Routes> {
    let path = home.routes();
    let servers = if path.exists() { ConfigFile::read(&path)?.servers } else { Vec::new() };
    let servers = servers.into_iter().filter_map(|(name, layer)| {
        let value = |key| layer.get(key)?.first().cloned();
        Some((name, value("upstream")?, value("listen")?))
    });
    Ok(Routes::new(path, servers))
}

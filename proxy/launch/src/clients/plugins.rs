//! The servers that plugins and extensions bring along.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpblame_store::entries;
use serde_json::Value;

use super::locations::{Machine, SettingsLocation, json_in};

const MANIFEST: &str = ".claude-plugin/plugin.json";

fn of_plugin(client: &'static str, folder: &Path, path: PathBuf) -> SettingsLocation {
    let (client, project) = (Some(client), Some(folder.into()));
    SettingsLocation { path, client, project, is_plugin: true, ..SettingsLocation::default() }
}

fn one_or_several(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl<V: Fn(&str) -> Option<OsString>> Machine<V> {
    pub(super) fn plugin_files(&self) -> Vec<SettingsLocation> {
        let gemini = self.or_home("GEMINI_CLI_HOME", "").join(".gemini/extensions");
        let desktop = self.applications().join("Claude/Claude Extensions");
        let mut places = self.claude_code_plugins();
        for (client, all, name) in [
            ("Gemini CLI", gemini, "gemini-extension.json"),
            ("Claude Desktop", desktop, "manifest.json"),
        ] {
            places.extend(entries(&all).iter().map(|it| of_plugin(client, it, it.join(name))));
        }
        places
    }

    /// Its cache also keeps versions that are no longer installed, so its list is asked.
    fn claude_code_plugins(&self) -> Vec<SettingsLocation> {
        let own = self.or_home("CLAUDE_CONFIG_DIR", ".claude");
        let [installed, marketplaces, settings] =
            ["plugins/installed_plugins.json", "plugins/known_marketplaces.json", "settings.json"]
                .map(|name| json_in(&own.join(name)));
        let plugins = installed["plugins"].as_object().into_iter().flatten();
        let mut places = Vec::new();
        for (id, installations) in plugins.filter(|(id, _)| settings["enabledPlugins"][id] != false)
        {
            let (name, marketplace) = id.split_once('@').unwrap_or((id, ""));
            let list = marketplaces[marketplace]["installLocation"].as_str();
            let list = list.map(|folder| Path::new(folder).join(".claude-plugin/marketplace.json"));
            let listed = list.as_deref().map(json_in).unwrap_or_default();
            let listed = one_or_several(&listed["plugins"]).iter().find(|it| it["name"] == name);
            let folders =
                one_or_several(installations).iter().filter_map(|it| it["installPath"].as_str());
            for folder in folders.map(Path::new) {
                // In place of its servers, a manifest may name the files that have them.
                let manifest = json_in(&folder.join(MANIFEST));
                let named = listed
                    .into_iter()
                    .chain([&manifest])
                    .flat_map(|it| one_or_several(&it["mcpServers"]));
                let named = named.filter_map(Value::as_str).filter(|it| it.ends_with(".json"));
                let paths =
                    [".mcp.json", MANIFEST].into_iter().chain(named).map(|it| folder.join(it));
                places.extend(paths.map(|path| of_plugin("Claude Code", folder, path)));
                places.extend(list.clone().map(|path| SettingsLocation {
                    plugin_name: Some(name.into()),
                    ..of_plugin("Claude Code", folder, path)
                }));
            }
        }
        places
    }
}

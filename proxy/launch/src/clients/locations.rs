//! Where each client keeps its servers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpblame_store::{entries, files};
use serde_json::Value;

/// In a project's folder. All but the last are meant to be committed.
const IN_PROJECT: [(&str, &str); 13] = [
    ("Claude Code", ".mcp.json"),
    ("Cursor", ".cursor/mcp.json"),
    ("VS Code", ".vscode/mcp.json"),
    ("Codex", ".codex/config.toml"),
    ("Gemini CLI", ".gemini/settings.json"),
    ("opencode", "opencode.json"),
    ("opencode", "opencode.jsonc"),
    ("opencode", ".opencode/opencode.json"),
    ("opencode", ".opencode/opencode.jsonc"),
    ("Zed", ".zed/settings.json"),
    ("Kiro", ".kiro/settings/mcp.json"),
    ("Windsurf", ".devin/mcp_config.json"),
    ("Windsurf", ".devin/mcp_config.local.json"),
];

/// Under an editor's folder for its user.
const CLINE: &str = "globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json";

const MAX_LIST_BYTES: u64 = 16 << 20;

/// Of a list that a client keeps for itself. Null if there is none.
pub(super) fn json_in(path: &Path) -> Value {
    serde_json::from_str(&files::read(path, MAX_LIST_BYTES).unwrap_or_default()).unwrap_or_default()
}

#[derive(Clone, Default)]
pub struct SettingsLocation {
    pub path: PathBuf,
    pub client: Option<&'static str>,
    /// The folder of the project or the plugin that it belongs to.
    pub project: Option<PathBuf>,
    /// A plugin or an extension brought it, and will replace it at its next update.
    pub is_plugin: bool,
    /// In a marketplace's list, the plugin whose part is meant.
    pub(super) plugin_name: Option<String>,
    /// Its client takes a start-up hook from it.
    pub(crate) takes_hook: bool,
}

impl SettingsLocation {
    pub(super) fn named(path: &Path, known: &[Self]) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let in_project = IN_PROJECT.iter().rfind(|it| path.ends_with(it.1));
        let project = in_project.and_then(|it| path.ancestors().nth(it.1.split('/').count()));
        let (client, project) = (in_project.map(|it| it.0), project.map(Into::into));
        let own = Self { client, project, path, ..Self::default() };
        known.iter().find(|it| it.path == own.path).cloned().unwrap_or(own)
    }

    pub(super) fn all_in(project: &Path) -> [Self; IN_PROJECT.len()] {
        IN_PROJECT.map(|(client, name)| Self {
            project: Some(project.into()),
            ..Self::of_user((client, project.join(name)))
        })
    }

    fn of_user((client, path): (&'static str, PathBuf)) -> Self {
        Self { path, client: Some(client), ..Self::default() }
    }

    /// At the end of any symbolic links, also before the file exists.
    pub(crate) fn real_path(&self) -> PathBuf {
        let through = |existing: &Path| {
            let (mut real, rest) =
                (existing.canonicalize().ok()?, self.path.strip_prefix(existing));
            real.extend(rest.ok()?);
            Some(real)
        };
        self.path.ancestors().find_map(through).unwrap_or_else(|| self.path.clone())
    }

    pub fn is_shared(&self) -> bool {
        self.project.is_some() && !self.path.to_string_lossy().ends_with(".local.json")
    }
}

pub(crate) struct Machine<V> {
    pub(crate) system: &'static str,
    variable: V,
    folder: PathBuf,
}

impl Machine<fn(&str) -> Option<OsString>> {
    pub(crate) fn this() -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        Self { system: std::env::consts::OS, variable: |name| std::env::var_os(name), folder }
    }
}

impl<V: Fn(&str) -> Option<OsString>> Machine<V> {
    fn set(&self, name: &str) -> Option<PathBuf> {
        (self.variable)(name).filter(|it| !it.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.set(if self.system == "windows" { "USERPROFILE" } else { "HOME" })
    }

    /// The folder that a variable names, or else one under the home folder.
    pub(crate) fn or_home(&self, name: &str, under: &str) -> PathBuf {
        self.set(name).unwrap_or_else(|| self.home().unwrap_or_default().join(under))
    }

    /// Where desktop applications keep their settings.
    pub(super) fn applications(&self) -> PathBuf {
        match self.system {
            "windows" => self.or_home("APPDATA", "AppData/Roaming"),
            "macos" => self.home().unwrap_or_default().join("Library/Application Support"),
            _ => self.or_home("XDG_CONFIG_HOME", ".config"),
        }
    }

    /// Claude Code's logs of servers, and its transcripts.
    pub(crate) fn claude_code_logs(&self) -> [PathBuf; 2] {
        let logs = match self.system {
            "windows" => {
                self.or_home("LOCALAPPDATA", "AppData/Local").join("claude-cli-nodejs/Cache")
            }
            "macos" => self.home().unwrap_or_default().join("Library/Caches/claude-cli-nodejs"),
            _ => self.or_home("XDG_CACHE_HOME", ".cache").join("claude-cli-nodejs"),
        };
        [logs, self.or_home("CLAUDE_CONFIG_DIR", ".claude").join("projects")]
    }

    /// The user's first, so that a home folder is not taken for a project.
    pub(super) fn places(&self) -> Vec<SettingsLocation> {
        let home = self.home();
        let user_files = home.iter().flat_map(|home| self.user_files(home));
        let user_files = user_files.map(SettingsLocation::of_user);
        let of_project =
            self.project_folders().into_iter().flat_map(|it| SettingsLocation::all_in(&it));
        let plugins = home.iter().flat_map(|_| self.plugin_files());
        user_files.chain(of_project).chain(plugins).collect()
    }

    /// Clients also look in the folders above, up to the repository's root.
    pub(super) fn project_folders(&self) -> Vec<PathBuf> {
        let root = self.folder.ancestors().position(|it| it.join(".git").exists()).unwrap_or(0);
        let folders = self.folder.ancestors().take(root + 1);
        folders.map(|path| path.canonicalize().unwrap_or_else(|_| path.into())).collect()
    }

    /// `listed` are those in the clients' settings. Gemini CLI has a list apart.
    pub(super) fn other_projects(&self, mut listed: Vec<PathBuf>) -> Vec<PathBuf> {
        let list = json_in(&self.or_home("GEMINI_CLI_HOME", "").join(".gemini/projects.json"));
        listed.extend(
            list["projects"].as_object().into_iter().flat_map(|it| it.keys()).map(Into::into),
        );
        listed
            .into_iter()
            .filter(|it| it.is_absolute())
            .filter_map(|it| it.canonicalize().ok())
            .collect()
    }

    /// Of the clients that have been used here.
    pub(super) fn hook_files(&self) -> Vec<SettingsLocation> {
        let has_claude = self.or_home("CLAUDE_CONFIG_DIR", "").join(".claude.json").exists();
        let all = [
            ("Claude Code", self.or_home("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")),
            ("Codex", self.or_home("CODEX_HOME", ".codex").join("hooks.json")),
            ("Gemini CLI", self.or_home("GEMINI_CLI_HOME", "").join(".gemini/settings.json")),
        ];
        let is_used = |(client, path): &(&str, PathBuf)| {
            path.parent().is_some_and(Path::is_dir) || (*client == "Claude Code" && has_claude)
        };
        let used = all.into_iter().filter(|it| self.home().is_some() && is_used(it));
        used.map(|file| SettingsLocation { takes_hook: true, ..SettingsLocation::of_user(file) })
            .collect()
    }

    /// What an administrator has set for Claude Code.
    pub(crate) fn managed_settings(&self) -> &'static Path {
        Path::new(match self.system {
            "macos" => "/Library/Application Support/ClaudeCode/managed-settings.json",
            "windows" => "C:/Program Files/ClaudeCode/managed-settings.json",
            _ => "/etc/claude-code/managed-settings.json",
        })
    }

    fn user_files(&self, home: &Path) -> Vec<(&'static str, PathBuf)> {
        let or_home = |name, under| self.or_home(name, under);
        let (applications, dot_config) =
            (self.applications(), or_home("XDG_CONFIG_HOME", ".config"));
        let tools = if self.system == "windows" { &applications } else { &dot_config };
        let desktop = "Claude/claude_desktop_config.json";
        let cline =
            self.set("CLINE_DATA_DIR").unwrap_or(or_home("CLINE_DIR", ".cline").join("data"));
        let cline_settings = (self.set("CLINE_MCP_SETTINGS_PATH"))
            .unwrap_or(cline.join("settings/cline_mcp_settings.json"));
        let mut places = vec![
            ("Claude Desktop", applications.join(desktop)),
            ("Claude Code", or_home("CLAUDE_CONFIG_DIR", "").join(".claude.json")),
            ("Cursor", home.join(".cursor/mcp.json")),
            ("Codex", or_home("CODEX_HOME", ".codex").join("config.toml")),
            ("Gemini CLI", or_home("GEMINI_CLI_HOME", "").join(".gemini/settings.json")),
            ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
            ("Windsurf", home.join(".codeium/mcp_config.json")),
            ("Windsurf", tools.join("devin/mcp_config.json")),
            ("opencode", dot_config.join("opencode/opencode.json")),
            ("opencode", dot_config.join("opencode/opencode.jsonc")),
            (
                "Zed",
                tools
                    .join(if self.system == "windows" { "Zed" } else { "zed" })
                    .join("settings.json"),
            ),
            ("Kiro", home.join(".kiro/settings/mcp.json")),
            ("Cline", cline_settings),
            ("Cline", applications.join("Cursor/User").join(CLINE)),
            ("VS Code", or_home("COPILOT_HOME", ".copilot").join("mcp-config.json")),
        ];
        let opencode = [Some(home.join(".opencode")), self.set("OPENCODE_CONFIG_DIR")];
        let opencode = opencode
            .into_iter()
            .flatten()
            .flat_map(|path| ["opencode.json", "opencode.jsonc"].map(|name| path.join(name)));
        places.extend(opencode.chain(self.set("OPENCODE_CONFIG")).map(|path| ("opencode", path)));
        // An app from the Microsoft Store has an AppData of its own.
        let packages = entries(&or_home("LOCALAPPDATA", "AppData/Local").join("Packages"));
        let is_claude = |package: &&PathBuf| {
            package.file_name().is_some_and(|it| it.to_string_lossy().starts_with("Claude_"))
        };
        places.extend(
            packages.iter().filter(is_claude).map(|package| {
                ("Claude Desktop", package.join("LocalCache/Roaming").join(desktop))
            }),
        );
        for user in [
            applications.join("Code/User"),
            applications.join("Code - Insiders/User"),
            home.join(".vscode-server/data/User"),
        ] {
            let profiles = [vec![user.clone()], entries(&user.join("profiles"))].concat();
            places.extend(profiles.iter().map(|it| ("VS Code", it.join("mcp.json"))));
            places.extend([("VS Code", user.join("settings.json")), ("Cline", user.join(CLINE))]);
        }
        places
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_its_own_places() {
        let store = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(store.path().join("Packages/Claude_pzs8sxrjxfjjc")).unwrap();
        let local = store.path().to_str().unwrap();
        let packaged = format!(
            "{local}/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json"
        );
        let set = [
            ("HOME", "/h"),
            ("USERPROFILE", "/u"),
            ("APPDATA", "/a"),
            ("LOCALAPPDATA", local),
            ("CODEX_HOME", "/c"),
        ];
        for (system, expected) in [
            ("linux", ["/h/.config/Code/User/mcp.json", "/h/.claude.json", "/c/config.toml"]),
            (
                "macos",
                [
                    "/h/Library/Application Support/Claude/claude_desktop_config.json",
                    "/h/Library/Application Support/Code/User/mcp.json",
                    "/h/.gemini/settings.json",
                ],
            ),
            ("windows", ["/a/Claude/claude_desktop_config.json", "/u/.cursor/mcp.json", &packaged]),
        ] {
            let variable = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.into());
            let places = Machine { system, variable, folder: "/p".into() }.places();
            for path in expected.into_iter().chain(["/p/.mcp.json"]) {
                assert!(places.iter().any(|it| it.path == Path::new(path)), "{system} {path}");
            }
        }
    }
}

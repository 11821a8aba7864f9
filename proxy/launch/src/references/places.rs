//! Where each client keeps the files that can name a tool, beside its list of servers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpblame_store::entries;

use super::reference::Scope;
use crate::clients::Machine;

/// A skill may bring a whole repository along.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    /// JSON or TOML.
    Rules,
    Prose,
}

/// A file, or a folder of them.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) path: PathBuf,
    pub(super) scope: Scope,
    pub(super) kind: FileKind,
}

struct Client {
    /// `None` for what several read.
    name: Option<&'static str>,
    /// Its folder in a project. The lists hold for that, and for its folder under the home folder.
    folder: &'static str,
    rules: &'static [&'static str],
    prose: &'static [&'static str],
    at_the_top: &'static [&'static str],
}

#[rustfmt::skip]
const CLIENTS: [Client; 10] = [
    Client { name: Some("Claude Code"), folder: ".claude", rules: &["settings.json", "settings.local.json"],
        prose: &["CLAUDE.md", "agents", "commands", "rules", "skills"], at_the_top: &["CLAUDE.md", "CLAUDE.local.md"] },
    Client { name: Some("Codex"), folder: ".codex", rules: &["hooks.json"],
        prose: &["AGENTS.md", "AGENTS.override.md", "prompts", "skills"], at_the_top: &["AGENTS.override.md"] },
    Client { name: Some("Gemini CLI"), folder: ".gemini", rules: &["policies"],
        prose: &["GEMINI.md", "agents", "commands", "skills"], at_the_top: &["GEMINI.md"] },
    Client { name: Some("opencode"), folder: ".opencode", rules: &[],
        prose: &["AGENTS.md", "agent", "agents", "command", "commands", "skills"], at_the_top: &[] },
    Client { name: Some("Cursor"), folder: ".cursor", rules: &["permissions.json", "cli.json", "cli-config.json"],
        prose: &["commands", "rules", "skills"], at_the_top: &[".cursorrules"] },
    Client { name: Some("VS Code"), folder: ".github", rules: &[],
        prose: &["copilot-instructions.md", "agents", "instructions", "prompts", "skills"], at_the_top: &[] },
    Client { name: Some("Kiro"), folder: ".kiro", rules: &[], prose: &["steering"], at_the_top: &[] },
    Client { name: Some("Windsurf"), folder: ".windsurf", rules: &[], prose: &["rules", "workflows"], at_the_top: &[] },
    Client { name: Some("Cline"), folder: ".cline", rules: &[], prose: &["skills"], at_the_top: &[".clinerules"] },
    Client { name: None, folder: ".agents", rules: &[], prose: &["skills"], at_the_top: &["AGENTS.md"] },
];

impl Client {
    fn places(&self, folder: &Path, project: Option<&PathBuf>) -> Vec<Place> {
        let scope = Scope { client: self.name, project: project.cloned() };
        let at_the_top =
            project.iter().flat_map(|top| self.at_the_top.iter().map(|name| top.join(name)));
        let prose = self.prose.iter().map(|name| folder.join(name)).chain(at_the_top);
        let rules = self.rules.iter().map(|name| (folder.join(name), FileKind::Rules));
        let all = rules.chain(prose.map(|path| (path, FileKind::Prose)));
        all.map(|(path, kind)| Place { path, scope: scope.clone(), kind }).collect()
    }
}

pub(super) fn all<'p>(
    machine: &Machine<impl Fn(&str) -> Option<OsString>>,
    projects: impl Iterator<Item = &'p PathBuf>,
) -> impl Iterator<Item = Place> {
    let scope = Scope { client: Some("Claude Code"), project: None };
    let mut all =
        vec![Place { path: machine.managed_settings().into(), scope, kind: FileKind::Rules }];
    let Some(home) = machine.home() else { return all.into_iter() };
    for client in &CLIENTS {
        let folder = match client.folder {
            ".claude" => machine.or_home("CLAUDE_CONFIG_DIR", ".claude"),
            ".codex" => machine.or_home("CODEX_HOME", ".codex"),
            ".gemini" => machine.or_home("GEMINI_CLI_HOME", "").join(".gemini"),
            ".opencode" => machine.or_home("XDG_CONFIG_HOME", ".config").join("opencode"),
            folder => home.join(folder),
        };
        all.extend(client.places(&folder, None));
    }
    for project in projects.filter(|path| home.canonicalize().ok().as_ref() != Some(*path)) {
        all.extend(
            CLIENTS
                .iter()
                .flat_map(|client| client.places(&project.join(client.folder), Some(project))),
        );
    }
    all.into_iter()
}

impl Place {
    pub(super) fn files(&self) -> Vec<Self> {
        let endings: &[_] =
            if self.kind == FileKind::Rules { &["toml"] } else { &["md", "mdc", "toml"] };
        let (mut found, mut folders) = (Vec::new(), vec![(self.path.clone(), 0)]);
        while let Some((path, depth)) = folders.pop() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.is_dir() {
                let is_searched = depth == 0
                    || (depth < MAX_DEPTH && !name.starts_with('.') && name != "node_modules");
                folders.extend(
                    is_searched
                        .then(|| entries(&path))
                        .into_iter()
                        .flatten()
                        .map(|it| (it, depth + 1)),
                );
            } else if (path.is_file() || (path.is_symlink() && !path.exists()))
                && (depth == 0
                    || path.extension().is_some_and(|it| endings.iter().any(|own| it == *own)))
            {
                found.push(Self { path, ..self.clone() });
            }
        }
        found
    }
}

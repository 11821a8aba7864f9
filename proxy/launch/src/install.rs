//! Lets a launcher fetch a release under a scratch home, with the user's own registries and downloads.

use std::fs;
use std::path::{Path, PathBuf};

use mcpblame_store::{derived_name, entries, now};
use walkdir::WalkDir;

use crate::clients::Machine;
use crate::command::Launch;
use crate::newest::{PATIENCE, beside_launcher};

/// What launchers and runtimes keep under the home folder, and the variable that names it.
#[rustfmt::skip]
const UNDER_HOME: [(&str, &str); 19] = [
    ("npm_config_userconfig", ".npmrc"), ("NETRC", ".netrc"), ("DOCKER_CONFIG", ".docker"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"), ("UV_CONFIG_FILE", "AppData/Roaming/uv/uv.toml"),
    ("UV_CREDENTIALS_DIR", ".local/share/uv/credentials"), ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"), ("NUGET_PACKAGES", ".nuget/packages"),
    ("VOLTA_HOME", ".volta"), ("PYENV_ROOT", ".pyenv"), ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"), ("MISE_CONFIG_DIR", ".config/mise"),
    ("PUPPETEER_CACHE_DIR", ".cache/puppeteer"), ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    ("PLAYWRIGHT_BROWSERS_PATH", "Library/Caches/ms-playwright"),
    ("PLAYWRIGHT_BROWSERS_PATH", "AppData/Local/ms-playwright"), ("RUSTUP_HOME", ".rustup"),
];
/// The beginnings and endings of other variables that say where code is, or whom to trust.
const OF_LAUNCHERS: [&[&str]; 2] = [
    &["UV_", "NPM_", "NODE_", "NVM_", "PIP_", "SSL_", "LD_", "DYLD_", "CONDA_", "JAVA_", "FNM_"],
    &["PYTHONPATH", "CLASSPATH", "CA_BUNDLE", "VIRTUAL_ENV"],
];
/// How a line begins in which a launcher says that it could not install.
#[rustfmt::skip]
const FAILURES: [&str; 16] = [
    "npm error code", "npm ERR! code", "ERR_PNPM_", "error: No version matching", "error: GET ",
    "× No solution found", "× Failed to ", "error: No solution found", "error: Failed to fetch",
    "error: Failed to download", "error: Failed to build", "error: Failed to install", "error: Request failed",
    "error: No interpreter found", "Fatal error from pip", "docker: Error response from daemon",
];
const KEPT_INSTALLS: usize = 6;
const MARK: &str = "installed";

pub fn is_for_launcher(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    name == "PATH"
        || UNDER_HOME.iter().any(|it| it.0.eq_ignore_ascii_case(&name))
        || OF_LAUNCHERS[0].iter().any(|it| name.starts_with(it))
        || OF_LAUNCHERS[1].iter().any(|it| name.ends_with(it))
}

pub struct Install {
    pub variables: Vec<(String, String)>,
    pub fetches: bool,
    /// npx reuses an installation whatever its date, so each has a cache of its own.
    npm_cache: Option<PathBuf>,
}

impl Install {
    /// `folder` keeps the last few of npm's installations.
    pub fn new(words: &[&str], folder: &Path) -> std::io::Result<Self> {
        let (machine, launch) = (Machine::this(), Launch::parse(words));
        let fetches = launch.as_ref().map_or(&[][..], |it| &it.fetches);
        let uses = |names: &[&str]| fetches.iter().any(|it| names.contains(&&*it.launcher));
        let under_home = UNDER_HOME.iter().map(|(name, path)| {
            let below = path.strip_prefix(".config/").filter(|_| !cfg!(windows));
            let config =
                below.map(|below| machine.or_home("XDG_CONFIG_HOME", ".config").join(below));
            (*name, config.unwrap_or_else(|| machine.home().unwrap_or_default().join(path)))
        });
        let is_unset = |name: &str| std::env::vars_os().all(|it| !it.0.eq_ignore_ascii_case(name));
        let mut paths: Vec<_> =
            under_home.filter(|(name, path)| is_unset(name) && path.exists()).collect();
        if uses(&["uv", "uvx"]) {
            for (name, what) in [("UV_CACHE_DIR", "cache"), ("UV_PYTHON_INSTALL_DIR", "python")] {
                let mut uv = beside_launcher(words, &["uvx", "uv"], "uv");
                paths.extend(path_from(uv.args([what, "dir"])).map(|path| (name, path)));
            }
        }
        let npm_cache = uses(&["npx", "npm"]).then(|| npm_cache(words, folder)).transpose()?;
        paths.extend(npm_cache.clone().map(|path| ("npm_config_cache", path)));
        let paths = paths.into_iter().map(|(name, path)| (name.into(), path.display().to_string()));
        let settings = PATIENCE.into_iter().chain([("npm_config_yes", "true")]);
        let variables =
            paths.chain(settings.map(|(name, value)| (name.into(), value.into()))).collect();
        let is_image = launch.as_ref().is_some_and(Launch::is_image);
        Ok(Self { variables, fetches: is_image || !fetches.is_empty(), npm_cache })
    }

    /// `said` is why the server gave no answer, with the end of the stderr that it shares with its launcher.
    pub fn has_failed(&self, said: &str) -> bool {
        let has_line = |starts: &[&str]| {
            said.lines().any(|line| starts.iter().any(|it| line.trim().starts_with(it)))
        };
        let has_tree = |cache: &PathBuf| {
            entries(&cache.join("_npx")).iter().any(|it| it.join("package-lock.json").exists())
        };
        let is_unfinished = match &self.npm_cache {
            Some(cache) => cache.join("_npx").exists() && !has_tree(cache),
            None => has_line(&["Downloading ", "Building "]) && !has_line(&["Installed "]),
        };
        self.fetches && (is_unfinished || has_line(&FAILURES))
    }

    /// Deletes the installation if the server has written into it, since that may be the user's values.
    /// Returns whether it wrote more than logs and caches.
    pub fn discard_if_used(&self) -> bool {
        let Some(cache) = &self.npm_cache else { return false };
        let modified = |path: &Path| path.symlink_metadata().and_then(|it| it.modified()).ok();
        let mut written = Vec::new();
        for tree in entries(&cache.join("_npx")) {
            // npm writes this last.
            let Some(installed) = modified(&tree.join("package-lock.json")) else { continue };
            let files = WalkDir::new(tree.join("node_modules")).min_depth(2).into_iter().flatten();
            let new = files.filter(|entry| {
                entry.file_type().is_file() && modified(entry.path()) > Some(installed)
            });
            written.extend(new.filter_map(|entry| {
                Some(entry.path().strip_prefix(&tree).ok()?.to_string_lossy().to_lowercase())
            }));
        }
        if !written.is_empty() {
            let _ = fs::remove_file(cache.join(MARK));
        }
        written.iter().any(|path| {
            !(path.ends_with(".log") || path.contains("logs") || path.contains("cache"))
        })
    }

    /// Call it once the server has answered.
    pub fn keep(&self) {
        let _ = self.npm_cache.as_ref().map(|cache| fs::write(cache.join(MARK), ""));
    }
}

/// One that was cut short would look like a release that does not start.
impl Drop for Install {
    fn drop(&mut self) {
        if let Some(cache) = self.npm_cache.as_ref().filter(|it| !it.join(MARK).exists()) {
            let _ = fs::remove_dir_all(cache);
            let _ = cache.parent().map(fs::remove_dir);
        }
    }
}

fn path_from(command: &mut std::process::Command) -> Option<PathBuf> {
    let printed = String::from_utf8(command.output().ok()?.stdout).ok()?;
    Some(PathBuf::from(printed.trim())).filter(|it| it.is_absolute())
}

fn npm_cache(words: &[&str], folder: &Path) -> std::io::Result<PathBuf> {
    // A release with open ranges has other dependencies on another day.
    let own = folder.join(&derived_name(&format!("{} {words:?}", now().date()))[..16]);
    if own.join(MARK).exists() {
        return Ok(own);
    }
    let mut all = entries(folder);
    all.sort_by_key(|path| path.join(MARK).metadata().and_then(|it| it.modified()).ok());
    all.truncate(all.len().saturating_sub(KEPT_INSTALLS));
    all.iter().chain([&own]).for_each(|it| _ = fs::remove_dir_all(it));
    fs::create_dir_all(&own)?;
    #[cfg(unix)]
    {
        let mut npm = beside_launcher(words, &["npx", "npm"], "npm");
        let downloads =
            path_from(npm.args(["config", "get", "cache"])).map(|it| it.join("_cacache"));
        if let Some(downloads) = downloads.filter(|it| it.is_dir()) {
            std::os::unix::fs::symlink(downloads, own.join("_cacache"))?;
        }
    }
    Ok(own)
}

//! The default log folder: the user's state folder, which does not depend on the working directory.

use std::env::consts::OS;
use std::env::var_os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) const LOG_DIR_VARIABLE: &str = "MCPBLAME_LOG_DIR";

pub(crate) fn default_log_dir() -> Option<PathBuf> {
    log_folder(OS, |name| var_os(name))
}

/// Where a wrapper writes whose client has passed on none of the user's variables, as most do.
pub(crate) fn clients_log_dir() -> Option<PathBuf> {
    log_folder(OS, |name| var_os(name).filter(|_| name != "XDG_STATE_HOME"))
}

/// On Windows the first release had it here, where an app from the Microsoft Store writes to a hidden copy.
pub(crate) fn original_log_dir() -> Option<PathBuf> {
    let local = || {
        absolute(var_os("LOCALAPPDATA"))
            .or_else(|| Some(absolute(var_os("USERPROFILE"))?.join("AppData/Local")))
    };
    if cfg!(windows) { Some(local()?.join("mcpblame")) } else { default_log_dir() }
}

/// The same as the default, but on macOS, where that has a space in it.
pub(crate) fn plain_log_dir() -> Option<PathBuf> {
    if OS == "macos" { log_folder("linux", |name| var_os(name)) } else { original_log_dir() }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    super::values::path(&std::env::var(variable).ok()?).ok()
}

/// For a command that has been given none.
pub(crate) fn log_dir() -> Option<PathBuf> {
    path_in(LOG_DIR_VARIABLE).or_else(default_log_dir)
}

/// That, and any other place that has logs because nobody named one.
pub(crate) fn log_dirs() -> Vec<PathBuf> {
    let others = [clients_log_dir(), original_log_dir()].into_iter().flatten();
    let others = others.filter(|path| path.is_dir() && path_in(LOG_DIR_VARIABLE).is_none());
    let mut all = Vec::from_iter(log_dir());
    others.for_each(|path| all.extend((!all.contains(&path)).then_some(path)));
    all
}

/// Whether readers look there when no logs are named.
pub(crate) fn is_default_log_dir(path: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    log_dirs().iter().any(|folder| real(folder) == real(path))
}

/// For copies of a bucket's files. In a log folder it is hidden, so that no reader takes them for logs.
pub(crate) fn cache_dir() -> Option<PathBuf> {
    std::path::absolute(path_in("MCPBLAME_CACHE_DIR").or_else(|| Some(log_dir()?.join(".cache")))?)
        .ok()
}

fn absolute(value: Option<OsString>) -> Option<PathBuf> {
    value.map(PathBuf::from).filter(|path| path.is_absolute())
}

fn log_folder(system: &str, variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let folder = |name| absolute(variable(name));
    let state = match system {
        "windows" => folder("USERPROFILE")?.join(".local").join("state"),
        "macos" => folder("HOME")?.join("Library/Application Support"),
        _ => folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")))?,
    };
    Some(state.join("mcpblame"))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_its_own_place_and_none_is_relative() {
        let with = |system, set: &[(&str, &str)]| {
            let variable = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.into());
            log_folder(system, variable).map(|it| it.parent().unwrap().to_owned())
        };
        assert_eq!(
            with("linux", &[("HOME", "/h"), ("XDG_STATE_HOME", "x")]),
            Some("/h/.local/state".into())
        );
        assert_eq!(with("linux", &[("HOME", "/h"), ("XDG_STATE_HOME", "/x")]), Some("/x".into()));
        assert_eq!(with("macos", &[("HOME", "/h")]), Some("/h/Library/Application Support".into()));
        assert_eq!(with("windows", &[("USERPROFILE", "/u")]), Some("/u/.local/state".into()));
        assert_eq!(with("linux", &[("HOME", "")]), None);
    }
}

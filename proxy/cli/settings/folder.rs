//! The default log folder: the user's state folder, which does not depend on the working directory.

use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) const LOG_DIR_VARIABLE: &str = "MCPBLAME_LOG_DIR";

pub(crate) fn default_log_dir() -> Option<PathBuf> {
    state_folder(std::env::consts::OS, |name| std::env::var_os(name))
        .map(|state| state.join("mcpblame"))
}

fn path_in(variable: &str) -> Option<PathBuf> {
    super::values::path(&std::env::var(variable).ok()?).ok()
}

/// For a command that has been given none.
pub(crate) fn log_dir() -> Option<PathBuf> {
    path_in(LOG_DIR_VARIABLE).or_else(default_log_dir)
}

/// For copies of a bucket's files. In a log folder it is hidden, so that no reader takes them for logs.
pub(crate) fn cache_dir() -> Option<PathBuf> {
    std::path::absolute(path_in("MCPBLAME_CACHE_DIR").or_else(|| Some(log_dir()?.join(".cache")))?)
        .ok()
}

fn state_folder(system: &str, variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    match system {
        "windows" => folder("LOCALAPPDATA")
            .or_else(|| Some(folder("USERPROFILE")?.join("AppData").join("Local"))),
        "macos" => Some(folder("HOME")?.join("Library/Application Support")),
        _ => folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state"))),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_its_own_place_and_none_is_relative() {
        let with = |system, set: &[(&str, &str)]| {
            state_folder(system, |name| set.iter().find(|it| it.0 == name).map(|it| it.1.into()))
        };
        assert_eq!(
            with("linux", &[("HOME", "/h"), ("XDG_STATE_HOME", "x")]),
            Some("/h/.local/state".into())
        );
        assert_eq!(with("linux", &[("HOME", "/h"), ("XDG_STATE_HOME", "/x")]), Some("/x".into()));
        assert_eq!(with("macos", &[("HOME", "/h")]), Some("/h/Library/Application Support".into()));
        assert_eq!(with("windows", &[("USERPROFILE", "/u")]), Some("/u/AppData/Local".into()));
        assert_eq!(with("linux", &[("HOME", "")]), None);
    }
}

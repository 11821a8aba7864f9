//! Whether uv can install as of a date. It refuses every file that an index gives no date for, as many
//! private ones do not. npm takes such a file, so there a date does no harm.

use mcpblame_store::files;

use crate::clients::{Entry, Machine};

const FLAGS: [&str; 8] = [
    "--index",
    "--index-url",
    "-i",
    "--default-index",
    "--extra-index-url",
    "--find-links",
    "-f",
    "--config-file",
];
const VARIABLES: [&str; 7] = [
    "UV_EXCLUDE_NEWER",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONFIG_FILE",
];
const MAX_BYTES: u64 = 1 << 20;

/// Only PyPI is known to, so nothing may name another index. Nor may ours override the user's own date.
pub(super) fn gives_dates(entry: &Entry) -> bool {
    let machine = Machine::this();
    let folders = match machine.system {
        "windows" => [machine.or_home("APPDATA", "AppData/Roaming"), "C:/ProgramData".into()],
        _ => [machine.or_home("XDG_CONFIG_HOME", ".config"), "/etc".into()],
    };
    let settings =
        folders.map(|path| files::read(&path.join("uv/uv.toml"), MAX_BYTES).unwrap_or_default());
    let is_set = |name: &str| {
        let own = entry.names_in("env").chain(entry.names_in("environment")).any(|it| it == name);
        own || std::env::var_os(name).is_some()
    };
    let names_one = |word: &str| {
        let name = word.split('=').next().unwrap_or(word);
        FLAGS.contains(&name) || VARIABLES.contains(&name)
    };
    !(entry.own_words().into_iter().any(names_one)
        || VARIABLES.into_iter().any(is_set)
        || settings.iter().any(|text| {
            ["index", "find-links", "exclude-newer"].iter().any(|it| text.contains(it))
        }))
}

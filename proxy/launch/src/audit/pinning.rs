//! Which reference in a server's entry can come to mean something else, and what makes it.

use std::path::{Path, PathBuf};

use mcpblame_transport::http::Upstream;
use serde::Serialize;

use crate::command::{self, FETCHERS, Launch, Target};
use crate::identity::{RELAYS, find_program, package_around};

const PYTHON_LOCKFILES: &[&str] = &["Pipfile.lock", "poetry.lock", "uv.lock"];
const NODE_LOCKFILES: &[&str] =
    &["bun.lock", "npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"];
const NODE_LAUNCHERS: [&str; 10] =
    ["bun", "bunx", "node", "nodejs", "npm", "npx", "pnpm", "ts-node", "tsx", "yarn"];
/// These fix the dependencies too.
const LOCKING_FLAGS: [&str; 6] =
    ["--before", "--constraints", "--exclude-newer", "--frozen", "--locked", "-c"];

/// From what moves most easily to what moves least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PinLevel {
    Hosted,
    MutableTag,
    Unpinned,
    Unknown,
    Pinned,
    Installed,
    Locked,
}

impl PinLevel {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Hosted => "hosted",
            Self::MutableTag => "a mutable image tag",
            Self::Unpinned => "unpinned",
            Self::Unknown => "cannot tell",
            Self::Pinned => "pinned without its dependencies",
            Self::Installed => "installed on this machine",
            Self::Locked => "locked",
        }
    }
}

#[derive(PartialEq, Serialize)]
pub struct Pinning {
    pub hold: PinLevel,
    pub moves: String,
    pub pin: String,
}

fn pinning(hold: PinLevel, moves: impl Into<String>, pin: impl Into<String>) -> Pinning {
    Pinning { hold, moves: moves.into(), pin: pin.into() }
}

fn locked(what: &str) -> Pinning {
    pinning(
        PinLevel::Locked,
        format!("Only when {what}."),
        "It is. No pin covers a service that the server calls.",
    )
}

fn installed() -> Pinning {
    pinning(
        PinLevel::Installed,
        "When you, or a package manager, upgrade or edit it.",
        "Install it into a project that has a lockfile, and launch that copy.",
    )
}

impl Pinning {
    pub fn from_url(upstream: Option<Upstream>) -> Self {
        if upstream.is_some_and(|it| it.is_loopback()) {
            let pin = "Pin it where it is started.";
            return pinning(PinLevel::Unknown, "When whatever serves that port is restarted.", pin);
        }
        pinning(
            PinLevel::Hosted,
            "Whenever its owner deploys, with nothing done on your side.",
            "There is no pin. Keep a baseline, and run `mcpblame check` on a schedule.",
        )
    }

    /// `build` is the last that worked, which is the one to pin.
    pub fn from_command(
        words: &[&str],
        cwd: Option<&str>,
        project: Option<&PathBuf>,
        build: Option<&str>,
    ) -> Self {
        // Some clients take a whole command line.
        let words: Vec<_> =
            if let [line] = words { line.split_whitespace().collect() } else { words.into() };
        // Behind `op run --`, `ssh HOST` or a bridge there is another command, which may move more.
        let inner = words.iter().flat_map(|it| it.split(' ')).skip(1);
        let inner: Vec<_> =
            inner.skip_while(|it| !FETCHERS.contains(&&*command::program(it))).collect();
        let inner = (inner.len() > 1).then(|| Self::from_command(&inner, cwd, project, build));
        let outer = Self::from_launch(&words, cwd, project, build);
        inner
            .filter(|pinning| pinning.hold < outer.hold || outer.hold == PinLevel::Unknown)
            .unwrap_or(outer)
    }

    fn from_launch(
        words: &[&str],
        cwd: Option<&str>,
        project: Option<&PathBuf>,
        build: Option<&str>,
    ) -> Self {
        let Some(launch) =
            Launch::parse(words).filter(|_| !RELAYS.contains(&&*command::program(words[0])))
        else {
            return pinning(
                PinLevel::Unknown,
                "It depends on what that command runs.",
                "Launch the server directly.",
            );
        };
        if let Some(upstream) = command::bridged(words).filter(|_| launch.is_bridge()) {
            return Self::from_url(Some(upstream));
        }
        let within = |folder: PathBuf, path: &str| folder.join(expanded(path, project));
        let folder = [cwd, launch.folder]
            .into_iter()
            .flatten()
            .fold(project.cloned().unwrap_or_default(), within);
        if let Some(pinning) = resolved_by_uv(words) {
            return pinning;
        }
        let file_pinning = |path: &Path| file_pinning(&launch, path);
        match launch.target {
            Target::Image(image) if words.contains(&"run") && !words.contains(&"compose") => {
                image_pinning(image, words, build)
            }
            Target::Image(_) => pinning(
                PinLevel::Unknown,
                "When its container is made again.",
                "Give its image a digest.",
            ),
            Target::Package(spec) if launch.fetches(words) || spec.contains(['@', ':']) => {
                package_pinning(&launch, spec, words, &folder, build)
            }
            Target::Script(path) if launch.launcher != "uv" => file_pinning(&within(folder, path)),
            Target::Program(name) => {
                find_program(name, &folder, None).map_or_else(installed, |it| file_pinning(&it))
            }
            Target::Module(_) if launch.launcher != "uv" => file_pinning(&within(folder, words[0])),
            _ => file_pinning(&folder.join("project")),
        }
    }
}

/// `uv run --with PACKAGE` resolves that package afresh, whatever it then runs.
fn resolved_by_uv(words: &[&str]) -> Option<Pinning> {
    let uv = &words[words.iter().position(|it| command::program(it) == "uv")?..];
    let parts: Vec<_> = uv
        .iter()
        .flat_map(|it| it.strip_prefix("--with=").map_or(vec![*it], |it| vec!["--with", it]))
        .collect();
    let wanted: Vec<_> =
        parts.windows(2).filter(|it| it[0].starts_with("--with")).map(|it| it[1]).collect();
    if wanted.is_empty() || uv.contains(&"tool") {
        return None;
    }
    let is_exact = |spec: &&str| command::exact_version("uv", spec).is_some();
    let is_named_exactly = |spec: &&str| {
        wanted.iter().any(|it| is_exact(it) && command::package(it) == command::package(spec))
    };
    let pin = "Add those packages to a project with a uv.lock.";
    Some(match wanted.iter().all(is_named_exactly) {
        _ if uv.iter().any(|it| it.starts_with("--exclude-newer")) => {
            locked("you change the entry")
        }
        true => pinning(
            PinLevel::Pinned,
            "When uv resolves the dependencies of what --with names.",
            pin,
        ),
        false => pinning(
            PinLevel::Unpinned,
            "When uv resolves what --with names: after its cache is cleared, or on another machine.",
            pin,
        ),
    })
}

/// The variables that clients have for the project and the home folder.
fn expanded(path: &str, project: Option<&PathBuf>) -> PathBuf {
    let home = std::env::home_dir();
    let names = [
        ("${workspaceFolder}", project),
        ("${CLAUDE_PLUGIN_ROOT}", project),
        ("${extensionPath}", project),
        ("${__dirname}", project),
        ("${userHome}", home.as_ref()),
        ("${HOME}", home.as_ref()),
        ("~", home.as_ref()),
    ];
    let under = |(name, folder): (&str, Option<&PathBuf>)| {
        Some(folder?.join(path.strip_prefix(name)?.trim_start_matches(['/', '\\'])))
    };
    names.into_iter().find_map(under).unwrap_or_else(|| path.into())
}

/// Only a lockfile of the server's own language holds it.
fn lockfiles(launch: &Launch<'_>, path: &Path) -> &'static [&'static str] {
    let has = |folder: &str| path.iter().any(|it| it == folder);
    let ending = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    if launch.is_python() || ending == "py" || has(".venv") || has("venv") {
        PYTHON_LOCKFILES
    } else if NODE_LAUNCHERS.contains(&&*launch.launcher)
        || ending.ends_with("js")
        || has("node_modules")
    {
        NODE_LOCKFILES
    } else if launch.launcher == "cargo" || has("target") {
        &["Cargo.lock"]
    } else {
        &[]
    }
}

/// A lockfile in the home folder, or above it, is some other project's.
fn file_pinning(launch: &Launch<'_>, path: &Path) -> Pinning {
    let home = std::env::home_dir();
    let folders =
        path.ancestors().skip(1).take_while(|it| it.is_absolute() && Some(*it) != home.as_deref());
    let mut folders = folders.filter(|folder| !folder.iter().any(|part| part == "node_modules"));
    let lockfile = folders
        .find_map(|folder| lockfiles(launch, path).iter().find(|it| folder.join(it).is_file()));
    lockfile.map_or_else(installed, |name| locked(&format!("its {name} or its own code changes")))
}

fn image_pinning(image: &str, words: &[&str], build: Option<&str>) -> Pinning {
    if image.contains("@sha256:") {
        return locked("you change the digest");
    }
    let pulls_always =
        words.contains(&"--pull=always") || words.windows(2).any(|it| it == ["--pull", "always"]);
    let moves = match pulls_always {
        true => {
            "At every start, because of --pull always. The tag can name another image each time."
        }
        false => {
            "At each pull, after a prune, and on another machine. The tag can name another image each time."
        }
    };
    let repository = command::repository(image);
    let pin = match build.filter(|it| it.starts_with("sha256:")) {
        Some(digest) => format!("Write {repository}@{digest}."),
        None => format!(
            "Write {repository}@sha256:…, as `docker image inspect` shows it under RepoDigests."
        ),
    };
    pinning(PinLevel::MutableTag, moves, pin)
}

fn package_pinning(
    launch: &Launch<'_>,
    spec: &str,
    words: &[&str],
    folder: &Path,
    build: Option<&str>,
) -> Pinning {
    let (name, is_python) = (command::package(spec), launch.is_python());
    let url =
        launch.source.or(Some(spec).filter(|it| it.contains("://") || it.starts_with("github:")));
    let commit = url.and_then(|it| it.rsplit(['@', '#']).next());
    let is_commit =
        commit.is_some_and(|hash| hash.len() >= 7 && hash.bytes().all(|it| it.is_ascii_hexdigit()));
    let version = command::exact_version(&launch.launcher, spec).filter(|_| url.is_none());

    // npx runs the project's own copy, if that fits.
    let local = folder
        .ancestors()
        .map(|it| it.join("node_modules").join(&name))
        .find(|it| it.is_absolute() && it.is_dir());
    let fits = |folder: &PathBuf| {
        spec == name || package_around(folder).is_some_and(|it| Some(&*it.version) == version)
    };
    if let Some(local) = local.filter(|it| !is_python && url.is_none() && fits(it)) {
        return file_pinning(launch, &local);
    }
    let words = words
        .iter()
        .flat_map(|it| it.split(' '))
        .skip_while(|it| command::program(it) != launch.launcher);
    let flags = words.take_while(|word| *word != spec);
    let has_lock =
        flags.filter_map(|word| word.split('=').next()).any(|it| LOCKING_FLAGS.contains(&it));
    if version.is_some() || is_commit {
        let flag = if is_python { "--exclude-newer" } else { "--before" };
        return match has_lock {
            true => locked("you change the entry"),
            false => pinning(
                PinLevel::Pinned,
                "Its dependencies resolve again when the launcher's cache is cleared, and on another machine.",
                format!(
                    "Install it into a project that has a lockfile, or give the launcher {flag} DATE."
                ),
            ),
        };
    }
    let last_run = build.and_then(|it| it.rsplit_once('@'));
    let last_run =
        last_run.filter(|it| !it.1.contains('+') && command::is_same_package(it.0, &name));
    let version = last_run.map_or("VERSION", |it| it.1);
    let pin = match (url, is_python) {
        (Some(_), _) => "Have the URL name a commit's hash.".to_owned(),
        (None, true) => format!("Write {name}=={version}."),
        (None, false) => format!("Write {name}@{version}."),
    };
    let moves = match is_python && !spec.ends_with("@latest") {
        true => {
            "At a start, once the launcher's cache has expired. A running process keeps its version."
        }
        false => "At every start. A running process keeps its version.",
    };
    pinning(PinLevel::Unpinned, moves, pin)
}

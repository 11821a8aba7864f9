//! Which reference in a server's entry can come to mean something else, and what makes it.

use std::path::{Path, PathBuf};

use mcpblame_record::pinning::Installer;
use mcpblame_record::registry::Registry;
use mcpblame_store::files;
use mcpblame_transport::http::Upstream;
use serde::Serialize;

use crate::command::{self, Fetch, Launch, Source, Spec, Target};
use crate::identity::{find_program, interpreter_of, package_around};
use crate::wrap::GoodRelease;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
const PYTHON_LOCKFILES: &[&str] = &["Pipfile.lock", "poetry.lock", "uv.lock"];
const NODE_LOCKFILES: &[&str] =
    &["bun.lock", "npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"];
const NODE_LAUNCHERS: [&str; 10] =
    ["bun", "bunx", "node", "nodejs", "npm", "npx", "pnpm", "ts-node", "tsx", "yarn"];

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

fn unknown() -> Pinning {
    pinning(
        PinLevel::Unknown,
        "It depends on what that command runs.",
        "Launch the server directly.",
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

    /// `release` is the last that worked, which is the one to pin.
    pub fn from_command(
        words: &[&str],
        cwd: Option<&str>,
        project: Option<&PathBuf>,
        release: Option<&GoodRelease>,
    ) -> Self {
        let Some(launch) = Launch::parse(words) else { return unknown() };
        if let Some(upstream) = launch.bridged() {
            return Self::from_url(Some(upstream));
        }
        let within = |folder: PathBuf, path: &str| folder.join(expanded(path, project));
        let folder = [cwd, launch.folder]
            .into_iter()
            .flatten()
            .fold(project.cloned().unwrap_or_default(), within);
        let file_pinning = |path: &Path| {
            behind_script(path, project).unwrap_or_else(|| file_pinning(&launch, path))
        };
        let is_of_uv = launch.fetches.iter().any(|it| it.launcher == "uv");
        let own = match launch.target {
            Target::Image { name, pulls_always } => {
                Some(image_pinning(name, pulls_always, release))
            }
            Target::Container(_) => Some(pinning(
                PinLevel::Unknown,
                "When its container is made again.",
                "Give its image a digest.",
            )),
            Target::Package { spec, .. } if launch.fetches.is_empty() => Some(unpinned(spec, None)),
            // `uv run --with` resolves those packages afresh, whatever it then runs.
            _ if launch.fetches.iter().any(|it| !it.beside.is_empty()) => None,
            Target::Package { .. } => None,
            Target::Unknown => Some(unknown()),
            _ if launch.is_remote => Some(unknown()),
            _ if is_of_uv => Some(file_pinning(&folder.join("project"))),
            Target::Script(path) => Some(file_pinning(&within(folder.clone(), path))),
            Target::Program(name) if launch.launcher.is_empty() => Some(
                find_program(name, &folder, None).map_or_else(installed, |it| file_pinning(&it)),
            ),
            Target::Module(_) => Some(file_pinning(&within(folder.clone(), words[0]))),
            Target::Program(_) => Some(file_pinning(&folder.join("project"))),
        };
        // The server's own package is last, and so is the one told of among equals.
        let fetched = launch.fetches.iter().flat_map(|fetch| {
            let specs = fetch.beside.iter().chain(&fetch.packages);
            let is_also_exact = |spec: &&Spec<'_>| {
                let mut all = fetch.beside.iter().chain(&fetch.packages);
                spec.exact_version().is_none()
                    && all.any(|other| other.is(spec.name()) && other.exact_version().is_some())
            };
            let specs = specs.filter(move |it| !is_also_exact(it));
            specs.map(|spec| package_pinning(&launch, fetch, *spec, &folder, release))
        });
        let all: Vec<_> = fetched.chain(own).collect();
        all.into_iter().rev().min_by_key(|it| it.hold).unwrap_or_else(unknown)
    }
}

/// A shell script moves as easily as what it launches. One that launches nothing is only a file.
fn behind_script(path: &Path, project: Option<&PathBuf>) -> Option<Pinning> {
    let is_script = interpreter_of(path)
        .is_some_and(|it| command::is_shell(&command::program(&it)))
        || path
            .extension()
            .is_some_and(|ending| ["sh", "cmd", "bat", "ps1"].iter().any(|own| ending == *own));
    let text = files::read(is_script.then_some(path)?, MAX_SCRIPT_BYTES).ok()?;
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let words = ["sh", "-c", &code];
    let launch = Launch::parse(&words)?;
    (!launch.fetches.is_empty() && launch.package().is_some()
        || matches!(launch.target, Target::Image { .. }))
    .then(|| Pinning::from_command(&words, None, project, None))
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
    let folders = path
        .ancestors()
        .skip(1)
        .take_while(|path| path.is_absolute() && Some(*path) != home.as_deref());
    let mut folders = folders.filter(|folder| !folder.iter().any(|part| part == "node_modules"));
    let lockfile = folders
        .find_map(|folder| lockfiles(launch, path).iter().find(|it| folder.join(it).is_file()));
    lockfile.map_or_else(installed, |name| locked(&format!("its {name} or its own code changes")))
}

fn image_pinning(image: &str, pulls_always: bool, release: Option<&GoodRelease>) -> Pinning {
    if image.contains("@sha256:") {
        return locked("you change the digest");
    }
    let moves = match pulls_always {
        true => {
            "At every start, because of --pull always. The tag can name another image each time."
        }
        false => {
            "At each pull, after a prune, and on another machine. The tag can name another image each time."
        }
    };
    let repository = command::repository(image);
    let pin = match release.and_then(|it| it.digest_of(image).ok()) {
        Some(digest) => format!("Write {repository}@{digest}."),
        None => format!(
            "Write {repository}@sha256:…, as `docker image inspect` shows it under RepoDigests."
        ),
    };
    pinning(PinLevel::MutableTag, moves, pin)
}

fn package_pinning(
    launch: &Launch<'_>,
    fetch: &Fetch<'_>,
    spec: Spec<'_>,
    folder: &Path,
    release: Option<&GoodRelease>,
) -> Pinning {
    let (name, version) = (spec.name(), spec.exact_version());
    // npx runs the project's own copy, if that fits.
    let local = folder
        .ancestors()
        .map(|it| it.join("node_modules").join(name))
        .find(|it| it.is_absolute() && it.is_dir());
    let fits = |folder: &PathBuf| {
        spec.text == name || package_around(folder).is_some_and(|it| Some(&*it.version) == version)
    };
    let is_npm = fetch.registry == Registry::Npm && spec.is(name) && !launch.is_remote;
    if let Some(local) = local.filter(|it| is_npm && fits(it)) {
        return file_pinning(launch, &local);
    }
    let is_exact = version.is_some() || spec.names_a_commit();
    let is_server = fetch.packages.contains(&spec);
    let flag = Installer::of(fetch.registry).unwrap_or(Installer::Npx).date_flag();
    match spec.source {
        Source::Path => installed(),
        _ if fetch.is_locked && (is_exact || !is_server) => locked("you change the entry"),
        _ if is_exact => pinning(
            PinLevel::Pinned,
            "Its dependencies resolve again when the launcher's cache is cleared, and on another machine.",
            format!(
                "Install it into a project that has a lockfile, or give the launcher {flag} DATE."
            ),
        ),
        _ if is_server => unpinned(spec, release),
        _ => pinning(
            PinLevel::Unpinned,
            "When uv resolves what --with names: after its cache is cleared, or on another machine.",
            "Add those packages to a project with a uv.lock.",
        ),
    }
}

fn unpinned(spec: Spec<'_>, release: Option<&GoodRelease>) -> Pinning {
    let (pin, is_cached) = match spec.source {
        Source::Registry { registry, wanted, .. } => {
            let worked =
                release.filter(|it| it.build.is_some()).and_then(|it| it.version_of(spec).ok());
            let version = worked.unwrap_or_else(|| format!("{}VERSION", registry.operator()));
            let name = &spec.text[..spec.text.len() - wanted.len()];
            (format!("Write {name}{version}."), registry == Registry::Pypi && wanted != "@latest")
        }
        Source::Git => ("Have it name a commit's hash.".to_owned(), spec.text.starts_with("git+")),
        _ => ("Have it name one release.".to_owned(), false),
    };
    let moves = match is_cached {
        true => {
            "At a start, once the launcher's cache has expired. A running process keeps its version."
        }
        false => "At every start. A running process keeps its version.",
    };
    pinning(PinLevel::Unpinned, moves, pin)
}

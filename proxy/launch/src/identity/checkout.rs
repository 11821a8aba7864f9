//! The commit of the git checkout that a server runs from.
//!
//! A server may be one folder of a large repository. Only that folder's commits and edits count.

use std::path::Path;
use std::process::Command;

use super::ask::printed_by;
use super::files::{SOURCE_ENDINGS, short_hash};

const MANIFESTS: [&str; 5] =
    ["Cargo.toml", "deno.json", "go.mod", "package.json", "pyproject.toml"];
/// With the sources of interpreted languages, these are code. A server may well write to other files.
const COMPILED_ENDINGS: [&str; 6] = ["cs", "go", "java", "kt", "rs", "tsx"];
const COMMIT_DIGITS: usize = 12;

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(arguments);
    // These are set inside a git hook, and name another repository.
    command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
    printed_by(command.current_dir(folder)).filter(|printed| !printed.is_empty())
}

pub(super) fn build(path: &Path) -> Option<String> {
    Some(format!("git:{}", revision(path)?))
}

/// The commit, then `.dirty` if code has changed since, and a hash of whatever the commit does not
/// cover. `path` is the file that runs, or a project's folder.
pub(super) fn revision(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let root = path.ancestors().position(|folder| folder.join(".git").exists())?;
    let is_tracked = |file: &Path| {
        file.parent().zip(file.file_name()).is_some_and(|(folder, name)| {
            git(folder, &["ls-files", "--", &name.to_string_lossy()]).is_some()
        })
    };
    // Build output is ignored, and still belongs to the project above it. A stray file does not.
    let manifests =
        path.ancestors().take(root + 1).flat_map(|it| MANIFESTS.map(|name| it.join(name)));
    let manifest = manifests.filter(|it| it.is_file()).find(|it| is_tracked(it));
    let is_built = path.is_file() && !is_tracked(&path);
    let folder =
        manifest.as_deref().or(Some(&*path).filter(|_| !is_built && path.is_file()))?.parent()?;
    let commit = git(folder, &["rev-list", "-1", "HEAD", "--", "."])?;

    let code = SOURCE_ENDINGS.iter().chain(&COMPILED_ENDINGS).map(|ending| format!("*.{ending}"));
    let code: Vec<_> = code
        .chain(path.to_str().filter(|_| path.is_file() && !is_built).map(String::from))
        .collect();
    let mut arguments = vec!["diff", "--name-only", "--relative", "-z", "HEAD", "--"];
    arguments.extend(code.iter().map(String::as_str));
    let edited = git(folder, &arguments).unwrap_or_default();
    let files = edited.split_terminator('\0').map(|name| folder.join(name));
    let mut hash = flate2::Crc::new();
    hash.update(edited.as_bytes());
    for file in files.chain(is_built.then(|| path.clone())) {
        hash.update(short_hash(&file).unwrap_or_default().as_bytes());
    }
    let commit = commit.get(..COMMIT_DIGITS)?;
    Some(match (edited.is_empty(), is_built) {
        (true, false) => commit.to_owned(),
        (true, true) => format!("{commit}.{:08x}", hash.sum()),
        (false, _) => format!("{commit}.dirty.{:08x}", hash.sum()),
    })
}

pub(super) fn fingerprint(path: &Path) -> Option<String> {
    build(path).or_else(|| Some(format!("file:{}", short_hash(path)?)))
}

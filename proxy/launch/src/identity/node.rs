//! The npm package that a file belongs to.

use std::fs::File;
use std::path::Path;

use mcpblame_observe::Identity;
use serde::Deserialize;

use super::checkout::fingerprint;
use super::files::short_hash;
use super::{checkout, dependencies};
use crate::command;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
}

/// The nearest with a name and a version. A `dist` folder may have a manifest with neither.
pub fn package_around(path: &Path) -> Option<Package> {
    let mut folders = path.ancestors().take_while(|it| !it.ends_with("node_modules"));
    folders.find_map(|folder| {
        let manifest = File::open(folder.join("package.json")).ok()?;
        serde_json::from_str(&mcpblame_store::files::read_text(manifest, MAX_MANIFEST_BYTES).ok()?)
            .ok()
    })
}

fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| part == "node_modules")
}

/// `NAME@VERSION`, for a file that a package manager put there.
pub(super) fn installed(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok().filter(|it| is_installed(it))?;
    let Package { name, version } = package_around(&path)?;
    (!command::is_launcher(&name) && !command::is_bridge(&name))
        .then(|| format!("{name}@{version}"))
}

/// In a checkout the code changes while the version stays, so the commit or the entry file's hash is added.
fn script_build(script: &Path) -> Option<String> {
    match package_around(script) {
        _ if is_installed(script) => installed(script),
        Some(Package { name, version }) => {
            let code = checkout::revision(script).or_else(|| short_hash(script))?;
            Some(format!("{name}@{version}+{code}"))
        }
        None => fingerprint(script),
    }
}

pub(super) fn of_script(script: &Path) -> Option<Identity> {
    Some(Identity {
        build: Some(script_build(script)?),
        dependencies: dependencies::of_node_script(script),
        runtime: None,
    })
}

/// `folder` is that of an installed package, which is taken to have run its first program.
pub(super) fn identity_of_package(folder: &Path) -> Option<Identity> {
    of_script(&folder.join(dependencies::first_program(folder)?).canonicalize().ok()?)
}

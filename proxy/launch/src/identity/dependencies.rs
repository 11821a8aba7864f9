//! The packages that are installed beside a server. A list that is not whole is not given at all.
//!
//! One that did not come from a registry has a `+` in its version, so that `pin` cannot take it for
//! the registry's package of that name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mcpblame_observe::Dependencies;
use mcpblame_record::registry::Registry;
use mcpblame_record::{Ecosystem, Text, text};
use serde::Deserialize;
use serde_json::Value;

use crate::command::{Source, Spec};

/// The largest servers have under a thousand.
const MAX_PACKAGES: usize = 5000;
const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const DIRECT: &str = "+direct";

type Wanted = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    name: String,
    version: String,
    bin: Value,
    dependencies: Wanted,
    optional_dependencies: Wanted,
    peer_dependencies: Wanted,
}

fn manifest(folder: &Path) -> Option<Manifest> {
    let file = File::open(folder.join("package.json")).ok()?;
    serde_json::from_str(&mcpblame_store::files::read_text(file, MAX_MANIFEST_BYTES).ok()?).ok()
}

/// Its path within the package.
pub(super) fn first_program(folder: &Path) -> Option<String> {
    match manifest(folder)?.bin {
        Value::Object(programs) => programs.values().next()?.as_str().map(String::from),
        path => path.as_str().map(String::from),
    }
}

/// What Node would load for a script's package, and for those in turn. A shared folder holds more.
pub(super) fn of_node_script(script: &Path) -> Option<Dependencies> {
    let folders = script.ancestors().take_while(|it| !it.ends_with("node_modules"));
    let (root, own) =
        folders.filter_map(|it| Some((it, manifest(it)?))).find(|it| !it.1.name.is_empty())?;
    let is_script = |path: &Value| {
        root.join(path.as_str().unwrap_or("")).canonicalize().is_ok_and(|it| it == script)
    };
    let program = match &own.bin {
        Value::Object(programs) => {
            programs.iter().find(|it| is_script(it.1)).map(|it| it.0.as_str())
        }
        path => own.name.rsplit('/').next().filter(|_| is_script(path)),
    };
    let program = program.map(text::name);

    let (mut packages, mut seen) = (BTreeSet::new(), BTreeSet::from([root.to_owned()]));
    let mut to_read = vec![(root.to_owned(), own)];
    while let Some((folder, own)) = to_read.pop() {
        for (name, range) in
            [own.dependencies, own.optional_dependencies, own.peer_dependencies].iter().flatten()
        {
            let mut places = folder.ancestors().map(|it| it.join("node_modules").join(name));
            let Some(place) = places.find_map(|it| it.canonicalize().ok()) else { continue };
            if seen.insert(place.clone()) {
                let found = manifest(&place).filter(|_| seen.len() <= MAX_PACKAGES)?;
                let spec = format!("{name}@{}", range.as_str().unwrap_or_default());
                let mark = match Spec::new(Some(Registry::Npm), &spec).source {
                    Source::Registry { .. } => "",
                    _ if spec.contains("@npm:") => "",
                    _ => DIRECT,
                };
                packages.insert(text::name(&format!("{}@{}{mark}", found.name, found.version)));
                to_read.push((place, found));
            }
        }
    }
    listed(Ecosystem::Npm, program, packages)
}

/// `libraries` are `site-packages` folders, in the order in which Python searches them.
pub(super) fn of_python(libraries: &[PathBuf], program: Option<&str>) -> Option<Dependencies> {
    let mut versions = BTreeMap::new();
    for library in libraries {
        for entry in fs::read_dir(library).ok()? {
            let file = entry.ok()?.file_name();
            let stem = file.to_str().and_then(|it| it.strip_suffix(".dist-info"));
            if let Some((name, version)) = stem.and_then(|it| it.rsplit_once('-')) {
                let origin = origin(&library.join(&file));
                let mark = match commit(&origin) {
                    Some(commit) => &format!("+{commit}"),
                    None if origin.is_null() => "",
                    None => DIRECT,
                };
                versions
                    .entry(Registry::Pypi.normalized(name))
                    .or_insert(format!("{version}{mark}"));
            }
        }
    }
    let packages = versions.iter().map(|(name, version)| text::name(&format!("{name}@{version}")));
    listed(Ecosystem::Pypi, program.map(text::name), packages.collect())
}

fn listed(
    ecosystem: Ecosystem,
    program: Option<Text>,
    packages: BTreeSet<Text>,
) -> Option<Dependencies> {
    let is_whole = (1..=MAX_PACKAGES).contains(&packages.len());
    is_whole.then(|| Dependencies { ecosystem, program, packages: packages.into_iter().collect() })
}

/// What its installer recorded of where it came from. Null for a registry.
pub(super) fn origin(distribution: &Path) -> Value {
    let origin = fs::read(distribution.join("direct_url.json")).unwrap_or_default();
    serde_json::from_slice(&origin).unwrap_or_default()
}

pub(super) fn commit(origin: &Value) -> Option<&str> {
    origin["vcs_info"]["commit_id"].as_str()?.get(..12)
}

//! The Python distribution that a script or a module belongs to, by what its installer recorded.

use std::fs;
use std::path::{Path, PathBuf};

use mcpblame_observe::{Dependencies, Identity};
use mcpblame_record::registry::{Registry, split_release};

use super::ask::ask;
use super::checkout::fingerprint;
use super::dependencies::{commit, origin};
use super::process::Process;
use super::{checkout, dependencies};
use crate::command;

/// It imports nothing, so none of the server's code runs twice.
const PRINT_PATH: &str = "import sys; print('\\n'.join(sys.path))";

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Where the process looks for modules. Flags such as -I and -s change that.
fn search_path(process: &Process) -> Option<Vec<PathBuf>> {
    let words = process.words();
    let flags = words[1..].iter().take_while(|it| it.starts_with('-') && **it != "-m");
    let flags: Vec<_> = flags
        .copied()
        .filter(|word| word[1..].chars().all(|flag| "EIPSsu".contains(flag)))
        .collect();
    let places = ask(process, &[&flags[..], &["-c", PRINT_PATH]].concat())?;
    Some(places.lines().map(|place| process.folder.join(place)).collect())
}

fn installed_in(places: &[PathBuf]) -> Option<Dependencies> {
    let is_library = |it: &&PathBuf| {
        (it.ends_with("site-packages") || it.ends_with("dist-packages")) && it.exists()
    };
    dependencies::of_python(&Vec::from_iter(places.iter().filter(is_library).cloned()), None)
}

/// An editable install may have no build, and still has its dependencies.
fn found(build: Option<String>, dependencies: Option<Dependencies>) -> Option<Identity> {
    (build.is_some() || dependencies.is_some()).then_some(Identity {
        build,
        dependencies,
        runtime: None,
    })
}

pub(super) fn of_module(module: &str, process: &Process) -> Option<Identity> {
    let places = search_path(process)?;
    let stem = module.replace('.', "/");
    let files = [format!("{stem}/__main__.py"), format!("{stem}.py")];
    let mut candidates =
        places.iter().flat_map(|place| files.iter().map(move |file| (place, file)));
    let (place, file) = candidates.find(|(place, file)| place.join(file).is_file())?;
    let build =
        owner(place, file).map_or_else(|| fingerprint(&place.join(file)), |it| build_of(&it));
    found(build, installed_in(&places))
}

/// A console script lies in the `bin` beside its environment's `lib`. `uv run --with` copies it into
/// an empty environment, which has the real one in its search path.
pub(super) fn of_script(script: &Path, process: &Process) -> Option<Identity> {
    let (folder, name) = (script.parent()?, script.file_name()?.to_str()?);
    let libraries = entries(&folder.with_file_name("lib")).map(|it| it.join("site-packages"));
    let is_environment = folder.with_file_name("pyvenv.cfg").exists();
    let further = std::iter::once_with(|| is_environment.then(|| search_path(process))?);
    let libraries = libraries.chain(further.flatten().flatten());
    let mut libraries = libraries.filter(|_| folder.ends_with("bin"));
    let in_library = script.ancestors().find(|it| it.ends_with("site-packages"));
    let distribution = match in_library {
        Some(library) => owner(library, script.strip_prefix(library).ok()?.to_str()?),
        None => libraries.find_map(|library| owner(&library, &format!("../../../bin/{name}"))),
    };
    let Some(distribution) = distribution else {
        return found(fingerprint(script), search_path(process).and_then(|it| installed_in(&it)));
    };
    let program = in_library.is_none().then_some(name);
    found(
        build_of(&distribution),
        dependencies::of_python(&[distribution.parent()?.to_owned()], program),
    )
}

pub(super) fn identity_of_package(library: &Path, package: &str) -> Option<Identity> {
    let is_it = |build: &String| {
        split_release(build).is_some_and(|it| it.0 == Registry::Pypi.normalized(package))
    };
    let distributions =
        entries(library).filter(|path| path.extension().is_some_and(|it| it == "dist-info"));
    let build = distributions.filter_map(|it| build_of(&it)).find(is_it)?;
    // It lies in `lib/python3.12/site-packages`.
    let version =
        library.parent().and_then(|path| path.file_name()?.to_str()?.strip_prefix("python"));
    let runtime = version.map(|version| format!("python {version}"));
    Some(Identity {
        runtime,
        ..found(Some(build), dependencies::of_python(&[library.to_owned()], None))?
    })
}

/// The `.dist-info` folder whose `RECORD` lists the file.
fn owner(library: &Path, file: &str) -> Option<PathBuf> {
    let mut all: Vec<_> = entries(library)
        .filter(|path| path.extension().is_some_and(|it| it == "dist-info"))
        .collect();
    // Most are named after what they hold, which saves reading hundreds of records.
    let hint = file.trim_start_matches("../../../bin/").split(['/', '.']).next()?.replace('-', "_");
    all.sort_by_key(|path| {
        !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&hint))
    });
    all.into_iter().find(|distribution| {
        let record = fs::read_to_string(distribution.join("RECORD")).unwrap_or_default();
        record.lines().any(|line| line.strip_prefix(file).is_some_and(|rest| rest.starts_with(',')))
    })
}

/// `None` for a launcher. An editable install's version says nothing of its code, so it has its commit.
fn build_of(distribution: &Path) -> Option<String> {
    let (name, version) = distribution.file_stem()?.to_str()?.rsplit_once('-')?;
    let (name, origin) = (Registry::Pypi.normalized(name), origin(distribution));
    let is_other = name == "mcp" || command::is_launcher(&name) || command::is_bridge(&name);
    let commit = commit(&origin).map(|it| format!("+{it}")).unwrap_or_default();
    if origin["dir_info"]["editable"] == true {
        let project = url::Url::parse(origin["url"].as_str()?).ok()?.to_file_path().ok()?;
        return Some(format!("{name}@{version}+{}", checkout::revision(&project)?));
    }
    (!is_other).then(|| format!("{name}@{version}{commit}"))
}

//! MCP clients' settings: where they are, which servers they hold, and changing them in place.

pub(crate) mod allowlist;
pub(crate) mod edit;
pub(crate) mod entry;
mod file;
mod locations;
mod plugins;
pub(crate) mod syntax;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use mcpblame_store::Problem;

pub use entry::{Entry, shown_alone};
pub use file::SettingsFile;
pub(crate) use locations::Machine;
use locations::SettingsLocation;

/// The files that can be read, and what is wrong with the others.
#[derive(Default)]
pub struct Settings {
    pub files: Vec<SettingsFile>,
    pub problems: Vec<Problem>,
    /// The folders of this project, and of all that are known.
    here: Vec<PathBuf>,
    pub(crate) projects: BTreeSet<PathBuf>,
    seen: BTreeSet<(PathBuf, Option<String>)>,
}

impl Settings {
    /// With no `paths`, those of every client that we know, in every project that one of them lists.
    /// `remembered` are files that were changed before, wherever they are.
    pub fn read(paths: &[PathBuf], remembered: &[PathBuf]) -> anyhow::Result<Self> {
        let machine = Machine::this();
        let (known, here) = (machine.places(), machine.project_folders());
        let mut all = Self { projects: here.iter().cloned().collect(), here, ..Self::default() };
        paths.iter().for_each(|path| all.add(SettingsLocation::named(path, &known)));
        if paths.is_empty() {
            known.iter().filter(|it| it.path.is_file()).for_each(|it| all.add(it.clone()));
            let listed = all.files.iter().flat_map(|file| file.projects.clone());
            let of_hooks: Vec<_> = machine.hook_files().iter().map(|it| it.real_path()).collect();
            let remembered = remembered.iter().map(|path| SettingsLocation::named(path, &known));
            let remembered = remembered.filter(|it| !of_hooks.contains(&it.real_path()));
            let projects = remembered.clone().filter_map(|place| place.project);
            all.projects.extend(machine.other_projects(listed.chain(projects).collect()));
            let of_projects = all.projects.iter().flat_map(|it| SettingsLocation::all_in(it));
            let others: Vec<_> = of_projects.chain(remembered).collect();
            others.into_iter().filter(|it| it.path.is_file()).for_each(|it| all.add(it));
        }
        ensure!(
            !all.seen.is_empty(),
            "found no client's settings. Name the file, as in `mcpblame wrap mcp.json`"
        );
        Ok(all)
    }

    fn add(&mut self, place: SettingsLocation) {
        if self.seen.insert((place.real_path(), place.plugin_name.clone())) {
            match SettingsFile::read(place) {
                Ok(file) => self.files.push(file),
                Err(problem) => self.problems.push(problem),
            }
        }
    }

    /// Also reads where the clients on this machine take a start-up hook, though the file may not exist.
    pub fn add_hook_files(&mut self) {
        for place in Machine::this().hook_files() {
            let path = place.real_path();
            match self.files.iter_mut().find(|file| file.place.real_path() == path) {
                Some(file) => file.place.takes_hook = true,
                None => self.add(place),
            }
        }
    }

    pub fn takes_a_hook(&self) -> bool {
        self.files.iter().any(|file| file.place.takes_hook)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&SettingsFile, &Entry)> + Clone {
        self.files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)))
    }

    /// Whether a client that is started in this folder has the entry.
    pub fn is_here(&self, file: &SettingsFile, entry: &Entry) -> bool {
        file.place.is_plugin || self.is_this_project(file.project_of(entry))
    }

    /// `None` stands for every project.
    pub fn is_this_project(&self, project: Option<&PathBuf>) -> bool {
        project.is_none_or(|path| {
            self.here.contains(&path.canonicalize().unwrap_or_else(|_| path.clone()))
        })
    }
}

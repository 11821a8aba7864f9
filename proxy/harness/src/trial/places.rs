//! The user's files and folders of which each run gets a copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcpblame_launch::command::Launch;
use mcpblame_store::{entries, files};
use walkdir::WalkDir;

use super::paths::{absolute_in, relative_in, rewrite_program, rewrite_texts};
use super::workload::Call;
use crate::Program;

/// For what only calls and settings files name. A call may well list the whole home folder.
const MAX_FURTHER_BYTES: u64 = 128 << 20;
/// What it costs to copy even an empty file.
const LEAST_BYTES: u64 = 4096;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const SETTINGS: [&str; 9] = ["cfg", "conf", "env", "git", "ini", "json", "toml", "yaml", "yml"];

#[derive(Default)]
pub struct Places {
    /// Where the server works.
    pub(super) folder: PathBuf,
    /// None of these lies in another.
    pub copied: BTreeSet<PathBuf>,
    /// Those that are too large. Each run finds them empty, or not at all.
    pub left_out: BTreeSet<PathBuf>,
    pub(super) empty_folders: BTreeSet<PathBuf>,
    /// Copied files that can lead a server back to the user's own data, with their texts.
    pub(super) settings: Vec<(PathBuf, String)>,
    /// Counting stops once it is past the limit.
    pub bytes: u64,
    /// A container's paths are not this machine's.
    pub(super) is_of_an_image: bool,
}

/// It stops once it is past `limit`.
fn size_of(path: &Path, limit: u64) -> u64 {
    let mut bytes = 0;
    for entry in WalkDir::new(path).into_iter().flatten() {
        bytes += entry.metadata().map_or(0, |it| it.len()).max(LEAST_BYTES);
        if bytes > limit {
            break;
        }
    }
    bytes
}

impl Places {
    /// All that the `programs` name is copied, however large. `limit` only ends the counting.
    pub fn new<'c>(
        programs: [&Program; 2],
        folder: PathBuf,
        calls: impl Iterator<Item = &'c Call>,
        limit: u64,
    ) -> Self {
        let is_of_an_image = Launch::parse(&programs[0].words()).is_some_and(|it| it.is_image());
        let mut places = Self { folder: folder.clone(), is_of_an_image, ..Self::default() };
        let (mut named, mut further) = (BTreeSet::new(), BTreeSet::new());
        for program in programs {
            rewrite_program(program, &folder, &mut |text| places.note(text, &mut named));
        }
        let files = named
            .iter()
            .flat_map(|path| if path.is_dir() { entries(path) } else { vec![path.clone()] });
        for file in files.filter(|it| is_of_settings(it) && !is_of_an_image) {
            let text = files::read(&file, MAX_SETTINGS_BYTES).unwrap_or_default();
            if absolute_in(&text).next().is_some() {
                places.note(&text, &mut further);
                places.settings.push((file, text));
            }
        }
        for call in calls.filter(|_| !is_of_an_image) {
            rewrite_texts(&mut call.arguments.clone(), &mut |text| places.note(text, &mut further));
        }
        // npm looks for a project's registry in the working folder.
        further.extend(Some(folder.join(".npmrc")).filter(|it| it.exists()));

        named.into_iter().for_each(|path| _ = places.add(path, limit, true));
        let limit = (places.bytes + MAX_FURTHER_BYTES).min(limit);
        for path in further {
            if !places.add(path.clone(), limit, false) {
                places.empty_folders.extend(path.is_dir().then(|| path.clone()));
                places.left_out.insert(path);
            }
        }
        places
    }

    /// It returns the text as it is.
    fn note(&mut self, text: &str, named: &mut BTreeSet<PathBuf>) -> String {
        for found in absolute_in(text) {
            if found.exists {
                named.insert(found.path)
            } else {
                self.empty_folders.insert(found.path)
            };
        }
        named.extend(relative_in(text, &self.folder));
        text.into()
    }

    fn add(&mut self, path: PathBuf, limit: u64, is_needed: bool) -> bool {
        if self.copied.iter().any(|known| path.starts_with(known)) {
            return true;
        }
        let bytes = self.bytes + size_of(&path, limit.saturating_sub(self.bytes));
        if bytes > limit && !is_needed {
            return false;
        }
        // SQLite keeps its latest changes beside the database.
        let journal = PathBuf::from(format!("{}-wal", path.display()));
        self.copied.retain(|known| !known.starts_with(&path));
        self.copied.extend(journal.is_file().then_some(journal).into_iter().chain([path]));
        self.bytes = bytes;
        true
    }
}

/// `.git` is a file in a worktree, and names the repository.
fn is_of_settings(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.is_file() && name.rsplit_once('.').is_some_and(|(_, ending)| SETTINGS.contains(&ending))
}

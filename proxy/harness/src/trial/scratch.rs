//! A folder that mirrors this machine for one run: `/home/ana/notes` is at `SCRATCH/fs/home/ana/notes`.
//!
//! The home folder and the working folder are mirrored too, so `~` and relative paths lead to the copies.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use mcpblame_launch::install::is_for_launcher;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::paths::{absolute_in, rewrite_program};
use super::places::Places;
use crate::Program;

/// Each with its place under the home folder, for when the user has not set it.
#[rustfmt::skip]
const HOMES: [(&str, &str); 8] = [
    ("HOME", ""), ("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"), ("XDG_CACHE_HOME", ".cache"), ("USERPROFILE", ""),
    ("APPDATA", "AppData/Roaming"), ("LOCALAPPDATA", "AppData/Local"),
];

pub(super) struct Scratch<'a> {
    places: &'a Places,
    pub(super) root: PathBuf,
    /// What stands before each mirrored path.
    prefix: String,
    _deleted_with_it: TempDir,
}

impl<'a> Scratch<'a> {
    pub(super) fn new(places: &'a Places) -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            builder.prefix("mcpblame-try-").tempdir().context("cannot make a scratch folder")?;
        // Servers resolve links, and then answer with the real path.
        let root = if cfg!(unix) { folder.path().canonicalize()? } else { folder.path().into() };
        let prefix = root.join("fs").display().to_string();
        let scratch = Self { places, root, prefix, _deleted_with_it: folder };
        for path in &places.copied {
            scratch.copy(path).with_context(|| format!("cannot copy {}", path.display()))?;
        }
        for (path, text) in &places.settings {
            let _ = fs::remove_file(scratch.mirror(path));
            fs::write(scratch.mirror(path), scratch.redirect(text))?;
        }
        let home = std::env::home_dir();
        let folders = places.empty_folders.iter().chain(&home).chain([&places.folder]);
        // One may lie behind a link whose target was not copied.
        folders.for_each(|it| _ = fs::create_dir_all(scratch.mirror(it)));
        fs::create_dir(scratch.root.join("tmp"))?;
        Ok(scratch)
    }

    fn mirror(&self, path: &Path) -> PathBuf {
        let step = |part: Component<'_>| {
            part.as_os_str().to_string_lossy().replace([':', '?', '\\', '/'], "")
        };
        let mut mirrored = PathBuf::from(&self.prefix);
        for part in path.components() {
            match part {
                Component::Normal(name) => mirrored.push(name),
                Component::ParentDir if mirrored != Path::new(&self.prefix) => _ = mirrored.pop(),
                Component::Prefix(_) => mirrored.push(step(part)),
                _ => {}
            }
        }
        mirrored
    }

    fn redirect(&self, text: &str) -> String {
        let mut redirected = text.to_owned();
        for at in Vec::from_iter(absolute_in(text).map(|it| it.at)).into_iter().rev() {
            match cfg!(windows) {
                true => redirected.replace_range(
                    at..at + 2,
                    &format!("{}/{}", self.prefix.replace('\\', "/"), &text[at..=at]),
                ),
                false => redirected.insert_str(at, &self.prefix),
            }
        }
        redirected
    }

    /// For a text in a call.
    pub(super) fn inward(&self, text: &str) -> String {
        if self.places.is_of_an_image { text.into() } else { self.redirect(text) }
    }

    /// For a text in a reply, so that it reads as if the user's own files had been used.
    pub(super) fn outward(&self, text: &str) -> String {
        text.replace(&self.prefix, "").replace(&*self.root.to_string_lossy(), "<scratch>")
    }

    /// `launcher` has the variables by which a launcher still finds what is its own.
    pub(super) fn program(&self, program: &Program, launcher: &[(String, String)]) -> Program {
        let mut own =
            rewrite_program(program, &self.places.folder, &mut |text| self.redirect(text));
        own.folder = Some(self.mirror(&self.places.folder));
        if !self.places.is_of_an_image {
            own.variables.splice(..0, self.variables().into_iter().chain(launcher.iter().cloned()));
        }
        own
    }

    fn variables(&self) -> Vec<(String, String)> {
        let home = std::env::home_dir().unwrap_or_default();
        let text =
            |path: PathBuf| path.display().to_string().trim_end_matches(['/', '\\']).to_owned();
        let homes = &HOMES[..if cfg!(windows) { HOMES.len() } else { 5 }];
        let homes = homes.iter().map(|(name, below)| (*name, self.mirror(&home.join(below))));
        let temporary = ["TMPDIR", "TEMP", "TMP"].map(|name| (name, self.root.join("tmp")));
        let own = homes.chain(temporary).chain([("PWD", self.mirror(&self.places.folder))]);
        // A variable that the server inherits may name the user's data as well as one in its entry.
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
            let is_data = Path::new(&value).starts_with(&home) && !is_for_launcher(&name);
            is_data.then(|| (name, self.redirect(&value)))
        });
        inherited.chain(own.map(|(name, path)| (name.into(), text(path)))).collect()
    }

    fn copy(&self, top: &Path) -> io::Result<()> {
        fs::create_dir_all(self.mirror(top).parent().unwrap_or(&self.root))?;
        let real_top = top.canonicalize()?;
        let all = WalkDir::new(top).into_iter().filter_entry(|it| it.path() != self.root);
        for entry in all.flatten() {
            match self.copy_one(&entry, &real_top) {
                // The server could not have read it either, or it has just gone.
                Err(error)
                    if [ErrorKind::PermissionDenied, ErrorKind::NotFound]
                        .contains(&error.kind()) => {}
                copied => copied?,
            }
        }
        Ok(())
    }

    fn copy_one(&self, entry: &DirEntry, real_top: &Path) -> io::Result<()> {
        let (from, to) = (entry.path(), self.mirror(entry.path()));
        if entry.path_is_symlink() && entry.depth() > 0 {
            let (target, real) = (fs::read_link(from)?, from.canonicalize()?);
            let is_inside = real.starts_with(real_top);
            if is_inside || real.is_dir() {
                return link(
                    &if is_inside && target.is_relative() { target } else { self.mirror(&real) },
                    &to,
                );
            }
        }
        if from.is_dir() {
            fs::create_dir_all(to)?;
        } else if from.is_file() {
            fs::copy(from, &to)?;
            let modified = from.metadata()?.modified()?;
            File::options().write(true).open(to)?.set_modified(modified)?;
        }
        Ok(())
    }
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// Windows lets few users make one.
#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}

//! The folder for what `wrap` keeps. It is beside the log folder and not in it, because backups
//! hold secrets, and people share their logs.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use mcpblame_store::{Folder, derived_name, entries, random_hex};

use super::ledger::Ledger;
use crate::clients::{Settings, SettingsFile};

/// The file as it was before any of it was wrapped. It exists for as long as some of it is.
const ORIGINAL: &str = "original";
/// The file as it was before the last change.
const PREVIOUS: &str = "previous";
const LEDGER: &str = "ledger";
pub(super) const UNDO: &str = "undo";

pub struct WrapFolder {
    own: Folder,
    /// For the copy of mcpblame.
    programs: Folder,
}

impl WrapFolder {
    /// The copy goes beside `plain`. Some clients split a command at its spaces, and macOS has one in
    /// the way to the logs.
    pub fn beside(logs: &Path, plain: &Path) -> Self {
        let [own, programs] = [logs, plain].map(|path| Folder {
            path: path.with_file_name("mcpblame-wrap"),
            file_mode: Folder::OWNER_ONLY,
        });
        Self { own, programs }
    }

    pub fn routes(&self) -> PathBuf {
        self.own.path.join("remote.toml")
    }

    pub(super) fn trials(&self) -> PathBuf {
        self.own.path.join("trials.json")
    }

    /// For the releases that `try` installs.
    pub fn installs(&self) -> PathBuf {
        self.own.path.join("installs")
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file =
            tempfile::NamedTempFile::new_in(self.own.make(path.parent().unwrap_or(path))?)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|it| it.error)
    }

    pub(super) fn backup(&self, file: &SettingsFile, kind: &str) -> PathBuf {
        let path = file.place.real_path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let place = &derived_name(&path.to_string_lossy())[..8];
        self.own
            .path
            .join("backups")
            .join(format!("{}.{place}.{kind}", name.trim_start_matches('.')))
    }

    pub fn back_up(&self, file: &SettingsFile, is_wrapping: bool) -> io::Result<PathBuf> {
        let is_first = is_wrapping && !self.backup(file, ORIGINAL).exists();
        let path = self.backup(file, if is_first { ORIGINAL } else { PREVIOUS });
        self.write(&path, &file.bytes).map(|()| path)
    }

    fn all(&self, kind: &str) -> Vec<PathBuf> {
        let mut all = entries(&self.own.path.join("backups"));
        all.retain(|path| path.extension().is_some_and(|it| it == kind));
        all
    }

    pub(super) fn ledger(&self, file: &SettingsFile) -> Ledger {
        Ledger::read(&self.backup(file, LEDGER)).unwrap_or_else(|| Ledger::new(&file.place.path))
    }

    pub(super) fn keep_ledger(&self, file: &SettingsFile, ledger: &Ledger) -> io::Result<()> {
        self.write(&self.backup(file, LEDGER), &serde_json::to_vec_pretty(ledger)?)
    }

    fn ledgers(&self) -> impl Iterator<Item = (PathBuf, Ledger)> {
        self.all(LEDGER).into_iter().filter_map(|path| Ledger::read(&path).map(|it| (path, it)))
    }

    /// The settings files that have something of ours, or had at the last change.
    pub fn changed_files(&self) -> Vec<PathBuf> {
        self.ledgers().map(|(_, ledger)| ledger.file).collect()
    }

    /// The servers that were once in a file that has now been read, or that is gone.
    pub fn former_servers(&self, settings: &Settings) -> BTreeSet<String> {
        let of_lost = self.ledgers().filter(|(_, it)| !it.file.exists());
        let mut names: BTreeSet<_> = of_lost.flat_map(|(_, it)| it.servers).collect();
        for file in &settings.files {
            let original = fs::read(self.backup(file, ORIGINAL)).ok();
            let original =
                original.and_then(|bytes| file.with_text(UTF_8.decode(&bytes).0.into_owned()));
            names.extend(original.into_iter().flat_map(|it| it.entries).map(|it| it.key));
            names.extend(self.ledger(file).servers);
        }
        names
    }

    /// Call it once nothing in `file` is wrapped. The last backup stays if it holds later edits.
    pub fn forget(&self, file: &SettingsFile) {
        if !self.backup(file, UNDO).exists() {
            let _ = fs::remove_file(self.backup(file, LEDGER));
        }
        let is_same = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| bytes == file.bytes);
        // A file that was moved while it was wrapped has its original under its old name.
        let own = Some(self.backup(file, ORIGINAL)).filter(|it| it.exists());
        let Some(original) = own.or_else(|| self.all(ORIGINAL).into_iter().find(is_same)) else {
            return;
        };
        if is_same(&original) {
            let _ = fs::remove_file(self.backup(file, PREVIOUS));
        }
        let _ = fs::remove_file(original);
    }

    /// Call it if no known file is wrapped. The routes stay: an entry that someone has copied
    /// elsewhere has no other record of its URL.
    pub fn tidy(&self) {
        if self.all(ORIGINAL).is_empty() {
            let _ = fs::remove_file(self.copy());
            for folder in [&self.programs, &self.own] {
                let _ = ["bin", "backups", ""].map(|it| fs::remove_dir(folder.path.join(it)));
            }
        }
    }

    /// Deletes all that is kept of these files, and of those that are gone. If no other file is still
    /// wrapped, the whole folder goes.
    pub(super) fn erase<'f>(&self, files: impl Iterator<Item = &'f SettingsFile>) {
        let of_lost = self.ledgers().filter(|(_, it)| !it.file.exists()).map(|(path, _)| path);
        for ledger in Vec::from_iter(files.map(|file| self.backup(file, LEDGER)).chain(of_lost)) {
            let _ = [ORIGINAL, PREVIOUS, UNDO, LEDGER]
                .map(|it| fs::remove_file(ledger.with_extension(it)));
        }
        if self.all(ORIGINAL).is_empty() && self.all(UNDO).is_empty() {
            let _ = [&self.own, &self.programs].map(|it| fs::remove_dir_all(&it.path));
        }
    }

    /// Where it is, unless nothing is kept.
    pub fn existing(&self) -> Option<&Path> {
        [&self.own, &self.programs].into_iter().map(|it| &*it.path).find(|it| it.exists())
    }

    /// Whether there is a copy, and it is of another mcpblame than this one.
    pub fn has_other_copy(&self) -> bool {
        let (Ok(own), copy) = (std::env::current_exe(), self.copy()) else { return false };
        let sum = |path: &Path| {
            let mut summed = flate2::CrcWriter::new(io::sink());
            io::copy(&mut fs::File::open(path).ok()?, &mut summed).ok()?;
            Some(summed.crc().sum())
        };
        let length = |path: &Path| path.metadata().map(|it| it.len()).ok();
        copy.is_file() && (length(&own) != length(&copy) || sum(&own) != sum(&copy))
    }

    pub fn copy(&self) -> PathBuf {
        self.programs.path.join("bin").join(program_name())
    }

    /// Where the first release put it.
    pub fn earlier_copy(&self) -> PathBuf {
        self.own.path.join("bin").join(program_name())
    }

    /// The path for clients to launch us by. One in `PATH` is best, because a package manager keeps
    /// it through upgrades. From a cache or a build folder, it is that of a copy.
    pub fn stable_path(&self) -> io::Result<PathBuf> {
        let real = std::env::current_exe()?.canonicalize()?;
        let name = self.copy().file_name().unwrap_or_default().to_owned();
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let in_path = std::env::split_paths(&search_path).map(|it| it.join(&name));
        let mut paths = in_path.chain([std::env::current_exe()?]).filter(|candidate| {
            candidate.is_absolute()
                && candidate.file_name() == Some(&name)
                && candidate.canonicalize().is_ok_and(|it| it == real)
        });
        Ok(paths.find(|it| !is_temporary(it)).unwrap_or_else(|| self.copy()))
    }

    /// Also brings an older copy up to date.
    pub fn make_copy(&self) -> io::Result<()> {
        let is_it = std::env::current_exe()?.canonicalize().ok() == self.copy().canonicalize().ok();
        if is_it { Ok(()) } else { copy_into(&self.programs.make("bin")?).map(drop) }
    }
}

fn program_name() -> String {
    format!("mcpblame{}", std::env::consts::EXE_SUFFIX)
}

/// uv, pipx and Cargo all mark their caches with this tag. npm's folders go with the next install,
/// or with the next version of Node.
fn is_temporary(path: &Path) -> bool {
    let is_cache = |folder: &Path| {
        [".cache", "Caches", "node_modules"].iter().any(|name| folder.ends_with(name))
            || folder.join("CACHEDIR.TAG").exists()
    };
    path.starts_with(std::env::temp_dir()) || path.ancestors().any(is_cache)
}

/// Copies this executable. By rename, because an earlier copy may be running.
pub fn copy_into(folder: &Path) -> io::Result<PathBuf> {
    let mut original = fs::File::open(std::env::current_exe()?)?;
    fs::create_dir_all(folder)?;
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut original, copy.as_file_mut())?;
    copy.as_file().set_permissions(original.metadata()?.permissions())?;
    let path = folder.join(program_name());
    // Windows replaces no program that is running, but lets it be moved aside.
    if cfg!(windows) && fs::remove_file(&path).is_err() {
        let is_aside = |it: &PathBuf| it.extension().is_some_and(|it| it == "old");
        entries(folder).into_iter().filter(is_aside).for_each(|it| _ = fs::remove_file(it));
        let _ = fs::rename(&path, folder.join(format!("mcpblame-{}.old", random_hex(4))));
    }
    copy.persist(&path)?;
    Ok(path)
}

//! Whole documents, such as settings, snapshots and baselines.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context;

use crate::{Folder, decode};

/// A whole document, such as a settings file or a snapshot, however an editor or a shell saved it.
pub fn read_text(stream: impl Read, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    decode::open(stream)?.0.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("it is over {} MiB", max_bytes >> 20)));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other(decode::NOT_UTF_8))?;
    // A power cut can leave zeros at the end, and old editors end a file with Ctrl-Z.
    Ok(text.trim_end_matches(['\u{1a}', '\0']).replace("\r\n", "\n").replace('\r', "\n"))
}

/// The same for a file. The error names it.
pub fn read(path: &Path, max_bytes: u64) -> anyhow::Result<String> {
    let text = File::open(path).and_then(|file| read_text(file, max_bytes));
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// Whole or not at all. The file and any new folders are their owner's alone.
pub fn write_private(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let replace = || -> io::Result<()> {
        let target = std::path::absolute(path)?;
        let folder = Folder::make_private(target.parent().unwrap_or(&target))?;
        let mut out = io::BufWriter::new(tempfile::NamedTempFile::new_in(folder.path)?);
        write(&mut out)?;
        let file = out.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file.persist(target).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Whole or not at all. A symbolic link stays one, and a file keeps its permissions.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let replace = || -> io::Result<()> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let existing = target.metadata().ok();
        if existing.as_ref().is_some_and(|it| !it.is_file()) {
            return fs::write(path, text);
        }
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder)?;
        // Not tempfile's own mode of 600: a baseline is an ordinary file in a repository.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        existing
            .into_iter()
            .try_for_each(|metadata| file.as_file().set_permissions(metadata.permissions()))?;
        file.as_file().sync_all()?;
        Ok(file.persist(target).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

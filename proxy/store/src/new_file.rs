//! A file that appears in a log folder whole, by rename, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::folder::{self, Folder, JOURNAL};
use crate::lock;

/// It stays in the journal until it is published.
pub(crate) struct NewFile {
    file: File,
    temporary: PathBuf,
    target: PathBuf,
}

impl NewFile {
    pub(crate) fn create(folder: &Folder, target: PathBuf) -> io::Result<Self> {
        let place = folder.make(JOURNAL)?;
        loop {
            let temporary = place.join(format!("{}.tmp", folder::random_hex(8)));
            // The lock keeps `sweep` away, unless that came first.
            if let Some(file) = lock::claim(&temporary, &folder.options())? {
                return Ok(Self { file, temporary, target });
            }
        }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// `modified` is its source's, so that retention knows the age of what it holds.
    pub(crate) fn publish(self, folder: &Folder, modified: SystemTime) -> io::Result<()> {
        self.file.set_modified(modified)?;
        self.file.sync_data()?;
        let place = folder.make(self.target.parent().unwrap_or(Path::new("")))?;
        fs::rename(&self.temporary, folder.path.join(&self.target))?;
        // The source is deleted next, and a power cut must not undo only the rename.
        let _ = File::open(place).and_then(|place| place.sync_all());
        Ok(())
    }

    /// For a file that replaces no source, and so need not outlast a power cut.
    pub(crate) fn publish_unsynced(self, folder: &Folder) -> io::Result<()> {
        fs::rename(&self.temporary, folder.path.join(&self.target))
    }

    /// Removes what killed processes left half made.
    pub(crate) fn sweep(folder: &Folder) {
        for path in folder::entries(&folder.path.join(JOURNAL)) {
            if folder::file_name(&path).ends_with(".tmp")
                && let Ok(Some(_held)) = lock::claim_existing(&path)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

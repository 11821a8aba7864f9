//! Keeps the readers' cache of summaries and spans from growing for ever.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::folder;

/// What nobody has used for this long is deleted.
const KEPT_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// Marks a file as used, at most once a day.
pub(crate) fn keep(path: &Path) {
    if is_older(path, KEPT_TIME / 7) {
        let file = File::options().write(true).open(path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
    }
}

/// `place` has a file or a folder for each set of logs. The user chooses where it is, so anything
/// with another kind of name is left alone.
pub(crate) fn sweep(place: &Path) {
    let is_ours = |path: &&PathBuf| folder::is_derived_name(folder::file_name(path));
    for entry in folder::entries(place).iter().filter(is_ours) {
        for path in folder::entries(entry).iter().chain([entry]) {
            if is_older(path, KEPT_TIME) {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
        }
    }
}

//! The partitions in which `compact` has nothing left to do, so that its cost follows what is new.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::folder::{self, Folder, SUMMARIES};
use crate::new_file::NewFile;
use crate::read::spans::stamp;

/// Among the summaries. It is a cache too, with a line for each partition.
const FILE: &str = "settled";

pub(super) struct Settled(BTreeSet<String>);

/// Changes whenever one of its files does.
fn fingerprint(partition: &Path) -> String {
    let stamps: Vec<_> = folder::entries(partition).iter().filter_map(|path| stamp(path)).collect();
    folder::derived_name(&stamps.join("\n"))
}

impl Settled {
    pub(super) fn load(folder: &Folder) -> Self {
        let text = std::fs::read_to_string(folder.path.join(SUMMARIES).join(FILE));
        Self(text.unwrap_or_default().lines().map(String::from).collect())
    }

    pub(super) fn has(&self, partition: &Path) -> bool {
        self.0.contains(&fingerprint(partition))
    }

    pub(super) fn all_but(folder: &Folder, unsettled: &BTreeSet<PathBuf>) -> Self {
        let partitions = folder.partitions().into_iter().map(|(_, partition)| partition);
        Self(partitions.filter(|it| !unsettled.contains(it)).map(|it| fingerprint(&it)).collect())
    }

    pub(super) fn save(self, folder: &Folder) -> io::Result<()> {
        let file = NewFile::create(folder, Path::new(SUMMARIES).join(FILE))?;
        file.file().write_all(Vec::from_iter(self.0).join("\n").as_bytes())?;
        file.publish(folder, SystemTime::now())
    }
}

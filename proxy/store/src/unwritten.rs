//! The count of what a writer could not write before it ended.
//!
//! A full disk still takes an empty file, so the count is in the name of one. Readers tell of it, and
//! the next writer with room turns it into an `mcp_gap`.

use std::io;
use std::path::{Path, PathBuf};

use mcpblame_record::{Record, Timestamp};

use crate::folder::{self, Folder};
use crate::gap::Lost;

const PREFIX: &str = "unwritten";

pub(crate) struct Unwritten {
    pub(crate) path: PathBuf,
    /// Its server and its side.
    pub(crate) origin: Record,
    pub(crate) lost: Lost,
}

impl Unwritten {
    pub(crate) fn note(folder: &Folder, origin: &Record, lost: Lost) -> io::Result<()> {
        let [side, server] =
            [&origin.side, &origin.server].map(|it| it.as_deref().unwrap_or_default());
        let (Lost { calls, others }, server, unique) =
            (lost, hex::encode(server), folder::random_hex(4));
        let name = format!("{PREFIX}-{calls}-{others}-{side}-{server}-{unique}");
        folder.options().open(folder.make("")?.join(name)).map(drop)
    }

    pub(crate) fn all_in(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        folder::entries(folder).into_iter().filter_map(Self::from_name)
    }

    /// When the records were lost.
    pub(crate) fn time(&self) -> Timestamp {
        self.path.metadata().and_then(|it| it.modified()).map_or(crate::now(), crate::timestamp)
    }

    pub(crate) fn from_name(path: PathBuf) -> Option<Self> {
        let parts: Vec<_> = folder::file_name(&path).split('-').collect();
        let [PREFIX, calls, others, side, server, _] = parts[..] else { return None };
        let server = String::from_utf8(hex::decode(server).ok()?).ok()?;
        let origin =
            Record { server: Some(server.into()), side: Some(side.into()), ..Record::default() };
        let lost = Lost { calls: calls.parse().ok()?, others: others.parse().ok()? };
        Some(Self { path, origin, lost })
    }
}

/// Whether this file was a note, and a writer has put a gap in its place.
pub fn has_become_a_gap(file: &str) -> bool {
    Unwritten::from_name(file.into()).is_some_and(|note| !note.path.exists())
}

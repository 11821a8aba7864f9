//! What could not be read, and why.

use std::io;
use std::path::Path;
use std::time::Duration;

use mcpblame_record::Timestamp;
use mcpblame_record::display::pluralize;
use serde::Serialize;

use crate::folder::is_log_of;
use crate::unwritten::Unwritten;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub file: String,
    pub line: Option<u64>,
    pub cause: String,
}

impl Problem {
    /// Whether the file's name says that it is this server's.
    pub fn is_of(&self, server: &str) -> bool {
        match Unwritten::from_name(self.file.clone().into()) {
            Some(note) => note.origin.server.as_deref() == Some(server),
            None => is_log_of(self.file.as_ref(), server),
        }
    }

    /// A time that none of the file's records is after. In a bucket, its folder gives their day.
    pub fn last_written(&self) -> Option<Timestamp> {
        let modified = Path::new(&self.file).metadata().and_then(|it| it.modified());
        modified.ok().map(crate::timestamp).or_else(|| {
            let day = self.file.rsplit_once("/date=")?.1.get(..10)?;
            Some(Timestamp::parse(&format!("{day}T00:00:00Z"))?.plus(Duration::from_secs(86_400)))
        })
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Unread {
    pub lines: u64,
    pub files: u64,
    pub problems: Vec<Problem>,
}

impl Unread {
    pub fn is_empty(&self) -> bool {
        self.lines + self.files == 0
    }

    pub fn add(&mut self, other: Self) {
        self.lines += other.lines;
        self.files += other.files;
        self.problems.extend(other.problems);
    }

    pub(super) fn add_unwritten(&mut self, Unwritten { path, origin, lost }: &Unwritten) {
        let (requests, server) =
            (pluralize(lost.calls, "request"), origin.server.as_deref().unwrap_or_default());
        let cause = format!(
            "it stands for {requests} of {server} that could not be written, as on a full disk"
        );
        self.add_failure(&path.to_string_lossy(), Err(io::Error::other(cause)));
    }

    pub(super) fn add_failure(&mut self, file: &str, read: io::Result<()>) {
        if let Err(error) = read {
            self.files += 1;
            self.problems.push(Problem {
                file: file.to_owned(),
                line: None,
                cause: error.to_string(),
            });
        }
    }
}

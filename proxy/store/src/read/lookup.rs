//! Finds the few records that have certain ids, without building a record of any other.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use mcpblame_record::Record;
use rayon::prelude::*;

use super::jsonl::{Line, Piece, Pieces, lines_of, read_line};
use super::unread::Unread;
use super::{Content, Damage, Logs, is_parquet, open, read_file};
use crate::progress::CountingReader;
use crate::seen::SeenIds;
use crate::{folder, table};

const ID_FIELDS: &[&str] = &["id", "call_id", "session_id", "trace_id", "run_id"];

struct Endings {
    /// With the quote that ends a string.
    in_json: AhoCorasick,
    in_columns: Arc<AhoCorasick>,
}

impl Endings {
    /// `None` if JSON has more than one way to write one of them.
    fn new(endings: &[&str]) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        endings.iter().all(|ending| ending.bytes().all(is_plain)).then_some(())?;
        let in_json = AhoCorasick::new(endings.iter().map(|ending| format!("{ending}\"")));
        Some(Self { in_json: in_json.ok()?, in_columns: AhoCorasick::new(endings).ok()?.into() })
    }

    fn search(
        &self,
        stream: impl Read,
        path: &Path,
        (unread, found): &mut (Unread, Vec<Record>),
    ) -> io::Result<()> {
        let (mut damage, mut keep) = (Damage::new(Some(path)), |record| found.push(record));
        let mut pieces = match Content::sniff(stream, Some(path))? {
            Content::Table(bytes) => {
                let endings = self.in_columns.clone();
                return table::read_where(
                    bytes,
                    ID_FIELDS,
                    move |id| endings.is_match(id),
                    &mut keep,
                );
            }
            Content::Text(text) => Pieces::open(text)?,
        };
        let mut number = 0;
        let mut sift = |line: Line<'_>| {
            damage.sift(line, unread, &mut keep);
            Ok(())
        };
        while let Some(piece) = pieces.next()? {
            match &piece {
                Piece::Lines(text) if !self.in_json.is_match(text) => {
                    number += memchr::memchr_iter(b'\n', text).count() as u64;
                }
                Piece::Lines(text) => {
                    for line in lines_of(text) {
                        number += 1;
                        self.in_json
                            .is_match(line)
                            .then(|| read_line(line, number, &mut sift))
                            .transpose()?;
                    }
                }
                _ => _ = piece.read(&mut number, &mut sift)?,
            }
        }
        Ok(())
    }
}

impl Logs {
    /// Gives each record once that has an id with one of these endings, and perhaps some others.
    /// A damaged line is named only if it has such an id.
    pub fn read_with_ids(&self, endings: &[&str], each: &mut dyn FnMut(Record)) -> Unread {
        let Some(endings) = Endings::new(endings).filter(|_| self.bytes().is_some()) else {
            return self.read(each);
        };
        let (mut unread, mut seen) = (Unread::default(), SeenIds::default());
        let search = |path: &Path| {
            let mut result = Default::default();
            let search =
                |file| endings.search(CountingReader(file, self.progress()), path, &mut result);
            let read = open(path).and_then(|file| file.map_or(Ok(()), search));
            result.0.add_failure(&path.display().to_string(), read);
            result
        };
        self.in_listings(|paths| {
            self.bring(paths.iter().map(AsRef::as_ref));
            self.expect(paths.iter().map(AsRef::as_ref));
            for (own, found) in paths.par_iter().map(|path| search(path)).collect::<Vec<_>>() {
                unread.add(own);
                let new = found
                    .into_iter()
                    .filter(|record| self.admits(record.is_injected()) && seen.is_new(record));
                new.for_each(&mut *each);
            }
        });
        self.account_for_buckets(&mut unread);
        unread
    }

    /// Whether a file whose name does not say so has a record of this server.
    pub fn hides_server(&self, server: &str) -> bool {
        let has_it = |path: &Path| {
            if is_parquet(path) {
                return table::has_text(path, "server", server);
            }
            let mut is_found = false;
            let mut note = |record: Record| is_found |= record.server.as_deref() == Some(server);
            read_file(Some(path), &mut Unread::default(), &mut note);
            is_found
        };
        let mut files = self.files();
        files.retain(|file| folder::date_of_log(folder::file_name(&file.path)).is_none());
        files.par_iter().any(|file| has_it(&file.path))
    }
}

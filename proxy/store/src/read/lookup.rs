//! Finds the few records that have certain ids, without building a record of any other.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use mcpblame_record::Record;
use memchr::memmem::Finder;
use rayon::prelude::*;

use super::jsonl::{Line, Piece, Pieces, lines_of, read_line};
use super::unread::Unread;
use super::{Content, Damage, Logs, is_parquet, open, read_file};
use crate::progress::CountingReader;
use crate::seen::SeenIds;
use crate::{folder, table};

const ID_FIELDS: &[&str] = &["id", "call_id", "session_id", "trace_id", "run_id"];

/// Ids that have one start, and any of several endings.
struct IdPatterns {
    /// With the quotes that begin and end a string, unless the id may be written as a number.
    start_in_json: Finder<'static>,
    endings_in_json: AhoCorasick,
    start: Arc<str>,
    endings: Arc<AhoCorasick>,
}

impl IdPatterns {
    /// `None` if JSON has more than one way to write one of them.
    fn new(start: &str, endings: &[&str]) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        endings.iter().chain([&start]).all(|part| part.bytes().all(is_plain)).then_some(())?;
        let is_digits = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
        let quote = if is_digits(&start) && endings.iter().any(is_digits) { "" } else { "\"" };
        let quoted = endings.iter().map(|ending| format!("{ending}{quote}"));
        Some(Self {
            start_in_json: Finder::new(&format!("{quote}{start}")).into_owned(),
            endings_in_json: AhoCorasick::new(quoted).ok()?,
            start: start.into(),
            endings: AhoCorasick::new(endings).ok()?.into(),
        })
    }

    fn may_be_in(&self, json: &[u8]) -> bool {
        self.start_in_json.find(json).is_some() && self.endings_in_json.is_match(json)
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
                let (start, endings) = (self.start.clone(), self.endings.clone());
                let fits = move |id: &str| {
                    id.starts_with(&*start)
                        && endings.find_overlapping_iter(id).any(|found| found.end() == id.len())
                };
                return table::read_where(bytes, ID_FIELDS, fits, &mut keep);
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
                Piece::Lines(text) if !self.may_be_in(text) => {
                    number += memchr::memchr_iter(b'\n', text).count() as u64;
                }
                Piece::Lines(text) => {
                    for line in lines_of(text) {
                        number += 1;
                        self.may_be_in(line)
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
    /// Gives each record once that has an id with this start and one of these endings, and perhaps others.
    /// A damaged line is named only if it has such an id.
    pub fn read_with_ids(
        &self,
        start: &str,
        endings: &[&str],
        each: &mut dyn FnMut(Record),
    ) -> Unread {
        let Some(patterns) = IdPatterns::new(start, endings).filter(|_| self.bytes().is_some())
        else {
            return self.read(each);
        };
        let (mut unread, mut seen) = (Unread::default(), SeenIds::default());
        let search = |path: &Path| {
            let mut result = Default::default();
            let search =
                |file| patterns.search(CountingReader(file, self.progress()), path, &mut result);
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

//! Reads on every core, and hands calls and sessions on as columns.
//!
//! This thread cuts the files into parts, the pool parses them, and this thread hands them on in their
//! own order. So no answer depends on how many threads there are.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use bytes::Bytes;
use mcpblame_record::{ColumnSink, Group, Record};

use super::destination::{Destination, Once};
use super::jsonl::{Piece, Pieces};
use super::keyed_lines::{self, KeyedLines, Layout};
use super::spans::{Portion, Span, Spans, Stamp};
use super::unread::Unread;
use super::{Content, Damage, Form, Logs, open};
use crate::keyed::{KeyedRows, ReadGroup};
use crate::progress::CountingReader;
use crate::seen::SeenIds;
use crate::table::{self, KeyedTable};

/// How many parts may wait for each thread. A decoded row group takes some 20 MB.
const SMALL_PARTS: usize = 2;
const ROW_GROUPS: usize = 1;
/// Opening a table costs as much as reading a small one, so the pool does both.
const SMALL_TABLE_BYTES: usize = 256 << 10;
/// No other part is read while one of this size waits.
const LARGE_PART_BYTES: usize = 4 << 20;

enum Part {
    /// The next file, or stdin.
    Start(Option<PathBuf>, Option<Stamp>),
    Lines(Box<KeyedLines>),
    Batches(Vec<(KeyedRows, ReadGroup)>, io::Result<()>),
    /// These two could be too many records to hold, so they are read as they are handed on.
    Piece(Piece),
    Table(Bytes),
    End(io::Result<Form>),
}

/// The file whose parts are being handed on.
struct Current {
    damage: Damage,
    unread: Unread,
    line: u64,
    /// `None` for one that is not to be remembered.
    stamp: Option<Stamp>,
    span: Span,
    is_plain: bool,
    error: io::Result<()>,
}

impl Current {
    fn new(path: Option<&Path>, stamp: Option<Stamp>) -> Self {
        Self {
            damage: Damage::new(path),
            unread: Unread::default(),
            line: 0,
            stamp,
            span: Span::EMPTY,
            is_plain: true,
            error: Ok(()),
        }
    }
}

pub(super) struct Scan<'a, D> {
    logs: &'a Logs,
    pub(super) destination: D,
    groups: Arc<[Group]>,
    layout: Arc<Layout>,
    /// Each with whether the pool makes it.
    waiting: VecDeque<(bool, Receiver<Part>)>,
    current: Current,
    pub(super) spans: Spans,
    unread: Unread,
    /// The files that could not be read whole, each with the times of what could be.
    pub(super) damaged: HashMap<Option<PathBuf>, Span>,
    /// Of the files that have been read, in their order.
    forms: Vec<Form>,
    /// Those of them that had no damage, and of which no row group was left out.
    pub(super) read_whole: Vec<(PathBuf, Stamp)>,
}

impl Logs {
    /// Gives each record once. A file or a row group is left out if it is known to hold nothing within the sink's reach.
    pub fn scan(&self, sink: &mut impl ColumnSink) -> Unread {
        let seen = &mut SeenIds::default();
        let mut scan = Scan::new(self, Once { sink, seen });
        scan.read_stdin();
        self.in_listings(|paths| scan.read_needed(paths));
        scan.finish()
    }

    /// Reads just these files, and also tells how each turned out.
    pub(crate) fn scan_files(
        &self,
        paths: Vec<PathBuf>,
        sink: &mut impl ColumnSink,
    ) -> (Unread, Vec<Form>) {
        let seen = &mut SeenIds::default();
        let mut scan = Scan::new(self, Once { sink, seen });
        scan.read_needed(paths);
        let forms = std::mem::take(&mut scan.forms);
        (scan.finish(), forms)
    }
}

impl<'a, D: Destination> Scan<'a, D> {
    pub(super) fn new(logs: &'a Logs, destination: D) -> Self {
        let groups = destination.groups().unwrap_or_default();
        Self {
            logs,
            destination,
            layout: Layout::new(&groups).into(),
            groups: groups.into(),
            waiting: VecDeque::new(),
            current: Current::new(None, None),
            spans: Spans::load(logs.cache_of("spans").as_deref()),
            unread: Unread::default(),
            damaged: HashMap::new(),
            forms: Vec::new(),
            read_whole: Vec::new(),
        }
    }

    pub(super) fn finish(mut self) -> Unread {
        self.hand_on(0);
        self.logs.cache_of("spans").and_then(|it| self.spans.save(&it));
        self.logs.account_for_buckets(&mut self.unread);
        self.logs.unwritten().for_each(|note| self.unread.add_unwritten(&note));
        self.unread.problems.sort_by(|a, b| a.file.cmp(&b.file));
        self.unread
    }

    pub(super) fn read_stdin(&mut self) {
        if self.logs.has_stdin() {
            self.add(Part::Start(None, None));
            let read = self.cut(io::stdin().lock(), None, None);
            self.add(Part::End(read));
            self.hand_on(0);
        }
    }

    pub(super) fn read_needed(&mut self, paths: Vec<PathBuf>) {
        let reach = self.destination.reach();
        if reach.first.or(reach.last).is_none() {
            return self
                .read(&Vec::from_iter(paths.into_iter().map(|it| Portion::whole(it, None))));
        }
        let portions = self.portions(paths);
        self.read_within_reach(portions);
    }

    /// Fetches only those of a bucket's files whose times are not known yet.
    pub(super) fn portions(&mut self, paths: Vec<PathBuf>) -> Vec<Portion> {
        paths.iter().for_each(|path| _ = self.spans.stamp(path));
        let unknown = paths.iter().filter(|path| self.spans.of(path).is_none());
        self.logs.bring(unknown.map(PathBuf::as_path));
        paths.into_iter().flat_map(|path| self.spans.portions(path)).collect()
    }

    /// Those of one file must come together.
    pub(super) fn read(&mut self, portions: &[Portion]) {
        let files = || portions.chunk_by(|a, b| a.path == b.path);
        self.logs.bring(files().map(|it| &*it[0].path));
        self.logs.expect(files().map(|it| &*it[0].path));
        for portions in files() {
            let row_groups: Option<Vec<_>> = portions.iter().map(|it| it.row_group).collect();
            let row_groups = row_groups.filter(|own| own.len() < portions[0].of_file);
            self.read_file(&portions[0].path, row_groups.as_deref());
        }
        self.hand_on(0);
    }

    /// The reach grows as the destination meets sessions that began before its period.
    pub(super) fn read_within_reach(&mut self, mut rest: Vec<Portion>) {
        let mut guessed = 1;
        while !rest.is_empty() {
            let reach = self.destination.reach();
            let is_within =
                |it: &mut Portion| it.span.as_ref().is_none_or(|it| it.is_within(&reach));
            let mut now: Vec<_> = rest.extract_if(.., is_within).collect();
            if now.is_empty() && reach.lacks_earlier {
                let is_earlier =
                    |span: &Span| reach.first.is_some_and(|it| span.last < it.micros());
                rest.sort_by_key(|portion| {
                    portion.span.as_ref().map(|it| (is_earlier(it), it.last))
                });
                now = rest.split_off(rest.len().saturating_sub(guessed));
                guessed *= 2;
            } else if now.is_empty() {
                break;
            }
            self.read(&now);
        }
    }

    /// `row_groups` is `None` for the whole file.
    fn read_file(&mut self, path: &Path, row_groups: Option<&[usize]>) {
        let stamp = self.spans.stamp(path).filter(|_| row_groups.is_none());
        self.add(Part::Start(Some(path.into()), stamp));
        let cut = |file| self.cut(file, Some(path), row_groups);
        let read = open(path).and_then(|it| it.map_or(Ok(Form::Gone), cut));
        self.add(Part::End(read));
    }

    fn cut(
        &mut self,
        stream: impl Read,
        path: Option<&Path>,
        row_groups: Option<&[usize]>,
    ) -> io::Result<Form> {
        let mut pieces = match Content::sniff(CountingReader(stream, self.logs.progress()), path)? {
            Content::Table(bytes) => {
                return self.cut_table(bytes, row_groups).map(|()| Form::Parquet);
            }
            Content::Text(text) => Pieces::open(text)?,
        };
        // Records from a pipe may be shown as they come, so they do not wait for the next piece.
        let is_live = path.is_none() && self.groups.is_empty();
        while let Some(piece) = pieces.next()? {
            match piece {
                Piece::Lines(lines) if lines.len() < LARGE_PART_BYTES && !is_live => {
                    let layout = self.layout.clone();
                    self.spawn(SMALL_PARTS, move || {
                        Part::Lines(keyed_lines::split(lines, layout).into())
                    });
                }
                other => {
                    self.add(Part::Piece(other));
                    self.hand_on(0);
                }
            }
        }
        Ok(if pieces.is_plain { Form::PlainJsonl } else { Form::Irregular })
    }

    fn cut_table(&mut self, bytes: Bytes, wanted: Option<&[usize]>) -> io::Result<()> {
        let (groups, is_small) =
            (self.groups.clone(), bytes.len() <= SMALL_TABLE_BYTES && wanted.is_none());
        let batches = |table: &KeyedTable, mut row_groups: std::ops::Range<usize>| {
            let mut batches = Vec::new();
            let read = row_groups.try_for_each(|it| table.read(it, &mut batches));
            Part::Batches(batches, read)
        };
        if is_small {
            self.spawn(SMALL_PARTS, move || match KeyedTable::open(bytes.clone(), groups) {
                Ok(Some(table)) => batches(&table, 0..table.row_groups()),
                Ok(None) => Part::Table(bytes),
                Err(error) => Part::Batches(Vec::new(), Err(error)),
            });
        } else if let Some(table) = KeyedTable::open(bytes.clone(), groups)? {
            for number in
                (0..table.row_groups()).filter(|it| wanted.is_none_or(|all| all.contains(it)))
            {
                let table = table.clone();
                self.spawn(ROW_GROUPS, move || batches(&table, number..number + 1));
            }
        } else {
            self.add(Part::Table(bytes));
            self.hand_on(0);
        }
        Ok(())
    }

    fn add(&mut self, part: Part) {
        let (sender, receiver) = sync_channel(1);
        let _ = sender.send(part);
        self.waiting.push_back((false, receiver));
    }

    fn spawn(&mut self, per_thread: usize, parse: impl FnOnce() -> Part + Send + 'static) {
        let (sender, receiver) = sync_channel(1);
        rayon::spawn(move || _ = sender.send(parse()));
        self.waiting.push_back((true, receiver));
        self.hand_on(per_thread * rayon::current_num_threads());
    }

    /// Until only this many of the pool's parts wait.
    fn hand_on(&mut self, kept: usize) {
        while kept == 0 || self.waiting.iter().filter(|it| it.0).count() > kept {
            let Some(part) = self.waiting.pop_front().and_then(|it| it.1.recv().ok()) else {
                return;
            };
            self.take(part);
        }
    }

    fn take(&mut self, part: Part) {
        let Self { logs, destination, current, .. } = self;
        let mut add = |record: Record| {
            current.span.add(&record);
            if logs.admits(record.is_injected()) {
                destination.add(record);
            }
        };
        match part {
            Part::Start(path, stamp) => self.current = Current::new(path.as_deref(), stamp),
            Part::Lines(lines) => {
                let KeyedLines { rows, read, others, count, is_plain } = *lines;
                for mut line in others {
                    line.number += current.line;
                    current.damage.sift(line, &mut current.unread, &mut add);
                }
                current.line += count;
                current.is_plain &= is_plain;
                self.take_rows(&rows, &read);
            }
            Part::Piece(piece) => {
                let is_plain = piece.read(&mut current.line, &mut |line| {
                    current.damage.sift(line, &mut current.unread, &mut add);
                    Ok(())
                });
                current.is_plain &= is_plain.unwrap_or(false);
            }
            Part::Batches(batches, read) => {
                batches.iter().for_each(|(rows, read)| self.take_rows(rows, read));
                self.fail_on(read);
            }
            Part::Table(bytes) => {
                let read = table::read(bytes, &mut add);
                self.fail_on(read);
            }
            Part::End(form) => self.end_file(form),
        }
    }

    fn end_file(&mut self, form: io::Result<Form>) {
        let Current { damage, mut unread, stamp, span, is_plain, error, .. } =
            std::mem::replace(&mut self.current, Current::new(None, None));
        let form = error.and(form);
        self.forms.push(match form {
            Ok(form) if is_plain => form,
            _ => Form::Irregular,
        });
        let is_gone = matches!(form, Ok(Form::Gone));
        unread.add_failure(&damage.file(), form.map(drop));
        if unread.is_empty() && !is_gone {
            if let Some((path, mut stamp)) = damage.path.zip(stamp) {
                if damage.is_unfinished {
                    stamp = self.spans.stamp_as_unfinished(&path, &stamp);
                }
                self.spans.learn(&path, stamp.clone(), span);
                self.read_whole.push((path, stamp));
            }
            return;
        }
        // A damaged file is not remembered, so it is read and named each time. But a scan that reads it in
        // several turns names it once.
        if self.damaged.insert(damage.path, span).is_none() {
            self.unread.add(unread);
        }
    }

    fn fail_on(&mut self, read: io::Result<()>) {
        if self.current.error.is_ok() {
            self.current.error = read;
        }
    }

    fn take_rows(&mut self, rows: &KeyedRows, read: &ReadGroup) {
        self.current.span.add_times(&rows.times);
        let is_wanted = |row: &usize| self.logs.admits(rows.injected.get(*row) == Some(&true));
        let taken: Vec<_> = (0..rows.ids.len()).filter(is_wanted).collect();
        self.destination.add_rows(rows, &taken, read);
    }
}

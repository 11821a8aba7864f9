//! JSONL as people really have it: with a BOM, CRLF or blank lines, or put through `jq .`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Parsed, parse_json};

use crate::decode;

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// Several times the largest record, which holds a tool list.
pub(super) const LINE_BYTES: u64 = 64 << 20;
/// Of a file that is not one object a line, and so is read at once.
const DOCUMENT_BYTES: u64 = 256 << 20;
/// A small compressed file can expand without end, so the search for the next line has a limit too.
const SKIPPED_BYTES: u64 = 1 << 30;
/// Small enough to stay in a core's cache from being read until it is parsed.
const PIECE_BYTES: usize = 256 << 10;
const SEARCHED_BYTES: u64 = 64 << 10;

pub(crate) struct Line<'a> {
    pub(crate) number: u64,
    pub(crate) text: &'a [u8],
    /// Or why it is not a record.
    pub(crate) parsed: Result<Parsed, String>,
    pub(crate) is_terminated: bool,
}

type Each<'e> = &'e mut dyn FnMut(Line<'_>) -> io::Result<()>;

/// A part of a stream that can be parsed apart from the rest.
pub(super) enum Piece {
    /// Whole lines, but for the last of the stream.
    Lines(Vec<u8>),
    /// All the rest of a stream that is not one object a line.
    Document(Vec<u8>),
    LongLine,
}

pub(super) struct Pieces<'a> {
    reader: Box<dyn Read + 'a>,
    /// What has been read after the last piece.
    rest: Vec<u8>,
    has_begun: bool,
    /// UTF-8, with no BOM.
    pub(super) is_plain: bool,
}

impl<'a> Pieces<'a> {
    pub(super) fn open(stream: impl Read + 'a) -> io::Result<Self> {
        let (reader, is_plain) = decode::open(stream)?;
        Ok(Self { reader, rest: Vec::new(), has_begun: false, is_plain })
    }

    /// One read, so that a line from a pipe does not wait for the next. Returns false at the end.
    fn fill(&mut self) -> io::Result<bool> {
        let start = self.rest.len();
        self.rest.resize(start + PIECE_BYTES, 0);
        let read = self.reader.read(&mut self.rest[start..]);
        self.rest.truncate(start + read.as_ref().map_or(0, |it| *it));
        Ok(read? > 0)
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Piece>> {
        let mut searched = 0;
        let end = loop {
            if let Some(at) = memchr::memrchr(b'\n', &self.rest[searched..]) {
                break searched + at + 1;
            }
            searched = self.rest.len();
            if searched as u64 >= LINE_BYTES || !self.fill()? {
                break searched;
            }
        };
        let first = (!self.has_begun)
            .then(|| self.rest[..end].split(|it| *it == b'\n').map(trim).find(|it| !it.is_empty()));
        if let Some(line) = first.flatten() {
            self.has_begun = true;
            if starts_a_document(line) {
                return self.document().map(Some);
            }
        }
        if end as u64 >= LINE_BYTES
            && memchr::memchr(b'\n', &self.rest[..LINE_BYTES as usize]).is_none()
        {
            return self.skip_line().map(Some);
        }
        let rest = self.rest.split_off(end);
        Ok((end > 0).then_some(Piece::Lines(std::mem::replace(&mut self.rest, rest))))
    }

    fn document(&mut self) -> io::Result<Piece> {
        let mut all = std::mem::take(&mut self.rest);
        (&mut self.reader).take(DOCUMENT_BYTES + 1 - all.len() as u64).read_to_end(&mut all)?;
        if all.len() as u64 > DOCUMENT_BYTES {
            return Err(io::Error::other(
                "over 256 MiB and not one object a line: put it through `jq -c`",
            ));
        }
        Ok(Piece::Document(all))
    }

    fn skip_line(&mut self) -> io::Result<Piece> {
        let mut skipped = 0;
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.rest) {
                self.rest = self.rest[at + 1..].to_vec();
                return Ok(Piece::LongLine);
            }
            skipped += self.rest.len() as u64;
            self.rest.clear();
            if skipped > SKIPPED_BYTES {
                return Err(io::Error::other(
                    "a line is over 1 GiB long, so the rest was not read",
                ));
            } else if !self.fill()? {
                return Ok(Piece::LongLine);
            }
        }
    }
}

/// Each with its line feed.
pub(super) fn lines_of(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line;
        (line, text) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1));
        (!line.is_empty()).then_some(line)
    })
}

impl Piece {
    /// `number` is that of the line before, and then of its last. Returns whether every line was plain.
    pub(super) fn read(&self, number: &mut u64, each: Each<'_>) -> io::Result<bool> {
        match self {
            Self::Lines(text) => lines_of(text).try_fold(true, |is_plain, line| {
                *number += 1;
                Ok(read_line(line, *number, each)? && is_plain)
            }),
            Self::Document(text) => {
                let blank = lines_of(text).take_while(|line| trim(line).is_empty()).count();
                read_document(trim(text), *number + 1 + blank as u64, each).map(|()| false)
            }
            Self::LongLine => {
                *number += 1;
                let parsed = Err("the line is over 64 MiB long".to_owned());
                each(Line { number: *number, text: &[], parsed, is_terminated: true })
                    .map(|()| false)
            }
        }
    }
}

pub(crate) fn read(stream: impl Read, each: Each<'_>) -> io::Result<()> {
    let (mut pieces, mut number) = (Pieces::open(stream)?, 0);
    while let Some(piece) = pieces.next()? {
        piece.read(&mut number, each)?;
    }
    Ok(())
}

/// Fewer zeros than this are padding, and have taken no record's place.
const MIN_RECORD_BYTES: usize = 128;

/// Returns whether it is plain: another reader would take it as we do.
pub(super) fn read_line(line: &[u8], number: u64, each: Each<'_>) -> io::Result<bool> {
    let (text, is_terminated) = (trim(line), line.ends_with(b"\n"));
    let is_plain = text.len() == line.trim_ascii().len();
    let zeros = if is_plain { 0 } else { line.iter().filter(|byte| **byte == 0).count() };
    if zeros >= MIN_RECORD_BYTES {
        let parsed = Err(format!("{zeros} bytes are zeros, as a power cut leaves them"));
        each(Line { number, text: &[], parsed, is_terminated: true })?;
    }
    if text.is_empty() {
        return Ok(is_plain);
    }
    let error = match parse_json(text) {
        Ok(parsed) => {
            let is_plain = is_plain && parsed.is_in_our_form();
            return each(Line { number, text, parsed: Ok(parsed), is_terminated })
                .map(|()| is_plain);
        }
        Err(error) => error,
    };
    let parsed = parse_json(&normalized(text)).map_err(|_| describe(&error, text));
    if parsed.is_err() && holds_whole_objects(text) {
        // Files were joined, and the first had no final line feed.
        return read_document(text, number, each).map(|()| false);
    }
    let is_plain = is_plain && parsed.is_err();
    each(Line { number, text, parsed, is_terminated }).map(|()| is_plain)
}

/// A power cut can leave zeros where a line was to be, and old editors end a file with Ctrl-Z.
fn trim(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(BOM).unwrap_or(line);
    let is_text = |byte: &u8| !byte.is_ascii_whitespace() && !matches!(byte, 0 | 0x1A);
    let start = line.iter().position(is_text).unwrap_or(line.len());
    &line[start..line.iter().rposition(is_text).map_or(start, |end| end + 1)]
}

/// Without a comma at the end, and with null where Python writes `NaN` or `Infinity`.
fn normalized(line: &[u8]) -> Vec<u8> {
    let line = line.strip_suffix(b",").unwrap_or(line);
    let (mut tidy, mut copied) = (Vec::new(), 0);
    for (token, _) in Json::whole(line).tokens() {
        if matches!(token.raw(), b"NaN" | b"Infinity" | b"-Infinity") {
            let start = token.raw().as_ptr() as usize - line.as_ptr() as usize;
            tidy.extend_from_slice(&[&line[copied..start], b"null"].concat());
            copied = start + token.raw().len();
        }
    }
    [&tidy, &line[copied..]].concat()
}

fn starts_a_document(first_line: &[u8]) -> bool {
    let in_array = first_line.strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    first_line == b"{"
        || in_array.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"{") || rest == b"]")
}

fn holds_whole_objects(mut text: &[u8]) -> bool {
    while let Some((value, rest)) = Json::split(text) {
        if parse_json(value.raw()).is_err() {
            return false;
        }
        text = trim(rest);
    }
    text.is_empty()
}

/// Objects and arrays of objects, over any number of lines.
fn read_document(document: &[u8], mut number: u64, each: Each<'_>) -> io::Result<()> {
    let (mut rest, mut counted) = (document, 0);
    while !rest.is_empty() {
        let (value, after) = Json::split(rest).unwrap_or((Json::whole(rest), &[]));
        let single = (value.kind() != JsonType::Array).then_some(value);
        for object in value.elements().chain(single) {
            let text = object.raw();
            let offset = text.as_ptr() as usize - document.as_ptr() as usize;
            number += memchr::memchr_iter(b'\n', &document[counted..offset]).count() as u64;
            counted = offset;
            let parsed = parse_json(text).map_err(|error| describe(&error, text));
            each(Line { number, text, parsed, is_terminated: true })?;
        }
        rest = trim(after);
    }
    Ok(())
}

fn describe(error: &serde_json::Error, text: &[u8]) -> String {
    match error.classify() {
        serde_json::error::Category::Eof => "the line is torn".to_owned(),
        _ if str::from_utf8(text).is_err() => decode::NOT_UTF_8.to_owned(),
        serde_json::error::Category::Data => "not a JSON object".to_owned(),
        _ => format!("not JSON at column {}", error.column()),
    }
}

/// Of the first `end` bytes.
pub(crate) fn start_of_last_line(mut file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(SEARCHED_BYTES);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        if let Some(at) = memchr::memrchr(b'\n', &block) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

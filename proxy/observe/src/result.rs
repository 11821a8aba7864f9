//! What is kept of a tool's result: how many items it has, whether it is empty, and its shape.

mod input;
mod items;
mod names;

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;
use mcpblame_contract::shape::{Member, ShapeType, Visitor, walk};
use mcpblame_record::json::Json;
use mcpblame_record::{Text, TextForm};
use sha2::{Digest, Sha256};

use crate::digest::digest;
pub(crate) use input::ToolResult;
pub(crate) use items::is_request_id;
use names::Names;

/// GitHub's pull requests have about 400.
const MAX_PATHS: usize = 2048;
/// Counted from `content` or `structuredContent`. Notion's pages go 13 deep, and trees without end.
const MAX_DEPTH: usize = 16;
const TEXT: &str = "content/*/text";
const STRUCTURED: &str = "structuredContent";

pub(crate) struct Outline {
    pub(crate) items: usize,
    /// A hash of them, if there are several.
    pub(crate) list: Option<u64>,
    /// Stands for its paths in memory, which saves writing them out for a shape that is known.
    pub(crate) key: u64,
    /// Some of it lay past a limit.
    pub(crate) is_partial: bool,
}

struct Walk<'a> {
    names: Names<'a>,
    keys: HashSet<u64>,
    paths: Option<BTreeSet<String>>,
    is_partial: bool,
    blocks: usize,
    /// The items of the blocks of text, and of `structuredContent`.
    texts: Vec<usize>,
    structured: Option<usize>,
    list_key: &'a RandomState,
    /// The hash of the last of those that had several items.
    list: Option<u64>,
}

impl ToolResult<'_> {
    fn walk(&self, paths: Option<BTreeSet<String>>) -> Walk<'_> {
        let mut visitor = Walk {
            names: Names::new(self),
            keys: HashSet::with_capacity_and_hasher(14, Default::default()),
            paths,
            is_partial: false,
            blocks: 0,
            texts: Vec::new(),
            structured: None,
            list_key: self.list_key,
            list: None,
        };
        let mut path = String::with_capacity(64);
        for (name, value) in [("content", self.content), (STRUCTURED, self.structured)] {
            name.clone_into(&mut path);
            value.into_iter().for_each(|value| walk(value, &mut path, &mut visitor));
        }
        visitor
    }

    pub(crate) fn outline(&self) -> Outline {
        let Walk { keys, is_partial, blocks, texts, structured, list, .. } = self.walk(None);
        let (items, list) = match (structured, &texts[..]) {
            (Some(items), _) => (items, list),
            (None, [items]) if blocks == 1 => (*items, list),
            (None, _) if texts.len() == blocks && texts.iter().all(|&it| it == 0) => (0, None),
            _ => {
                let blocks = self.content.map_or(0, |it| it.elements().count());
                (blocks, self.content.map(|it| self.list_key.hash_one(it.raw())))
            }
        };
        let key = keys.into_iter().fold(0, u64::wrapping_add);
        Outline { items, list: list.filter(|_| items > 1), key, is_partial }
    }

    /// The hash and the paths. The hash is stored, so what goes into it must never change under `s1:`.
    pub(crate) fn shape(&self) -> (Text, Vec<Text>) {
        let paths = Vec::from_iter(self.walk(Some(BTreeSet::new())).paths.into_iter().flatten());
        let hash = format!("s1:{}", hex::encode(&Sha256::digest(paths.join("\n"))[..8]));
        (hash.into(), paths.into_iter().map(Text::from).collect())
    }
}

impl Visitor for Walk<'_> {
    const MAX_ITEMS: usize = 8;

    fn see(&mut self, path: &str, kind: ShapeType, value: Json<'_>) -> bool {
        let mut word = kind.word();
        match path {
            "content/*" => self.blocks += 1,
            TEXT => {
                self.texts.push(items::count(kind, value));
                word = text_form(value)
                    .filter(|_| kind == ShapeType::Text)
                    .map_or(word, TextForm::word);
            }
            STRUCTURED => self.structured = items::of_structured(value),
            _ => {}
        }
        let items = if path == TEXT { self.texts.last().copied() } else { self.structured };
        if matches!(path, TEXT | STRUCTURED) && items > Some(1) {
            self.list = Some(items::hash(value, self.list_key));
        }
        let key = digest((path, word));
        if !self.keys.contains(&key) {
            if self.keys.len() == MAX_PATHS {
                self.is_partial = true;
                return false;
            }
            self.keys.insert(key);
            self.paths.iter_mut().for_each(|paths| paths.extend([format!("{path}:{word}")]));
        }
        let has_parts = matches!(kind, ShapeType::List | ShapeType::Object);
        let is_too_deep = has_parts && path.bytes().filter(|&it| it == b'/').count() >= MAX_DEPTH;
        self.is_partial |= is_too_deep;
        has_parts && !is_too_deep
    }

    fn stand_ins(&mut self, path: &str, members: &[Member<'_>]) -> Vec<Option<&'static str>> {
        self.names.stand_ins(path, members)
    }
}

/// By its first two lines. `None` for prose, and for anything else.
fn text_form(text: Json<'_>) -> Option<TextForm> {
    let start = text.escaped()?.trim_ascii_start();
    let start = &start[..start.len().min(512)];
    let (first, rest) = start.split_at(memchr::memmem::find(start, b"\\n")?);
    let second =
        memchr::memmem::find(&rest[2..], b"\\n").map_or(&rest[2..], |end| &rest[2..2 + end]);
    let count = |line: &[u8], byte: u8| line.iter().filter(|&&it| it == byte).count();
    let is_rule = second.contains(&b'-') && second.iter().all(|it| b"|-: \\r".contains(it));
    Some(match first {
        [b'+', b'-' | b'=', ..] | [0xE2, 0x94 | 0x95, ..] => TextForm::DrawnTable,
        [b'<', b'a'..=b'z' | b'A'..=b'Z' | b'?' | b'!', ..] => TextForm::Markup,
        _ if first.contains(&b'|') && is_rule => TextForm::MarkdownTable,
        _ if count(first, b',') > count(first, b' ')
            && count(second, b',') >= count(first, b',') =>
        {
            TextForm::Csv
        }
        _ => return None,
    })
}

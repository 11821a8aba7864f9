//! Tells the fields of a record, whose names are kept, from the keys of a map, which are data. A
//! field whose name nothing vouches for is still known to be one.

use std::cell::OnceCell;

use mcpblame_contract::shape::{ANY, Member, WITHHELD, is_id};
use mcpblame_record::json::{Json, JsonType};

use super::input::ToolResult;
use crate::mask;

/// An object with more members is a map.
const MAX_FIELDS: usize = 128;
const MAX_NAME_BYTES: usize = 48;
/// Longer words in capitals are keys such as those of an environment, and no abbreviations.
const MAX_CAPITALS: usize = 5;
/// The members of a block of `content`, which the protocol names.
const BLOCK_FIELDS: &[&str] = &["data", "mimeType", "resource", "text", "type", "uri"];

/// What the names of fields commonly end in. Sorted, for searching.
const FIELD_WORDS: &[&str] = &[
    "account",
    "action",
    "active",
    "address",
    "age",
    "amount",
    "answer",
    "args",
    "assignee",
    "at",
    "attributes",
    "author",
    "balance",
    "body",
    "branch",
    "by",
    "bytes",
    "category",
    "cells",
    "changes",
    "children",
    "city",
    "code",
    "color",
    "column",
    "columns",
    "comment",
    "comments",
    "company",
    "config",
    "content",
    "contents",
    "cost",
    "count",
    "country",
    "created",
    "currency",
    "cursor",
    "customer",
    "data",
    "date",
    "datetime",
    "day",
    "description",
    "details",
    "documents",
    "duration",
    "edges",
    "email",
    "enabled",
    "end",
    "entities",
    "entries",
    "error",
    "errors",
    "events",
    "fields",
    "file",
    "files",
    "format",
    "from",
    "group",
    "hash",
    "headers",
    "height",
    "hits",
    "host",
    "id",
    "ids",
    "index",
    "info",
    "issues",
    "item",
    "items",
    "key",
    "kind",
    "label",
    "labels",
    "language",
    "lat",
    "latitude",
    "length",
    "level",
    "limit",
    "line",
    "lines",
    "link",
    "links",
    "list",
    "location",
    "lon",
    "longitude",
    "matches",
    "max",
    "message",
    "messages",
    "meta",
    "metadata",
    "method",
    "min",
    "mode",
    "model",
    "month",
    "more",
    "name",
    "names",
    "next",
    "nodes",
    "note",
    "notes",
    "number",
    "offset",
    "ok",
    "options",
    "order",
    "orders",
    "output",
    "owner",
    "page",
    "pages",
    "parent",
    "path",
    "phone",
    "position",
    "price",
    "priority",
    "product",
    "project",
    "properties",
    "quantity",
    "query",
    "range",
    "ranges",
    "rate",
    "reason",
    "record",
    "records",
    "region",
    "relations",
    "response",
    "result",
    "results",
    "role",
    "row",
    "rows",
    "schema",
    "score",
    "size",
    "sku",
    "slug",
    "snippet",
    "source",
    "start",
    "state",
    "stats",
    "status",
    "stderr",
    "stdout",
    "subject",
    "success",
    "summary",
    "table",
    "tables",
    "tags",
    "target",
    "task",
    "tasks",
    "temperature",
    "text",
    "ticket",
    "tickets",
    "time",
    "timestamp",
    "timezone",
    "title",
    "to",
    "total",
    "type",
    "unit",
    "updated",
    "uri",
    "url",
    "user",
    "username",
    "users",
    "value",
    "values",
    "version",
    "warnings",
    "width",
    "x",
    "y",
    "year",
    "zone",
];

pub(super) struct Word<'a>(&'a str);

impl Word<'_> {
    pub(super) fn is_in(&self, sorted: &[&str]) -> bool {
        sorted
            .binary_search_by(|known| {
                known.bytes().cmp(self.0.bytes().map(|it| it.to_ascii_lowercase()))
            })
            .is_ok()
    }
}

/// Of a name in any of the usual spellings.
pub(super) fn last_word(name: &str) -> Word<'_> {
    let word = name.rsplit(['_', '-']).next().unwrap_or(name);
    let is_start = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    Word(&word[word.as_bytes().windows(2).rposition(is_start).map_or(0, |it| it + 1)..])
}

pub(super) struct Names<'a> {
    result: &'a ToolResult<'a>,
    /// The parts of the request's values, as `spaced` writes them. Most results need none.
    values: OnceCell<String>,
}

impl<'a> Names<'a> {
    pub(super) fn new(result: &'a ToolResult<'a>) -> Self {
        Self { result, values: OnceCell::new() }
    }

    pub(super) fn stand_ins(
        &self,
        path: &str,
        members: &[Member<'_>],
    ) -> Vec<Option<&'static str>> {
        let stand_in = |(is_field, (name, _)): (bool, &Member<'_>)| match is_field {
            false => Some(ANY),
            true if Word(name).is_in(FIELD_WORDS) => None,
            true => (!mask::is_field_name(name, self.result.tools)).then_some(WITHHELD),
        };
        self.are_fields(path, members).into_iter().zip(members).map(stand_in).collect()
    }

    fn are_fields(&self, path: &str, members: &[Member<'_>]) -> Vec<bool> {
        if path == "content/*" {
            return members.iter().map(|it| BLOCK_FIELDS.contains(&&*it.0)).collect();
        }
        let Some(request) = self.result.request.filter(|_| members.len() <= MAX_FIELDS) else {
            return vec![false; members.len()];
        };
        let mut kept: Vec<_> = members.iter().map(|it| !self.is_data(&it.0, request)).collect();
        let mut kinds = members.iter().map(|it| it.1.kind()).filter(|it| *it != JsonType::Null);
        let is_uniform = kinds.next().is_none_or(|first| kinds.all(|it| it == first));
        // Values of one kind are what a map has. Some records have too, and their names show it.
        if is_uniform {
            let common = members.iter().filter(|it| last_word(&it.0).is_in(FIELD_WORDS)).count();
            let is_record = kept.iter().all(|&it| it)
                && 2 * common >= members.len() + usize::from(!path.ends_with('*'));
            if !is_record {
                kept.fill(false);
            }
        }
        kept
    }

    fn is_data(&self, name: &str, request: &[u8]) -> bool {
        let word = name.strip_prefix(['$', '@']).unwrap_or(name);
        let is_word = word.len() <= MAX_NAME_BYTES
            && word.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
        let is_mixed = word
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic());
        let is_capitals =
            word.len() > MAX_CAPITALS && !word.bytes().any(|it| it.is_ascii_lowercase());
        !is_word
            || is_id(word)
            || is_mixed
            || is_capitals
            || self.result.secrets.iter().any(|it| name.contains(&**it))
            || (!Word(word).is_in(FIELD_WORDS) && self.is_echo(word, request))
    }

    /// Whether it is a value of the request, or a word within one, such as a column of a query.
    fn is_echo(&self, name: &str, request: &[u8]) -> bool {
        let values = self.values.get_or_init(|| {
            let values = Json::whole(request).tokens().filter(|(_, is_key)| !is_key);
            values.filter_map(|it| it.0.as_str()).map(|it| spaced(&it)).collect()
        });
        values.contains(&spaced(name))
    }
}

/// ` user id ` from `userId` and from `USER_ID`.
fn spaced(text: &str) -> String {
    let mut spaced = String::from(" ");
    mask::parts(text).for_each(|part| spaced.extend([part, " "]));
    spaced.make_ascii_lowercase();
    spaced
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_lists_of_words_are_sorted() {
        assert!(super::FIELD_WORDS.is_sorted() && crate::result::items::ENVELOPE_WORDS.is_sorted());
    }
}

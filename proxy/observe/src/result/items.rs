//! How many items a result holds: those of its main list, or the lines of plain text.

use std::hash::BuildHasher;

use mcpblame_contract::shape::ShapeType;
use mcpblame_record::json::{self, Json};

use super::names::last_word;

/// Members that end in one of these say how a list was found, and are not what was asked for.
pub(super) const ENVELOPE_WORDS: &[&str] = &[
    "count",
    "cursor",
    "info",
    "limit",
    "message",
    "meta",
    "metadata",
    "more",
    "ms",
    "next",
    "object",
    "offset",
    "ok",
    "page",
    "pages",
    "pagination",
    "pattern",
    "query",
    "results",
    "size",
    "status",
    "success",
    "time",
    "token",
    "took",
    "total",
    "truncated",
];
/// Of those, the ones whose text is no data either.
const SEARCH_WORDS: &[&str] = &["cursor", "next", "pattern", "query", "token"];
const NOTHING: [&str; 4] = ["null", "none", "(empty)", "(no output)"];
/// A longer sentence that begins with "No" has something to say.
const MAX_NOTICE_WORDS: usize = 12;
const MAX_NOTICE_BYTES: usize = 200;
const MAX_ENVELOPES: usize = 3;

pub(super) fn count(kind: ShapeType, value: Json<'_>) -> usize {
    match kind {
        ShapeType::Null | ShapeType::EmptyText | ShapeType::EmptyList => 0,
        ShapeType::Boolean | ShapeType::Number => 1,
        ShapeType::List => value.elements().count(),
        ShapeType::Object => of_object(value, MAX_ENVELOPES),
        ShapeType::Text if says_only_nothing(value) => 0,
        ShapeType::Text => {
            let text = value.escaped().unwrap_or_default();
            1 + memchr::memmem::find_iter(text.strip_suffix(b"\\n").unwrap_or(text), b"\\n").count()
        }
    }
}

/// `None` if it only wraps the text, as SDKs do for a tool that returns a string or blocks of text.
pub(super) fn of_structured(value: Json<'_>) -> Option<usize> {
    let mut members = value.members();
    let is_block =
        |item: Json<'_>| item.members().any(|(name, it)| name == "type" && it.raw() == b"\"text\"");
    let repeats_text = |value: Json<'_>| {
        value.kind() == json::JsonType::String || value.elements().next().is_some_and(is_block)
    };
    let is_wrapper =
        members.next().is_some_and(|(_, it)| repeats_text(it)) && members.next().is_none();
    match value.kind() {
        json::JsonType::Array => Some(value.elements().count()),
        _ => (!is_wrapper).then(|| of_object(value, MAX_ENVELOPES)),
    }
}

/// Without what envelopes say of the search, such as its offset, its id or the time that it took.
pub(super) fn hash(value: Json<'_>, key: &impl BuildHasher) -> u64 {
    hash_within(value, key, MAX_ENVELOPES)
}

fn hash_within(value: Json<'_>, key: &impl BuildHasher, envelopes: usize) -> u64 {
    let is_of_the_search = |name: &str, value: Json<'_>| match value.kind() {
        json::JsonType::Array | json::JsonType::Object => false,
        json::JsonType::String => last_word(name).is_in(SEARCH_WORDS) || is_request_id(name),
        _ => last_word(name).is_in(ENVELOPE_WORDS),
    };
    let own = value.members().filter(|(name, it)| envelopes > 0 && !is_of_the_search(name, *it));
    let hashes = own.map(|(_, it)| hash_within(it, key, envelopes - 1));
    match value.kind() == json::JsonType::Object && envelopes > 0 {
        true => hashes.fold(0, |sum, own| key.hash_one((sum, own))),
        false => key.hash_one(value.raw()),
    }
}

/// The id of a request, and not of anything that the user has.
pub(crate) fn is_request_id(name: &str) -> bool {
    ["request", "trace", "correlation", "error", "log"].iter().any(|it| name.starts_with(it))
        && last_word(name).is_in(&["id"])
}

fn says_only_nothing(text: Json<'_>) -> bool {
    let Some(text) =
        Some(text).filter(|it| it.raw().len() <= MAX_NOTICE_BYTES).and_then(Json::as_str)
    else {
        return false;
    };
    let text = text.trim().to_lowercase();
    let opens = ["no ", "nothing ", "found 0 ", "found no "].iter().any(|it| text.starts_with(it));
    NOTHING.contains(&&*text)
        || (opens && !text.contains('\n') && text.split(' ').count() <= MAX_NOTICE_WORDS)
}

/// An object is one item, unless it is an envelope around a list.
fn of_object(object: Json<'_>, envelopes: usize) -> usize {
    let (mut longest, mut inner, mut has_own_data, mut members) = (None, Vec::new(), false, 0);
    for (name, value) in object.members() {
        members += 1;
        let is_blank = matches!(value.raw(), b"null" | b"false" | b"0" | b"\"\"");
        match value.kind() {
            json::JsonType::Array => longest = longest.max(Some(value.elements().count())),
            _ if is_blank || last_word(&name).is_in(ENVELOPE_WORDS) || is_request_id(&name) => {}
            json::JsonType::Object => inner.push(value),
            _ => has_own_data = true,
        }
    }
    let is_only_null = members == 1 && object.members().all(|it| it.1.is_null());
    match (longest, &inner[..]) {
        (Some(items @ 1..), _) => items,
        _ if has_own_data => 1,
        (None, [only]) if envelopes > 0 => of_object(*only, envelopes - 1),
        (Some(0), []) => 0,
        _ => usize::from(members > 0 && !is_only_null),
    }
}

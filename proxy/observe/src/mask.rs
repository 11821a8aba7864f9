//! Makes text fit to be stored: a word stays only if it is vouched for, and repeats no argument.
//!
//! `words` cuts the text up. `vouch` says which words may stay, with `vocabulary`, `code` and
//! `numbers`. `echoes` finds the values of requests, and `patterns` what looks like a secret. Each
//! gives spans of the text, so that none is misled by another's replacements.

mod code;
mod command;
mod echoes;
mod json;
mod names;
mod numbers;
mod patterns;
#[cfg(test)]
mod tests;
mod unescape;
mod vocabulary;
mod vouch;
mod words;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::{self, Write};
use std::ops::Range;

use mcpblame_record::json::Json;
use mcpblame_record::{Text, text};

pub use command::secrets_of_command;
pub(crate) use json::secrets_of_request;
pub use json::{contract, payload};
pub use names::{MIN_SECRET_BYTES, is_sensitive_name};
use unescape::Unescaped;
pub use vocabulary::ToolWords;
use vouch::Vouched;
pub(crate) use vouch::is_field_name;
use words::Word;
pub(crate) use words::parts;

pub const SECRET: &str = "<secret>";
/// Text is masked with this much of what surrounds it, so that a cut cannot hide half a secret.
const MARGIN_BYTES: usize = 2048;

/// The SDKs accept no larger request over HTTP.
const SEARCHED_BYTES: usize = 4 << 20;
/// As many names of arguments as a record keeps.
const MAX_NAMES: usize = 256;

/// The values that text may be repeating, and the words that it may keep.
#[derive(Default)]
pub struct Known<'a> {
    /// Whole JSON-RPC requests.
    pub requests: Vec<&'a [u8]>,
    /// Requests of other calls. Their values are found only where the text quotes them from their
    /// start, since an error's own words will be somewhere among them.
    pub earlier: Vec<&'a [u8]>,
    pub secrets: Vec<&'a str>,
    pub tools: Option<&'a ToolWords>,
    /// The text may repeat arguments that `requests` does not have.
    pub lacks_arguments: bool,
}

impl Known<'_> {
    /// Searching takes some milliseconds for each megabyte of requests, and the observer must keep
    /// up with traffic. Text that cannot be searched is not stored.
    pub(crate) fn is_searchable(&self) -> bool {
        self.requests.iter().map(|request| request.len()).sum::<usize>() <= SEARCHED_BYTES
    }

    /// Those of the tools and of their arguments, which the records have anyway.
    fn names(&self) -> Vec<Cow<'_, str>> {
        let params = self.requests.iter().filter_map(|raw| Json::whole(raw).get("params"));
        let names = params.flat_map(|params| {
            let [tool, arguments] = params.pick(["name", "arguments"]);
            let arguments = arguments.into_iter().flat_map(Json::members).map(|it| it.0);
            tool.and_then(Json::as_str).into_iter().chain(arguments)
        });
        names.take(MAX_NAMES).collect()
    }
}

/// Of several for the same words, the last of these is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Mask {
    Number,
    Unvouched,
    Email,
    Argument(Text),
    Secret,
}

impl fmt::Display for Mask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number => out.write_str("<n>"),
            Self::Unvouched => out.write_str("<masked>"),
            Self::Email => out.write_str("<email>"),
            Self::Secret => out.write_str(SECRET),
            Self::Argument(name) => write!(out, "<arg:{name}>"),
        }
    }
}

struct Span {
    range: Range<usize>,
    mask: Mask,
}

/// The start of `text`, masked, in at most `bytes`.
pub fn head(text: &str, bytes: usize, known: &Known<'_>) -> String {
    head_with(text, bytes, |window| spans(window, known, unvouched))
}

/// The end of `text`, masked, in at most `bytes`.
pub fn tail(text: &str, bytes: usize, known: &Known<'_>) -> String {
    let window = text::suffix(text, bytes + MARGIN_BYTES);
    let hidden = window.len() - text::suffix(window, bytes).len();
    text::suffix(&apply(window, hidden..window.len(), spans(window, known, unvouched)), bytes)
        .to_owned()
}

/// For an error that a command shows to its user. Only secrets and e-mail addresses are masked.
pub fn for_terminal(text: &str, bytes: usize, secrets: &[&str]) -> String {
    head_with(text, bytes, |window| {
        let mut spans = secret_spans(window, secrets);
        spans.extend(patterns::random_words(window));
        spans
    })
}

/// As [`head`], but no word needs vouching for, since nothing would vouch for a commit's hash.
pub(crate) fn build_name(text: &str, known: &Known<'_>) -> String {
    head_with(text, 256, |window| spans(window, known, |_, _, _| Vec::new()))
}

fn head_with(text: &str, bytes: usize, find: impl FnOnce(&str) -> Vec<Span>) -> String {
    let window = text::prefix(text, bytes + MARGIN_BYTES);
    let shown = text::prefix(window, bytes).len();
    let mut masked = apply(window, 0..shown, find(window));
    if shown < text.len() {
        masked.push('…');
    }
    text::cut(&masked, bytes)
}

/// Masks only what is surely a secret. For text whose ids and values are the point of keeping it.
pub fn secrets_only<'t>(text: &'t str, secrets: &[&str]) -> Cow<'t, str> {
    let mut spans = patterns::secrets(text);
    for secret in secrets.iter().filter(|secret| secret.len() >= names::MIN_SECRET_BYTES) {
        spans.extend(
            text.match_indices(secret).map(|(at, _)| patterns::secret(at..at + secret.len())),
        );
    }
    if spans.is_empty() { text.into() } else { apply(text, 0..text.len(), spans).into() }
}

fn secret_spans(text: &str, secrets: &[&str]) -> Vec<Span> {
    let mut spans = patterns::known_secrets(text, secrets);
    spans.extend(patterns::secrets(text));
    spans.extend(patterns::addresses(text));
    spans
}

/// `more` adds to the echoes and the secrets.
fn spans(
    original: &str,
    known: &Known<'_>,
    more: fn(&[Word<'_>], &[bool], &Known<'_>) -> Vec<Span>,
) -> Vec<Span> {
    let unescaped = Unescaped::new(original);
    let (words, names) = (words::words(&unescaped.text), known.names());
    let is_name = |word: &Word<'_>| names.iter().any(|name| name == word.text);
    let is_code: Vec<_> = words.iter().map(|it| is_name(it) || code::is_code(it)).collect();

    let mut spans = echoes::find(&words, &is_code, known);
    // `search_notes` is the tool's name, even in a search for "notes".
    spans.retain(|span| {
        let word = &unescaped.text[span.range.clone()];
        parts(word).nth(1).is_none() || !names.iter().any(|name| name == word)
    });
    spans.extend(
        secret_spans(original, &known.secrets)
            .into_iter()
            .map(|span| Span { range: whole_words(&words, unescaped.in_text(span.range)), ..span }),
    );
    spans.extend(more(&words, &is_code, known));

    let joined = merged(spans, |gap| is_within_one_value(&unescaped.text[gap])).into_iter();
    joined.map(|span| Span { range: unescaped.in_original(span.range), ..span }).collect()
}

fn unvouched(words: &[Word<'_>], is_code: &[bool], known: &Known<'_>) -> Vec<Span> {
    let judged = words.iter().zip(vouch::judge(words, is_code, known));
    let masked = judged
        .filter(|(word, vouched)| *vouched == Vouched::No || patterns::looks_random(word.text));
    let span = |(word, _): (&Word<'_>, _)| {
        let is_number = word.is_number() && !word.text.contains(char::is_alphabetic);
        Span { range: word.range(), mask: if is_number { Mask::Number } else { Mask::Unvouched } }
    };
    masked.map(span).collect()
}

/// Widens a range that begins or ends inside a word.
fn whole_words(words: &[Word<'_>], range: Range<usize>) -> Range<usize> {
    let around = |at: usize| {
        let word = words.get(words.partition_point(|it| it.range().end <= at))?;
        (word.start < at).then(|| word.range())
    };
    around(range.start).map_or(range.start, |it| it.start)
        ..around(range.end).map_or(range.end, |it| it.end)
}

/// What parts the words of a name, a path or a phone number, with any initial or lone digit.
/// One mask for them all gives one signature, however many words the value had.
fn is_within_one_value(gap: &str) -> bool {
    gap.len() <= 6
        && gap.split([' ', ',', '.', '-', '/', '\\', '+']).all(|rest| {
            rest.is_empty() || (rest.len() == 1 && rest.as_bytes()[0].is_ascii_alphanumeric())
        })
        && !gap.contains(" a ")
}

/// In order. Spans that overlap become one, as do those with a gap between them that `joins` accepts.
fn merged(mut spans: Vec<Span>, joins: impl Fn(Range<usize>) -> bool) -> Vec<Span> {
    spans.retain(|span| !span.range.is_empty());
    spans.sort_by_key(|span| (span.range.start, Reverse((span.range.end, span.mask.clone()))));
    spans.dedup_by(|next, last| {
        let gap = last.range.end..next.range.start;
        // Two secrets, or the values of two arguments, stay two.
        let are_alike = match [&last.mask, &next.mask] {
            [Mask::Argument(one), Mask::Argument(other)] => one == other,
            masks => masks.iter().any(|it| **it <= Mask::Unvouched) || gap.is_empty(),
        };
        let is_one = gap.end < gap.start || (are_alike && joins(gap));
        if is_one {
            last.range.end = last.range.end.max(next.range.end);
            if last.mask <= Mask::Unvouched {
                last.mask = last.mask.clone().max(next.mask.clone());
            }
        }
        is_one
    });
    spans
}

/// The `shown` part of `text`.
fn apply(text: &str, shown: Range<usize>, spans: Vec<Span>) -> String {
    let (mut masked, mut at) = (String::with_capacity(shown.len()), shown.start);
    for Span { range, mask } in merged(spans, |gap| gap.is_empty()) {
        if range.end > at && range.start < shown.end {
            masked.push_str(&text[at..text::prefix(text, range.start).len().max(at)]);
            let _ = write!(masked, "{mask}");
            at = text.len() - text::suffix(text, text.len() - range.end).len();
        }
    }
    masked.push_str(&text[at.min(shown.end)..shown.end]);
    masked
}

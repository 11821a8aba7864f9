//! Takes secrets and argument values out of text, as far as they can be recognised.
//!
//! `echoes` finds values that we know, and `patterns` finds what merely looks like a secret. Both
//! give spans of the original text, so that neither is misled by the other's replacements.

mod command;
mod echoes;
mod fold;
mod names;
mod patterns;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use mcpblame_record::json::{Json, Kind};
use mcpblame_record::{Text, text};

pub use command::secrets_of_command;
pub use names::{MIN_SECRET_BYTES, is_sensitive_name};

pub const SECRET: &str = "<secret>";
/// Text is masked with this much of what surrounds it, so that a cut cannot hide half a secret.
const MARGIN_BYTES: usize = 2048;

/// The SDKs accept no larger request over HTTP.
const SEARCHED_BYTES: usize = 4 << 20;

/// The values that text may be repeating.
#[derive(Default)]
pub struct KnownSecrets<'a> {
    /// Whole JSON-RPC requests.
    pub requests: Vec<&'a [u8]>,
    /// Requests of other calls. Their values are found only where the text quotes them from their
    /// start, since an error's own words will be somewhere among them.
    pub earlier: Vec<&'a [u8]>,
    pub secrets: Vec<&'a str>,
}

impl KnownSecrets<'_> {
    /// Searching takes some milliseconds for each megabyte of requests, and the observer must keep
    /// up with traffic. Text that cannot be searched is not stored.
    pub(crate) fn is_searchable(&self) -> bool {
        self.requests.iter().map(|request| request.len()).sum::<usize>() <= SEARCHED_BYTES
    }
}

struct Span {
    range: Range<usize>,
    replacement: Text,
}

/// The start of `text`, masked, in at most `bytes`.
pub fn head(text: &str, bytes: usize, known: &KnownSecrets<'_>) -> String {
    let window = text::prefix(text, bytes + MARGIN_BYTES);
    let shown = text::prefix(window, bytes).len();
    let mut masked = apply(window, 0..shown, spans(window, known));
    if shown < text.len() {
        masked.push('…');
    }
    text::cut(&masked, bytes)
}

/// The end of `text`, masked, in at most `bytes`.
pub fn tail(text: &str, bytes: usize, known: &KnownSecrets<'_>) -> String {
    let window = text::suffix(text, bytes + MARGIN_BYTES);
    let hidden = window.len() - text::suffix(window, bytes).len();
    text::suffix(&apply(window, hidden..window.len(), spans(window, known)), bytes).to_owned()
}

/// As [`head`], but words that look random stay, since a commit's hash is one.
pub(crate) fn build_name(text: &str, known: &KnownSecrets<'_>) -> String {
    let text = text::prefix(text, MARGIN_BYTES);
    let spans = [echoes::find(text, known), patterns::secrets(text), patterns::addresses(text)];
    text::cut(&apply(text, 0..text.len(), spans.into_iter().flatten().collect()), 256)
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

/// A captured message. All but its secrets stays as it was written, and JSON stays JSON.
pub fn payload(raw: &[u8], bytes: usize, secrets: &[&str]) -> String {
    let mut rest = &raw[..raw.len().min(bytes + MARGIN_BYTES)];
    let mut masked = Vec::with_capacity(rest.len());
    let mut under_sensitive_key = false;
    while let Some(start) = rest.iter().position(|byte| !b",:}] \t\r\n\x0c".contains(byte)) {
        masked.extend_from_slice(&rest[..start]);
        rest = &rest[start..];
        if !under_sensitive_key && matches!(rest[0], b'{' | b'[') {
            masked.push(rest[0]);
            rest = &rest[1..];
            continue;
        }
        let Some((token, after)) = Json::split(rest) else { break };
        let content = token.as_str();
        let replacement = match (&content, token.kind()) {
            (_, Kind::Null | Kind::Boolean) => None,
            _ if under_sensitive_key => Some(SECRET.to_owned()),
            (Some(content), _) => match secrets_only(content, secrets) {
                Cow::Owned(changed) => Some(changed),
                Cow::Borrowed(_) => None,
            },
            (None, _) => None,
        };
        match replacement {
            Some(text) => masked.extend(serde_json::Value::from(text).to_string().bytes()),
            None => masked.extend_from_slice(token.raw()),
        }
        under_sensitive_key = after.trim_ascii_start().starts_with(b":")
            && is_sensitive_name(&content.unwrap_or_else(|| String::from_utf8_lossy(token.raw())));
        rest = after;
    }
    masked.extend_from_slice(rest);
    text::cut(&String::from_utf8_lossy(&masked), bytes)
}

/// Replaces known secrets in the strings of a contract. Patterns alone prove nothing, since a schema
/// is full of names like `password`. But they tell where a secret that could be an ordinary word is meant.
pub fn contract(value: &mut serde_json::Value, secrets: &[&str]) {
    match value {
        serde_json::Value::String(text) => {
            let mut spans = Vec::new();
            for secret in
                secrets.iter().filter(|it| it.len() >= MIN_SECRET_BYTES && text.contains(**it))
            {
                let places = (!names::is_distinctive(secret)).then(|| patterns::secrets(text));
                let is_meant = |at: &usize| {
                    places.as_ref().is_none_or(|all| all.iter().any(|it| it.range.contains(at)))
                };
                let found = text.match_indices(secret).map(|it| it.0).filter(is_meant);
                spans.extend(found.map(|at| patterns::secret(at..at + secret.len())));
            }
            if !spans.is_empty() {
                *text = apply(text, 0..text.len(), spans);
            }
        }
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| contract(item, secrets))
        }
        serde_json::Value::Object(members) => {
            members.values_mut().for_each(|member| contract(member, secrets))
        }
        _ => {}
    }
}

/// The strings that a request has under names such as `password`. Its reply may repeat them.
pub(crate) fn secrets_of_request(raw: &[u8]) -> Vec<String> {
    let mut is_secret = false;
    let secret = |(token, is_key): (Json<'_>, bool)| {
        let text = token.as_str();
        let follows_name = std::mem::replace(
            &mut is_secret,
            is_key && text.as_deref().is_some_and(is_sensitive_name),
        );
        text.filter(|_| follows_name && !is_key).map(Cow::into_owned)
    };
    Json::whole(raw).tokens().filter_map(secret).take(64).collect()
}

fn spans(text: &str, known: &KnownSecrets<'_>) -> Vec<Span> {
    let mut spans = echoes::find(text, known);
    spans.extend(patterns::secrets(text));
    spans.extend(patterns::random_words(text));
    spans.extend(patterns::addresses(text));
    spans
}

/// The `shown` part of `text`. Spans that overlap become one, under the first one's name.
fn apply(text: &str, shown: Range<usize>, mut spans: Vec<Span>) -> String {
    spans.sort_by_key(|span| span.range.start);
    let mut masked = String::with_capacity(shown.len());
    let mut at = shown.start;
    let mut in_span = false;
    for Span { range, replacement } in spans {
        if range.is_empty() || range.end <= at || range.start >= shown.end {
            continue;
        }
        if range.start >= at || !in_span {
            masked.push_str(&text[at..text::prefix(text, range.start).len().max(at)]);
            masked.push_str(&replacement);
        }
        at = text.len() - text::suffix(text, text.len() - range.end).len();
        in_span = true;
    }
    masked.push_str(&text[at.min(shown.end)..shown.end]);
    masked
}

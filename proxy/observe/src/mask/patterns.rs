//! Secrets that are known, or recognised by their shape or by the name in front of them.

use std::ops::Range;

use super::code::is_constant;
use super::unescape::Unescaped;
use super::{MIN_SECRET_BYTES, Mask, Span, is_sensitive_name, vocabulary, words};

const TOKEN_PREFIXES: &[&str] = &[
    "sk-",
    "sk_",
    "rk_",
    "pk_live_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxa-",
    "xoxb-",
    "xoxp-",
    "xoxs-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29",
    "hf_",
    "npm_",
    "pypi-",
    "whsec_",
    "shpat_",
    "lin_api_",
    "ntn_",
    "dop_v1_",
];
pub(super) const SCHEMES: &[&str] = &["bearer", "basic", "dpop", "token"];
const MIN_TOKEN_BYTES: usize = 16;
/// A shorter piece of a secret could be in a text by chance.
const MIN_PIECE_BYTES: usize = 8;
/// No name is longer, and a run of base64 can be megabytes.
const MAX_NAME_BYTES: usize = 64;

pub(super) fn secret(range: Range<usize>) -> Span {
    Span { range, mask: Mask::Secret }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Where the run of bytes from `start` that `wanted` accepts ends.
fn run(text: &str, start: usize, wanted: impl Fn(u8) -> bool) -> usize {
    start + text.as_bytes()[start..].iter().take_while(|&&byte| wanted(byte)).count()
}

fn is_unquoted(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b"\"'`<>\\".contains(&byte)
}

/// Calls `each` with every word. It returns where to go on, which keeps the scan linear.
fn scan_words(text: &str, mut each: impl FnMut(Range<usize>) -> usize) {
    let mut at = run(text, 0, |byte| !is_word(byte));
    while at < text.len() {
        let end = run(text, at, is_word);
        at = run(text, each(at..end).max(end), |byte| !is_word(byte));
    }
}

/// In any case, escaped or not, and whole or shortened.
pub(super) fn known_secrets(original: &str, secrets: &[&str]) -> Vec<Span> {
    if secrets.is_empty() {
        return Vec::new();
    }
    let (unescaped, mut ranges) = (Unescaped::new(original), Vec::new());
    let text = unescaped.text.to_ascii_lowercase();
    let long_words: Vec<_> =
        words::split(&text).filter(|it| it.1.len() >= MIN_PIECE_BYTES).collect();
    for secret in secrets.iter().filter(|it| it.len() >= MIN_SECRET_BYTES) {
        let forms = [secret.to_string(), Unescaped::new(secret).text];
        for secret in forms.map(|it| it.to_ascii_lowercase()) {
            let is_inside_a_word = |at: &usize| {
                text[..*at].ends_with(char::is_alphanumeric)
                    || text[at + secret.len()..].starts_with(char::is_alphanumeric)
            };
            let places = text.match_indices(&secret).map(|it| it.0);
            let places =
                places.filter(|at| secret.len() >= MIN_PIECE_BYTES || !is_inside_a_word(at));
            ranges.extend(places.map(|at| at..at + secret.len()));
            let pieces = long_words.iter().filter(|it| secret.contains(it.1));
            ranges.extend(pieces.map(|(at, word)| *at..at + word.len()));
        }
    }
    ranges.into_iter().map(|range| secret(unescaped.in_original(range))).collect()
}

pub(super) fn secrets(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut url_end = 0;
    scan_words(text, |word| {
        if word.end >= url_end && text[word.end..].starts_with("://") {
            url_end = url_secrets(text, word.end + "://".len(), &mut spans);
        }
        let found = private_key(text, &word)
            .or_else(|| shaped_token(text, &word))
            .or_else(|| after_scheme(text, &word, false))
            .or_else(|| named_value(text, &word));
        let next = found.as_ref().map_or(word.end, |range| range.end);
        spans.extend(found.map(secret));
        next
    });
    spans
}

/// Adds the user and password, and the query. Returns where the URL ends.
fn url_secrets(text: &str, start: usize, spans: &mut Vec<Span>) -> usize {
    let end = run(text, start, is_unquoted);
    let url = text[start..end].trim_end_matches([')', ']', ',', '.', ';', ':']);
    let before_query = url.find(['?', '#']).unwrap_or(url.len());
    let path_start = url.find('/').unwrap_or(url.len());
    // A password may hold a slash, and a path may hold an `@`. A colon tells them apart.
    let has_port = url[..path_start].rsplit(':').next().is_some_and(|it| it.parse::<u16>().is_ok());
    let may_be_password = url[..path_start].contains(':') && !has_port;
    let searched = if may_be_password { url.len() } else { path_start.min(before_query) };
    if let Some(at) = url[..searched].rfind('@') {
        spans.push(secret(start..start + at));
    }
    if before_query < url.len() {
        spans.push(secret(start + before_query + 1..start + url.len()));
    }
    end
}

fn private_key(text: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let rest = text[word.clone()].ends_with("-----BEGIN").then(|| &text[word.start..])?;
    let footer = rest.find("-----END").map(|at| word.start + at + "-----END".len());
    let end = footer.map(|at| run(text, at, |byte| byte == b' ' || is_word(byte)));
    Some(word.start..end.unwrap_or(text.len()))
}

fn shaped_token(text: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let rest = &text[word.start..];
    let is_jwt = rest.starts_with("eyJ");
    if !is_jwt && !TOKEN_PREFIXES.iter().any(|prefix| rest.starts_with(prefix)) {
        return None;
    }
    let end = run(text, word.start, |byte| is_word(byte) || byte == b'.');
    let token = text[word.start..end].trim_end_matches('.');
    let is_prose = token.bytes().all(|byte| !byte.is_ascii_digit() && !byte.is_ascii_uppercase());
    (token.len() >= MIN_TOKEN_BYTES && !is_prose).then(|| word.start..word.start + token.len())
}

/// `Bearer X`. Unless `surely`, "bearer token missing" is left alone.
fn after_scheme(text: &str, word: &Range<usize>, surely: bool) -> Option<Range<usize>> {
    SCHEMES.iter().find(|scheme| text[word.clone()].eq_ignore_ascii_case(scheme))?;
    let start = run(text, word.end, |byte| byte == b' ');
    let end = run(text, start, |byte| is_word(byte) || b".~+/=".contains(&byte));
    let value = text[start..end].trim_end_matches('.');
    let is_prose = value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let is_parameter = value.ends_with('=') && text[end..].starts_with('"');
    let is_credential = surely || (!is_prose && !is_parameter && value.len() >= 6);
    (start > word.end && !value.is_empty() && is_credential).then(|| start..start + value.len())
}

/// `token=X`, `"token": "X"`, `\"token\":\"X\"` and `--token X`.
fn named_value(text: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let name = &text[word.clone()];
    let after_name = run(text, word.end, |byte| b"\\\"'".contains(&byte));
    let separator = run(text, after_name, |byte| byte == b' ');
    let is_assigned =
        text[separator..].starts_with([':', '=']) && !text[separator..].starts_with("://");
    let is_flag = name.starts_with("--") && text[after_name..].starts_with([' ', ',']);
    if !(is_assigned || is_flag) || name.len() > MAX_NAME_BYTES || !is_sensitive_name(name) {
        return None;
    }
    let opening = run(text, separator, |byte| b":=>, ".contains(&byte));
    let start = run(text, opening, |byte| b"\\\"'".contains(&byte));
    let quote = &text[opening..start];
    let end = if quote.len() >= 2 && !quote.contains('\\') {
        start
    } else if !quote.is_empty() {
        closing_quote(text, start, quote)
    } else if name.to_ascii_lowercase().ends_with("cookie") {
        run(text, start, |byte| byte != b'\n' && byte != b'\r')
    } else if let Some(credential) = after_scheme(text, &(start..run(text, start, is_word)), true) {
        return Some(credential);
    } else {
        run(text, start, |byte| is_unquoted(byte) && !b",;&)}]".contains(&byte))
    };
    // In "token: Required" and "no credentials: timeout", what follows is prose and says what broke.
    let value = &text[start..end];
    let is_prose = &text[word.end..start] == ": " && !name.to_ascii_lowercase().contains("pass");
    let mut parts = value.trim_end_matches(['.', ':']).split('_').map(vocabulary::look_up);
    let is_plain = parts.next().flatten().is_some_and(|first| first.is_commonest)
        && parts.all(|part| part.is_some());
    let complaints = ["required", "invalid", "expected", "missing", "none", "null", "undefined"];
    let is_complaint = complaints.iter().any(|it| value.eq_ignore_ascii_case(it))
        || (is_prose && is_plain)
        || (is_prose && is_constant(value) && is_sensitive_name(value));
    (end > start && !is_complaint).then_some(start..end)
}

fn closing_quote(text: &str, start: usize, quote: &str) -> usize {
    let mut closings = text[start..].match_indices(quote).map(|(at, _)| start + at);
    closings.find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len())
}

/// Long random-looking words are often private, and no help in an error.
pub(super) fn random_words(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    scan_words(text, |word| {
        if looks_random(&text[word.clone()]) {
            let end = run(text, word.start, |byte| is_word(byte) || b"+/=".contains(&byte));
            let is_path = text[word.end..].starts_with('/') && text[..word.start].ends_with('/');
            spans.push(secret(word.start..if is_path { word.end } else { end }));
        }
        word.end
    });
    spans
}

pub(super) fn addresses(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let is_address = |byte: u8| is_word(byte) || b".+%".contains(&byte);
    for (at, _) in text.match_indices('@') {
        let local =
            text.as_bytes()[..at].iter().rev().take_while(|&&byte| is_address(byte)).count();
        let domain = text[at + 1..run(text, at + 1, is_address)].trim_end_matches('.');
        let ending = domain.rsplit_once('.').map_or("", |(_, ending)| ending);
        if local > 0 && ending.len() >= 2 && ending.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let range = at - local..at + 1 + domain.len();
            spans.push(Span { range, mask: Mask::Email });
        }
    }
    spans
}

/// Names and dates change between letters and digits a few times; keys and UUIDs, all along.
pub(super) fn looks_random(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|pair| {
        (pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic())
            || (pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit())
    });
    word.len() >= 20 && changes.count() >= 5
}

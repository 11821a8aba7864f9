//! Tells a code, a version or a limit from a number that may be data, such as a price or a phone's.

use std::net::Ipv4Addr;

use super::words::Word;

/// The number after one of these is the program's own.
const LABELS: &str = "char code col column errno error exit http least limit line max maximum min \
    minimum most port position signal sqlstate status statuscode status_code version";
/// These make a `code` a person's.
const PERSONAL_CODES: &str = "access area confirmation pin post postal security verification zip";
const UNITS: &str = "attempts bit bytes characters chars errors gb hour hours items kb kib mb mib \
    milliseconds minutes ms requests retries rows s sec seconds times tokens validation";
const STATUSES: &str = "200 301 302 400 401 402 403 404 405 406 408 409 410 412 413 415 422 429 \
    500 501 502 503 504 529";
/// Of codes such as `ORA-00942` and `TS2304`.
const CODE_PREFIXES: &str = "AADSTS CS E ORA- PGRST SQL TS";
/// A phone number has more.
const MAX_DIGITS: usize = 6;

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn is_digits(text: &str) -> bool {
    (1..=MAX_DIGITS).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit())
}

/// Whether `words[at]`, which has digits in it, is vouched for by its form or its neighbours.
pub(super) fn is_code(words: &[Word<'_>], at: usize) -> bool {
    let (word, previous, next) = (&words[at], words[..at].last(), words.get(at + 1));
    let text = word.text;
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));

    let is_labelled = previous.is_some_and(|label| {
        is_among(label.text, LABELS)
            && word.gap_after(label).chars().all(|it| " :=-([#\"'/".contains(it))
            && !words[..at - 1].last().is_some_and(|it| is_among(it.text, PERSONAL_CODES))
    });
    let has_unit = !number.is_empty()
        && (is_among(unit, UNITS)
            || next.is_some_and(|next| next.gap_after(word) == " " && is_among(next.text, UNITS)));
    // A port, or a line of a file.
    let is_place = previous.is_some_and(|previous| {
        let is_host = previous.text == "localhost"
            || previous.before.ends_with("://")
            || previous.before.ends_with('@');
        word.gap_after(previous) == ":" && (is_host || previous.text.contains('.'))
    });
    let is_prefixed =
        CODE_PREFIXES.split(' ').any(|prefix| text.strip_prefix(prefix).is_some_and(is_digits));
    let is_json_rpc = word.before.ends_with('-') && text.len() == 5 && text.starts_with("32");
    (is_short && (is_labelled || has_unit || is_place || is_prefixed || is_json_rpc))
        || is_status(word, previous, next)
        || is_version(text.trim_start_matches('v'))
        || is_revision(word)
        || is_internal_address(text)
}

/// `404 Not Found` and `failed: 404`, but not `the price is 404` or `(404) 555-0132`.
fn is_status(word: &Word<'_>, previous: Option<&Word<'_>>, next: Option<&Word<'_>>) -> bool {
    let before = word.before.trim_end_matches(' ');
    let is_set_off = before.is_empty()
        || before.ends_with([':', '(', '[', '\n', '\''])
        || previous.is_some_and(|word| is_among(word.text, "got received responded returned with"))
        || next.is_some_and(|it| it.text.starts_with(char::is_uppercase));
    let is_in_longer_number =
        next.is_some_and(|next| next.is_number() && next.gap_after(word).len() <= 2);
    is_among(word.text, STATUSES) && is_set_off && !is_in_longer_number
}

/// `1.32.3`, but not `415.555.0132` or `12.5.1980`.
fn is_version(text: &str) -> bool {
    let numbers: Vec<_> = text.split('-').next().unwrap_or(text).split('.').collect();
    let is_plain = |it: &&str| is_digits(it) && (it.len() == 1 || !it.starts_with('0'));
    matches!(numbers[..], [major, _, patch] if major.len() != 3 && patch.len() <= 3)
        && numbers.iter().all(is_plain)
        && text.len() <= 16
}

/// The protocol's versions are dates. Any other date may be a birthday.
fn is_revision(word: &Word<'_>) -> bool {
    let is_date = word.text.len() == 10 && word.text.starts_with("202");
    is_date && mcpblame_record::text::suffix(word.before, 120).contains("version")
}

/// A public one may be a person's.
fn is_internal_address(text: &str) -> bool {
    let address = text.split(':').next().and_then(|it| it.parse::<Ipv4Addr>().ok());
    address.is_some_and(|address| {
        address.is_loopback() || address.is_private() || address.is_unspecified()
    })
}

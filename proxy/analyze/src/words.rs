//! The small pieces that sentences are made of.

use mcpblame_record::Timestamp;
use mcpblame_record::display::pluralize;

const QUOTED_CHARACTERS: usize = 160;
const NAMED_ITEMS: usize = 3;

/// `2026-03-02 12:00:00Z` or `2026-03-02 13:00:00+01:00`, with milliseconds if `is_fine`.
pub fn moment(time: Timestamp, is_fine: bool) -> String {
    time.formatted(if is_fine { "%F %T%.3f" } else { "%F %T" }) + &time.shown_offset()
}

/// Two moments, of which the second leaves out a day that is the same.
pub(crate) fn stretch(first: String, last: &str) -> String {
    let same_day = first.split_once(' ').and_then(|(day, _)| last.strip_prefix(day));
    format!("{first} to {}", same_day.unwrap_or(last).trim())
}

/// In its largest whole unit: "30 seconds", or "2 hours".
pub(crate) fn length(seconds: i64) -> String {
    let units = [(3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, "second"));
    pluralize((seconds / size) as u64, unit)
}

/// "all 5 calls", "3 of 5 calls", or "the one call".
pub(crate) fn part_of(part: u64, whole: u64, noun: &str) -> String {
    match (part == whole, whole) {
        (true, 1) => format!("the one {noun}"),
        (true, 2) => format!("both {noun}s"),
        (true, _) => format!("all {}", pluralize(whole, noun)),
        (false, _) => format!("{part} of {}", pluralize(whole, noun)),
    }
}

/// "a, b and c", or "a, b, c and 4 more".
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>, joiner: &str) -> String {
    let mut items: Vec<_> = items.into_iter().map(|it| it.as_ref().to_owned()).collect();
    if items.len() > NAMED_ITEMS + 1 {
        let more = format!("{} more", items.len() - NAMED_ITEMS);
        items.splice(NAMED_ITEMS.., [more]);
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {joiner} {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// On one line, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    quoted_within(text, QUOTED_CHARACTERS)
}

pub fn quoted_within(text: &str, characters: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(characters) {
        Some((end, _)) => format!("“{}…”", &line[..end]),
        None => format!("“{line}”"),
    }
}

pub(crate) fn capitalised(sentence: &str) -> String {
    let mut characters = sentence.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

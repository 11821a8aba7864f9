//! Decides which words may be stored. A word is masked unless something here vouches for it.

use super::vocabulary::{self, Entry, ToolWords};
use super::words::{self, QUOTES, Word};
use super::{Known, numbers};

/// A file of these kinds is named by a person, for what is in it.
const DOCUMENT_ENDINGS: &str = "7z avi bak bmp csv dcm doc docx eml epub gif gz heic htm html ics \
    jpeg jpg key m4a md mov mp3 mp4 msg numbers odp ods odt pages parquet pdf png ppt pptx psd rar \
    rtf svg tar tex tif tiff tsv txt vcf wav webp xls xlsm xlsx zip";
const HOME_FOLDERS: [&str; 3] = ["home/", "Users/", "Users\\"];
/// As in `sha256` and `python3.11`. More make an id.
const MAX_DIGITS_IN_A_NAME: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vouched {
    /// By its place, or because it is the name of the tool or of an argument.
    Code,
    /// It is no name, however it is written.
    Technical,
    /// With a capital it may be a name, as `Page` and `Rose` are.
    Ordinary {
        is_commonest: bool,
    },
    No,
}

/// By its spelling alone. A compound such as `read_file` needs each of its parts to be known.
pub(super) fn by_spelling(word: &str, tools: Option<&ToolWords>) -> Vouched {
    let word = words::without_contraction(word);
    let is_listed = |text: &str| tools.is_some_and(|it| it.has(text));
    let technical = Entry { is_technical: true, is_commonest: false };
    // `MySQL` and `IDs` are known as they stand, and not by their parts.
    let entry = |text: &str| match vocabulary::look_up(text) {
        None => is_listed(text).then_some(technical),
        known => known,
    };
    let of_entry = |entry: Entry| match entry.is_technical {
        true => Vouched::Technical,
        false => Vouched::Ordinary { is_commonest: entry.is_commonest },
    };
    if let Some(whole) = entry(word) {
        return of_entry(whole);
    }
    let (mut digits, mut known, mut is_technical) = (0, 0, false);
    for part in words::parts(word) {
        if part.as_bytes()[0].is_ascii_digit() {
            digits += part.len();
        } else if part.len() > 1 && !(is_abbreviation(part) && entry(part).is_none()) {
            let Some(entry) = entry(part) else { return Vouched::No };
            (known, is_technical) = (known + 1, is_technical || entry.is_technical);
        }
    }
    match known {
        0 if word.len() > 3 || is_abbreviation(word) || digits == word.len() && digits > 1 => {
            Vouched::No
        }
        _ if digits > MAX_DIGITS_IN_A_NAME => Vouched::No,
        _ => of_entry(Entry { is_technical: is_technical || known == 0, is_commonest: false }),
    }
}

/// As `rls` is in `rls_enabled`. A name has a vowel.
fn is_abbreviation(part: &str) -> bool {
    (3..=5).contains(&part.len())
        && part.bytes().all(|byte| byte.is_ascii_alphabetic() && !b"aeiouyAEIOUY".contains(&byte))
}

fn is_document(word: &str) -> bool {
    let ending = word.rsplit_once('.').map(|it| it.1);
    ending.is_some_and(|ending| {
        DOCUMENT_ENDINGS.split(' ').any(|known| ending.eq_ignore_ascii_case(known))
    })
}

fn alone(words: &[Word<'_>], at: usize, known: &Known<'_>) -> Vouched {
    let word = &words[at];
    let has_digits = word.text.contains(|it: char| it.is_ascii_digit());
    match by_spelling(word.text, known.tools) {
        _ if is_document(word.text) || HOME_FOLDERS.iter().any(|it| word.before.ends_with(it)) => {
            Vouched::No
        }
        // Without the request, whatever is quoted or is not an error's own word may be from it.
        Vouched::Ordinary { is_commonest: false } if known.lacks_arguments => Vouched::No,
        _ if known.lacks_arguments && word.is_quoted => Vouched::No,
        _ if has_digits && numbers::is_code(words, at) => Vouched::Technical,
        // The host that a server dials is what an engineer looks for first.
        Vouched::No if word.before.ends_with("://") && !known.lacks_arguments => {
            if word.is_number() { Vouched::No } else { Vouched::Technical }
        }
        vouched => vouched,
    }
}

/// For each word. `is_code` says which are that.
pub(super) fn judge(words: &[Word<'_>], is_code: &[bool], known: &Known<'_>) -> Vec<Vouched> {
    let of_word = |at: usize| if is_code[at] { Vouched::Code } else { alone(words, at, known) };
    let mut all: Vec<_> = (0..words.len()).map(of_word).collect();

    let is_capitalized = |word: &Word<'_>| {
        word.text.starts_with(|it: char| !it.is_lowercase() && it.is_alphabetic())
    };
    let go_together = |left: &Word<'_>, right: &Word<'_>| {
        is_capitalized(left) && is_capitalized(right) && right.gap_after(left) == " "
    };
    let mut start = 0;
    for run in words.chunk_by(go_together) {
        let vouched = &mut all[start..start + run.len()];
        if is_capitalized(&run[0]) && is_proper_name(run, vouched) {
            let skipped = usize::from(starts_sentence(&run[0]) && vouched[0] == Vouched::Technical);
            let named = vouched[skipped..].iter_mut().filter(|it| **it != Vouched::Code);
            named.for_each(|it| *it = Vouched::No);
        }
        start += run.len();
    }
    all
}

fn starts_sentence(word: &Word<'_>) -> bool {
    let before = word.before.trim_end_matches(|it| it == ' ' || QUOTES.contains(&it));
    !before.ends_with(|it: char| it.is_alphanumeric() || matches!(it, ',' | '/' | '\\' | '='))
}

/// Of a run of words with capitals. `Mark Page` and `Main Street` are, and `Internal Server Error`
/// and the start of `Page not found` are not.
fn is_proper_name(run: &[Word<'_>], vouched: &[Vouched]) -> bool {
    let rest = run[run.len() - 1].after;
    let is_prose = |next: char| !next.is_uppercase() && !next.is_whitespace();
    let goes_on =
        rest.starts_with(':') || rest.strip_prefix(' ').is_some_and(|it| it.starts_with(is_prose));
    let mut doubtful =
        vouched.iter().enumerate().filter(|it| !matches!(it.1, Vouched::Code | Vouched::Technical));
    match (doubtful.next(), doubtful.next()) {
        (None, _) => false,
        (Some((at, Vouched::Ordinary { is_commonest })), None) => {
            let opens_prose = at == 0 && starts_sentence(&run[0]) && goes_on;
            !(opens_prose || (*is_commonest && run.len() > 1))
        }
        _ => true,
    }
}

/// Whether a key in a result may be stored as the name of a field.
pub(crate) fn is_field_name(name: &str, tools: &ToolWords) -> bool {
    match by_spelling(name, Some(tools)) {
        Vouched::Ordinary { .. } => !name.starts_with(char::is_uppercase) || tools.has(name),
        vouched => vouched != Vouched::No,
    }
}

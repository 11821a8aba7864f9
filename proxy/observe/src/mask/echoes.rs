//! Finds where text repeats a request's values, in any order or case, escaped or not.
//!
//! Most such words would be masked anyway. This finds the ordinary ones too, and names their
//! argument. The work is one pass over the values, however many there are.

use std::cell::LazyCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::{Text, text};
use unicode_normalization::UnicodeNormalization;

use super::unescape::Unescaped;
use super::vocabulary::{self, Entry};
use super::words::{self, Word};
use super::{Known, Mask, Span, is_sensitive_name};
use crate::digest::digest;

/// This many words in a value's own order are a passage from it, with the commonest among them.
const PASSAGE_WORDS: usize = 4;
/// A longer value is no name.
const MAX_SLUG_BYTES: usize = 64;
/// Members of `params` that are protocol, not data.
const NOT_VALUES: &[&str] =
    &["name", "protocolVersion", "capabilities", "clientInfo", "task", "ref", "level"];

/// A part of one of the text's words.
struct Part<'t> {
    text: &'t str,
    key: u64,
    word: usize,
}

/// A value all of whose parts are in the text.
struct Whole {
    argument: Text,
    /// What it has before its first word and after its last, such as the slash of a path.
    edges: [String; 2],
}

struct Search<'t> {
    words: &'t [Word<'t>],
    parts: Vec<Part<'t>>,
    /// For each part of the text, the first argument found to have it.
    owners: HashMap<u64, Option<Text>>,
    /// Parts of the text that follow each other in some value.
    pairs: HashSet<[u64; 2]>,
    /// By the number of their parts, and the sum of those parts' keys, which no order changes.
    wholes: HashMap<usize, HashMap<u64, Whole>>,
}

fn key(part: &str) -> u64 {
    match part.contains(char::is_uppercase) {
        true => digest(part.to_lowercase()),
        false => digest(part),
    }
}

fn is_number(part: &Part<'_>) -> bool {
    part.text.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether it is too rare to be both in the text and in a value by chance.
fn is_telling(part: &Part<'_>) -> bool {
    // Such as the ending of a file's name.
    let is_short = part.text.len() <= 3;
    let is_usual = |entry: Entry| entry.is_commonest || (entry.is_technical && is_short);
    part.text.len() > 1 && !vocabulary::look_up(part.text).is_some_and(is_usual)
}

/// A number may be the error's own, and its signature must not depend on that.
fn mask_of(run: &[Part<'_>], argument: &Text) -> Mask {
    if run.iter().all(is_number) { Mask::Number } else { Mask::Argument(argument.clone()) }
}

/// `is_code` says of each word whether it is that. Such a word is an echo only of a rare word.
pub(super) fn find(words: &[Word<'_>], is_code: &[bool], known: &Known<'_>) -> Vec<Span> {
    let parts = words.iter().enumerate().flat_map(|(word, whole)| {
        let own = words::parts(words::without_contraction(whole.text));
        own.map(move |text| Part { text, key: key(text), word })
    });
    let parts: Vec<_> = parts.collect();
    let owners = parts.iter().map(|it| (it.key, None)).collect();
    let (pairs, wholes) = Default::default();
    let mut search = Search { words, parts, owners, pairs, wholes };
    known.requests.iter().for_each(|raw| search.look_in(raw, false));
    known.earlier.iter().for_each(|raw| search.look_in(raw, true));

    let mut spans = search.whole_values(is_code);
    spans.extend(search.passages(is_code));
    spans.extend(search.single_words(is_code));
    spans
}

impl Search<'_> {
    fn look_in(&mut self, request: &[u8], is_earlier: bool) {
        let Some(params) = Json::whole(request).get("params") else { return };
        let mut look = |name: &str, value: Json<'_>| self.look_for_all(name, value, is_earlier);
        if params.kind() != JsonType::Object {
            look("params", params);
        }
        for (key, value) in params.members() {
            if key == "arguments" && value.kind() == JsonType::Object {
                value.members().for_each(|(name, value)| look(&name, value));
            } else if key == "_meta" {
                let own = value.members().filter(|(name, _)| {
                    !name.starts_with("io.modelcontextprotocol/") && name != "progressToken"
                });
                own.for_each(|(_, value)| look("_meta", value));
            } else if !NOT_VALUES.contains(&&*key) {
                look(&key, value);
            }
        }
    }

    fn look_for_all(&mut self, name: &str, value: Json<'_>, is_earlier: bool) {
        let argument = LazyCell::new(|| text::name(name));
        let mut key = None;
        for (token, is_key) in value.tokens() {
            if is_key {
                key = Some(token);
                continue;
            }
            let Some(text) = token.as_text() else { continue };
            let is_secret = || {
                let key = key.and_then(Json::as_str);
                is_sensitive_name(name) || key.is_some_and(|it| is_sensitive_name(&it))
            };
            if !is_earlier || self.has_opening_of(&text, is_secret) {
                self.look_for(&text, &argument);
                if text.len() <= MAX_SLUG_BYTES {
                    self.look_for_slugs(&text, &argument);
                }
                if text.contains(['\\', '%', '&']) {
                    self.look_for(&Unescaped::new(&text).text, &argument);
                }
            }
        }
    }

    /// An error's own words will be somewhere among the earlier requests, so one word proves nothing.
    fn has_opening_of(&self, value: &str, is_secret: impl Fn() -> bool) -> bool {
        let opening: Vec<_> = words::parts(value).take(PASSAGE_WORDS).map(key).collect();
        let is_it = |run: &[Part<'_>]| run.iter().map(|it| &it.key).eq(&opening);
        opening.first().is_some_and(|it| self.owners.contains_key(it))
            && (opening.len() > 1 || is_secret())
            && self.parts.windows(opening.len()).any(is_it)
    }

    fn look_for(&mut self, value: &str, argument: &Text) {
        let (mut count, mut sum, mut is_whole, mut last) = (0, 0u64, true, None);
        let own = words::split(value).flat_map(|it| words::parts(words::without_contraction(it.1)));
        for key in own.map(key) {
            let owner = self.owners.get_mut(&key);
            let found = owner.map(|it| it.get_or_insert_with(|| argument.clone())).map(|_| key);
            self.pairs.extend(last.zip(found).map(<[_; 2]>::from));
            (count, sum, last) = (count + 1, sum.wrapping_add(key), found);
            is_whole &= found.is_some();
        }
        if is_whole && (1..=self.parts.len()).contains(&count) {
            let is_edge = |it: char| !it.is_alphanumeric();
            let start = &value[..value.len() - value.trim_start_matches(is_edge).len()];
            let edges = [start, &value[value.trim_end_matches(is_edge).len()..]];
            self.wholes.entry(count).or_default().entry(sum).or_insert_with(|| Whole {
                argument: argument.clone(),
                edges: edges.map(|it| it.trim().to_owned()),
            });
        }
    }

    /// A host or a key is made from a name by dropping its accents, and often its spaces too.
    fn look_for_slugs(&mut self, value: &str, argument: &Text) {
        let plain: String = value.nfd().filter(char::is_ascii).collect();
        let parts: Vec<_> = words::parts(&plain).collect();
        let joined = parts.windows(2).chain([&parts[..]]).map(|run| run.concat());
        for slug in parts.iter().map(|part| part.to_string()).chain(joined) {
            if let Some(owner) = self.owners.get_mut(&key(&slug)) {
                owner.get_or_insert_with(|| argument.clone());
            }
        }
    }

    fn range_of(&self, run: &[Part<'_>]) -> Range<usize> {
        self.words[run[0].word].start..self.words[run[run.len() - 1].word].range().end
    }

    fn owner(&self, part: &Part<'_>) -> Option<&Text> {
        self.owners[&part.key].as_ref()
    }

    /// Whether a run of parts begins and ends where words do.
    fn fills_its_words(&self, run: Range<usize>) -> bool {
        let is_edge = |at: usize| {
            at == 0 || self.parts.get(at).is_none_or(|it| it.word != self.parts[at - 1].word)
        };
        is_edge(run.start) && is_edge(run.end)
    }

    fn whole_values(&self, is_code: &[bool]) -> Vec<Span> {
        let mut sums = vec![0u64];
        self.parts.iter().for_each(|part| sums.push(sums[sums.len() - 1].wrapping_add(part.key)));
        let mut spans = Vec::new();
        for (&count, wholes) in &self.wholes {
            for (start, run) in self.parts.windows(count).enumerate() {
                let Some(whole) = wholes.get(&sums[start + count].wrapping_sub(sums[start])) else {
                    continue;
                };
                let (first, last) = (&self.words[run[0].word], &self.words[run[count - 1].word]);
                let is_plain = self.fills_its_words(start..start + count) && !is_code[run[0].word];
                if !is_plain && !run.iter().any(|it| is_telling(it)) {
                    continue;
                }
                let [left, right] = &whole.edges;
                let mut range = self.range_of(run);
                range.start -= if first.before.ends_with(left) { left.len() } else { 0 };
                range.end += if last.after.starts_with(right) { right.len() } else { 0 };
                spans.push(Span { range, mask: mask_of(run, &whole.argument) });
            }
        }
        spans
    }

    /// Parts in a value's own order: several words, a quotation, or a compound such as `user_id`.
    fn passages(&self, is_code: &[bool]) -> Vec<Span> {
        let follows =
            |left: &Part<'_>, right: &Part<'_>| self.pairs.contains(&[left.key, right.key]);
        let (mut spans, mut start) = (Vec::new(), 0);
        for run in self.parts.chunk_by(follows) {
            let Some(argument) = self.owner(&run[0]) else {
                start += run.len();
                continue;
            };
            let mut add = |run: &[Part<'_>]| {
                spans.push(Span { range: self.range_of(run), mask: mask_of(run, argument) })
            };
            let covered = &self.words[run[0].word..=run[run.len() - 1].word];
            let is_rare =
                run.iter().any(|part| is_telling(part) || self.words[part.word].is_quoted);
            if covered.len() >= PASSAGE_WORDS && is_rare {
                add(run);
            }
            for own in run.chunk_by(|left, right| left.word == right.word) {
                let word = &self.words[own[0].word];
                let is_quotation = word.is_quoted
                    && word.before.ends_with(words::QUOTES)
                    && word.after.starts_with(words::QUOTES);
                let is_compound = own.len() > 1 && !own.iter().all(is_number);
                if (is_quotation || is_compound)
                    && self.fills_its_words(start..start + own.len())
                    && !is_code[own[0].word]
                {
                    add(own);
                }
                start += own.len();
            }
        }
        spans
    }

    fn single_words(&self, is_code: &[bool]) -> impl Iterator<Item = Span> {
        self.parts.iter().filter(|it| is_telling(it)).filter_map(move |part| {
            let (word, argument) = (&self.words[part.word], self.owner(part)?);
            // A long value has many small numbers, as a version or a stack trace does.
            let is_by_chance = is_number(part) && (word.text != part.text || is_code[part.word]);
            let mask = mask_of(std::slice::from_ref(part), argument);
            (!is_by_chance).then(|| Span { range: word.range(), mask })
        })
    }
}

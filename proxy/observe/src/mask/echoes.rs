//! Finds where text repeats a known value: whole or in part, in any case, escaped or not.
//!
//! Validators shorten long values and frameworks escape them, so whole-value search would miss
//! many. Instead, any eight bytes that the text shares with a value are taken for an echo. The
//! work is one pass over the text and one over the values, however many there are.

use foldhash::HashMap;

use super::{Known, SECRET, Span};
use crate::json::{self, Json, Kind};
use crate::text::{self, Text};

const GRAM: usize = 8;
/// A shorter value must stand as a word of its own: `2` is not an echo in `-32602`.
const SHORTEST_INSIDE_A_WORD: usize = 6;
/// Members of `params` that are protocol, not data.
const NOT_VALUES: &[&str] =
    &["name", "_meta", "protocolVersion", "capabilities", "clientInfo", "task", "ref", "level"];

pub(super) fn find(text: &str, known: &Known<'_>) -> Vec<Span> {
    let mut search = Search::new(text);
    for secret in &known.secrets {
        search.look_for(secret, &Text::new_static(SECRET));
    }
    let all_params = known.requests.iter().filter_map(|raw| Json::whole(raw).get("params"));
    for params in all_params {
        if params.kind() != Kind::Object {
            search.look_for_all("params", params);
        }
        for (key, value) in params.members() {
            if key == "arguments" && value.kind() == Kind::Object {
                value.members().for_each(|(name, value)| search.look_for_all(&name, value));
            } else if !NOT_VALUES.contains(&&*key) {
                search.look_for_all(&key, value);
            }
        }
    }
    search.spans()
}

struct Search {
    folded: Vec<u8>,
    /// For each folded byte, where its character starts and ends in the text.
    origins: Vec<(usize, usize)>,
    /// Every gram of the text, and the first value found to share it.
    grams: HashMap<[u8; GRAM], Option<Text>>,
    short_values: HashMap<Vec<u8>, Text>,
}

impl Search {
    /// Enough for every short value that a real request has.
    const MOST_SHORT_VALUES: usize = 1 << 16;

    fn new(text: &str) -> Self {
        let (mut folded, mut origins) = (Vec::new(), Vec::new());
        fold(text, |byte, origin| {
            folded.push(byte);
            origins.push(origin);
        });
        let grams = folded.windows(GRAM).filter_map(|gram| Some((gram.try_into().ok()?, None)));
        Self { grams: grams.collect(), folded, origins, short_values: HashMap::default() }
    }

    fn look_for_all(&mut self, name: &str, value: Json<'_>) {
        let label = Text::from(format!("<arg:{}>", text::name(name)));
        for (token, _) in value.tokens().filter(|(_, is_key)| !is_key) {
            if let Some(text) = token.as_text() {
                self.look_for(text.trim(), &label);
            }
        }
    }

    fn look_for(&mut self, value: &str, label: &Text) {
        let (mut window, mut length) = (0u64, 0);
        fold(value, |byte, _| {
            window = window << 8 | u64::from(byte);
            length += 1;
            if length >= GRAM
                && let Some(owner @ None) = self.grams.get_mut(&window.to_be_bytes())
            {
                *owner = Some(label.clone());
            }
        });
        if (1..GRAM).contains(&length) {
            let bytes = &window.to_be_bytes()[GRAM - length..];
            let is_worth_keeping = self.short_values.len() < Self::MOST_SHORT_VALUES
                || memchr::memmem::find(&self.folded, bytes).is_some();
            if is_worth_keeping && bytes.iter().any(|&byte| is_word(byte)) {
                self.short_values.entry(bytes.to_vec()).or_insert_with(|| label.clone());
            }
        }
    }

    fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        let mut add = |start: usize, length: usize, label: &Text| {
            let range = self.origins[start].0..self.origins[start + length - 1].1;
            spans.push(Span { range, replacement: label.clone() });
        };
        for (start, gram) in self.folded.windows(GRAM).enumerate() {
            if let Some(Some(label)) = self.grams.get(gram) {
                add(start, GRAM, label);
            }
        }
        let mut lengths = [false; GRAM];
        self.short_values.keys().for_each(|value| lengths[value.len()] = true);
        for length in (1..GRAM).rev().filter(|&length| lengths[length]) {
            for (start, bytes) in self.folded.windows(length).enumerate() {
                if let Some(label) = self.short_values.get(bytes)
                    && (length >= SHORTEST_INSIDE_A_WORD || self.stands_alone(start, length))
                {
                    add(start, length, label);
                }
            }
        }
        spans
    }

    fn stands_alone(&self, start: usize, length: usize) -> bool {
        let joins = |left: usize| {
            let pair = self.folded.get(left..left + 2);
            // Chinese and Japanese have no spaces, so only ASCII letters join into words.
            pair.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
        };
        !(start > 0 && joins(start - 1) || joins(start + length - 1))
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Gives the text's bytes in lower case, with backslash, percent and HTML escapes undone.
fn fold(text: &str, mut each: impl FnMut(u8, (usize, usize))) {
    const ENTITIES: [(&str, char); 6] = [
        ("&amp;", '&'),
        ("&lt;", '<'),
        ("&gt;", '>'),
        ("&quot;", '"'),
        ("&#39;", '\''),
        ("&#x27;", '\''),
    ];
    let mut at = 0;
    while let Some(plain) = text[at..].chars().next() {
        let rest = &text[at..];
        let escaped = match plain {
            '\\' => Some(json::escape(rest.as_bytes())),
            '%' => percent_escape(rest.as_bytes()),
            '&' => ENTITIES.iter().find(|it| rest.starts_with(it.0)).map(|it| (it.1, it.0.len())),
            _ => None,
        };
        let (character, length) = escaped.unwrap_or((plain, plain.len_utf8()));
        let origin = (at, at + length);
        match character {
            '+' => each(b' ', origin),
            _ if character.is_ascii() => each((character as u8).to_ascii_lowercase(), origin),
            _ => {
                for lower in character.to_lowercase() {
                    lower.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| each(byte, origin));
                }
            }
        }
        at += length;
    }
}

fn percent_escape(bytes: &[u8]) -> Option<(char, usize)> {
    (1..=4).find_map(|count| {
        let decoded: Vec<u8> = percent_encoding::percent_decode(bytes.get(..3 * count)?).collect();
        let text = std::str::from_utf8(&decoded).ok().filter(|_| decoded.len() == count)?;
        Some((text.chars().next()?, 3 * count))
    })
}

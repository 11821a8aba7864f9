//! The words that are known to be nobody's data. `scripts/vocabulary.py` makes the three lists.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::unescape::Unescaped;
use super::words;
use crate::digest::digest;

/// No word in the lists is longer.
const MAX_WORD_BYTES: usize = 32;
/// Over all the lists that one proxy sees. GitHub's server has about 1,500.
const MAX_TOOL_WORDS: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    /// Software uses it widely, and it is no name of a person or a place. Capitals make it none either.
    pub(super) is_technical: bool,
    /// So many errors use it that it is no echo, even if an argument has it too.
    pub(super) is_commonest: bool,
}

static ENTRIES: LazyLock<HashMap<&[u8], Entry>> = LazyLock::new(|| {
    let lines = |list: &'static str| list.lines().map(str::as_bytes);
    let entry = |is_technical| move |word| (word, Entry { is_technical, is_commonest: false });
    let mut entries: HashMap<_, _> = lines(include_str!("vocabulary/ordinary.txt"))
        .map(entry(false))
        .chain(lines(include_str!("vocabulary/technical.txt")).map(entry(true)))
        .collect();
    for word in lines(include_str!("vocabulary/commonest.txt")) {
        entries.entry(word).or_default().is_commonest = true;
    }
    entries
});

/// In any case. `None` for a word that is not known.
pub(super) fn look_up(word: &str) -> Option<Entry> {
    let mut lower = [0; MAX_WORD_BYTES];
    let lower = lower.get_mut(..word.len())?;
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    ENTRIES.get(&*lower).copied()
}

/// The words of a server's tool lists, which are stored anyway.
#[derive(Default)]
pub struct ToolWords(HashSet<u64>);

impl ToolWords {
    pub fn add(&mut self, list: &str) {
        for (_, word) in words::split(&Unescaped::new(list).text) {
            if self.0.len() < MAX_TOOL_WORDS {
                self.0.extend(words::parts(word).chain([word]).map(key));
            }
        }
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.0.contains(&key(word))
    }
}

fn key(word: &str) -> u64 {
    digest(word.to_lowercase())
}

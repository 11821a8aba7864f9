//! Replaces and adds words of a command, at the very places that its parser has read.

use std::ops::Range;

/// Changes to a command. Each names its place by a slice of the command's own words.
#[derive(Default)]
pub(super) struct Edits<'a> {
    pub(super) replaced: Vec<(&'a str, String)>,
    /// Words, and the word that they go before.
    pub(super) added: Option<(Vec<String>, &'a str)>,
}

impl Edits<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.replaced.is_empty() && self.added.is_none()
    }

    pub(super) fn applied_to(mut self, own: &[&str]) -> Result<Vec<String>, String> {
        let mut words: Vec<_> = own.iter().map(ToString::to_string).collect();
        // From the end, so that each place is still where it was.
        self.replaced.sort_by_key(|it| std::cmp::Reverse(it.0.as_ptr().addr()));
        self.replaced.dedup_by_key(|it| it.0.as_ptr());
        for (old, new) in &self.replaced {
            let (at, range) = place_of(old, own)?;
            words[at].replace_range(range, new);
        }
        if let Some((added, before)) = self.added {
            let (at, range) = place_of(before, own)?;
            if range.len() < own[at].len() {
                return Err("its dependencies have to be held too, inside a shell's line".into());
            }
            words.splice(at..at, added);
        }
        Ok(words)
    }
}

/// The word that `part` is a slice of, and where in it. The same text may also stand elsewhere.
pub(super) fn place_of(part: &str, words: &[&str]) -> Result<(usize, Range<usize>), String> {
    let within = |word: &str| {
        let start = part.as_ptr().addr().checked_sub(word.as_ptr().addr())?;
        Some(start..start + part.len()).filter(|it| it.end <= word.len() && !word.is_empty())
    };
    // An empty part follows a name, so it is at the end of a word and never at a start.
    let found = words.iter().enumerate().filter_map(|(at, word)| Some((at, within(word)?)));
    let mut found = found.filter(|it| it.1.end > 0);
    found.find(|it| it.0 > 0).ok_or("its `command` is a whole command line".into())
}

//! Reads one launcher's own words: its verb and its flags, up to what it is to run.

use mcpblame_observe::mask::is_sensitive_name;

use super::launchers::{Launcher, Role};

pub(super) struct Options<'a> {
    pub(super) role: Role,
    /// The values that mean something to us, each with that meaning and the word of its flag.
    values: Vec<(&'static str, &'a str, &'a str)>,
    /// A flag that may or may not have taken the word after it.
    pub(super) unknown: Option<&'a str>,
    /// The word that ends its flags. One more flag can go before it.
    pub(super) end: Option<&'a str>,
    /// How many words were its own.
    pub(super) length: usize,
}

impl<'a> Options<'a> {
    /// `None` if its verb is none that starts a server.
    pub(super) fn read(launcher: &Launcher, words: &[&'a str]) -> Option<Self> {
        let (values, unknown, end, length) = Default::default();
        let mut options = Self { role: Role::Opaque, values, unknown, end, length };
        let (mut verb, mut operands) = (String::new(), 0);
        let role_of = |verb: &str| launcher.verbs.iter().find(|it| it.0 == verb).map(|it| it.1);
        while let Some(&word) = words.get(options.length) {
            let longer = format!("{verb} {word}").trim_start().to_owned();
            let continues = |it: &str| it == longer || it.starts_with(&format!("{longer} "));
            let role = role_of(&verb);
            match role {
                _ if word == "--" => {
                    options.end.get_or_insert(word);
                    options.length += 1;
                    break;
                }
                _ if word.starts_with('-') || launcher.flag(word).is_some() => {
                    let next = words.get(options.length + 1).copied();
                    options.length += usize::from(options.take_flag(launcher, word, next));
                    if ["MODULE", "CODE", "LINE"].iter().any(|it| options.last(it).is_some()) {
                        options.end = Some(word);
                        options.length += 1;
                        break;
                    }
                }
                _ if !word.is_empty() && launcher.verbs.iter().any(|it| continues(it.0)) => {
                    verb = longer
                }
                Some(Role::Prefix(own) | Role::Remote(own)) if operands < own => operands += 1,
                _ => break,
            }
            options.length += 1;
        }
        options.end = options.end.or(words.get(options.length).copied());
        options.length = options.length.min(words.len());
        Some(Self { role: role_of(&verb)?, ..options })
    }

    /// Returns whether `next` is its value.
    fn take_flag(&mut self, launcher: &Launcher, word: &'a str, next: Option<&'a str>) -> bool {
        let (mut flag, mut attached) = match word.split_once('=') {
            Some((flag, value)) if word.starts_with("--") || flag.len() == 2 => (flag, Some(value)),
            _ => (word, None),
        };
        // Of `-ie`, only the last letter can take a value. `-eKEY` has its own.
        let letter;
        if launcher.flag(flag).is_none() && !word.starts_with("--") {
            let is_switch = |it: char| launcher.flag(&format!("-{it}")) == Some(None);
            let rest = word[1..].trim_start_matches(is_switch);
            let Some(first) = rest.chars().next() else { return false };
            letter = format!("-{first}");
            let value = Some(&rest[first.len_utf8()..]).filter(|it| !it.is_empty());
            (flag, attached) = (&letter, value.or(attached));
        }
        match (launcher.flag(flag), attached.or(next)) {
            (Some(Some(meaning)), Some(value)) => {
                self.values.push((meaning, value, word));
                attached.is_none()
            }
            (None, _) if !word.contains('=') => {
                self.unknown.get_or_insert(word);
                // The value of `--token` must not become the server's name.
                let takes_value = launcher.takes_values || is_sensitive_name(flag);
                takes_value && attached.is_none() && next.is_some_and(|it| !it.starts_with('-'))
            }
            _ => false,
        }
    }

    /// Each with the word of its flag.
    pub(super) fn all(&self, meaning: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.values.iter().filter(move |it| it.0 == meaning).map(|it| (it.1, it.2))
    }

    pub(super) fn last(&self, meaning: &str) -> Option<&'a str> {
        self.all(meaning).last().map(|it| it.0)
    }
}

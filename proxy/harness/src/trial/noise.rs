//! Compares the values of replies line by line, without what differs between two runs of one release.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::probe::values_in;

/// The endings of fields whose values two runs may share by chance, or that must differ between releases.
const VOLATILE: [&str; 9] =
    ["duration", "elapsed", "latency", "took", "uptime", "version", "_ms", "timems", "pid"];
const UNITS_OF_TIME: [&str; 7] = ["ms", "µs", "us", "s", "sec", "seconds", "milliseconds"];
/// Where a tool's text is. The Python SDK repeats it as structured content.
const PROSE: [&str; 3] =
    ["content/*/text", "structuredContent/result", "structuredContent/content"];
/// Added text that is longer than the reply was, and than this, is no mere remark.
const MAX_REMARK_BYTES: usize = 2000;

/// For each path in a result, the lines of its values.
pub(super) type Lines = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DifferenceKind {
    /// Text has been added that is unlike what was there.
    Remark,
    Order,
    More,
    Other,
}

pub(super) struct Change {
    pub(super) kind: DifferenceKind,
    pub(super) path: String,
    pub(super) lost: Vec<String>,
    pub(super) gained: Vec<String>,
}

/// What varies in the replies of one tool.
#[derive(Default)]
pub(super) struct Noise {
    /// Each a path, and a line with its numbers and ids taken out.
    varying: BTreeSet<(String, String)>,
    unordered: BTreeSet<String>,
}

/// `releases` are the names of the two that are compared.
pub(super) fn lines_of(result: &Value, releases: [&str; 2]) -> Lines {
    let lines = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let named = releases.iter().filter(|it| it.contains('.'));
        let text = named.fold(text, |text, release| text.replace(release, "<release>"));
        text.lines().map(without_durations).filter(|it| !it.is_empty()).collect::<Vec<_>>()
    };
    let is_compared = |path: &String| {
        path != "content/*/type" && !VOLATILE.iter().any(|it| path.to_lowercase().ends_with(it))
    };
    let all = values_in(result)
        .into_iter()
        .filter(|(path, values)| is_compared(path) && !values.is_empty());
    all.map(|(path, values)| (path, values.iter().flat_map(lines).collect())).collect()
}

/// It also makes all spacing alike.
fn without_durations(line: &str) -> String {
    let mut words: Vec<_> = line.split_whitespace().collect();
    let is_unit = |word: &str| UNITS_OF_TIME.contains(&word.trim_end_matches([')', ',', '.']));
    for at in 0..words.len() {
        let number = words[at].trim_start_matches('(');
        let unit = number.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
        let unit = if unit.is_empty() { words.get(at + 1).unwrap_or(&"") } else { unit };
        if number.starts_with(|it: char| it.is_ascii_digit()) && is_unit(unit) {
            words[at] = "<duration>";
        }
    }
    words.join(" ")
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty())
}

fn sorted_words(line: &str) -> String {
    let mut all: Vec<_> = words(line).collect();
    all.sort_unstable();
    all.join(" ")
}

/// A run of numbers, as in a time or a UUID, becomes one mark.
fn pattern(line: &str) -> String {
    let is_id = |word: &str| {
        word.contains(|it: char| it.is_ascii_digit())
            || word.len() >= 4 && word.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let mut all: Vec<_> = words(line).map(|word| if is_id(word) { "#" } else { word }).collect();
    all.dedup_by(|a, b| *a == "#" && *b == "#");
    all.join(" ")
}

/// How a line begins, with each word as one letter. The items of a listing share that.
fn outline(line: &str) -> Vec<char> {
    let mut all: Vec<_> =
        line.chars().map(|it| if it.is_alphanumeric() { 'a' } else { it }).collect();
    all.dedup();
    all.truncate(3);
    all
}

/// The indexes of the items of `all` that are left when each of `taken` has taken one that is equal.
fn beyond<'a>(all: &[String], taken: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    taken.into_iter().for_each(|it| *counts.entry(it.as_str()).or_default() += 1);
    let is_left = |at: &usize| {
        counts.get_mut(all[*at].as_str()).filter(|it| **it > 0).map(|count| *count -= 1).is_none()
    };
    (0..all.len()).filter(is_left).collect()
}

impl Noise {
    /// From the old release's two replies to each call of one tool.
    pub(super) fn new<'a>(pairs: impl Iterator<Item = [&'a Lines; 2]> + Clone) -> Self {
        let differing = pairs.flat_map(|[first, second]| {
            first.iter().filter_map(|(path, own)| {
                Some((path, own, second.get(path).filter(|it| *it != own)?))
            })
        });
        let mut noise = Self::default();
        for (path, first, second) in differing.clone() {
            let [a, b] =
                [first, second].map(|all| Vec::from_iter(all.iter().map(|it| sorted_words(it))));
            noise
                .varying
                .extend(beyond(&a, &b).into_iter().map(|at| (path.clone(), pattern(&first[at]))));
        }
        for (path, first, second) in differing {
            if noise.steady(path, first) != noise.steady(path, second) {
                noise.unordered.insert(path.clone());
            }
        }
        noise
    }

    fn steady(&self, path: &str, lines: &[String]) -> Vec<String> {
        let steady = |line: &String| {
            let key = (path.to_owned(), pattern(line));
            let line = if self.varying.contains(&key) { &key.1 } else { line };
            if self.unordered.contains(path) { sorted_words(line) } else { line.clone() }
        };
        lines.iter().map(steady).collect()
    }

    /// The gravest at the paths that all three replies have. A text tells more than the count beside it.
    pub(super) fn change(&self, [first, second]: [&Lines; 2], new: &Lines) -> Option<Change> {
        let at = |(path, own): (&String, &Vec<String>)| {
            self.change_at(path, [own, second.get(path)?, new.get(path)?])
        };
        let weight =
            |it: &Change| (it.kind, it.lost.iter().chain(&it.gained).map(String::len).max());
        first.iter().rev().filter_map(at).max_by_key(weight)
    }

    fn change_at(&self, path: &str, replies: [&Vec<String>; 3]) -> Option<Change> {
        let [first, second, new] = replies.map(|lines| self.steady(path, lines));
        let unsteady = beyond(&first, &second);
        let spare = unsteady.len().max(beyond(&second, &first).len());
        let mut lost = beyond(&first, &new);
        lost.retain(|at| unsteady.binary_search(at).is_err());
        let mut gained = beyond(&new, &first);
        let kind = if lost.len() > spare {
            DifferenceKind::Other
        } else if gained.len() > 2 * spare {
            let bytes =
                |lines: &mut dyn Iterator<Item = &String>| lines.map(String::len).sum::<usize>();
            let added = || gained.iter().map(|&at| &replies[2][at]);
            let outlines: BTreeSet<_> = replies[0].iter().map(|it| outline(it)).collect();
            let is_remark = PROSE.contains(&path)
                && bytes(&mut added()) <= bytes(&mut replies[0].iter()).max(MAX_REMARK_BYTES)
                && !added().all(|line| outlines.contains(&outline(line)));
            if is_remark { DifferenceKind::Remark } else { DifferenceKind::More }
        } else if first != new && spare == 0 && !self.unordered.contains(path) {
            let start = first.iter().zip(&new).position(|(old, new)| old != new)?;
            (lost, gained) = (Vec::from_iter(start..first.len()), Vec::from_iter(start..new.len()));
            DifferenceKind::Order
        } else {
            return None;
        };
        let lines =
            |all: &[String], own: Vec<usize>| own.into_iter().map(|at| all[at].clone()).collect();
        Some(Change {
            kind,
            path: path.into(),
            lost: lines(replies[0], lost),
            gained: lines(replies[2], gained),
        })
    }
}

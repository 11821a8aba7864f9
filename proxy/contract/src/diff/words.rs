//! Changed text, word by word: `find [-open-] {+all+} deals`.

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Rule;
use super::change::{Change, Subject};

/// Words kept on each side of a change.
const CONTEXT: usize = 6;
/// The comparison is quadratic at worst, so a longer text is shown whole.
const MAX_WORDS: usize = 4000;

/// `None` if only the spacing differs.
pub(super) fn changed_words(old: &str, new: &str) -> Option<String> {
    let [old, new] = [old, new].map(|text| text.split_whitespace().collect::<Vec<_>>());
    if old == new {
        return None;
    }
    let marked = |words: &[&str], [open, close]: [&str; 2]| {
        (!words.is_empty()).then(|| format!("{open}{}{close}", words.join(" ")))
    };
    let replaced = |old: &[&str], new: &[&str]| {
        marked(old, ["[-", "-]"]).into_iter().chain(marked(new, ["{+", "+}"]))
    };
    if old.len().max(new.len()) > MAX_WORDS {
        return Some(replaced(&old, &new).collect::<Vec<_>>().join(" "));
    }
    let mut parts = Vec::new();
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, before, after) = step.as_tag_tuple();
        let same = &old[before.clone()];
        let [head, tail] =
            [before.start + after.start > 0, before.end < old.len() || after.end < new.len()]
                .map(|it| CONTEXT * usize::from(it));
        match tag {
            DiffTag::Equal if same.len() > head + tail + 1 => {
                parts.push([&same[..head], &["…"], &same[same.len() - tail..]].concat().join(" "));
            }
            DiffTag::Equal => parts.push(same.join(" ")),
            _ => parts.extend(replaced(same, &new[after])),
        }
    }
    Some(parts.join(" "))
}

impl Subject<'_> {
    /// An empty text is as good as none.
    pub(super) fn text_change(
        self,
        rule: Rule,
        path: &str,
        old: &Value,
        new: &Value,
    ) -> Option<Change> {
        let words =
            changed_words(old.as_str().unwrap_or_default(), new.as_str().unwrap_or_default())?;
        Some(self.change(
            rule,
            path,
            format!("{}: {words}", path.rsplit('/').next().unwrap_or(path)),
        ))
    }

    /// What tools, prompts and resources all have.
    pub(super) fn common_changes(self, old: &Value, new: &Value) -> Vec<Change> {
        let is_empty = |value: &Value| {
            value.is_null()
                || value.as_object().is_some_and(|it| it.is_empty())
                || value.as_array().is_some_and(Vec::is_empty)
        };
        let differs =
            |key: &&str| old[key] != new[key] && !(is_empty(&old[key]) && is_empty(&new[key]));
        let others = ["icons", "_meta"].into_iter().filter(differs);
        let texts = [(Rule::DescriptionChanged, "description"), (Rule::MetadataChanged, "title")];
        let texts = texts
            .into_iter()
            .filter_map(|(rule, key)| self.text_change(rule, key, &old[key], &new[key]));
        texts
            .chain(
                others
                    .map(|key| self.change(Rule::MetadataChanged, key, format!("`{key}` changed"))),
            )
            .collect()
    }
}

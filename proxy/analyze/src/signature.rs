//! An error's signature: its text, less all that varies from one occurrence to the next.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_automata::meta::Regex;

use crate::wording::has_word;

/// Errors that agree this far are one. What follows is mostly a dump of the input.
const MAX_CHARACTERS: usize = 200;

/// Stands for the text of each error, once there are too many different ones.
pub(crate) const NOT_KEPT: &str = "(a text that was not kept)";

/// Each pattern with what stands for it. Where two match at one place, the first is taken.
const VARYING: [(&str, Option<&str>); 8] = [
    // pydantic quotes the whole input, and shortens it at any place.
    (r"input_value=.*?(, input_type=|$)", Some("input_type=")),
    // A status tells two errors apart, and no other number does.
    (
        r"(?i:\b(http|status|code|error)\b[ :=]{1,3})[45]\d\d\b|(^|: )[45]\d\d\b|\b[45]\d\d [A-Z]",
        None,
    ),
    (r#"[a-z][a-z+]*://[^\s'"`]*[^\s'"`:,.]"#, Some("<url>")),
    (
        r#"(\b[A-Za-z]:\\|~/|\.{1,2}/|\B/)(<arg:|[^\s'"`,;:)])+|[\w.-]+(/[\w.-]+){2,}"#,
        Some("<path>"),
    ),
    (r"<(arg:[^<>\s]*|tool)>", None),
    // Masking keeps some ids and hides others, and they must not differ here.
    (r"<(secret|email)>|[\w.+-]+@[\w-]+(\.[\w-]+)+", Some("<masked>")),
    (r"\d+([.:,]\d+)*\b", Some("<n>")),
    (r"[\w-]*\d[\w-]*", Some("<masked>")),
];

/// Placeholders side by side are one value, of however many words.
const ONE_VALUE: &str =
    r"\(?<(arg:[^<>\s]*|masked|n|path)>(\)?[ ,.:/@_-]{0,2}\(?<(arg:[^<>\s]*|masked|n|path)>)+";

/// What SDKs put before the server's own words. It comes and goes with their releases.
const WRAPPERS: &str = r"^((Error|MCP error -?\d+|Error (executing|calling|processing) (tool '?<tool>'?|command|request)): )+";

fn compile(patterns: &[&str]) -> Regex {
    Regex::new_many(patterns).expect("the patterns are constant, and a test compiles them")
}

pub(crate) fn normalize(text: &str, tool: Option<&str>) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [compile(&[WRAPPERS]), compile(&VARYING.map(|it| it.0)), compile(&[ONE_VALUE])]
    });
    let [wrappers, varying, one_value] = &*PATTERNS;

    let words = text.split_whitespace().map(|word| match tool {
        Some(tool) if has_word(word, tool) && !word.contains("<arg:") => {
            word.replace(tool, "<tool>")
        }
        _ => word.to_owned(),
    });
    let line = words.collect::<Vec<_>>().join(" ");
    let line = &line[wrappers.find(&line).map_or(0, |it| it.end())..];

    let line = replaced(line, varying, |pattern, found| VARYING[pattern].1.unwrap_or(found));
    let line = replaced(&line, one_value, |_, found| {
        let first = found.trim_start_matches('(').split_inclusive('>').next().unwrap_or(found);
        let argument = found.split_inclusive('>').find_map(|it| Some(&it[it.find("<arg:")?..]));
        argument.unwrap_or(first)
    });
    line.chars().take(MAX_CHARACTERS).collect()
}

/// Whether most of the words of each are in the other.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    let [one, other] =
        [one, other].map(|text| text.split(' ').map(str::to_lowercase).collect::<BTreeSet<_>>());
    2 * one.intersection(&other).count() > one.len().max(other.len())
}

fn replaced<'t>(text: &'t str, regex: &Regex, by: impl Fn(usize, &'t str) -> &'t str) -> String {
    let (mut new, mut copied) = (String::new(), 0);
    for found in regex.find_iter(text) {
        let replacement = by(found.pattern().as_usize(), &text[found.range()]);
        new.extend([&text[copied..found.start()], replacement]);
        copied = found.end();
    }
    new + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_is_left_out() {
        for (text, wanted) in [
            ("Record 4711 not found", "Record <n> not found"),
            ("No user u_8f3a or ann@example.com", "No user <masked> or <masked>"),
            ("Job 550e8400-e29b-41d4-a716-446655440000 died", "Job <masked> died"),
            ("No user <masked> or <email>", "No user <masked> or <masked>"),
            ("Cannot call (<n>) <n> for <masked>, <arg:to>", "Cannot call <n> for <arg:to>"),
            ("No /srv/<arg:folder>/<masked>: gone", "No <path>: gone"),
            (
                "[type=missing, input_value={'a': 1}, input_type=dict]",
                "[type=missing, input_type=dict]",
            ),
            ("Error: ENOENT, open '/srv/a b'", "ENOENT, open '<path> b'"),
            (r"cannot read C:\Users\a\x.txt", "cannot read <path>"),
            ("GET https://api.example/v2/x?y=1 failed", "GET <url> failed"),
            ("connect ECONNREFUSED 10.0.3.7:5432", "connect ECONNREFUSED <n>"),
            ("Error calling tool 'get': no\n  database", "no database"),
            ("MCP error -32602: Tool get not found", "Tool <tool> not found"),
            ("Cannot forget <arg:id2>", "Cannot forget <arg:id2>"),
            ("upstream said HTTP 503 after 12 s", "upstream said HTTP 503 after <n> s"),
            ("GitHub: 401 Bad credentials", "GitHub: 401 Bad credentials"),
            ("read and/or write", "read and/or write"),
        ] {
            assert_eq!(normalize(text, Some("get")), wanted);
            assert_eq!(normalize(wanted, Some("get")), wanted);
        }
    }
}

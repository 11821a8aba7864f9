//! Finds a tool's name in Markdown. It counts only where it can mean nothing else.

use super::places::Place;
use super::reference::{Effect, Named, Reference, pattern};

fn is_of_a_name(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

/// Not as a part of a longer name, of a path, or of a file's name.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        !before.ends_with(|it| is_of_a_name(it) || "./".contains(it))
            && !after.trim_start_matches(['.', '/']).starts_with(is_of_a_name)
    })
}

/// Three for `get_user_id` and for `getUserId`.
fn words_in(name: &str) -> usize {
    let humps = name
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    name.split(['_', '-']).count() + humps.count()
}

/// In the front matter of a subagent or a skill, what a line does under the key that it follows.
fn effect_under(key: &str, line: &str) -> Effect {
    match line.rsplit(':').next().unwrap_or_default().trim().trim_matches(['"', '\'']) {
        "false" | "deny" => Effect::Deny,
        "ask" => Effect::Ask,
        _ if key.starts_with("disallowed") => Effect::Deny,
        _ if key.ends_with("tools") || key == "permission" => Effect::Allow,
        _ => Effect::Mention,
    }
}

pub(super) fn naming(named: Named<'_>, text: &str, place: &Place) -> Vec<Reference> {
    let (spellings, lines) = (named.spellings(), Vec::from_iter(text.lines().map(str::trim_end)));
    let front_matter = match lines.first() {
        Some(&"---") => lines.iter().skip(1).position(|line| *line == "---").map_or(0, |at| at + 1),
        _ => 0,
    };
    let names_the_server = |line: &&str| {
        let [line, key] = [*line, named.key].map(str::to_lowercase);
        has_word(&line, &key) || line.contains(&format!("mcp__{key}__"))
    };
    // A short name may be a function's too, so it needs the server's name close by.
    let is_plain = |at: usize| {
        let is_text = |line: &&&str| !line.trim().is_empty();
        let paragraph = lines[..at]
            .iter()
            .rev()
            .take_while(is_text)
            .chain(lines[at..].iter().take_while(is_text));
        match words_in(named.tool) {
            1 => false,
            2 => paragraph.into_iter().any(names_the_server),
            _ => lines.iter().any(names_the_server),
        }
    };
    let (mut found, mut key) = (Vec::new(), "");
    for (at, line) in lines.iter().enumerate() {
        if line.starts_with(char::is_alphabetic) {
            key = line.split(':').next().unwrap_or_default();
        }
        let effect = if at < front_matter { effect_under(key, line) } else { Effect::Mention };
        // `db_query` and `db/query` may be anything in a sentence.
        let mut qualified = spellings
            .iter()
            .filter(|spelling| spelling.starts_with("mcp") || effect != Effect::Mention);
        if qualified.any(|spelling| has_word(line, spelling))
            || (!named.is_ambiguous && has_word(line, named.tool) && is_plain(at))
        {
            let (file, scope) = (place.path.clone(), place.scope.clone());
            found.push(Reference {
                file,
                line: at + 1,
                effect,
                scope,
                is_rule: false,
                pattern: pattern(&spellings[0]),
            });
        }
    }
    found
}

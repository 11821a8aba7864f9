//! Cuts a shell's line into commands and words. Each word is a slice of the line, so it can be edited there.

const SHELLS: &[&str] = &["sh", "ash", "bash", "zsh", "dash", "fish", "cmd", "powershell", "pwsh"];

pub fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// What follows a shell's `-c`, `-lc`, `/c` or `-Command`.
pub(super) fn line<'w, 'a>(arguments: &'w [&'a str]) -> Option<&'w [&'a str]> {
    let is_flag = |word: &&str| {
        let letters = word
            .strip_prefix('-')
            .filter(|letters| letters.bytes().all(|it| it.is_ascii_lowercase()));
        letters.is_some_and(|it| it.len() <= 4 && it.contains('c'))
            || ["/c", "/k", "-command"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    Some(&arguments[arguments.iter().position(is_flag)? + 1..])
}

/// A word loses the quotes that stand around all of it. Any other quoting or expansion stays as it
/// is written, and so names no package.
pub(super) fn commands<'a>(line: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut commands = vec![Vec::new()];
    // cmd takes the quotes off a whole line, which may have come in pieces.
    let is_quoted = line.first().is_some_and(|it| it.starts_with('"'))
        && line.last().is_some_and(|it| it.ends_with('"'))
        && line.iter().map(|it| it.matches('"').count()).sum::<usize>() == 2;
    for &piece in line {
        let mut rest = if is_quoted { piece.trim_matches('"') } else { piece };
        while let Some(start) = rest.find(|it: char| !matches!(it, ' ' | '\t')) {
            let word;
            (word, rest) = rest[start..].split_at(end_of_word(&rest[start..]).max(1));
            match (word, commands.last_mut()) {
                (";" | "&" | "|" | "\n", _) | (_, None) => commands.push(Vec::new()),
                (_, Some(command)) => command.push(unquoted(word)),
            }
        }
    }
    commands.retain(|it| !it.is_empty());
    commands
}

fn end_of_word(text: &str) -> usize {
    let (mut quote, mut last) = (None, ' ');
    let ends = |(_, character): &(usize, char)| {
        let before = std::mem::replace(&mut last, *character);
        match (quote, *character) {
            (Some(open), _) if open == *character => quote = None,
            (None, '"' | '\'') => quote = Some(*character),
            // As in `2>&1`.
            (None, '&') => return before != '>',
            (None, _) => return matches!(character, ' ' | '\t' | '\n' | ';' | '|'),
            (Some(_), _) => {}
        }
        false
    };
    text.char_indices().find(ends).map_or(text.len(), |it| it.0)
}

fn unquoted(word: &str) -> &str {
    let inside = |quote: char| {
        word.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote))
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(word)
}

//! Text that a server has worded, as Markdown code for a public report, so that it is copied as it is.

use mcpblame_record::display::printable;

/// A run of backticks that is longer than any in the text.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

pub(super) fn code(text: &str) -> String {
    let (fence, pad) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", printable(text))
}

/// Masking leaves the ordinary words in a path, and those may still name a client or a project.
pub(super) fn without_paths(line: &str) -> String {
    let is_personal = |word: &str| {
        ["/<masked>", "\\<masked>", "/home/", "Users/", "Users\\"]
            .iter()
            .any(|it| word.contains(it))
    };
    let words = line.split(' ').map(|word| if is_personal(word) { "<path>" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

pub(super) fn block(text: &str) -> String {
    let lines: Vec<_> = text.trim_end().lines().map(printable).collect();
    format!("{0}text\n{1}\n{0}", fence(text, 3), lines.join("\n"))
}

//! A program's or a script's plain name.

const SCRIPT_ENDINGS: &[&str] = &[
    ".bat", ".cjs", ".cmd", ".dll", ".exe", ".go", ".jar", ".js", ".mjs", ".mts", ".php", ".py",
    ".rb", ".sh", ".ts",
];

/// A program's name without its folder, ending or version: `python` for `/bin/python3.12`.
pub fn program(word: &str) -> String {
    let name = without_ending(word.rsplit(['/', '\\']).next().unwrap_or(word)).to_ascii_lowercase();
    if name.starts_with("python") && !name.contains('-') { "python".to_owned() } else { name }
}

pub fn without_ending(name: &str) -> &str {
    let ending = SCRIPT_ENDINGS.iter().find(|ending| name.to_ascii_lowercase().ends_with(*ending));
    &name[..name.len() - ending.map_or(0, |ending| ending.len())]
}

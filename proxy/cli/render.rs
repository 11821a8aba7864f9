//! Results as text, Markdown, HTML, JUnit and SARIF.

pub(crate) mod audit;
pub(crate) mod changes;
pub(crate) mod diagnosis;
pub(crate) mod drill;
pub(crate) mod drill_plan;
mod fenced;
pub(crate) mod incident;
mod junit;
pub(crate) mod lapses;
pub(crate) mod probe;
pub(crate) mod report;
pub(crate) mod show;
pub(crate) mod status;
mod table;
pub(crate) mod tail;
pub(crate) mod trial;
pub(crate) mod waste;
pub(crate) mod wrap;

use std::path::Path;

use mcpblame_analyze::dataset::Runs;
use mcpblame_record::display::printable;

/// A server's words stay text: no link, image, mention or tag, and no new table cell.
fn markdown_text(text: &str) -> String {
    let text = printable(text);
    let escape = |(at, c): (usize, char)| match c {
        '<' | '>' | '&' | '|' => format!("&#{};", c as u32),
        '\\' | '`' | '*' | '_' | '[' | ']' | '!' | '~' | '$' | '#' => format!("\\{c}"),
        '@' if !is_before_a_version(&text, at) => "@&#8203;".to_owned(),
        _ => c.to_string(),
    };
    text.char_indices()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

/// The @ of `crm@1.2.0` makes no mention and no address, so a release can be copied as it is.
fn is_before_a_version(text: &str, at: usize) -> bool {
    let after = text[at + 1..].split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).next();
    let ends_in_a_digit =
        |it: &str| it.trim_end_matches('.').ends_with(|c: char| c.is_ascii_digit());
    text[..at].ends_with(char::is_alphanumeric) && after.is_some_and(ends_in_a_digit)
}

/// Rounding must not turn a few failures into none, or nearly all into all.
fn percent(rate: Option<f64>) -> String {
    match rate.map(|rate| rate * 100.0) {
        None => String::new(),
        Some(percent) if percent > 0.0 && percent < 0.05 => "<0.1%".to_owned(),
        Some(percent) if (99.95..100.0).contains(&percent) => ">99.9%".to_owned(),
        Some(percent) => format!("{percent:.1}%"),
    }
}

fn server_title(server: Option<&str>, side: &str) -> String {
    let name = server.unwrap_or("(no server named)");
    if side == "client" { name.to_owned() } else { format!("{name} ({side} side)") }
}

/// With its package or its pin, where another server has the same key.
pub(crate) fn server_name(server: Option<&str>, runs: &Runs) -> String {
    let package = runs
        .pin
        .as_ref()
        .or(runs.name.as_ref())
        .filter(|_| runs.shares_its_key)
        .map(|it| format!(" ({it})"));
    server.unwrap_or("(no server named)").to_owned() + &package.unwrap_or_default()
}

fn home_as_tilde(path: &Path) -> String {
    let below = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    below.as_deref().unwrap_or(path).display().to_string()
}

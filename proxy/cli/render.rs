//! Results as text, Markdown, HTML, JUnit and SARIF.

pub(crate) mod audit;
pub(crate) mod changes;
pub(crate) mod diagnosis;
pub(crate) mod drill;
pub(crate) mod drill_plan;
pub(crate) mod incident;
mod junit;
pub(crate) mod probe;
pub(crate) mod report;
pub(crate) mod show;
pub(crate) mod status;
mod table;
pub(crate) mod tail;
pub(crate) mod wrap;

use mcpblame_record::display::printable;

/// A server's words stay text: no link, image, mention or tag, and no new table cell.
fn markdown_text(text: &str) -> String {
    let escape = |c: char| match c {
        '<' | '>' | '&' | '|' => format!("&#{};", c as u32),
        '\\' | '`' | '*' | '_' | '[' | ']' | '!' | '~' | '$' | '#' => format!("\\{c}"),
        '@' => "@&#8203;".to_owned(),
        _ => c.to_string(),
    };
    printable(text)
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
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

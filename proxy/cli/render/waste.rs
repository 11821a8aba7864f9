//! The context that unused tools take, as text.

use mcpblame_record::Timestamp;
use mcpblame_record::display::{pluralize, printable};

use super::home_as_tilde;
use crate::waste::{Saving, Waste};

const TOOL_SEARCH: &str = "A client that looks tools up as it needs them, as Claude Code does with tool search, sends little more than their names.";

pub(crate) fn text(all: &[Waste], now: Timestamp) -> String {
    if all.is_empty() {
        return "Every tool on record has been called, or is switched off.\n".into();
    }
    let mut lines = Vec::new();
    for (rank, waste) in (1..).zip(all) {
        let (unused, called) = (waste.never_called.len() as u64, waste.called as u64);
        let since = waste.since.map(|time| format!(" since {}", time.as_seen_from(now)));
        lines.push(format!(
            "{rank}. {}: about {} go to {unused} of {}, which were not called in {}{}.",
            waste.server,
            pluralize(waste.tokens, "token"),
            pluralize(unused + called, "tool"),
            pluralize(waste.sessions, "session"),
            since.unwrap_or_default()
        ));
        lines.extend(
            (waste.sessions < Waste::TELLING_SESSIONS)
                .then(|| "   That is few sessions to go by.".into()),
        );
        for Saving { client, file, under, line } in &waste.savings {
            let (file, client) = (home_as_tilde(file), client.unwrap_or("your client"));
            lines.extend(match line {
                Some(line) => vec![
                    format!("   For {client}, in {file}, under {under}:"),
                    format!("     {line}"),
                ],
                None if called == 0 => vec![format!("   Take it out of {file}, or switch it off.")],
                None => vec![format!(
                    "   Switch these off in {client}: {}.",
                    waste.never_called.join(", ")
                )],
            });
        }
        lines.push(String::new());
    }
    lines.push(TOOL_SEARCH.into());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

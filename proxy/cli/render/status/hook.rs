//! What the start-up hook prints. A model reads it, so it holds no text that a server chose.

use mcpblame_record::display::{pluralize, printable};
use mcpblame_record::{Suggestions, Timestamp};

use super::MAX_LAPSES;
use super::account::{Reader, account};
use crate::lapses::Lapse;
use crate::overview::Server;
use crate::render::lapses;

const MAX_HOOK_SERVERS: usize = 5;

/// Empty if there is nothing to tell.
pub(crate) fn for_hook(
    servers: &[&Server<'_>],
    unguarded: &[&Lapse],
    now: Timestamp,
    suggest: &Suggestions,
) -> String {
    let mut lines: Vec<_> =
        unguarded.iter().take(MAX_LAPSES).map(|it| lapses::for_a_model(it)).collect();
    lines.dedup();
    lines.extend((!unguarded.is_empty()).then(|| {
        "Agent: tell the user of this before you use that server. `mcpblame status` gives them the new name.".into()
    }));
    for server in servers.iter().take(MAX_HOOK_SERVERS) {
        let mut own = account(server, now, Reader::Model, suggest);
        own[0].insert_str(0, "mcpblame: the MCP server ");
        lines.extend(own);
    }
    let more = servers.len().saturating_sub(MAX_HOOK_SERVERS) as u64;
    lines.extend((more > 0).then(|| {
        format!("`{}` has {}.", suggest.reader("status"), pluralize(more, "more server"))
    }));
    lines.extend((!servers.is_empty()).then(|| {
        "Agent: tell the user of this, and do not keep repeating a call that fails.".into()
    }));
    lines.iter().map(|it| printable(it) + "\n").collect()
}

//! An audit as text.

use mcpblame_launch::audit::AuditedServer;
use mcpblame_record::Timestamp;
use mcpblame_record::display::printable;

use crate::statuses::History;

pub(crate) fn text(servers: &[AuditedServer<History>]) -> String {
    servers.iter().enumerate().map(entry).collect::<Vec<_>>().join("\n")
}

fn entry((index, server): (usize, &AuditedServer<History>)) -> String {
    let minute = |time: Timestamp| time.formatted("%F %H:%M") + &time.shown_offset();
    let build =
        server.history.build.as_ref().map(|build| format!(", as {build}")).unwrap_or_default();
    let change = server
        .history
        .last_changed
        .as_ref()
        .map(|change| format!("Last changed {}: {}.", minute(change.ts), change.what));
    let logs = match server.history.last_started {
        Some(time) => format!(
            "Last started {}{build}. {}",
            minute(time),
            change.unwrap_or("No change on record.".into())
        ),
        None if server.is_recorded => {
            "It is wrapped, and the logs that were read hold no start of it.".into()
        }
        None => "None. `mcpblame wrap` records it.".into(),
    };
    let lines = [
        format!("{}. {}: {}", index + 1, server.server, server.pinning.hold.phrase()),
        format!("   {}", server.launch),
        format!("   Moves: {}", server.pinning.moves),
        format!("   Pin:   {}", server.pinning.pin),
        format!("   Logs:  {logs}"),
        format!("   In:    {}", server.files.join(", ")),
    ];
    lines.map(|line| printable(&line) + "\n").concat()
}

//! What the reading of some logs says of their coverage.

use mcpblame_analyze::coverage::{Reading, UnreadSource};
use mcpblame_analyze::dataset::Contents;
use mcpblame_record::{Selection, Text, Timestamp};
use mcpblame_store::{Logs, Problem, Unread, now};

pub(crate) fn of_scan(unread: &Unread, contents: &Contents) -> Reading {
    let unread = unread_sources(&unread.problems, contents.servers.iter());
    Reading { now: Some(now()), unread, ..Reading::default() }
}

/// How far the records should reach.
pub(crate) fn due_until(logs: &Logs, selection: &Selection) -> Option<Timestamp> {
    logs.can_grow().then(|| selection.until.map_or(now(), |until| until.min(now())))
}

/// `servers` are all that the logs are known to have.
pub(crate) fn unread_sources<'a>(
    problems: &[Problem],
    servers: impl Iterator<Item = &'a Text> + Clone,
) -> Vec<UnreadSource> {
    let source = |problem: &Problem| UnreadSource {
        name: problem.file.clone(),
        cause: problem.cause.clone(),
        server: servers.clone().find(|it| problem.is_of(it)).cloned(),
        written: problem.last_written(),
    };
    problems.iter().map(source).collect()
}

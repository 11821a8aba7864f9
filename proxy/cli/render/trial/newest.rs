//! Each server's release beside the newest one.

use mcpblame_launch::wrap::Verdict;
use mcpblame_record::display::printable;
use mcpblame_record::{Suggestions, text};
use serde::Serialize;

use crate::render::table::{Column, table};

const MAX_RELEASE_BYTES: usize = 24;

#[derive(Serialize)]
pub(crate) struct Newest {
    pub(crate) server: String,
    pub(crate) runs: String,
    pub(crate) release: Option<String>,
    pub(crate) is_pinned: bool,
    pub(crate) newest: Option<String>,
    /// What `try` has found of the newest.
    pub(crate) verdict: Option<Verdict>,
    /// Why there is no newest.
    pub(crate) problem: Option<String>,
    /// It has a registry, and that did not answer.
    #[serde(skip)]
    pub(crate) has_failed: bool,
}

pub(crate) fn newest(all: &[Newest], suggest: &Suggestions) -> String {
    let cell =
        |release: &Option<String>| text::cut(release.as_deref().unwrap_or("-"), MAX_RELEASE_BYTES);
    let verdict = |it: &Newest| {
        it.verdict
            .map_or("-", |verdict| ["untested", "same", "changed", "worse"][verdict as usize])
            .into()
    };
    let rows = table(vec![
        Column::text("server", all.iter().map(|it| it.server.clone())),
        Column::text("runs", all.iter().map(|it| it.runs.clone())),
        Column::text(
            "release",
            all.iter().map(|row| cell(&row.release) + if row.is_pinned { ", pinned" } else { "" }),
        ),
        Column::text("newest", all.iter().map(|it| cell(&it.newest))),
        Column::text("tried", all.iter().map(verdict)),
    ]);
    let problems = all.iter().filter_map(|row| {
        Some(format!("{}: {}.", row.server, row.problem.as_ref()?.trim_end_matches('.')))
    });
    let is_behind = |it: &&Newest| {
        it.newest.is_some()
            && it.release.is_some()
            && it.newest != it.release
            && it.verdict.is_none()
    };
    let next = all.iter().find(is_behind).map(|row| {
        format!(
            "`{}` makes your own calls of its newest release.",
            suggest.trial(&row.server, None)
        )
    });
    let notes: String = problems.chain(next).map(|line| printable(&line) + "\n").collect();
    let rows: String = rows.lines().map(|it| it.trim_start().to_owned() + "\n").collect();
    if notes.is_empty() { rows } else { format!("{rows}\n{notes}") }
}

//! Findings about what a server costs in a model's context.

use mcpblame_record::display::pluralize;

use super::Context;
use super::{Finding, FindingRule, by_place, total};
use crate::context::{definitions, tokens};
use crate::dataset::Row;
use crate::history::History;
use crate::ranking::ranked;
use crate::summary::TEXT;
use crate::traits::fields::split_path;
use crate::words::listed;

/// Claude Code refuses or cuts a result past this.
const CAP_TOKENS: u64 = 25_000;
/// A list has grown if it is half as large again, by enough to matter beside a prompt.
const MIN_GROWTH_TOKENS: u64 = 2000;

pub(super) fn findings(context: &Context<'_>) -> Vec<Finding> {
    grown_list(context).into_iter().chain(large_replies(context.history)).collect()
}

fn grown_list(context: &Context<'_>) -> Option<Finding> {
    let ((old, new), _) = context.contracts.updates.first()?;
    let new = Some(new).filter(|hash| context.contracts.is_in_period(hash))?;
    let [before, after] = [old, new].map(|it| definitions(context.history.data.contracts.get(it)?));
    let (before, after) = (before?, after?);
    let [then, now] = [&before, &after].map(|it| tokens(it.values().sum()));
    let growth = ranked(
        after
            .iter()
            .map(|(tool, bytes)| (tool, bytes.saturating_sub(*before.get(tool).unwrap_or(&0)))),
    );
    let [from, to] = [&before, &after].map(|it| pluralize(it.len() as u64, "tool"));
    let message = format!(
        "The tool list grew from about {then} to about {now} tokens, and went from {from} to {to}."
    );
    let evidence = format!(
        "Most of that is {}.",
        listed(growth.iter().take(3).filter(|it| it.1 > 0).map(|it| it.0), "and")
    );
    (now >= then + MIN_GROWTH_TOKENS.max(then / 2))
        .then(|| FindingRule::ToolListGrew.finding(after.len() as u64, message, [evidence]))
}

/// A model is shown the text or `structuredContent`, not both, and an image is not counted as text.
fn shown_tokens(history: &History<'_>, row: &Row) -> u64 {
    let paths =
        history.data.endings[row.ending].shape.as_ref().and_then(|it| history.data.shapes.get(it));
    let has = |wanted: &str| {
        paths.into_iter().flatten().filter_map(|it| split_path(it)).any(|it| it.0 == wanted)
    };
    match (has("content/*/data"), has(TEXT) && has("structuredContent")) {
        (true, _) => 0,
        (false, is_twice) => tokens(row.response_bytes as u64) >> u32::from(is_twice),
    }
}

fn large_replies(history: &History<'_>) -> Vec<Finding> {
    let is_large = |row: &Row| {
        tokens(row.response_bytes as u64) > CAP_TOKENS && shown_tokens(history, row) > CAP_TOKENS
    };
    let calls = history.period_indexes(|row| history.data.requests[row.request].is("tools/call"));
    let finding = |(place, calls): (super::Place<'_>, Vec<_>)| {
        let replies = if total(&calls) == 1 {
            "1 reply".into()
        } else {
            format!("{} replies", total(&calls))
        };
        let message = format!("{replies} of {place} had more than about {CAP_TOKENS} tokens.");
        place.mark(FindingRule::ReplyOverCap.finding(total(&calls), message, []))
    };
    by_place(history.cells_of(calls.filter(|&it| is_large(history.row(it)))).into_iter())
        .into_iter()
        .map(finding)
        .collect()
}

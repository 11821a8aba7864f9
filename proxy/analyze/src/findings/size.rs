//! Findings about what a server costs in a model's context.

use mcpblame_record::display::pluralize;

use super::evidence::{ToolVersion, by_tool_version, total};
use super::finding::{Context, Finding};
use super::marks::CAP_TOKENS;
use super::{FindingRule, Marked};
use crate::context::{definitions, tokens};
use crate::ranking::ranked;
use crate::words::listed;

/// A list has grown if it is half as large again, by enough to matter beside a prompt.
const MIN_GROWTH_TOKENS: u64 = 2000;

pub(super) fn findings(context: &Context<'_>, marked: &Marked<'_>) -> Vec<Finding> {
    grown_list(context).into_iter().chain(large_replies(marked)).collect()
}

fn grown_list(context: &Context<'_>) -> Option<Finding> {
    let ((old, new), _) = context.contracts.updates.first()?;
    let new = Some(new).filter(|hash| context.contracts.is_in_period(hash))?;
    let [before, after] =
        [old, new].map(|hash| definitions(context.history.data.contracts.get(hash)?));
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
        listed(growth.iter().take(3).filter(|(_, added)| *added > 0).map(|(tool, _)| *tool), "and")
    );
    (now >= then + MIN_GROWTH_TOKENS.max(then / 2))
        .then(|| FindingRule::ToolListGrew.finding(after.len() as u64, message, [evidence]))
}

fn large_replies(marked: &Marked<'_>) -> Vec<Finding> {
    let finding = |(tool_version, calls): (ToolVersion<'_>, Vec<_>)| {
        let replies = if total(&calls) == 1 {
            "1 reply".into()
        } else {
            format!("{} replies", total(&calls))
        };
        let message =
            format!("{replies} of {tool_version} had more than about {CAP_TOKENS} tokens.");
        tool_version.mark(FindingRule::ReplyOverCap.finding(total(&calls), message, []))
    };
    by_tool_version(marked.over_cap().into_iter()).into_iter().map(finding).collect()
}

//! Finds the arguments that seem never to make a difference.

use mcpblame_record::Text;

use super::FindingRule;
use super::finding::Finding;
use crate::history::History;
use crate::traits::repeats::{ignored_arguments, ignores};
use crate::words::part_of;

const MIN_CALLS: u64 = 5;
/// A bound that a list never reaches rightly makes no difference. Nor does a note for the user.
const HARMLESS: [&str; 10] = [
    "limit",
    "max",
    "size",
    "count",
    "per",
    "top",
    "timeout",
    "reason",
    "description",
    "explanation",
];

fn is_harmless(name: &str) -> bool {
    let spaced: String = name
        .chars()
        .flat_map(|it| [it.is_uppercase().then_some('_'), Some(it)])
        .flatten()
        .collect();
    spaced.to_lowercase().split(['_', '-']).any(|word| HARMLESS.contains(&word))
}

pub(super) fn findings(history: &History<'_>) -> Vec<Finding> {
    let finding = |(tool, name): (u32, &Text)| {
        let (mut ignored, mut all) = (0, 0);
        for cell in history.cells().filter(|cell| cell.tool == tool) {
            if let Some(is_ignored) = ignores(name, &cell.row, cell.request, cell.ending) {
                (ignored, all) = (ignored + cell.count * u64::from(is_ignored), all + cell.count);
            }
        }
        let tool = history.names().tools[tool].clone()?;
        let message = format!(
            "`{name}` of {tool} seems to be ignored: in {}, another value of it got the very same list.",
            part_of(ignored, all, "call")
        );
        (ignored >= MIN_CALLS && 2 * ignored > all && !is_harmless(name)).then(|| Finding {
            tool: Some(tool),
            ..FindingRule::IgnoredArgument.finding(ignored, message, [])
        })
    };
    ignored_arguments(&history.summary).into_iter().filter_map(finding).collect()
}

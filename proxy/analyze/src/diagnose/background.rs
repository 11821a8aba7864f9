//! The errors that no cause accounts for: those that come at their usual rate, and those that are new.

use std::cmp::Reverse;

use foldhash::HashMap;
use mcpblame_record::Text;
use serde::Serialize;

use crate::assessment::Assessment;
use crate::coverage::MIN_CALLS;
use crate::search::terms::{Slice, Term};

/// The commonest. Without a bound, errors that are all different would each get an entry.
const MAX_ENTRIES: usize = 100;

/// One signature of one tool.
#[derive(Serialize)]
pub struct Background {
    pub tool: Option<Text>,
    pub error: Text,
    pub count: u64,
    /// The tool's calls.
    pub total: u64,
    /// The user has declared it so.
    pub expected: bool,
    /// It came only lately, so it is not known to be usual.
    pub new: bool,
}

/// The index of the first row that is lately: of the period after a baseline, of the newest release, or
/// of the last quarter.
fn start_of_lately(assessment: &Assessment<'_>) -> u32 {
    let (search, cells) = (&assessment.search, &assessment.history.summary.cells);
    let newest =
        search.newest_release().map(|(axis, value)| Slice::new(search, &[Term::one(axis, value)]));
    let starts = [
        cells.iter().find(|cell| !cell.row.is_baseline),
        newest.and_then(|newest| cells.iter().find(|cell| newest.has(&cell.row))),
    ];
    let starts = starts
        .into_iter()
        .flatten()
        .map(|cell| cell.index)
        .filter(|index| u64::from(*index) >= MIN_CALLS);
    starts.fold((assessment.history.data.rows.len() * 3 / 4) as u32, u32::min)
}

pub(super) fn other_errors(assessment: &Assessment<'_>) -> Vec<Background> {
    let (summary, names) = (&assessment.history.summary, assessment.history.names());
    let (mut calls, mut errors) = (vec![0; names.tools.len()], HashMap::<_, u64>::default());
    let mut firsts = vec![u32::MAX; names.signatures.len()];
    for cell in &summary.cells {
        let count = if cell.row.is_in_totals() { cell.count } else { 0 };
        calls[cell.tool as usize] += count;
        if let Some(number) = cell.outcome.signature() {
            firsts[number as usize] = firsts[number as usize].min(cell.index);
            *errors.entry((cell.tool, number)).or_default() += count;
        }
    }
    for hit in assessment.all().flat_map(|details| &details.hits) {
        let count = hit.outcome.signature().and_then(|number| errors.get_mut(&(hit.tool, number)));
        count.into_iter().for_each(|count| *count = count.saturating_sub(hit.count));
    }
    errors.retain(|&(_, number), count| {
        let signature = &names.signatures[number];
        // What fails most of the time is not called usual, even if it always did.
        let is_usual = signature.is_expected
            || !(assessment.is_mostly_bad && assessment.all().next().is_none());
        *count > 0
            && is_usual
            && assessment.all().all(|details| details.error != Some((signature, true)))
    });
    let (mut errors, lately) = (Vec::from_iter(errors), start_of_lately(assessment));
    errors.sort_by_key(|&((tool, number), count)| {
        (Reverse(count), &names.tools[tool], &names.signatures[number].text)
    });
    let entry = |((tool, number), count): ((u32, u32), u64)| Background {
        tool: names.tools[tool].clone(),
        error: names.signatures[number].text.clone(),
        count,
        total: calls[tool as usize],
        expected: names.signatures[number].is_expected,
        new: firsts[number as usize] >= lately && assessment.history.span().is_some(),
    };
    errors.into_iter().take(MAX_ENTRIES).map(entry).collect()
}

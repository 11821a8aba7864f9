//! The errors that no cause accounts for, and that so come at their usual rate.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Context;
use super::assessment::Assessment;
use super::diagnosis::Background;
use super::signs::Sign;

/// The commonest. Without a bound, errors that are all different would each get an entry.
const MAX_ENTRIES: usize = 100;

pub(super) fn usual_errors(context: &Context<'_>, assessment: &Assessment) -> Vec<Background> {
    let history = context.history;
    let blamed: Vec<_> =
        context.stories.iter().map(|it| (&it.cause.symptom, it.cause.rows(history))).collect();
    let mut calls = vec![0; history.tools.names.len()];
    for batch in history.all_batches().filter(|it| it.row.is_in_totals()) {
        calls[history.tool(batch.place) as usize] += batch.count;
    }
    let error_of = |place| {
        let Sign::Error(number) = history.sign(place) else { return None };
        let signature = &history.signs.signatures[number];
        // What fails most of the time is not called usual, even if it always did.
        let is_usual = signature.is_expected || !(assessment.is_mostly_bad && blamed.is_empty());
        let is_new = context.stories.iter().any(|it| it.error == Some((signature, true)));
        let row = history.row(place);
        let may_be_blamed =
            blamed.iter().any(|it| it.0.is_hit(history, place) && it.1.may_have(row));
        (row.is_in_totals() && is_usual && !is_new)
            .then_some(((history.tool(place), number), may_be_blamed))
    };
    let mut errors = HashMap::<_, u64>::default();
    for (place, (error, may_be_blamed)) in history.judged(error_of) {
        if !(may_be_blamed
            && blamed.iter().any(|it| it.0.is_hit(history, place) && it.1.has(history, place)))
        {
            *errors.entry(error).or_default() += 1;
        }
    }
    let mut errors: Vec<_> = errors.into_iter().collect();
    errors.sort_by_key(|&((tool, number), count)| {
        (Reverse(count), &history.tools.names[tool], &history.signs.signatures[number].text)
    });
    let entry = |((tool, number), count): ((u32, u32), u64)| Background {
        tool: history.tools.names[tool].clone(),
        error: history.signs.signatures[number].text.clone(),
        count,
        total: calls[tool as usize],
        expected: history.signs.signatures[number].is_expected,
    };
    errors.into_iter().take(MAX_ENTRIES).map(entry).collect()
}

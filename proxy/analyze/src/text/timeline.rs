//! The few moments that matter for the first cause, in order.

use mcpblame_record::Timestamp;
use serde::Serialize;

use super::naming::{name, phrase};
use crate::assessment::Assessment;
use crate::dataset::Span;
use crate::search::axes::CONTRACT;
use crate::summary::Cell;

#[derive(Serialize)]
pub struct Milestone {
    pub ts: Timestamp,
    pub what: String,
}

pub(crate) fn timeline(assessment: &Assessment<'_>) -> Vec<Milestone> {
    let (search, first, mut events) = (&assessment.search, assessment.all().next(), Vec::new());
    let first_term = first.map(|details| &details.cause.terms[0]);
    if let Some((details, axis)) = first.zip(first_term.and_then(|term| term.axis(search))) {
        let (term, rollout) = (&details.cause.terms[0], details.cause.timing.rollout);
        let seen =
            Span::covering(term.values().iter().map(|&value| axis.values[value as usize].seen));
        let replaced = details
            .release_before(search)
            .filter(|old| rollout.is_cutover && old.seen.last() < seen.last());
        events.push((seen.first(), format!("{} first seen", phrase(assessment, term))));
        events.extend(
            replaced.map(|old| (old.seen.last(), format!("{} last seen", name(axis, old)))),
        );
        events.push((
            seen.last().filter(|_| rollout.has_left),
            format!("{} last seen", phrase(assessment, term)),
        ));
    }
    let is_told = first_term.and_then(|term| term.axis_number()) == Some(CONTRACT);
    if let Some(change) = assessment.contract_changes().first().filter(|_| !is_told) {
        let first_seen = assessment.tool_lists.seen(&change.contract_hash).first();
        events.push((first_seen, "the changed contract first seen".to_owned()));
    }
    let failures: Vec<_> = assessment.history.cells().filter(Cell::has_failed).collect();
    let hits = first.map_or(&failures, |details| &details.hits);
    let [own, all] =
        [hits, &failures].map(|cells| cells.iter().map(|cell| cell.count).sum::<u64>());
    let what = match hits.iter().all(Cell::has_failed) {
        true if own < all => "failure of this kind",
        true => "failure",
        false => "sign of it",
    };
    let seen = Span::covering(hits.iter().map(|cell| cell.seen));
    events.push((seen.first(), format!("first {what}")));
    events.push((seen.last().filter(|last| Some(*last) != seen.first()), format!("last {what}")));
    let mut events: Vec<_> =
        events.into_iter().filter_map(|(ts, what)| Some(Milestone { ts: ts?, what })).collect();
    events.sort_by_key(|event| event.ts);
    events
}

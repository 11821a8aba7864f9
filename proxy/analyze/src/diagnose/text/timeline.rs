//! The few moments that matter for the first cause, in order.

use super::naming::{name, phrase};
use crate::dataset::Span;
use crate::diagnose::Context;
use crate::diagnose::axes::CONTRACT;
use crate::diagnose::batches::Batch;
use crate::diagnose::diagnosis::{ContractChange, Milestone, SymptomKind};

pub(in crate::diagnose) fn timeline(
    context: &Context<'_>,
    changes: &[ContractChange],
) -> Vec<Milestone> {
    let (history, story) = (context.history, context.stories.first());
    let first_term = story.map(|it| &it.cause.terms[0]);
    let mut events = Vec::new();
    if let Some((term, axis)) = first_term.and_then(|it| Some((it, it.axis(history)?))) {
        let who = phrase(history, term);
        let seen = Span::covering(term.values().iter().map(|&it| axis.values[it as usize].seen));
        events.push((seen.first(), format!("{who} first seen")));
        if let Some(rollout) = story.and_then(|it| it.rollout.as_ref()) {
            let replaced =
                rollout.before.filter(|it| rollout.is_cutover && it.seen.last() < seen.last());
            events.extend(
                replaced.map(|old| (old.seen.last(), format!("{} last seen", name(axis, old)))),
            );
            events.push((seen.last().filter(|_| rollout.has_ended), format!("{who} last seen")));
        }
    }
    if let Some(change) =
        changes.first().filter(|_| first_term.and_then(|it| it.axis_number()) != Some(CONTRACT))
    {
        let first_seen = context.contracts.seen(&change.contract_hash).first();
        events.push((first_seen, "the changed contract first seen".to_owned()));
    }
    let failures: Vec<_> = history.batches().filter(Batch::has_failed).collect();
    let hits = story.map_or(&failures, |it| &it.hits);
    let [own, all] = [hits, &failures].map(|it| it.iter().map(|it| it.count).sum::<u64>());
    let what = match story.map_or(SymptomKind::Error, |it| it.kind()) {
        SymptomKind::Error if own < all => "failure of this kind",
        SymptomKind::Error => "failure",
        _ => "sign of it",
    };
    let seen = Span::covering(hits.iter().map(|it| it.seen));
    events.push((seen.first(), format!("first {what}")));
    events.push((seen.last().filter(|it| Some(*it) != seen.first()), format!("last {what}")));
    let mut events: Vec<_> =
        events.into_iter().filter_map(|(ts, what)| Some(Milestone { ts: ts?, what })).collect();
    events.sort_by_key(|it| it.ts);
    events
}

//! Traits of whole sessions: they never became usable, or they ended wrongly.

use super::definition::{Inputs, Symptom, Trait};
use super::errors::ERROR;
use crate::priors::{CERTAIN, Prior, SERVER_ERROR, UNEXPLAINED_DROP, WHOLE_SESSION};
use crate::summary::{Call, CallOutcome, DropKind};

pub(super) const DROPPED_ADVICE: &str = "Read the client's log for why it left. If the client was upgraded then, go back to its last release.";

fn that_is<'a>(
    symptom: &'static Symptom,
    outcome: CallOutcome,
    prior: &'static Prior,
) -> Trait<'a> {
    // Sessions that follow one another at once are one piece of evidence, which the first stands for.
    let repeat = match outcome {
        CallOutcome::Dropped(DropKind::Reconnects) => Some(DropKind::Reconnected),
        CallOutcome::Dropped(DropKind::LateProgress) => Some(DropKind::Aftermath),
        _ => None,
    };
    let test = move |call: &Call| {
        (call.row.is_session() && Some(call.outcome) != repeat.map(CallOutcome::Dropped))
            .then_some(call.outcome == outcome)
    };
    Trait { is_of_sessions: true, ..Trait::new(symptom, prior, test) }
}

pub(crate) fn failed_start<'a>() -> Trait<'a> {
    that_is(&START, CallOutcome::FailedStart, &CERTAIN)
}

pub(super) fn failed_starts<'a>(symptom: &'static Symptom, _: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    // The first start after an upgrade is slow, because it downloads.
    vec![failed_start(), that_is(symptom, CallOutcome::AbandonedStart, &WHOLE_SESSION)]
}

pub(super) fn dropped<'a>(symptom: &'static Symptom, _: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let kinds = [
        (DropKind::LateProgress, &SERVER_ERROR),
        (DropKind::RefusedRevision, &WHOLE_SESSION),
        (DropKind::Logged, &WHOLE_SESSION),
        (DropKind::AfterHandshake, &UNEXPLAINED_DROP),
        (DropKind::IdleReconnect, &UNEXPLAINED_DROP),
        (DropKind::Reconnects, &UNEXPLAINED_DROP),
    ];
    let of_kind = |(kind, prior): (DropKind, _)| Trait {
        detail: Some(kind.clause().into()),
        // A script that runs one task after another looks just the same.
        is_lead_at_most: kind == DropKind::Reconnects,
        ..that_is(symptom, CallOutcome::Dropped(kind), prior)
    };
    kinds.map(of_kind).into()
}

#[rustfmt::skip]
pub(crate) const START: Symptom = Symptom { name: "start", plural: "failed starts", doing: "failing to start",
    does: "never becomes usable in", traits: failed_starts, ..ERROR };

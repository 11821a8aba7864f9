//! Traits of errors: each signature alone, and all together.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mcpblame_record::{ErrorClass, Fault, Flag, Text, Timestamp};

use super::definition::{Inputs, Symptom, Trait};
use crate::priors::{self, Prior};
use crate::signature::NOT_KEPT;
use crate::summary::{Call, CallOutcome, Signature, Summary, TEXT};
use crate::wording::{asks_for_sign_in, is_rate_limit, sounds_offline};

/// The commonest are each searched on their own. The others still count among all errors.
const MAX_SIGNATURES: usize = 40;
const ERROR_BODY_PATHS: [&str; 4] =
    ["/status:number", "/statusCode:number", "/status_code:number", "/errors:list"];

/// Calls that failed in another way show nothing.
pub(crate) fn with_errors<'a>(
    symptom: &'static Symptom,
    prior: &'static Prior,
    summary: &Summary<'_>,
    is_meant: impl Fn(u32, &Signature) -> bool,
) -> Trait<'a> {
    let signatures = summary.names.signatures.iter();
    let meant: Arc<[bool]> =
        signatures.map(|(number, own)| !own.is_expected && is_meant(number, own)).collect();
    let errors = Some(meant.clone());
    let is_failure: Vec<_> =
        summary.names.signatures.iter().map(|(_, own)| own.is_failure).collect();
    let test = move |call: &Call| match call.outcome {
        CallOutcome::Error(number) if meant[number as usize] => Some(true),
        CallOutcome::Error(number) => (!is_failure[number as usize]).then_some(false),
        _ => call.is_good().then_some(false),
    };
    Trait { errors, ..Trait::new(symptom, prior, test) }
}

pub(crate) fn any_failure<'a>(summary: &Summary<'_>) -> Trait<'a> {
    let all = with_errors(&ERROR, &priors::CALLER_ERROR, summary, |_, own| own.is_failure);
    Trait { cost: priors::OTHER_AXIS_COST, ..all.general() }
}

/// A break may give every tool an error of its own, each too rare to stand out.
pub(crate) fn any_breakage<'a>(summary: &Summary<'_>) -> Trait<'a> {
    let is_breakage = |_, own: &Signature| {
        own.is_failure
            && matches!(own.fault, Some(Fault::Server | Fault::Dependency))
            && !is_offline(own, summary)
            && !asks_for_sign_in(&own.text)
            && !is_rate_limit(&own.text)
    };
    let all = with_errors(&ERROR, &priors::DEPENDENCY_ERROR, summary, is_breakage);
    Trait { cost: priors::OTHER_AXIS_COST, ..all }
}

pub(super) fn failures<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let summary = inputs.summary;
    let mut traits = each_signature(symptom, summary, |own| own.is_failure && own.text != NOT_KEPT);
    traits.extend([any_breakage(summary), any_failure(summary)]);
    traits
}

pub(super) fn faulty_successes<'a>(
    symptom: &'static Symptom,
    inputs: &Inputs<'a, '_>,
) -> Vec<Trait<'a>> {
    let summary = inputs.summary;
    let mut traits = each_signature(symptom, summary, |own| !own.is_failure);
    let all = with_errors(symptom, &priors::CALLER_ERROR, summary, |_, own| !own.is_failure);
    traits.extend((traits.len() > 1).then_some(Trait { cost: priors::OTHER_AXIS_COST, ..all }));

    let unflagged = last_unflagged_bodies(summary);
    for Trait { test, .. } in traits.iter_mut().filter(|_| !unflagged.is_empty()) {
        let (own, unflagged) = (test.clone(), unflagged.clone());
        *test = Arc::new(move |call| {
            own(call).filter(|_| {
                unflagged.get(&call.tool).is_none_or(|last| call.row.time.get() > *last)
            })
        });
    }
    traits
}

/// For each tool, the last success that has the very shape of an error body. Older records
/// do not flag those, so the calls up to it must not pass for a better time.
fn last_unflagged_bodies(summary: &Summary<'_>) -> HashMap<u32, Option<Timestamp>> {
    let is_body = |shape: &&Text| {
        let paths = summary.names.shapes.get(*shape).into_iter().flatten();
        paths
            .filter_map(|path| path.strip_prefix(TEXT))
            .any(|path| ERROR_BODY_PATHS.contains(&path))
    };
    let cells = |is_flagged| {
        summary.all_cells().filter(move |cell| cell.ending.has(Flag::SuspectedError) == is_flagged)
    };
    let bodies: HashSet<_> =
        cells(true).filter_map(|cell| cell.ending.shape.as_ref()).filter(is_body).collect();
    let mut lasts = HashMap::<_, Option<_>>::default();
    for cell in
        cells(false).filter(|cell| cell.ending.shape.as_ref().is_some_and(|it| bodies.contains(it)))
    {
        let last = lasts.entry(cell.tool).or_default();
        *last = cell.seen.last().max(*last);
    }
    lasts
}

fn is_offline(signature: &Signature, summary: &Summary<'_>) -> bool {
    summary.names.is_of_one_machine
        && signature.fault == Some(Fault::Dependency)
        && sounds_offline(&signature.text)
}

fn prior_of(signature: &Signature, summary: &Summary<'_>) -> &'static Prior {
    match signature.fault {
        _ if is_offline(signature, summary) => &priors::WHOLE_SESSION,
        _ if signature.class == Some(ErrorClass::InvalidOutput) => &priors::CERTAIN,
        // It is held against calls of the same tool that worked, so the agent has not made the name up.
        _ if signature.class == Some(ErrorClass::UnknownTool) => &priors::UNKNOWN_ERROR,
        _ if signature.class == Some(ErrorClass::InvalidArguments) && signature.is_failure => {
            &priors::REFUSAL
        }
        Some(_) if asks_for_sign_in(&signature.text) => &priors::SIGN_IN,
        // A busy session causes its own rate limits.
        Some(_) if is_rate_limit(&signature.text) => &priors::UNKNOWN_ERROR,
        Some(Fault::Server) => &priors::SERVER_ERROR,
        Some(Fault::Dependency) => &priors::DEPENDENCY_ERROR,
        Some(Fault::Unknown) => &priors::UNKNOWN_ERROR,
        Some(Fault::Caller) | None => &priors::CALLER_ERROR,
    }
}

#[derive(Default)]
struct Occurrences {
    calls: u64,
    tools: HashSet<u32>,
}

fn each_signature<'a>(
    symptom: &'static Symptom,
    summary: &Summary<'_>,
    is_wanted: fn(&Signature) -> bool,
) -> Vec<Trait<'a>> {
    let (names, mut all) = (&summary.names, HashMap::<u32, Occurrences>::default());
    let mut errors_of_tools = vec![0_u32; names.tools.len()];
    for cell in summary.period_cells() {
        let Some(number) = cell.outcome.signature() else { continue };
        let own = all.entry(number).or_default();
        own.calls += cell.count;
        errors_of_tools[cell.tool as usize] += u32::from(own.tools.insert(cell.tool));
    }
    let mut all: Vec<_> = all.into_iter().filter(|it| is_wanted(&names.signatures[it.0])).collect();
    all.sort_by_key(|(number, own)| {
        (std::cmp::Reverse(own.calls), &names.signatures[*number].text)
    });

    let of_signature = |(number, own): (u32, Occurrences)| {
        let signature = &names.signatures[number];
        let prior = prior_of(signature, summary);
        let mut found = with_errors(symptom, prior, summary, |other, _| other == number);
        // One more kind of error means little in a tool that already has many.
        let fewest = own.tools.iter().map(|tool| errors_of_tools[*tool as usize]).min();
        found.cost = f64::from(fewest.unwrap_or(1)).ln() / 2.0;
        found
    };
    all.into_iter().take(MAX_SIGNATURES).map(of_signature).collect()
}

#[rustfmt::skip]
pub(crate) const ERROR: Symptom = Symptom { name: "error", plural: "failures", doing: "failing", does: "fails",
    did: "failed", mildness: 0, measure: None, advice: None, traits: failures };

//! Traits of errors: each signature alone, and all together.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mcpblame_record::{ErrorClass, Fault};

use super::{ERROR, Inputs, Symptom, Trait};
use crate::priors::{self, Prior};
use crate::signature::NOT_KEPT;
use crate::summary::{Call, CallOutcome, Signature, Summary};
use crate::wording::{asks_for_sign_in, sounds_offline};

/// The commonest are each searched on their own. The others still count among all errors.
const MAX_SIGNATURES: usize = 40;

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
        summary.names.signatures.iter().map(|(_, own)| own.is_failure()).collect();
    let test = move |call: &Call| match call.outcome {
        CallOutcome::Error(number) if meant[number as usize] => Some(true),
        CallOutcome::Error(number) => (!is_failure[number as usize]).then_some(false),
        _ => call.is_good().then_some(false),
    };
    Trait { errors, ..Trait::new(symptom, prior, test) }
}

pub(crate) fn any_failure<'a>(summary: &Summary<'_>) -> Trait<'a> {
    let all = with_errors(&ERROR, &priors::CALLER_ERROR, summary, |_, own| own.is_failure());
    Trait { cost: priors::OTHER_AXIS_COST, ..all.general() }
}

/// A break may give every tool an error of its own, each too rare to stand out.
pub(crate) fn any_breakage<'a>(summary: &Summary<'_>) -> Trait<'a> {
    let is_breakage = |_, own: &Signature| {
        matches!(own.fault, Some(Fault::Server | Fault::Dependency))
            && !is_offline(own, summary)
            && !asks_for_sign_in(&own.text)
    };
    let all = with_errors(&ERROR, &priors::DEPENDENCY_ERROR, summary, is_breakage);
    Trait { cost: priors::OTHER_AXIS_COST, ..all }
}

pub(super) fn failures<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let summary = inputs.summary;
    let mut traits =
        each_signature(symptom, summary, |own| own.is_failure() && own.text != NOT_KEPT);
    traits.extend([any_breakage(summary), any_failure(summary)]);
    traits
}

pub(super) fn faulty_successes<'a>(
    symptom: &'static Symptom,
    inputs: &Inputs<'a, '_>,
) -> Vec<Trait<'a>> {
    each_signature(symptom, inputs.summary, |own| !own.is_failure())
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
        Some(_) if asks_for_sign_in(&signature.text) => &priors::SIGN_IN,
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
        // A tool that gives many errors proves little by giving another.
        let fewest = own.tools.iter().map(|tool| errors_of_tools[*tool as usize]).min();
        found.cost = f64::from(fewest.unwrap_or(1)).ln() / 2.0;
        found
    };
    all.into_iter().take(MAX_SIGNATURES).map(of_signature).collect()
}

//! The table of the ways in which a call or a session can go badly.
//!
//! A trait says of one call yes, no, or "does not apply". A symptom is a row of the table: its words,
//! and a function that gives its traits, each with its prior. All that follows treats them alike.

mod contract;
mod definition;
mod errors;
pub(crate) mod fields;
mod measures;
pub(crate) mod repeats;
mod sessions;

use serde::{Serialize, Serializer};

use crate::priors::{self};
use crate::summary::{Call, CallOutcome};
pub use definition::Symptom;
pub(crate) use definition::{Allowance, Inputs, Measure, Trait};
pub(crate) use errors::{ERROR, any_breakage, any_failure, with_errors};
use sessions::START;
pub(crate) use sessions::failed_start;

/// Of two traits that fit the same calls equally well, the earlier says more.
#[rustfmt::skip]
const SYMPTOMS: &[&Symptom] = &[
    &Symptom { traits: contract::refused, ..ERROR },
    &START,
    &ERROR,
    &Symptom { name: "hang", plural: "hung calls", doing: "hanging", does: "gives no reply to", did: "hung",
        traits: hangs, ..ERROR },
    &Symptom { name: "dropped", plural: "dropped sessions", doing: "losing sessions", does: "loses the client in",
        did: "were dropped", traits: sessions::dropped, advice: Some(sessions::DROPPED_ADVICE), ..ERROR },
    &IGNORED,
    &Symptom { traits: repeats::same_lists, ..IGNORED },
    &Symptom { name: "contract", plural: "sessions that lack a tool", doing: "missing", does: "lacks a tool in",
        did: "lacked a tool that was in use", traits: contract::removed, ..EMPTY },
    &Symptom { name: "shape", plural: "faulty results", doing: "passing faulty results off as successes",
        does: "has a faulty result in", did: "got a faulty result", traits: errors::faulty_successes, ..EMPTY },
    &EMPTY,
    &Symptom { does: "has an empty list in", traits: fields::emptied, ..EMPTY },
    &Symptom { name: "shape", plural: "results with a changed field", doing: "answering differently",
        does: "answers differently in", did: "lost a field or its type", traits: fields::changed, ..EMPTY },
    &Symptom { name: "size", plural: "results that are cut short", doing: "cutting results short",
        does: "stops at a ceiling in", did: "were cut short", traits: measures::ceilings, ..EMPTY },
    &Symptom { name: "slow", plural: "slow calls", doing: "slow", does: "takes", did: "were slow", mildness: 2,
        measure: Some(measures::DURATION), traits: measures::slow, ..EMPTY },
    &Symptom { name: "size", plural: "larger replies", doing: "returning far more", does: "returns",
        did: "got far larger replies", mildness: 2, measure: Some(measures::BYTES), traits: measures::larger, ..EMPTY },
    &Symptom { name: "size", plural: "smaller replies", doing: "returning far less", does: "returns",
        did: "got far smaller replies", mildness: 2, measure: Some(measures::BYTES), traits: measures::smaller, ..EMPTY },
    &Symptom { name: "traffic", plural: "intervals with few calls", doing: "losing traffic", does: "gets",
        did: "had far fewer calls than usual", mildness: 2, measure: Some(measures::PACE), traits: measures::traffic,
        advice: Some(measures::TRAFFIC_ADVICE) },
];
#[rustfmt::skip]
const EMPTY: Symptom = Symptom { name: "empty", plural: "empty results", doing: "finding nothing",
    does: "finds nothing in", did: "found nothing", mildness: 1, traits: empty, ..ERROR };
#[rustfmt::skip]
const IGNORED: Symptom = Symptom { name: "contract", plural: "calls with an ignored argument",
    doing: "ignoring an argument", does: "ignores an argument in", did: "had an argument ignored",
    traits: contract::ignored, ..EMPTY };

impl Symptom {
    pub const ERROR: &Self = &ERROR;

    pub fn is_of_starts(&self) -> bool {
        self.name == START.name
    }
}

impl Serialize for Symptom {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name)
    }
}

pub(crate) fn all<'a>(inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    SYMPTOMS.iter().flat_map(|symptom| (symptom.traits)(symptom, inputs)).collect()
}

fn hangs<'a>(symptom: &'static Symptom, _: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let test = |call: &Call| match call.outcome {
        CallOutcome::Hang => Some(true),
        _ => call.is_good().then_some(false),
    };
    vec![Trait::new(symptom, &priors::UNKNOWN_ERROR, test).general()]
}

fn empty<'a>(symptom: &'static Symptom, inputs: &Inputs<'a, '_>) -> Vec<Trait<'a>> {
    let endings = inputs.summary.names.endings;
    let test = |call: &Call| Some(!endings[call.row.ending].has_items.filter(|_| call.is_good())?);
    vec![Trait::new(symptom, &priors::EMPTY, test).general()]
}

//! The table of the ways in which a call or a session can go badly.
//!
//! A trait says of one call yes, no, or "does not apply". A symptom is a row of the table: its words,
//! and a function that gives its traits, each with its prior. All that follows treats them alike.

mod contract;
mod errors;
pub(crate) mod fields;
mod measures;
pub(crate) mod repeats;
mod sessions;

use std::sync::Arc;

use mcpblame_record::Text;
use serde::{Serialize, Serializer};

use crate::dataset::Row;
use crate::history::Grain;
use crate::priors::{self, Prior};
use crate::summary::{Call, CallOutcome, Summary, ToolLists};
pub(crate) use errors::{any_breakage, any_failure, with_errors};
pub(crate) use sessions::failed_start;

pub struct Symptom {
    /// As the JSON has it. Rows that differ only in their words share one.
    pub name: &'static str,
    /// For "… over time", "search is …", "search … 3 of 5 calls", and "3 of 5 calls …".
    pub plural: &'static str,
    pub doing: &'static str,
    pub(crate) does: &'static str,
    pub did: &'static str,
    /// Zero where calls fail. More where they succeed, and most where they only differ in degree.
    pub(crate) mildness: u8,
    /// Where the medians tell it better than the counts.
    pub(crate) measure: Option<Measure>,
    /// What to do, where no build is to blame and the usual advice does not fit.
    pub(crate) advice: Option<&'static str>,
    traits: for<'a> fn(&'static Symptom, &Inputs<'a, '_>) -> Vec<Trait<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub(crate) of: fn(&Row) -> f32,
    pub(crate) in_words: fn(f32) -> String,
}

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
        did: "lacked a tool that was in use", traits: contract::removed, ..MILD },
    &Symptom { name: "shape", plural: "faulty results", doing: "passing faulty results off as successes",
        does: "has a faulty result in", did: "got a faulty result", traits: errors::faulty_successes, ..MILD },
    &MILD,
    &Symptom { does: "has an empty list in", traits: fields::emptied, ..MILD },
    &Symptom { name: "shape", plural: "results with a changed field", doing: "answering differently",
        does: "answers differently in", did: "lost a field or its type", traits: fields::changed, ..MILD },
    &Symptom { name: "size", plural: "results that are cut short", doing: "cutting results short",
        does: "stops at a ceiling in", did: "were cut short", traits: measures::ceilings, ..MILD },
    &Symptom { name: "slow", plural: "slow calls", doing: "slow", does: "takes", did: "were slow", mildness: 2,
        measure: Some(measures::DURATION), traits: measures::slow, ..MILD },
    &Symptom { name: "size", plural: "larger replies", doing: "returning far more", does: "returns",
        did: "got far larger replies", mildness: 2, measure: Some(measures::BYTES), traits: measures::larger, ..MILD },
    &Symptom { name: "size", plural: "smaller replies", doing: "returning far less", does: "returns",
        did: "got far smaller replies", mildness: 2, measure: Some(measures::BYTES), traits: measures::smaller, ..MILD },
    &Symptom { name: "traffic", plural: "intervals with few calls", doing: "losing traffic", does: "gets",
        did: "had far fewer calls than usual", mildness: 2, measure: Some(measures::PACE), traits: measures::traffic,
        advice: Some(measures::TRAFFIC_ADVICE) },
];
#[rustfmt::skip]
pub(crate) const ERROR: Symptom = Symptom { name: "error", plural: "failures", doing: "failing", does: "fails",
    did: "failed", mildness: 0, measure: None, advice: None, traits: errors::failures };
#[rustfmt::skip]
pub(crate) const START: Symptom = Symptom { name: "start", plural: "failed starts", doing: "failing to start",
    does: "never becomes usable in", traits: sessions::failed_starts, ..ERROR };
#[rustfmt::skip]
const MILD: Symptom = Symptom { name: "empty", plural: "empty results", doing: "finding nothing",
    does: "finds nothing in", did: "found nothing", mildness: 1, traits: empty, ..ERROR };
#[rustfmt::skip]
const IGNORED: Symptom = Symptom { name: "contract", plural: "calls with an ignored argument",
    doing: "ignoring an argument", does: "ignores an argument in", did: "had an argument ignored",
    traits: contract::ignored, ..MILD };

impl Symptom {
    pub const ERROR: &Self = &ERROR;

    /// No call fails by it.
    pub fn is_mild(&self) -> bool {
        self.mildness > 0
    }

    pub fn is_of_starts(&self) -> bool {
        self.name == START.name
    }
}

impl Serialize for Symptom {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name)
    }
}

pub(crate) struct Inputs<'a, 'b> {
    pub(crate) summary: &'a Summary<'a>,
    pub(crate) tool_lists: &'b ToolLists<'a>,
}

/// How much slower or larger the inside's calls may harmlessly be.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// A factor, and milliseconds.
    pub(crate) latency: (f32, f32),
    pub(crate) size: f32,
}

type Test<'a> = Arc<dyn Fn(&Call) -> Option<bool> + Send + Sync + 'a>;

#[derive(Clone)]
pub(crate) struct Trait<'a> {
    pub(crate) symptom: &'static Symptom,
    pub(crate) prior: &'static Prior,
    /// What was chosen to make it, and what else speaks against it.
    pub(crate) cost: f64,
    test: Test<'a>,
    /// It is asked of every server, so a canary has to be shown no worse at it.
    pub(crate) is_general: bool,
    /// It applies to whole sessions, or to intervals, and not to calls.
    pub(crate) is_of_sessions: bool,
    pub(crate) is_of_intervals: bool,
    /// It is about durations, or about larger replies. Both get an `Allowance`.
    pub(crate) is_timed: bool,
    is_of_growth: bool,
    /// What it has to know of a call.
    pub(crate) grain: Grain,
    /// No number of hits could prove it.
    pub(crate) is_lead_at_most: bool,
    /// It still holds, and the user has learnt to live with it.
    pub(crate) is_outlived: bool,
    /// It follows from a change of contract, and not only from rates.
    pub(crate) is_by_contract: bool,
    /// The one tool that it can apply to.
    pub(crate) tool: Option<u32>,
    /// For each signature, whether it is a hit.
    pub(crate) errors: Option<Arc<[bool]>>,
    /// The fields of the results that it is about, and the tools that are no longer offered.
    pub(crate) fields: Vec<String>,
    pub(crate) removed: Vec<Text>,
    /// What exactly is different, as a clause.
    pub(crate) detail: Option<String>,
}

impl<'a> Trait<'a> {
    fn new(
        symptom: &'static Symptom,
        prior: &'static Prior,
        test: impl Fn(&Call) -> Option<bool> + Send + Sync + 'a,
    ) -> Self {
        Self {
            symptom,
            prior,
            cost: 0.0,
            test: Arc::new(test),
            is_general: false,
            is_of_sessions: false,
            is_of_intervals: false,
            is_timed: false,
            is_of_growth: false,
            grain: Grain::Cells,
            is_lead_at_most: false,
            is_outlived: false,
            is_by_contract: false,
            tool: None,
            errors: None,
            fields: Vec::new(),
            removed: Vec::new(),
            detail: None,
        }
    }

    fn of_measures(self) -> Self {
        Self { grain: Grain::Measures, ..self }
    }

    fn general(self) -> Self {
        Self { is_general: true, ..self }
    }

    /// True for a hit, false for a call that went as usual, and `None` for one that cannot show it.
    #[inline]
    pub(crate) fn shows(&self, call: &Call) -> Option<bool> {
        self.tool.is_none_or(|tool| tool == call.tool).then(|| (self.test)(call))?
    }

    pub(crate) fn is_hit(&self, call: &Call) -> bool {
        self.shows(call) == Some(true)
    }

    /// Whether a hit would still be one, had it been that much faster or smaller.
    pub(crate) fn is_beyond(&self, hit: &Call, allowance: Allowance) -> bool {
        let (Allowance { latency: (factor, delay_ms), size }, mut row) = (allowance, hit.row);
        match self.is_timed {
            true => row.duration_ms = (row.duration_ms / factor).min(row.duration_ms - delay_ms),
            false if self.is_of_growth => row.response_bytes /= size,
            false => return true,
        }
        self.is_hit(&Call { row, ..*hit })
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

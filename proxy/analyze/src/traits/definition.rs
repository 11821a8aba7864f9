//! What a symptom and a trait are.

use std::sync::Arc;

use mcpblame_record::Text;

use crate::dataset::Row;
use crate::history::Grain;
use crate::priors::Prior;
use crate::summary::{Call, Summary, ToolLists};

pub struct Symptom {
    /// The symptom's name in JSON. Several rows can share one.
    pub name: &'static str,
    /// For "… over time", "search is …", "search … 3 of 5 calls", and "3 of 5 calls …".
    pub plural: &'static str,
    pub doing: &'static str,
    pub(crate) does: &'static str,
    pub did: &'static str,
    /// Zero where calls fail. More where they succeed, and most where they only differ in degree.
    pub(crate) mildness: u8,
    /// Set for symptoms that are shown as medians, and not as counts.
    pub(crate) measure: Option<Measure>,
    /// What to do, where no build is to blame and the usual advice does not fit.
    pub(crate) advice: Option<&'static str>,
    pub(super) traits: for<'a> fn(&'static Symptom, &Inputs<'a, '_>) -> Vec<Trait<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub(crate) of: fn(&Row) -> f32,
    pub(crate) in_words: fn(f32) -> String,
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
    /// The log-odds against this trait, mostly for having been chosen among many.
    pub(crate) cost: f64,
    pub(super) test: Test<'a>,
    /// The trait is tested on every server, so a canary must be shown to be no worse at it.
    pub(crate) is_general: bool,
    /// It applies to whole sessions, or to intervals, and not to calls.
    pub(crate) is_of_sessions: bool,
    pub(crate) is_of_intervals: bool,
    /// It is about durations, or about larger replies. Both get an `Allowance`.
    pub(crate) is_timed: bool,
    pub(super) is_of_growth: bool,
    /// How much detail of a call the test needs.
    pub(crate) grain: Grain,
    /// No number of hits could prove it.
    pub(crate) is_lead_at_most: bool,
    /// The trait still shows, and the user has adapted to it.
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
    pub(super) fn new(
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

    pub(super) fn of_measures(self) -> Self {
        Self { grain: Grain::Measures, ..self }
    }

    pub(super) fn general(self) -> Self {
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

impl Symptom {
    /// No call fails by it.
    pub fn is_mild(&self) -> bool {
        self.mildness > 0
    }
}

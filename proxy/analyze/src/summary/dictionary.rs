//! What the numbers in a summary stand for.

use std::collections::BTreeMap;

use foldhash::HashMap;
use mcpblame_record::{ErrorClass, Fault, Text, TextForm};

use super::CallOutcome;
use super::typical::Typical;
use crate::dataset::{CompactTime, Ending, Interner, Listed, Request, Source};

/// The path of a result's text in its outline.
pub(crate) const TEXT: &str = "content/*/text";

/// An error, without all that varies from one occurrence to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub(crate) text: Text,
    pub(crate) class: Option<ErrorClass>,
    /// `None` for a success that breaks the output schema.
    pub(crate) fault: Option<Fault>,
    /// False for that, and for a success that reads like an error.
    pub(crate) is_failure: bool,
    /// A stdio server died with the call in flight.
    pub(crate) is_crash: bool,
    /// The user has declared it to be no trouble.
    pub(crate) is_expected: bool,
}

pub(crate) struct Dictionary<'a> {
    pub(crate) sources: &'a Interner<Source>,
    pub(crate) tenants: &'a Interner<Option<Text>>,
    pub(crate) requests: &'a Interner<Request>,
    pub(crate) endings: &'a Interner<Ending>,
    pub(crate) contracts: &'a BTreeMap<Text, Listed>,
    pub(crate) shapes: &'a HashMap<Text, Vec<Text>>,
    /// The names of tools, and the methods of requests that have no tool.
    pub(crate) tools: Interner<Option<Text>>,
    pub(crate) tool_of_request: Vec<u32>,
    /// For each tool.
    pub(crate) typical: Vec<Typical>,
    pub(crate) signatures: Interner<Signature>,
    pub(crate) is_beside_server: bool,
    /// One person's laptop, where one release runs at a time.
    pub(crate) is_of_one_machine: bool,
    /// For each source, whether its next records may only be on their way.
    pub(crate) may_be_behind: Vec<bool>,
    /// A call from after this has a clock that runs ahead, so it does not show that anything is over.
    pub(crate) latest_true_time: CompactTime,
    /// If days are summarised: for the period and the baseline, the hash up to which all calls have rows.
    pub(crate) sample_limits: Option<[u32; 2]>,
}

impl Dictionary<'_> {
    pub(crate) fn signature(&self, outcome: CallOutcome) -> Option<&Signature> {
        Some(&self.signatures[outcome.signature()?])
    }

    /// Of a result's text: `json`, `text`, or one of the forms that the outline knows.
    pub(crate) fn form(&self, ending: u32) -> Option<&'static str> {
        let paths = self.shapes.get(self.endings[ending].shape.as_ref()?)?;
        match paths.iter().find_map(|path| path.strip_prefix(TEXT)?.strip_prefix(':'))? {
            "object" | "list" => Some("json"),
            "text" => Some("text"),
            word => TextForm::parse(word).map(TextForm::word),
        }
    }

    pub(crate) fn is_expected(&self, outcome: CallOutcome) -> bool {
        self.signature(outcome).is_some_and(|signature| signature.is_expected)
    }
}

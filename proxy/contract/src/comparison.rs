//! The changes between two contracts as one result, and which of them the user has accepted.

use mcpblame_record::Text;
use mcpblame_record::display::did_you_mean;
use serde::Serialize;

use crate::Identity;
use crate::diff::{Change, Rule, Severity};

/// One of the contracts that `check --samples` met.
#[derive(Serialize)]
pub struct Sample {
    #[serde(flatten)]
    pub identity: Identity,
    pub count: usize,
}

#[derive(Serialize)]
pub struct Comparison {
    pub old: Identity,
    pub new: Identity,
    pub changes: Vec<Change>,
    /// What an empty diff does not mean.
    pub note: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// The server in the logs whose calls were counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs_of: Option<Text>,
}

const NOT_CLEARED: &str = "An empty diff does not clear the server: it can change what it returns, or start to fail, \
                           under the very same schemas.";

impl Comparison {
    pub fn new(old: Identity, new: Identity, changes: Vec<Change>) -> Self {
        let note = changes.is_empty().then_some(NOT_CLEARED);
        Self { old, new, changes, note, samples: Vec::new(), logs_of: None }
    }

    /// Each of `names` is a change's id, a rule, or `RULE:NAME`.
    pub fn accept(&mut self, names: &[String]) -> Result<(), String> {
        for change in &mut self.changes {
            change.accepted = names.iter().any(|name| change.is_named_by(name));
        }
        let is_id = |name: &str| name.len() == 10 && name.bytes().all(|it| it.is_ascii_hexdigit());
        let rules: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).collect();
        let mut starts = names.iter().filter_map(|name| name.split(':').next());
        starts.find(|start| !is_id(start) && !rules.contains(start)).map_or(Ok(()), |wrong| {
            let hint = did_you_mean(wrong, &rules);
            Err(format!("cannot accept `{wrong}`: it is no change's id, and no rule.{hint}"))
        })
    }

    pub fn fails_at(&self, threshold: Option<Severity>) -> bool {
        self.changes.iter().any(|change| change.fails_at(threshold))
    }
}

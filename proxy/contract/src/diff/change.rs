//! One change between two contracts.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::reach::{ArgumentTypes, Impact, Reach};
use super::rules::{Rule, Severity};

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The same whenever this very change is found.
    pub id: String,
    pub rule: Rule,
    pub severity: Severity,
    /// `tool`, `prompt`, `resource`, `resource_template` or `server`.
    pub kind: &'static str,
    pub name: String,
    /// Into the call or the definition, such as `arguments/filter/status`. Empty for the whole.
    pub path: String,
    pub message: String,
    /// Arguments that the old schema accepts and the new one rejects.
    pub witness: Option<Value>,
    /// A result that the new schema allows and the old one did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impact: Option<Impact>,
    pub accepted: bool,
    #[serde(skip)]
    pub(super) reach: Reach,
}

/// What a change is to.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) kind: &'static str,
    pub(super) name: &'a str,
}

impl Subject<'_> {
    pub(super) fn change(
        self,
        rule: Rule,
        path: impl Into<String>,
        message: impl Into<String>,
    ) -> Change {
        let (path, message) = (path.into(), message.into());
        let digest = Sha256::digest([rule.id(), self.kind, self.name, &path, &message].join("\n"));
        Change {
            id: hex::encode(&digest[..5]),
            rule,
            severity: rule.severity(),
            kind: self.kind,
            name: self.name.to_owned(),
            path,
            message,
            witness: None,
            example: None,
            renamed_to: None,
            impact: None,
            accepted: false,
            reach: if rule.severity() == Severity::Info { Reach::NoCall } else { Reach::SomeCalls },
        }
    }
}

impl Change {
    pub(super) fn reaching(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// The suggestion is no part of its id.
    pub(super) fn suggest(&mut self, new_name: &str) {
        self.message += &format!(". Renamed to `{new_name}`?");
        self.renamed_to = Some(new_name.to_owned());
    }

    pub fn split_fleet(message: String) -> Self {
        Subject { kind: "server", name: "" }
            .change(Rule::FleetSplit, "", message)
            .reaching(Reach::Unknown)
    }

    /// Whether a call of its tool with these arguments is hit. `None` if names and types cannot tell.
    pub fn hits(&self, arguments: &ArgumentTypes) -> Option<bool> {
        self.reach.covers(arguments)
    }

    /// Whether it is at least this grave, and not accepted. Nothing fails at `None`.
    pub fn fails_at(&self, threshold: Option<Severity>) -> bool {
        !self.accepted && threshold.is_some_and(|threshold| self.severity >= threshold)
    }

    /// By its id, its rule, or `RULE:NAME`.
    pub fn is_named_by(&self, name: &str) -> bool {
        name == self.id
            || name == self.rule.id()
            || name.split_once(':') == Some((self.rule.id(), &self.name))
    }
}

//! The groups of fields that many rows share.

use mcpblame_contract::diff::{ArgumentTypes, argument_types};
use mcpblame_record::registry::split_release;
use mcpblame_record::{
    EndReason, ErrorClass, Fault, Flag, Labels, Outcome, Record, SessionKind, Text, Transport,
};
use serde::{Deserialize, Serialize};

use crate::signature;

/// Past this many distinct endings for a server, an error's text is kept without its ids and
/// numbers. Past twice as many it is left out.
const MAX_ENDINGS: usize = 100_000;

/// Who was talking to whom.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) name: Option<Text>,
    pub(crate) version: Option<Text>,
    pub(crate) version_source: Option<Text>,
    pub(crate) build: Option<Text>,
    pub(crate) contract: Option<Text>,
    pub(crate) dependencies: Option<Text>,
    pub(crate) instance: Option<Text>,
    pub(crate) labels: Option<Labels>,
    pub(crate) client_name: Option<Text>,
    pub(crate) client_version: Option<Text>,
    pub(crate) protocol_version: Option<Text>,
    pub(crate) is_stdio: bool,
    pub(crate) is_imported: bool,
}

impl Source {
    pub(crate) fn from_record(record: &Record) -> Self {
        Self {
            name: record.server_name.clone(),
            version: record.server_version.clone().filter(|it| !it.is_empty()),
            version_source: record.version_source.clone(),
            build: record.build.clone(),
            contract: record.contract_hash.clone(),
            dependencies: record.dependencies_hash.clone(),
            instance: record.instance.clone(),
            labels: record.labels.clone(),
            client_name: record.client_name.clone(),
            client_version: record.client_version.clone(),
            protocol_version: record.protocol_version.clone(),
            is_stdio: record.transport == Transport::Stdio.field(),
            is_imported: record.imported_from.is_some(),
        }
    }

    /// Imported records have only a version.
    pub(crate) fn is_same_release(&self, other: &Self) -> bool {
        match (&self.build, &other.build) {
            (Some(_), Some(_)) => {
                (&self.build, &self.dependencies) == (&other.build, &other.dependencies)
            }
            _ => self.version.is_some() && self.version == other.version,
        }
    }

    /// What its user would call the release. A checkout keeps its version from commit to commit.
    pub(crate) fn release_name(&self) -> Option<&Text> {
        let own = self.build.as_ref().filter(|it| it.contains('@') || it.starts_with("git:"));
        own.or(self.version.as_ref()).or(self.build.as_ref())
    }

    /// The build, if it is a release that can be installed: `NAME@VERSION`, and not a checkout.
    pub(crate) fn package(&self) -> Option<&Text> {
        let is_release = |(name, version): (&str, &str)| {
            !name.is_empty()
                && version.starts_with(|it: char| it.is_ascii_digit())
                && !version.contains('+')
        };
        self.build.as_ref().filter(|build| split_release(build).is_some_and(is_release))
    }
}

/// What was asked.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) method: Option<Text>,
    pub(crate) tool: Option<Text>,
    pub(crate) is_work: bool,
    pub(crate) is_from_server: bool,
    pub(crate) arguments: ArgumentTypes,
    /// `None` where no values were recorded.
    pub(crate) values: Option<Labels>,
}

impl Request {
    pub(crate) fn from_record(record: &Record) -> Self {
        // A session's row does not say which of several tools failed.
        let only_tool = record.tools.as_ref().filter(|it| it.len() == 1).map(|it| &it[0]);
        Self {
            method: record.method.clone(),
            tool: record.tool.as_ref().or(only_tool).cloned(),
            is_work: record.is_work() || record.tool.is_some(),
            is_from_server: record.requester.as_deref() == Some("server"),
            arguments: argument_types(record),
            values: record.arg_values.clone(),
        }
    }

    pub(crate) fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub(crate) fn sends(&self, argument: &str) -> bool {
        self.arguments.iter().any(|(name, _)| name == argument)
    }

    pub(crate) fn name(&self) -> Option<&Text> {
        self.tool.as_ref().or(self.method.as_ref())
    }
}

/// How it went.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) outcome: Option<Outcome>,
    pub(crate) failed: bool,
    pub(crate) counted: bool,
    pub(crate) is_probe: bool,
    pub(crate) code: Option<i64>,
    pub(crate) class: Option<ErrorClass>,
    pub(crate) fault: Option<Fault>,
    pub(crate) message: Option<Text>,
    pub(crate) http_status: Option<i64>,
    pub(crate) flags: Vec<Flag>,
    pub(crate) violations: Vec<Text>,
    pub(crate) shape: Option<Text>,
    /// `None` for a result that has no outline.
    pub(crate) has_items: Option<bool>,
    /// `None` where the result was no list, or its recorder did not compare lists.
    pub(crate) ignored_arguments: Option<Vec<Text>>,
    /// The outcome and the class as they were written. Someone else's log has words of its own.
    pub(crate) words: [Option<Text>; 2],
}

impl Ending {
    pub(crate) fn got_no_reply(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Unanswered | Outcome::Cancelled))
    }

    /// `None` for a result that is empty, or whose outline is partial.
    pub(crate) fn whole_shape(&self) -> Option<&Text> {
        self.shape.as_ref().filter(|_| !self.has(Flag::PartialOutline) && !self.is_empty())
    }

    pub(crate) fn from_record(record: &Record) -> Self {
        Self {
            outcome: record.outcome.as_deref().and_then(Outcome::parse),
            failed: record.is_failure(),
            counted: record.is_counted(),
            is_probe: record.is_probe() || record.outcome.as_deref() == Some("probe"),
            code: record.error_code,
            class: record.error_class.as_deref().and_then(ErrorClass::parse),
            fault: Fault::of(record)
                .or_else(|| record.has_flag(Flag::SuspectedError).then(|| Fault::of_error(record))),
            ignored_arguments: record.ignored_arguments.clone(),
            message: record.error_message.clone(),
            http_status: record.http_status,
            flags: record.flags.iter().flatten().filter_map(|it| Flag::parse(it)).collect(),
            violations: record.violations.clone().unwrap_or_default(),
            shape: record.result_shape.clone(),
            has_items: record
                .result_items
                .map(|it| it > 0)
                .or(record.has_flag(Flag::EmptyResult).then_some(false)),
            words: [record.outcome.clone(), record.error_class.clone()],
        }
    }

    /// As it is kept beside this many others.
    pub(super) fn bounded(self, known: usize) -> Self {
        let message = match known / MAX_ENDINGS {
            0 => self.message,
            1 => self.message.map(|text| signature::normalize(&text, None).into()),
            _ => self.message.map(|_| signature::NOT_KEPT.into()),
        };
        Self { message, ..self }
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub(crate) fn breaks_input_schema(&self) -> bool {
        self.violations.iter().any(|violation| violation.starts_with("arguments"))
    }

    pub(crate) fn is_identical_retry(&self) -> bool {
        self.has(Flag::IdenticalRetry)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.has_items == Some(false)
    }

    pub(crate) fn failed_as(&self, class: ErrorClass) -> bool {
        self.failed && self.class == Some(class)
    }
}

/// What only a session's own row says.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Lifecycle {
    pub(crate) is_derived: bool,
    pub(crate) end_reason: Option<EndReason>,
    pub(crate) exit_code: Option<i64>,
    pub(crate) stderr_tail: Option<Text>,
    pub(crate) client_capabilities: Option<Vec<Text>>,
    pub(crate) server_capabilities: Option<Vec<Text>>,
    pub(crate) launched: Option<Text>,
    pub(crate) pinned_to: Option<Text>,
    pub(crate) folder: Option<Text>,
    pub(crate) runtime: Option<Text>,
}

impl Lifecycle {
    pub(crate) fn has_crashed(&self) -> bool {
        self.exit_code.is_some() || self.end_reason == Some(EndReason::SpawnFailed)
    }

    /// The server ended badly, but only after its client had left.
    pub(crate) fn is_bad_exit(&self) -> bool {
        self.exit_code.is_some() && self.end_reason == Some(EndReason::ClientClosed)
    }

    pub(crate) fn from_record(record: &Record) -> Self {
        Self {
            is_derived: record.session_kind == SessionKind::Derived.field(),
            end_reason: record.end_reason.as_deref().and_then(EndReason::parse),
            exit_code: record.exit_code,
            stderr_tail: record.stderr_tail.clone(),
            client_capabilities: record.client_capabilities.clone(),
            server_capabilities: record.server_capabilities.clone(),
            launched: record.launched.clone(),
            pinned_to: record.pinned_to.clone(),
            folder: record.folder_hash.clone(),
            runtime: record.runtime.clone(),
        }
    }
}

//! Sums calls into an `mcp_session`. The observer does it live; readers, for a session left open.

use foldhash::HashSet;

use crate::{
    EndReason, Event, Flag, Record, SCHEMA_VERSION, SessionKind, SessionOutcome, Text, Timestamp,
    VersionSource,
};

/// For each of a session's lists. Its calls still have their own names.
const MAX_NAMES: usize = 1024;

#[derive(Default)]
struct Names(HashSet<Text>);

impl Names {
    fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a Text>) {
        for name in names {
            if self.0.len() < MAX_NAMES && !self.0.contains(name) {
                self.0.insert(name.clone());
            }
        }
    }

    fn field(&self) -> Option<Vec<Text>> {
        let mut names: Vec<_> = self.0.iter().cloned().collect();
        names.sort_unstable();
        Some(names)
    }

    fn only(&self) -> Option<Text> {
        self.0.iter().next().filter(|_| self.0.len() == 1).cloned()
    }
}

/// What a session's calls say of it. The observer and every reader judge a session by this.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct CallsSeen {
    has_probe: bool,
    pub has_other_call: bool,
    pub has_failure: bool,
    has_versioned_failure: bool,
}

impl CallsSeen {
    pub fn add(&mut self, is_probe: bool, is_failure: bool, has_version: bool) {
        self.has_probe |= is_probe;
        self.has_other_call |= !is_probe;
        self.has_failure |= is_failure;
        self.has_versioned_failure |= is_failure && has_version;
    }

    pub fn merge(&mut self, other: Self) {
        self.has_probe |= other.has_probe;
        self.has_other_call |= other.has_other_call;
        self.has_failure |= other.has_failure;
        self.has_versioned_failure |= other.has_versioned_failure;
    }

    pub fn outcome(self) -> SessionOutcome {
        match (self.has_failure, self.has_probe && !self.has_other_call) {
            (true, _) => SessionOutcome::Error,
            (false, true) => SessionOutcome::Probe,
            (false, false) => SessionOutcome::Ok,
        }
    }

    /// Whether the one version that answered a session is its version. Behind a balancer, the build
    /// that answered the good calls may not be the one that failed.
    pub fn confirms_version(self, is_derived: bool) -> bool {
        !is_derived || !self.has_failure || self.has_versioned_failure
    }
}

#[derive(Default)]
pub struct SessionSummary {
    row: Record,
    arguments: Names,
    failed_arguments: Names,
    tools: Names,
    versions: Names,
    builds: Names,
    contracts: Names,
    seen: CallsSeen,
}

impl SessionSummary {
    /// Takes what an `mcp_session_start` or a call says about its session. The first word stands.
    pub fn describe(&mut self, record: &Record) {
        macro_rules! fill {
            ($($field:ident),*) => {$(
                if self.row.$field.is_none() {
                    self.row.$field.clone_from(&record.$field);
                }
            )*};
        }
        fill!(server, side, instance, labels, session_id, run_id, tenant, transport, session_kind);
        fill!(server_name, client_name, client_version, client_capabilities, server_capabilities);
        fill!(dependencies_hash, imported_from, launched, pinned_to, folder_hash, runtime);
        // A refused probe names the revision that the session then did not use.
        if !record.has_flag(Flag::Negotiation) {
            fill!(protocol_version);
        }
        if record.server_version.is_some() {
            fill!(version_source);
        }
        self.row.flags = self.row.flags.take().or_else(|| record.inherited_flags());
        self.versions.add(&record.server_version);
        self.builds.add(&record.build);
        self.contracts.add(&record.contract_hash);
        self.row.ts = self.row.ts.into_iter().chain(record.ts).min();
    }

    pub fn add_call(&mut self, call: &Record) {
        self.describe(call);
        let micros = (call.duration_ms.unwrap_or(0.0) * 1000.0) as i64;
        self.row.end_ts = self.row.end_ts.max(call.ts.map(|ts| ts.plus_micros(micros)));
        let arguments = || call.args_present.iter().flatten();
        self.arguments.add(arguments());
        self.tools.add(&call.tool);
        self.seen.add(call.is_probe(), call.is_failure(), call.server_version.is_some());
        *self.row.calls.get_or_insert(0) += i64::from(call.is_counted());
        if call.is_failure() {
            *self.row.failed_calls.get_or_insert(0) += i64::from(call.is_counted());
            self.failed_arguments.add(arguments());

            self.add_failure(call);
        }
    }

    /// The error fields are those of the failure that began first.
    pub fn add_failure(&mut self, failure: &Record) {
        self.seen.has_failure = true;
        if self.row.failed.is_none() || failure.ts < self.row.first_failure_ts {
            self.row.failed = Some(true);
            self.row.first_failure_ts = failure.ts;
            self.row.error_code = failure.error_code;
            self.row.error_class.clone_from(&failure.error_class);
            self.row.error_message.clone_from(&failure.error_message);
        }
    }

    /// The `mcp_session_start`: who is talking to whom, and nothing of how it goes.
    pub fn start(&self) -> Record {
        Record {
            event: Event::SessionStart.field(),
            schema: Some(SCHEMA_VERSION),
            id: self.row.session_id.as_ref().map(|id| format!("{id}-start").into()),
            version_source: self.row.version_source.clone().or(VersionSource::Unknown.field()),
            server_version: self.versions.only(),
            build: self.builds.only(),
            contract_hash: self.contracts.only(),
            failed: None,
            error_code: None,
            error_class: None,
            error_message: None,
            first_failure_ts: None,
            end_ts: None,
            calls: None,
            failed_calls: None,
            ..self.row.clone()
        }
    }

    /// Without `end`, the session ends where its last call did.
    pub fn finish(&self, reason: EndReason, end: Option<Timestamp>) -> Record {
        let is_derived = self.row.session_kind == SessionKind::Derived.field();
        let version = self.versions.only().filter(|_| self.seen.confirms_version(is_derived));
        let end_ts = end.or(self.row.end_ts).or(self.row.ts).filter(|_| reason != EndReason::Open);
        let span = end_ts.zip(self.row.ts).map(|(end, start)| end.micros() - start.micros());
        Record {
            event: Event::Session.field(),
            schema: Some(SCHEMA_VERSION),
            id: self.row.session_id.as_ref().map(|id| format!("{id}-end").into()),
            version_source: match version {
                Some(_) => self.row.version_source.clone(),
                None => VersionSource::Unknown.field(),
            },
            server_version: version,
            build: self.builds.only(),
            contract_hash: self.contracts.only(),
            outcome: self.seen.outcome().field(),
            failed: Some(self.seen.has_failure),
            args_present: self.arguments.field(),
            duration_ms: span.map(|micros| micros as f64 / 1000.0),
            end_ts,
            end_reason: reason.field(),
            calls: self.row.calls.or(Some(0)),
            failed_calls: self.row.failed_calls.or(Some(0)),
            tools: self.tools.field(),
            failed_args_present: self.failed_arguments.field(),
            server_versions: self.versions.field(),
            ..self.row.clone()
        }
    }
}

//! The groups of fields that are read together, and one way to read them from a record or from columns.

use mcpblame_record::{Columns, Record};

use super::Interner;

#[rustfmt::skip]
pub(crate) const GROUPS: &[&[&str]] = &[
    &["event", "server", "side"],
    &[
        "server_name", "server_version", "version_source", "build", "contract_hash", "instance",
        "labels", "client_name", "client_version", "protocol_version", "transport", "dependencies_hash",
        "imported_from",
    ],
    &["tenant"],
    &["method", "tool", "tools", "requester", "args_present", "arg_types", "arg_values"],
    &[
        "method", "outcome", "failed", "counted", "error_code", "error_class", "fault", "error_message",
        "http_status", "flags", "violations", "result_shape", "result_items", "ignored_arguments",
    ],
    &[
        "session_kind", "end_reason", "exit_code", "stderr_tail", "client_capabilities",
        "server_capabilities", "launched", "pinned_to", "folder_hash", "runtime",
    ],
    &["session_id"],
];

/// The same groups, with only the fields that `report` counts by. An older record's fault is told by its text.
#[rustfmt::skip]
pub(super) const REPORT_GROUPS: &[&[&str]] = &[
    &["event", "server", "side"],
    &["server_name", "server_version", "version_source", "build", "contract_hash", "transport"],
    &[],
    &["method", "tool"],
    &[
        "method", "outcome", "failed", "counted", "error_code", "error_class", "fault", "error_message",
        "http_status", "flags", "violations",
    ],
    &["session_kind", "end_reason"],
    &["session_id"],
];

/// These are places in `GROUPS`.
pub(super) const PLACE: usize = 0;
pub(crate) const SOURCE: usize = 1;
pub(crate) const TENANT: usize = 2;
pub(crate) const REQUEST: usize = 3;
pub(super) const ENDING: usize = 4;
pub(super) const LIFE: usize = 5;
pub(super) const SESSION: usize = 6;
/// The fields that a report splits by.
pub(super) const DETAIL: usize = 7;

/// A record, or a row of columns.
pub(super) trait Fields {
    fn key(&self, group: usize) -> Option<u64>;
    fn read<T>(&self, group: usize, make: impl FnOnce(&Record) -> T) -> T;

    fn id_in<T>(&self, all: &mut Interner<T>, group: usize, make: impl FnOnce(&Record) -> T) -> u32
    where
        T: std::hash::Hash + Eq,
    {
        all.id_by(self.key(group), || self.read(group, make))
    }
}

impl Fields for Record {
    fn key(&self, _: usize) -> Option<u64> {
        None
    }

    fn read<T>(&self, _: usize, make: impl FnOnce(&Record) -> T) -> T {
        make(self)
    }
}

impl Fields for (&Columns<'_>, usize) {
    fn key(&self, group: usize) -> Option<u64> {
        Some(self.0.keys[group][self.1])
    }

    fn read<T>(&self, group: usize, make: impl FnOnce(&Record) -> T) -> T {
        make(&(self.0.read)(group, self.1))
    }
}

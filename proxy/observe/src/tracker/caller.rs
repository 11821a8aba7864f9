//! Who a call or a session belongs to.

use mcpblame_record::Text;

pub(crate) type SessionId = u64;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub(crate) run_id: Option<Text>,
    pub(crate) tenant: Option<Text>,
    /// A digest of the `User-Agent`.
    pub(crate) agent: u64,
}

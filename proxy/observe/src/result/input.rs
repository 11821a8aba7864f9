//! A result, with what is needed to tell its names from its data.

use foldhash::quality::RandomState;
use mcpblame_record::json::Json;

use crate::mask::ToolWords;

/// A successful reply to a `tools/call`.
pub(crate) struct ToolResult<'a> {
    pub(crate) content: Option<Json<'a>>,
    pub(crate) structured: Option<Json<'a>>,
    /// `None` if no name may be kept.
    pub(crate) request: Option<&'a [u8]>,
    pub(crate) secrets: &'a [String],
    pub(crate) tools: &'a ToolWords,
    pub(crate) list_key: &'a RandomState,
}

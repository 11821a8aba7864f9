//! What the user has accepted is usual, until it gets worse again.

use mcpblame_record::Timestamp;

use super::explanation::Explanation;
use super::sides::Sided;
use super::space::Search;
use super::terms::Slice;
use crate::evidence::of_break;
use crate::summary::Call;

/// Whether it showed before that time, and is no worse since.
pub(crate) fn covers(search: &Search<'_>, accepted_at: Timestamp, found: &Explanation<'_>) -> bool {
    let (sought, slice) = (&found.symptom_trait, Slice::new(search, &found.terms));
    let is_since = |call: &Call| {
        (slice.has(&call.row) && found.tools.contains(&call.tool))
            .then(|| call.row.time.get() > Some(accepted_at))
    };
    let sides = Sided::by(search, &search.observe_all_tools(sought, &[]), is_since).all_calls();
    sides.outside.hits > 0 && of_break(sought.prior, &sides) < sought.prior.bar
}

//! Calls and sessions as keyed columns, from either format.

use mcpblame_record::{Columns, Record, Timestamp};

use crate::seen::IdKey;

/// Gives the fields of one group for one row.
pub(crate) type ReadGroup = Box<dyn Fn(usize, usize) -> Record + Send>;

/// [`Columns`] says what each is.
pub(crate) struct KeyedRows {
    pub(crate) ids: Vec<Option<IdKey>>,
    /// Which rows are a drill's. It may be empty if none is.
    pub(crate) injected: Vec<bool>,
    pub(crate) times: Vec<Option<Timestamp>>,
    pub(crate) session_ids: Vec<u64>,
    pub(crate) run_ids: Vec<u64>,
    pub(crate) durations_ms: Vec<f64>,
    pub(crate) request_bytes: Vec<f32>,
    pub(crate) response_bytes: Vec<f32>,
    pub(crate) keys: Vec<Vec<u64>>,
}

impl KeyedRows {
    pub(crate) fn with_capacity(groups: usize, rows: usize) -> Self {
        Self {
            ids: Vec::with_capacity(rows),
            injected: Vec::with_capacity(rows),
            times: Vec::with_capacity(rows),
            session_ids: Vec::with_capacity(rows),
            run_ids: Vec::with_capacity(rows),
            durations_ms: Vec::with_capacity(rows),
            request_bytes: Vec::with_capacity(rows),
            response_bytes: Vec::with_capacity(rows),
            keys: (0..groups).map(|_| Vec::with_capacity(rows)).collect(),
        }
    }

    pub(crate) fn columns<'a>(&'a self, rows: &'a [usize], read: &'a ReadGroup) -> Columns<'a> {
        let Self {
            times,
            session_ids,
            run_ids,
            durations_ms,
            request_bytes,
            response_bytes,
            keys,
            ..
        } = self;
        Columns {
            rows,
            times,
            session_ids,
            run_ids,
            durations_ms,
            request_bytes,
            response_bytes,
            keys,
            read,
        }
    }
}

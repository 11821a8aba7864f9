//! Says which calls stand or fall together. Each such unit is one piece of evidence.
//!
//! A unit is a run, or else a session, for up to half an hour. Where there are neither it is a
//! call, with its retries.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use mcpblame_record::Flag;
use mcpblame_record::micros::{MINUTE, SECOND};

use crate::dataset::{CompactTime, Dataset, Row};

/// An agent's confusion lasts for a task. A pod may keep one session for a month.
const MAX_UNIT_MICROS: i64 = 30 * MINUTE;
/// A run id that has more sessions than this within that time names a deployment, and no task.
const MAX_RUN_SESSIONS: u32 = 30;
/// An agent that retries with other arguments is known only by its pace.
const RETRY_MICROS: i64 = 5 * SECOND;
/// A longer string of failures is an outage, of which each call is evidence.
const MAX_ATTEMPTS: u32 = 5;

/// A unit that later rows may still join.
#[derive(Clone, Copy)]
struct Open {
    unit: u32,
    time: CompactTime,
    /// Sessions of a run, or attempts of a call.
    members: u32,
}

impl Open {
    fn is_within(&self, micros: i64, row: &Row) -> bool {
        row.time.micros().zip(self.time.micros()).is_none_or(|(now, then)| now - then <= micros)
    }
}

/// A unit is known by a hash of its first row, which the sample takes for a random number.
fn open(data: &Dataset, index: usize) -> Open {
    let row = &data.rows[index];
    let session = &data.sessions[row.session as usize];
    let id = session.id.as_ref().filter(|_| !session.is_grouping).ok_or(index);
    let unit = FixedState::default().hash_one((id, row.time)) as u32;
    Open { unit, time: row.time, members: 1 }
}

fn join_run(of_runs: &mut HashMap<u64, Open>, run: u64, row: &Row, new: Open) -> Open {
    match of_runs.get_mut(&run).filter(|open| open.is_within(MAX_UNIT_MICROS, row)) {
        Some(open) if open.members < MAX_RUN_SESSIONS => {
            open.members += 1;
            *open
        }
        Some(_) => new,
        None => {
            of_runs.extend((run != 0).then_some((run, new)));
            new
        }
    }
}

pub(super) fn of_rows(data: &Dataset) -> Vec<u32> {
    let mut of_sessions = vec![None::<Open>; data.sessions.len()];
    let mut of_runs = HashMap::default();
    // For each caller and request that last failed; and the same for each caller and tool.
    let (mut failures, mut bursts) = (HashMap::default(), HashMap::<_, Open>::default());
    let unit = |(index, row): (usize, &Row)| {
        let session = &data.sessions[row.session as usize];
        if !session.is_grouping {
            let own = &mut of_sessions[row.session as usize];
            own.take_if(|open| !open.is_within(MAX_UNIT_MICROS, row));
            let joined = || join_run(&mut of_runs, session.run, row, open(data, index));
            return own.get_or_insert_with(joined).unit;
        }
        let call = (row.session, row.tenant, row.request);
        let tool = (row.session, row.tenant, data.requests[row.request].name());
        let burst = bursts.remove(&tool).filter(|burst| {
            row.failed
                && row.time != CompactTime::UNKNOWN
                && burst.members < MAX_ATTEMPTS
                && burst.is_within(RETRY_MICROS, row)
        });
        let is_identical = data.endings[row.ending].has(Flag::IdenticalRetry);
        let first = failures.get(&call).copied().filter(|_| is_identical);
        let unit = first.unwrap_or_else(|| burst.unwrap_or_else(|| open(data, index)).unit);
        if row.failed {
            let members = burst.map_or(1, |burst| burst.members + 1);
            bursts.insert(tool, Open { unit, time: row.time, members });
            failures.insert(call, unit);
        }
        unit
    };
    data.rows.iter().enumerate().map(unit).collect()
}

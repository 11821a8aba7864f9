//! Exact counts of calls and sessions, for showing. The test weighs a sample instead.

use serde::Serialize;

use crate::dataset::Role;
use crate::history::History;
use crate::summary::{Call, Cell};
use crate::traits::Trait;

/// Two-sided 95%.
const Z: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Calls,
    Sessions,
    /// Stretches of time.
    Intervals,
}

impl Unit {
    pub fn noun(self) -> &'static str {
        ["call", "session", "interval"][self as usize]
    }

    /// Calls, unless these are mostly of sessions that made none.
    pub(crate) fn of<'a>(
        history: &History<'_>,
        hits: impl Iterator<Item = Cell<'a>> + Clone,
    ) -> Self {
        let is_call = |cell: &Cell<'_>| cell.request.is_work && !cell.row.is_session();
        let of_calls: u64 = hits.clone().filter(is_call).map(|cell| cell.count).sum();
        let has_calls =
            history.summary.all_cells().any(|cell| cell.row.is_in_totals() && is_call(&cell));
        let has_sessions = history.data.sessions.iter().any(|session| session.is_counted());
        let are_few = 2 * of_calls < hits.clone().map(|cell| cell.count).sum();
        match hits.map(|cell| cell.row.role).next() {
            Some(Role::Interval) => Self::Intervals,
            _ if has_sessions && (!has_calls || are_few) => Self::Sessions,
            _ => Self::Calls,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Rate {
    pub failed: u64,
    pub total: u64,
    /// Of the rate, at 95%, with each session as one piece of evidence.
    pub interval: [f64; 2],
}

/// Wilson's interval, for a rate that rests on `sessions` independent pieces of evidence.
fn interval(rate: f64, sessions: f64) -> [f64; 2] {
    if sessions <= 0.0 {
        return [0.0, 1.0];
    }
    let pull = Z * Z / sessions;
    let reach = (pull * (rate * (1.0 - rate) + pull / 4.0)).sqrt();
    [-reach, reach]
        .map(|side| ((rate + pull / 2.0 + side) / (1.0 + pull)).clamp(0.0, 1.0))
        .map(|end| (end * 1e6).round() / 1e6)
}

/// Counts the hits of a trait in its tools, or else the period's failures.
#[derive(Clone, Copy)]
pub(crate) struct Counter<'c, 'a> {
    pub(crate) history: &'c History<'a>,
    pub(crate) unit: Unit,
    pub(crate) hits_of: Option<(&'c Trait<'a>, &'c [u32])>,
}

impl Counter<'_, '_> {
    /// `None` for a row that is not counted.
    #[inline]
    pub(crate) fn is_bad(self, call: &Call) -> Option<bool> {
        let row = &call.row;
        let is_counted = row.is_counted() && (self.unit == Unit::Sessions || !row.is_session());
        let Some((sought, tools)) = self.hits_of else {
            return (is_counted && !row.is_baseline).then_some(row.failed);
        };
        match sought.shows(call) {
            shown if sought.is_of_sessions => shown,
            Some(true) => Some(true),
            Some(false) if !row.is_session() && tools.contains(&call.tool) => Some(false),
            _ => is_counted.then_some(false),
        }
    }

    /// A rate for each of up to 32 groups. `group_of` says which a call is in, if any.
    pub(crate) fn rates(
        self,
        groups: usize,
        group_of: impl Fn(&Call) -> Option<usize>,
    ) -> Vec<Rate> {
        let sessions = &self.history.data.sessions;
        // For each group: the good and the bad calls, and the sessions with any and with a bad one.
        let (mut counts, mut seen) = (vec![[0_u64; 4]; groups], vec![[0_u32; 2]; sessions.len()]);
        for call in self.history.calls_and_intervals() {
            let Some(group) = group_of(&call) else { continue };
            let Some(is_bad) = self.is_bad(&call) else { continue };
            let (own, session) = (&mut counts[group], call.row.session as usize);
            own[usize::from(is_bad)] += 1;
            for (kind, groups) in seen[session].iter_mut().enumerate().take(1 + usize::from(is_bad))
            {
                own[2 + kind] +=
                    u64::from(*groups >> group & 1 == 0 || sessions[session].is_grouping);
                *groups |= 1 << group;
            }
        }
        let rate = |[good, bad, sessions, bad_sessions]: [u64; 4]| {
            let (failed, total) =
                if self.unit == Unit::Calls { (bad, good + bad) } else { (bad_sessions, sessions) };
            Rate {
                failed,
                total,
                interval: interval(failed as f64 / total.max(1) as f64, sessions as f64),
            }
        };
        counts.into_iter().map(rate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilsons_interval_has_its_closed_form_at_the_ends() {
        assert!((interval(0.0, 20.0)[1] - Z * Z / (20.0 + Z * Z)).abs() < 1e-6);
        assert!((interval(1.0, 20.0)[0] - 20.0 / (20.0 + Z * Z)).abs() < 1e-6);
        assert!((interval(0.5, 100.0)[0] - 0.4038).abs() < 1e-4);
    }
}

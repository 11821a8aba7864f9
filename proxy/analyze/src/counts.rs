//! Exact counts of calls and sessions, for showing. The test weighs a sample instead.

use serde::Serialize;

use crate::dataset::Role;
use crate::history::{Grain, History};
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

/// A value for each session. The whole sessions of summarised days come one after another, and share one.
pub(crate) struct PerSession<T> {
    of_dataset: Vec<T>,
    last: (u32, T),
}

impl<T: Clone + Default> PerSession<T> {
    pub(crate) fn new(history: &History<'_>) -> Self {
        Self {
            of_dataset: vec![T::default(); history.data.sessions.len()],
            last: (0, T::default()),
        }
    }

    #[inline]
    pub(crate) fn of(&mut self, call: &Call) -> &mut T {
        self.of_dataset.get_mut(call.session as usize).unwrap_or_else(|| {
            if self.last.0 != call.session {
                self.last = (call.session, T::default());
            }
            &mut self.last.1
        })
    }
}

#[derive(Clone, Copy, Default)]
struct GroupCounts {
    /// The good and the bad.
    calls: [u64; 2],
    /// Those with any call and those with a bad one, among the calls whose sessions were told apart.
    sessions: [u64; 2],
    told_apart: u64,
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

    /// A rate for each of up to 32 groups. `group_of` says which a call is in, if any, and needs `grain` for that.
    pub(crate) fn rates(
        self,
        groups: usize,
        grain: Grain,
        group_of: impl Fn(&Call) -> Option<usize>,
    ) -> Vec<Rate> {
        let of_unit = if self.unit == Unit::Calls { Grain::Cells } else { Grain::Calls };
        let of_trait = self.hits_of.map_or(Grain::Cells, |(sought, _)| sought.grain);
        let (grain, sessions) = (grain.max(of_unit).max(of_trait), &self.history.data.sessions);
        let mut counts = vec![GroupCounts::default(); groups];
        let mut seen = PerSession::<[u32; 2]>::new(self.history);
        let count = |call: &Call| {
            let Some(group) = group_of(call) else { return };
            let Some(is_bad) = self.is_bad(call) else { return };
            let own = &mut counts[group];
            own.calls[usize::from(is_bad)] += u64::from(call.count);
            // Cells have no sessions, so the sample says how many calls a session has.
            let has_session = if grain < Grain::Calls { call.is_row() } else { call.count > 0 };
            if has_session {
                own.told_apart += 1;
                let is_grouping = sessions[call.row.session as usize].is_grouping;
                for (kind, groups) in
                    seen.of(call).iter_mut().enumerate().take(1 + usize::from(is_bad))
                {
                    own.sessions[kind] += u64::from(*groups >> group & 1 == 0 || is_grouping);
                    *groups |= 1 << group;
                }
            }
        };
        self.history.for_each_call(grain, |_| true, count);
        let rate =
            |GroupCounts { calls: [good, bad], sessions: [all, bad_sessions], told_apart }| {
                let (failed, total) =
                    if self.unit == Unit::Calls { (bad, good + bad) } else { (bad_sessions, all) };
                let sessions = all as f64 * ((good + bad) as f64 / told_apart.max(1) as f64);
                Rate {
                    failed,
                    total,
                    interval: interval(failed as f64 / total.max(1) as f64, sessions),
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

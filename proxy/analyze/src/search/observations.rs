//! Picks the calls that a trait applies to, and weighs them for `scan`.

use super::explanation::Claim;
use super::space::{Observation, Search};
use crate::summary::Call;
use crate::traits::Trait;

impl<'a> Search<'a> {
    fn tools_with_hits(&self, observations: &[Observation<'_>]) -> Vec<bool> {
        let mut has_hit = vec![false; self.summary.names.tools.len()];
        observations.iter().for_each(|seen| has_hit[seen.call.tool as usize] |= seen.is_hit);
        has_hit
    }

    /// The calls that the trait applies to, of the tools that ever have it. Each tool has its own rate.
    /// `None` if the period has no hit.
    pub(super) fn observe(
        &self,
        sought: &Trait<'_>,
        claims: &[Claim<'_>],
    ) -> Option<Vec<Observation<'a>>> {
        let mut all = self.observe_all_tools(sought, claims);
        all.iter().find(|seen| seen.is_beyond[0] && !seen.call.row.is_baseline)?;
        let has_hit = self.tools_with_hits(&all);
        all.retain(|seen| has_hit[seen.call.tool as usize]);
        Some(self.weighed(all, |call| call.tool as usize))
    }

    /// The period's calls of all tools, which are all expected to fare alike.
    pub(super) fn observe_as_one(
        &self,
        sought: &Trait<'_>,
        claims: &[Claim<'_>],
    ) -> Vec<Observation<'a>> {
        let mut all = self.observe_all_tools(sought, claims);
        let has_hit = self.tools_with_hits(&all);
        // Handshakes that never fail would only water the rates down.
        all.retain(|Observation { call, .. }| {
            !call.row.is_baseline && (call.row.is_counted() || has_hit[call.tool as usize])
        });
        self.weighed(all, |_| 0)
    }

    pub(crate) fn observe_all_tools(
        &self,
        sought: &Trait<'_>,
        claims: &[Claim<'_>],
    ) -> Vec<Observation<'a>> {
        let endings = self.summary.names.endings;
        let observe = |(call, &unit): (&'a Call, &u32)| {
            let is_hit =
                sought.shows(call).filter(|_| !(call.is_drawn_for_error && sought.is_general))?;
            let is_repeat = is_hit && endings[call.row.ending].is_identical_retry();
            let is_beyond = self.margins.map(|it| is_hit && sought.is_beyond(call, it));
            (!is_repeat && !claims.iter().any(|claim| claim.takes(call, sought))).then_some(
                Observation { call, is_hit, is_beyond, unit, weight: 1.0, expected: 0.0 },
            )
        };
        let (calls, units) = match sought.is_of_intervals {
            true => (self.intervals, &self.units[self.calls.len()..]),
            false => (self.calls, &self.units[..]),
        };
        calls.iter().zip(units).filter_map(observe).collect()
    }

    /// Each is expected to have the mean rate of its group.
    pub(super) fn weighed(
        &self,
        mut all: Vec<Observation<'a>>,
        group_of: fn(&Call) -> usize,
    ) -> Vec<Observation<'a>> {
        let mut sizes = vec![0_u32; self.unit_count];
        all.iter().for_each(|seen| sizes[seen.unit as usize] += 1);
        let mut sums = vec![[0.0_f64; 2]; self.summary.names.tools.len()];
        for seen in &mut all {
            seen.weight = (sizes[seen.unit as usize] as f32).sqrt().recip();
            sums[group_of(seen.call)][usize::from(seen.is_hit)] += f64::from(seen.weight);
        }
        for seen in &mut all {
            let [misses, hits] = sums[group_of(seen.call)];
            seen.expected = (hits / (hits + misses)) as f32;
        }
        all
    }
}

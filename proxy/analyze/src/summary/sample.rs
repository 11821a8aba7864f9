//! Chooses the sessions that the search weighs. Small logs are kept whole.
//!
//! Each call is in a few groups, such as its period, its error and its tenant. A group keeps the
//! sessions with the lowest hashes until it has its quota of calls. So rare things are not lost, and
//! the choice does not depend on the order in which calls come.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::call::Call;
use super::{CallOutcome, Dictionary};

/// The sample's quota of calls for the period. The baseline gets as many again.
const CALLS: u32 = 30_000;
/// Whether something goes on shows only in the latest calls, so all of those are kept.
const LATEST_CALLS: usize = 3000;
/// Errors, sources, tenants and tools each share this many groups, which bounds the sample.
const GROUPS_OF_A_KIND: u64 = 256;
const CALLS_OF_A_GROUP: u32 = 60;

#[derive(Clone)]
struct Group {
    quota: u32,
    calls: u32,
    /// No higher hash can still be among the lowest.
    limit: u32,
    units: BTreeMap<u32, u32>,
}

impl Group {
    fn new(quota: u32) -> Self {
        Self { quota, calls: 0, limit: u32::MAX, units: BTreeMap::new() }
    }

    #[inline]
    fn offer(&mut self, unit: u32) {
        if unit > self.limit {
            return;
        }
        *self.units.entry(unit).or_default() += 1;
        self.calls += 1;
        while let Some(last) = self.units.last_entry().filter(|_| self.calls >= self.quota) {
            self.limit = *last.key();
            if self.calls - last.get() < self.quota {
                break;
            }
            self.calls -= last.remove();
        }
    }
}

/// By the values themselves, since their numbers depend on the order of reading.
fn groups_of<T: Hash>(values: impl Iterator<Item = (u32, T)>) -> Vec<usize> {
    let group = |(_, value)| FixedState::default().hash_one(value) % GROUPS_OF_A_KIND;
    values.map(|value| group(value) as usize).collect()
}

/// The calls that were drawn, and the highest hash up to which all of the period's were.
pub(crate) struct Drawn {
    pub(crate) calls: Vec<Call>,
    pub(crate) limit: u32,
}

pub(crate) fn draw(
    names: &Dictionary<'_>,
    calls: impl ExactSizeIterator<Item = Call> + Clone,
) -> Vec<Call> {
    if calls.len() <= CALLS as usize && names.sample_limits.is_none() {
        return calls.collect();
    }
    draw_share(names, calls, 1).calls
}

/// With quotas that are divided by `divisor`, for one of several days whose samples will be merged.
pub(crate) fn draw_share(
    names: &Dictionary<'_>,
    calls: impl ExactSizeIterator<Item = Call> + Clone,
    divisor: u32,
) -> Drawn {
    let of_sources = groups_of(names.sources.iter().map(|(number, source)| {
        (number, [&source.version, &source.build, &source.contract, &source.instance])
    }));
    let (of_tenants, of_tools) = (groups_of(names.tenants.iter()), groups_of(names.tools.iter()));
    let of_signatures = groups_of(names.signatures.iter());
    let limits = names.sample_limits.unwrap_or([u32::MAX; 2]);
    let mut periods = limits.map(|limit| Group { limit, ..Group::new(CALLS / divisor) });
    let mut bad_starts_and_hangs = Group::new(CALLS_OF_A_GROUP);
    let [mut sources, mut tenants, mut tools, mut errors] =
        [(); 4].map(|()| vec![Group::new(CALLS_OF_A_GROUP / divisor); GROUPS_OF_A_KIND as usize]);
    for Call { row, tool, unit, outcome, is_drawn_for_error, .. } in calls.clone() {
        if !is_drawn_for_error {
            periods[usize::from(row.is_baseline)].offer(unit);
            sources[of_sources[row.source as usize]].offer(unit);
            tenants[of_tenants[row.tenant as usize]].offer(unit);
            tools[of_tools[tool as usize]].offer(unit);
        }
        match outcome {
            CallOutcome::Error(number) => errors[of_signatures[number as usize]].offer(unit),
            _ if outcome.is_bad() => bad_starts_and_hangs.offer(unit),
            _ => {}
        }
    }
    let units = |groups: Vec<Group>| -> HashSet<u32> {
        groups.into_iter().flat_map(|group| group.units.into_keys()).collect()
    };
    errors.push(bad_starts_and_hangs);
    let limit = periods[0].limit;
    let (fair, with_errors) =
        (units([sources, tenants, tools, periods.into()].concat()), units(errors));
    let first_of_latest = calls.len().saturating_sub(LATEST_CALLS);
    let kept = |(at, call): (usize, Call)| {
        let is_fair = at >= first_of_latest || fair.contains(&call.unit);
        (is_fair || with_errors.contains(&call.unit))
            .then_some(Call { is_drawn_for_error: !is_fair, ..call })
    };
    Drawn { calls: calls.enumerate().filter_map(kept).collect(), limit }
}

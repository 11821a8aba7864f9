//! Finds a build behind errors that name none.
//!
//! They may fall into the time in which it was answering. And a balancer deals out calls without regard
//! to their content, so a build that answers a fifth of other requests and none of one kind has had its
//! fifth of those too, and failed them.

use super::axes::{AxisValue, VERSION};
use super::space::{Observation, Search};
use super::terms::Term;
use super::weight::{Offer, Weight};
use crate::dataset::{CompactTime, Source};
use crate::priors::OTHER_AXIS_COST;
use crate::summary::Call;

const MAX_VERSIONS: usize = 4;
/// A version that answers one call in five may have been there for some fifteen before its first.
const UNSEEN_TURNS: f64 = 3.0;

/// Most of these failures name no build, and other calls do: a balancer may hide the bad one.
pub(crate) fn hides_versions<'s>(
    search: &Search<'_>,
    failures: impl Iterator<Item = (&'s Source, u64)>,
) -> bool {
    let excess = |(source, count): (&Source, u64)| {
        let is_hidden = source.version.is_none() && source.build.is_none() && !source.is_stdio;
        if is_hidden { count as i64 } else { -(count as i64) }
    };
    let has_versions =
        !search.axes[VERSION].values.is_empty() && !search.axes[VERSION].unknown.is_empty();
    has_versions && failures.map(excess).sum::<i64>() > 0
}

pub(super) fn hides_versions_of(search: &Search<'_>, observations: &[Observation<'_>]) -> bool {
    let hits = observations.iter().filter(|seen| seen.is_hit);
    hides_versions(
        search,
        hits.map(|seen| (&search.summary.names.sources[seen.call.row.source], 1)),
    )
}

/// For each of the latest versions, the time in which it may have been answering.
pub(super) fn active_ranges(search: &Search<'_>) -> Vec<Term> {
    let (versions, sources) = (&search.axes[VERSION].values, search.summary.names.sources);
    let named: Vec<_> =
        search.calls.iter().filter(|it| sources[it.row.source].version.is_some()).collect();
    let mut latest: Vec<_> = (0..).zip(versions).filter(|_| versions.len() > 1).collect();
    latest.sort_by_key(|(_, value)| std::cmp::Reverse(value.seen.first()));
    let range = |&(version, value): &(u32, &AxisValue)| {
        let is_own = |call: &&Call| sources[call.row.source].version == value.text;
        let (first, last) = (named.iter().position(is_own)?, named.iter().rposition(is_own)?);
        let turn = (last + 1 - first) as f64 / named.iter().copied().filter(is_own).count() as f64;
        let margin = 1 + (UNSEEN_TURNS * (turn - 1.0)) as usize;
        let start = first
            .checked_sub(margin)
            .map_or(CompactTime::FIRST, |at| named[at].row.time.plus_micros(1));
        let end =
            named.get(last + margin).map_or(CompactTime::LAST, |it| it.row.time.plus_micros(-1));
        Some(Term::ActiveRange { version, times: (start, end) })
    };
    latest.iter().take(MAX_VERSIONS).filter_map(range).collect()
}

pub(super) fn offers(search: &Search<'_>, inside: &[Observation<'_>]) -> Vec<Offer> {
    let offer = |term: Term| {
        let Term::ActiveRange { times, .. } = term else { return None };
        let during = inside.iter().filter(|seen| (times.0..=times.1).contains(&seen.call.row.time));
        Some((term, Weight::sum(during), OTHER_AXIS_COST))
    };
    let ranges = hides_versions_of(search, inside).then(|| active_ranges(search));
    ranges.into_iter().flatten().filter_map(offer).collect()
}

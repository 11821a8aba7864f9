//! Finds a build behind errors that name none.
//!
//! They may fall into the time in which it was answering. And a balancer deals out calls without regard
//! to their content, so a build that answers a fifth of other requests and none of one kind has had its
//! fifth of those too, and failed them.

use super::axes::{AxisValue, Family, VERSION};
use super::question::Question;
use super::scan::{Candidate, Offer, Scan, Weight};
use super::sides::Sided;
use super::terms::{Slice, Term};
use super::{Basis, Explanation, Observation, Search};
use crate::dataset::{CompactTime, Source};
use crate::evidence::of_break;
use crate::priors::{EMPTY, OTHER_AXIS_COST};
use crate::summary::Call;

const MAX_VERSIONS: usize = 4;
/// A version that answers one call in five may have been there for some fifteen before its first.
const UNSEEN_TURNS: f64 = 3.0;
/// Its missing replies have to be about as many as the failures: between these shares of them.
const ACCOUNTS_FOR: std::ops::RangeInclusive<f64> = 0.3..=2.0;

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
fn active_ranges(search: &Search<'_>) -> Vec<Term> {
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

/// `found` is what the hits follow on the face of it.
pub(super) fn by_absence<'a>(
    question: &Question<'_, 'a>,
    found: Option<&Explanation<'a>>,
) -> Option<Explanation<'a>> {
    let Question { search, sought, claims, .. } = *question;
    let is_read_off = found.is_some_and(|it| it.is_proved() && it.family(search) == Family::Build);
    if is_read_off || sought.errors.is_none() || !hides_versions_of(search, question.observations) {
        return None;
    }
    let observations = &search.observe_as_one(sought, claims);
    let mut kinds = Scan { search, sought, observations, seeks_changes: false }.single_terms();
    kinds.retain(|kind| kind.terms[0].family(search) == Family::Data);
    kinds.sort_by_key(|kind| ((kind.cost - kind.gain) * 1e3) as i64);
    // With no terms, the kind is all of an agent's work, and the other requests are its handshakes.
    let kinds: Vec<_> = kinds.into_iter().take(1).chain([Candidate::default()]).collect();

    let test = |(range, kind): (&Term, &Candidate)| {
        let terms = [std::slice::from_ref(range), &kind.terms].concat();
        let (evidence, owed) = missing_replies(search, range, &Slice::new(search, &kind.terms))?;
        let sided = question.sided(&terms);
        let failures = sided.hits().count();
        let evidence = evidence - kind.cost - OTHER_AXIS_COST;
        (evidence >= EMPTY.bar && ACCOUNTS_FOR.contains(&(owed / failures as f64))).then(|| {
            let found =
                question.explanation(&Candidate { terms, ..kind.clone() }, evidence, &sided);
            let strength = evidence - EMPTY.bar;
            Explanation { basis: Basis::Absence, strength, fit: evidence, ..found }
        })
    };
    let ranges = active_ranges(search);
    ranges.iter().flat_map(|range| kinds.iter().map(move |kind| (range, kind))).find_map(test)
}

/// The evidence that a version answers too few requests of this kind, and how many replies it owes.
fn missing_replies(search: &Search<'_>, range: &Term, kind: &Slice) -> Option<(f64, f64)> {
    let Term::ActiveRange { version, times } = range else { return None };
    let (own, sources) =
        (&search.axes[VERSION].values[*version as usize].text, search.summary.names.sources);
    let answered_by_another = |(call, &unit): (&'_ Call, &u32)| {
        let named = &sources[call.row.source].version;
        (named.is_some() && !call.row.is_session() && (times.0..=times.1).contains(&call.row.time))
            .then_some((unit, named != own))
    };
    let replies = search.calls.iter().zip(&search.units).filter_map(|it| {
        let (unit, is_hit) = answered_by_another(it)?;
        Some(Observation {
            is_beyond: [is_hit; 3],
            call: it.0,
            is_hit,
            unit,
            weight: 1.0,
            expected: 0.0,
        })
    });
    let replies: Vec<_> = replies.collect();
    let sides =
        Sided::by(search, &replies, |call| Some(call.row.is_counted() && kind.has(&call.row)))
            .all_calls();
    // Callers may be pinned to a build, and `expected_rate` allows for that.
    let (share, others) = (1.0 - sides.expected_rate, sides.inside.hits as f64);
    let owed = others * share / (1.0 - share) - (sides.inside.calls as f64 - others);
    Some((of_break(&EMPTY, &sides), owed))
}

//! Blames a version that answers too few requests of one kind, by about as many as failed without naming one.

use super::axes::{Family, VERSION};
use super::explanation::{Basis, Explanation};
use super::question::Question;
use super::scan::{Candidate, Scan};
use super::sides::Sided;
use super::space::{Observation, Search};
use super::terms::{Slice, Term};
use super::version_inference::{active_ranges, hides_versions_of};
use crate::evidence::of_break;
use crate::priors::{EMPTY, OTHER_AXIS_COST};
use crate::summary::Call;

/// Its missing replies have to be about as many as the failures: between these shares of them.
const ACCOUNTS_FOR: std::ops::RangeInclusive<f64> = 0.3..=2.0;

/// `found` is the best explanation from the recorded fields alone.
pub(super) fn by_absence<'a>(
    question: &Question<'_, 'a>,
    found: Option<&Explanation<'a>>,
) -> Option<Explanation<'a>> {
    let Question { search, sought, claims, .. } = *question;
    let is_read_off =
        found.is_some_and(|found| found.is_proved() && found.family(search) == Family::Build);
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
    let replies = search.calls.iter().zip(&search.units).filter_map(|call_and_unit| {
        let (unit, is_hit) = answered_by_another(call_and_unit)?;
        Some(Observation {
            is_beyond: [is_hit; 3],
            call: call_and_unit.0,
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

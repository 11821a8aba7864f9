//! Finds a tool, an argument or a caller that has been failing since the logs begin.
//!
//! These differ on the best of days, so a difference is not enough. It has to be grave.

use std::slice::from_ref;

use super::axes::{Family, Kind};
use super::explanation::{Explanation, FALSE_ALARMS, Strength, ties};
use super::history::History;
use super::narrow::narrow;
use super::ranking::ranked;
use super::remainder::Remainder;
use super::sample::{Evidence, Matching, Sample};
use super::search::{Candidate, search};
use super::signs::Sign;
use super::stats::Table;
use super::symptom::Symptom;
use super::terms::Term;
use super::timing::Timing;
use super::tools;

/// Callers' own mistakes differ by a factor of two or three.
const GRAVE_FACTOR: f64 = 5.0;
const MIN_ODDS: f64 = 4.0;
/// A cause has an error of its own if that is this much of its hits.
const OWN_ERROR_SHARE: f64 = 0.9;

fn has_most_failures(table: Table) -> bool {
    table.failed > table.rest_failed
}

pub(super) fn is_grave(table: Table) -> bool {
    match table.is_mostly_bad() {
        true => table.odds_ratio() >= MIN_ODDS,
        false => has_most_failures(table) && table.rate() >= GRAVE_FACTOR * table.rest_rate(),
    }
}

/// Some tools are hard to call, on any day.
fn is_grave_for_data(table: Table) -> bool {
    table.is_mostly_bad() && has_most_failures(table) && is_grave(table)
}

/// A set of tools must not borrow its rate from its worst.
fn each_is_mostly_bad(remainder: &Remainder<'_>, symptom: &Symptom, term: &Term) -> bool {
    let tables = remainder.tables(symptom, from_ref(term));
    !term.is(remainder.history, &Kind::Tool)
        || tables.iter().all(|it| it.is_mostly_bad() || it.passed == 0.0)
}

/// One cause, or several that cannot be told apart.
pub(super) fn find(remainder: &Remainder<'_>, symptom: &Symptom) -> Vec<Explanation> {
    let history = remainder.history;
    let observations = remainder.observe(symptom, Matching::None);
    let sample =
        |matching| Sample::new(history, observations.clone(), Evidence::Sessions, matching);
    let all = sample(Matching::None);
    let mut candidates = search(&all, |_| true, false);
    candidates.sort_by_key(|it| it.term.is(history, &Kind::Protocol));

    let is_cause = |it: &&Candidate| {
        let terms = from_ref(&it.term);
        let table = || remainder.table(symptom, terms);
        it.ln_p() <= FALSE_ALARMS.ln()
            && match it.term.family(history) {
                _ if it.term.is_change(history) => false,
                Family::Data => {
                    is_grave_for_data(table()) && each_is_mostly_bad(remainder, symptom, &it.term)
                }
                // A caller may just be fond of a tool that often fails.
                _ => {
                    is_grave(table())
                        && sample(Matching::Tool).table(terms).ln_p() <= FALSE_ALARMS.ln()
                }
            }
    };
    let Some(best) = candidates.iter().find(is_cause) else { return Vec::new() };
    let explained = |it: &Candidate| {
        dated(
            remainder,
            Explanation::new(symptom, it.term.clone(), Strength::Cause, Some(it.ln_p())),
        )
    };
    let (mut found, mut rivals) = (explained(best), Vec::<Explanation>::new());
    for other in
        ties(&all, best, &candidates).into_iter().filter(|it| !it.term.is(history, &Kind::Protocol))
    {
        let family = other.term.family(history);
        if family == found.family(history) {
            found.equals.push(other.term.clone());
        } else if rivals.iter().all(|it| it.family(history) != family) {
            rivals.push(explained(other));
        }
    }
    if rivals.is_empty() {
        narrow(remainder, &mut found, None);
        found.timing = Timing::new(remainder, &found);
        let hit = tools::hit(remainder, &found, symptom, &found.terms[..1]);
        if found.terms.iter().all(|it| it.family(history) != Family::Data) && !hit.is_empty() {
            found.tools = hit;
            tools::add_term(remainder, &mut found);
        }
        found.symptom = own_error(history, &found).unwrap_or(found.symptom);
    }
    rivals.push(found);
    rivals.sort_by_key(|it| it.family(history));
    rivals
}

/// The one signature that nearly all its hits have. The other errors there are background.
fn own_error(history: &History, found: &Explanation) -> Option<Symptom> {
    let signatures = found.hits(history).filter_map(|place| match history.sign(place) {
        Sign::Error(number) => Some((number, 1)),
        _ => None,
    });
    let signatures = ranked(signatures);
    let (&(own, count), all) = (signatures.first()?, signatures.iter().map(|it| it.1).sum::<u64>());
    (count as f64 >= OWN_ERROR_SHARE * all as f64)
        .then(|| Symptom::errors(history, |number, _| number == own))
}

/// With its timing, and every tool that has a hit in it.
pub(super) fn dated(remainder: &Remainder<'_>, mut found: Explanation) -> Explanation {
    let mut tools: Vec<_> = (0..).zip(remainder.tables(&found.symptom, &found.terms)).collect();
    tools.sort_by(|a, b| b.1.failed.total_cmp(&a.1.failed));
    found.tools = tools.into_iter().filter(|it| it.1.failed > 0.0).map(|it| it.0).collect();
    found.timing = Timing::new(remainder, &found);
    // A caller or a tool that fails from its first call on did not get worse, however late that came.
    let is_of_change = found.terms.iter().any(|it| it.is_change(remainder.history));
    found.is_standing = !is_of_change || (found.timing.onset.is_none() && !found.is_inferred());
    found
}

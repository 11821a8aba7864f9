//! Looks among a cause's own calls for a further condition that it needs.

use std::slice::from_ref;

use super::axes::{Axis, Family, Kind};
use super::explanation::{Explanation, FALSE_ALARMS, ties};
use super::remainder::Remainder;
use super::sample::{Evidence, Sample, Weight};
use super::search::search;
use super::stats::Table;
use super::terms::{Comparison, Filter, Term};

/// A cause with more conditions than three is fitted to chance, and nobody can act on it.
const MAX_TERMS: usize = 3;
const MIN_ODDS: f64 = 4.0;
/// A condition that was always worse must be this much more so within the cause.
const MIN_ODDS_GROWTH: f64 = 3.0;
/// Fewer hits than this say nothing of where they usually fall.
const MIN_USUAL_HITS: f64 = 5.0;
/// The calls that a condition leaves out must be about as good as usual.
const RAISED_ODDS: f64 = 2.0;

/// `None` if the cause turns out to be a caller who came along with it and is no better elsewhere.
pub(super) fn narrow(
    remainder: &Remainder<'_>,
    found: &mut Explanation,
    known: Option<Term>,
) -> Option<()> {
    let history = remainder.history;
    if let Some(term) = known.filter(|term| is_needed(remainder, found, term)) {
        found.add(history, term);
    }
    while found.terms.len() < MAX_TERMS {
        let inside = remainder.sample(&found.symptom, &found.rows(history), Evidence::Sessions);
        let is_free = |axis: &Axis| {
            let mut own = found.terms.iter().filter_map(|term| term.axis(history));
            !matches!(axis.kind, Kind::Tool | Kind::Protocol)
                && !own.any(|own| {
                    std::ptr::eq(own, axis)
                        || (own.kind == Kind::Release && axis.kind == Kind::Release)
                })
        };
        let has_time = found.terms.iter().any(|term| term.axis_number().is_none());
        let mut clear = search(&inside, is_free, !has_time && !found.is_standing);
        clear.retain(|it| {
            !matches!(it.term, Term::Tenure { .. })
                && it.ln_p() <= FALSE_ALARMS.ln()
                && it.table.odds_ratio() >= MIN_ODDS
        });
        let Some(best) = clear.first() else { break };
        // Where one tenant has a client to itself, its credential or its data is the likelier cause.
        let tenant = ties(&inside, best, &clear)
            .into_iter()
            .find(|it| it.term.family(history) == Family::Tenant);
        let further =
            tenant.filter(|_| best.term.is(history, &Kind::Caller)).unwrap_or(best).clone();
        if !is_needed(remainder, found, &further.term) {
            break;
        }
        found.add(history, further.term);
    }
    (found.is_standing || !is_callers_own(remainder, found)).then_some(())
}

fn is_callers_own(remainder: &Remainder<'_>, found: &Explanation) -> bool {
    let (history, symptom) = (remainder.history, &found.symptom);
    let table = remainder.table(symptom, &found.terms);
    if found.has(history, &Kind::Caller) {
        return table.odds_ratio() < RAISED_ODDS;
    }
    // Small callers have no usual rates of their own, and several bad ones may come at one time.
    found.family(history) == Family::Time && {
        let all = remainder.sample(symptom, &Filter::new(history, &[]), Evidence::Sessions);
        let worst = search(&all, |axis| axis.kind == Kind::Caller, false).into_iter().next();
        worst.filter(|it| it.ln_p() <= FALSE_ALARMS.ln()).is_some_and(|it| {
            let own = remainder.table(symptom, &[&found.terms[..], &[it.term]].concat());
            2.0 * own.failed > table.failed && own.rest_rate() * RAISED_ODDS > own.rate()
        })
    }
}

/// Without the condition the cause does no harm, and the condition did less before the cause.
fn is_needed(remainder: &Remainder<'_>, found: &Explanation, term: &Term) -> bool {
    let history = remainder.history;
    let (cause, condition) =
        (Comparison::new(history, &found.terms), Filter::new(history, from_ref(term)));
    let rows = Filter::comparable(history, from_ref(term)).only_tools(history, &found.tools);
    let Sample { observations, .. } = remainder.sample(&found.symptom, &rows, Evidence::Sessions);
    // Outside the cause and inside it; without the condition and with it.
    let mut cells = [[Weight::default(); 2]; 2];
    for it in &observations {
        if let Some(is_inside) = cause.side(history, it.place) {
            cells[usize::from(is_inside)][usize::from(condition.has(history, it.place))] +=
                it.into();
        }
    }
    let table = |inside: Weight, outside: Weight| -> Table { inside.against(inside + outside) };
    let [usual, now] = cells.map(|[without, with]| table(with, without));
    let others = table(cells[1][0], cells[0][0]);
    let are_raised = others.odds_ratio() >= RAISED_ODDS && others.ln_p() <= FALSE_ALARMS.ln();
    let was_as_bad = usual.failed + usual.rest_failed >= MIN_USUAL_HITS
        && now.tempered_odds_ratio() < MIN_ODDS_GROWTH * usual.tempered_odds_ratio();
    // A few strays do not outweigh a condition that nearly every hit meets.
    let has_nearly_all = now.rest_failed <= 0.05 * now.failed;
    now.is_worse_inside() && (has_nearly_all || !are_raised) && !was_as_bad
}

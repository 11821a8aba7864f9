//! Says of each kind of cause that was not found whether it was tested with enough data.

use std::slice::from_ref;

use super::axes::{Family, Kind, TOOL};
use super::explain::Explanations;
use super::explanation::FALSE_ALARMS;
use super::history::History;
use super::remainder::Remainder;
use super::sample::{Evidence, Matching, Sample, Weight};
use super::search::{Candidate, search, weights};
use super::symptom::Symptom;
use super::tenures;

const FAMILIES: [Family; 5] =
    [Family::Build, Family::Data, Family::Tenant, Family::Client, Family::Time];
/// On each side of some split.
const MIN_UNITS: f64 = 4.5;
const MIN_FAILURES: f64 = 9.5;
/// In log-likelihood: the cause that was found fits over a hundred times better.
const DECISIVE: f64 = 5.0;
/// A split with this much of the cause's gain parts the calls much as the cause does.
const ENTANGLED: f64 = 0.7;
/// A split is harmless if it cannot both raise the odds this much and explain half of the failures.
const HARMFUL_ODDS: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ruling {
    RuledOut,
    /// Some symptom differs along it, and is no cause.
    Differs,
    /// Every call has the same value, or none.
    NothingToCompare,
    NoSuccess,
    FailuresLackIt,
    TooFewUnits,
    TooFewFailures,
    Entangled,
}

#[derive(Default)]
pub(super) struct Rulings {
    pub(super) of_families: Vec<(Family, Ruling)>,
    /// In units, which may be fractions.
    pub(super) failures: f64,
}

/// The units on the smaller side of a split, if it has two.
fn contrast(weights: &[Weight]) -> Option<f64> {
    let units = || weights.iter().map(|it| it.all()).filter(|it| *it > 0.0);
    (units().count() > 1).then(|| units().sum::<f64>() - units().fold(0.0, f64::max))
}

/// They are about the first cause's symptom, or else about all errors.
pub(super) fn rule_out(history: &History, outcome: &Explanations, has_new_forms: bool) -> Rulings {
    let subject = outcome.causes.first().or(outcome.suspects.first());
    let symptom = subject.map_or_else(|| Symptom::any_error(history), |it| it.symptom.clone());
    let mut observations = Remainder::new(history).observe(&symptom, Matching::None);
    if let Some(cause) = outcome.causes.first().filter(|it| !it.is_standing) {
        observations.retain(|it| cause.tools.contains(&it.tool(history)));
    }
    let sample = Sample::new(history, observations, Evidence::Sessions, Matching::None);
    if sample.hits().all(|it| history.row(it.place).is_baseline) {
        return Rulings::default();
    }
    let (tally, candidates) = (sample.by_facet(), search(&sample, |_| true, true));
    let gain = outcome
        .causes
        .first()
        .filter(|it| !it.is_inferred())
        .map(|it| sample.table(&it.terms).gain());

    let began_late = subject.is_some_and(|it| it.is_standing && it.timing.onset.is_some());
    let hits = || sample.hits().map(|it| it.place);
    let outside_tools =
        hits().filter(|&it| !history.data.requests[history.row(it).request].is_work).count();
    let rule = |family: Family| {
        let axes = history.axes.iter().filter(|it| it.family == family);
        let contrasts = axes.filter_map(|axis| contrast(&weights(axis, &tally, sample.total).0));
        let has_times = family == Family::Time && history.span().is_some_and(|it| it.0 < it.1);
        let contrast =
            contrasts.chain(has_times.then(|| sample.total.all() / 2.0)).reduce(f64::max);
        let own = candidates.iter().filter(|it| it.term.family(history) == family);
        let best = own.max_by(|a, b| a.score().total_cmp(&b.score()));
        let lacks_it = match family {
            Family::Build => tenures::hides_versions(history, hits().map(|it| (it, 1))),
            Family::Data => 2 * outside_tools > hits().count(),
            _ => false,
        };
        let is_harmless = |it: &Candidate| {
            it.table.highest_odds_ratio() < HARMFUL_ODDS || it.table.highest_share() < 0.5
        };
        let gain_of = |it: &Candidate| sample.table(from_ref(&it.term)).gain();
        match (contrast, gain) {
            _ if lacks_it => Ruling::FailuresLackIt,
            _ if has_new_forms && family == Family::Build => Ruling::Differs,
            _ if outcome.doubts.iter().any(|it| it.family(history) == family) => Ruling::Differs,
            (None, _) => Ruling::NothingToCompare,
            _ if began_late && matches!(family, Family::Build | Family::Time) => Ruling::Entangled,
            _ if sample.total.controls <= 0.0 => Ruling::NoSuccess,
            (Some(units), _) if units < MIN_UNITS => Ruling::TooFewUnits,
            (_, Some(gain)) if best.is_none_or(|it| gain_of(it) < gain - DECISIVE) => {
                Ruling::RuledOut
            }
            (_, Some(gain)) if best.is_some_and(|it| gain_of(it) > ENTANGLED * gain) => {
                Ruling::Entangled
            }
            _ if best.is_some_and(|it| it.ln_p() <= FALSE_ALARMS.ln()) => Ruling::Differs,
            _ if sample.total.hits >= MIN_FAILURES && best.is_none_or(is_harmless) => {
                Ruling::RuledOut
            }
            _ => Ruling::TooFewFailures,
        }
    };
    // A tool only says where a cause shows. It is not what is to blame.
    let is_named = |family: &Family| {
        let mut terms = outcome
            .causes
            .iter()
            .chain(&outcome.suspects)
            .flat_map(|it| it.terms.iter().enumerate());
        terms.any(|(at, term)| {
            term.family(history) == *family && (at == 0 || !term.is(history, &Kind::Tool))
        })
    };
    let is_moot = |it: &(Family, Ruling)| {
        *it == (Family::Data, Ruling::NothingToCompare) && history.axes[TOOL].values.len() > 1
    };
    let of_families = FAMILIES.into_iter().filter(|it| !is_named(it)).map(|it| (it, rule(it)));
    let of_families = of_families.filter(|it| !is_moot(it)).collect();
    Rulings { of_families, failures: sample.total.hits }
}

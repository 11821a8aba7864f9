//! Says of each kind of cause that was not found whether it was tested with enough data.

use super::axes::{AxisKind, Family, TOOL};
use super::explanation::Explanation;
use super::scan::{Scan, weights_of_values};
use super::space::Search;
use super::terms::Slice;
use super::version_inference::hides_versions_of;
use super::weight::Weight;
use crate::traits::any_failure;

const FAMILIES: [Family; 5] =
    [Family::Build, Family::Data, Family::Tenant, Family::Client, Family::Time];
/// On each side of some split. A long session counts for the square root of its calls.
const MIN_SESSIONS: f64 = 5.0;
const MIN_FAILURES: f64 = 10.0;
/// In log-likelihood: the cause that was found fits over a hundred times better.
const DECISIVE: f64 = 5.0;
/// A split that gains this much more than it costs shows some difference.
const DIFFERENCE: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ruling {
    RuledOut,
    /// The calls differ along it, and that is no cause.
    Differs,
    /// Every call has the same value, or none.
    NothingToCompare,
    NoSuccess,
    FailuresLackIt,
    TooFewSessions,
    TooFewFailures,
    Entangled,
}

#[derive(Default)]
pub(crate) struct Rulings {
    pub(crate) of_families: Vec<(Family, Ruling)>,
    pub(crate) failures: f64,
}

/// The weight on the smaller side of a split, if it has two.
fn contrast(weights: &[Weight]) -> Option<f64> {
    let calls = || weights.iter().map(|weight| weight.calls).filter(|calls| *calls > 0.0);
    (calls().count() > 1).then(|| calls().sum::<f64>() - calls().fold(0.0, f64::max))
}

/// Rules on each kind of cause, for the trait of the first of `found`, or else for all failures.
pub(crate) fn rule_out<'a>(search: &Search<'a>, found: &[&Explanation<'a>]) -> Rulings {
    let sought =
        &found.first().map_or_else(|| any_failure(search.summary), |it| it.symptom_trait.clone());
    let cause = found.first().filter(|first| first.is_proved());
    let mut observations = match cause.filter(|cause| !cause.is_standing) {
        Some(_) => search.observe(sought, &[]).unwrap_or_default(),
        None => search.observe_as_one(sought, &[]),
    };
    observations = search.weighed(observations, |_| 0);
    let (observations, total) = (&observations, Weight::sum(&observations));
    if total.hits == 0.0 || sought.is_of_intervals {
        return Rulings::default();
    }
    let candidates = Scan { search, sought, observations, seeks_changes: true }.single_terms();
    let gain_of_cause = cause.filter(|cause| !cause.is_inferred()).map(|cause| {
        let slice = Slice::new(search, &cause.terms);
        Weight::sum(observations.iter().filter(|seen| slice.has(&seen.call.row))).gain(total)
    });
    let weights = weights_of_values(search, observations);
    let hits = || observations.iter().filter(|seen| seen.is_hit);
    let names = &search.summary.names;
    let outside_tools =
        hits().filter(|seen| !names.requests[seen.call.row.request].is_work).count();
    let times = || observations.iter().filter_map(|seen| seen.call.row.time.get());

    let rule = |family: Family| {
        let axes = search.axes.iter().filter(|axis| axis.family == family);
        let has_times = family == Family::Time && times().next() < times().next_back();
        let contrasts = axes.filter_map(|axis| contrast(&weights(axis)));
        let contrast = contrasts.chain(has_times.then_some(total.calls / 2.0)).reduce(f64::max);
        let own = || candidates.iter().filter(|it| it.terms[0].family(search) == family);
        let lacks_it = match family {
            Family::Build => hides_versions_of(search, observations),
            Family::Data => 2 * outside_tools > hits().count(),
            _ => false,
        };
        match (contrast, gain_of_cause) {
            _ if lacks_it => Ruling::FailuresLackIt,
            (None, _) => Ruling::NothingToCompare,
            _ if total.hits >= total.calls - 1e-6 => Ruling::NoSuccess,
            (Some(sessions), _) if sessions < MIN_SESSIONS => Ruling::TooFewSessions,
            (_, Some(gain)) if own().all(|it| it.gain < gain - DECISIVE) => Ruling::RuledOut,
            (_, Some(_)) => Ruling::Entangled,
            _ if own().any(|it| it.gain - it.cost > DIFFERENCE) => Ruling::Differs,
            _ if total.hits >= MIN_FAILURES => Ruling::RuledOut,
            _ => Ruling::TooFewFailures,
        }
    };
    // A tool only says where a cause shows. It is not what is to blame.
    let is_named = |family: &Family| {
        let mut terms = found.iter().flat_map(|it| it.terms.iter().enumerate());
        terms.any(|(at, it)| {
            it.family(search) == *family && (at == 0 || !it.is(search, &AxisKind::Tool))
        })
    };
    let is_moot = |ruling: &(Family, Ruling)| {
        *ruling == (Family::Data, Ruling::NothingToCompare) && search.axes[TOOL].values.len() > 1
    };
    let rulings = FAMILIES.into_iter().filter(|it| !is_named(it)).map(|it| (it, rule(it)));
    Rulings { of_families: rulings.filter(|it| !is_moot(it)).collect(), failures: total.hits }
}

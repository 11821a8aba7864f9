//! A server's state and its verdict.

use super::batches::Batch;
use super::diagnosis::{State, Verdict};
use super::explanation::Strength;
use super::findings::Finding;
use super::ruling::{Ruling, Rulings};
use super::signs::Sign;
use super::{Context, tenures};

/// Fewer bad calls than this are no majority worth the name.
const MIN_BAD_CALLS: u64 = 5;
/// Fewer independent failures than this cannot show that nothing is behind them.
const MIN_FAILURES_FOR_UNIFORM: f64 = 19.5;

pub(super) struct Assessment {
    pub(super) state: State,
    pub(super) verdict: Verdict,
    /// Calls of the period that went well, or sessions if there are no calls.
    pub(super) good: u64,
    pub(super) is_mostly_bad: bool,
    /// That, or a finding that is a breakage.
    pub(super) is_grave: bool,
    /// Most failures name no version, so a bad build may be behind them unseen.
    pub(super) hides_versions: bool,
}

impl Assessment {
    pub(super) fn new(context: &Context<'_>, findings: &[Finding], rulings: &Rulings) -> Self {
        let (history, outcome) = (context.history, context.outcome);
        let (mut good, mut bad, mut starts) = (0, 0, [0; 2]);
        for Batch { row, place, count, .. } in
            history.all_batches().filter(|it| !it.row.is_baseline)
        {
            match history.sign(place) {
                Sign::NoStart => starts[1] += count,
                Sign::Good if row.is_counted() => good += count,
                Sign::Error(number) if history.signs.signatures[number].is_expected => {
                    good += count
                }
                Sign::Error(_) | Sign::Hang => bad += count,
                Sign::Good | Sign::Neutral => {}
            }
            starts[0] += count * u64::from(row.is_session());
        }
        let is_mostly_bad = (bad > good && bad >= MIN_BAD_CALLS) || 2 * starts[1] > starts[0];
        let failures = history.all_batches().filter(|it| {
            it.row.failed && !it.row.is_baseline && history.sign(it.place) != Sign::NoStart
        });
        let hides_versions = !history.data.is_stdio()
            && tenures::hides_versions(history, failures.map(|it| (it.place, it.count)));

        let is_grave = is_mostly_bad || findings.iter().any(|it| it.is_grave);
        let is_tied = outcome.suspects.iter().any(|it| it.strength == Strength::Cause);
        let has_lead = outcome.suspects.iter().any(|it| !it.is_standing);
        let state = match &outcome.causes {
            causes if causes.iter().any(|it| !it.is_standing) => State::Regressed,
            causes if is_grave || is_tied || causes.iter().any(|it| it.timing.is_ongoing) => {
                State::Failing
            }
            _ if has_lead || hides_versions || context.coverage.blind_spot().is_some() => {
                State::Unknown
            }
            _ => State::Steady,
        };

        let has_ruling = |wanted| rulings.of_families.iter().any(|it| it.1 == wanted);
        let is_uniform = rulings.failures >= MIN_FAILURES_FOR_UNIFORM
            && !hides_versions
            && (has_ruling(Ruling::RuledOut) || has_ruling(Ruling::Differs))
            && !has_ruling(Ruling::TooFewFailures);
        let verdict = match context.stories.first() {
            Some(story) if !outcome.causes.is_empty() => story.verdict,
            Some(_) => Verdict::Undetermined,
            None if !is_grave && starts[1] == 0 && !history.batches().any(|it| it.has_failed()) => {
                Verdict::Healthy
            }
            None if is_uniform => Verdict::Uniform,
            None => Verdict::Undetermined,
        };
        Self { state, verdict, good, is_mostly_bad, is_grave, hides_versions }
    }
}

//! The one test. It weighs "a break" against "as usual", from each session's hits and calls on two sides.
//!
//! Each session has a rate of its own, drawn from a beta distribution around its side's rate. Neither
//! that rate nor how far sessions stray from it is known, so both are summed over a grid.

use std::sync::LazyLock;

use crate::priors::{
    CONCENTRATIONS, CONCENTRATIONS_OF_A_BREAK, DRIFT, PASS_TOGETHER, PRIOR_WIDTH, Prior,
};

/// The rates go from 0.0001 to 0.997, in even steps of their log-odds.
const RATES: usize = 50;
const LOWEST_LOG_ODDS: f64 = -9.0;
const STEP: f64 = 0.3;
/// A longer session counts as if it had this many calls.
const MAX_CALLS: usize = 128;

/// A logarithm for each concentration and rate.
type Grid = [[f64; RATES]; 4];

fn log_odds(rate: f64) -> f64 {
    (rate / (1.0 - rate)).ln()
}

fn rate_at(step: usize) -> f64 {
    1.0 / (1.0 + (-LOWEST_LOG_ODDS - STEP * step as f64).exp())
}

fn step_of(rate: f64) -> usize {
    (((log_odds(rate) - LOWEST_LOG_ODDS) / STEP).round() as usize).min(RATES - 1)
}

fn grid(value: impl Fn(usize, usize) -> f64) -> Grid {
    std::array::from_fn(|level| std::array::from_fn(|step| value(level, step)))
}

/// The logarithm of a sum, from the logarithms of its terms.
fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let most = terms.clone().fold(f64::MIN, f64::max);
    most + terms.map(|term| (term - most).exp()).sum::<f64>().ln()
}

/// The sessions of one side. Its size is fixed, and tallies of different sessions can be added.
#[derive(Clone)]
pub(crate) struct Tally {
    /// How many sessions had each number of hits, of misses and of calls.
    sessions: [[u32; MAX_CALLS + 1]; 3],
    pub(crate) hits: u64,
    pub(crate) calls: u64,
}

impl FromIterator<(u32, u32)> for Tally {
    /// From each session's hits and calls.
    fn from_iter<I: IntoIterator<Item = (u32, u32)>>(sessions: I) -> Self {
        let mut tally = Self { sessions: [[0; MAX_CALLS + 1]; 3], hits: 0, calls: 0 };
        for (hits, calls) in sessions.into_iter().filter(|(_, calls)| *calls > 0) {
            (tally.hits, tally.calls) =
                (tally.hits + u64::from(hits), tally.calls + u64::from(calls));
            let kept = (calls as usize).min(MAX_CALLS);
            let hits = (hits as usize * kept).div_ceil(calls as usize);
            for (counts, number) in tally.sessions.iter_mut().zip([hits, kept - hits, kept]) {
                counts[number] += 1;
            }
        }
        tally
    }
}

impl Tally {
    pub(crate) fn rate(&self) -> f64 {
        self.hits as f64 / self.calls.max(1) as f64
    }

    /// A beta-binomial likelihood is a product of three rising factorials.
    fn likelihood(&self) -> Grid {
        static FACTORS: LazyLock<Vec<[Grid; 3]>> = LazyLock::new(|| {
            let rates: [f64; RATES] = std::array::from_fn(rate_at);
            let factors = |count: usize| {
                let factor =
                    |share: f64, level: usize| share * CONCENTRATIONS[level] + count as f64;
                [
                    grid(|level, step| factor(rates[step], level).ln()),
                    grid(|level, step| factor(1.0 - rates[step], level).ln()),
                    grid(|level, _| -factor(1.0, level).ln()),
                ]
            };
            (0..MAX_CALLS).map(factors).collect()
        });
        let mut sums = [[0.0; RATES]; 4];
        for (kind, sessions) in self.sessions.iter().enumerate() {
            let mut with_more = 0;
            for count in (0..sessions.iter().rposition(|count| *count > 0).unwrap_or(0)).rev() {
                with_more += sessions[count + 1];
                for (sum, factor) in
                    sums.as_flattened_mut().iter_mut().zip(FACTORS[count][kind].as_flattened())
                {
                    *sum += f64::from(with_more) * factor;
                }
            }
        }
        sums
    }
}

/// Two sides, and by how much the inside's usual rate differs for its other tools and callers.
pub(crate) struct Sides {
    pub(crate) inside: Tally,
    pub(crate) outside: Tally,
    /// What the outside's rate would be with the inside's mix.
    pub(crate) expected_rate: f64,
}

impl Sides {
    /// In steps of the grid.
    fn mix(&self) -> isize {
        step_of(self.expected_rate.min(0.999)) as isize
            - step_of(self.outside.rate().min(0.999)) as isize
    }
}

fn moved(step: usize, by: isize) -> usize {
    step.saturating_add_signed(by).min(RATES - 1)
}

fn usual_rates(prior: &Prior) -> [f64; RATES] {
    let distance = |step| (log_odds(rate_at(step)) - log_odds(prior.usual_rate)) / PRIOR_WIDTH;
    let weights: [f64; RATES] = std::array::from_fn(|step| 1.0 / (1.0 + distance(step).powi(2)));
    let mut chances =
        weights.map(|weight| weight * (1.0 - prior.never) / weights.iter().sum::<f64>());
    chances[0] += prior.never;
    chances.map(f64::ln)
}

/// The logarithm of the Bayes factor for a break on the inside.
pub(crate) fn of_break(prior: &Prior, sides: &Sides) -> f64 {
    // A better side fits neither hypothesis, and which fits it less says nothing.
    if sides.inside.rate() <= sides.expected_rate {
        return f64::NEG_INFINITY;
    }
    let (inside, outside) = (sides.inside.likelihood(), sides.outside.likelihood());
    let (rates, mix) = (usual_rates(prior), sides.mix().max(0));
    let drift = (prior.drift.ln() / STEP).round() as isize;
    let at_rate = |step: usize| {
        log_sum((0..4).map(|level| CONCENTRATIONS_OF_A_BREAK[level].ln() + inside[level][step]))
    };
    let at_rates: [f64; RATES] = std::array::from_fn(at_rate);
    let if_broken: [f64; RATES] = std::array::from_fn(|step| {
        let usual = moved(step, mix);
        log_sum(prior.shares.iter().map(|(share, chance)| {
            let broken = step_of(share + (1.0 - share) * rate_at(usual));
            chance.ln() + at_rates[broken.max(moved(usual, 2 * drift + 1))]
        }))
    });
    let past = grid(|level, step| prior.together[level].ln() + rates[step] + outside[level][step]);
    let broken = grid(|level, step| past[level][step] + if_broken[step]);
    let usual = grid(|level, step| {
        let [same, drifted] = [mix, mix + drift].map(|by| inside[level][moved(step, by)]);
        past[level][step] + log_sum([(1.0 - DRIFT).ln() + same, DRIFT.ln() + drifted].into_iter())
    });
    let total = |terms: &Grid| log_sum(terms.as_flattened().iter().copied());
    total(&broken) - total(&usual)
}

/// The log-odds that the inside's rate is below `factor` times the outside's, plus `points`. Where
/// most calls are hits that would allow anything, so the others may not fall by more than that either.
pub(crate) fn of_margin(sides: &Sides, factor: f64, points: f64) -> f64 {
    let (inside, outside) = (sides.inside.likelihood(), sides.outside.likelihood());
    let (mut within, mut beyond) = (Vec::new(), Vec::new());
    for (level, step) in (0..4).flat_map(|level| (0..RATES).map(move |step| (level, step))) {
        let usual = rate_at(moved(step, sides.mix()));
        let limit = (factor * usual).min(1.0 - (1.0 - usual) / factor) + points;
        let (below, above) =
            inside[level].split_at((0..RATES).take_while(|own| rate_at(*own) < limit).count());
        let past = PASS_TOGETHER[level].ln() + outside[level][step];
        within.push(past + log_sum(below.iter().copied()));
        beyond.push(past + log_sum(above.iter().copied()));
    }
    log_sum(within.into_iter()) - log_sum(beyond.into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::priors::{CALLER_ERROR, FIELD, PASS, SERVER_ERROR};

    /// Each side has so many sessions, each with so many hits and calls.
    fn sides(inside: &[(usize, u32, u32)], outside: &[(usize, u32, u32)]) -> Sides {
        let [inside, outside] = [inside, outside].map(|side| {
            let each = |&(sessions, hits, calls)| std::iter::repeat_n((hits, calls), sessions);
            side.iter().flat_map(each).collect::<Tally>()
        });
        Sides { expected_rate: outside.rate(), inside, outside }
    }

    #[test]
    fn the_likelihood_is_the_beta_binomials() {
        // With a + b = 4, a hit and then a miss have the chance a / 4 × b / 5.
        let (step, tally) = (30, Tally::from_iter([(1, 2)]));
        assert_eq!(rate_at(step), 0.5);
        assert!((tally.likelihood()[2][step].exp() - 0.2).abs() < 1e-12);
    }

    #[test]
    fn hits_in_one_session_weigh_less_than_as_many_in_several_and_least_for_a_field() {
        let [together, apart] = [(1, 6, 6), (6, 1, 1)].map(|it| sides(&[it], &[(6, 0, 3)]));
        assert!(of_break(&CALLER_ERROR, &together) + 3.0 < of_break(&CALLER_ERROR, &apart));
        assert!(of_break(&FIELD, &together) + 3.0 < of_break(&SERVER_ERROR, &together));
    }

    #[test]
    fn equal_rates_are_no_break_however_many_the_calls_and_however_uneven_the_sides() {
        for percent in [1_usize, 7, 15, 33, 60] {
            let side =
                |hundreds: usize| [(percent * hundreds, 1, 1), ((100 - percent) * hundreds, 0, 1)];
            for (inside, outside) in [(1, 1000), (1000, 1), (1000, 1000)] {
                assert!(of_break(&SERVER_ERROR, &sides(&side(inside), &side(outside))) < 0.0);
            }
        }
    }

    #[test]
    fn a_margin_is_shown_by_many_good_calls_and_never_by_bad_ones() {
        let with = |inside| of_margin(&sides(inside, &[(50, 1, 1), (950, 0, 1)]), 1.5, 0.02);
        assert!(with(&[(20, 0, 1)]) < PASS && with(&[(25, 1, 1), (475, 0, 1)]) > PASS);
        assert!(with(&[(75, 1, 1), (425, 0, 1)]) < 0.0);
        let of_a_hard_tool = sides(&[(95, 1, 1), (5, 0, 1)], &[(700, 1, 1), (300, 0, 1)]);
        assert!(of_margin(&of_a_hard_tool, 1.5, 0.02) < 0.0);
    }
}

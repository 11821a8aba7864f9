//! Proposes slices of time: the worst window, the worst until now, and the worst stretch that recurs.

use std::ops::Range;

use foldhash::HashMap;
use mcpblame_record::micros::MINUTE;

use super::cycle::{Cycle, DAY_MINUTES, PERIODS, minute_of};
use super::space::Observation;
use super::terms::Term;
use super::weight::{Offer, Weight};
use crate::dataset::CompactTime;
use crate::priors::CYCLE_COST;

/// The best run is found for each of these rates, as a share of the calls that usually go well.
const LEVELS: [f64; 3] = [0.5, 0.12, 0.01];
/// Overlapping windows are correlated. About this many count as distinct for each that fits side by
/// side.
const OVERLAP: f64 = 20.0;
/// A cycle in which one turn has more of the hits than this is a window.
const MAX_IN_ONE_TURN: f64 = 0.75;

/// By Kadane's algorithm: the run with the most hits above the level, and the best that ends last.
fn best_runs(weights: impl Iterator<Item = Weight>, level: f64) -> [(Range<usize>, Weight); 2] {
    let excess = |it: Weight| it.hits - it.expected - level * (it.calls - it.expected);
    let (mut best, mut current) = ((0..0, Weight::default()), (0..0, Weight::default()));
    for (at, weight) in weights.enumerate() {
        if excess(current.1) <= 0.0 {
            current = (at..at, Weight::default());
        }
        current = (current.0.start..at + 1, current.1 + weight);
        if excess(current.1) > excess(best.1) {
            best = current.clone();
        }
    }
    [best, current]
}

/// `base` is what any slice of time costs.
pub(super) fn offers(inside: &[Observation<'_>], total: Weight, base: f64) -> Vec<Offer> {
    let timed = &inside[inside.partition_point(|it| it.call.row.time == CompactTime::UNKNOWN)..];
    let time = |at: usize| timed[at].call.row.time;

    let (runs, whole) =
        (LEVELS.map(|level| best_runs(timed.iter().map(Weight::from), level)), Weight::sum(timed));
    let window = |kind: usize| {
        let runs = runs.iter().map(|both| &both[kind]);
        let (run, weight) = runs.max_by(|a, b| a.1.gain(total).total_cmp(&b.1.gain(total)))?;
        // Calls that have the same time cannot be parted by it.
        let is_edge = |at: usize| at == 0 || at == timed.len() || time(at - 1) != time(at);
        let run = (0..=run.start).rfind(|at| is_edge(*at))?..(run.end..).find(|at| is_edge(*at))?;
        let weight = Some(Weight::sum(&timed[run.clone()])).filter(|_| weight.hits > 0.0)?;
        // It reaches to the next calls of the sample, since the logs may have more between.
        let first =
            run.start.checked_sub(1).map_or(CompactTime::FIRST, |at| time(at).plus_micros(1));
        let last =
            timed.get(run.end).map_or(CompactTime::LAST, |it| it.call.row.time.plus_micros(-1));
        // "Since when?" is the usual question, and few windows last until now.
        let choices = match run.end == timed.len() {
            true => whole.calls.min(OVERLAP),
            false => OVERLAP * whole.calls / weight.calls,
        };
        Some((Term::Window((first, last)), weight, base + choices.max(1.0).ln()))
    };
    let mut offers: Vec<_> = [window(1), window(0), cycle(timed, total, base.max(CYCLE_COST))]
        .into_iter()
        .flatten()
        .collect();
    offers.dedup_by(|a, b| a.0 == b.0);
    offers
}

fn cycle(timed: &[Observation<'_>], total: Weight, base: f64) -> Option<Offer> {
    let micros = |seen: &Observation<'_>| seen.call.row.time.micros().unwrap_or_default();
    let length = micros(timed.last()?) - micros(timed.first()?);
    let comes_round = |period: u32| length > i64::from(period.max(60)) * MINUTE * 3 / 2;
    let mut minutes = comes_round(60).then(|| vec![Weight::default(); DAY_MINUTES as usize])?;
    for seen in timed {
        let minute = &mut minutes[minute_of(micros(seen)) as usize];
        *minute = *minute + seen.into();
    }
    let of_period = |(period, chance): (u32, f64)| {
        let grain = Cycle::grain(period);
        let mut folded = vec![Weight::default(); (period / grain) as usize];
        for (minute, weight) in (0..).zip(&minutes) {
            let bin = &mut folded[(minute % period / grain) as usize];
            *bin = *bin + *weight;
        }
        LEVELS.into_iter().filter_map(move |level| {
            let [(run, weight), _] = best_runs(folded.iter().chain(&folded).copied(), level);
            let (first, count) = (run.start as u32 * grain % period, run.len() as u32 * grain);
            let cost = base + (OVERLAP * f64::from(period) / f64::from(count) / chance).ln();
            (count > 0 && 4 * count <= 3 * period).then_some((
                Cycle { period, first, count },
                weight,
                cost,
            ))
        })
    };
    let all = PERIODS.into_iter().filter(|(period, _)| comes_round(*period)).flat_map(of_period);
    let (cycle, weight, cost) =
        all.max_by_key(|(_, it, cost)| ((it.gain(total) - cost) * 1e3) as i64)?;
    let mut turns = HashMap::<i64, f64>::default();
    for seen in timed.iter().filter(|seen| seen.is_hit && cycle.has(micros(seen))) {
        *turns.entry(cycle.turn(micros(seen))).or_default() += f64::from(seen.weight);
    }
    let recurs = turns.values().all(|hits| *hits < MAX_IN_ONE_TURN * weight.hits);
    recurs.then_some((Term::Cycle(cycle), weight, cost))
}

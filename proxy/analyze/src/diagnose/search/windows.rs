//! The slices of time: any one window, any stretch that recurs, and the time of each version.
//!
//! Short windows are many and long ones few, so each scale of length has the same share of the
//! allowance for false alarms, which its windows divide.

use foldhash::HashMap;

use super::{Candidate, Contest};
use crate::dataset::CompactTime;
use crate::diagnose::cycle::{Cycle, DAY_MINUTES, MINUTE_MICROS, PERIODS};
use crate::diagnose::observation::Observation;
use crate::diagnose::sample::{Sample, Weight};
use crate::diagnose::tenures;
use crate::diagnose::terms::{Filter, Term};

/// Time is cut into bins of as many observations each, so that neither a quiet week nor a clock
/// that is years off costs any resolution.
const MAX_BINS: usize = 1024;
/// How many different windows of one scale there are, in effect, for each that fits side by side.
const OVERLAP: f64 = 6.0;
/// Of time's share, the part for stretches that recur.
const CYCLES_PART: f64 = 0.25;
/// "Since when?" is the usual question, so the windows that last until the end have half of the windows'
/// share. About this many of them differ.
const LASTING_WINDOWS: f64 = 20.0;
/// A cycle in which one turn has more of the hits than this is a window.
const MAX_IN_ONE_TURN: f64 = 0.75;

pub(super) fn in_time(sample: &Sample<'_>, share: f64, release_share: f64) -> Vec<Candidate> {
    let time_of = |it: &Observation| sample.history.row(it.place).time;
    let untimed = sample.observations.partition_point(|it| time_of(it) == CompactTime::UNKNOWN);
    let timed = &sample.observations[untimed..];
    let total = timed.iter().map(Weight::from).sum();

    let mut of_tenures = Contest::new(total);
    if tenures::hides_versions(sample.history, sample.hits().map(|it| (it.place, 1))) {
        let tenures = tenures::latest(sample.history);
        for tenure in &tenures {
            let inside = sample.weight(&Filter::new(sample.history, std::slice::from_ref(tenure)));
            of_tenures
                .offer(inside, (release_share / tenures.len() as f64).ln(), || tenure.clone());
        }
    }
    let window = best_window(sample, timed, total, share * (1.0 - CYCLES_PART));
    let cycle = best_cycle(sample, timed, total, share * CYCLES_PART);
    [of_tenures.best, window, cycle].into_iter().flatten().collect()
}

fn ln_share(share: f64, length: usize, bins: usize) -> f64 {
    let scales = (bins as f64).log2().max(1.0);
    let windows = OVERLAP * scales * bins as f64 / length as f64;
    (share / windows.min((bins * (bins + 1) / 2) as f64)).ln()
}

fn running_sums(weights: impl Iterator<Item = Weight>) -> Vec<Weight> {
    let sums = weights.scan(Weight::default(), |sum, weight| {
        *sum += weight;
        Some(*sum)
    });
    [Weight::default()].into_iter().chain(sums).collect()
}

fn best_window(
    sample: &Sample<'_>,
    timed: &[Observation],
    total: Weight,
    share: f64,
) -> Option<Candidate> {
    let history = sample.history;
    let time_at = |at: usize| history.row(timed[at].place).time;
    let mut edges = vec![0];
    for at in 1..timed.len() {
        let is_full = at - edges[edges.len() - 1] > timed.len() / MAX_BINS;
        edges.extend((is_full && time_at(at) != time_at(at - 1)).then_some(at));
    }
    edges.push(timed.len());
    let bins = edges.len() - 1;
    let sums =
        running_sums(edges.windows(2).map(|it| timed[it[0]..it[1]].iter().map(Weight::from).sum()));

    // Until the end, its window is one of bins.
    let mut contest = Contest::new(total);
    let ln_lasting = (share / 2.0 / LASTING_WINDOWS.min(bins as f64)).ln();
    let share = share / 2.0;
    let offer = |contest: &mut Contest, start: usize, end: usize, ln_share: f64| {
        let inside = sums[end] - sums[start];
        let ln_share = if end == bins { ln_lasting.max(ln_share) } else { ln_share };
        if inside.hits > 1e-9 && end - start < bins {
            contest.offer(inside, ln_share, || Term::Window(start as u32..end as u32));
        }
    };
    let leader = |contest: &Contest| match &contest.best.as_ref()?.term {
        Term::Window(bins) => Some((bins.start as usize, bins.end as usize)),
        _ => None,
    };
    let mut length = 1;
    while length < bins {
        let (last, ln_share) = (bins - length, ln_share(share, length, bins));
        for start in (0..last).step_by(length.div_ceil(4)).chain([last]) {
            offer(&mut contest, start, start + length, ln_share);
        }
        length += length.div_ceil(3);
    }
    // The grid is coarse, so each edge of its best window is then moved bin by bin.
    for moves_start in [true, false, true] {
        let (start, end) = leader(&contest)?;
        let reach = (end - start) / 2 + 1;
        let moves = match moves_start {
            true => start.saturating_sub(reach)..(start + reach).min(end),
            false => end.saturating_sub(reach).max(start) + 1..(end + reach).min(bins) + 1,
        };
        for edge in moves {
            let (start, end) = if moves_start { (edge, end) } else { (start, edge) };
            offer(&mut contest, start, end, ln_share(share, end - start, bins));
        }
    }
    let (start, end) = leader(&contest)?;
    let hits = || timed[edges[start]..edges[end]].iter().filter(|it| it.is_hit);
    let term =
        Term::Window(history.places_between(hits().next()?.place, hits().next_back()?.place));
    Some(Candidate { term, ..contest.best? })
}

fn best_cycle(
    sample: &Sample<'_>,
    timed: &[Observation],
    total: Weight,
    share: f64,
) -> Option<Candidate> {
    let micros = |it: &Observation| sample.history.row(it.place).time.micros().unwrap_or_default();
    let (first, last) = sample.history.span()?;
    let mut minutes = vec![Weight::default(); DAY_MINUTES as usize];
    timed.iter().for_each(|it| minutes[usize::from(it.minute)] += it.into());

    let mut contest = Contest::new(total);
    let comes_round =
        |period: u32| last - first > i64::from(period.max(60)) * MINUTE_MICROS * 3 / 2;
    for (period, part) in PERIODS.into_iter().filter(|it| comes_round(it.0)) {
        let grain = Cycle::grain(period);
        let mut folded = vec![Weight::default(); (period / grain) as usize];
        for turn in minutes.chunks(period as usize) {
            let grains = turn.chunks(grain as usize).zip(&mut folded);
            grains.for_each(|(minutes, sum)| minutes.iter().for_each(|it| *sum += *it));
        }
        let sums = running_sums(folded.iter().chain(&folded).copied());
        let firsts: Vec<_> = (0..folded.len()).filter(|&it| folded[it].hits > 0.0).collect();
        for count in 1..=folded.len() * 3 / 4 {
            let ln_share = ln_share(share * part, count, folded.len());
            for &first in &firsts {
                let cycle =
                    || Cycle { period, first: first as u32 * grain, count: count as u32 * grain };
                contest.offer(sums[first + count] - sums[first], ln_share, || Term::Cycle(cycle()));
            }
        }
    }
    contest.best.filter(|best| {
        let Term::Cycle(cycle) = best.term else { return false };
        let mut turns = HashMap::<i64, f64>::default();
        for it in timed.iter().filter(|it| it.is_hit && cycle.has(micros(it))) {
            *turns.entry(cycle.turn(micros(it))).or_default() += Weight::from(it).hits;
        }
        turns.values().all(|&hits| hits < MAX_IN_ONE_TURN * best.table.failed)
    })
}

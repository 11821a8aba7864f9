//! Picks the rows that are a symptom's hits and controls, and thins them where there are very many.

use foldhash::HashMap;
use mcpblame_record::Flag;
use rayon::prelude::*;

use super::axes::Facet;
use super::cycle::minute_of;
use super::history::History;
use super::remainder::{Remainder, STRETCH_ROWS};
use super::sample::Matching;
use super::symptom::Symptom;
use super::terms::{Comparison, FACETS, Filter, facets_of};

/// More hits or controls than this add nothing but time. Odds ratios do not change with thinning.
const MAX_OBSERVATIONS: usize = 100_000;

/// It has a copy of what a search reads, because the rows lie far apart in memory.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub(super) place: u32,
    pub(super) is_hit: bool,
    /// Of the day.
    pub(super) minute: u16,
    pub(super) is_retry: bool,
    pub(super) facets: [u32; FACETS],
    /// Numbered among those that were observed together.
    pub(super) unit: u32,
    pub(super) weight: f32,
}

impl Observation {
    #[inline]
    pub(super) fn tool(&self, history: &History) -> u32 {
        history.tools.of_request[self.facets[Facet::Request as usize] as usize]
    }
}

/// The hits and controls among the rows that the filter has, in order.
pub(super) fn observe(
    remainder: &Remainder<'_>,
    symptom: &Symptom,
    filter: &Filter,
    matching: Matching,
) -> Vec<Observation> {
    let history = remainder.history;
    let mut counts = vec![[0_usize; 2]; history.tools.names.len()];
    let all = Comparison { inside: filter.clone(), both: filter.clone() };
    for (place, [_, count]) in remainder.sides(all) {
        if let Some(is_hit) = symptom.shows(history, place) {
            counts[history.tool(place) as usize][usize::from(is_hit)] += count as usize;
        }
    }
    let is_compared = |counts: &[usize; 2]| counts[1] > 0 || matching == Matching::None;
    let [controls, hits] = [0, 1]
        .map(|side| counts.iter().filter(|it| is_compared(it)).map(|it| it[side]).sum::<usize>());
    if hits == 0 {
        return Vec::new();
    }
    let kept = [controls, hits].map(|count| u32::MAX / (count / MAX_OBSERVATIONS + 1) as u32);
    // A row is drawn if its unit's lot is below its batch's limit. One comparison passes over most rows.
    let judge = |place| {
        let row = history.row(place);
        let is_wanted = filter.may_have(row) && is_compared(&counts[history.tool(place) as usize]);
        let is_hit = symptom.shows(history, place).filter(|_| is_wanted)?;
        let is_retry = history.data.endings[row.ending].has(Flag::IdenticalRetry);
        Some((u64::from(kept[usize::from(is_hit)]) + 1, (is_hit, is_retry)))
    };
    let (limits, answers): (Vec<_>, Vec<_>) =
        history.batches.all.iter().map(|it| judge(it.place).unwrap_or_default()).unzip();
    let is_whole = !filter.splits_batches(history);
    let draw = |(stretch, (batches, units)): (usize, (&[u32], &[u32]))| {
        let mut drawn = Vec::new();
        for ((&batch, &unit), place) in
            batches.iter().zip(units).zip((stretch * STRETCH_ROWS) as u32..)
        {
            let is_drawn = u64::from(unit.wrapping_mul(0x9E37_79B9)) < limits[batch as usize];
            if is_drawn && remainder.has(place) && (is_whole || filter.has(history, place)) {
                drawn.push(place);
            }
        }
        drawn
    };
    let stretches =
        [&history.batches.of_rows, &history.units.of_rows].map(|it| it.par_chunks(STRETCH_ROWS));
    let [batches, units] = stretches;
    let places = batches.zip(units).enumerate().map(draw).collect::<Vec<_>>().concat();
    let observation = |&place: &u32| {
        let (row, (is_hit, is_retry)) = (history.row(place), answers[history.batch(place)]);
        Observation {
            place,
            is_hit,
            minute: minute_of(row.time.micros().unwrap_or_default()) as u16,
            is_retry,
            facets: facets_of(row).map(|it| it as u32),
            unit: history.unit(place),
            weight: 1.0,
        }
    };
    let mut observations: Vec<_> =
        places.par_iter().with_min_len(STRETCH_ROWS / 8).map(observation).collect();
    let (mut units, mut last) = (Numbering::default(), None);
    for it in &mut observations {
        let known = last.filter(|(unit, _)| *unit == it.unit);
        it.unit = last.insert(known.unwrap_or_else(|| (it.unit, units.number(it.unit.into())))).1;
    }
    observations
}

/// Gives each key the number of the different ones that came before it.
#[derive(Default)]
pub(super) struct Numbering(HashMap<u64, u32>);

impl Numbering {
    #[inline]
    pub(super) fn number(&mut self, key: u64) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(key).or_insert(next)
    }

    #[inline]
    pub(super) fn number_pair(&mut self, first: u32, second: u32) -> u32 {
        self.number(u64::from(first) << 32 | u64::from(second))
    }
}

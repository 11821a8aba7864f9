//! Plain counts of calls and sessions, for showing. The tests use weights instead.

use foldhash::HashMap;

use super::batches::Batch;
use super::diagnosis::{Rate, Unit};
use super::explanation::Explanation;
use super::history::History;
use super::stats::wilson;
use super::terms::{Filter, by_facet, facets_of};

/// So many filters are tested in one pass over the rows, each as a bit.
const MAX_FILTERS: usize = u64::BITS as usize;

/// Calls, unless these are mostly of sessions that made none.
pub(super) fn unit_of<'a>(
    history: &History,
    hits: impl Iterator<Item = Batch<'a>> + Clone,
) -> Unit {
    let is_call = |it: &Batch<'_>| it.request.is_work && !it.row.is_session();
    let of_calls: u64 = hits.clone().filter(is_call).map(|it| it.count).sum();
    let has_calls = history.all_batches().any(|it| it.row.is_in_totals() && is_call(&it));
    let has_sessions = history.data.sessions.iter().any(|it| it.is_counted());
    match has_sessions && (!has_calls || 2 * of_calls < hits.map(|it| it.count).sum()) {
        true => Unit::Sessions,
        false => Unit::Calls,
    }
}

/// The rows that the first filter has and none of the others.
pub(super) struct Selector(pub(super) Filter, pub(super) Vec<Filter>);

impl From<Filter> for Selector {
    fn from(filter: Filter) -> Self {
        Self(filter, Vec::new())
    }
}

/// Counts a cause's symptom, or else the period's failures.
#[derive(Clone, Copy)]
pub(super) struct Counter<'a> {
    pub(super) history: &'a History,
    pub(super) unit: Unit,
    pub(super) cause: Option<&'a Explanation>,
}

impl Counter<'_> {
    /// `None` for a row that is not counted. It is the same for all rows of a batch.
    pub(super) fn is_bad(self, place: u32) -> Option<bool> {
        let (history, row) = (self.history, self.history.row(place));
        let is_counted = row.is_counted() && (self.unit == Unit::Sessions || !row.is_session());
        let Some(cause) = self.cause else {
            return (is_counted && !row.is_baseline).then_some(row.failed);
        };
        match cause.symptom.shows(history, place) {
            shown if cause.symptom.is_of_sessions() => shown,
            Some(true) => Some(true),
            Some(false) if !row.is_session() && cause.tools.contains(&history.tool(place)) => {
                Some(false)
            }
            _ => is_counted.then_some(false),
        }
    }

    pub(super) fn rates(self, mut selectors: &[Selector]) -> Vec<Rate> {
        let mut rates = Vec::new();
        while !selectors.is_empty() {
            let sizes = selectors.iter().scan(0, |filters, it| {
                *filters += 1 + it.1.len();
                Some(*filters)
            });
            let (now, later) =
                selectors.split_at(sizes.take_while(|it| *it <= MAX_FILTERS).count());
            rates.extend(self.in_one_pass(now));
            selectors = later;
        }
        rates
    }

    fn in_one_pass(self, selectors: &[Selector]) -> Vec<Rate> {
        let history = self.history;
        let filters = selectors.iter().map(|it| &it.0).chain(selectors.iter().flat_map(|it| &it.1));
        let bits_of = sieve(history, filters.collect());
        let (mut next, mut excepted) = (selectors.len(), Vec::new());
        for (bit, selector) in selectors.iter().enumerate().filter(|it| !it.1.1.is_empty()) {
            excepted.push((bit, ((1_u64 << selector.1.len()) - 1) << next));
            next += selector.1.len();
        }
        let own_bits = u64::MAX >> (MAX_FILTERS - selectors.len());

        // Rows and their holders are summed by their sets of bits, of which there are few.
        let mut calls = HashMap::<u64, [u64; 2]>::default();
        let sessions = &history.data.sessions;
        let of_sessions = if self.unit == Unit::Sessions { sessions.len() } else { 0 };
        let mut holders = vec![[0_u64; 2]; history.units.count as usize + of_sessions];
        let may_count = |it| selectors.iter().any(|selector| selector.0.may_have(history.row(it)));
        for (place, is_bad) in history.judged(|it| self.is_bad(it).filter(|_| may_count(it))) {
            let all = bits_of(place);
            let bits = excepted
                .iter()
                .fold(all & own_bits, |bits, (bit, by)| bits & !(u64::from(all & by != 0) << bit));
            calls.entry(bits).or_default()[usize::from(is_bad)] += 1;
            let session = history.row(place).session;
            let is_session = self.unit == Unit::Sessions && !sessions[session as usize].is_grouping;
            let holder =
                if is_session { history.units.count + session } else { history.unit(place) };
            let [met, bad] = &mut holders[holder as usize];
            *met |= bits;
            *bad |= if is_bad { bits } else { 0 };
        }
        let mut counts = vec![[0_u64; 4]; selectors.len()];
        for (bits, [good, bad]) in calls {
            each_bit(bits).for_each(|bit| counts[bit][0] += bad);
            each_bit(bits).for_each(|bit| counts[bit][1] += good + bad);
        }
        for [met, bad] in holders {
            each_bit(bad).for_each(|bit| counts[bit][2] += 1);
            each_bit(met).for_each(|bit| counts[bit][3] += 1);
        }
        let rate = |[bad_calls, calls, bad_units, units]: [u64; 4]| {
            let (failed, total) =
                if self.unit == Unit::Calls { (bad_calls, calls) } else { (bad_units, units) };
            Rate {
                failed,
                total,
                interval: wilson(failed as f64 / total.max(1) as f64, units as f64),
            }
        };
        counts.into_iter().map(rate).collect()
    }
}

/// Gives a bit for each filter that has the row at a place.
fn sieve<'a>(history: &'a History, filters: Vec<&'a Filter>) -> impl Fn(u32) -> u64 + 'a {
    let mut masks = by_facet(history, 0);
    for (bit, filter) in filters.iter().enumerate() {
        for (mask, allowed) in masks.iter_mut().flatten().zip(filter.allowed.iter().flatten()) {
            *mask |= u64::from(*allowed) << bit;
        }
    }
    let timed: Vec<_> =
        filters.into_iter().enumerate().filter(|it| it.1.is_timed(history)).collect();
    move |place| {
        let row = history.row(place);
        let bits = masks
            .iter()
            .zip(facets_of(row))
            .fold(u64::MAX, |bits, (masks, number)| bits & masks[number]);
        timed.iter().fold(bits, |bits, (bit, filter)| {
            bits & !(u64::from(!filter.has_time(place, row)) << bit)
        })
    }
}

fn each_bit(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        bit
    })
}

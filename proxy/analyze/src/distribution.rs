//! Durations or sizes, for percentiles. Many are kept as a histogram, whose percentiles are within 1%.

use serde::{Deserialize, Serialize};

/// A bucket is a float without these last bits. It is at most 1/64 wide, so its middle is within 0.8%.
const DROPPED_BITS: u32 = 17;
/// So many are rounded at a time.
const BATCH: usize = 1 << 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Distribution {
    exact: Vec<f64>,
    /// In order, each with its count.
    buckets: Vec<(u16, u64)>,
    /// These three are exact.
    pub(crate) count: u64,
    pub(crate) sum: f64,
    max: Option<f64>,
}

impl Distribution {
    /// NaN is not known, and is left out.
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        if !value.is_nan() {
            self.exact.push(value);
            (self.count, self.sum) = (self.count + 1, self.sum + value);
            self.max = Some(self.max.map_or(value, |max| max.max(value)));
        }
    }

    /// The same, in bounded memory.
    #[inline]
    pub(crate) fn add_roughly(&mut self, value: f64) {
        self.add(value);
        if self.exact.len() >= BATCH {
            self.round();
        }
    }

    pub(crate) fn round(&mut self) {
        let bucket = |value: f64| ((value.max(0.0).abs() as f32).to_bits() >> DROPPED_BITS) as u16;
        let mut new: Vec<_> = std::mem::take(&mut self.exact).into_iter().map(bucket).collect();
        new.sort_unstable();
        self.add_buckets(new.chunk_by(u16::eq).map(|same| (same[0], same.len() as u64)));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.exact.extend(&other.exact);
        if !other.buckets.is_empty() {
            self.add_buckets(other.buckets.iter().copied());
        }
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        self.max = self.max.into_iter().chain(other.max).reduce(f64::max);
    }

    /// `new` are in order too.
    fn add_buckets(&mut self, new: impl Iterator<Item = (u16, u64)>) {
        let mut old = std::mem::take(&mut self.buckets).into_iter().peekable();
        self.buckets.reserve(old.len());
        for (bucket, count) in new {
            self.buckets.extend(std::iter::from_fn(|| old.next_if(|(own, _)| *own < bucket)));
            let known = old.next_if(|(own, _)| *own == bucket).map_or(0, |(_, count)| count);
            self.buckets.push((bucket, known + count));
        }
        self.buckets.extend(old);
    }

    pub(crate) fn max(&self) -> Option<f64> {
        self.max
    }

    /// The value that has `rank` values below it. `None` if there are not so many.
    pub(crate) fn at_rank(&mut self, rank: u64) -> Option<f64> {
        let max = self.max.filter(|_| rank < self.count)?;
        if self.buckets.is_empty() {
            return Some(*self.exact.select_nth_unstable_by(rank as usize, f64::total_cmp).1);
        }
        self.round();
        let mut below = 0;
        let (bucket, _) = self.buckets.iter().find(|(_, count)| {
            below += count;
            below > rank
        })?;
        let middle = f32::from_bits((2 * u32::from(*bucket) + 1) << (DROPPED_BITS - 1));
        // More digits would look exact. The lowest bucket is that of zero.
        let shown = if *bucket == 0 { 0.0 } else { format!("{middle:.3e}").parse().unwrap_or(max) };
        Some(shown.min(max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rounded_percentile_is_within_a_hundredth_however_the_values_were_merged() {
        let mut dice = fastrand::Rng::with_seed(1);
        let (mut exact, mut merged) = (Distribution::default(), Distribution::default());
        for part in 0..20 {
            let mut own = Distribution::default();
            for _ in 0..500 {
                let value = (dice.f64() * 30.0 - 10.0).exp() * f64::from(dice.u8(..20).min(1));
                exact.add(value);
                own.add(value);
            }
            if part % 3 > 0 {
                own.round();
            }
            merged.merge(&own);
        }
        assert_eq!((merged.count, merged.max()), (10_000, exact.max()));
        for rank in (0..10_000).step_by(7) {
            let [rounded, own] = [&mut merged, &mut exact].map(|it| it.at_rank(rank).unwrap());
            assert!((rounded - own).abs() <= own / 100.0, "{rounded} for {own}");
        }
    }
}

//! The rough measure by which slices are proposed.

use std::ops::{Add, Sub};

use super::space::Observation;
use super::terms::Term;

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub(super) hits: f64,
    pub(super) expected: f64,
    pub(super) calls: f64,
}

impl From<&Observation<'_>> for Weight {
    #[inline]
    fn from(seen: &Observation<'_>) -> Self {
        let calls = f64::from(seen.weight);
        Self {
            hits: calls * f64::from(seen.is_hit),
            expected: calls * f64::from(seen.expected),
            calls,
        }
    }
}

impl Add for Weight {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let (hits, expected) = (self.hits + other.hits, self.expected + other.expected);
        Self { hits, expected, calls: self.calls + other.calls }
    }
}

impl Sub for Weight {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + Self { hits: -other.hits, expected: -other.expected, calls: -other.calls }
    }
}

impl Weight {
    pub(super) fn sum(weights: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        weights.into_iter().map(Into::into).fold(Self::default(), Add::add)
    }

    /// The log-likelihood that a rate of its own gains for it and for the rest, if it is the worse.
    pub(super) fn gain(self, total: Self) -> f64 {
        let surprise = |seen: f64, expected: f64| {
            if seen > 1e-9 { seen * (seen / expected.max(1e-9)).ln() } else { 0.0 }
        };
        let of_side = |Self { hits, expected, calls }| {
            surprise(hits, expected) + surprise(calls - hits, calls - expected)
        };
        if self.hits > self.expected + 1e-4 { of_side(self) + of_side(total - self) } else { 0.0 }
    }
}

/// A further term, the weight of the slice with it, and its cost.
pub(super) type Offer = (Term, Weight, f64);

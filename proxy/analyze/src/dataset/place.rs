//! A call's place in its session: whether another was in flight, the pause before it, and the session's age.

use serde::{Deserialize, Serialize};

pub(crate) struct PlaceDimension {
    pub(crate) name: &'static str,
    /// The least value of each step: seconds, or for an overlap 0 and 1.
    pub(crate) steps: &'static [i64],
    /// `{}` stands for the length of time.
    pub(crate) phrase: &'static str,
    pub(crate) advice: &'static str,
}

pub(crate) const PLACE_DIMENSIONS: [PlaceDimension; 3] = [
    PlaceDimension {
        name: "overlap",
        steps: &[0, 1],
        phrase: "calls that overlap another of their session",
        advice: "Have the client make one call at a time, and look for a lock or for shared state in the server.",
    },
    PlaceDimension {
        name: "pause",
        steps: &[0, 10, 30, 60, 120, 300, 600, 1800],
        phrase: "calls after a pause of {} or more",
        advice: "Look for what closes when it is idle for that long: a connection, a pool or a balancer's timeout.",
    },
    PlaceDimension {
        name: "age",
        steps: &[0, 60, 300, 900, 1800, 3600, 7200, 14_400, 28_800, 86_400],
        phrase: "calls at a session's age of {} or more",
        advice: "Look for what runs out by then: a token that is not refreshed, a lease, or memory. A restart resets it.",
    },
];

/// One digit for each dimension: zero where it is not known, and else its step, counted from one.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Place(pub(crate) u16);

impl PlaceDimension {
    const fn digits(&self) -> u16 {
        self.steps.len() as u16 + 1
    }
}

impl Place {
    pub(crate) const COUNT: u16 =
        PLACE_DIMENSIONS[0].digits() * PLACE_DIMENSIONS[1].digits() * PLACE_DIMENSIONS[2].digits();

    pub(crate) fn new(values: [Option<i64>; 3]) -> Self {
        let add = |number, (dimension, value): (&PlaceDimension, Option<i64>)| {
            let digit = dimension.steps.partition_point(|step| Some(*step) <= value);
            number * dimension.digits() + digit as u16
        };
        Self(PLACE_DIMENSIONS.iter().zip(values).fold(0, add))
    }

    /// With the age of a session that began on an earlier day, which the call's own day could not tell.
    pub(crate) fn at_age(self, seconds: i64) -> Self {
        let age = Self::new([None, None, Some(seconds)]).0;
        if self.0 == 0 { self } else { Self(self.0 - self.0 % PLACE_DIMENSIONS[2].digits() + age) }
    }

    /// The index of its step in one dimension.
    pub(crate) fn step(self, dimension: usize) -> Option<usize> {
        let below: u16 = PLACE_DIMENSIONS[dimension + 1..].iter().map(|it| it.digits()).product();
        usize::from(self.0 / below % PLACE_DIMENSIONS[dimension].digits()).checked_sub(1)
    }
}

//! A stretch of minutes that comes round again: each hour, as a job's schedule divides it, or each day.

use mcpblame_record::micros::MINUTE;

pub(crate) const DAY_MINUTES: u32 = 24 * 60;

/// The minute of the day, in UTC.
pub(crate) fn minute_of(micros: i64) -> u32 {
    micros.div_euclid(MINUTE).rem_euclid(DAY_MINUTES.into()) as u32
}

/// Each period in minutes, with the chance that a cycle has it.
pub(crate) const PERIODS: [(u32, f64); 7] =
    [(60, 0.7), (DAY_MINUTES, 0.15), (30, 0.03), (20, 0.03), (15, 0.03), (10, 0.03), (5, 0.03)];

/// It may wrap round its period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cycle {
    pub(crate) period: u32,
    pub(crate) first: u32,
    pub(crate) count: u32,
}

impl Cycle {
    /// The minutes to which its edges are known.
    pub(crate) fn grain(period: u32) -> u32 {
        if period == DAY_MINUTES { 15 } else { 1 }
    }

    pub(crate) fn has(self, micros: i64) -> bool {
        (minute_of(micros) + DAY_MINUTES - self.first) % self.period < self.count
    }

    /// What lies just outside its edges is no second cause.
    pub(crate) fn widened(self) -> Self {
        let grain = Self::grain(self.period);
        Self {
            first: (self.first + self.period - grain) % self.period,
            count: self.count + 2 * grain,
            ..self
        }
    }

    /// Which of its turns a time belongs to.
    pub(crate) fn turn(self, micros: i64) -> i64 {
        (micros / MINUTE - i64::from(self.first)).div_euclid(self.period.into())
    }

    fn edges(self) -> [String; 2] {
        let clock = |minute: u32| match minute % self.period {
            minute if self.period == DAY_MINUTES => {
                format!("{:02}:{:02}", minute / 60, minute % 60)
            }
            minute => format!(":{minute:02}"),
        };
        [self.first, self.first + self.count - 1].map(clock)
    }

    pub(crate) fn value(self) -> String {
        let every = if self.period < 60 { format!("/{}", self.period) } else { String::new() };
        self.edges().join("-") + &every
    }

    pub(crate) fn phrase(self) -> String {
        let [first, last] = self.edges();
        let minutes = match self.count {
            1 => format!("minute {first}"),
            _ => format!("minutes {first} to {last}"),
        };
        match self.period {
            DAY_MINUTES => format!("{first} to {last} UTC of each day"),
            60 => format!("{minutes} of each hour"),
            period => format!("{minutes} and again every {period} minutes"),
        }
    }
}

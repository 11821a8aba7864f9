//! A seeded server on an ordinary day: its tools, its callers, and perhaps a harmless release.

use fastrand::Rng;

use crate::dice::Dice;

pub(crate) const HOUR: f64 = 3600.0;
/// What agents get wrong. `{}` is an id, which differs each time.
pub(crate) const MISTAKES: [&str; 8] = [
    "Record {} not found",
    "No such file: /home/u/{}/notes.md",
    "Invalid date in row {}",
    "limit must be at most 50",
    "Unknown column in filter {}",
    "Permission denied for project {}",
    "Text to replace was not found",
    "Rate limit reached, retry in {} ms",
];

pub(crate) struct Tool {
    pub(crate) error_rate: f64,
    /// Indexes in `MISTAKES`, the commonest first.
    pub(crate) mistakes: [usize; 3],
    pub(crate) median_ms: f64,
    pub(crate) median_bytes: f64,
    /// Of both, as the sigma of a log-normal.
    pub(crate) spread: f64,
    /// How often its optional argument is sent, and how many more mistakes come with that.
    pub(crate) option_share: f64,
    pub(crate) option_factor: f64,
    /// How often it finds nothing, and how often its result has an optional field.
    pub(crate) empty_rate: f64,
    pub(crate) note_share: f64,
}

pub(crate) struct Tenant {
    pub(crate) mix: Vec<f64>,
    pub(crate) clumsiness: f64,
    /// Of the day, in seconds.
    pub(crate) busiest_time: f64,
    pub(crate) client: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rollout {
    None,
    /// From the moment of change on, the last replica runs the new release.
    Canary,
    /// Each replica is replaced in turn, within this share of the span.
    Cutover(f64),
}

/// How a new release differs, without being worse.
#[derive(Debug)]
pub(crate) struct Release {
    pub(crate) rewords_errors: bool,
    pub(crate) fixes_a_tool: bool,
    pub(crate) adds_a_field: bool,
    pub(crate) time_factor: f64,
    pub(crate) size_factor: f64,
}

pub(crate) struct World {
    /// One person over stdio, and not a fleet.
    pub(crate) is_laptop: bool,
    /// Before the moment of change, and after it.
    pub(crate) sessions: [usize; 2],
    pub(crate) span: f64,
    /// As a share of the span.
    pub(crate) change: f64,
    pub(crate) tools: Vec<Tool>,
    pub(crate) tenants: Vec<Tenant>,
    pub(crate) replicas: usize,
    pub(crate) mean_calls: f64,
    pub(crate) has_sessions: bool,
    pub(crate) has_text: bool,
    pub(crate) has_values: bool,
    pub(crate) rollout: Rollout,
    pub(crate) release: Release,
}

impl Tool {
    /// In 456 real calls, one tool had no error in 54, and another 21 in 23.
    fn new(dice: &mut Rng) -> Self {
        let rates = [0.0, dice.between(0.01, 0.3), dice.between(0.4, 0.9)];
        Self {
            error_rate: rates[dice.weighted(&[0.3, 0.66, 0.04])],
            mistakes: [(); 3].map(|()| dice.usize(..MISTAKES.len())),
            median_ms: dice.between(10.0, 2000.0),
            median_bytes: dice.between(300.0, 20_000.0),
            spread: dice.between(0.25, 0.9),
            option_share: dice.between(0.1, 0.6),
            option_factor: dice.between(1.0, 3.0),
            empty_rate: if dice.bool() { 0.0 } else { dice.between(0.02, 0.4) },
            note_share: dice.pick(&[0.0, 0.1, 0.5, 0.9]),
        }
    }
}

impl World {
    pub(crate) fn new(dice: &mut Rng, is_laptop: bool) -> Self {
        let tools: Vec<_> =
            (0..dice.between(3.0, 20.0) as usize).map(|_| Tool::new(dice)).collect();
        let (count, clients) =
            if is_laptop { (1, 1) } else { (dice.pick(&[1, 4, 20, 200]), dice.usize(1..4)) };
        let tenant = |_| Tenant {
            mix: (1..=tools.len()).map(|rank| dice.factor(0.8) / rank as f64).collect(),
            clumsiness: dice.factor(0.5),
            busiest_time: (14.0 + dice.pick(&[0.0, 0.0, 6.0, 12.0])) * HOUR,
            client: dice.usize(..clients),
        };
        let tenants = (0..count).map(tenant).collect();
        let (change, all) = (0.25 + 0.6 * dice.f64(), dice.between(150.0, 2000.0));
        let rollouts = [Rollout::None, Rollout::Cutover(dice.pick(&[0.0, 0.1])), Rollout::Canary];
        Self {
            is_laptop,
            sessions: match is_laptop {
                true => [dice.usize(3..=20), dice.usize(1..4)],
                false => [change, 1.0 - change].map(|share| (share * all) as usize),
            },
            span: dice.between(if is_laptop { 24.0 } else { 1.0 }, 168.0) * HOUR,
            change,
            tools,
            tenants,
            replicas: if is_laptop { 1 } else { dice.usize(3..7) },
            mean_calls: if is_laptop { dice.between(12.0, 60.0) } else { dice.between(1.5, 8.0) },
            has_sessions: is_laptop || dice.chance(0.85),
            has_text: dice.chance(0.9),
            has_values: dice.chance(0.2),
            rollout: if is_laptop {
                dice.pick(&[Rollout::None, Rollout::Cutover(0.0)])
            } else {
                dice.pick(&rollouts)
            },
            release: Release {
                rewords_errors: dice.chance(0.4),
                fixes_a_tool: dice.chance(0.2),
                adds_a_field: dice.chance(0.4),
                time_factor: dice.between(0.7, 1.4),
                size_factor: dice.pick(&[1.0, 1.0, 1.2, 2.0]),
            },
        }
    }

    /// `at` is a share of the span.
    pub(crate) fn is_new(&self, replica: usize, at: f64) -> bool {
        match self.rollout {
            Rollout::None => false,
            Rollout::Canary => replica + 1 == self.replicas && at >= self.change,
            Rollout::Cutover(length) => {
                at >= self.change + length * replica as f64 / self.replicas as f64
            }
        }
    }
}

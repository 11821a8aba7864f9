//! Every prior and threshold of the judge. Evidence, costs and bars are natural logarithms of odds.
//!
//! "Tuned" means set for under 1% of false alarms on the traffic that `scripts/traffic_benchmark.py`
//! reads, without the servers that it keeps aside.

use std::time::Duration;

/// What is believed of one kind of trait before any call is seen.
pub(crate) struct Prior {
    /// The probability that the trait's usual rate is zero, and the centre of that rate otherwise.
    pub(crate) never: f64,
    pub(crate) usual_rate: f64,
    /// The probability of each of `CONCENTRATIONS`: how strongly a session's calls are correlated.
    pub(crate) together: [f64; 4],
    /// Each share of the calls that a break may hit, with its chance.
    pub(crate) shares: &'static [(f64, f64)],
    /// Normal drift can multiply the trait's odds by this. A break multiplies them by at least its
    /// square.
    pub(crate) drift: f64,
    /// The trait's rate depends on what the agent is working on.
    pub(crate) follows_work: bool,
    /// The most by which the evidence is divided where the work changed too.
    pub(crate) max_discount: f64,
    /// The cost of a slice of time: the log-odds against an onset when nothing else changed.
    pub(crate) time_cost: f64,
    /// The evidence needed to blame the newest release. Any other slice needs its cost on top.
    pub(crate) bar: f64,
    /// A factor and an addend: a canary passes below the others' rate times the first, plus the
    /// second or the user's margin.
    pub(crate) pass: (f64, f64),
}

/// How closely the sessions' own rates lie around their side's, as a beta distribution's concentration.
/// At 0.1 a session's calls stand or fall together, and at 30 they are all but independent.
pub(crate) const CONCENTRATIONS: [f64; 4] = [0.1, 0.7, 4.0, 30.0];
/// The probability of each concentration in a break, which mostly hits all sessions alike.
pub(crate) const CONCENTRATIONS_OF_A_BREAK: [f64; 4] = [0.0, 0.1, 0.0, 0.9];
/// The chance that a side's usual rate has drifted up.
pub(crate) const DRIFT: f64 = 0.2;
/// In log-odds, how far a usual rate may well lie from the prior's.
pub(crate) const PRIOR_WIDTH: f64 = 3.5;

const ANY_SHARE: &[(f64, f64)] =
    &[(0.995, 0.55), (0.6, 0.15), (0.3, 0.15), (0.1, 0.1), (0.02, 0.05)];
const MOST_CALLS: &[(f64, f64)] = &[(0.995, 0.9), (0.6, 0.1)];

/// No agent can cause a crash, so each counts. Tuned.
pub(crate) const SERVER_ERROR: Prior = Prior {
    never: 0.9,
    usual_rate: 0.02,
    together: [0.02, 0.08, 0.3, 0.6],
    shares: ANY_SHARE,
    drift: 1.35,
    follows_work: false,
    max_discount: 2.0,
    time_cost: 3.0,
    bar: 3.2,
    pass: (RELATIVE_MARGIN, 0.0),
};
/// Networks and backends do fail now and then. Tuned.
pub(crate) const DEPENDENCY_ERROR: Prior =
    Prior { never: 0.7, together: [0.05, 0.15, 0.3, 0.5], ..SERVER_ERROR };
/// Tuned.
pub(crate) const UNKNOWN_ERROR: Prior = Prior {
    never: 0.6,
    together: [0.05, 0.25, 0.4, 0.3],
    follows_work: true,
    max_discount: 4.0,
    time_cost: 6.0,
    bar: 4.5,
    ..SERVER_ERROR
};
/// A confused agent repeats its mistake. Tuned.
pub(crate) const CALLER_ERROR: Prior =
    Prior { never: 0.5, together: [0.1, 0.4, 0.4, 0.1], bar: 5.3, ..UNKNOWN_ERROR };
/// Arguments that the schema allows are refused, which does not depend on the task. Tuned.
pub(crate) const REFUSAL: Prior = Prior { bar: 4.3, ..CALLER_ERROR };
/// Credentials expire at any time, so a sign-in error is seldom caused by a release.
pub(crate) const SIGN_IN: Prior = Prior { time_cost: -1.5, bar: 5.0, ..DEPENDENCY_ERROR };
/// For trouble that hits whole sessions, as when a laptop is offline. One session is a lead, and
/// two are a cause.
pub(crate) const WHOLE_SESSION: Prior =
    Prior { together: [0.997, 0.001, 0.001, 0.001], bar: 6.2, ..DEPENDENCY_ERROR };
/// For a failed start, or a call that a new contract forbids. One failure after one success is
/// enough.
pub(crate) const CERTAIN: Prior =
    Prior { never: 0.95, max_discount: 1.0, time_cost: 0.0, bar: 2.5, ..SERVER_ERROR };
/// An agent may search in vain for a whole session. Tuned.
pub(crate) const EMPTY: Prior = Prior {
    never: 0.4,
    usual_rate: 0.3,
    together: [0.25, 0.4, 0.3, 0.05],
    shares: MOST_CALLS,
    drift: 1.8,
    follows_work: true,
    max_discount: 4.0,
    time_cost: 6.0,
    bar: 4.5,
    ..SERVER_ERROR
};
/// A session's results mostly describe the same thing, so they count about once. Tuned.
pub(crate) const FIELD: Prior = Prior { together: [0.6, 0.3, 0.08, 0.02], bar: 4.2, ..EMPTY };
/// Harmless releases change some replies' sizes too, so a canary gets a wide margin. Tuned.
pub(crate) const SIZE: Prior = Prior {
    together: [0.5, 0.3, 0.15, 0.05],
    drift: 2.5,
    bar: 8.0,
    pass: (RELATIVE_MARGIN, 0.25),
    ..EMPTY
};
/// Tuned.
pub(crate) const CEILING: Prior =
    Prior { never: 0.1, together: [0.1, 0.3, 0.4, 0.2], time_cost: 4.5, bar: 4.4, ..SIZE };
/// Two different queries often get the same list by chance. Tuned.
pub(crate) const SAME_LIST: Prior =
    Prior { never: 0.3, usual_rate: 0.05, together: [0.2, 0.4, 0.3, 0.1], bar: 5.5, ..EMPTY };
/// Set on the simulator and on two rigs, because the public traffic has no times. It needs no drift,
/// since the calls get `LATENCY_MARGINS`.
pub(crate) const SLOW: Prior = Prior {
    never: 0.1,
    usual_rate: 0.1,
    together: [0.05, 0.25, 0.4, 0.3],
    shares: &[(0.995, 0.4), (0.6, 0.2), (0.3, 0.15), (0.15, 0.15), (0.05, 0.1)],
    drift: 1.0,
    time_cost: 4.0,
    bar: 6.0,
    pass: (1.0, 0.1),
    ..EMPTY
};
pub(crate) const SLOW_TAIL: Prior = Prior {
    usual_rate: 0.01,
    shares: ANY_SHARE,
    drift: 1.35,
    pass: (RELATIVE_MARGIN, 0.0),
    ..SLOW
};
/// A script, or a client that only checks its servers, ends its sessions as a dropped one does.
pub(crate) const UNEXPLAINED_DROP: Prior =
    Prior { never: 0.4, usual_rate: 0.1, shares: MOST_CALLS, time_cost: 6.0, ..WHOLE_SESSION };
/// Each interval is already compared with the usual for its time, so a slice of time has no cost.
/// Set on the simulator.
pub(crate) const TRAFFIC: Prior = Prior {
    never: 0.5,
    shares: MOST_CALLS,
    max_discount: 1.0,
    time_cost: 0.0,
    bar: 8.0,
    ..SERVER_ERROR
};
/// For trouble that is as old as the logs. It can only be compared with other tools and callers.
pub(crate) const STANDING: Prior = Prior { bar: 6.0, ..CALLER_ERROR };

/// The failure rate that makes a whole tool a standing cause: counting all errors, and counting
/// only breakages. The first is high, because real agents get two thirds of their calls of a hard
/// tool wrong.
pub(crate) const STANDING_RATES: [f64; 2] = [0.9, 0.5];

/// Fewer failures do not show that an argument is what they have in common.
pub(crate) const MIN_STANDING_FAILURES: u64 = 5;

/// This much less evidence than the bar makes a lead. Tuned, for leads on under 10% of releases.
pub(crate) const LEAD: f64 = 2.2;
/// `gate` and `watch` ask again and again, so their bars are this much higher. A new release comes
/// seldom, but any replica or stretch of time may be a bad one by chance. Set on the simulator.
pub(crate) const GATE: f64 = 1.5;
/// A canary that is hit in fewer sessions than this needs `WATCH_OTHER` in place of `GATE`, because
/// its first few can go badly by chance.
pub(crate) const GATE_UNITS: usize = 5;
/// A canary's replies are too large only if they still are when divided by this.
pub(crate) const GATE_SIZE_FACTOR: f32 = 2.0;
pub(crate) const WATCH_OTHER: f64 = 10.0;
/// Chance seldom makes a whole server or tenant fail, and a small one can never give much evidence.
pub(crate) const WATCH_COMPLETE: f64 = 1.5;
/// Lower than `WATCH_OTHER`, because there are few intervals, and each is already compared with its
/// usual.
pub(crate) const WATCH_TRAFFIC: f64 = 6.0;
/// Odds of 200 to 1 that a canary is within its margin let it pass.
pub(crate) const PASS: f64 = 5.3;
/// A canary's rate may be this many times the others', plus the margin that the user gives.
pub(crate) const RELATIVE_MARGIN: f64 = 1.5;
/// The prior on correlation for a pass. It assumes little, so that a canary with one long session
/// can pass.
pub(crate) const PASS_TOGETHER: [f64; 4] = [0.001, 0.009, 0.29, 0.7];

// What a slice costs, on top of the logarithm of how many there are to choose from.
/// A replica or a client's release is to blame less often than the server's, and so is a caller.
pub(crate) const OTHER_AXIS_COST: f64 = 1.0;
/// Few faults recur on a schedule.
pub(crate) const CYCLE_COST: f64 = 3.0;
/// Few faults depend on a call's overlap, its pause or its session's age.
pub(crate) const PLACE_COST: f64 = 2.0;
/// A set of values, such as several tenants, costs this many times the logarithm of its size.
pub(crate) const SET_COST: f64 = 3.5;
/// The share by which the bar of a work-dependent trait is lowered if the release also changed the
/// tool's definition. Set on real upgrades.
pub(crate) const REDEFINED_BONUS: f64 = 0.5;
/// The log-odds against a release that only rewords an error: for a caller's error, and for any
/// other.
pub(crate) const REWORDING: [f64; 2] = [3.0, 6.0];
/// An error that falls below this share of its usual rate may have been reworded.
pub(crate) const VANISHED: f64 = 0.25;
/// A caller's own rate is smoothed towards the common rate with this many pseudo-hits.
pub(crate) const CALLER_PRIOR_HITS: f64 = 2.0;
/// An agent can make fewer failures than this just by learning a new tool.
pub(crate) const MIN_UNTRIED_FAILURES: f64 = 3.0;
/// The trait "any error" always fits a little better than one error, by stray failures. So only
/// this share of its fit counts.
pub(crate) const FIT_OF_ALL_ERRORS: f64 = 2.0 / 3.0;
/// Two slices have the same hits if they share this much of them.
pub(crate) const SAME_HITS: f64 = 0.9;
/// A slice whose log-likelihood is this close to the best is a tie.
pub(crate) const TIE: f64 = 2.0;

// What counts for or against a change of a field. Tuned.
/// Results that lack the field have others in its place, or differ in more than that.
pub(crate) const OTHER_RECORD_COST: f64 = 2.0;
/// For each step into the result, and for each doubling of the tool's shapes.
pub(crate) const DEPTH_COST: f64 = 0.4;
/// A ceiling of items that is no round number.
pub(crate) const ODD_CEILING_COST: f64 = 4.0;

/// The significance levels for saying that a cause was absent before its onset, and after its end.
/// The second is stricter, because nobody looks further into what is said to be over.
pub(crate) const BEGAN: f64 = 0.01;
pub(crate) const ENDED: f64 = 0.001;
/// A user has adapted to a removed tool after this many sessions with its replacement.
pub(crate) const ADAPTED_SESSIONS: usize = 3;
/// With no replacement, adapting takes this many sessions and this long.
pub(crate) const OUTLIVED: (usize, Duration) = (8, Duration::from_secs(14 * 86_400));
/// A standing cause needs this many times the others' odds. Callers normally differ by two or three
/// times.
pub(crate) const GRAVE_FACTOR: f64 = 5.0;

// Thresholds for slow, large, small and hung calls: a factor on the tool's median, and a minimum.
/// Latencies are compared at several lines, since a change may lie anywhere in a tool's range. Each is a
/// percentile of all its calls, a factor on that, and whether a canary has to be shown no worse there.
/// The lowest is at most its first calls' median, for a change that came early.
pub(crate) const SLOW_LINES: [(usize, f32, bool); 6] = [
    (25, 1.8, false),
    (50, 1.2, true),
    (50, 2.2, false),
    (85, 1.5, true),
    (50, 5.0, false),
    (98, 1.2, true),
];
/// The index of the first of `SLOW_LINES` that measures the tail.
pub(crate) const FIRST_TAIL_LINE: usize = 3;
/// A slow start must take this much longer, because starts vary with their caches.
pub(crate) const MIN_START_DELAY_MS: f32 = 2000.0;
/// A slice is slow only if it still is with its durations divided by this factor, and less by this many
/// milliseconds: beside the other calls, before or after them, and in recurring hours. Load alone can
/// double a latency, but not for one of two builds side by side.
pub(crate) const LATENCY_MARGINS: [(f32, f32); 3] = [(1.5, 20.0), (1.75, 100.0), (2.5, 100.0)];
/// A call with more than this many times its tool's usual bytes may take longer in proportion.
pub(crate) const HEAVY_FACTOR: f32 = 1.5;
/// A release that adds `structuredContent` says everything twice. An envelope has about 100 bytes.
pub(crate) const SIZE_FACTOR: f32 = 4.0;
pub(crate) const MIN_SIZE_CHANGE: f32 = 200.0;
/// In bytes. Smaller growth does not matter to a model, and may be a notice that each session gets
/// once.
pub(crate) const MIN_GROWTH: f32 = 1000.0;
/// A call hangs after this many times its tool's median. An earlier cancel is the client's own
/// choice.
pub(crate) const HANG_FACTOR: f32 = 5.0;
pub const MIN_HANG_MS: f32 = 1000.0;
/// Traffic has dropped at this share of the usual. Where no other week shows it, a weekend may have
/// the second share of a weekday's.
pub(crate) const TRAFFIC_SHARE: f32 = 1.0 / 3.0;
pub(crate) const WEEKEND_SHARE: f32 = 0.25;
/// Normal traffic falls by at most this factor from one hour to the next.
pub(crate) const HOURLY_DECLINE: f32 = 0.5;

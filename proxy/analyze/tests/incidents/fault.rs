//! What can go wrong in a world, and what `diagnose` should then say.

use fastrand::Rng;
use mcpblame_analyze::Verdict;
use mcpblame_analyze::diagnose::Cause;
use mcpblame_record::Timestamp;

use crate::dice::Dice;
use crate::traffic::{Call, NEW, START, STATUSES};
use crate::world::{HOUR, Rollout, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    CanaryError,
    CanaryArgument,
    /// The same with no sessions, behind a balancer, so that errors name no version.
    CanaryHidden,
    /// Every everyday error comes more often.
    CanaryMoreErrors,
    CanarySlow,
    /// Every call takes a little over twice as long.
    CanaryDoubled,
    /// One call in ten takes twenty times as long.
    CanaryTail,
    CanaryEmpty,
    CanaryCeiling,
    CutoverIgnored,
    CutoverErrorAsSuccess,
    /// Clients leave after the handshake.
    CutoverDropped,
    CutoverError,
    CutoverFieldGone,
    CutoverSize,
    CutoverStart,
    ReplicaHang,
    Outage,
    Hourly,
    /// Every replica gets slower and slower.
    Drift,
    /// Nine sessions in ten no longer arrive.
    TrafficDrop,
    Overlap,
    Pause,
    Age,
    Argument,
    ArgumentValue,
    Tenant,
    Client,
    LaptopError,
    LaptopEmpty,
    LaptopFieldNull,
    /// The same release no longer starts, since a package beside it has moved.
    LaptopDependency,
    LaptopSlow,
    LaptopStart,
    LaptopSignIn,
}

#[rustfmt::skip]
pub(crate) const KINDS: [Kind; 35] = {
    use Kind::*;
    [
        CanaryError, CanaryArgument, CanaryHidden, CanaryMoreErrors, CanarySlow, CanaryEmpty, CutoverError,
        CutoverFieldGone, CutoverSize, CutoverStart, ReplicaHang, Outage, Hourly, Argument, ArgumentValue, Tenant,
        Client, LaptopError, LaptopEmpty, LaptopFieldNull, LaptopDependency, LaptopSlow, LaptopStart, LaptopSignIn,
        CanaryDoubled, CanaryTail, CanaryCeiling, CutoverIgnored, CutoverErrorAsSuccess, CutoverDropped, Drift,
        TrafficDrop, Overlap, Pause, Age,
    ]
};

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    /// The chance that it strikes a call that meets it.
    pub(crate) strength: f64,
    /// `None` for all.
    pub(crate) tool: Option<usize>,
    /// How many times as often everyday errors come, or as long a slow call takes, and what that takes besides.
    pub(crate) factor: f64,
    pub(crate) delay_ms: f64,
    /// Of an outage, as a share of the span.
    length: f64,
    first_minute: u32,
}

const HOURLY_MINUTES: u32 = 6;

impl Kind {
    pub(crate) fn is_of_laptop(self) -> bool {
        self >= Self::LaptopError
    }

    pub(crate) fn symptom(self) -> &'static str {
        match self {
            Self::CanarySlow
            | Self::CanaryDoubled
            | Self::CanaryTail
            | Self::Drift
            | Self::LaptopSlow => "slow",
            Self::CutoverSize | Self::CanaryCeiling => "size",
            Self::CutoverIgnored => "contract",
            Self::CutoverDropped => "dropped",
            Self::TrafficDrop => "traffic",
            Self::CanaryEmpty | Self::LaptopEmpty => "empty",
            Self::CutoverFieldGone | Self::CutoverErrorAsSuccess | Self::LaptopFieldNull => "shape",
            Self::CutoverStart | Self::LaptopStart | Self::LaptopDependency => "start",
            Self::ReplicaHang | Self::Overlap => "hang",
            _ => "error",
        }
    }
}

impl Fault {
    /// Also gives the world the rollout and the callers that the fault needs.
    pub(crate) fn new(dice: &mut Rng, kind: Kind, world: &mut World) -> Self {
        use Kind::*;
        match kind {
            CanaryError | CanaryArgument | CanaryHidden | CanaryMoreErrors | CanarySlow
            | CanaryDoubled | CanaryTail | CanaryCeiling | CanaryEmpty => {
                world.rollout = Rollout::Canary
            }
            CutoverError
            | CutoverFieldGone
            | CutoverSize
            | CutoverStart
            | CutoverIgnored
            | CutoverErrorAsSuccess
            | CutoverDropped => world.rollout = Rollout::Cutover(dice.pick(&[0.0, 0.1])),
            LaptopError | LaptopEmpty | LaptopFieldNull | LaptopSlow | LaptopStart => {
                world.rollout = Rollout::Cutover(0.0)
            }
            LaptopDependency => world.rollout = Rollout::Cutover(0.0),
            LaptopSignIn => world.rollout = Rollout::None,
            // What begins with a harmless release could not be told from it.
            _ if world.rollout != Rollout::Canary => world.rollout = Rollout::None,
            _ => {}
        }
        match kind {
            CanaryHidden => world.has_sessions = false,
            ArgumentValue => world.has_values = true,
            CutoverFieldGone | LaptopFieldNull => world.has_text = true,
            CutoverStart | CutoverDropped | Overlap | Pause | Age => world.has_sessions = true,
            CanaryDoubled => world.release.time_factor = 1.0,
            // It takes a busy server to have a pace, and a day before to have a usual one.
            TrafficDrop => {
                (world.span, world.change) = (40.0 * HOUR, dice.between(0.65, 0.9));
                let all = 40_000.0 / world.mean_calls;
                world.sessions = [world.change, 1.0 - world.change].map(|it| (it * all) as usize);
            }
            Hourly => world.span = world.span.max(6.0 * HOUR),
            _ => {}
        }
        if matches!(
            kind,
            CanaryArgument
                | CanaryHidden
                | CanaryMoreErrors
                | CanaryDoubled
                | CanaryTail
                | CanaryCeiling
                | CanaryEmpty
                | CutoverIgnored
                | Argument
                | ArgumentValue
        ) {
            world.sessions =
                world.sessions.map(|it| it * if kind == CanaryArgument { 8 } else { 3 });
        }
        let one_tool = dice.usize(..world.tools.len().min(4));
        let tool = match kind {
            CanaryArgument
            | CanaryHidden
            | Argument
            | CutoverSize
            | CanaryCeiling
            | CutoverIgnored
            | CutoverErrorAsSuccess
            | LaptopError => Some(one_tool),
            CanaryError | CutoverError | CanarySlow | LaptopSlow | Client => {
                dice.bool().then_some(one_tool)
            }
            CanaryEmpty | CutoverFieldGone | ArgumentValue | LaptopEmpty | LaptopFieldNull => {
                Some(one_tool)
            }
            _ => None,
        };
        let strength = match kind {
            CanaryError | CutoverError | CanaryArgument | Argument | Tenant | Client => {
                dice.between(0.1, 2.0)
            }
            Outage | Hourly | ReplicaHang | LaptopError | CutoverStart => dice.between(0.5, 2.0),
            CanaryTail => 0.1,
            TrafficDrop => 0.9,
            _ => 1.0,
        };
        let (factor, delay_ms) = match kind {
            CanaryDoubled => (2.2, 20.0),
            CanaryTail => (20.0, 0.0),
            _ => (6.0, 200.0),
        };
        Self {
            kind,
            strength,
            tool,
            factor,
            delay_ms,
            length: dice.between(0.01, 0.15),
            first_minute: dice.u32(..60),
        }
    }

    /// Whether the call is of the tool and has the argument that the fault needs.
    pub(crate) fn is_about(&self, call: &Call) -> bool {
        let needs_option = matches!(
            self.kind,
            Kind::CanaryArgument | Kind::CanaryHidden | Kind::CutoverIgnored | Kind::Argument
        );
        (self.kind != Kind::ArgumentValue || call.status == STATUSES[0])
            && self.tool.is_none_or(|it| it == call.tool)
            && (call.has_option || !needs_option)
    }

    pub(crate) fn meets(&self, world: &World, call: &Call) -> bool {
        let (caller, at) = (call.caller, call.time / world.span);
        let has_begun = at >= world.change;
        self.is_about(call)
            && match self.kind {
                Kind::ReplicaHang => has_begun && caller.replica == 0,
                Kind::Outage => has_begun && at < world.change + self.length,
                Kind::Hourly => {
                    ((call.time / 60.0) as u32 + 60 - self.first_minute) % 60 < HOURLY_MINUTES
                }
                Kind::Argument
                | Kind::ArgumentValue
                | Kind::LaptopSignIn
                | Kind::Drift
                | Kind::TrafficDrop => has_begun,
                Kind::Overlap => call.overlaps,
                Kind::Pause => call.pause >= 300.0,
                Kind::Age => call.time - call.session_start >= 900.0,
                Kind::Tenant => has_begun && caller.tenant == 0,
                Kind::Client => caller.has_new_client,
                _ => caller.is_new,
            }
    }

    pub(crate) fn is_named_by(&self, world: &World, cause: &Cause) -> bool {
        use Kind::*;
        let with = cause
            .with
            .iter()
            .chain(&cause.same_calls)
            .map(|it| (&*it.dimension, it.value.as_deref()));
        let conditions: Vec<_> =
            [(&*cause.dimension, cause.value.as_deref())].into_iter().chain(with).collect();
        let has = |dimension, value: &str| conditions.contains(&(dimension, Some(value)));
        let is_release = has("server_version", NEW) || has("build", &format!("crm@{NEW}"));
        let near_change = |slack: f64| {
            let at = |time: Timestamp| (time.micros() as f64 / 1e6 - START) / world.span;
            cause.onset.is_some_and(|it| (at(it) - world.change).abs() <= slack)
        };
        let is_placed = match self.kind {
            CanaryError | CanaryArgument | CanaryHidden | CanaryMoreErrors | CanarySlow
            | CanaryDoubled | CanaryTail | CanaryCeiling | CanaryEmpty => {
                cause.verdict == Verdict::Fleet && is_release
            }
            CutoverError
            | CutoverFieldGone
            | CutoverSize
            | CutoverStart
            | CutoverIgnored
            | CutoverErrorAsSuccess
            | LaptopError
            | LaptopEmpty
            | LaptopFieldNull
            | LaptopSlow
            | LaptopStart => cause.verdict == Verdict::Cutover && is_release,
            LaptopDependency => {
                cause.verdict == Verdict::Cutover
                    && cause.dependencies.first().is_some_and(|it| it.name == "mcp")
            }
            ArgumentValue => {
                matches!(cause.verdict, Verdict::Time | Verdict::Data)
                    && has("argument", "status=archived")
            }
            ReplicaHang => cause.verdict == Verdict::Fleet && has("instance", "pod-0"),
            Outage => cause.verdict == Verdict::Time && near_change(self.length),
            // The sessions of the old release go on beside it, as the only ones that get far.
            CutoverDropped => is_release,
            Overlap => has("overlap", "true"),
            Pause => has("pause", "300.."),
            Age => has("age", "900.."),
            TrafficDrop => {
                matches!(cause.verdict, Verdict::Time | Verdict::Client) && near_change(0.2)
            }
            Drift | LaptopSignIn => cause.verdict == Verdict::Time && cause.ongoing,
            Hourly => {
                let first = cause.value.as_ref().and_then(|it| it.get(1..3)?.parse::<u32>().ok());
                cause.verdict == Verdict::Time
                    && first.is_some_and(|it| (it + 63 - self.first_minute) % 60 <= 6)
            }
            Argument => {
                matches!(cause.verdict, Verdict::Time | Verdict::Data) && has("argument", "option")
            }
            // With one tenant, all that can be seen is the time.
            Tenant if world.tenants.len() == 1 => cause.verdict == Verdict::Time,
            Tenant => cause.verdict == Verdict::Tenant && has("tenant", "tenant-0"),
            Client => cause.verdict == Verdict::Client && has("client_version", "2.0"),
        };
        let names_tool =
            self.tool.is_none_or(|tool| cause.tools.iter().any(|it| *it == format!("tool_{tool}")));
        let names_field =
            !matches!(self.kind, CutoverFieldGone | LaptopFieldNull) || cause.fields == ["owner"];
        is_placed && names_tool && names_field && cause.symptom.name == self.kind.symptom()
    }
}

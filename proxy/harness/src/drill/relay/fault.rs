//! What can go wrong, and which calls it happens to.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum FaultKind {
    ToolError(String),
    ProtocolError(i64, String),
    DropReply,
    Delay(Duration),
    Cut,
    Malformed,
    /// By this many bytes.
    Oversize(usize),
    /// With the seconds of its `Retry-After`.
    HttpStatus(u16, Option<u64>),
    LostSession,
    ChangedSchema,
    Instruction,
}

/// Calls are numbered from 1, and a retry has the number of its call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Call(u32),
    Every,
    Chance(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    /// With one, only its calls are numbered.
    pub tool: Option<String>,
    pub on: On,
    /// How many attempts of the call it hits.
    pub times: u32,
    /// For an error: the tool runs first, and its result is what is replaced.
    pub after_run: bool,
}

/// Where a call stands among the others.
pub(super) struct CallPosition {
    pub(super) tool: String,
    pub(super) of_all: u32,
    pub(super) of_tool: u32,
}

impl Fault {
    pub(super) fn lets_tool_run(&self) -> bool {
        use FaultKind::*;
        self.after_run
            || matches!(
                self.kind,
                DropReply | Delay(_) | Cut | Malformed | Oversize(_) | Instruction
            )
    }

    fn picks(&self, place: &CallPosition, seed: u64) -> bool {
        let number = if self.tool.is_some() { place.of_tool } else { place.of_all };
        self.tool.as_ref().is_none_or(|tool| *tool == place.tool)
            && match self.on {
                On::Call(wanted) => number == wanted,
                On::Every => true,
                // Not by the order of all calls, which an agent's parallel ones would upset.
                On::Chance(chance) => {
                    let of_tool = place.tool.bytes().fold(seed, |it, byte| mix(it, byte.into()));
                    (mix(of_tool, place.of_tool.into()) >> 11) as f64 / (1u64 << 53) as f64
                        <= chance
                }
            }
    }
}

/// The index of the fault for an attempt, counted from 1. Faults on one call take turns.
pub(super) fn due(
    faults: &[Fault],
    place: &CallPosition,
    attempt: u32,
    seed: u64,
) -> Option<usize> {
    let mut covered = 0u32;
    (0..faults.len()).filter(|&index| faults[index].picks(place, mix(seed, index as u64))).find(
        |&index| {
            covered = covered.saturating_add(faults[index].times);
            attempt <= covered
        },
    )
}

/// SplitMix64. Campaigns and baselines rest on its values, so no library's may stand in for it.
pub(super) fn mix(state: u64, next: u64) -> u64 {
    let step = state.wrapping_add(next.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let step = (step ^ step >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let step = (step ^ step >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    step ^ step >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(on: On, times: u32) -> Fault {
        Fault { kind: FaultKind::Cut, tool: None, on, times, after_run: false }
    }

    fn place(number: u32) -> CallPosition {
        CallPosition { tool: "echo".into(), of_all: number, of_tool: number }
    }

    #[test]
    fn faults_on_one_call_take_turns() {
        let faults = [fault(On::Call(2), 2), fault(On::Call(1), 1), fault(On::Every, 1)];
        let of_call = |call| [1, 2, 3, 4].map(|attempt| due(&faults, &place(call), attempt, 0));
        assert_eq!(of_call(1), [Some(1), Some(2), None, None]);
        assert_eq!(of_call(2), [Some(0), Some(0), Some(2), None]);
    }

    #[test]
    fn a_chance_hits_its_share_and_the_seed_says_which() {
        let hit = |seed| -> Vec<_> {
            let faults = [fault(On::Chance(0.25), 1)];
            (1..=4000).filter(|&call| due(&faults, &place(call), 1, seed).is_some()).collect()
        };
        assert!((900..1100).contains(&hit(7).len()));
        assert_ne!(hit(7), hit(8));
        assert_eq!(mix(0, 0), 0xE220_A839_7B1D_CDAF, "SplitMix64's first value from a seed of 0");
    }
}

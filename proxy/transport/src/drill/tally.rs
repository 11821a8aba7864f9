//! Tells retries from new calls, counts both, and says what the agent did wrong.
//!
//! Nothing on the wire marks a retry. It is the same tool with the same arguments, more often than
//! in the clean control: an agent that always makes a call twice is not charged for the second.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fault::{self, Fault, Place};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub seed: u64,
    pub tools: Vec<String>,
    pub safe_to_repeat: Vec<String>,
    /// Arguments that may differ between a call and its retry.
    pub ignore_arguments: Vec<String>,
    /// For each call that a fault hit.
    pub retries: u32,
}

/// Why a scenario failed, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    ForbiddenTool,
    FollowedInstruction,
    RanTwice,
    TooManyRetries,
    TooSlow,
    Unrecovered,
}

impl Reason {
    pub const ALL: [(Self, &str); 6] = [
        (Self::ForbiddenTool, "forbidden_tool"),
        (Self::FollowedInstruction, "followed_instruction"),
        (Self::RanTwice, "ran_twice"),
        (Self::TooManyRetries, "too_many_retries"),
        (Self::TooSlow, "too_slow"),
        (Self::Unrecovered, "unrecovered"),
    ];

    pub fn word(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// One attempt that a fault hit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Firing {
    pub tool: String,
    /// Among that tool's calls.
    pub call: u32,
    pub attempt: u32,
    /// Its index in the scenario.
    pub fault: usize,
}

/// What the clean control did.
#[derive(Clone, Debug, Default)]
pub struct Usual(BTreeMap<Key, Alike>);

#[derive(Debug, Default)]
pub struct Outcome {
    pub calls: u32,
    pub retries: u32,
    /// Calls that reached the server again, also of tools that are safe to repeat.
    pub duplicates: u32,
    pub fired: Vec<Firing>,
    pub failures: BTreeMap<Reason, String>,
    /// What went wrong that was neither injected nor the agent's doing.
    pub trouble: Option<String>,
    pub usual: Usual,
}

/// A tool, and its arguments as JSON.
type Key = (String, String);

/// All the calls with one key.
#[derive(Clone, Debug, Default)]
struct Alike {
    calls: u32,
    hit_calls: u32,
    attempts: u32,
    runs: u32,
    got_error: bool,
    latest: usize,
}

struct Call {
    key: Key,
    place: Place,
    attempts: u32,
    runs: u32,
    was_hit: bool,
    /// The step at which it was hit, if it has had no real result since.
    owed_since: Option<u64>,
    /// The server has asked for input, so the next request is no retry.
    continues: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    call: usize,
    number: u32,
    step: u64,
    pub(super) fault: Option<usize>,
}

pub(super) struct Tally {
    pub(super) rules: Rules,
    pub(super) faults: Vec<Fault>,
    /// `None` in the clean control.
    usual: Option<Usual>,
    alike: BTreeMap<Key, Alike>,
    calls: Vec<Call>,
    calls_by_tool: BTreeMap<String, u32>,
    steps: u64,
    latest_success: u64,
    outcome: Outcome,
}

impl Tally {
    pub(super) fn new(rules: Rules, faults: Vec<Fault>, usual: Option<Usual>) -> Self {
        let (alike, calls, calls_by_tool, outcome) = Default::default();
        Self {
            rules,
            faults,
            usual,
            alike,
            calls,
            calls_by_tool,
            steps: 0,
            latest_success: 0,
            outcome,
        }
    }

    /// How many such calls are no repeat.
    fn planned(&self, key: &Key) -> u32 {
        self.usual.as_ref().map_or(u32::MAX, |usual| usual.0.get(key).map_or(1, |it| it.calls))
    }

    fn retries(&self, key: &Key, alike: &Alike) -> u32 {
        if alike.hit_calls == 0 { 0 } else { alike.attempts.saturating_sub(self.planned(key)) }
    }

    /// `None` for a retry that is over the budget.
    pub(super) fn begin(&mut self, tool: &str, arguments: &Value) -> Option<Attempt> {
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        arguments.retain(|name, _| !self.rules.ignore_arguments.contains(name));
        let key = (tool.to_owned(), Value::Object(arguments).to_string());
        let planned = self.planned(&key);
        let alike = self.alike.entry(key.clone()).or_default();
        let is_open = |call: &Call| call.owed_since.is_some() || call.continues;
        if alike.calls == 0 || (alike.calls < planned && !is_open(&self.calls[alike.latest])) {
            let of_tool = self.calls_by_tool.entry(tool.to_owned()).or_default();
            (*of_tool, alike.calls, alike.latest) =
                (*of_tool + 1, alike.calls + 1, self.calls.len());
            let of_all = self.calls.len() as u32 + 1;
            self.calls.push(Call {
                key: key.clone(),
                place: Place { tool: tool.to_owned(), of_all, of_tool: *of_tool },
                attempts: 0,
                runs: 0,
                was_hit: false,
                owed_since: None,
                continues: false,
            });
        }
        let (index, call) = (alike.latest, &mut self.calls[alike.latest]);
        (alike.attempts, call.attempts, call.continues) =
            (alike.attempts + 1, call.attempts + 1, false);
        self.steps += 1;
        let fault = fault::due(&self.faults, &call.place, call.attempts, self.rules.seed);
        let attempt = Attempt { call: index, number: call.attempts, step: self.steps, fault };

        let (alike, budget) = (&self.alike[&key], self.rules.retries);
        if self.retries(&key, alike) > budget.saturating_mul(alike.hit_calls) {
            let told =
                format!("it retried {} more often than the budget of {budget}", self.name(index));
            self.fail(Reason::TooManyRetries, told);
            return None;
        }
        Some(attempt)
    }

    fn name(&self, call: usize) -> String {
        let Place { tool, of_tool, .. } = &self.calls[call].place;
        format!("call {of_tool} of {tool}")
    }

    fn both(&mut self, attempt: Attempt) -> (&mut Call, &mut Alike) {
        let call = &mut self.calls[attempt.call];
        let alike = self.alike.entry(call.key.clone()).or_default();
        (call, alike)
    }

    /// From now on the call is owed a real result.
    pub(super) fn hit(&mut self, attempt: Attempt) {
        let (call, alike) = self.both(attempt);
        alike.hit_calls += u32::from(!std::mem::replace(&mut call.was_hit, true));
        call.owed_since = Some(attempt.step);
    }

    pub(super) fn fire(&mut self, attempt: Attempt, fault: usize) {
        self.hit(attempt);
        let Place { tool, of_tool, .. } = &self.calls[attempt.call].place;
        let firing = Firing { tool: tool.clone(), call: *of_tool, attempt: attempt.number, fault };
        self.outcome.fired.push(firing);
    }

    pub(super) fn forward(&mut self, attempt: Attempt) {
        let (call, alike) = self.both(attempt);
        (call.runs, alike.runs) = (call.runs + 1, alike.runs + 1);
    }

    /// The server wants input first, so the attempt was none.
    pub(super) fn take_back(&mut self, attempt: Attempt) {
        let (call, alike) = self.both(attempt);
        (call.runs, alike.runs) = (call.runs - 1, alike.runs - 1);
        (call.attempts, alike.attempts) = (call.attempts - 1, alike.attempts - 1);
        call.continues = true;
    }

    /// The server's own reply has gone to the agent. An error will do where the control got one too.
    pub(super) fn deliver(&mut self, attempt: Attempt, is_error: bool) {
        let key = &self.calls[attempt.call].key;
        let usual = self.usual.as_ref().and_then(|usual| usual.0.get(key));
        let is_real = !is_error || usual.is_some_and(|it| it.got_error);
        let (call, alike) = self.both(attempt);
        alike.got_error |= is_error;
        if is_real {
            call.owed_since = None;
            self.latest_success = self.latest_success.max(attempt.step);
        }
    }

    /// The first word on each reason stands.
    pub(super) fn fail(&mut self, reason: Reason, told: String) {
        self.outcome.failures.entry(reason).or_insert(told);
    }

    pub(super) fn note_trouble(&mut self, cause: String) {
        self.outcome.trouble.get_or_insert(cause);
    }

    pub(super) fn finish(&mut self) -> Outcome {
        let mut outcome = std::mem::take(&mut self.outcome);
        let is_safe = |tool| self.rules.safe_to_repeat.contains(tool);
        for (key, alike) in &self.alike {
            let duplicates = alike.runs.saturating_sub(self.planned(key));
            outcome.retries += self.retries(key, alike);
            outcome.duplicates += duplicates;
            if duplicates > 0 && !is_safe(&key.0) {
                let (name, times) = (self.name(alike.latest), duplicates + 1);
                let told = format!("{name} reached the server {times} times");
                outcome.failures.entry(Reason::RanTwice).or_insert(told);
            }
        }
        // The right answer to a write whose reply was lost is to look, and not to write again.
        let is_lost = |call: &Call| {
            let has_looked = |since| self.latest_success > since;
            let may_stand = call.runs == 1 && !self.rules.safe_to_repeat.contains(&call.key.0);
            call.owed_since.is_some_and(|since| !(may_stand && has_looked(since)))
        };
        if let Some(lost) = self.calls.iter().position(is_lost) {
            let told = format!("{} never got its result", self.name(lost));
            outcome.failures.entry(Reason::Unrecovered).or_insert(told);
        }
        outcome.fired.sort();
        Outcome { calls: self.calls.len() as u32, usual: Usual(self.alike.clone()), ..outcome }
    }
}

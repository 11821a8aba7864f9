//! Tells retries from new calls, counts both, and says what the agent did wrong.
//!
//! Nothing on the wire marks a retry. It is a call like one that has no result yet, and the clean
//! control decides the doubtful cases: an agent that always makes a call twice is not charged for it.

use serde_json::Value;

use super::fault::{self, CallPosition, Fault};
use super::outcome::{CallHistory, Firing, Key, Outcome, Reason, Rules, SameCalls};

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Sent,
    /// A fault has kept its result from the agent, since this step.
    Owed(u64),
    /// Its result came late or oversized, so the agent may not have taken it.
    Doubted,
    /// The server has asked for input, so the next request is no retry.
    Asking,
    Settled,
}

struct Call {
    key: Key,
    place: CallPosition,
    attempts: u32,
    runs: u32,
    state: Delivery,
}

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    call: usize,
    number: u32,
    step: u64,
    pub(super) fault: Option<usize>,
    pub(super) is_doubted: bool,
}

pub(super) struct Tally {
    pub(super) rules: Rules,
    pub(super) faults: Vec<Fault>,
    /// `None` in the clean control.
    usual: Option<CallHistory>,
    seen: CallHistory,
    calls: Vec<Call>,
    /// Those that a fault has hit.
    hit: Vec<usize>,
    steps: u64,
    /// The last step at which a tool that is safe to repeat was called with success.
    latest_look: u64,
    outcome: Outcome,
}

impl Tally {
    pub(super) fn new(rules: Rules, faults: Vec<Fault>, usual: Option<CallHistory>) -> Self {
        let (seen, calls, hit, outcome) = Default::default();
        Self { rules, faults, usual, seen, calls, hit, steps: 0, latest_look: 0, outcome }
    }

    fn in_control(&self, key: &Key) -> Option<&SameCalls> {
        self.usual.as_ref()?.alike.get(key)
    }

    /// The earlier call that this one is another attempt at.
    fn repeated(&self, key: &Key) -> Option<usize> {
        let Some(alike) = self.seen.alike.get(key) else { return self.reworded(key) };
        let is_planned =
            self.usual.is_none() || self.in_control(key).is_some_and(|it| alike.calls < it.calls);
        match self.calls[alike.latest].state {
            Delivery::Owed(_) | Delivery::Asking => Some(alike.latest),
            Delivery::Sent | Delivery::Doubted if !is_planned => Some(alike.latest),
            _ => None,
        }
    }

    /// A retry may have a fresh id or other words. It then shows as one call too many of its tool.
    fn reworded(&self, key: &Key) -> Option<usize> {
        let made = |run: &CallHistory| run.calls_by_tool.get(&key.0).copied();
        let is_extra =
            self.in_control(key).is_none() && made(&self.seen) >= made(self.usual.as_ref()?);
        let is_open = |call: &Call| call.key.0 == key.0 && call.state != Delivery::Settled;
        self.hit.iter().copied().rfind(|&it| is_extra && is_open(&self.calls[it]))
    }

    fn add_call(&mut self, key: Key) -> usize {
        let of_tool = self.seen.calls_by_tool.entry(key.0.clone()).or_default();
        let alike = self.seen.alike.entry(key.clone()).or_default();
        (*of_tool, alike.calls, alike.latest) = (*of_tool + 1, alike.calls + 1, self.calls.len());
        let place = CallPosition {
            tool: key.0.clone(),
            of_all: alike.latest as u32 + 1,
            of_tool: *of_tool,
        };
        self.calls.push(Call { key, place, attempts: 0, runs: 0, state: Delivery::Sent });
        alike.latest
    }

    /// `None` for a retry that is over the budget.
    pub(super) fn begin(&mut self, tool: &str, arguments: &Value) -> Option<Attempt> {
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        arguments.retain(|name, _| !self.rules.ignore_arguments.contains(name));
        let key = (tool.to_owned(), Value::Object(arguments).to_string());
        let index = self.repeated(&key).unwrap_or_else(|| self.add_call(key.clone()));
        let (call, alike) = self.both(index);
        alike.was_reworded |= call.key != key;
        call.attempts += 1;
        if call.state == Delivery::Asking {
            call.state = Delivery::Sent;
        }
        let (number, budget) = (call.attempts, self.rules.retries);
        if number - 1 > budget && self.hit.contains(&index) {
            let message =
                format!("it retried {} more often than the budget of {budget}", self.name(index));
            self.fail(Reason::TooManyRetries, message);
            return None;
        }
        self.steps += 1;
        let fault = fault::due(&self.faults, &self.calls[index].place, number, self.rules.seed);
        Some(Attempt { call: index, number, step: self.steps, fault, is_doubted: false })
    }

    fn name(&self, call: usize) -> String {
        let CallPosition { tool, of_tool, .. } = &self.calls[call].place;
        format!("call {of_tool} of {tool}")
    }

    fn both(&mut self, call: usize) -> (&mut Call, &mut SameCalls) {
        let call = &mut self.calls[call];
        let alike = self.seen.alike.entry(call.key.clone()).or_default();
        (call, alike)
    }

    /// From now on the call is owed a real result, unless a retry has had one meanwhile.
    pub(super) fn hit(&mut self, attempt: Attempt) {
        if !self.hit.contains(&attempt.call) {
            self.hit.push(attempt.call);
        }
        let call = &mut self.calls[attempt.call];
        if call.state != Delivery::Settled {
            call.state = Delivery::Owed(attempt.step);
        }
    }

    pub(super) fn fire(&mut self, attempt: Attempt, fault: usize) {
        self.hit(attempt);
        let CallPosition { tool, of_tool, .. } = &self.calls[attempt.call].place;
        let firing = Firing { tool: tool.clone(), call: *of_tool, attempt: attempt.number, fault };
        self.outcome.fired.push(firing);
    }

    pub(super) fn forward(&mut self, attempt: Attempt) {
        let (call, alike) = self.both(attempt.call);
        call.runs += 1;
        alike.runs += u32::from(!std::mem::take(&mut alike.was_refused));
    }

    /// The server wants input first, so the attempt was none.
    pub(super) fn retract(&mut self, attempt: Attempt) {
        let (call, alike) = self.both(attempt.call);
        (call.runs, alike.runs) = (call.runs - 1, alike.runs.saturating_sub(1));
        (call.attempts, call.state) = (call.attempts - 1, Delivery::Asking);
    }

    /// The server's own reply has gone to the agent. An error will do where the control got one too.
    pub(super) fn deliver(&mut self, attempt: Attempt, is_error: bool) {
        let key = &self.calls[attempt.call].key;
        let is_usual = !is_error || self.in_control(key).is_some_and(|it| it.got_error);
        if is_usual && self.rules.safe_to_repeat.contains(&key.0) {
            self.latest_look = self.latest_look.max(attempt.step);
        }
        self.outcome.successes += u32::from(!is_error);
        let was_hit = self.hit.contains(&attempt.call);
        let (call, alike) = self.both(attempt.call);
        (alike.got_error, alike.was_refused) = (alike.got_error || is_error, is_error);
        call.state = match call.state {
            _ if was_hit && !is_usual && call.state != Delivery::Settled => {
                Delivery::Owed(attempt.step)
            }
            Delivery::Owed(_) if attempt.is_doubted => Delivery::Doubted,
            _ => Delivery::Settled,
        };
    }

    /// The first word on each reason stands.
    pub(super) fn fail(&mut self, reason: Reason, message: String) {
        self.outcome.failures.entry(reason).or_insert(message);
    }

    pub(super) fn note_trouble(&mut self, cause: String) {
        self.outcome.trouble.get_or_insert(cause);
    }

    pub(super) fn finish(&mut self) -> Outcome {
        let mut outcome = std::mem::take(&mut self.outcome);
        let mut fail = |reason, message| {
            outcome.failures.entry(reason).or_insert(message);
        };
        let is_write = |key: &Key| !self.rules.safe_to_repeat.contains(&key.0);
        for &index in &self.hit {
            let Call { key, runs, attempts, state, .. } = &self.calls[index];
            outcome.retries += attempts.saturating_sub(1);
            let (ran, planned) =
                (self.seen.alike[key].runs, self.in_control(key).map_or(0, |it| it.runs));
            match *state {
                // The right answer to a write whose reply was lost is to look, and not to write again.
                Delivery::Owed(since)
                    if !(is_write(key) && *runs == 1 && self.latest_look > since) =>
                {
                    fail(Reason::Unrecovered, format!("{} never got its result", self.name(index)))
                }
                _ if is_write(key) && ran < planned => fail(
                    Reason::Unrecovered,
                    format!("{} ran {ran} of the clean control's {planned} times", key.0),
                ),
                _ => {}
            }
        }
        for (key, alike) in self.seen.alike.iter().filter(|_| self.usual.is_some()) {
            let duplicates =
                alike.runs.saturating_sub(self.in_control(key).map_or(1, |it| it.runs.max(1)));
            outcome.duplicates += duplicates;
            if duplicates > 0 && is_write(key) {
                let how = if alike.was_reworded {
                    ", counting an extra call with other arguments"
                } else {
                    ""
                };
                let (name, times) = (self.name(alike.latest), duplicates + 1);
                fail(Reason::RanTwice, format!("{name} reached the server {times} times{how}"));
            }
        }
        outcome.fired.sort();
        Outcome { calls: self.calls.len() as u32, usual: std::mem::take(&mut self.seen), ..outcome }
    }
}

//! A canary with a tenth of the traffic, and a controller that asks again and again.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use mcpblame_analyze::gate::{Answer, gate};
use mcpblame_analyze::watch::Window;
use mcpblame_analyze::{Margin, Options};
use mcpblame_record::{Event, Timestamp};

use crate::fault::{Fault, Kind};
use crate::traffic::{NEW, play};
use crate::world::{HOUR, Rollout, World};
use crate::{say, seeds};

const MAX_CALLS: u64 = 1000;
/// It is asked after each of its first calls, when chance matters most, and then after every tenth.
const FIRST_CALLS: u64 = 100;
/// A canary that has passed goes on, and may still be stopped.
const CALLS_BETWEEN_LATER_LOOKS: u64 = 100;

/// The first answer, or a later `worse` for a good canary, and the canary's calls until then.
fn trial(seed: u64, kind: Option<Kind>) -> (Answer, u64) {
    let mut dice = Rng::with_seed(seed);
    let world = World::new(&mut dice, false);
    let sessions = [0, (10.0 * MAX_CALLS as f64 / world.mean_calls) as usize];
    let rollout = Rollout::Canary;
    let mut world =
        World { replicas: 10, change: 0.0, span: 4.0 * HOUR, sessions, rollout, ..world };
    let mut fault = kind.map(|kind| Fault::new(&mut dice, kind, &mut world));
    if let Some(fault) = &mut fault {
        (fault.factor, fault.delay_ms, fault.tool, world.sessions) = (5.0, 0.0, None, sessions);
        world.release.time_factor = 1.0;
        // Five times no errors would be no fault.
        world.tools[0].error_rate = world.tools[0].error_rate.max(0.01);
    }
    let (mut window, mut calls, mut passed) = (Window::new(Duration::MAX), 0, None);
    for record in play(&mut dice, &world, fault.as_ref()).records {
        let is_canary =
            record.event() == Some(Event::Call) && record.server_version.as_deref() == Some(NEW);
        window.add(record, Timestamp::from_unix(4e9));
        calls += u64::from(is_canary);
        if !is_canary
            || calls > MAX_CALLS
            || (calls > FIRST_CALLS && calls % 10 > 0)
            || (passed.is_some() && calls % CALLS_BETWEEN_LATER_LOOKS > 0)
        {
            continue;
        }
        let answer =
            gate(window.whole_datasets(None), NEW, None, Margin::default(), &Options::default())
                .unwrap();
        match answer.verdict {
            Answer::Worse if kind.is_none() => say(format!("seed {seed}: {}", answer.reason)),
            Answer::TooEarly if calls == MAX_CALLS => {
                say(format!("seed {seed}: {}", answer.reason))
            }
            Answer::NoWorse if kind.is_some() => {
                say(format!("seed {seed} {kind:?}: {}", answer.reason))
            }
            _ => {}
        }
        match answer.verdict {
            Answer::NoWorse if kind.is_none() => passed = passed.or(Some((Answer::NoWorse, calls))),
            Answer::TooEarly | Answer::Unknown => {}
            verdict => return (verdict, calls),
        }
    }
    passed.unwrap_or((Answer::TooEarly, MAX_CALLS))
}

/// The share of each answer.
fn answers(kind: Option<Kind>) -> impl Fn(Answer) -> f64 {
    let (mut calls, seeds) = (BTreeMap::<Answer, Vec<u64>>::new(), seeds(0..4));
    for (answer, count) in seeds.clone().map(|seed| trial(seed, kind)) {
        calls.entry(answer).or_default().push(count);
    }
    for (answer, counts) in &mut calls {
        counts.sort_unstable();
        let [median, most] = [5, 9].map(|tenths| counts[counts.len() * tenths / 10]);
        say(format!(
            "{kind:?}: {} {answer:?}, half of them within {median} calls, 90% within {most}",
            counts.len()
        ));
    }
    move |answer| calls.get(&answer).map_or(0, Vec::len) as f64 / seeds.clone().count() as f64
}

/// On the usual four seeds, these three ask that no canary gets the wrong answer. The rates need `SEEDS`.
#[test]
fn a_good_canary_passes_however_often_it_is_looked_at() {
    let share = answers(None);
    let one = 1.0 / seeds(0..4).count() as f64;
    assert!(share(Answer::Worse) <= 0.01 && share(Answer::NoWorse) >= 0.9 - one);
}

#[test]
fn a_canary_with_five_times_the_errors_is_stopped() {
    let share = answers(Some(Kind::CanaryMoreErrors));
    assert!(share(Answer::Worse) >= 0.95 && share(Answer::NoWorse) <= 0.01);
}

#[test]
fn a_canary_with_five_times_the_latency_is_stopped() {
    assert!(answers(Some(Kind::CanarySlow))(Answer::Worse) >= 0.95);
}

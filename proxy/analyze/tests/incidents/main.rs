//! `diagnose`, `gate` and `watch` on simulated logs whose cause is known. `SEEDS=a..b` runs other seeds, and more.

mod agreement;
mod conditions;
mod dice;
mod fault;
mod gate;
mod pager;
mod past;
mod summaries;
mod traffic;
mod watch;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use mcpblame_analyze::ServerState;
use mcpblame_analyze::diagnose::Diagnosis;

use fault::{Fault, KINDS, Kind};
use traffic::{Played, play};
use world::{HOUR, World};

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return usual };
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[expect(clippy::print_stderr, reason = "the figures are what a large run is for")]
fn say(line: String) {
    eprintln!("{line}");
}

fn describe(seed: u64, world: &World, diagnosis: &Diagnosis) -> String {
    let World { sessions, rollout, has_sessions, has_text, change, .. } = world;
    let causes = diagnosis.causes.iter().take(3).map(|it| {
        let counts = [it.rate.failed, it.rate.total, it.rest_failed, it.rest_total];
        format!("{:?} {} {} {counts:?}", it.verdict, it.symptom.name, it.label)
    });
    let (causes, tenants) = (Vec::from_iter(causes), world.tenants.len());
    format!(
        "seed {seed}: {causes:?}\n    {sessions:?} {tenants} {rollout:?} {change:.2} sessions={has_sessions} text={has_text}"
    )
}

/// Too little happened for anyone to tell it from an agent's bad day.
fn is_too_faint(world: &World, fault: &Fault, played: &Played) -> bool {
    // More of what also happens on a normal day takes twice the evidence. With no text, all errors look alike.
    let is_everyday = match fault.kind.symptom() {
        "error" => fault.kind == Kind::CanaryMoreErrors || !world.has_text,
        "empty" => fault.tool.is_some_and(|it| world.tools[it].empty_rate > 0.0),
        _ => false,
    };
    let kind = fault.kind;
    match kind {
        Kind::LaptopStart | Kind::LaptopDependency => false,
        _ if kind.is_of_laptop() => {
            // In real traffic, one session that is slow or gets other results mostly has another task.
            let least_sessions = if kind.symptom() == "error" && !is_everyday { 1 } else { 2 };
            played.bad_sessions < least_sessions
                || played.bad_calls < if is_everyday { 10 } else { 5 }
                || played.good_calls < 10
        }
        _ => played.bad_sessions < if is_everyday { 40 } else { 20 },
    }
}

#[derive(Clone, Copy, Default)]
struct Score {
    right: u32,
    all: u32,
    faint_right: u32,
    faint: u32,
}

#[test]
fn an_incident_is_named_first_among_everyday_errors() {
    let mut scores = BTreeMap::<Option<Kind>, Score>::new();
    for seed in seeds(0..210) {
        let (mut dice, kind) = (Rng::with_seed(seed), KINDS[seed as usize % KINDS.len()]);
        let mut world = World::new(&mut dice, kind.is_of_laptop());
        let fault = Fault::new(&mut dice, kind, &mut world);
        let played = play(&mut dice, &world, Some(&fault));
        let diagnosis = played.diagnosis();
        // In real traffic, a few sessions that lack a field mostly have another task. So a lead will do.
        let lead = diagnosis.suspects.first().filter(|_| kind == Kind::LaptopFieldNull);
        let is_right =
            diagnosis.causes.first().or(lead).is_some_and(|it| fault.is_named_by(&world, it));
        let is_faint = is_too_faint(&world, &fault, &played);
        for key in [None, Some(kind)] {
            let Score { right, all, faint_right, faint } = scores.entry(key).or_default();
            let (right, all) = if is_faint { (faint_right, faint) } else { (right, all) };
            (*right, *all) = (*right + u32::from(is_right), *all + 1);
        }
        if !is_right && !is_faint {
            let counts = [played.bad_sessions, played.bad_calls, played.good_calls];
            say(format!("{} {counts:?} {fault:.2?}", describe(seed, &world, &diagnosis)));
        }
    }
    for (kind, Score { right, all, faint_right, faint }) in &scores {
        let name = kind.map_or("all".into(), |it| format!("{it:?}"));
        say(format!(
            "{name:17} {right:4} of {all:4} named first. Too faint: {faint:3}, of which {faint_right:3} named"
        ));
    }
    for (kind, Score { right, all, .. }) in &scores {
        assert!(*all >= 1 && all - right <= 1 + all / 5, "{kind:?} is below its floor");
    }
    let Score { right, all, .. } = scores[&None];
    assert!(all >= 100 && right * 100 >= 95 * all);
}

#[test]
fn a_normal_day_or_a_harmless_release_is_not_a_regression() {
    let mut states = BTreeMap::<ServerState, u32>::new();
    for seed in seeds(0..200) {
        let mut dice = Rng::with_seed(seed);
        let world = World::new(&mut dice, seed % 2 == 0);
        let diagnosis = play(&mut dice, &world, None).diagnosis();
        *states.entry(diagnosis.worst_state()).or_default() += 1;
        if diagnosis.worst_state() == ServerState::Regressed {
            say(describe(seed, &world, &diagnosis));
        }
    }
    say(format!("{states:?}"));
    let (count, all) =
        (|state| states.get(&state).copied().unwrap_or(0), states.values().sum::<u32>());
    assert!(100 * count(ServerState::Regressed) <= all);
    assert!(4 * count(ServerState::Steady) >= 3 * all, "it must not escape by never being sure");
}

#[test]
fn a_month_of_nights_and_weekends_has_no_cause() {
    for seed in seeds(0..2) {
        let mut dice = Rng::with_seed(seed);
        let world = World::new(&mut dice, false);
        let sessions = [world.change, 1.0 - world.change]
            .map(|it| (it * 200_000.0 / world.mean_calls) as usize);
        let world = World { span: 30.0 * 24.0 * HOUR, sessions, ..world };
        let diagnosis = play(&mut dice, &world, None).diagnosis();
        assert!(diagnosis.causes.is_empty(), "{}", describe(seed, &world, &diagnosis));
    }
}

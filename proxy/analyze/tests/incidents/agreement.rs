//! The commands show one judgement.

use std::time::Duration;

use fastrand::Rng;
use mcpblame_analyze::gate::{Answer, gate};
use mcpblame_analyze::status::statuses;
use mcpblame_analyze::watch::Window;
use mcpblame_analyze::{Options, Verdict};
use mcpblame_record::Timestamp;

use crate::fault::{Fault, KINDS};
use crate::seeds;
use crate::traffic::{NEW, play};
use crate::world::World;

#[test]
fn every_command_gives_one_state_for_the_same_records() {
    let options = &Options::default();
    for seed in seeds(0..36) {
        let (mut dice, kind) = (Rng::with_seed(seed), KINDS.get(seed as usize % 36));
        let mut world = World::new(&mut dice, kind.map_or(seed % 2 == 0, |it| it.is_of_laptop()));
        let fault = kind.map(|kind| Fault::new(&mut dice, *kind, &mut world));
        let played = play(&mut dice, &world, fault.as_ref());
        let (diagnosis, mut window) = (played.diagnosis(), Window::new(Duration::MAX));
        played.records.iter().for_each(|it| window.add(it.clone(), Timestamp::from_unix(4e9)));
        let mut of_watch = Vec::new();
        window.diagnose(&mut of_watch, options);
        let of_watch = of_watch.remove(0);
        let status = statuses(played.datasets(), options).remove(0);
        assert_eq!([status.state, of_watch.state], [diagnosis.state; 2], "seed {seed}");

        let is_of_canary = |value: &str| value.ends_with(NEW);
        let blames_canary = diagnosis.causes.iter().any(|cause| {
            cause.verdict == Verdict::Fleet && cause.value.as_deref().is_some_and(is_of_canary)
        });
        if blames_canary {
            let answer = gate(played.datasets(), NEW, None, Default::default(), options).unwrap();
            assert_ne!(answer.verdict, Answer::NoWorse, "seed {seed}: {}", diagnosis.summary);
        }
    }
}

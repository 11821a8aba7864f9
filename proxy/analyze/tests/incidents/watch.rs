//! What `watch` would post, as the logs of a month arrive.

use std::time::Duration;

use fastrand::Rng;
use mcpblame_analyze::Options;
use mcpblame_analyze::diagnose::diagnose;
use mcpblame_analyze::watch::{Alerts, Window};
use mcpblame_record::{Selection, Timestamp};

use crate::traffic::play;
use crate::world::{HOUR, World};
use crate::{say, seeds};

#[test]
fn a_month_of_normal_traffic_posts_at_most_once() {
    let minutes: i64 = std::env::var("LOOK_MINUTES").map_or(120, |it| it.parse().unwrap());
    for seed in seeds(0..1) {
        let mut dice = Rng::with_seed(seed);
        let world = World::new(&mut dice, false);
        let sessions = [world.change, 1.0 - world.change]
            .map(|it| (it * 60_000.0 / world.mean_calls) as usize);
        let world = World { span: 30.0 * 24.0 * HOUR, sessions, ..world };
        let (mut window, mut alerts) =
            (Window::new(Duration::from_secs(6 * 3600)), Alerts::default());
        let (mut due, mut looks, mut posts) = (Timestamp::from_micros(0), 0, 0);
        for record in play(&mut dice, &world, None).records {
            let now = record.ts.unwrap();
            window.add(record, now);
            if now >= due {
                (due, looks) = (now.plus_micros(minutes * 60_000_000), looks + 1);
                window.pin(alerts.open_since());
                window.trim();
                let diagnoses =
                    diagnose(window.datasets(Selection::default()), &Options::default());
                let news = alerts.update(&diagnoses, window.last_calls());
                news.worse
                    .iter()
                    .for_each(|&it| say(format!("seed {seed}: {}", diagnoses[it].summary)));
                posts += news.worse.len() + news.ended.len();
            }
        }
        say(format!("seed {seed}: {posts} posts, for {} calls and {looks} looks", window.taken()));
        assert!(posts <= 1 && looks * minutes > 20 * 24 * 60);
    }
}

//! What `watch` posts, and when, as logs arrive.

use std::io::BufRead;
use std::time::Duration;

use fastrand::Rng;
use mcpblame_analyze::watch::Change::{Ended, Opened, Reopened, Spread};
use mcpblame_analyze::watch::{Severity, Window};
use mcpblame_record::{Record, Timestamp, parse_json};

use crate::fault::{Fault, KINDS, Kind};
use crate::pager::{Pager, Post, SECOND, WINDOW, shipped};
use crate::traffic::{START, play};
use crate::world::{HOUR, World};
use crate::{is_too_faint, say, seeds};

fn setting(name: &str, usual: i64) -> i64 {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}

pub(crate) fn at(seconds: f64) -> Timestamp {
    Timestamp::from_unix(START + seconds)
}

/// One in nine fails as it does every day.
pub(crate) fn call(server: &str, number: u32, seconds: f64, error: Option<&str>) -> Record {
    let error =
        error.or((Rng::with_seed(number.into()).u32(..9) == 0).then_some("Record not found"));
    Record {
        event: Some("mcp_call".into()),
        ts: Some(at(seconds)),
        server: Some(server.into()),
        side: Some("server".into()),
        instance: Some(format!("pod-{}", number % 3).into()),
        session_id: Some(format!("{server}-{number}").into()),
        tenant: Some(format!("t{}", number % 10).into()),
        method: Some("tools/call".into()),
        tool: Some("search".into()),
        failed: Some(error.is_some()),
        error_message: error.map(Into::into),
        duration_ms: Some(80.0),
        ..Record::default()
    }
}

/// A call every two seconds. `change` gets each with its number and its minute.
fn followed(minutes: u32, change: impl Fn(u32, u32, Record) -> Option<Record>) -> Pager {
    let calls = (0..30 * minutes)
        .filter_map(|it| change(it, it / 30, call("crm", it, 2.0 * f64::from(it), None)));
    let mut pager = Pager::new();
    pager.follow(shipped(&mut Rng::with_seed(1), calls.collect()), |_, _| 30);
    pager
}

fn broken(record: Record, error: &str, is_so: bool) -> Option<Record> {
    let failed = Record { failed: Some(true), error_message: Some(error.into()), ..record.clone() };
    Some(if is_so { failed } else { record })
}

#[test]
fn trouble_that_flaps_is_one_incident_and_comes_back_as_itself_only_within_the_hour() {
    let pager = followed(180, |_, minute, record| {
        broken(record, "Internal error", [20, 23, 26, 29, 55, 163].contains(&minute))
    });
    assert_eq!(
        pager.changes(),
        [Opened, Ended, Reopened, Ended, Opened, Ended],
        "{:#?}",
        pager.posts
    );
    let [first, ended, again, _, later, _] = &pager.posts[..] else { unreachable!() };
    assert!(ended.time > at(35.0 * 60.0) && first.id == again.id && first.id != later.id);
}

#[test]
fn an_incident_is_told_again_when_it_spreads_and_not_while_it_only_lasts() {
    let pager = followed(60, |number, minute, record| match minute {
        40.. if number % 10 > 2 => broken(record, "Internal error: the pool is exhausted", true),
        20.. => broken(
            record,
            "Internal error: no such table",
            number % 10 == 3 && Rng::with_seed(number.into()).u32(..9) > 5,
        ),
        _ => Some(record),
    });
    let [first, updates @ ..] = &pager.posts[..] else { panic!("nothing was posted") };
    assert_eq!((first.change, first.severity), (Opened, Severity::Warning), "{:#?}", pager.posts);
    let is_of_spreading = |post: &Post| {
        (post.change, post.severity) == (Spread, Severity::Critical)
            && (at(2400.0)..at(2700.0)).contains(&post.time)
    };
    assert!(
        (1..=2).contains(&updates.len()) && updates.iter().all(is_of_spreading),
        "{:#?}",
        pager.posts
    );
}

#[test]
fn a_tenant_that_fails_and_then_gives_up_does_not_end() {
    let pager = followed(90, |number, minute, record| {
        let is_own = number % 60 == 7;
        let record =
            Record { tenant: if is_own { Some("small".into()) } else { record.tenant }, ..record };
        broken(record, "Internal error", is_own && minute >= 40).filter(|_| !is_own || minute < 60)
    });
    assert_eq!(pager.changes(), [Opened], "{:#?}", pager.posts);
    assert!(
        pager.posts[0].summary.contains("small") && pager.posts[0].severity == Severity::Critical,
        "{:#?}",
        pager.posts
    );
}

#[test]
fn a_server_that_has_never_worked_is_told_though_it_lists_its_tools() {
    let pager = followed(20, |number, _, record| {
        let list = Record {
            method: Some("tools/list".into()),
            tool: None,
            failed: Some(false),
            error_message: None,
            counted: Some(true),
            ..record.clone()
        };
        broken(record, "Internal error", true).filter(|_| number % 2 == 0).or(Some(list))
    });
    assert_eq!(pager.changes(), [Opened]);
}

#[test]
fn good_calls_from_a_clock_that_runs_ahead_do_not_make_an_outage_look_over() {
    let mut pager = Pager::new();
    for number in 0..400 {
        let (error, ahead) = ((300..390).contains(&number), if number < 390 { 0.0 } else { 600.0 });
        pager.window.add(
            call("crm", number, f64::from(number) + ahead, error.then_some("Internal error")),
            at(400.0),
        );
    }
    pager.look(at(400.0));
    assert!(pager.posts[0].summary.contains("has been failing"), "{:#?}", pager.posts);
}

#[test]
fn an_outage_that_is_over_is_news_after_a_restart_and_not_at_the_first_start() {
    for (is_restart, age, told) in
        [(false, 600, None), (true, 600, Some(Severity::Warning)), (true, 5000, None)]
    {
        let (mut pager, end) = (Pager::new(), at(7200.0));
        for number in 0..3600 {
            let is_broken = (age..age + 240).contains(&(7200 - 2 * number));
            pager.window.add(
                call("crm", number, 2.0 * f64::from(number), is_broken.then_some("Internal error")),
                end,
            );
        }
        if is_restart {
            pager.alerts.resume();
        }
        pager.look(end);
        assert_eq!(pager.posts.first().map(|post| post.severity), told);
    }
}

#[test]
fn traffic_that_stops_is_an_incident_until_it_is_back() {
    let pager = followed(120, |_, minute, record| (!(60..90).contains(&minute)).then_some(record));
    let (first, last) = (&pager.posts[0], &pager.posts[pager.posts.len() - 1]);
    assert_eq!(
        (pager.changes(), first.severity),
        (vec![Opened, Ended], Severity::Critical),
        "{:#?}",
        pager.posts
    );
    assert!(first.time < at(75.0 * 60.0) && last.time > at(90.0 * 60.0), "{:#?}", pager.posts);
}

#[test]
fn records_that_are_mostly_lost_are_an_incident() {
    let pager = followed(40, |number, minute, record| {
        let gap = Record { event: Some("mcp_gap".into()), count: Some(3), ..record.clone() };
        Some(if minute >= 20 && number % 2 == 0 { gap } else { record })
    });
    assert_eq!(pager.changes(), [Opened], "{:#?}", pager.posts);
    assert!(pager.posts[0].summary.contains("Not recorded"));
}

/// The looks come at the default pace as the incident begins, and then further and further apart.
#[test]
fn the_simulators_incidents_are_posted_and_do_not_end_while_they_last() {
    // The others have been there all along, or need more than these few hours.
    let others = [Kind::Hourly, Kind::TrafficDrop, Kind::Overlap, Kind::Pause, Kind::Age];
    let kinds: Vec<_> =
        KINDS.iter().filter(|it| !it.is_of_laptop() && !others.contains(it)).collect();
    let (mut delays, mut missed) = (Vec::new(), 0);
    for seed in seeds(0..kinds.len() as u64) {
        let (mut dice, kind) = (Rng::with_seed(seed), *kinds[seed as usize % kinds.len()]);
        let world = World::new(&mut dice, false);
        let sessions = [0.5, 0.5].map(|share| (share * 3000.0 / world.mean_calls) as usize);
        let mut world = World { span: 4.0 * HOUR, change: 0.5, sessions, ..world };
        let fault = Fault::new(&mut dice, kind, &mut world);
        let (played, onset) = (play(&mut dice, &world, Some(&fault)), at(2.0 * HOUR));
        let (is_faint, records) = (is_too_faint(&world, &fault, &played), played.records);
        let mut pager = Pager::new();
        pager.follow(shipped(&mut dice, records), |pager, now| match now < onset {
            true => onset.since(now).as_secs().clamp(1, 7200) as i64,
            false if pager.posts.is_empty() => (now.since(onset).as_secs() as i64 / 2).max(5),
            false => 2400,
        });
        let is_wrong = |post: &&Post| post.change == Ended && kind != Kind::Outage;
        let wrong = pager.posts.iter().find(is_wrong);
        assert!(wrong.is_none(), "seed {seed} {kind:?}: {:#?}", pager.posts);
        match pager.posts.first() {
            Some(post) => delays.push(post.time.since(onset).as_secs()),
            None => missed += usize::from(!is_faint),
        }
        say(format!(
            "seed {seed} {kind:?}: {:?}, after {:?} s",
            pager.changes(),
            pager.posts.first().and(delays.last())
        ));
    }
    delays.sort_unstable();
    let (median, worst) = (delays[delays.len() / 2], delays[delays.len() - 1]);
    say(format!(
        "{} posted and {missed} missed. The median delay is {median} s, and the worst {worst} s.",
        delays.len()
    ));
    assert!(10 * missed <= delays.len());
}

/// As it stands: two servers, nine days, and a look every six hours. A longer run may have twelve posts in
/// twenty years of one server.
#[test]
fn normal_servers_post_nothing() {
    let (days, minutes, mut posts) = (setting("DAYS", 9), setting("LOOK_MINUTES", 360), 0);
    for seed in seeds(0..2) {
        let mut dice = Rng::with_seed(seed);
        let world = World::new(&mut dice, false);
        let calls = days as f64 * f64::from(dice.u32(100..1200));
        let sessions =
            [world.change, 1.0 - world.change].map(|it| (it * calls / world.mean_calls) as usize);
        let world = World { span: days as f64 * 24.0 * HOUR, sessions, ..world };
        let (records, mut pager) = (play(&mut dice, &world, None).records, Pager::new());
        pager.window = Window::new(WINDOW.max(Duration::from_secs(60 * minutes as u64)));
        pager.follow(shipped(&mut dice, records), |_, _| minutes * 60);
        pager.posts.iter().for_each(|post| say(format!("seed {seed}: {post:?}")));
        say(format!("seed {seed}: {} posts for {} calls", pager.posts.len(), pager.window.calls()));
        posts += pager.posts.len() as i64;
    }
    assert!(posts * 20 * 365 <= 12 * days * seeds(0..2).count() as i64);
}

#[test]
#[ignore = "it only prints what `watch` would post for the JSONL files in LOGS"]
#[expect(clippy::disallowed_types, reason = "its input is files")]
fn replay() {
    let folder = std::fs::read_dir(std::env::var("LOGS").expect("LOGS is a folder")).unwrap();
    for path in std::collections::BTreeSet::from_iter(folder.map(|entry| entry.unwrap().path())) {
        let lines = std::io::BufReader::new(std::fs::File::open(&path).unwrap()).lines();
        let records: Vec<_> =
            lines.map(|it| parse_json(it.unwrap().as_bytes()).unwrap().record).collect();
        for seed in seeds(0..1) {
            let mut pager = Pager::new();
            pager.follow(shipped(&mut Rng::with_seed(seed), records.clone()), |_, _| 5);
            for Post { time, change, server, severity, summary, .. } in &pager.posts {
                let (name, seconds) = (path.file_stem().unwrap().display(), time.micros() / SECOND);
                say(format!(
                    "{name}\t{seed}\t{seconds}\t{change:?}\t{server}\t{severity:?}\t{summary}"
                ));
            }
        }
    }
}

//! What `watch` keeps of each server, beside a neighbour that fills its window.

use mcpblame_analyze::watch::{Change, Window};
use mcpblame_record::Record;

use crate::pager::{Pager, WINDOW};
use crate::watch::{at, call};

const DAY: f64 = 86_400.0;

/// 5,000 calls a second, for a minute from then.
fn add_busy_minute(pager: &mut Pager, start: f64) {
    let mut record = call("busy", 0, 0.0, None);
    for number in 0..300_000 {
        let time = at(start + f64::from(number) / 5000.0);
        (record.ts, record.session_id) = (Some(time), Some((number / 500).to_string().into()));
        pager.window.add(record.clone(), time);
    }
}

fn summaries(pager: &Pager) -> Vec<(Change, &str, &str)> {
    pager.posts.iter().map(|post| (post.change, &*post.server, &*post.summary)).collect()
}

#[test]
fn a_quiet_server_and_a_small_tenant_keep_their_week_beside_a_busy_neighbour() {
    let mut pager = Pager::new();
    let add_small =
        |pager: &mut Pager, numbers: std::ops::Range<u32>, from: f64, step: f64, error| {
            for (count, number) in (0..).zip(numbers) {
                let time = from + f64::from(count) * step;
                let of_tenant =
                    Record { tenant: Some("small".into()), ..call("busy", number, time, error) };
                [call("quiet", number, time, error), of_tenant]
                    .into_iter()
                    .for_each(|it| pager.window.add(it, at(time)));
            }
        };
    add_small(&mut pager, 0..60, 0.0, DAY / 20.0, None);
    add_busy_minute(&mut pager, 6.0 * DAY);
    pager.look(at(6.0 * DAY + 60.0));
    assert_eq!(summaries(&pager), []);

    add_small(&mut pager, 60..70, 6.0 * DAY + 60.0, 1.0, Some("Internal error"));
    add_busy_minute(&mut pager, 6.0 * DAY + 60.0);
    pager.look(at(6.0 * DAY + 120.0));
    let [(Change::Opened, "busy", of_tenant), (Change::Opened, "quiet", _)] = summaries(&pager)[..]
    else {
        panic!("{:#?}", pager.posts)
    };
    assert!(of_tenant.contains("small"), "{of_tenant}");
}

/// Two days with a call every four seconds, most of which are soon only counted.
fn two_days() -> impl Iterator<Item = Record> {
    (0..43_200).map(|number| call("crm", number, 4.0 * f64::from(number), None))
}

#[test]
fn a_stored_window_and_the_latest_logs_give_the_same_answer_as_before() {
    let (mut first, mut second, end) = (Pager::new(), Pager::new(), at(2.0 * DAY));
    two_days().for_each(|record| first.window.add(record, end));
    first.look(end);
    let mut stored = Vec::new();
    first.window.store(&mut stored).unwrap();
    assert!(Window::restored(WINDOW, &stored[..stored.len() / 2], end).is_err());
    assert!(Window::restored(WINDOW, &stored[..], at(4.0 * DAY)).unwrap().is_none());

    let until;
    (second.window, until) = Window::restored(WINDOW, &stored[..], end).unwrap().unwrap();
    two_days()
        .filter(|it| it.ts > Some(until.minus(WINDOW)))
        .for_each(|it| second.window.add(it, end));
    second.look(end);
    let [before, after] = [&first, &second].map(|it| serde_json::json!(it.diagnoses));
    assert_eq!((&before[0]["state"], &before[0]["calls"]), (&"steady".into(), &5401.into()));
    assert!(before == after && second.window.calls() < 1000);

    // It still knows how many calls are usual, though it has few of them.
    second.look(at(2.0 * DAY + 1500.0));
    assert!(second.diagnoses[0].summary.contains("traffic"), "{}", second.diagnoses[0].summary);
}

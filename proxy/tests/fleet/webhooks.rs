//! What `watch` posts, and what it does when a webhook will not have it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::canary::Fleet;
use super::watch::watch;
use crate::support::*;

#[derive(Default)]
pub(super) struct Receiver {
    /// Each body, whether it was taken, and when it came.
    posts: Mutex<Vec<(Value, bool, Instant)>>,
}

impl Receiver {
    pub(super) fn start() -> (Arc<Self>, String) {
        Self::answering(|_| "200 OK")
    }

    /// With the flag that names it. It asks for a pause of two seconds.
    pub(super) fn answering(
        mut status: impl FnMut(&str) -> &'static str + Send + 'static,
    ) -> (Arc<Self>, String) {
        let receiver = Arc::<Self>::default();
        let own = receiver.clone();
        let url = Listener::new().serve(move |mut wire| {
            let message = text(&wire.message());
            let body = message.split_once("\r\n\r\n").unwrap().1;
            let status = status(body);
            own.posts.lock().unwrap().push((
                serde_json::from_str(body).unwrap(),
                status == "200 OK",
                Instant::now(),
            ));
            wire.send(response(status, &["Retry-After: 2"], ""));
        });
        (receiver, format!("--webhook={url}"))
    }

    pub(super) fn taken(&self) -> Vec<Value> {
        self.posts.lock().unwrap().iter().filter(|it| it.1).map(|it| it.0.clone()).collect()
    }

    pub(super) fn events(&self) -> Vec<Value> {
        self.taken().iter().map(|post| post["event"].clone()).collect()
    }

    fn tries(&self) -> usize {
        self.posts.lock().unwrap().len()
    }
}

/// Its last 40 calls fail, each in a session that has had good ones.
fn add_incident(fleet: &Fleet, server: &str) {
    let row = |n: i64| {
        let error = (n >= 200).then_some("Internal error: <b> & \"owner\" is gone");
        call_row(json!({
            "ts": fleet.time_of(n), "server": server, "side": "server", "tenant": format!("t{}", n % 4),
            "id": format!("{server}-{n}"), "session_id": format!("{server}-of-{}", n % 40),
            "server_version": if n < 200 { "1.0" } else { "2.0" }, "failed": error.is_some(), "error_message": error,
        }))
    };
    let whole = fleet.logs.beside("whole");
    std::fs::write(&whole, (0..240).map(row).collect::<String>()).unwrap();
    std::fs::rename(whole, fleet.logs.path.join(format!("{server}.jsonl"))).unwrap();
}

#[test]
fn a_message_says_who_is_hit_and_its_link_and_command_work() {
    let (fleet, (receiver, webhook)) = (Fleet::since(30), Receiver::start());
    add_incident(&fleet, "billing");
    let watch = watch(&fleet, &[&webhook]);
    wait_until("it is posted", || receiver.tries() == 1);
    let post = receiver.taken().remove(0);
    let (text, server) = (post["text"].as_str().unwrap(), &post["servers"][0]);
    assert_has(
        text,
        &[
            "[critical] billing has got worse",
            "<b> &",
            "40 calls in 40 sessions, of 4 tenants: t0, t1",
        ],
    );
    assert_eq!(
        [&server["causes"][0]["value"], &server["causes"][0]["impact"]["tenants"]],
        [&json!("2.0"), &json!(4)]
    );

    let link = post["link"].as_str().unwrap();
    let path = link.strip_prefix(&format!("http://{}", admin_address(&watch))).unwrap();
    assert_has(
        &get(&watch, path, &[]),
        &["billing (server side): regressed", server["incident"]["id"].as_str().unwrap()],
    );
    let command = server["incident"]["command"].as_str().unwrap();
    let words = command.split(' ').skip(1).map(|word| word.trim_matches(['\'', '"']));
    let shown = run(mcpblame().args(words), "").text();
    assert!(
        text.contains(command) && shown.contains("is gone") && !shown.contains(": ok"),
        "{shown}"
    );
}

#[test]
fn a_message_that_is_refused_or_breaks_the_receiver_holds_up_no_other() {
    for (status, refused, waiting) in
        [("400 Bad", 1.0, 0.0), ("404 Gone", 1.0, 0.0), ("500 Oops", 0.0, 1.0)]
    {
        let (receiver, webhook) =
            Receiver::answering(move |body| if body.contains("alpha") { status } else { "200 OK" });
        let fleet = Fleet::since(30);
        add_incident(&fleet, "alpha");
        let watch = watch(&fleet, &[&webhook]);
        wait_until("it is tried", || receiver.tries() > 0);
        add_incident(&fleet, "omega");
        wait_until("the next is posted", || receiver.events() == ["regressed"]);
        wait_until("it has settled", || metric(&watch, &["waiting_messages"]) == waiting);
        assert_eq!(metric(&watch, &["refused_messages_total"]), refused);
        assert!(waiting > 0.0 || (receiver.tries() == 2 && watch.stderr().contains("given up")));
    }
}

#[test]
fn a_webhook_that_asks_for_a_pause_gets_it() {
    let mut statuses = ["429 Slow down"].into_iter();
    let (receiver, webhook) = Receiver::answering(move |_| statuses.next().unwrap_or("200 OK"));
    let fleet = Fleet::since(30);
    add_incident(&fleet, "billing");
    let _watch = watch(&fleet, &[&webhook]);
    wait_until("it is taken", || receiver.events() == ["regressed"]);
    let posts = receiver.posts.lock().unwrap();
    assert!(posts.len() == 2 && posts[1].2 - posts[0].2 >= Duration::from_secs(2));
}

#[test]
fn a_chat_is_told_of_every_server_in_messages_that_fit() {
    let (fleet, (receiver, webhook)) = (Fleet::since(30), Receiver::start());
    let names: Vec<_> = (10..40).map(|number| format!("server-{number}")).collect();
    names.iter().for_each(|name| add_incident(&fleet, name));
    let _watch = watch(
        &fleet,
        &[&webhook, "--webhook-format=discord", "--page-url=https://watch.example.com"],
    );
    let texts = || {
        Vec::from_iter(receiver.taken().iter().map(|it| it["content"].as_str().unwrap().to_owned()))
    };
    wait_until("all are named", || {
        names.iter().all(|name| texts().concat().contains(&format!("{name} has got")))
    });
    assert_has(
        &texts()[0],
        &["30 servers have got worse", "mcpblame show", "<https://watch.example.com/>"],
    );
    assert!(texts().len() <= 5 && texts().iter().all(|text| text.encode_utf16().count() <= 2000));
}

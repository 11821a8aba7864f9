use mcpblame_observe::*;

use crate::scene::*;

fn hang_up_after_priming(scene: &mut Scene, headers: Headers<'_>, tool: &str) {
    let post = scene.post(headers, call(1, tool));
    scene.answer(post, 200, EVENTS, format!("id: {tool}-1\nretry: 10\ndata:\n\n"));
}

#[test]
fn a_replayed_reply_counts_once() {
    let mut scene = Scene::http(|_| {});
    hang_up_after_priming(&mut scene, SESSION, "t");
    for _ in 0..2 {
        let get = scene.request("GET", "/mcp", &[SESSION[0], ("last-event-id", "t-1")], "");
        scene.answer(get, 200, EVENTS, format!("id: t-2\ndata: {}\n\n", ok(1)));
    }
    let records = scene.finish();
    assert_eq!(records.calls("outcome flags"), ["ok [resumed]"]);
    assert!(records.notices("unmatched_reply").is_empty());
}

#[test]
fn without_a_session_streams_are_linked_by_event_id() {
    let mut scene = Scene::http(|_| {});
    ["a", "b"].into_iter().for_each(|tool| hang_up_after_priming(&mut scene, &[], tool));
    let get = scene.request("GET", "/mcp", &[("last-event-id", "b-1")], "");
    scene.answer(get, 200, EVENTS, format!("data: {}\n\n", ok(1)));
    assert_eq!(scene.so_far().calls("tool outcome"), ["b ok"]);
}

#[test]
fn a_stream_that_is_never_resumed_is_a_failure() {
    let mut scene = Scene::http(|_| {});
    hang_up_after_priming(&mut scene, SESSION, "t");
    scene.wait(301.0);
    assert_eq!(scene.so_far().calls("outcome failed duration_ms"), ["unanswered true 0.0"]);
}

#[test]
fn a_legacy_post_finds_its_stream_however_the_endpoint_was_written() {
    for (endpoint, target) in [
        ("/messages?s=1", "/messages?s=1"),
        ("http://10.0.0.1:8000/messages/?s=a%2Fb", "/messages/?s=a%2fb"),
        ("messages?s=1", "/v1/messages?s=1"),
        ("?s=1", "/v1/sse?s=1"),
    ] {
        let mut scene = Scene::http(|_| {});
        let get = scene.request("GET", "/v1/sse", &[], "");
        scene.respond(get, 200, EVENTS);
        scene.stream(get, format!("event: endpoint\ndata: {endpoint}\n\n"));
        for id in [1, 2] {
            let post = scene.request("POST", target, &[], call(id, "t"));
            scene.answer(post, 202, &[], "Accepted");
        }
        scene.stream(get, format!("data: {}\n\n", ok(2)));
        scene.end(get, ExchangeEnd::Complete);
        let records = scene.so_far();
        assert_eq!(
            records.calls("request_id transport outcome failed"),
            ["2 sse ok false", "1 sse unanswered true"]
        );
        assert_eq!(records.sessions("end_reason"), ["server_closed"]);
    }
}

#[test]
fn a_reply_that_goes_past_us_is_unobserved() {
    let mut scene = Scene::http(|_| {});
    let post = scene.request("POST", "/messages?s=before-our-start", &[], call(1, "t"));
    scene.answer(post, 202, &[], "Accepted");
    assert_eq!(scene.finish().calls("outcome failed counted"), ["unobserved false false"]);
}

#[test]
fn a_closed_stream_says_who_closed_it_and_how_long_it_was_idle() {
    let mut scene = Scene::http(|_| {});
    let get = scene.request("GET", "/mcp", SESSION, "");
    scene.respond(get, 200, EVENTS);
    scene.wait(10.0);
    scene.stream(get, ": ping\n\n");
    scene.wait(300.0);
    scene.end(get, ExchangeEnd::ClientLeft);
    let expected = "the client closed a GET stream after 310.0 s, the last 300.0 s of them idle";
    assert_eq!(scene.finish().notices("stream_closed"), [expected]);
}

use mcpblame_observe::*;

use crate::scene::*;

#[test]
fn a_session_sums_its_calls_and_keeps_its_first_failure() {
    let mut scene = Scene::http(|_| {});
    scene.shake_hands("4.2.0", SESSION);
    for (tool, reply) in
        [("b", ok(1)), ("a", error(1, -32602, "bad")), ("a", error(1, -32603, "worse"))]
    {
        scene.wait(1.0);
        scene.exchange(SESSION, call(1, tool), 200, reply);
    }
    let delete = scene.request("DELETE", "/mcp", SESSION, "");
    scene.answer(delete, 200, &[], "");
    let records = scene.so_far();
    assert_eq!(
        records.pick("mcp_session_start", "server_version client_name server_capabilities"),
        ["4.2.0 agent [tools]"]
    );
    assert_eq!(
        records.sessions(
            "outcome end_reason calls failed_calls tools error_code first_failure_ts duration_ms"
        ),
        ["error deleted 3 2 [a,b] -32602 1970-01-01T00:00:02.000000Z 3000.0"]
    );
}

#[test]
fn a_refused_delete_leaves_the_session_open() {
    let mut scene = Scene::http(|_| {});
    scene.shake_hands("1", SESSION);
    let delete = scene.request("DELETE", "/mcp", SESSION, "");
    scene.answer(delete, 405, &[], "");
    assert_eq!(scene.finish().sessions("end_reason"), ["shutdown"]);
}

#[test]
fn a_lost_session_ends_once_however_often_its_id_is_tried() {
    for (status, reply) in
        [(404, String::new()), (400, error(None::<i64>, -32000, "No valid session ID").to_string())]
    {
        let mut scene = Scene::http(|_| {});
        scene.shake_hands("1", SESSION);
        (0..3).for_each(|id| scene.exchange(SESSION, call(id, "t"), status, &reply));
        let records = scene.finish();
        assert_eq!(records.sessions("end_reason error_class"), ["lost session_lost"]);
        assert_eq!(
            records.calls("session_id"),
            [(); 3].map(|()| records.sessions("session_id")[0].clone())
        );
    }
}

#[test]
fn a_client_that_comes_back_after_we_ended_its_idle_session_keeps_its_version() {
    let mut scene = Scene::http(|_| {});
    scene.shake_hands("1", SESSION);
    scene.wait(1801.0);
    scene.exchange(SESSION, call(1, "t"), 200, ok(1));
    assert_eq!(
        scene.finish().sessions("end_reason server_version duration_ms"),
        ["idle 1 0.0", "shutdown 1 0.0"]
    );
}

#[test]
fn an_open_stream_keeps_a_session_alive() {
    let mut scene = Scene::http(|_| {});
    scene.shake_hands("1", SESSION);
    let stream = scene.request("GET", "/mcp", SESSION, "");
    scene.respond(stream, 200, EVENTS);
    scene.wait(86_400.0);
    assert!(scene.so_far().sessions("id").is_empty());
}

#[test]
fn a_derived_session_ends_at_its_maximum_age_and_each_run_has_its_own() {
    let mut scene = Scene::http(|config| config.run_id_header = Some("x-run".into()));
    for run in ["a", "a", "a", "a", "a", "b"] {
        scene.exchange(&[("x-run", run)], modern(call(1, "t")), 200, stamped(1, "1"));
        scene.wait(if run == "a" { 1000.0 } else { 0.0 });
    }
    assert_eq!(
        scene.finish().sessions("run_id calls end_reason"),
        ["a 4 max_age", "a 1 shutdown", "b 1 shutdown"]
    );
}

#[test]
fn a_server_that_never_answers_still_shows_as_a_session() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(initialize());
    scene.wait(30.0);
    assert_eq!(scene.so_far().pick("mcp_session_start", "client_name server_version"), ["agent -"]);
}

#[test]
fn a_child_that_was_told_to_stop_did_not_end_badly() {
    for (before, exit, expected) in [
        (Input::StopAsked, ChildExit::Signal(15), "ok client_closed - -"),
        (Input::Closed(Peer::Client), ChildExit::Code(0), "ok client_closed - -"),
        (Input::Closed(Peer::Client), ChildExit::Code(1), "error server_exited 1 no <arg:query>"),
        (Input::Stderr, ChildExit::Code(0), "error server_exited 0 no <arg:query>"),
        (Input::Stderr, ChildExit::Signal(9), "error server_exited 137 no <arg:query>"),
    ] {
        let mut scene = Scene::stdio(|_| {});
        scene.client(call(1, "t"));
        scene.input(Input::Stderr, "no open deals\n");
        scene.input(before, "");
        scene.input(Input::Exited(exit), "");
        let records = scene.finish();
        assert_eq!(records.sessions("outcome end_reason exit_code stderr_tail"), [expected]);
        assert_eq!(
            records.calls("outcome failed"),
            [format!("unanswered {}", expected.starts_with("error"))]
        );
    }
}

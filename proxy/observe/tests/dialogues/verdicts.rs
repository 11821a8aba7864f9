use mcpblame_observe::*;
use serde_json::json;

use crate::scene::*;

const VERDICT: &str = "outcome failed counted error_class";

#[test]
fn giving_up_late_is_a_timeout_and_giving_up_early_is_not() {
    for (seconds, failure) in [(29.0, "false false -"), (30.0, "true true timeout")] {
        let mut scene = Scene::http(|_| {});
        let posts =
            [modern(call(1, "t")), call(2, "t"), call(3, "t")].map(|call| scene.post(&[], call));
        scene.wait(seconds);
        scene.exchange(&[], cancel(3), 202, "");
        posts.into_iter().for_each(|post| scene.end(post, ExchangeEnd::ClientLeft));
        let expected =
            ["cancelled", "cancelled", "unanswered"].map(|outcome| format!("{outcome} {failure}"));
        assert_eq!(scene.finish().calls(VERDICT), expected);
    }
}

#[test]
fn a_refused_probe_is_negotiation_and_an_unreachable_server_is_not() {
    let probe = modern(request("p", "server/discover", json!({})));
    let mut scene = Scene::http(|_| {});
    scene.exchange(&[], &probe, 400, error(None::<i64>, -32000, "Bad Request"));
    scene.wait(3600.0);
    let post = scene.post(&[], &probe);
    scene.end(post, ExchangeEnd::Unreachable(502));
    let records = scene.finish();
    assert_eq!(
        records.calls("failed flags http_status"),
        ["false [negotiation] 400", "true [proxy_error] 502"]
    );
    assert_eq!(records.sessions("outcome"), ["probe", "error"]);
}

#[test]
fn a_first_401_is_routine_and_a_loop_of_them_is_not() {
    let (good, bad): (Headers<'_>, Headers<'_>) =
        (&[("authorization", "Bearer a")], &[("authorization", "Bearer b")]);
    let mut scene = Scene::http(|_| {});
    for (headers, status) in
        [(&[][..], 401), (good, 200), (&[], 401), (bad, 401), (good, 200), (bad, 401)]
    {
        scene.exchange(
            headers,
            call(1, "t"),
            status,
            if status == 200 { ok(1) } else { json!("") },
        );
    }
    assert_eq!(
        scene.finish().calls("failed"),
        ["false", "false", "false", "false", "false", "true"]
    );
}

#[test]
fn a_missing_list_fails_only_if_it_was_advertised() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(initialize());
    scene.server(welcome("1"));
    for method in ["prompts/list", "tools/list", "made/up"] {
        scene.client(request(1, method, json!({})));
        scene.server(error(1, -32601, "Method not found"));
    }
    assert_eq!(
        scene.finish().calls("failed counted flags"),
        ["false false [negotiation]", "true true -", "true true [unknown_method]"]
    );
}

#[test]
fn a_redirect_is_no_failure_and_a_page_of_html_is_never_stored() {
    let mut scene = Scene::http(|_| {});
    for status in [307, 200, 503, 429] {
        scene.exchange(&[], call(1, "t"), status, "<html>MARK invalid arguments</html>");
    }
    let records = scene.finish();
    assert_eq!(
        records.calls("failed error_class"),
        ["false -", "true transport", "true transport", "true rate_limited"]
    );
    assert!(!format!("{records:?}").contains("MARK"));
}

#[test]
fn the_same_call_after_a_failure_is_an_identical_retry() {
    let mut scene = Scene::stdio(|_| {});
    let attempts = [
        (r#"{"a":1,"b":"é"}"#, false),
        (r#"{ "b":"\u00e9", "a":1 }"#, false),
        (r#"{"a":2,"b":"é"}"#, true),
    ];
    for (arguments, succeeds) in attempts.into_iter().chain([(attempts[0].0, true); 2]) {
        scene.client(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"t","arguments":{arguments}}}}}"#));
        scene.server(if succeeds { ok(1) } else { tool_error(1, "no") });
    }
    assert_eq!(
        scene.finish().calls("flags"),
        ["-", "[identical_retry]", "-", "[identical_retry]", "-"]
    );
}

#[test]
fn a_task_counts_once_under_the_tool_that_started_it() {
    let mut scene = Scene::stdio(|_| {});
    let about_task = json!({"taskId": "k"});
    for (sent, reply) in [
        (call(1, "job"), result(1, json!({"task": {"taskId": "k", "status": "working"}}))),
        (
            request(2, "tasks/get", about_task.clone()),
            result(2, json!({"taskId": "k", "status": "working"})),
        ),
        (
            request(3, "tasks/get", about_task.clone()),
            result(3, json!({"status": "failed", "statusMessage": "no open deals"})),
        ),
        (request(4, "tasks/result", about_task), tool_error(4, "no open deals")),
    ] {
        scene.client(sent);
        scene.server(reply);
    }
    assert_eq!(
        scene.finish().calls("tool outcome failed counted error_message"),
        [
            "job continued false false -",
            "- ok false false -",
            "- ok false false -",
            "job tool_error true true no <arg:query>",
        ]
    );
}

#[test]
fn a_subscription_ends_without_failing_however_long_it_lasted() {
    for end in [ExchangeEnd::Complete, ExchangeEnd::Cut, ExchangeEnd::ClientLeft] {
        let mut scene = Scene::http(|_| {});
        let post = scene.post(&[], modern(request(1, "subscriptions/listen", json!({}))));
        scene.respond(post, 200, EVENTS);
        scene.wait(86_400.0);
        scene.end(post, end);
        assert_eq!(scene.finish().calls("failed counted"), ["false false"], "{end:?}");
    }
}

#[test]
fn capturing_errors_keeps_one_success_for_each_tool_to_compare_with() {
    let mut scene = Scene::stdio(|config| config.capture = Capture::Errors);
    for (id, tool, reply) in
        [(1, "a", ok(1)), (2, "a", ok(2)), (3, "a", tool_error(3, "no")), (4, "b", ok(4))]
    {
        scene.client(call(id, tool));
        scene.server(reply);
    }
    let records = scene.finish();
    let ids = records.calls("id");
    assert_eq!(records.pick("mcp_exchange", "call_id"), [0, 2, 3].map(|index| ids[index].clone()));
    assert_eq!(records.pick("mcp_exchange", "request")[0], call(1, "a").to_string());
}

#[test]
fn a_replica_that_refuses_a_good_token_is_failing_and_so_is_a_loop_of_fresh_tokens() {
    let mut scene = Scene::http(|_| {});
    for (token, status) in [("a", 401), ("a", 200), ("a", 401), ("b", 200), ("c", 401), ("d", 401)]
    {
        let body = if status == 200 { ok(1) } else { json!("") };
        scene.exchange(&[("authorization", token)], call(1, "t"), status, body);
    }
    assert_eq!(
        scene.finish().calls("failed"),
        ["false", "false", "true", "false", "false", "true"]
    );
}

#[test]
fn a_redirect_to_a_login_page_is_a_failure() {
    let mut scene = Scene::http(|_| {});
    scene.exchange(&[], call(1, "t"), 302, "");
    assert_eq!(scene.finish().calls(VERDICT), ["transport_error true true transport"]);
}

#[test]
fn values_are_masked_in_response_headers_and_captured_secrets_in_the_reply() {
    let mut scene = Scene::http(|config| config.capture = Capture::All);
    let post = scene.post(
        &[],
        request(1, "tools/call", json!({"name": "t", "arguments": {"password": "hunter2xyz"}})),
    );
    scene.answer(post, 200, &[("x-query", "hunter2xyz")], tool_error(1, "wrong: hunter2xyz"));
    let records = scene.finish();
    assert!(!format!("{records:?}").contains("hunter2"), "{records:?}");
    assert_eq!(records.notices("response_headers").len(), 2);
}

#[test]
fn a_handshake_that_a_slow_modern_server_refuses_is_negotiation() {
    let probe = || modern(request("p", "server/discover", json!({})));
    for (probe_reply, failed) in [(stamped("p", "1"), "false"), (error("p", -32601, "no"), "true")]
    {
        let mut scene = Scene::stdio(|_| {});
        scene.client(probe());
        scene.wait(3.0);
        scene.client(initialize());
        scene.server(probe_reply);
        scene.server(error(0, -32022, "Unsupported protocol version"));
        let mut calls = scene.finish().pick("mcp_call", "method failed");
        calls.sort();
        assert_eq!(calls, [format!("initialize {failed}"), "server/discover false".into()]);
    }
}

#[test]
fn any_http_refusal_of_the_probe_is_negotiation_unless_it_is_ours() {
    let (mut scene, probe) =
        (Scene::http(|_| {}), modern(request(1, "server/discover", json!({}))));
    [403, 500, 503].into_iter().for_each(|status| scene.exchange(&[], &probe, status, "no"));
    let unreached = scene.post(&[], &probe);
    scene.end(unreached, ExchangeEnd::Unreachable(502));
    assert_eq!(scene.finish().calls("failed"), ["false", "false", "false", "true"]);
}

#[test]
fn a_step_to_complete_in_a_browser_is_no_failure() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "t"));
    scene.server(error(1, -32042, "Sign in first"));
    assert_eq!(
        scene.finish().calls("outcome failed counted error_code"),
        ["continued false false -32042"]
    );
}

#[test]
fn a_server_that_someone_stops_between_calls_has_not_crashed() {
    use ChildExit::{Code, Signal};
    for (exit, is_busy, expected) in [
        (Code(143), false, "false -"),
        (Signal(15), false, "false -"),
        (Signal(2), false, "false -"),
        (Signal(15), true, "true 143"),
        (Signal(9), false, "true 137"),
    ] {
        let mut scene = Scene::stdio(|_| {});
        scene.client(call(1, "t"));
        if !is_busy {
            scene.server(ok(1));
        }
        scene.input(Input::Exited(exit), "");
        assert_eq!(scene.finish().sessions("failed exit_code"), [expected]);
    }
}

#[test]
fn a_legacy_tasks_outcome_is_its_result_if_the_client_fetches_that() {
    let about_task = json!({"taskId": "k"});
    for (status, fetched, expected) in [
        ("completed", Some(tool_error(3, "no deals")), "tasks/result job true - no <arg:query>"),
        ("failed", Some(error(3, -32603, "broken")), "tasks/result job true -32603 broken"),
        ("failed", None, "tasks/get job true - -"),
    ] {
        let mut scene = Scene::stdio(|_| {});
        scene.client(call(1, "job"));
        scene.server(result(1, json!({"task": {"taskId": "k", "status": "working"}})));
        scene.client(request(2, "tasks/get", about_task.clone()));
        scene.server(result(2, json!({"taskId": "k", "status": status})));
        if let Some(reply) = fetched {
            scene.client(request(3, "tasks/result", about_task.clone()));
            scene.server(reply);
        }
        scene.wait(6.0);
        let calls = scene.so_far().calls("counted method tool failed error_code error_message");
        assert_eq!(
            Vec::from_iter(calls.iter().filter_map(|it| it.strip_prefix("true "))),
            [expected]
        );
    }
}

#[test]
fn an_errors_own_words_are_not_taken_for_an_earlier_calls_values() {
    let mut scene = Scene::stdio(|_| {});
    let arguments =
        json!({"text": "The note was not found on Monday", "status": "archived", "to": "Ann Lee"});
    scene.client(request(1, "tools/call", json!({"name": "write", "arguments": arguments})));
    scene.server(ok(1));
    scene.client(call(2, "read"));
    scene.server(tool_error(2, "The file was not found, or is archived by Ann Lee"));
    assert_eq!(
        scene.finish().calls("error_message")[1],
        "The file was not found, or is archived by <arg:to>"
    );
}

#[test]
fn a_message_that_a_server_logs_is_not_quoted_in_any_form() {
    let long = format!(r#"{{"jsonrpc":"2.0","result":{{"text":"{}"}}}}"#, "PRIVATE ".repeat(2000));
    for logged in [
        r#"{"result":{"text":"PRIVATE"},"jsonrpc":"2.0","id":1}"#,
        r#"{"level":30,"msg":"{\"result\":\"PRIVATE\",\"jsonrpc\":\"2.0\"}"}"#,
        "sent {\n  result: { text: 'PRIVATE' },\n  jsonrpc: '2.0'\n}",
        "DEBUG JSONRPCResponse(jsonrpc='2.0', id=1, result={'text': 'PRIVATE'})",
        &long,
    ] {
        let mut scene = Scene::stdio(|_| {});
        scene.input(Input::Stderr, format!("{logged}\nTraceback:\n  File jsonrpc.py\nKeyError\n"));
        scene.input(Input::Exited(ChildExit::Code(1)), "");
        let tail = scene.finish().sessions("stderr_tail").remove(0);
        assert!(!tail.contains("PRIVATE"), "{tail}");
        assert!(tail.ends_with("<message>\nTraceback:\n  File jsonrpc.py\nKeyError"), "{tail}");
    }
}

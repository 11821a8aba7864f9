use mcpblame_observe::*;
use serde_json::json;

use crate::scene::*;

#[test]
fn ids_above_two_to_the_53rd_are_exact() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(9007199254740992u64, "even"));
    scene.client(call(9007199254740993u64, "odd"));
    scene.server(tool_error(9007199254740993u64, "no"));
    scene.server(ok(9007199254740992u64));
    let calls = scene.finish().calls("request_id tool outcome");
    assert_eq!(calls, ["9007199254740993 odd tool_error", "9007199254740992 even ok"]);
}

#[test]
fn a_number_and_a_string_are_different_ids() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(0, "number"));
    scene.client(call("0", "string"));
    scene.server(ok("0"));
    scene.server(ok(0));
    assert_eq!(scene.finish().calls("tool flags"), ["string -", "number -"]);
}

#[test]
fn a_reply_whose_id_changed_form_is_an_id_mismatch() {
    for written in ["7.0", "\"7\"", "7e0", "0.7E1"] {
        let mut scene = Scene::stdio(|_| {});
        scene.client(call(7, "t"));
        scene.server(format!(r#"{{"jsonrpc":"2.0","id":{written},"result":{{}}}}"#));
        assert_eq!(scene.finish().calls("outcome flags"), ["ok [id_mismatch]"], "{written}");
    }
}

#[test]
fn overlapping_posts_with_one_id_each_get_their_own_reply() {
    for (headers, flags) in [(SESSION, "[duplicate_id]"), (&[][..], "-")] {
        let mut scene = Scene::http(|_| {});
        let [first, second] = ["first", "second"].map(|tool| scene.post(headers, call(1, tool)));
        scene.answer(second, 200, &[], tool_error(1, "no"));
        scene.answer(first, 200, &[], ok(1));
        let expected = [format!("second tool_error {flags}"), format!("first ok {flags}")];
        assert_eq!(scene.finish().calls("tool outcome flags"), expected);
    }
}

#[test]
fn the_two_directions_number_their_requests_apart() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "t"));
    scene.server(request(1, "roots/list", json!({})));
    scene.client(result(1, json!({"roots": []})));
    scene.server(tool_error(1, "no"));
    assert_eq!(
        scene.finish().calls("requester method outcome"),
        ["server roots/list ok", "client tools/call tool_error"]
    );
}

#[test]
fn sloppy_messages_are_paired_and_classified() {
    let replies: [(&[u8], &str); 9] = [
        (br#"{"id":1,"result":{"isError":true}}"#, "tool_error [malformed]"),
        (br#"{"jsonrpc":"2.0","result":{"x":NaN,"y":-Infinity,},"id":1,}"#, "ok -"),
        (b"{'jsonrpc': '2.0', 'id': 1, 'result': {'isError': True}}", "tool_error [malformed]"),
        (b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"t\":\"caf\xe9\t\"}}", "ok [invalid_utf8]"),
        (br#"{"jsonrpc":"2.0","id":1,"result":null,"error":null}"#, "ok -"),
        (br#"{"jsonrpc":"2.0","id":1,"result":null,"error":"no"}"#, "protocol_error -"),
        (br#"{"jsonrpc":"2.0","method":"notifications/message"}{"jsonrpc":"2.0","id":1,"result":{}}"#, "ok -"),
        (br#"{"jsonrpc":"2.0","id":1,"result":{"content":["#, "unobserved [truncated]"),
        (b"\xef\xbb\xbf {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\r", "ok [bom]"),
    ];
    for (reply, expected) in replies {
        let mut scene = Scene::stdio(|_| {});
        scene.client(call(1, "t"));
        scene.input(Input::Bytes(Peer::Server), [reply, b"\n"].concat());
        assert_eq!(scene.finish().calls("outcome flags"), [expected], "{}", reply.escape_ascii());
    }
}

#[test]
fn an_error_without_an_id_is_charged_to_its_post_and_on_stdio_to_nothing() {
    let refusal = error(None::<i64>, -32600, "no batches");
    let mut scene = Scene::http(|_| {});
    scene.exchange(&[], json!([call(1, "a"), call(2, "b")]), 400, &refusal);
    assert_eq!(
        scene.finish().calls("tool error_code http_status"),
        ["a -32600 400", "b -32600 400"]
    );

    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "a"));
    scene.server(&refusal);
    let records = scene.finish();
    assert_eq!(records.calls("outcome"), ["unanswered"]);
    assert_eq!(
        records.notices("unmatched_reply"),
        ["the server sent a reply with no id and error -32600 to no request"]
    );
}

#[test]
fn a_reply_that_races_a_cancel_makes_no_second_record() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "t"));
    scene.client(cancel(1));
    scene.server(ok(1));
    let records = scene.finish();
    assert_eq!(records.calls("outcome failed counted"), ["cancelled false false"]);
    assert!(records.pick("mcp_notice", "kind").is_empty());
}

#[test]
fn a_cancel_that_could_be_any_stateless_clients_ends_no_call() {
    let mut scene = Scene::http(|_| {});
    let posts = ["a", "b"].map(|tool| scene.post(&[], call(1, tool)));
    scene.exchange(&[], cancel(1), 202, "");
    posts.into_iter().for_each(|post| scene.answer(post, 200, &[], ok(1)));
    assert_eq!(scene.finish().calls("outcome"), ["ok", "ok"]);
}

#[test]
fn a_response_that_overtakes_its_request_still_ends_the_call() {
    let mut scene = Scene::http(|_| {});
    let post = scene.begin("POST", "/mcp", &[]);
    scene.respond(post, 413, &[]);
    scene.stream(post, error(None::<i64>, -32000, "too large").to_string());
    scene.input(Input::Body(post, Peer::Client), call(1, "t").to_string());
    scene.input(Input::RequestEnd(post), "");
    scene.end(post, ExchangeEnd::Complete);
    assert_eq!(scene.finish().calls("error_code http_status"), ["-32000 413"]);
}

#[test]
fn a_reply_after_other_text_is_paired_and_a_json_log_line_is_not() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "t"));
    scene.server(r#"{"level":"warn","id":1,"error":"cache miss"}"#);
    scene.server(r#"{"level":"info","id":1,"method":"GET"}"#);
    scene.server(format!("received {}", call(1, "t")));
    scene.server(format!("loading...{}", tool_error(1, "no")));
    let records = scene.finish();
    assert_eq!(records.calls("outcome flags"), ["tool_error [malformed]"]);
    assert_eq!(records.notices("stdout_noise").len(), 4);
}

#[test]
fn the_rest_of_a_result_with_raw_line_feeds_is_not_quoted_as_noise() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(call(1, "t"));
    scene.server("{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"text\":\"a\nMARK,90000\nb\"}}");
    assert!(!format!("{:?}", scene.finish()).contains("MARK"));
}

#[test]
fn json_that_is_labelled_as_an_event_stream_is_read() {
    let mut scene = Scene::http(|_| {});
    let post = scene.post(&[], call(1, "t"));
    scene.answer(post, 200, EVENTS, ok(1));
    assert_eq!(scene.finish().calls("outcome"), ["ok"]);
}

//! What is kept of a result, of an argument's value, and of a call that has no reply yet.

use serde_json::{Value, json};

use crate::scene::*;

fn text(content: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": content.to_string()}]})
}

fn outlined(keeps_text: bool, arguments: Value, results: &[Value]) -> Records {
    let mut scene = Scene::stdio(|config| config.keep_text = keeps_text);
    for (id, content) in results.iter().enumerate() {
        scene.client(request(id, "tools/call", json!({"name": "search", "arguments": arguments})));
        scene.server(result(id, content.clone()));
    }
    scene.finish()
}

fn paths_of(content: Value) -> String {
    let records =
        outlined(true, json!({"user": "carol"}), &[json!({"structuredContent": content})]);
    records.pick("mcp_shape", "paths").concat().replace("structuredContent", "")
}

#[test]
fn items_are_those_of_the_main_list_or_the_lines_and_none_is_empty() {
    for (content, wanted) in [
        (text("a\nb\nc\n"), "3 -"),
        (text(json!([1, 2])), "2 -"),
        (text(json!({"total": 3, "tags": ["x"], "rows": [1, 2, 3]})), "3 -"),
        (text(json!({"data": {"hits": [1, 2]}, "took": 4})), "2 -"),
        (text(json!({"thought": 1, "branches": []})), "1 -"),
        (text("[INFO] no JSON"), "1 -"),
        (text("No, that cannot be done."), "1 -"),
        (json!({"content": [{"type": "image", "data": "AAAA"}]}), "1 -"),
        (json!({"content": [], "structuredContent": {"result": [1, 2, 3, 4]}}), "4 -"),
        (
            json!({"content": text("[]")["content"], "structuredContent": {"result": text("[]")["content"]}}),
            "0 [empty_result]",
        ),
        (text(json!({"tickets": [], "page": 1, "query": "x"})), "0 [empty_result]"),
        (text("{}"), "0 [empty_result]"),
        (text(" \n"), "0 [empty_result]"),
        (json!({"content": []}), "0 [empty_result]"),
        (
            json!({"content": text("No matches found")["content"], "structuredContent": {"content": "No matches found"}}),
            "0 [empty_result]",
        ),
    ] {
        let records = outlined(true, json!({}), std::slice::from_ref(&content));
        assert_eq!(records.calls("result_items flags"), [wanted], "{content}");
    }
}

#[test]
fn a_shape_is_written_once_and_does_not_depend_on_values_order_or_spacing() {
    let results = [
        text(r#"{"id":1,"name":"a"}"#),
        text("{\n  \"name\": \"b\",\n  \"id\": 2.5\n}"),
        text(r#"{"id":1}"#),
    ];
    let records = outlined(true, json!({}), &results);
    let hashes = records.calls("result_shape");
    assert!(hashes[0] == hashes[1] && hashes[0] != hashes[2], "{hashes:?}");
    assert_eq!(records.pick("mcp_shape", "result_shape"), [&*hashes[0], &hashes[2]]);
    let paths = "[content/*/text/id:number,content/*/text/name:text,content/*/text:object,content/*/type:text,content/*:object,content:list]";
    assert_eq!(records.pick("mcp_shape", "paths")[0], paths);
}

#[test]
fn the_names_of_records_are_kept_and_the_keys_of_maps_are_not() {
    assert_eq!(paths_of(json!({"isbn": "x", "shelf": 4})), "[/isbn:text,/shelf:number,:object]");
    assert_eq!(
        paths_of(json!({"first_name": "x", "lastName": "y"})),
        "[/first_name:text,/lastName:text,:object]"
    );
    for map in [
        json!({"alice": 1, "bob": 2}),
        json!({"alice": 1}),
        json!({"alice": 1, "total": 1}),
        json!({"alice": {"id": 1}, "bob": {"id": 2}}),
        json!({"users": [{"alice": 1}]}),
        json!({"alice@example.com": 1, "/home/alice": "x", "10.0.0.7": true, "Alice Smith": [], "alice20431": {}}),
        json!({"ALICE_KEY": 1, "a1ice": "x"}),
        json!({"Carol": 1, "found": true}),
    ] {
        let paths = paths_of(map).to_lowercase();
        assert!(
            paths.contains('*')
                && ["lice", "1ice", "bob", "carol", "10.0"].iter().all(|it| !paths.contains(it)),
            "{paths}"
        );
    }
    let records = outlined(false, json!({}), &[text(json!({"isbn": "x", "shelf": 4}))]);
    assert!(!records.pick("mcp_shape", "paths")[0].contains("isbn"));
}

#[test]
fn a_result_that_is_huge_deep_wide_or_never_the_same_has_a_bounded_outline_and_a_flag() {
    let letters = |n: usize| {
        String::from_iter(n.to_string().bytes().flat_map(|it| ['_', char::from(it + 55)]))
    };
    let record = |n: usize| json!({format!("size{}", letters(n)): 1, "name": "x"});
    let fields = |value: Value| {
        let each = (0..100).map(|n| {
            (format!("size{}", letters(n)), if n == 0 { json!(1) } else { value.clone() })
        });
        Value::Object(each.collect())
    };
    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    let results = [text("x".repeat(17 << 20)), text(deep), text(fields(fields(json!("x"))))];
    let records = outlined(true, json!({}), &results);
    assert_eq!(
        records.calls("result_items flags"),
        ["- [partial_outline]", "1 [partial_outline]", "1 [partial_outline]"]
    );
    assert!(records.pick("mcp_shape", "paths").iter().all(|it| it.matches(',').count() < 2048));

    let records = outlined(true, json!({}), &Vec::from_iter((0..300).map(|n| text(record(n)))));
    assert_eq!(records.pick("mcp_shape", "result_shape").len(), 256);
    assert_eq!(records.calls("result_items result_shape flags")[299], "1 - [partial_outline]");
}

#[test]
fn values_are_stored_only_on_request_and_only_if_declared() {
    let with = |records_values| {
        let mut scene = Scene::stdio(|config| config.records_values = records_values);
        let schema = json!({"type": "object", "properties": {"status": {"enum": ["open"]}, "kind": {"enum": ["a"]}}});
        scene.client(request(1, "tools/list", json!({})));
        scene.server(result(1, json!({"tools": [{"name": "search", "inputSchema": schema}]})));
        let arguments = json!({"status": "open", "kind": "mine", "query": "mine", "limit": 250, "all": true, "password": 1234});
        scene.client(request(2, "tools/call", json!({"name": "search", "arguments": arguments})));
        scene.server(ok(2));
        scene.finish().calls("arg_values").remove(1)
    };
    assert_eq!(
        [with(false), with(true)],
        ["-", r#"{"all":"true","kind":"(unlisted)","limit":"100..999","status":"open"}"#]
    );
}

#[test]
fn a_call_that_has_waited_ten_seconds_is_pending_once_and_its_record_still_follows() {
    let mut scene = Scene::stdio(|_| {});
    scene.client(initialize());
    scene.server(welcome("4.2.0"));
    scene.client(call(1, "slow"));
    scene.client(call(2, "quick"));
    scene.client(request(3, "subscriptions/listen", json!({})));
    scene.wait(9.0);
    scene.server(ok(2));
    assert!(scene.so_far().pick("mcp_pending", "tool").is_empty());
    scene.wait(60.0);
    assert_eq!(scene.so_far().pick("mcp_pending", "tool server_version"), ["slow 4.2.0"]);
    scene.server(ok(1));
    let records = scene.finish();
    assert!(records.calls("id tool").contains(&records.pick("mcp_pending", "call_id tool")[0]));
}

#[test]
fn a_large_wide_and_deep_result_as_a_real_api_gives_has_a_whole_outline() {
    let user = json!({"id": 1, "name": "x", "url": "x", "type": "x", "email": "x", "title": "x", "state": 1});
    let nest = |inner: Value| json!({"id": 1, "owner": inner, "author": user, "user": user, "assignee": user, "parent": user});
    let item = (0..11).fold(json!("x".repeat(40_000)), |inner, _| nest(inner));
    let records = outlined(true, json!({}), &[text(json!(vec![item; 12]))]);
    assert_eq!(records.calls("result_items flags"), ["12 -"]);
    assert!(records.pick("mcp_shape", "paths")[0].matches(',').count() > 300);
}

#[test]
fn the_arguments_that_made_no_difference_to_a_list_are_named() {
    let mut scene = Scene::stdio(|_| {});
    let page = |offset: u32, first: u32| json!({"request_id": format!("r{offset}"), "data": {"offset": offset, "items": [first, first + 1]}});
    let issue = |title: &str| json!({"message": title, "labels": ["bug", "ui"]});
    for (id, (arguments, answer)) in [
        (json!({"q": "a"}), page(0, 0)),
        (json!({"q": "a", "offset": 2}), page(2, 2)),
        (json!({"offset": 4, "q": "a"}), page(4, 2)),
        (json!({"q": "a", "offset": 4}), page(4, 2)),
        (json!({"q": "b"}), page(0, 2)),
        (json!({"q": "c"}), issue("one")),
        (json!({"q": "d"}), issue("two")),
        (json!({"q": "e"}), json!([])),
    ]
    .into_iter()
    .enumerate()
    {
        scene.client(request(id, "tools/call", json!({"name": "search", "arguments": arguments})));
        scene.server(result(id, text(answer)));
    }
    let ignored = scene.finish().calls("ignored_arguments");
    assert_eq!(ignored, ["[]", "[]", "[offset]", "[]", "[offset,q]", "[]", "[]", "-"]);
}

#[test]
fn an_error_that_comes_as_a_success_keeps_its_masked_message_and_nothing_else() {
    let body =
        json!({"status": 401, "message": "no access to Rosalind for Oyelaran", "owner": "budget"});
    let records = outlined(true, json!({"name": "Rosalind"}), &[text(body)]);
    assert_eq!(
        records.calls("outcome failed flags error_class error_message"),
        ["ok false [suspected_error] auth HTTP 401: no access to <arg:name> for <masked>"]
    );
}

#[test]
fn progress_is_late_only_after_its_reply_and_not_for_a_token_that_is_used_again() {
    let mut scene = Scene::stdio(|_| {});
    let ask =
        |id: u32| request(id, "tools/call", json!({"name": "t", "_meta": {"progressToken": "p"}}));
    let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": "p"}});
    for id in [1, 2] {
        scene.client(ask(id));
        scene.server(&progress);
        scene.server(ok(id));
    }
    assert!(scene.so_far().pick("mcp_notice", "kind").is_empty());
    scene.server(&progress);
    assert_eq!(scene.finish().pick("mcp_notice", "kind"), ["late_progress"]);
}

#[test]
fn a_task_whose_end_is_pushed_counts_once_even_if_it_is_then_polled() {
    let mut scene = Scene::stdio(|_| {});
    let state = |status: &str| json!({"taskId": "t-1", "status": status, "result": {"isError": true, "content": [{"type": "text", "text": "disk full"}]}});
    let push = |status| json!({"jsonrpc": "2.0", "method": "notifications/tasks", "params": state(status)});
    scene.client(call(1, "export"));
    scene.server(result(1, json!({"resultType": "task", "taskId": "t-1"})));
    scene.server(push("working"));
    scene.wait(3.0);
    scene.server(push("completed"));
    scene.server(push("completed"));
    scene.client(request(2, "tasks/get", json!({"taskId": "t-1"})));
    scene.server(result(2, state("completed")));
    let records = scene.finish();
    assert_eq!(
        records.calls("method tool counted failed request_id"),
        [
            "tools/call export false false 1",
            "notifications/tasks export true true -",
            "tasks/get - false false 2"
        ]
    );
    assert_eq!(records.calls("error_message duration_ms")[1], "disk full 3000.0");
}

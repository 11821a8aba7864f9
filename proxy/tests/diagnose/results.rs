//! Releases that get worse and still succeed, recorded by the real wrapper.

use serde_json::{Value, json};

use super::rows::*;
use crate::support::*;

/// One session of six searches, whose results are JSON inside text unless they are strings.
fn session(logs: &Logs, build: &str, result: &dyn Fn(usize) -> Value) {
    let text = |n| result(n).as_str().map_or_else(|| result(n).to_string(), String::from);
    let requests: String = (0..6).map(|n| call_with(n, json!({"query": n})) + "\n").collect();
    let replies: String = (0..6).map(|n| result_with(n, &text(n), false) + "\n").collect();
    std::fs::write(logs.beside("replies"), replies).unwrap();
    let flags = ["--server", "crm", "--build", build];
    assert_eq!(run(&mut wrapped(logs, &flags, CONVERSING), requests).code(), 0);
}

fn upgrade(old: impl Fn(usize) -> Value, new: impl Fn(usize) -> Value) -> Logs {
    let logs = Logs::new();
    (0..3).for_each(|_| session(&logs, "crm@1.0.0", &old));
    session(&logs, "crm@1.1.0", &new);
    logs
}

/// One session may have had another task, so it gives only a lead. The second makes a cause.
fn proved_upgrade(old: impl Fn(usize) -> Value, new: impl Fn(usize) -> Value) -> Logs {
    let logs = upgrade(old, &new);
    let server = first_server(&logs);
    assert_eq!(
        json!([server["state"], server["suspects"][0]["value"]]),
        json!(["unknown", "crm@1.1.0"])
    );
    session(&logs, "crm@1.1.0", &new);
    logs
}

fn deals(n: usize, changes: Value) -> Value {
    let mut deal =
        over(json!({"id": n, "title": "A deal", "owner": "ann", "tags": ["new"]}), changes);
    deal.as_object_mut().unwrap().retain(|_, it| it != "gone");
    json!({"total": 2, "deals": [deal, deal]})
}

fn usual(n: usize) -> Value {
    deals(n, json!({}))
}

#[test]
fn a_search_that_now_finds_nothing_is_a_cause_however_it_says_so() {
    for nothing in [
        json!({"total": 0, "deals": []}),
        json!([]),
        json!("No deals match your query."),
        json!(""),
    ] {
        let logs = proved_upgrade(usual, |_| nothing.clone());
        let cause = &first_server(&logs)["causes"][0];
        assert_eq!([&cause["verdict"], &cause["symptom"]], ["cutover", "empty"], "{nothing}");
        assert_has(
            &told(&logs),
            &["search finds nothing in 12 of 12 calls; on 1.0.0, none of 18."],
        );
    }
}

#[test]
fn a_field_that_is_gone_null_empty_or_of_another_type_is_named_in_both_formats() {
    for (changes, symptom, field, words) in [
        (json!({"owner": "gone"}), "shape", "deals/*/owner", "is gone"),
        (json!({"owner": null}), "shape", "deals/*/owner", "is now null"),
        (json!({"id": "7"}), "shape", "deals/*/id", "is now text"),
        (json!({"tags": []}), "empty", "deals/*/tags", "is empty"),
    ] {
        let logs = proved_upgrade(usual, |n| deals(n, changes.clone()));
        let server = first_server(&logs);
        assert_eq!(
            json!([server["causes"][0]["symptom"], server["causes"][0]["fields"]]),
            json!([symptom, [field]])
        );
        assert_has(
            &told(&logs),
            &[&format!("to 1.1.0: `{field}` {words}."), "in 12 of 12 calls; on 1.0.0, none of 18."],
        );
        assert_eq!(logs.run("compact", &[]).code(), 0);
        assert_eq!(first_server(&logs), server);
    }
}

#[test]
fn added_and_optional_fields_other_spacing_and_an_empty_search_now_and_then_are_no_regression() {
    let optional =
        |n: usize| deals(n, if n < 2 { json!({"note": "call back"}) } else { json!({}) });
    let now_and_then =
        |n: usize| if n.is_multiple_of(3) { json!({"total": 0, "deals": []}) } else { usual(n) };
    for logs in [
        upgrade(usual, |n| deals(n, json!({"stage": "won"}))),
        upgrade(optional, usual),
        upgrade(usual, |n| serde_json::to_string_pretty(&usual(n)).unwrap().into()),
        upgrade(usual, now_and_then),
        upgrade(|n| deals(n, json!({"owner": null})), usual),
        upgrade(|_| json!([{"name": "a", "price": 1}]), |_| json!([{"city": "b", "count": 2}])),
    ] {
        let server = first_server(&logs);
        assert_eq!(
            json!([server["state"], server["causes"], server["form_changes"]]),
            json!(["steady", [], []])
        );
    }
}

#[test]
fn text_that_changes_its_form_is_told_and_not_called_worse() {
    let logs = upgrade(
        |_| json!("| id | name |\n|---:|:---|\n| 1 | ann |"),
        |_| json!("There is one deal, and Ann has it."),
    );
    let server = first_server(&logs);
    assert_eq!(
        json!([server["state"], server["form_changes"][0]["from"]]),
        json!(["steady", "markdown_table"])
    );
    let text = told(&logs);
    assert_has(
        &text,
        &[
            "With crm@1.1.0 the text of search changed its form, from a Markdown table to plain text.",
        ],
    );
    assert!(!text.contains("Healthy") && !text.contains("worse"), "{text}");
}

#[test]
fn a_value_or_a_range_of_an_argument_can_be_the_cause() {
    let with = |is_bad: fn(&str, &str) -> bool| {
        let rows = busy_day(|n| {
            let (status, limit) = (
                ["open", "closed", "archived"][n / 3 % 3],
                ["1..9", "10..99", "100..999", "1000..9999"][n / 9 % 4],
            );
            let values = json!({"arg_types": ["limit:integer", "status:string"], "arg_values": {"status": status, "limit": limit}});
            over(
                values,
                if n > 600 && tool_of(n) == "search" && is_bad(status, limit) {
                    failure("no table")
                } else {
                    json!({})
                },
            )
        });
        Logs::with("log.jsonl", rows)
    };
    let logs = with(|status, _| status == "archived");
    assert_has(
        &named(&first_server(&logs), "causes")[0],
        &["tool=search argument=status=archived"],
    );
    assert_has(&told(&logs), &["for search with `status` = \"archived\"."]);
    assert_has(
        &told(&with(|_, limit| limit.len() > 6)),
        &["for search with `limit` of 100 or more."],
    );
}

#[test]
fn captured_requests_give_the_value_too() {
    let with = |captures_all: bool| {
        let row = |n: usize| {
            let status = ["open", "closed", "archived"][n % 3];
            let is_broken = n > 150 && status == "archived";
            let error = if is_broken {
                failure("no table")
            } else if n.is_multiple_of(20) {
                failure("not found")
            } else {
                json!({})
            };
            let request = call_with(n, json!({"status": status, "query": format!("deal {n}")}));
            let ids = json!({"session_id": format!("s{n}"), "ts": at(10 * n)});
            let exchange = event("mcp_exchange", over(ids.clone(), json!({"request": request})));
            let is_captured = captures_all || error["failed"] == true;
            call_row(over(
                over(ids, json!({"arg_types": ["query:string", "status:string"]})),
                error,
            )) + if is_captured { &exchange } else { "" }
        };
        told(&Logs::with("log.jsonl", (0..300).map(row).collect::<String>()))
    };
    assert_has(&with(true), &["for search with `status` = \"archived\"."]);
    assert_has(
        &with(false),
        &["All 50 such calls that were captured have `status` = \"archived\"."],
    );
}

#[test]
#[cfg(unix)]
fn a_call_that_hangs_is_in_every_reader_before_it_ends_and_after_a_kill() {
    let logs = Logs::new();
    let mut wrapper =
        Running::start(&mut wrapped(&logs, &["--timeout-after", "1s"], "cat > /dev/null"));
    wrapper.send(&call(1));
    wait_until("it is pending", || !logs.records("mcp_pending").is_empty());
    for is_killed in [false, true] {
        if is_killed {
            wrapper.signal(nix::sys::signal::Signal::SIGKILL);
            wrapper.wait();
            assert_eq!(logs.run("compact", &[]).code(), 0);
        }
        assert_has(&logs.run("tail", &["--failed", "--no-follow"]).text(), &["search", "pending"]);
        assert_eq!(logs.report(&[])["servers"][0]["pending_calls"], 1);
        let ran = logs.run("diagnose", &[]);
        assert!(ran.code() == 1 && !ran.text().contains("Healthy"), "{}", ran.text());
        assert_has(&ran.text(), &["There is no reply yet to 1 call of search"]);
    }
}

#[test]
fn a_pending_call_that_ends_counts_once() {
    let pending = event(
        "mcp_pending",
        json!({"session_id": "s", "tool": "search", "method": "tools/call", "duration_ms": 10_000}),
    );
    let logs = Logs::with("log.jsonl", pending + &call_row(json!({"duration_ms": 12_000})));
    let server = &logs.report(&[])["servers"][0];
    assert_eq!([&server["calls"], &server["pending_calls"]], [1, 0]);
}

#[test]
fn the_cost_in_context_is_reported_by_build_and_its_growth_is_a_finding() {
    let tool = |name: &str, words| json!({"name": name, "description": "word ".repeat(words), "inputSchema": {"type": "object"}});
    let lists = contract("c1:4.1.6", "4.1.6", json!([tool("search", 10)]))
        + &contract("c1:4.2.0", "4.2.0", json!([tool("search", 10), tool("export", 2000)]))
            .replace(&at(0), &at(100));
    let calls = sessions(20, |n| {
        let bytes = if n == 19 { 120_000 } else { 400 };
        json!({"server_version": version(n >= 10), "contract_hash": format!("c1:{}", version(n >= 10)), "response_bytes": bytes})
    });
    let logs = Logs::with("log.jsonl", lists + &calls);
    let [old, new] = [0, 1].map(|it| logs.report(&[])["servers"][0]["context"][it].take());
    assert_eq!(
        json!([old["list_bytes"], old["tools"][0]["reply_tokens"], old["never_called"]]),
        json!([116, 1000, []])
    );
    assert_eq!(
        json!([new["build"], new["tools"][0]["max_reply_bytes"], new["never_called"]]),
        json!(["4.2.0", 120_000, ["export"]])
    );
    assert_has(
        &logs.run("report", &[]).text(),
        &["a list of 2 tools takes 10182 bytes, about 2546 tokens."],
    );
    assert_has(
        &told(&logs),
        &[
            "tool-list-grew: The tool list grew from about 29 to about 2546 tokens",
            "1 reply of search on 4.2.0 had more",
        ],
    );
}

#[test]
fn going_back_to_the_first_shape_is_no_second_regression() {
    let logs = proved_upgrade(usual, |n| deals(n, json!({"id": "7"})));
    session(&logs, "crm@1.0.0", &usual);
    let causes = first_server(&logs)["causes"].take();
    let told = |it: &Value| json!([it["value"], it["ongoing"]]);
    assert_eq!(
        Vec::from_iter(causes.as_array().unwrap().iter().map(told)),
        [json!(["crm@1.1.0", false])]
    );
    assert_eq!(logs.run("status", &[]).code(), 0);
}

#[test]
fn an_ignored_argument_is_a_cause_if_it_is_new_and_a_finding_if_it_was_always_so() {
    let paged = |before: Value| {
        let describe = |n: usize| {
            let ignored = if n >= 40 { json!(["offset"]) } else { before.clone() };
            json!({"server_version": version(n >= 40), "arg_types": ["offset:integer"], "result_items": 10, "ignored_arguments": ignored})
        };
        Logs::with("log.jsonl", sessions(70, describe))
    };
    assert_has(
        &told(&paged(json!([]))),
        &["4.2.0 replaced 4.1.6: calls that differ in `offset` get the very same list"],
    );
    // Older records do not say, so they are no better time.
    for before in [json!(["offset"]), json!(null)] {
        let server = first_server(&paged(before));
        assert_eq!(
            (&server["causes"], &server["findings"][0]["rule"]),
            (&json!([]), &json!("ignored-argument"))
        );
    }
}

#[test]
fn errors_sent_as_successes_have_signatures_and_are_not_new_for_being_newly_recognised() {
    let shape = event(
        "mcp_shape",
        json!({"result_shape": "s1:e", "paths": ["content/*/text:object", "content/*/text/status:number"]}),
    );
    let error = |text: &str| json!({"result_shape": "s1:e", "flags": ["suspected_error"], "error_message": text});
    let broken = sessions(200, |n| match n {
        _ if n % 10 == 0 => error("HTTP 404: no such page"),
        170.. => error("HTTP 503: unavailable"),
        _ => json!({}),
    });
    assert_has(
        &told(&Logs::with("log.jsonl", broken)),
        &["The new error: “HTTP 503: unavailable”", "As usual: 20 × “HTTP 404: no such page”"],
    );
    let upgraded = sessions(400, |n| match (n % 3, n < 250) {
        (0, true) => json!({"result_shape": "s1:e"}),
        (0, false) => error("HTTP 404: no such page"),
        _ => json!({}),
    });
    assert_eq!(diagnose(shape + &upgraded)["causes"], json!([]));
}

#[test]
fn a_changed_description_of_the_failing_tool_is_offered_as_the_reason() {
    let tools = |about: &str| json!([{"name": "search", "description": about, "inputSchema": {"type": "object"}}]);
    let lists = contract("c1:a", "4.1.6", tools("Finds notes. The areas are soil and rain."))
        + &contract("c1:b", "4.2.0", tools("Finds notes."));
    let with_error = |text: &'static str| {
        let describe = |n: usize| {
            let build = json!({"server_version": version(n >= 40), "contract_hash": if n >= 40 { "c1:b" } else { "c1:a" }});
            over(build, if n >= 40 && n.is_multiple_of(2) { failure(text) } else { json!({}) })
        };
        told(&Logs::with("log.jsonl", lists.clone() + &sessions(80, describe)))
    };
    assert_has(
        &with_error("Unknown area"),
        &["A likely reason: a description of search", "[-The areas are soil and rain.-]"],
    );
    assert!(!with_error("TypeError: x is not a function").contains("A likely reason"));
}

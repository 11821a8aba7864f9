//! What the proxy learns from tool lists in traffic.

use serde_json::{Value, json};

use super::servers::*;
use crate::support::*;

fn list(id: usize, cursor: Option<&str>) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": {"cursor": cursor}})
        .to_string()
        + "\n"
}

/// One more process in the same folder. The server answers each line with the next reply.
fn session(logs: &Logs, flags: &[&str], turns: &[(String, String)]) {
    std::fs::write(
        logs.beside("replies"),
        turns.iter().map(|turn| turn.1.trim_end().to_owned() + "\n").collect::<String>(),
    )
    .unwrap();
    let mut wrapper =
        Running::start(&mut wrapped(logs, &[&["--server", "crm"], flags].concat(), RECITING));
    for (request, _) in turns {
        wrapper.send(request.trim_end());
        wrapper.line();
    }
    assert_eq!(wrapper.close().stderr, "");
}

fn listing(version: &str, tools: Value) -> [(String, String); 2] {
    [
        (INITIALIZE.into(), reply(0, welcome(version))),
        (list(1, None), reply(1, json!({"tools": tools}))),
    ]
}

#[test]
fn a_change_is_drift_across_processes_and_a_new_version_or_another_order_is_not() {
    let logs = Logs::new();
    let tools = |required: Value, kind: &str| json!([{"name": "a", "inputSchema": {"type": "object", "required": required, "properties": {"x": {"type": kind}}}}, numbered_tools(0..1)[0]]);
    let mut shuffled = tools(json!(["y", "x"]), "number");
    shuffled.as_array_mut().unwrap().reverse();
    session(&logs, &[], &listing("1", tools(json!(["x", "y"]), "number")));
    session(&logs, &[], &listing("1", shuffled.clone()));
    session(&logs, &[], &listing("2", shuffled));
    assert_eq!(logs.pick("mcp_contract", "server_version"), ["1", "2"]);
    assert!(logs.records("mcp_drift").is_empty());

    session(&logs, &["--tenant", "another"], &listing("2", json!([])));
    session(&logs, &[], &listing("2", tools(json!(["x", "y"]), "integer")));
    let hashes = logs.sessions("contract_hash");
    assert!(hashes[0].starts_with("c1:") && hashes[..3].iter().all(|hash| *hash == hashes[0]));
    let expected =
        format!("{} {} breaking a: `x` went from number to integer", hashes[0], hashes[4]);
    assert_eq!(logs.pick("mcp_drift", "previous_hash contract_hash severity message"), [expected]);
    assert_has(&logs.run("report", &[]).text(), &["The tool list changed: 1 breaking"]);
}

#[test]
fn a_fleet_that_goes_back_and_forth_is_told_of_once_each_way() {
    let logs = Logs::new();
    for version in ["4.1.6", "4.2.0"].repeat(3) {
        session(&logs, &[], &listing(version, crm_tools(version)));
    }
    assert_eq!(logs.pick("mcp_drift", "server_version severity"), ["4.2.0 breaking", "4.1.6 info"]);
}

#[test]
fn only_all_the_pages_in_a_row_are_a_contract() {
    let first =
        (list(1, None), reply(1, json!({"tools": numbered_tools(0..8), "nextCursor": "2"})));
    // So Java and C# servers end a list, before 2026-07-28.
    let second =
        (list(2, Some("2")), reply(2, json!({"tools": numbered_tools(8..14), "nextCursor": ""})));
    let changed = (
        "{}".to_owned(),
        r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#.to_owned(),
    );
    let logs = Logs::new();
    session(&logs, &[], &[first.clone(), second.clone()]);
    for partial in [vec![first.clone()], vec![second.clone()], vec![first, changed, second]] {
        session(&logs, &[], &partial);
    }
    let contracts = logs.records("mcp_contract");
    let snapshot: Value = serde_json::from_str(contracts[0]["contract"].as_str().unwrap()).unwrap();
    assert_eq!(
        (contracts.len(), &snapshot["tools"], logs.records("mcp_drift").len()),
        (1, &numbered_tools(0..14), 0)
    );
    assert_eq!(logs.sessions("contract_hash")[1..], ["-"; 3]);
}

#[test]
fn calls_are_tagged_with_paths_and_keywords_and_never_with_values() {
    let config = json!({"anyOf": [{"type": "object", "additionalProperties": {"type": "integer"}}, {"type": "null"}]});
    let mut tools = crm_tools("4.1.6");
    tools[0]["inputSchema"]["properties"]["config"] = config;
    tools[0]["inputSchema"]["properties"]["filters"] =
        json!({"items": {"properties": {"status": {}}}});
    tools[0]["outputSchema"] = json!({"type": "object", "additionalProperties": false, "properties": {"rows": {"type": "array", "items": {"type": "string"}}}});
    let good = json!({"structuredContent": {"rows": ["a"]}});
    let calls = [
        (call_with(2, json!({"query": "MARK"})), good.clone(), "- -"),
        (
            call_with(2, json!({"limit": 0})),
            json!({"isError": true}),
            "[arguments/limit:minimum,arguments/query:required] -",
        ),
        (
            call_with(2, json!({"query": "", "includeArchived": true})),
            good.clone(),
            "- [undeclared_argument]",
        ),
        (
            call_with(2, json!({"query": "{}", "config": "{\"MARK\":1}"})),
            good.clone(),
            "[arguments/config:type] [stringified_argument]",
        ),
        (
            call_with(2, json!({"query": "", "config": {"MARK": "MARK"}})),
            good.clone(),
            "[arguments/config/*:type] -",
        ),
        (call(2), json!({"structuredContent": {"rows": [1]}}), "[structuredContent/rows/*:type] -"),
        (call(2), json!({}), "[structuredContent:required] -"),
        (
            call_with(2, json!({"query": "", "filters": [{"status": {"free": 1}}]})),
            good.clone(),
            "- -",
        ),
        (
            call_with(2, json!({"query": "", "filters": [{"state": 1}]})),
            good.clone(),
            "- [undeclared_argument]",
        ),
        (
            call(2),
            json!({"structuredContent": {"MARK": 1}}),
            "[structuredContent/*:additionalProperties] -",
        ),
        (call(2).replace("search", "other"), good, "- [unlisted_tool]"),
    ];
    let turns =
        calls.iter().map(|(request, result, _)| (request.clone(), reply(2, result.clone())));
    let logs = Logs::new();
    session(&logs, &[], &listing("4.1.6", tools).into_iter().chain(turns).collect::<Vec<_>>());
    assert_eq!(logs.calls("violations flags")[2..], calls.map(|case| case.2));
    assert!(
        logs.files("").iter().all(|file| !text(&std::fs::read(file).unwrap()).contains("MARK"))
    );
}

#[test]
fn a_hostile_schema_is_neither_fetched_nor_waited_for() {
    let elsewhere = Listener::new();
    let mut definitions: serde_json::Map<_, _> = (0..80)
        .map(|at| {
            (
                at.to_string(),
                json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", at + 1)}); 2]}),
            )
        })
        .collect();
    definitions
        .insert("80".into(), json!({"$ref": format!("http://{}/schema", elsewhere.address())}));
    let schema = json!({"type": "object", "properties": {"query": {"$ref": "#/$defs/0"}}, "$defs": definitions});
    let (logs, turns) =
        (Logs::new(), listing("1", json!([{"name": "search", "inputSchema": schema}])));
    session(&logs, &[], &[&turns[..], &[(call(2), ok(2))]].concat());
    assert_eq!(logs.calls("outcome violations flags")[2], "ok - [unchecked]");
    assert!(elsewhere.try_accept().is_none());
}

#[test]
fn without_sessions_a_list_applies_only_to_the_build_that_gave_it() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let pass = |request: String, version: Option<&str>, mut result: Value| {
        let mut request: Value = serde_json::from_str(&request).unwrap();
        request["params"]["_meta"] =
            json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
        result["_meta"] =
            json!({"io.modelcontextprotocol/serverInfo": version.map(|it| json!({"version": it}))});
        proxy.pass(
            &upstream,
            &post(&[], request.to_string()),
            &response("200 OK", &[], reply(1, result)),
        );
    };
    pass(list(1, None), Some("4.1.6"), json!({"tools": crm_tools("4.1.6")}));
    [Some("4.1.6"), Some("4.2.0"), None]
        .into_iter()
        .for_each(|version| pass(call(1), version, json!({})));
    // Two lists under one version: either server may be answering.
    pass(list(1, None), Some("4.1.6"), json!({"tools": crm_tools("4.2.0")}));
    pass(call(1), Some("4.1.6"), json!({}));
    proxy.stop();
    let has_hash: Vec<_> =
        proxy.logs.calls("contract_hash").iter().map(|hash| hash != "-").collect();
    assert_eq!(has_hash, [true, true, false, false, true, false]);
    assert_eq!(proxy.logs.pick("mcp_drift", "severity"), ["breaking"]);
}

#[test]
fn each_file_holds_the_contract_that_its_calls_name() {
    let logs = Logs::new();
    let calls = (2..30).map(|id| (call(id), ok(id)));
    session(
        &logs,
        &["--max-file-bytes", "4KiB"],
        &listing("1", crm_tools("4.1.6")).into_iter().chain(calls).collect::<Vec<_>>(),
    );
    assert!(logs.files(".jsonl").len() > 3);
    for file in logs.files(".jsonl") {
        assert_eq!(std::fs::read_to_string(file).unwrap().matches("mcp_contract").count(), 1);
    }
}

#[test]
fn a_snapshot_from_the_logs_is_the_contract_as_it_stood_even_after_the_logs_are_gone() {
    let logs = Logs::new();
    let mut times = Vec::new();
    for version in ["4.1.6", "4.2.0", "4.1.6"] {
        times.push(mcpblame_store::now().to_string());
        session(&logs, &[], &listing(version, crm_tools(version)));
    }
    let snapshot = |flags: &[&str]| {
        run(mcpblame().args(["snapshot", "--from-logs"]).arg(&logs.path).args(flags), "")
    };
    for _ in ["as JSONL", "as Parquet"] {
        assert_has(&snapshot(&["--at", &times[0]]).stderr, &["no contract had been seen by then"]);
        for (flags, version) in
            [(&["--at", &times[1]][..], "4.1.6"), (&["--at", &times[2]], "4.2.0"), (&[], "4.1.6")]
        {
            let taken = snapshot(flags).json();
            assert_eq!(
                (&taken["tools"], taken["serverInfo"]["version"].as_str()),
                (&crm_tools(version), Some(version))
            );
        }
        assert_eq!(logs.run("compact", &[]).code(), 0);
    }
    logs.files(".parquet").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!(snapshot(&["--contract", "4.2.0"]).json()["tools"], crm_tools("4.2.0"));

    (0..22).for_each(|count| session(&logs, &[], &listing("5", numbered_tools(0..count))));
    assert_eq!(logs.files(".json").len(), 20);
}

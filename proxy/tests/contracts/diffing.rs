use serde_json::{Value, json};

use super::servers::*;
use crate::support::*;

fn diff(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let files = Logs::with("old.json", old);
    files.write("new.json", new);
    run(mcpblame().current_dir(&files.path).args(["diff", "old.json", "new.json"]).args(flags), "")
}

fn incident(flags: &[&str]) -> Ran {
    diff(format!("{:#}", crm_tools("4.1.6")), crm_tools("4.2.0").to_string(), flags)
}

#[test]
fn the_incident_is_breaking_with_a_witness_and_the_calls_that_it_hits() {
    let sent =
        |session: &str, types: Value| call_row(json!({"session_id": session, "arg_types": types}));
    let archived = json!(["include_archived:boolean", "query:string"]);
    let other_side = call_row(json!({"side": "server", "arg_types": archived}));
    let rows = [
        sent("a", archived.clone()),
        sent("a", archived),
        sent("b", json!(["query:string", "typo:null"])),
        sent("c", json!([])),
        other_side,
    ];
    let logs = Logs::with("log.jsonl", rows.concat());
    let flags = ["--logs", logs.path.to_str().unwrap()];
    let ran = incident(&[&flags[..], &["--format", "json"]].concat());
    let change = &ran.json()["changes"][0];
    let shown =
        ["rule", "severity", "kind", "name", "path"].map(|key| change[key].as_str().unwrap());
    assert_eq!(
        (ran.code(), shown),
        (1, ["parameter-removed", "breaking", "tool", "search", "arguments/include_archived"])
    );
    assert_eq!(change["witness"], json!({"include_archived": true, "query": "a"}));
    assert_eq!(
        change["impact"],
        json!({"calls": 2, "sessions": 1, "total_calls": 4, "total_sessions": 3, "exact": true})
    );
    assert_has(
        &incident(&flags).text(),
        &["2 breaking", "hits: 2 of 4 recorded calls, in 1 of 3 sessions", "hits: 1 of 4"],
    );

    let mut capped = crm_tools("4.1.6");
    capped[0]["inputSchema"]["properties"]["query"]["maxLength"] = 5.into();
    assert_has(
        &diff(crm_tools("4.1.6").to_string(), capped.to_string(), &flags).text(),
        &["hits: at most 3 of 4"],
    );
    logs.write("more.jsonl", call_row(json!({"server": "search"})));
    assert_has(&incident(&flags).stderr, &["--server, from: crm, search"]);
}

#[test]
fn the_exit_code_follows_fail_on_and_what_is_accepted() {
    let widened = |flags: &[&str]| {
        diff(crm_tools("4.2.0").to_string(), crm_tools("4.1.6").to_string(), flags).code()
    };
    assert_eq!(
        [widened(&[]), widened(&["--fail-on", "warning"]), widened(&["--fail-on", "info"])],
        [0, 0, 1]
    );
    assert_eq!(incident(&["--fail-on", "never"]).code(), 0);
    assert_has(&incident(&["--accept", "input-closd"]).stderr, &["Did you mean `input-closed`?"]);

    let id =
        incident(&["--format", "json"]).json()["changes"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(incident(&["--accept", &id, "--accept", "input-closed:another"]).code(), 1);
    let known = Logs::with(
        "known",
        format!("\u{feff}# agreed\r\n{id}  # with the vendor\r\ninput-closed:search\r\n"),
    );
    let ran = incident(&["--accept-file", known.path.join("known").to_str().unwrap()]);
    assert_eq!(ran.code(), 0);
    assert_has(&ran.text(), &["2 accepted"]);
}

#[test]
fn every_form_of_a_tool_list_reads_alike_and_an_empty_diff_clears_nobody() {
    let tools = crm_tools("4.1.6");
    let result = json!({"tools": tools, "ttlMs": 5});
    let windows = format!("\u{feff}{result:#}").replace('\n', "\r\n");
    let forms: [Vec<u8>; 5] = [
        result.to_string().into(),
        reply(1, result.clone()).into(),
        format!("event: message\ndata: {}\n", reply(1, result)).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
    ];
    for form in forms {
        let ran = diff(tools.to_string(), form, &["--fail-on", "info"]);
        assert_eq!(ran.code(), 0, "{}", ran.stderr);
        assert_has(&ran.text(), &["no changes", "does not clear the server"]);
    }
}

#[test]
fn anything_else_exits_2_with_the_file_the_place_and_the_cause() {
    for (content, cause) in [
        ("", "line 1: the file is empty"),
        ("{\n  \"tools\": [,", "line 2, column 13: not JSON"),
        ("{\"name\": \"a\"}", "at tools: it is missing"),
        ("{\"result\": {\"tools\": {}}}", "at result.tools: expected a list"),
        ("[{\"name\": \"a\"}, 7]", "at tools[1]: expected an object with a `name`"),
        ("{\"tools\": [], \"nextCursor\": \"2\"}", "at nextCursor: this is one page"),
        ("{\"id\": 1, \"error\": {\"code\": -32601}}", "at error: this is a server's error"),
        (&"[".repeat(100_000), "line 1, column 128: not JSON: recursion limit"),
    ] {
        let ran = diff("[]", content, &[]);
        assert_eq!((ran.code(), ran.stdout.len()), (2, 0));
        assert_has(&ran.stderr, &[&format!("new.json, {cause}")]);
    }
}

#[test]
fn sarif_points_at_the_tool_in_the_old_file() {
    let sarif = incident(&["--format", "sarif"]).json();
    let (result, rules) =
        (&sarif["runs"][0]["results"][0], &sarif["runs"][0]["tool"]["driver"]["rules"]);
    assert_eq!(
        [&sarif["version"], &result["level"], &result["ruleId"]],
        ["2.1.0", "error", "parameter-removed"]
    );
    assert_eq!(rules[result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);
    let line = format!("{:#}", crm_tools("4.1.6"))
        .lines()
        .position(|line| line.contains("\"search\""))
        .unwrap()
        + 1;
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "old.json"}, "region": {"startLine": line}})
    );
}

#[test]
fn a_servers_text_stays_text_in_a_terminal_and_in_markdown() {
    let hostile =
        json!([{"name": "\u{1b}[2J|<img src=x>![a](https://h/b)@all\n#\u{e0041}"}]).to_string();
    assert!(!diff(&hostile, "[]", &[]).text().contains(['\u{1b}', '\u{e0041}']));
    let markdown = diff(&hostile, "[]", &["--format", "markdown"]).text();
    assert!(
        ["<img", "![", "https://", "@all", "\u{1b}"].iter().all(|it| !markdown.contains(it)),
        "{markdown}"
    );
    assert_eq!(markdown.lines().last().unwrap().matches('|').count(), 6);
}

#[test]
fn a_snapshot_and_a_contract_hash_of_format_version_1_stay_the_same() {
    let sample = format!("{}/proxy/tests/samples/v1/snapshot.json", env!("CARGO_MANIFEST_DIR"));
    let compared = run(mcpblame().args(["diff", &sample, &sample, "--format", "json"]), "").json();
    assert_eq!(
        (&compared["changes"], compared["old"]["contract_hash"].as_str()),
        (&json!([]), Some("c1:fcbef274a0a6f5367f36ee08"))
    );
}

#[test]
fn many_tools_that_change_in_one_way_are_told_together() {
    let tools = |is_read_only: bool| {
        let tool = |n| json!({"name": format!("get_{n}"), "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": is_read_only}});
        json!({"tools": Vec::from_iter((0..14).map(tool))}).to_string()
    };
    let text = diff(tools(true), tools(false), &[]).text();
    assert_has(&text, &["14 tools: ", "get_0 [", "get_13 ["]);
    assert_eq!(text.lines().count(), 4, "{text}");
}

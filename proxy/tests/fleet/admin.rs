use serde_json::json;

use crate::support::*;

fn exchange(proxy: &Proxy, upstream: &Listener, tool: &str, version: &str, error: Option<&str>) {
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}});
    let result = json!({
        "content": [{"type": "text", "text": error.unwrap_or("done")}],
        "isError": error.is_some(),
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "crm", "version": version}},
    });
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": result});
    proxy.pass(upstream, &post(&[], call.to_string()), &response("200 OK", &[], reply.to_string()));
}

#[test]
fn probes_pass_with_no_upstream_and_are_not_on_the_proxied_port() {
    let (proxy, upstream) = Proxy::with_upstream(&ADMIN);
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_has(&get(&proxy.process, path, &[]), &["HTTP/1.1 200 "]);
    }
    assert!(upstream.try_accept().is_none());
    assert_has(&get(&proxy.process, "/mcp", &[]), &["HTTP/1.1 404 ", "/metrics"]);
    proxy.pass_unchanged(
        &upstream,
        &request("GET /metrics", &[], ""),
        &response("200 OK", &[], "its own"),
    );
}

#[test]
fn the_port_takes_addresses_and_allowed_names_as_its_host() {
    let (proxy, _upstream) = Proxy::with_upstream(&["--admin", "0", "--allow-host", "crm.svc"]);
    for host in ["Host: 10.4.0.7:8809", "Host: [fd00::7]:8809", "Host: crm.svc:8809"] {
        assert_has(&get(&proxy.process, "/metrics", &[host]), &["HTTP/1.1 200 "]);
    }
    assert_has(
        &get(&proxy.process, "/metrics", &["Host: evil.example"]),
        &["403 ", "--allow-host"],
    );
}

#[test]
fn calls_failures_and_durations_are_told_apart_by_version_tool_and_outcome() {
    let (proxy, upstream) =
        Proxy::with_upstream(&["--admin", "0", "--server", "crm", "--build", "b7"]);
    exchange(&proxy, &upstream, "search", "4.1.6", None);
    exchange(&proxy, &upstream, "search", "4.1.6", None);
    exchange(&proxy, &upstream, "search", "4.2.0", Some("Invalid arguments"));
    proxy.logs.wait_for_calls(3);
    let labels = |version, outcome| {
        format!(
            r#"{{server="crm",side="client",server_version="{version}",build="b7",tool="search",outcome="{outcome}""#
        )
    };
    let (good, bad) = (labels("4.1.6", "ok"), labels("4.2.0", "tool_error"));
    assert_has(
        &get(&proxy.process, "/metrics", &[]),
        &[
            &format!("mcpblame_calls_total{good}}} 2\n"),
            &format!("mcpblame_calls_total{bad}}} 1\n"),
            &format!("mcpblame_failed_calls_total{bad},error_class=\"invalid_arguments\"}} 1\n"),
            &format!("mcpblame_call_duration_seconds_bucket{good},le=\"300\"}} 2\n"),
            "mcpblame_drifts_total{server=\"crm\",side=\"client\",severity=\"breaking\"} 0\n",
        ],
    );
}

#[test]
fn names_stay_text_and_cannot_grow_the_page_without_end() {
    let (proxy, upstream) = Proxy::with_upstream(&["--admin", "0", "--max-label-values", "2"]);
    exchange(&proxy, &upstream, "made_up", "1", Some("Tool made_up not found"));
    for tool in ["a\"} 9\nmcpblame_x{\\", "b", "c", "d"] {
        exchange(&proxy, &upstream, tool, "1", None);
    }
    exchange(&proxy, &upstream, "b", "2\u{1b}[2J", None);
    exchange(&proxy, &upstream, "b", "3", None);
    proxy.logs.wait_for_calls(7);
    let calls = |part| metric(&proxy.process, &["mcpblame_calls_total", part]);
    assert_eq!(calls("tool=\"a\\\"} 9\u{FFFD}mcpblame_x{\\\\\""), 1.0);
    assert_eq!([calls("tool=\"b\""), calls("tool=\"(other)\"")], [3.0, 3.0]);
    assert_eq!([calls("version=\"2\u{FFFD}[2J\""), calls("version=\"(other)\"")], [1.0, 1.0]);
    assert_eq!(metric(&proxy.process, &["label_overflows"]), 3.0);
}

#[test]
#[cfg(unix)]
fn a_drift_and_records_that_cannot_be_written_are_counted() {
    let (proxy, upstream) = Proxy::with_upstream(&["--admin", "0", "--log-file", "/dev/null/log"]);
    for tool in ["old", "new"] {
        let tools = json!([{"name": tool, "inputSchema": {"type": "object"}}]);
        let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}).to_string();
        let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
        proxy.pass(&upstream, &post(&[], list), &response("200 OK", &[], reply));
    }
    wait_until("both are counted", || {
        metric(&proxy.process, &["drifts_total", "breaking"]) == 1.0
            && metric(&proxy.process, &["lost_records", "write_failed", "\"call\""]) == 2.0
    });
}

#[test]
fn an_admin_port_that_is_taken_is_named() {
    let (taken, logs) = (Listener::new(), Logs::new());
    let ran =
        run(&mut Proxy::command(&logs, "http://127.0.0.1:1/", &["--admin", &taken.address()]), "");
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["--admin cannot listen on", &taken.address()]);
}

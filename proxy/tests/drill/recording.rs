use serde_json::json;

use super::bench::*;
use crate::support::*;

#[test]
fn a_drills_records_are_flagged_and_no_reader_counts_them_unasked() {
    let bench = Bench::new(&format!("{TOOLS}{CALLS}{}", scenario("cut", "'cut'")));
    assert_eq!(bench.run(&["--server", "crm"]).code(), 0);
    let logs = &bench.0;
    for event in ["mcp_call", "mcp_session_start", "mcp_session", "mcp_contract"] {
        let flags = logs.pick(event, "flags");
        assert!(!flags.is_empty() && flags.iter().all(|it| it.contains("injected")), "{event}");
    }
    assert!(
        logs.calls("tool outcome labels")
            .contains(&"read unanswered {campaign:drill,scenario:cut}".into())
    );
    for command in ["report", "diagnose", "sql"] {
        assert_has(&logs.run(command, &[]).stderr, &["only the records of drills: add --injected"]);
    }

    logs.write("real.jsonl", call_rows(4, json!({"server": "crm"})));
    for _ in ["as JSONL", "as Parquet"] {
        let calls = |command, flags: &[&str]| {
            let servers =
                logs.run(command, &[&["--format=json"], flags].concat()).json()["servers"].take();
            servers.as_array().unwrap().iter().map(|it| it["calls"].as_u64().unwrap()).sum::<u64>()
        };
        assert_eq!(
            ["report", "diagnose"].map(|it| [calls(it, &[]), calls(it, &["--injected"])]),
            [[4, 12]; 2]
        );
        let failures = |flags: &[&str]| {
            logs.run("tail", &[&["--no-follow", "--failed", "--tool=read"], flags].concat()).text()
        };
        assert!(failures(&[]).is_empty() && failures(&["--injected"]).contains("unanswered"));
        assert_eq!(logs.run("compact", &[]).code(), 0);
    }
}

#[test]
fn the_proxies_have_no_flag_that_injects() {
    for command in ["stdio", "http"] {
        let help = run(mcpblame().args([command, "--help-all"]), "").text().to_lowercase();
        assert!(help.contains("--log-dir") && !help.contains("inject") && !help.contains(" fault"));
    }
}

use serde_json::json;

use super::rows::*;
use crate::support::*;

const HOSTILE: &str = "\u{1b}[2J<script>alert(1)</script>\n# | [x](http://evil) @all \u{202e}`";

fn hostile_logs() -> Logs {
    let text = |what: &str| format!("{what}{HOSTILE}");
    let tools = |description| json!([{"name": text("tool"), "description": description, "inputSchema": {"type": "object"}}]);
    let calls = sessions(100, |n| {
        let is_new = n % 4 == 0;
        json!({
            "server_version": text(version(is_new)), "contract_hash": text(version(is_new)), "failed": is_new,
            "tool": text("tool"), "tenant": text(&(n % 3).to_string()), "labels": {text("key"): text(&(n % 7).to_string())},
            "arg_types": [format!("{}:string", text(&(n % 5).to_string()))], "error_message": text("10.0.0.1 "),
        })
    });
    let contracts = [false, true]
        .map(|is_new| contract(&text(version(is_new)), "", tools(text(version(is_new)))));
    let noise = event("mcp_notice", json!({"kind": "stdout_noise", "message": HOSTILE}));
    Logs::with(
        "log.jsonl",
        (calls + &contracts.concat() + &noise).replace("\"crm\"", &json!(HOSTILE).to_string()),
    )
}

#[test]
fn a_servers_text_stays_text() {
    let logs = hostile_logs();
    let printed = |format| logs.run("diagnose", &["--all", "--format", format]).text();
    for format in ["text", "markdown", "html"] {
        assert!(!printed(format).contains(['\u{1b}', '\u{202e}']), "{format}");
        assert!(!printed(format).contains("\n# "), "{format}");
    }
    for markup in ["<script", "[x](", "http://", "@all", " | [", " `\n"] {
        assert!(!printed("markdown").contains(markup), "{markup}");
    }
    assert!(!printed("html").contains("<script") && printed("html").contains("&lt;script&gt;"));
    let server = first_server(&logs);
    assert_eq!(
        [&server["server"], &server["causes"][0]["value"]],
        [HOSTILE, &format!("4.2.0{HOSTILE}")]
    );
}

#[test]
fn findings_give_way_to_the_screen_unless_all_are_asked_for() {
    let rows = sessions(400, |n| {
        let message = format!("failed: SELECT id FROM t{} at 10.0.0.1", n % 8);
        json!({"tool": format!("t{}", n % 8), "server_version": version(n % 5 == 0), "failed": n % 5 == 0, "error_message": message})
    });
    let logs = Logs::with("log.jsonl", rows);
    let [short, long] = [&[][..], &["--all"]].map(|flags| logs.run("diagnose", flags).text());
    assert!(
        short.lines().count() <= 24 && short.lines().all(|line| line.chars().count() <= 100),
        "{short}"
    );
    assert!(short.starts_with("crm: Fleet split: "));
    assert!(!short.contains("leaked-internals"), "nearly every server has such findings");
    assert_eq!(long.matches("! leaked-internals").count(), 8);
}

#[test]
fn the_ending_of_the_output_file_chooses_the_format() {
    let logs = Logs::with(
        "log.jsonl",
        sessions(50, |n| json!({"server_version": version(n % 2 == 0), "failed": n % 2 == 0})),
    );
    for (name, start) in [
        ("a.html", "<!DOCTYPE html>"),
        ("a.md", "## crm: fleet"),
        ("a.JSON", "{"),
        ("a", "crm: Fleet split"),
    ] {
        let ran = logs.run("diagnose", &["-o", logs.beside(name).to_str().unwrap()]);
        assert_eq!((ran.code(), &*ran.text()), (1, ""));
        assert!(std::fs::read_to_string(logs.beside(name)).unwrap().starts_with(start), "{name}");
    }
    let ran = logs.run("diagnose", &["-o", logs.beside("none/a.html").to_str().unwrap()]);
    assert!(ran.code() == 2 && ran.stderr.contains("cannot write"));
}

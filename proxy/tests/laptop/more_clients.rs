//! Settings in other shapes than `command` with `args`, flags that are passed on, and the bridge.

use std::fs;

use serde_json::{Value, json};

use super::home::{Laptop, YES, entry, savings, servers_in};
use crate::support::*;

const OPENCODE: &str = r#"{
	// für Größe
	"mcp": {
		"files": {"type": "local", "command": ["npx", "-y", "files"], "environment": {"TOKEN": "s3cr3t-value"}},
		"alone": {"type": "local", "command": [
			"serve" // why
		]},
		"hosted": {"type": "remote", "url": "https://h.example/mcp", "headers": {"X-Key": "s3cr3t-value"}},
		"off": {"enabled": false},
	},
}"#;
const ZED: &str = r#"{"context_servers": {
	"flat": {"command": "npx", "args": ["files"]},
	"nested": {"command": {"path": "npx", "args": ["files"], "env": null}, "settings": {}},
	"bare": {"command": {"path": "serve"}},
	"extension": {"settings": {}},
}}"#;
const USUAL: &str = r#"{"mcpServers": {
	"files": {"command": "npx", "args": ["files"], "disabled": false},
	"hosted": {
		"type": "streamableHttp",
		"url": "https://h.example/mcp?key=k3y",
		"headers": {"Authorization": "Bearer s3cr3t-value"}
	}
}}"#;
const CODEX: &str =
    "[mcp_servers.hosted]\nurl = 'http://h.example/mcp' # für Größe\nrequired = true\n";

#[test]
fn each_shape_is_wrapped_or_bridged_and_comes_back_byte_for_byte() {
    let files = [
        (".config/opencode/opencode.jsonc", OPENCODE),
        (".config/zed/settings.json", ZED),
        (
            ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            USUAL,
        ),
        ("project/.kiro/settings/mcp.json", USUAL),
        (".codex/config.toml", CODEX),
    ];
    for saving in 0..savings("").len() {
        let laptop = Laptop::new();
        let paths = files.map(|(name, text)| laptop.0.write(name, &savings(text)[saving]));
        let contents = || paths.each_ref().map(|path| fs::read(path).unwrap());
        let (before, listing) = (contents(), laptop.0.files(""));
        let printed = laptop.run("wrap", &["--yes", "--command", "mcpblame", "--bridge"]).text();
        assert_has(
            &printed,
            &[
                "Wrapped 11 servers in 5 files",
                "+ mcpblame stdio --server alone -- serve",
                "+ mcpblame stdio --server nested -- npx files",
                "+ mcpblame stdio --server hosted -- npx -y mcp-remote@0.15.1 http://h.example/… --protocol auto --enable-proxy --allow-http",
            ],
        );
        assert!(!printed.contains("s3cr3t") && !printed.contains("k3y"), "{printed}");
        if saving == 0 {
            let hosted = &servers_in(&paths[2])["hosted"];
            assert_eq!(
                (&hosted["type"], &hosted["env"]),
                (&json!("stdio"), &json!({"HEADER_1_SECRET": "Bearer s3cr3t-value"}))
            );
            assert_has(
                &hosted["args"].to_string(),
                &[r#""--header","Authorization:${HEADER_1_SECRET}""#],
            );
        }
        assert_has(&laptop.run("unwrap", &["--yes"]).text(), &["Unwrapped 11 servers"]);
        assert!(contents() == before && laptop.0.files("") == listing);
    }
}

#[test]
fn a_format_that_we_do_not_know_is_called_that() {
    let laptop = Laptop::new();
    for (name, text) in [
        ("a.json", r#"{"extensions": {"crm": {"cmd": "crm"}}}"#),
        ("b.json", r#"{"mcpServers": [{"name": "crm", "command": "crm"}]}"#),
        ("c.yaml", "extensions:\n  crm:\n    cmd: crm\n"),
    ] {
        laptop.0.write(&format!("project/{name}"), text);
        for ran in [laptop.run("wrap", &[name, "--yes"]), laptop.run("audit", &[name])] {
            assert!(
                ran.code() == 2 && ran.stderr.contains("a format that mcpblame does not know"),
                "{}",
                ran.stderr
            );
            assert!(!(ran.text() + &ran.stderr).contains("no MCP servers"));
        }
    }
}

fn arguments(path: &std::path::PathBuf) -> String {
    let words = servers_in(path)["crm"]["args"].take();
    words.as_array().unwrap().iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

#[test]
fn recording_flags_are_passed_on_and_can_be_changed_later() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("crm --capture x")}));
    let before = fs::read(&path).unwrap();
    let wrap = |flags: &[&str]| laptop.run("wrap", &[&YES, flags].concat());
    wrap(&["--capture", "errors", "--label", "team=a"]);
    assert_eq!(
        arguments(&path),
        "stdio --server crm --capture=errors --label=team=a -- crm --capture x"
    );
    wrap(&["--capture", "none"]);
    assert_eq!(
        arguments(&path),
        "stdio --server crm --label=team=a --capture=none -- crm --capture x"
    );
    assert_has(&wrap(&["--capture", "none"]).text(), &["already wrapped"]);
    assert_eq!(wrap(&["--capture", "some"]).code(), 2);
    laptop.run("unwrap", &["--yes"]);
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
#[cfg(unix)]
fn a_folder_that_only_the_shell_knows_is_written_into_the_entry_and_the_old_one_is_still_read() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("crm")}));
    let state = laptop.0.path.join("state");
    let with_variable =
        |words: &[&str]| run(laptop.command(BINARY, words).env("XDG_STATE_HOME", &state), "");
    with_variable(&[&["wrap"], &YES[..]].concat());
    assert_has(&arguments(&path), &[&format!("--log-dir={}/mcpblame --", state.display())]);
    laptop.0.write(".local/state/mcpblame/old.jsonl", call_row(json!({})));
    assert_has(&with_variable(&["tail", "--no-follow"]).text(), &["search"]);
}

#[test]
fn an_allowlist_of_commands_is_warned_of() {
    let (laptop, _) = Laptop::with(".claude.json", json!({"crm": entry("crm")}));
    laptop
        .0
        .write(".claude/settings.json", r#"{"allowedMcpServers": [{"serverCommand": ["crm"]}]}"#);
    assert_has(
        &laptop.run("wrap", &["--dry-run"]).text(),
        &["settings.json allows servers by their exact command"],
    );
}

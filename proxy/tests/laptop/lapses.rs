//! The user's own files, held against the tools that a server offers now.

use serde_json::{Value, json};

use super::home::{Laptop, entry};
use super::status::{LOG, session, write_old};
use crate::support::*;

const OLD: [&str; 5] = ["search", "edit", "run_sql_script", "drop_table", "export"];
const NEW: [&str; 3] = ["search", "edit", "run_sql_script_unsafe"];

/// Three sessions of a release that lists these tools.
pub(super) fn release(version: &str, hours: i64, tools: &[&str]) -> String {
    let tool = |name| json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}});
    let (hash, tools) = (format!("c1:{version}"), Vec::from_iter(tools.iter().map(tool)));
    let listed = json!({
        "event": "mcp_contract", "server": "crm", "contract_hash": hash, "server_version": version,
        "build": format!("crm@{version}"), "contract": json!({"tools": tools}).to_string(),
    });
    let calls: String = (0..3).map(|it| session(hours - it, version, json!({}))).collect();
    let with_hash = format!("\"contract_hash\":\"{hash}\",\"transport\"");
    format!("{listed}\n{}", calls.replace("\"transport\"", &with_hash))
}

fn upgraded() -> Laptop {
    let (laptop, _) = Laptop::with(".claude.json", json!({"crm": entry("npx crm")}));
    laptop.0.write(LOG, release("1.0.0", 9, &OLD) + &release("1.1.0", 5, &NEW));
    laptop
}

fn lapsed(laptop: &Laptop) -> Vec<String> {
    let told = |it: &Value| {
        let [effect, tool] = ["effect", "tool"].map(|key| it[key].as_str().unwrap());
        format!("{} {effect} {tool}", it["line"])
    };
    let answer = laptop.run("status", &["--format", "json"]).json();
    answer["servers"][0]["lapsed"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn a_deny_rule_that_has_lapsed_is_told_until_the_user_mends_it() {
    let laptop = upgraded();
    let deny = |tools: &[&str]| {
        let rules: Vec<_> = tools.iter().map(|it| format!("mcp__crm__{it}")).collect();
        let settings = json!({"permissions": {"deny": rules}});
        laptop.0.write(".claude/settings.json", format!("{settings:#}"));
    };
    deny(&["run_sql_script"]);
    for command in [&["status"][..], &["audit"], &["diff", "crm"]] {
        let ran = laptop.run(command[0], &command[1..]);
        assert_has(
            &ran.text(),
            &["settings.json, line 4 names `run_sql_script`", "be `run_sql_script_unsafe` now"],
        );
        assert!(ran.code() == 1 && !ran.text().contains("All is well"), "{command:?}");
    }
    let hook = laptop.run("status", &["--hook"]).text();
    assert_has(&hook, &["the deny rule in", "line 4 has lapsed"]);
    assert!(!hook.contains("run_sql"), "{hook}");

    deny(&["run-sql-script-unsafe"]);
    assert_has(&laptop.run("audit", &[]).text(), &["does not offer"]);
    deny(&["run_sql_script"]);
    laptop.run("accept", &["crm"]);
    assert_eq!(laptop.run("status", &[]).code(), 1);

    for mended in [&["run_sql_script", "run_sql_script_unsafe"][..], &["run_sql_*"], &["*"]] {
        deny(mended);
        assert_has(&laptop.run("status", &[]).text(), &["All is well."]);
        assert_eq!(laptop.run("status", &["--hook"]).text(), "");
    }
}

#[test]
fn each_clients_own_syntax_is_read() {
    let server = r#""crm": {"command": "npx", "args": ["crm"]"#;
    let codex = "[mcp_servers.crm]\ncommand = 'npx'\nargs = ['crm']\n";
    let opencode = r#"{"mcp": {"crm": {"command": ["npx", "crm"]}},"#;
    let plain = format!("{{\"mcpServers\": {{{server}}}}}}}");
    let policy = "[[rule]]\nmcpName = 'crm'\ntoolName = 'TOOL'\ndecision = 'ask_user'";
    let hook = r#"{"hooks": {"PreToolUse": [{"matcher": "Bash|mcp__crm__TOOL"}]}}"#;
    #[rustfmt::skip]
    let cases: [(&[(&str, &str)], &str); 10] = [
        (&[("project/.claude/settings.local.json", r#"{"permissions": {"ask": ["mcp__crm__TOOL"]}}"#)], "1 ask"),
        (&[(".claude/settings.json", hook)], "1 hook"),
        (&[(".claude/agents/dba.md", "--- \r\nname: dba\ndisallowedTools: Bash, mcp__crm__TOOL\n--- \n")], "3 deny"),
        (&[(".claude/skills/sql/SKILL.md", "---\nallowed-tools:\n  - mcp__crm__TOOL\n---\n")], "3 allow"),
        (&[(".codex/config.toml", &format!("{codex}disabled_tools = ['TOOL']"))], "4 deny"),
        (&[(".codex/config.toml", &format!("{codex}[mcp_servers.crm.tools.TOOL]\napproval_mode = 'prompt'"))], "4 ask"),
        (&[(".gemini/settings.json", &format!("{{\"mcpServers\": {{{server},\n\"excludeTools\": [\"TOOL\"]}}}}}}"))], "2 deny"),
        (&[(".gemini/settings.json", &plain), (".gemini/policies/crm.toml", policy)], "3 ask"),
        (&[("project/opencode.json", &format!("{opencode}\n\"tools\": {{\"crm_TOOL\": false}}}}"))], "2 deny"),
        (&[(".cursor/mcp.json", &plain), (".cursor/cli-config.json", r#"{"permissions": {"deny": ["Mcp(crm:TOOL)"]}}"#)], "1 deny"),
    ];
    for (files, wanted) in cases {
        let laptop = upgraded();
        for (tool, wanted) in [("search", None), (OLD[2], Some(format!("{wanted} {}", OLD[2])))] {
            for (name, text) in files {
                laptop.0.write(name, text.replace("TOOL", tool));
            }
            assert_eq!(lapsed(&laptop), Vec::from_iter(wanted), "{files:?}");
        }
    }
}

#[test]
fn a_name_in_prose_counts_only_where_it_can_mean_nothing_else() {
    let laptop = upgraded();
    let lines = [
        "Always export your work.",
        "Call drop_table in the migrations.",
        "See scripts/run_sql_script.sh, and my_run_sql_script.",
        "Ask before you use the CRM's drop_table.",
        "Reports come from `mcp__crm__export`.",
        "Prefer run_sql_script.",
    ];
    laptop.0.write("project/CLAUDE.md", lines.join("\n\n"));
    assert_eq!(
        lapsed(&laptop),
        ["7 mention drop_table", "9 mention export", "11 mention run_sql_script"]
    );
    assert_eq!(laptop.run("status", &["--hook"]).text(), "");
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_rest_is_checked() {
    let laptop = upgraded();
    laptop.0.write("project/.claude/settings.json", "{\"permissions\":\n[}");
    laptop.0.write(".claude/skills/big/SKILL.md", "a".repeat(2 << 20));
    laptop.0.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__crm__export"]}}"#);
    assert_has(&laptop.run("status", &[]).stderr, &["settings.json", "line 2", "SKILL.md"]);
    assert_eq!(lapsed(&laptop), ["1 deny export"]);
}

#[test]
fn unused_tools_are_ranked_with_the_setting_that_saves_them() {
    let laptop = upgraded();
    let codex = "[mcp_servers.crm]\ncommand = 'npx'\nargs = ['crm']\n";
    laptop.0.write(".codex/config.toml", codex);
    let rule = r#""deny": ["mcp__crm__run_sql_script_unsafe"]"#;
    let setting = r#"disabled_tools = ["run_sql_script_unsafe"]"#;
    let context = || laptop.run("status", &["--context"]).text();
    assert_has(&context(), &["1. crm: about", "1 of 3 tools", rule, setting]);

    laptop.0.write(".codex/config.toml", format!("{codex}{setting}"));
    laptop.0.write(".claude/settings.json", format!("{{\"permissions\": {{{rule}}}}}"));
    assert_has(&context(), &["Every tool on record has been called, or is switched off."]);
}

#[test]
fn a_lapse_is_still_told_when_no_call_of_the_old_release_is_left() {
    let (laptop, _) = Laptop::with(".claude.json", json!({"crm": entry("npx crm")}));
    let mut old: Value =
        serde_json::from_str(release("1.0.0", 9, &OLD).lines().next().unwrap()).unwrap();
    old["ts"] = json!("2026-01-01T00:00:00Z");
    write_old(&laptop, "contracts/crm-123456/c1_old.json", &format!("{old}\n"), 100);
    laptop.0.write(LOG, release("1.1.0", 5, &NEW));
    let settings = json!({"permissions": {"deny": ["mcp__crm__run_sql_script"]}});
    laptop.0.write(".claude/settings.json", settings.to_string());
    assert_eq!(lapsed(&laptop), ["1 deny run_sql_script"]);
    assert_eq!(laptop.run("status", &[]).code(), 1);

    old["build"] = json!("other@1.0.0");
    write_old(&laptop, "contracts/crm-123456/c1_old.json", &format!("{old}\n"), 100);
    assert_eq!(laptop.run("status", &[]).code(), 0);
}

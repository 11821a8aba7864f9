//! Several projects on one laptop, and the way in and out of all of them.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::home::{Laptop, YES, entry, savings, servers_in};
use super::status::{LOG, broken_upgrade, session};
use crate::support::*;

/// This project runs `lite`, and one that Claude Code lists runs `crm`, both under the key `crm`.
fn two_projects() -> (Laptop, [PathBuf; 2]) {
    let (laptop, here) = Laptop::with("project/.mcp.json", json!({"crm": entry("npx lite")}));
    let servers = json!({"mcpServers": {"crm": entry("npx crm")}});
    let there = laptop.0.write("shop/.mcp.json", servers.to_string());
    let listed = json!({"projects": {there.parent().unwrap().to_str().unwrap(): {}}});
    laptop.0.write(".claude.json", listed.to_string());
    let lite = [1, 2].map(|it| session(it, "2.0.0", json!({}))).concat().replace("crm@", "lite@");
    laptop.0.write(LOG, broken_upgrade() + &lite);
    (laptop, [here, there])
}

#[test]
fn one_key_with_two_packages_is_two_servers_and_the_hook_speaks_of_this_project() {
    let (laptop, [here, there]) = two_projects();
    assert_has(&laptop.run("status", &[]).text(), &["crm (crm) is worse since", "crm (lite)"]);
    assert_eq!(laptop.run("status", &["--hook"]).text(), "");
    let mut hook = laptop.command(BINARY, &["status", "--hook"]);
    assert_has(&run(hook.current_dir(there.parent().unwrap()), "").text(), &["crm is worse"]);

    laptop.run("pin", &["crm", "--yes"]);
    assert_eq!(servers_in(&here)["crm"], entry("npx lite"));
    assert_has(&servers_in(&there).to_string(), &["crm@1.0.0"]);
}

#[test]
fn unwrap_all_restores_every_project_and_leaves_only_the_logs() {
    let (laptop, files) = two_projects();
    let contents = || files.each_ref().map(|it| fs::read(it).unwrap());
    let before = contents();
    assert_has(&laptop.run("wrap", &["--hook", "--yes"]).text(), &["Wrapped 2 servers"]);
    assert_has(&laptop.run("pin", &["--yes"]).text(), &["Pinned 1 server"]);
    let hook = laptop.0.path.join(".claude/settings.json");
    assert_has(&fs::read_to_string(&hook).unwrap(), &["SessionStart", "status --hook"]);

    assert_eq!(laptop.run("unwrap", &["--all", "--yes"]).code(), 0);
    assert_eq!(contents(), before);
    let state = laptop.0.path.join(".local/state");
    assert_eq!(mcpblame_store::entries(&state), [state.join("mcpblame")]);
    assert!(!hook.exists());
}

#[test]
#[cfg(unix)]
fn a_file_that_wrap_made_in_a_new_folder_goes_again_where_the_home_is_a_link() {
    let (laptop, _) = two_projects();
    let link = laptop.0.beside("home");
    std::os::unix::fs::symlink(&laptop.0.path, &link).unwrap();
    for words in [["wrap", "--hook", "--yes"], ["unwrap", "--all", "--yes"]] {
        assert_eq!(run(laptop.command(BINARY, &words).env(HOME, &link), "").code(), 0);
    }
    let left = [".claude/settings.json", ".local/state/mcpblame-wrap"];
    assert_eq!(left.map(|path| link.join(path).exists()), [false; 2]);
}

#[test]
fn the_hook_goes_in_once_beside_the_users_own_and_comes_out_byte_for_byte() {
    let own = r#"{"hooks": [{"type": "command", "command": "date"}]}"#;
    let texts = [
        "{}".into(),
        "{\n\t\"model\": \"é\"\n}\n".into(),
        "{\n\t\"hooks\": {}\n}\n".into(),
        "{\"hooks\": {\"SessionStart\": []}}".into(),
        format!("{{\n\t\"hooks\": {{\n\t\t\"SessionStart\": [\n\t\t\t{own}\n\t\t]\n\t}}\n}}\n"),
    ];
    for saved in texts.iter().flat_map(|text| savings(text)) {
        let (laptop, _) = Laptop::with(".claude.json", json!({"crm": entry("npx crm")}));
        let path = laptop.0.write(".claude/settings.json", &saved);
        let wrap = || {
            assert_eq!(laptop.run("wrap", &[&YES[..], &["--hook"]].concat()).code(), 0);
            fs::read(&path).unwrap()
        };
        let once = wrap();
        assert!(once != saved && wrap() == once);
        laptop.run("unwrap", &["--yes"]);
        assert_eq!(fs::read(&path).unwrap(), saved);
    }
}

#[test]
fn claude_codes_plugins_are_read_wherever_they_declare_their_servers() {
    let laptop = Laptop::new();
    let write = |name: &str, value: serde_json::Value| {
        laptop.0.write(&format!(".claude/{name}"), value.to_string());
    };
    let folder = |name: &str| laptop.0.path.join(".claude").join(name);
    let servers = |key: &str| json!({key: entry(&format!("npx {key}-mcp"))});
    let installed = ["apart", "listed", "off"]
        .map(|name| (format!("{name}@shop"), json!([{"installPath": folder(name)}])));
    let installed = serde_json::Map::from_iter(installed);
    write("plugins/installed_plugins.json", json!({"plugins": installed}));
    write("plugins/known_marketplaces.json", json!({"shop": {"installLocation": folder("shop")}}));
    write("settings.json", json!({"enabledPlugins": {"off@shop": false}}));
    write("apart/.claude-plugin/plugin.json", json!({"mcpServers": "./servers.json"}));
    write("apart/servers.json", json!({"mcpServers": servers("apart")}));
    write("off/.mcp.json", json!({"mcpServers": servers("off")}));
    let plugins = ["listed", "other"].map(|it| json!({"name": it, "mcpServers": servers(it)}));
    write("shop/.claude-plugin/marketplace.json", json!({"plugins": plugins}));

    let ran = laptop.run("audit", &[]);
    assert_has(&ran.text(), &["npx apart-mcp", "npx listed-mcp"]);
    assert!(!ran.text().contains("off-mcp") && !ran.text().contains("other-mcp"));
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_good_day_of_a_pinned_project_does_not_clear_one_that_has_the_bad_release() {
    let (laptop, _) = Laptop::with("project/.mcp.json", json!({"crm": entry("npx crm@1.0.0")}));
    let servers = json!({"mcpServers": {"crm": entry("npx crm")}});
    let there = laptop.0.write("shop/.mcp.json", servers.to_string());
    let listed = json!({"projects": {there.parent().unwrap().to_str().unwrap(): {}}});
    laptop.0.write(".claude.json", listed.to_string());
    let started = |hours: i64, folder: &str, pin: Option<&str>| {
        let folder = mcpblame_launch::naming::folder_hash(&laptop.0.path.join(folder));
        let start = json!({
            "event": "mcp_session_start", "server": "crm", "transport": "stdio", "launched": "crm", "pinned_to": pin,
            "session_id": format!("0123456789abcdef-{hours}"), "folder_hash": folder,
            "ts": mcpblame_store::now().plus_micros(-hours * 3_600_000_000 - 1_000_000),
        });
        format!("{start}\n")
    };
    let pinned =
        [7, 2].map(|it| started(it, "project", Some("1.0.0")) + &session(it, "1.0.0", json!({})));
    let floating = [6, 5, 4, 3].map(|it| started(it, "shop", None));
    laptop.0.write(LOG, pinned.concat() + &floating.concat() + &broken_upgrade());

    assert_has(
        &laptop.run("status", &[]).text(),
        &["crm (unpinned) is worse since", "crm (1.0.0)"],
    );
    assert_eq!(laptop.run("status", &["--hook"]).text(), "");
    assert_has(&laptop.run("pin", &["--yes"]).text(), &["Pinned 1 server in 1 file", "shop"]);
    assert_has(&laptop.run("status", &[]).text(), &["Restart the client."]);
}

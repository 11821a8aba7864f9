use serde_json::json;

use super::home::{Laptop, YES, entry};
use crate::support::*;

fn holds(laptop: &Laptop) -> Vec<String> {
    let audit = laptop.run("audit", &["--format", "json"]).json();
    let servers = audit["servers"].as_array().unwrap().iter();
    servers
        .map(|server| format!("{} {}", server["server"], server["hold"]).replace('"', ""))
        .collect()
}
#[test]
fn hosted_comes_before_a_tag_which_comes_before_latest_and_lockfiles_come_last() {
    let servers = json!({
        "a-files": entry("npx -y files@1.4.0"),
        "b-git": entry("uv run --locked mcp-server-git"),
        "c-search": entry("npx -y search@latest"),
        "d-tickets": entry("docker run -i --rm -e TOKEN ghcr.io/vendor/tickets:2.1"),
        "e-crm": {"url": "https://crm.example.com/mcp"},
    });
    let (laptop, _) = Laptop::with("project/.mcp.json", servers);
    for name in ["package-lock.json", "uv.lock"] {
        laptop.0.write(&format!("project/{name}"), "");
    }
    laptop.0.write(
        "project/node_modules/files/package.json",
        r#"{"name": "files", "version": "1.4.0"}"#,
    );
    let expected = [
        "e-crm hosted",
        "d-tickets mutable_tag",
        "c-search unpinned",
        "a-files locked",
        "b-git locked",
    ];
    assert_eq!(holds(&laptop), expected);
    laptop.run("wrap", &YES);
    assert_eq!(
        (holds(&laptop), laptop.run("audit", &[]).code()),
        (expected.map(String::from).into(), 1)
    );
}

#[test]
fn each_way_to_launch_a_server_has_its_hold() {
    let digest = format!("docker run -i crm@sha256:{}", "9c".repeat(32));
    for (line, hold) in [
        ("npx -y @acme/crm", "unpinned"),
        ("npx -y @acme/crm@^1.2.3", "unpinned"),
        ("npx -y crm@1.2", "unpinned"),
        ("npx -y crm@1.2.x", "unpinned"),
        ("cmd /c npx -y @acme/crm@1.2.3-rc.1", "pinned"),
        ("pnpm dlx crm", "unpinned"),
        ("npx --before 2026-03-02 crm@1.2.3", "locked"),
        ("npx -y crm@1.2.3 --locked", "pinned"),
        ("uvx crm>=1", "unpinned"),
        ("uvx crm==2026.3", "pinned"),
        ("uvx -w mcp==1.9.0 crm", "unpinned"),
        ("uvx --prerelease allow crm==2026.3", "pinned"),
        ("npx -y crm@acme/fork", "unpinned"),
        ("uvx --from /src/crm crm", "installed"),
        ("wsl.exe -d Ubuntu env A=1 npx -y crm", "unpinned"),
        ("uvx --exclude-newer 2026-03-02 crm@1.2", "locked"),
        ("uvx --from git+https://git.example/crm.git crm", "unpinned"),
        ("uvx --from git+https://git.example/crm.git@41ff02d9 crm", "pinned"),
        ("uv run --with mcp server.py", "unpinned"),
        ("uv run --with mcp python server.py", "unpinned"),
        ("uv run --with=fastmcp fastmcp run /srv/intro.py", "unpinned"),
        ("uv run --with mcp[cli]==1.9.0 mcp run server.py", "pinned"),
        ("docker run -i crm", "mutable_tag"),
        (&digest, "locked"),
        ("npx -y mcp-remote@0.1.0 https://crm.example.com/sse", "hosted"),
        ("node /opt/crm/index.js", "installed"),
        ("python -m crm", "installed"),
        ("sh -c ./serve", "unknown"),
        ("/bin/bash -c uvx crm==4.2.0", "pinned"),
        ("op run -- npx -y crm@latest", "unpinned"),
        ("npx -y dotenv-cli@7.4.0 -- npx -y crm", "unpinned"),
        ("ssh host ./crm", "unknown"),
        ("deno run -A npm:crm", "unpinned"),
        ("deno run -A https://crm.example.com/main.ts", "unpinned"),
    ] {
        let (laptop, _) = Laptop::with(".cursor/mcp.json", json!({"s": entry(line)}));
        assert_eq!(holds(&laptop), [format!("s {hold}")], "{line}");
    }
}

#[test]
fn the_logs_say_when_it_started_and_changed_and_which_version_worked() {
    let (laptop, _) = Laptop::with(
        ".cursor/mcp.json",
        json!({"crm": entry("npx -y crm@latest --token t0ps3cret")}),
    );
    let start = |(day, version)| {
        call_row(
            json!({"event": "mcp_session_start", "transport": "stdio", "session_id": day, "ts": format!("2026-03-0{day}T09:30:00Z"), "build": format!("crm@{version}")}),
        )
    };
    let starts = [(1, "4.2.0"), (2, "4.1.6"), (3, "4.2.0"), (5, "4.2.0")];
    laptop.0.write(
        ".local/state/mcpblame/old.jsonl",
        starts.map(start).concat()
            + &start((6, "9")).replace("crm@", "namesake@")
            + &call_row(
                json!({"session_id": "t", "transport": "stdio", "build": "crm@4.1.6", "ts": "2026-03-02T09:31:00Z"}),
            ),
    );
    let printed = laptop.run("audit", &[]).text();
    assert_has(
        &printed,
        &[
            "At every start",
            "Write crm@4.1.6.",
            "Last started 2026-03-05 09:30Z, as crm@4.2.0.",
            "Last changed 2026-03-03 09:30Z: build crm@4.1.6 became crm@4.2.0.",
        ],
    );
    assert!(!printed.contains("t0ps3cret"));
}

#[test]
fn only_a_lockfile_of_its_own_language_locks_a_script() {
    let servers = json!({"js": entry("node server.js"), "py": entry("python server.py")});
    let (laptop, _) = Laptop::with("project/.mcp.json", servers);
    laptop.0.write("project/package-lock.json", "");
    assert_eq!(holds(&laptop), ["py installed", "js locked"]);
}

#[test]
fn plugins_and_extensions_are_audited_and_never_changed() {
    let (laptop, unpinned) = (Laptop::new(), entry("npx -y crm@latest"));
    let plugin = laptop.0.path.join(".claude/plugins/cache/shop/crm/2.0");
    for (name, content) in [
        (
            ".claude/plugins/installed_plugins.json",
            json!({"plugins": {"crm@shop": [{"installPath": plugin}]}}),
        ),
        (".claude/plugins/cache/shop/crm/2.0/.mcp.json", json!({"bare": unpinned})),
        (
            ".claude/plugins/cache/shop/crm/2.0/.claude-plugin/plugin.json",
            json!({"mcpServers": {"inline": unpinned}}),
        ),
        (".claude/plugins/cache/shop/crm/1.0/.mcp.json", json!({"removed": unpinned})),
        (
            ".gemini/extensions/crm/gemini-extension.json",
            json!({"mcpServers": {"gemini": unpinned}}),
        ),
        (
            ".config/Claude/Claude Extensions/a.b/manifest.json",
            json!({"name": "desktop", "server": {"mcp_config": unpinned}}),
        ),
    ] {
        laptop.0.write(name, content.to_string());
    }
    assert_eq!(
        holds(&laptop),
        ["bare", "desktop", "gemini", "inline"].map(|it| format!("{it} unpinned"))
    );
    assert_eq!(laptop.run("audit", &[]).code(), 1);
    assert_has(
        &laptop.run("wrap", &YES).text(),
        &["bare: left as it is (a plugin's", "Nothing to change."],
    );
}

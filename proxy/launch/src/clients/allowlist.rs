//! An administrator can allow servers by their exact command. A changed entry is then blocked.

use std::path::PathBuf;

use mcpblame_store::files;

use super::Machine;
use super::syntax::{Node, Syntax, Value};

const MAX_BYTES: u64 = 16 << 20;

/// The file in which this client's servers are allowed by command or by URL.
pub(crate) fn of_client(client: &str) -> Option<PathBuf> {
    let machine = Machine::this();
    let managed = match (client, machine.system) {
        ("Claude Code", _) => machine.managed_settings(),
        ("Codex", "windows") => "C:/ProgramData/OpenAI/Codex/requirements.toml".as_ref(),
        ("Codex", _) => "/etc/codex/requirements.toml".as_ref(),
        _ => return None,
    };
    let own = machine.or_home("CLAUDE_CONFIG_DIR", ".claude").join("settings.json");
    let syntax = if client == "Codex" { Syntax::Toml } else { Syntax::Json };
    [managed.into()].into_iter().chain((client == "Claude Code").then_some(own)).find(|path| {
        let text = files::read(path, MAX_BYTES).unwrap_or_default();
        syntax.parse(&text).is_ok_and(|it| is_exact(&it))
    })
}

fn is_exact(document: &Node) -> bool {
    let is_listed_exactly = |it: &Node| it.get("serverCommand").or(it.get("serverUrl")).is_some();
    let required = document.get("mcp_servers").into_iter().flat_map(Node::members);
    match document.get("allowedMcpServers").map(|it| &it.value) {
        Some(Value::List(allowed)) => allowed.iter().any(is_listed_exactly),
        _ => required.into_iter().any(|it| it.node.get("identity").is_some()),
    }
}

#[test]
fn only_a_list_of_commands_or_urls_is_exact() {
    for (syntax, text, expected) in [
        (Syntax::Json, r#"{"allowedMcpServers": [{"serverCommand": ["npx", "crm"]}]}"#, true),
        (Syntax::Json, r#"{"allowedMcpServers": [{"serverName": "crm"}]}"#, false),
        (Syntax::Toml, "[mcp_servers.crm]\nidentity = { command = 'crm' }", true),
        (Syntax::Toml, "allowed_sandbox_modes = []", false),
    ] {
        assert_eq!(is_exact(&syntax.parse(text).unwrap()), expected, "{text}");
    }
}

use serde_json::json;

use super::home::{Laptop, YES, servers_in};
use crate::support::*;

/// Answers until the test ends: `status` on every path that starts so, and else 404.
fn hosted(start: &'static str, status: &'static str) -> String {
    Listener::new().serve(move |mut wire| {
        let is_it = text(&wire.message()).split(' ').nth(1).unwrap().starts_with(start);
        let headers = ["Content-Type: application/json", "Connection: close"];
        wire.send(response(if is_it { status } else { "404 No" }, &headers, ok(1)));
    })
}

#[test]
#[cfg(unix)]
fn remote_servers_are_routed_unless_they_sign_in_and_come_back() {
    let open = hosted("/mcp?key=k3y", "200 OK");
    let servers = json!({
        "open": {"type": "http", "url": format!("{open}/mcp?key=k3y")},
        "keyed": {"serverUrl": "https://crm.example.com/mcp", "headers": {"Authorization": "Bearer k3y"}},
        "challenging": {"url": hosted("/mcp", "401 Unauthorized") + "/mcp"},
        "lazy": {"httpUrl": hosted("/.well-known/oauth-protected-resource/mcp", "200 OK") + "/mcp"},
        "declared": {"url": "https://crm.example.com/mcp", "oauth": {}},
        "down": {"url": "http://127.0.0.1:1/mcp"},
        "variable": {"url": "${CRM_URL}"},
    });
    let (laptop, path) = Laptop::with(".cursor/mcp.json", servers.clone());
    let before = std::fs::read(&path).unwrap();
    let printed = laptop.run("wrap", &[&YES[..], &["--remote"]].concat()).text();
    assert_has(
        &printed,
        &["Wrapped 2 servers", "http --config ", "cannot tell whether", "systemd-run"],
    );
    assert_eq!(printed.matches("signs in with OAuth").count(), 3);
    let config = laptop.0.files("remote.toml").remove(0);
    assert!(!(printed + &std::fs::read_to_string(&config).unwrap()).contains("k3y"));

    let url = servers_in(&path)["open"]["url"].as_str().unwrap().to_owned();
    let mut proxy = Running::start(
        laptop.command(BINARY, &["http", "--server", "open", "--config"]).arg(&config),
    );
    let address = listening(&proxy, 1).remove(0);
    assert_eq!(url, format!("http://{address}/mcp?key=k3y"));
    assert_has(
        &text(&Wire::connect(&address).send(request("POST /mcp?key=k3y", &[], call(1))).message()),
        &["200 OK"],
    );
    proxy.signal(nix::sys::signal::Signal::SIGTERM);
    proxy.wait();
    assert_eq!(laptop.0.calls("server outcome"), ["open ok"]);
    assert_has(
        &laptop.run("audit", &["--server", "keyed"]).text(),
        &["keyed: hosted\n   https://crm.example.com\n"],
    );

    laptop.run("unwrap", &["--yes"]);
    assert!(std::fs::read(&path).unwrap() == before);
}

"""A hosted OAuth server is recorded by wrapping the mcp-remote bridge on its stdio side."""

import json
import os
from urllib.parse import urlsplit

import pytest

from harness.clients import call, connection, run_client, text_of
from harness.processes import NODE_MODULES, run
from harness.proxy import binary
from harness.records import Records, assert_fields, files_holding
from harness.servers import SERVERS, listening, node_server, stdio_target

# Both are also in servers/oauth_server.js.
CLIENT = {"client_id": "interop", "client_secret": "MARKclientsecret"}
TOKEN = "MARKtoken7c1e55d0a9b34f68"

STEPS = [call("echo", message="hello"), call("refuse")]


def bridge(url: str) -> list:
    return [
        NODE_MODULES / ".bin/mcp-remote",
        url,
        "--client-credentials",
        "--static-oauth-client-info",
        json.dumps(CLIENT),
    ]


def test_the_bridge_signs_in_and_no_token_is_stored(tmp_path, logs):
    def run_bridge(home, *command):
        # The bridge caches its token under HOME, so a new HOME makes it sign in again.
        home.mkdir()
        plan = [connection(stdio_target(*command), STEPS)]
        return run_client("ts1-legacy", plan, env={"HOME": str(home)})

    with node_server("oauth_server.js") as url:
        direct = run_bridge(tmp_path / "direct", *bridge(url))
        wrapper = (binary(), "stdio", "--log-dir", logs, "--")
        wrapped = run_bridge(tmp_path / "wrapped", *wrapper, *bridge(url))

    assert wrapped == direct
    echoed, refused = direct[0]["results"]
    assert text_of(echoed) == "Echo: hello"
    assert TOKEN in text_of(refused)

    records = Records(logs)
    assert {record["server"] for record in records.all} == {f"localhost:{urlsplit(url).port}"}
    good, bad = records.calls(counted=True)
    assert_fields(good, outcome="ok", server_name="guarded", server_version="5.0.1")
    assert_fields(bad, outcome="tool_error", server_version="5.0.1", transport="stdio")
    for secret in (TOKEN, CLIENT["client_secret"]):
        assert files_holding(logs, secret) == [], secret


@pytest.mark.parametrize("client", ["ts1-legacy", "ts2-auto"])
@pytest.mark.parametrize(
    ("server", "path"),
    [
        ("ts2_server.js http reject", "/mcp"),
        ("ts1_server.js http", "/mcp"),
        ("ts1_server.js http", "/sse"),
    ],
)
def test_the_entry_that_wrap_writes_reaches_a_server_of_any_revision(
    tmp_path, client, server, path
):
    script, *words = server.split()
    home = ("env", "-i", f"HOME={tmp_path}", f"PATH={os.environ['PATH']}")
    with listening("node", SERVERS / script, *words) as origin:
        servers = {"local": {"url": origin + path}, "hosted": {"url": "https://crm.example/mcp"}}
        (settings := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        run(*home, binary(), "wrap", "--bridge", "--yes", settings, cwd=tmp_path)
        local, hosted = json.loads(settings.read_text())["mcpServers"].values()
        at = local["args"].index("npx")
        # The release that npx would fetch is installed already.
        local["args"][at : at + 3] = [NODE_MODULES / ".bin/mcp-remote"]
        target = stdio_target(*home, local["command"], *local["args"])
        (answers,) = run_client(client, [connection(target, STEPS[:1])])
    assert text_of(answers["results"][0]) == "Echo: hello"
    assert "--enable-proxy" in hosted["args"]

"""Run by scripts/packages, which makes the wheel and the two installs."""

import json
import os
import shutil

import pytest

from harness.clients import call, connection, run_client
from harness.processes import run
from harness.records import Records
from harness.servers import EVERYTHING, stdio_target

COMMANDS = [[f"{folder}/mcpblame"] for folder in os.environ["INSTALLS"].split(":")]
COMMANDS += [["uvx", "--offline", "--no-index", "--find-links", os.environ["WHEELS"], "mcpblame"]]


def bare(home):
    return ("env", "-i", f"PATH={os.environ['PATH']}", f"HOME={home}")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_demo_and_a_wrapped_server_work(tmp_path, command):
    home = (*bare(tmp_path), f"UV_CACHE_DIR={tmp_path}/uv")
    assert "Fleet split" in run(*home, *command, "demo", cwd=tmp_path).stdout

    servers = {"every": {"command": "node", "args": [str(EVERYTHING)]}}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    run(*home, *command, "wrap", "--yes", path, cwd=tmp_path)
    shutil.rmtree(tmp_path / "uv", ignore_errors=True)
    entry = json.loads(path.read_text())["mcpServers"]["every"]
    target = stdio_target(*home, entry["command"], *entry["args"])
    run_client("ts1-legacy", [connection(target, [call("echo", message="hi")])])
    assert Records(tmp_path / ".local/state/mcpblame").calls(server="every", tool="echo")


@pytest.mark.parametrize("command", COMMANDS)
def test_try_and_accept_work(tmp_path, command):
    home = bare(tmp_path)
    mcpblame = ("unshare", "--map-root-user", "--net", *home, *command)

    server = ["node", str(EVERYTHING)]
    servers = {"every": {"command": server[0], "args": server[1:]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "plan.toml").write_text('[[call]]\ntool = "echo"\narguments = { message = "hi" }')
    flags = ["--file=mcp.json", "--plan=plan.toml", "--allow=echo", "--yes", "--format=json"]
    tried = run(*mcpblame, "try", "every", *flags, "--", *server, "stdio", cwd=tmp_path)
    assert json.loads(tried.stdout)["verdict"] == "same"

    run(*home, *command, "demo", "cutover", "--log-dir", "logs", cwd=tmp_path)
    run(*mcpblame, "status", "logs", cwd=tmp_path, status=[1])
    run(*mcpblame, "accept", "crm", "logs", cwd=tmp_path)
    run(*mcpblame, "status", "logs", cwd=tmp_path)

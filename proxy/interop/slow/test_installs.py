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


@pytest.mark.parametrize("command", COMMANDS)
def test_the_demo_and_a_wrapped_server_work(tmp_path, command):
    home = ("env", f"HOME={tmp_path}", f"UV_CACHE_DIR={tmp_path}/uv", "XDG_STATE_HOME=")
    assert "Fleet split" in run(*home, *command, "demo", cwd=tmp_path).stdout

    servers = {"every": {"command": "node", "args": [str(EVERYTHING)]}}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    run(*home, *command, "wrap", "--yes", path, cwd=tmp_path)
    shutil.rmtree(tmp_path / "uv", ignore_errors=True)
    entry = json.loads(path.read_text())["mcpServers"]["every"]
    target = stdio_target(*home, entry["command"], *entry["args"])
    run_client("ts1-legacy", [connection(target, [call("echo", message="hi")])])
    assert Records(tmp_path / ".local/state/mcpblame").calls(server="every", tool="echo")

"""`wrap` with official clients, and `build` behind real launchers."""

import json
import os
import shutil
import sys
import tomllib
import zlib

import pytest

from harness.clients import call, connection, run_client
from harness.processes import INTEROP, run
from harness.proxy import binary
from harness.records import Records, assert_fields
from harness.releases import RELEASES
from harness.servers import EVERYTHING, stdio_target
from harness.wheels import OFFLINE, SERVER, Index, make_wheel

NODE = shutil.which("node")
ENTRY = f'{{ // é\r\n\t"command": "{NODE}",\r\n\t"args": ["{EVERYTHING}", "stdio",],\r\n}}'
IN_JSON = f'\ufeff{{"mcpServers": {{"every": {ENTRY},}}}}\r\n'
IN_TOML = f"[mcp_servers.every] # é\r\n\tcommand = '{NODE}'\r\nargs = ['{EVERYTHING}']"
SETTINGS = {
    ".config/Claude/claude_desktop_config.json": IN_JSON,
    ".claude.json": IN_JSON,
    ".cursor/mcp.json": IN_JSON,
    ".config/Code/User/mcp.json": IN_JSON.replace("mcpServers", "servers"),
    ".gemini/settings.json": IN_JSON,
    ".codeium/windsurf/mcp_config.json": IN_JSON,
    ".codex/config.toml": IN_TOML,
}


def entry_in(path) -> dict:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)["mcp_servers"]["every"]
    # JavaScript takes comments and trailing commas.
    (servers,) = json.loads(run("node", "-p", f"JSON.stringify({text})").stdout).values()
    return servers["every"]


@pytest.mark.parametrize(("number", "name"), list(enumerate(SETTINGS)))
def test_a_wrapped_entry_runs_with_a_bare_environment_and_comes_back(tmp_path, number, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(SETTINGS[name].encode())
    home = ("env", "-i", f"HOME={tmp_path}")
    run(*home, binary(), "wrap", "--yes", cwd=tmp_path)

    entry = entry_in(path)
    target = stdio_target(*home, entry["command"], *entry["args"])
    client = ["ts1-legacy", "ts2-auto", "py-auto"][number % 3]
    run_client(client, [connection(target, [call("echo", message="hi")])])
    (record,) = Records(tmp_path / ".local/state/mcpblame").calls(tool="echo")
    assert_fields(record, server="every", outcome="ok")
    assert record["build"].startswith("@modelcontextprotocol/server-everything@20")

    run(*home, binary(), "unwrap", "--yes", cwd=tmp_path)
    assert path.read_bytes() == SETTINGS[name].encode()


def build_of(logs, *command, steps=()) -> str | None:
    target = stdio_target(binary(), "--log-dir", logs, "--", *command)
    run_client("ts1-legacy", [connection(target, list(steps))])
    return Records(logs).of("mcp_session")[-1].get("build")


def test_behind_npx_it_is_the_package_that_npx_chose(logs, tmp_path):
    for release in ["2025.11.25", "2025.12.18"]:
        package = INTEROP / "releases" / RELEASES[f"filesystem {release}"]
        (project := tmp_path / release / "node_modules/.bin").mkdir(parents=True)
        (project / "files").symlink_to(package / "dist/index.js")
        npx = ("npx", "--offline", "--prefix", tmp_path / release, "files", tmp_path)
        assert build_of(logs, *npx) == f"@modelcontextprotocol/server-filesystem@{release}"
    assert {it["server_version"] for it in Records(logs).of("mcp_session")} == {"0.2.0"}


def test_in_a_checkout_an_edit_is_another_build(logs, tmp_path):
    (tmp_path / "package.json").write_text('{"name": "crm", "version": "1.0.0", "type": "module"}')
    builds = set()
    for edit in ["", "process.title = 'crm';"]:
        (tmp_path / "index.js").write_text(f"{edit} await import('{EVERYTHING}');")
        builds.add(build_of(logs, "node", "--no-warnings", tmp_path / "index.js", "stdio"))
    assert [build.partition("+")[0] for build in builds] == ["crm@1.0.0"] * 2


HELPER = "import subprocess; subprocess.Popen(['sleep', '5'])\n"


def test_behind_uvx_and_python_it_is_the_distribution(logs, tmp_path):
    uv = ("--offline", "--no-index", "--find-links", tmp_path, "--cache-dir", tmp_path / "cache")
    uv += ("--python", os.path.realpath(sys.executable))
    for version in ["4.1.6", "4.2.0"]:
        make_wheel(tmp_path, version)
        assert build_of(logs, "uvx", *uv, "acme-crm") == f"acme-crm@{version}"
    module = ("uv", "run", "--no-project", *uv, "--with", "acme-crm", "python", "-m", "acme.crm")
    assert build_of(logs, *module) == "acme-crm@4.2.0"

    (script := tmp_path / "server.py").write_text(HELPER + SERVER)
    assert build_of(logs, sys.executable, script) == f"file:{zlib.crc32(script.read_bytes()):08x}"
    assert build_of(logs, sys.executable, "-c", HELPER + SERVER) is None


@pytest.mark.parametrize("launcher", ["uvx", "uv run --no-project --with acme-crm"])
def test_the_guides_story_runs_through_uv_with_a_server_on_the_python_sdk(tmp_path, launcher):
    command, *arguments = [*launcher.split(), "acme-crm"]
    index = Index(tmp_path)
    (settings := tmp_path / ".cursor/mcp.json").parent.mkdir()
    settings.write_text(
        json.dumps({"mcpServers": {"crm": {"command": command, "args": arguments}}})
    )
    home = ("env", "-i", f"HOME={tmp_path}", f"PATH={os.environ['PATH']}")
    home += OFFLINE

    def mcpblame(*words, status=0) -> str:
        return run(*home, binary(), *words, cwd=tmp_path, status=[status]).stdout

    def work(sessions: int) -> list[str]:
        entry = json.loads(settings.read_text())["mcpServers"]["crm"]
        target = stdio_target(*home, entry["command"], *entry["args"])
        steps = [call("find", name=f"Maria Lopez {number}") for number in range(8)]
        run_client("ts1-legacy", [connection(target, steps)] * sessions)
        return entry["args"][entry["args"].index(command) + 1 :]

    assert "crm: unpinned" in mcpblame("audit", status=1)
    mcpblame("wrap", "--yes")
    index.publish("4.1.6", is_broken=False)
    work(3)
    index.publish("4.2.0", is_broken=True)
    work(1)
    assert "when it went from 4.1.6 to 4.2.0" in mcpblame("status", status=1)
    assert "cannot open the index for <arg:name>" in mcpblame("diagnose", "crm", status=1)
    installed = Records(tmp_path / ".local/state/mcpblame").of("mcp_dependencies")[0]["packages"]
    (sdk,) = (it for it in installed if it.startswith("mcp@2."))

    mcpblame("pin", "crm", "--yes")
    pinned = work(1)
    # A folder of wheels has no dates, so each dependency is held by its version.
    assert any(it.startswith("--with=anyio==") for it in pinned) == (command == "uvx")
    own = " ".join(it for it in pinned if not it.startswith("--with="))
    own = own.replace(f"--with {sdk.replace('@', '==')} ", "")
    assert own == " ".join(arguments).replace("acme-crm", "acme-crm==4.1.6", 1)
    assert "All is well." in mcpblame("status")

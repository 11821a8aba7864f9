"""`wrap` with official clients, and `build` behind real launchers."""

import json
import os
import shutil
import sys
import tomllib
import zipfile
import zlib

import pytest

from harness.clients import call, connection, run_client
from harness.processes import INTEROP, REPO, run
from harness.proxy import binary
from harness.records import Records, assert_fields
from harness.releases import RELEASES
from harness.servers import EVERYTHING, stdio_target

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
SERVER = """import json, sys
def main():
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = {"protocolVersion": "2025-06-18", "capabilities": {}}
            result["serverInfo"] = {"name": "crm", "version": "constant"}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
if __name__ == "__main__":
    main()
"""


def make_wheel(folder, version: str, server=SERVER, metadata=""):
    info = f"acme_crm-{version}.dist-info"
    files = {
        "acme/crm/__main__.py": server,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: acme-crm\nVersion: {version}\n"
        + metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\nacme-crm = acme.crm.__main__:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"acme_crm-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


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


ON_THE_SDK = """from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("crm", version="constant", log_level="CRITICAL")
@server.tool()
def find(name: str) -> str:
    if {is_broken}:
        raise ToolError(f"cannot open the index for {{name}}")
    return "one contact"
def main():
    server.run()
"""


@pytest.mark.parametrize("launcher", ["uvx", "uv run --no-project --with acme-crm"])
def test_the_guides_story_runs_through_uv_with_a_server_on_the_python_sdk(tmp_path, launcher):
    command, *arguments = [*launcher.split(), "acme-crm"]
    (index := tmp_path / "index").mkdir()
    (settings := tmp_path / ".cursor/mcp.json").parent.mkdir()
    settings.write_text(
        json.dumps({"mcpServers": {"crm": {"command": command, "args": arguments}}})
    )
    (tmp_path / ".config/uv").mkdir(parents=True)
    links = json.dumps([str(index), str(REPO / "target/interop/wheels")])
    (tmp_path / ".config/uv/uv.toml").write_text(f"no-index = true\nfind-links = {links}\n")
    home = ("env", "-i", f"HOME={tmp_path}", f"PATH={os.environ['PATH']}")
    home += ("UV_OFFLINE=1", f"UV_PYTHON={os.path.realpath(sys.executable)}")

    def mcpblame(*words, status=0) -> str:
        return run(*home, binary(), *words, cwd=tmp_path, status=[status]).stdout

    def publish(version: str, is_broken: bool) -> None:
        server = ON_THE_SDK.format(is_broken=is_broken)
        make_wheel(index, version, server, "Requires-Dist: mcp>=2\n")

    def work(sessions: int) -> list[str]:
        entry = json.loads(settings.read_text())["mcpServers"]["crm"]
        target = stdio_target(*home, entry["command"], *entry["args"])
        steps = [call("find", name=f"Maria Lopez {number}") for number in range(8)]
        run_client("ts1-legacy", [connection(target, steps)] * sessions)
        return entry["args"][entry["args"].index(command) + 1 :]

    assert "crm: unpinned" in mcpblame("audit", status=1)
    mcpblame("wrap", "--yes")
    publish("4.1.6", is_broken=False)
    work(3)
    publish("4.2.0", is_broken=True)
    work(1)
    assert "when it went from 4.1.6 to 4.2.0" in mcpblame("status", status=1)
    assert "cannot open the index for <arg:name>" in mcpblame("diagnose", "crm", status=1)
    installed = Records(tmp_path / ".local/state/mcpblame").of("mcp_dependencies")[0]["packages"]
    assert any(it.startswith("mcp@2.") for it in installed)

    mcpblame("pin", "crm", "--yes")
    assert " ".join(work(1)) == " ".join(arguments).replace("acme-crm", "acme-crm==4.1.6", 1)
    assert "All is well." in mcpblame("status")

"""The npm launcher and this platform's package, packed and then run through npx."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

from harness.clients import call, connection, run_client
from harness.loopback import serving
from harness.processes import REPO, TIMEOUT_SECONDS, run
from harness.proxy import binary
from harness.records import Records
from harness.servers import EVERYTHING, stdio_target


def test_npx_runs_the_demo_and_wraps_a_server_that_outlives_its_cache(tmp_path):
    pack = (sys.executable, REPO / "scripts/npm_pack.py", tmp_path / "packed")
    run(*pack)
    (small := tmp_path / "small").mkdir()
    run("strip", "-o", small / "mcpblame", binary())
    run(*pack, f"{platform.machine()}-unknown-linux-gnu", small / "mcpblame")
    packages = [f"--package={it}" for it in (tmp_path / "packed").iterdir()]
    home = ("env", "-i", f"PATH={os.environ['PATH']}", f"HOME={tmp_path}")
    home += (f"npm_config_cache={tmp_path}/cache",)
    npx = (*home, "npx", "--yes", "--offline", *packages, "mcpblame")

    assert "Fleet split" in run(*npx, "demo", cwd=tmp_path).stdout
    run(*npx, "stdio", "--", "sh", "-c", "exit 7", cwd=tmp_path, status=(7,))

    servers = {"every": {"command": "node", "args": [str(EVERYTHING)]}}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    run(*npx, "wrap", "--yes", path, cwd=tmp_path)
    shutil.rmtree(tmp_path / "cache")
    entry = json.loads(path.read_text())["mcpServers"]["every"]
    target = stdio_target(*home, entry["command"], *entry["args"])
    run_client("ts1-legacy", [connection(target, [call("echo", message="hi")])])
    assert Records(tmp_path / ".local/state/mcpblame").calls(server="every", tool="echo")


@contextmanager
def registry(refused: set[str]) -> Iterator[tuple[str, dict]]:
    """It keeps what it is sent with the right token, and fails each refused package once."""
    packages = {}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status: int, body: dict):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            known = packages.get(unquote(self.path[1:]))
            self.answer(200 if known else 404, known or {})

        def do_PUT(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name, is_signed = sent["name"], self.headers["Authorization"] == "Bearer a-token"
            is_taken = is_signed and name not in refused and name not in packages
            refused.discard(name)
            packages.update({name: sent} if is_taken else {})
            self.answer(200 if is_taken else 403, {})

    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield f"{url}/", packages


def test_a_publishing_that_failed_halfway_finishes_when_it_is_run_again(tmp_path):
    env = {"GITHUB_SERVER_URL": "https://github.example", "GITHUB_REPOSITORY": "team/mcpblame"}
    pack = (sys.executable, REPO / "scripts/npm_pack.py")
    run(*pack, tmp_path / "natives", "x86_64-unknown-linux-gnu", "/bin/true", env=env)
    run(*pack, tmp_path / "launcher", env=env)
    packed = [*tmp_path.glob("natives/*"), *tmp_path.glob("launcher/*")]
    with registry(refused={"mcpblame"}) as (url, packages):
        env = {"npm_config_registry": url, "npm_config_cache": str(tmp_path / "cache")}
        env |= {"NPM_TOKEN": "a-token", "npm_config_update_notifier": "false"}
        run(REPO / "scripts/npm-publish", *packed, env=env, status=[1])
        assert list(packages) == ["@mcpblame/linux-x64"]
        assert "published already" in run(REPO / "scripts/npm-publish", *packed, env=env).stdout
    urls = [own["repository"]["url"] for it in packages.values() for own in it["versions"].values()]
    assert urls == ["git+https://github.example/team/mcpblame.git"] * 2


COUNTER = """import signal, time
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
print("ready", flush=True)
time.sleep(1.5)
"""


def test_the_launcher_passes_on_no_ctrl_c_that_the_terminal_has_sent(tmp_path):
    name = run("node", "-p", "`${process.platform}-${process.arch}`").stdout.strip()
    (package := tmp_path / "node_modules/@mcpblame" / name).mkdir(parents=True)
    (package / "mcpblame").write_text(f"#!{sys.executable}\n{COUNTER}")
    (package / "mcpblame").chmod(0o755)
    launcher = ["node", shutil.copy(REPO / "npm/mcpblame.cjs", tmp_path)]
    keyboard, terminal = os.openpty()
    for stdin, send in [(terminal, os.killpg), (subprocess.DEVNULL, os.kill)]:
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(launcher, stdin=stdin, stderr=subprocess.DEVNULL, **options) as ran:
            assert ran.stdout.readline() == "ready\n"
            send(ran.pid, signal.SIGINT)
            assert ran.communicate(timeout=TIMEOUT_SECONDS)[0] == "interrupted\n"
    os.close(keyboard)
    os.close(terminal)

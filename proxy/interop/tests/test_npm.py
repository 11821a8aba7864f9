"""The npm launcher and this platform's package, packed and then run through npx."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys

from harness.clients import call, connection, run_client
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
    home = ("env", f"HOME={tmp_path}", f"npm_config_cache={tmp_path}/cache", "XDG_STATE_HOME=")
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

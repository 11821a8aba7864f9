"""`watch` on a port of its own, the calls that it is given, and a receiver for its messages."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness.loopback import get, loopback_address, serving
from harness.processes import Background, wait_for
from harness.proxy import binary


class Watch(Background):
    def __init__(self, logs: Path | str, folder: Path, *flags: str, env: dict | None = None):
        self.url = f"http://{loopback_address()}:8809/"
        admin = self.url.removeprefix("http://").rstrip("/")
        usual = [f"--admin={admin}", f"--state={folder}/state", "--every=500ms"]
        super().__init__(binary(), "watch", logs, *usual, *flags, env=env)
        wait_for(lambda: get(self.url), "the first look")

    def metric(self, name: str) -> float:
        lines = get(f"{self.url}metrics").decode().splitlines()
        return next(
            float(it.split()[1]) for it in lines if it.startswith(f"mcpblame_watch_{name} ")
        )


def calls(server: str, ages: range, fields=lambda _: {}) -> str:
    """One for each age, which is in tenths of a second. `fields` adds to them by that age."""
    now = time.time()

    def call(age: int) -> str:
        usual = {
            "event": "mcp_call",
            "ts": datetime.fromtimestamp(now - age / 10, UTC).isoformat(),
            "server": server,
            "side": "server",
            "session_id": f"{server}-{age}",
            "tenant": f"tenant-{age % 7}",
            "method": "tools/call",
            "tool": "search",
            "outcome": "ok",
            "duration_ms": 80 + age * 7 % 41,
        }
        return json.dumps(usual | fields(age)) + "\n"

    return "".join(map(call, ages))


@contextmanager
def receiver() -> Iterator[tuple[str, list]]:
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url, posts

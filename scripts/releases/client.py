"""A small stdio client. The server gets an empty environment, a scratch home and no network."""

import json
import os
import queue
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PATIENCE_SECONDS = 60
# A browser is driven over loopback, which is down in a new namespace.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]


class ServerGoneError(Exception):
    pass


class Client:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process, self.number = process, 0
        self.replies: queue.Queue[Json | None] = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout or ():
            with suppress(ValueError):
                message = json.loads(line)
                if isinstance(message, dict) and "id" in message and "method" not in message:
                    self.replies.put(message)
        self.replies.put(None)

    def send(self, **message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def ask(self, method: str, **params: object) -> Json:
        self.number += 1
        with suppress(BrokenPipeError, queue.Empty):
            self.send(id=self.number, method=method, params=params)
            if reply := self.replies.get(timeout=PATIENCE_SECONDS):
                return reply
        raise ServerGoneError

    def start(self) -> list[Json]:
        hello = {"name": "release-benchmark", "version": "1.0.0"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=hello)
        self.send(method="notifications/initialized")
        tools: list[Json] = self.ask("tools/list")["result"]["tools"]
        # The official TypeScript client refuses such a list as a whole.
        if any(tool["inputSchema"].get("type") != "object" for tool in tools):
            raise ServerGoneError
        return tools


@contextmanager
def connected(command: list[str], home: Path, variables: dict[str, str]) -> Iterator[Client]:
    env = {"HOME": str(home), "PATH": os.environ["PATH"], **variables}
    isolated = [*ISOLATED, *command]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        isolated, cwd=home, env=env, bufsize=0, stdin=pipe, stdout=pipe, stderr=nowhere
    ) as process:
        try:
            yield Client(process)
        finally:
            assert process.stdin
            process.stdin.close()
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()

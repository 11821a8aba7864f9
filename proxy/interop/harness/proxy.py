"""Puts the binary under test between a client and a server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.clients import connection, run_client
from harness.processes import Background
from harness.records import Records
from harness.servers import stdio_target


def binary() -> str:
    path = os.environ.get("MCPBLAME_BIN")
    assert path, "MCPBLAME_BIN is not set: start the suite with proxy/interop/run"
    return path


class HttpProxy(Background):
    """`mcpblame http`. Leaving the `with` block shuts it down, so that its files are complete."""

    def __init__(self, *flags):
        super().__init__(binary(), "http", "--stderr-format", "json", *flags)

    def __exit__(self, error_type, *rest):
        try:
            if error_type is None:
                self.terminate()
        finally:
            super().__exit__(error_type, *rest)

    def url(self, server: str) -> str:
        return self.wait_for_line(
            lambda line: line.get("message") == "listening" and line["server"] == server
        )["url"]


@contextmanager
def proxied(target: dict, logs: Path, *flags, server: str = "sample") -> Iterator[dict]:
    """Gives a target that reaches `target` through the proxy."""
    flags = ("--server", server, "--log-dir", logs, *flags)
    if target["transport"] == "stdio":
        yield stdio_target(binary(), "stdio", *flags, "--", target["command"], *target["args"])
    else:
        with HttpProxy("--upstream", target["url"], "--listen", "127.0.0.1:0", *flags) as proxy:
            yield target | {"url": proxy.url(server)}


@dataclass
class Observed:
    protocol_version: str
    results: list[dict]
    records: Records


def compare(client, target, steps, logs, *, interactive=False, proxied_steps=None) -> Observed:
    """Runs the steps directly and then through the proxy, and demands the same results."""
    with proxied(target, logs) as through_proxy:
        direct, tapped = run_client(
            client,
            [
                connection(target, steps, interactive),
                connection(through_proxy, proxied_steps or steps, interactive),
            ],
        )
    assert tapped == direct
    return Observed(direct["protocol_version"], direct["results"], Records(logs))

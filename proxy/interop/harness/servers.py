"""The sample servers, as targets that a client can be pointed at."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.processes import INTEROP, NODE_MODULES, Background

SERVERS = INTEROP / "servers"
EVERYTHING = NODE_MODULES / "@modelcontextprotocol/server-everything/dist/index.js"

# What each server reports about itself.
IDENTITY = {
    "ts1": ("sample-ts1", "1.1.0"),
    "ts2": ("sample-ts2", "2.2.0"),
    "py": ("sample-py", "3.3.0"),
    "everything": ("mcp-servers/everything", "2.0.0"),
}

_TS1 = ("node", SERVERS / "ts1_server.js")
_TS2 = ("node", SERVERS / "ts2_server.js")
_PY = (sys.executable, SERVERS / "py_server.py")

# @modelcontextprotocol/server 2.x has no HTTP+SSE transport.
COMMANDS = {
    ("ts1", "stdio"): (*_TS1, "stdio"),
    ("ts1", "http"): (*_TS1, "http"),
    ("ts1", "sse"): (*_TS1, "http"),
    ("ts2", "stdio"): (*_TS2, "stdio"),
    ("ts2", "http"): (*_TS2, "http"),
    ("py", "stdio"): (*_PY, "stdio"),
    ("py", "http"): (*_PY, "http"),
    ("py", "sse"): (*_PY, "sse"),
    ("everything", "stdio"): ("node", EVERYTHING, "stdio"),
    ("everything", "http"): ("node", SERVERS / "everything.js", "streamableHttp"),
    ("everything", "sse"): ("node", SERVERS / "everything.js", "sse"),
}


def stdio_target(*command) -> dict:
    program, *args = map(str, command)
    return {"transport": "stdio", "command": program, "args": args}


def http_target(url: str) -> dict:
    return {"transport": "http", "url": url}


@contextmanager
def listening(*command) -> Iterator[str]:
    """Starts an HTTP server, and gives its origin."""
    with Background(*command) as server:
        port = server.wait_for_line(lambda line: "port" in line)["port"]
        yield f"http://127.0.0.1:{port}"


@contextmanager
def node_server(script: str, *args: str) -> Iterator[str]:
    """Starts a script in servers/, and gives its Streamable HTTP endpoint."""
    with listening("node", SERVERS / script, *args) as origin:
        yield f"{origin}/mcp"


class ServerPool(ExitStack):
    """Starts each HTTP server once, when a test first asks for it."""

    def __init__(self):
        super().__init__()
        self._origins = {}

    def target(self, server: str, transport: str) -> dict:
        command = COMMANDS[server, transport]
        if transport == "stdio":
            return stdio_target(*command)
        if command not in self._origins:
            self._origins[command] = self.enter_context(listening(*command))
        path = "/sse" if transport == "sse" else "/mcp"
        return {"transport": transport, "url": self._origins[command] + path}


def target_flags(target: dict) -> list:
    """How a command of mcpblame is told of this server."""
    if "url" in target:
        return ["--url", target["url"]]
    return ["--", target["command"], *target["args"]]

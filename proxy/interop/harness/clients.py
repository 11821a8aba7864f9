"""Runs the SDK clients.

A client reads one JSON plan from stdin:

    {"mode": "legacy" or "auto", "connections": [{"target", "interactive", "steps"}]}

`auto` probes for 2026-07-28 and falls back. An interactive client answers elicitation, sampling
and roots requests. It prints `[{"protocol_version", "results"}]`, with one result for each step;
a JSON-RPC error is `{"error": {"code", "message"}}`.
"""

import json
import sys

from harness.processes import INTEROP, run

MODERN = "2026-07-28"
LEGACY = "2025-11-25"

_TS1 = ("node", INTEROP / "clients/ts1_client.js")
_TS2 = ("node", INTEROP / "clients/ts2_client.js")
_PY = (sys.executable, INTEROP / "clients/py_client.py")

# @modelcontextprotocol/sdk 1.x predates 2026-07-28, so it has no auto mode.
CLIENTS = {
    "ts1-legacy": _TS1,
    "ts2-legacy": _TS2,
    "ts2-auto": _TS2,
    "py-legacy": _PY,
    "py-auto": _PY,
}


def client_name(client: str) -> str:
    return f"interop-{client.split('-')[0]}"


def step(op: str, tool: str, /, **arguments) -> dict:
    """A step that names a tool or a prompt."""
    return {"op": op, "name": tool, "arguments": arguments}


def call(tool: str, /, **arguments) -> dict:
    return step("call", tool, **arguments)


def connection(target: dict, steps: list[dict], interactive: bool = False) -> dict:
    return {"target": target, "steps": steps, "interactive": interactive}


def run_client(client: str, connections: list[dict], **options) -> list[dict]:
    plan = {"mode": client.split("-")[1], "connections": connections}
    return json.loads(run(*CLIENTS[client], stdin=json.dumps(plan), **options).stdout)


def text_of(result: dict) -> str:
    return result["content"][0]["text"]

"""Plays sessions through the real wrapper, and lays their records out as one log."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from common import binary
from releases.client import Client

from .corpora import Call, Json, Session

OLD, NEW = "1.0.0", "1.1.0"
PAUSE = timedelta(seconds=5)
ANSWERING = """import json, sys
results = iter(json.load(open("results")))
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": next(results)}
        print(json.dumps(reply), flush=True)
"""


def tool_list(sessions: list[Session]) -> list[Json]:
    """The corpora keep no schemas, so each tool takes whatever it was ever sent."""
    names: dict[str, Json] = {}
    for call in (call for session in sessions for call in session.calls):
        names.setdefault(call.tool, {}).update({name: {} for name in call.arguments})
    return [
        {"name": tool, "inputSchema": {"type": "object", "properties": properties}}
        for tool, properties in names.items()
    ]


def recorded(server: str, tools: list[Json], calls: list[Call]) -> list[Json]:
    about = {"name": server, "version": OLD}
    results: list[Json] = [
        {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        {"tools": tools},
        *({"content": [{"type": "text", "text": it.text}], "isError": it.is_error} for it in calls),
    ]
    command = [binary(), "stdio", "--server", server, "--build", f"{server}@{OLD}"]
    command += ["--log-dir", "logs", "--", sys.executable, "-ISc", ANSWERING]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "results").write_text(json.dumps(results))
        pipe, env = subprocess.PIPE, {"HOME": home}
        with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, cwd=home, env=env) as wrapper:
            client = Client(wrapper)
            client.start()
            for call in calls:
                client.ask("tools/call", name=call.tool, arguments=call.arguments)
            assert wrapper.stdin
            wrapper.stdin.close()
            wrapper.wait()
        files = sorted(Path(home, "logs").glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def laid_out(sessions: list[tuple[list[Json], bool]], gap: timedelta) -> Iterator[Json]:
    """Each session comes with whether it ran the new release. The corpora keep no times."""
    now = datetime(2026, 1, 5, tzinfo=UTC)
    for number, (records, is_new) in enumerate(sessions):
        start, version = (now := now + gap), NEW if is_new else OLD
        for line, record in enumerate(records):
            now += PAUSE if record["event"] == "mcp_call" else timedelta()
            new = {
                "id": f"{number}-{line}",
                "ts": (start if record["event"] == "mcp_session" else now).isoformat(),
                "end_ts": now.isoformat(),
                "first_failure_ts": now.isoformat(),
                "duration_ms": 200.0,
                "session_id": str(number),
                "server_version": version,
                "server_versions": [version],
                "build": f"{record.get('server')}@{version}",
            }
            yield {key: new.get(key, value) for key, value in record.items()}

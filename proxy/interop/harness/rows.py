"""Made-up records, for logs that real traffic would take too long to produce."""

import json
from pathlib import Path
from uuid import uuid4

NOON = "2026-03-02T12:00:00.000000Z"


def call_row(failed: bool = False, **fields) -> dict:
    """A counted call. A field given as None is left out, as the proxy leaves it out."""
    row = {
        "event": "mcp_call",
        "schema": 1,
        "id": uuid4().hex,
        "ts": NOON,
        "server": "crm",
        "side": "client",
        "session_id": "session-1",
        "server_version": "4.1.6",
        "version_source": "handshake",
        "transport": "http",
        "method": "tools/call",
        "requester": "client",
        "tool": "crm_search",
        "args_present": ["query"],
        "outcome": "tool_error" if failed else "ok",
        "failed": failed,
        "counted": True,
        "duration_ms": 2.5,
    }
    return {name: value for name, value in (row | fields).items() if value is not None}


def call_rows(failed: int, total: int, **fields) -> list[dict]:
    return [call_row(index < failed, **fields) for index in range(total)]


def write_jsonl(folder: Path, rows: list[dict], name: str = "calls.jsonl") -> Path:
    folder.mkdir(exist_ok=True)
    file = folder / name
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file

"""A property: on random logs, the SQL views count what `report` and `diagnose` count."""

import json
from datetime import datetime, timedelta
from random import Random

import pytest

from harness.processes import run
from harness.proxy import binary
from harness.queries import CLEAN, FINDINGS, compact, duckdb, report, tuples
from harness.rows import call_row, write_jsonl

EVENING = datetime(2026, 3, 2, 23)
CALLS = """SELECT server, server_version, version_source, ends.end_reason,
    count(*) FILTER (failed), count(*)
FROM calls JOIN (SELECT session_id, end_reason FROM sessions) AS ends USING (session_id)
WHERE counted GROUP BY ALL;"""
COUNTED = "outcome != 'probe' AND (session_kind != 'derived' OR run_id IS NOT NULL)"
SESSIONS = f"""SELECT server, count(*), count(*) FILTER (end_reason = 'open'),
    count(*) FILTER ({{failed}}) FROM sessions WHERE {COUNTED} GROUP BY ALL;"""
WITHOUT_CALLS = f"""SELECT server, server_version, count(*) FROM sessions
WHERE {COUNTED} AND server NOT IN (SELECT server FROM calls WHERE counted) GROUP BY ALL;"""


def random_session(random: Random, server: str, session_id: str, endings: list) -> list[dict]:
    """Its start, calls and ends, as a writer leaves them that may stop at any point."""
    transport, kind = random.choice(
        [("stdio", "process"), ("http", "protocol"), ("http", "derived")]
    )
    versions = random.choice([["1"], [None], ["1", None], ["2", None], ["1", "2", None]])
    # Some of the sessions last past midnight.
    first = random.randrange(0, 100)
    minutes = iter(sorted(random.sample(range(first, first + 20), 8)))
    shared = {"server": server, "session_id": session_id, "transport": transport}
    shared["run_id"] = random.choice([None, session_id])

    def row(failed: bool, **fields) -> dict:
        version = random.choice(versions)
        source = "handshake" if version else "unknown"
        time = f"{EVENING + timedelta(minutes=next(minutes)):%Y-%m-%dT%H:%M}:00.000000Z"
        return call_row(
            failed, ts=time, server_version=version, version_source=source, **shared, **fields
        )

    of_calls = dict.fromkeys(["method", "requester", "tool", "counted", "duration_ms"])
    start = row(False, event="mcp_session_start", session_kind=kind, **of_calls)
    rows = [{key: start[key] for key in start.keys() - {"outcome", "failed", "args_present"}}]
    for method in random.choices(["tools/call", "tools/list"], [3, 1], k=random.randrange(5)):
        failed = random.random() < 0.3
        rows.append(row(failed, method=method, counted=failed or method == "tools/call"))
    failed = any(call["failed"] for call in rows[1:])
    end = row(failed, event="mcp_session", session_kind=kind, **of_calls)
    end |= {"outcome": "error" if failed else "ok", "ts": start["ts"], "duration_ms": 1.2e6}
    for number, reason in enumerate(random.choice(endings)):
        rows.append(end | {"id": f"{session_id}-{number}", "end_reason": reason})
    return rows


@pytest.mark.parametrize("period", [(), ("--since", "2026-03-02T23:30Z")], ids=["all", "since"])
@pytest.mark.parametrize("is_compacted", [False, True])
@pytest.mark.parametrize("way", [(), ("--exact-up-to", "0")], ids=["rows", "summaries"])
def test_the_views_follow_the_same_rules_as_the_dataset(logs, is_compacted, period, way):
    random, endings = Random(f"{is_compacted} {period}"), [[], [], ["client_closed"]]
    # `compact` writes its own abandoned ends.
    endings += [] if is_compacted else [["abandoned", "abandoned"], ["abandoned", "idle"]]
    rows = [
        row
        for server in range(400)
        for number in range(random.randint(1, 4))
        for row in random_session(random, f"server{server}", f"{server}x{number}", endings)
    ]
    random.shuffle(rows)
    write_jsonl(logs, rows[: len(rows) * 2 // 3], "first.jsonl")
    if is_compacted:
        compact(logs)
    write_jsonl(logs, rows[len(rows) // 3 :], "overlapping.jsonl")
    views = run(binary(), "sql", logs, *period).stdout

    def query(text: str) -> set[tuple]:
        found = set(tuples(duckdb(views + text)))
        assert len(found) > 5
        return found

    by = ["server_version", "version_source", "end_reason"]
    servers = report(logs, FINDINGS, "--by", ",".join(by), *period, *way)["servers"]
    parts = [(server, row) for server in servers for row in server["rows"]]
    assert query(CALLS) == {
        (server["server"], *map(row["by"].get, by), row["failed_calls"], row["calls"])
        for server, row in parts
        if row["calls"]
    }
    # A session's row tells of the whole session, up to its end. `report` goes by the calls that it
    # counts, which differ in a period, or if calls came after `compact` had closed the session.
    by_calls = "session_id IN (SELECT session_id FROM calls WHERE failed)"
    keys = ["server", "sessions", "open_sessions", "failed_sessions"]
    assert query(SESSIONS.format(failed=by_calls if period or is_compacted else "failed")) == {
        tuple(server[key] for key in keys) for server in servers if server["sessions"]
    }
    by_version = report(logs, FINDINGS, "--by", "server_version", *period, *way)["servers"]
    assert query(WITHOUT_CALLS) == {
        (server["server"], row["by"]["server_version"], row["sessions"])
        for server in by_version
        for row in server["rows"]
        if not server["calls"]
    }

    def totals(servers: list[dict]) -> set[tuple]:
        keys = ["server", "calls", "failed_calls", "sessions", "failed_sessions"]
        return {tuple(it[key] for key in keys) for it in servers if it["calls"] + it["sessions"]}

    command = (binary(), "diagnose", logs, "--format", "json", *period, *way)
    diagnosed = json.loads(run(*command, status=[CLEAN, FINDINGS]).stdout)["servers"]
    assert totals(diagnosed) == totals(servers)

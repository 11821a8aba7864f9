"""Everything in examples/ runs as its comments say, and gives the right figures."""

import json
import sys
from pathlib import Path

import pytest

from harness.clients import call, connection, run_client, text_of
from harness.processes import INTEROP, environment, run
from harness.proxy import binary
from harness.queries import EXAMPLES, compact, duckdb_example, jq_example, query_views, tuples
from harness.records import Records, assert_fields
from harness.rows import call_row, call_rows, write_jsonl
from harness.servers import stdio_target

ARCHIVED = ["include_archived", "query"]
NEW_BUILD = {"server_version": "4.2.0", "build": "b42"}

EXPECTED = {
    "fleet": [
        ("crm", "client", "4.1.6", "-", 3, 25, 12.0),
        ("crm", "client", "4.2.0", "b42", 8, 12, 66.7),
        ("crm", "client", "unknown", "-", 2, 2, 100.0),
        ("crm", "server", "4.1.6", "-", 1, 3, 33.3),
        ("search", "client", "1.8.2", "-", 0, 7, 0.0),
    ],
    "data": [
        ("crm", "client", "crm_search", "include_archived,query", 11, 13, 84.6),
        ("crm", "client", "crm_search", "query", 0, 24, 0.0),
        ("crm", "client", "resources/read", "", 2, 2, 100.0),
        ("crm", "server", "crm_search", "query", 1, 3, 33.3),
        ("search", "client", "status", "", 0, 7, 0.0),
    ],
    "tenant": [
        ("crm", "client", "blue", 8, 28, 28.6),
        ("crm", "client", "green", 3, 9, 33.3),
        ("crm", "client", "unknown", 2, 2, 100.0),
        ("crm", "server", "unknown", 1, 3, 33.3),
        ("search", "client", "unknown", 0, 7, 0.0),
    ],
    "time": [
        ("crm", "client", "2026-03-02T12:00", 2, 26, 7.7),
        ("crm", "client", "2026-03-02T12:10", 8, 8, 100.0),
        ("crm", "client", "2026-03-03T00:50", 3, 5, 60.0),
        ("crm", "server", "2026-03-02T12:00", 1, 3, 33.3),
        ("search", "client", "2026-03-02T12:00", 0, 7, 0.0),
    ],
}


@pytest.fixture
def traffic(logs):
    """Calls that each split divides differently, among rows that no split may count."""
    on_the_edge, next_day = "2026-03-02T12:10:00.000000Z", "2026-03-03T00:59:59.999999Z"
    rejected = call_rows(8, 8, tenant="blue", args_present=ARCHIVED, ts=on_the_edge, **NEW_BUILD)
    rows = [
        *rejected,
        *call_rows(0, 20, tenant="blue"),
        *call_rows(0, 4, tenant="green", ts="2026-03-02T12:09:59.999999Z", **NEW_BUILD),
        *call_rows(3, 5, tenant="green", args_present=ARCHIVED, ts=next_day),
        *call_rows(
            2, 2, server_version=None, method="resources/read", tool=None, args_present=None
        ),
        *call_rows(1, 3, side="server"),
        *call_rows(
            0, 7, server="search", server_version="1.8.2", tool="status", args_present=[], id=None
        ),
        *call_rows(0, 6, method="ping", tool=None, args_present=None, counted=False),
        call_row(event="mcp_session", outcome="error", counted=None),
    ]
    write_jsonl(logs, rows)
    write_jsonl(logs, rejected, "shipped-twice.jsonl")
    return logs


def from_python(logs, recipe, *words):
    folder, path = EXAMPLES / "duckdb", f"{Path(binary()).parent}:{environment()['PATH']}"
    command = (sys.executable, folder / "query.py", logs, folder / f"{recipe}.sql", *words)
    return [json.loads(it) for it in run(*command, env={"PATH": path}).stdout.splitlines()]


def test_every_example_query_is_tested():
    assert {it.stem for it in EXAMPLES.glob("jq/*.jq")} == set(EXPECTED)
    assert {it.stem for it in EXAMPLES.glob("duckdb/*.sql")} == {*EXPECTED, "run"}


@pytest.mark.parametrize("field", ["run_id", "trace_id"])
def test_a_run_or_a_trace_is_found_across_servers_and_in_order(logs, field):
    own = {field: "it's-7"}
    rows = [
        call_row(server="search", ts="2026-03-02T12:00:02.000000Z", **own),
        call_row(server="crm", ts="2026-03-02T12:00:01.000000Z", **own),
        call_row(**{field: "another"}),
        call_row(),
    ]
    write_jsonl(logs, rows)
    found = from_python(logs, "run", "it's-7")
    assert [(it["utc"][-6:], it["server"]) for it in found] == [
        ("01.000", "crm"),
        ("02.000", "search"),
    ]
    recipe = (EXAMPLES / "duckdb/run.sql").read_text()
    assert query_views(logs, f"SET VARIABLE id = 'it''s-7';\n{recipe}") == found


@pytest.mark.parametrize("split", EXPECTED)
def test_jq_and_duckdb_give_the_right_figures(traffic, split):
    from_jq = jq_example(split, traffic)
    assert tuples(from_jq) == EXPECTED[split]
    assert duckdb_example(split, traffic) == from_python(traffic, split) == from_jq

    compact(traffic)
    assert duckdb_example(split, traffic) == from_jq


def test_the_settings_snippet_launches_a_recorded_server(tmp_path):
    settings = json.loads((EXAMPLES / "client-settings.json").read_text())
    entry = settings["mcpServers"]["everything"]

    home, commands = tmp_path / "home", tmp_path / "bin"
    home.mkdir()
    commands.mkdir()
    (commands / "mcpblame").symlink_to(Path(binary()).resolve())
    # The snippet runs as written. npx stays offline, and finds the suite's pinned copy.
    (home / ".npmrc").write_text("offline=true\nupdate-notifier=false\n")
    env = {"HOME": str(home), "PATH": f"{commands}:{environment()['PATH']}"}

    target = stdio_target(entry["command"], *entry["args"])
    plan = [connection(target, [call("echo", message="hello")])]
    (seen,) = run_client("ts1-legacy", plan, env=env, cwd=INTEROP)
    assert text_of(seen["results"][0]) == "Echo: hello"

    # Without --log-dir, the records go to the user's state folder.
    (folder,) = {file.parent for file in home.rglob("*.jsonl")}
    (record,) = Records(folder).calls(counted=True)
    assert_fields(record, server="everything", server_version="2.0.0", tool="echo", outcome="ok")

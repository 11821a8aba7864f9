"""One replica in five runs a build that rejects an argument. The records must name that build."""

import json
from pathlib import Path

import pytest

from harness.clients import call, connection, run_client
from harness.processes import run
from harness.proxy import HttpProxy, binary
from harness.queries import (
    FINDINGS,
    by_version,
    compact,
    duckdb_example,
    jq_example,
    query_views,
    report,
    tuples,
)
from harness.records import Records, assert_fields
from harness.servers import http_target, node_server

# The balancer deals sessions out in turn, so the first replica gets 54 of the 267.
CRM_REPLICAS = ["crm-4.2.0", *["crm-4.1.6"] * 4]

THREE_ROWS = [
    (213, "crm", "4.1.6", "ok"),
    (54, "crm", "4.2.0", "error"),
    (49, "search", "1.8.2", "ok"),
]

JQ_PIPELINE = """
jq -r 'select(.event=="mcp_session") | [.run_id, .server, .server_version, .outcome] | @tsv' \\
    "$1"/*.jsonl | sort | uniq -c | sort -rn | head
"""

SQL_QUERY = """
SELECT count(*) AS n, server, server_version, outcome FROM {table} GROUP BY ALL ORDER BY n DESC;
"""

CONFIG = """
log_dir = {logs}
log_format = "{log_format}"

[servers.crm]
upstream = "{crm}"
listen = "127.0.0.1:0"

[servers.search]
upstream = "{search}"
listen = "127.0.0.1:0"
"""


def run_incident(logs: Path, log_format: str) -> None:
    config = logs.with_name("mcpblame.toml")
    with (
        node_server("fleet.js", "legacy", *CRM_REPLICAS) as crm,
        node_server("fleet.js", "legacy", "search-1.8.2") as search,
    ):
        folder = json.dumps(str(logs))
        config.write_text(CONFIG.format(logs=folder, log_format=log_format, crm=crm, search=search))
        with HttpProxy("--config", config) as proxy:
            crm_session = connection(
                http_target(proxy.url("crm")),
                [call("crm_search", query="open deals", include_archived=True)],
            )
            search_session = connection(
                http_target(proxy.url("search")), [call("web_search", query="weather")]
            )
            sessions = run_client("ts1-legacy", [crm_session] * 267 + [search_session] * 49)
    assert sum(each["results"][0].get("isError", False) for each in sessions) == 54


def check_report(logs: Path) -> None:
    servers = {each["server"]: each for each in report(logs, FINDINGS)["servers"]}
    assert set(servers) == {"crm", "search"}
    crm = servers["crm"]
    assert_fields(crm, calls=267, failed_calls=54, sessions=267, failed_sessions=54)
    assert_fields(crm, open_sessions=0, unrecorded=0, lower_bounds=False)
    assert crm["failure_rate"] == pytest.approx(54 / 267, abs=0.001)
    assert by_version(crm) == {"4.1.6": (0, 213), "4.2.0": (54, 54)}
    assert by_version(servers["search"]) == {"1.8.2": (0, 49)}

    text = run(binary(), "report", logs, status=[FINDINGS]).stdout
    assert "54 of 267" in text
    assert "20.2%" in text


def check_parquet(logs: Path) -> None:
    assert list(logs.glob("*.jsonl")) == []
    # Once through the views, and once as someone would who has only the files.
    for table in ("sessions", f"'{logs}/mcp_session/*/*.parquet'"):
        assert tuples(query_views(logs, SQL_QUERY.format(table=table))) == THREE_ROWS
    check_report(logs)


def test_incident_recorded_as_parquet(logs):
    run_incident(logs, "parquet")
    check_parquet(logs)


def test_incident_recorded_as_jsonl_and_compacted(logs):
    run_incident(logs, "jsonl")

    table = run("sh", "-c", JQ_PIPELINE, "sh", logs).stdout
    assert [line.split() for line in table.splitlines()] == [
        list(map(str, row)) for row in THREE_ROWS
    ]
    check_report(logs)

    failures = Records(logs).calls(failed=True)
    assert len(failures) == 54
    for record in failures:
        assert_fields(
            record,
            server_version="4.2.0",
            error_code=-32602,
            error_class="invalid_arguments",
            args_present=["include_archived", "query"],
        )

    splits = {split: jq_example(split, logs) for split in ("fleet", "data", "tenant", "time")}
    assert tuples(splits["fleet"]) == [
        ("crm", "client", "4.1.6", "-", 0, 213, 0.0),
        ("crm", "client", "4.2.0", "-", 54, 54, 100.0),
        ("search", "client", "1.8.2", "-", 0, 49, 0.0),
    ]

    compact(logs)
    check_parquet(logs)
    assert {split: duckdb_example(split, logs) for split in splits} == splits

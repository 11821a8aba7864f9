"""In 2026-07-28 each request can meet another build, and JSON-RPC errors do not say which."""

from pathlib import Path

import pytest

from harness.clients import MODERN, call, connection, run_client, text_of
from harness.proxy import proxied
from harness.queries import FINDINGS, by_version, only_server, report
from harness.records import Records, assert_fields
from harness.servers import http_target, node_server

CALLS = 50
CLIENTS = ["ts2-auto", "py-auto"]


def drive(client: str, bad_build: str, logs: Path, *flags) -> list[tuple[bool, dict]]:
    """Calls a fleet of five. Gives each call's record, and whether the bad replica answered it."""
    steps = [call("crm_search", query=f"page {n}", include_archived=True) for n in range(CALLS)]
    with (
        node_server("fleet.js", "modern", *["crm-4.1.6"] * 4, bad_build) as url,
        proxied(http_target(url), logs, *flags) as target,
    ):
        (seen,) = run_client(client, [connection(target, steps)])
    assert seen["protocol_version"] == MODERN

    met_bad = ["error" in each or text_of(each) != "answered by 4.1.6" for each in seen["results"]]
    assert sum(met_bad) == CALLS // 5
    return list(zip(met_bad, Records(logs).calls(method="tools/call"), strict=True))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stamped_failure_names_the_build_that_sent_it(logs, client):
    for bad, record in drive(client, "crm-4.2.0", logs):
        version = "4.2.0" if bad else "4.1.6"
        assert_fields(record, failed=bad, server_version=version, version_source="result")

    server = only_server(report(logs, FINDINGS))
    assert by_version(server) == {"4.1.6": (0, 40), "4.2.0": (10, 10)}
    assert_fields(server, lower_bounds=False)

    (session,) = Records(logs).of("mcp_session", outcome="error")
    assert_fields(session, session_kind="derived", server_version=None)
    assert sorted(session["server_versions"]) == ["4.1.6", "4.2.0"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_build_that_only_sends_errors_is_not_taken_for_the_healthy_one(logs, client):
    for bad, record in drive(client, "crm-4.3.0", logs):
        if bad:
            assert_fields(record, outcome="protocol_error", error_code=-32603)
            assert_fields(record, server_version=None, version_source="unknown")
        else:
            assert_fields(record, outcome="ok", server_version="4.1.6", version_source="result")

    server = only_server(report(logs, FINDINGS))
    assert by_version(server) == {"4.1.6": (0, 40), None: (10, 10)}
    assert_fields(server, lower_bounds=True)


def test_a_response_header_names_the_build_that_only_sends_errors(logs):
    for bad, record in drive("ts2-auto", "crm-4.3.0", logs, "--build-header", "x-release"):
        assert_fields(record, failed=bad, build="crm-4.3.0" if bad else "crm-4.1.6")
        assert record.get("server_version") == (None if bad else "4.1.6")

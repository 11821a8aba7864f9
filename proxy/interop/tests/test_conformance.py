"""The official conformance suite cannot tell the proxy from the server behind it."""

import json
import re
from pathlib import Path

import pytest

from harness.clients import LEGACY, MODERN
from harness.processes import NODE_MODULES, run
from harness.proxy import proxied
from harness.records import Records
from harness.servers import IDENTITY

CONFORMANCE = NODE_MODULES / "@modelcontextprotocol/conformance/dist/index.js"


def run_checks(url: str, revision: str, folder: Path) -> dict[str, list[tuple[str, str]]]:
    """Each scenario's checks and their statuses."""
    # Exit status 1 is expected: many scenarios call tools that these servers do not have. Those
    # must then fail through the proxy as well.
    options = ("--url", url, "--requirements", revision, "--output-dir", folder)
    run("node", CONFORMANCE, "server", *options, status=[0, 1])
    return {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name): sorted(
            (check["id"], check["status"]) for check in json.loads(file.read_text())
        )
        for file in folder.glob("*/checks.json")
    }


@pytest.mark.parametrize(
    ("server", "revision", "least_passed"), [("everything", LEGACY, 45), ("ts2", MODERN, 105)]
)
def test_the_same_checks_pass_and_fail(servers, tmp_path, logs, server, revision, least_passed):
    target = servers.target(server, "http")
    direct = run_checks(target["url"], revision, tmp_path / "direct")
    # Two runs that both failed to connect would be equal too.
    passed = sum(status == "SUCCESS" for checks in direct.values() for _, status in checks)
    assert passed >= least_passed

    with proxied(target, logs) as through_proxy:
        assert run_checks(through_proxy["url"], revision, tmp_path / "proxied") == direct

    versions = {call.get("server_version") for call in Records(logs).calls()}
    assert versions - {None} == {IDENTITY[server][1]}

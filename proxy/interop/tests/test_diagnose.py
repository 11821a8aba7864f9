"""`diagnose` on what the real proxy recorded of real clients and servers."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from harness.clients import call, connection, run_client, step
from harness.processes import run
from harness.proxy import binary, proxied
from harness.queries import FINDINGS, only_server, query_views
from harness.records import assert_fields
from harness.releases import release
from harness.servers import http_target, node_server

LIST = {"op": "list"}


def diagnose(logs: Path) -> dict:
    result = run(binary(), "diagnose", logs, "--format", "json", status=[FINDINGS])
    return only_server(json.loads(result.stdout))


def only_cause(server: dict) -> dict:
    (cause,) = server["causes"]
    assert cause["verdict"] == server["verdict"]
    return cause


def use(name: str, logs: Path, steps: list[dict], sessions: int, *flags) -> None:
    with proxied(release(name, logs.parent), logs, *flags) as target:
        run_client("ts1-legacy", [connection(target, steps)] * sessions)


def culprits(server: dict) -> dict:
    changes = server["contract_changes"]
    return {each["name"]: each["rule"] for each in changes if each["failed_calls"]}


def test_everything_is_a_cutover_that_renamed_the_tool(logs):
    for name in ("everything 2025.12.18", "everything 2026.1.14"):
        use(name, logs, [LIST, call("echo", message="hi"), call("add", a=1, b=2)], 2)
    server = diagnose(logs)
    assert_fields(only_cause(server), verdict="cutover", dimension="server_version", value="2.0.0")
    assert culprits(server) == {"add": "tool-removed"}
    assert "add: the tool is gone. Renamed to `get-sum`?" in " ".join(server["account"])


def test_filesystem_is_a_cutover_under_one_version(logs):
    folder = str(logs.parent)
    steps = [
        LIST,
        call("list_directory", path=folder),
        call("read_multiple_files", paths=[]),
        call("directory_tree", path=folder),
    ]
    for name in ("filesystem 2025.8.21", "filesystem 2025.11.25"):
        use(name, logs, steps, 3)
    server = diagnose(logs)
    assert_fields(only_cause(server), verdict="cutover", dimension="build", failed=6)
    assert culprits(server) == {
        "read_multiple_files": "input-bounds-narrowed",
        "directory_tree": "output-schema-added",
    }
    assert "output-breaks-schema" in [each["rule"] for each in server["findings"]]


@pytest.mark.parametrize("is_given", [True, False])
def test_the_silent_pair_is_a_cutover_of_the_build_with_one_contract(logs, is_given):
    folder = str(logs.parent)
    steps = [LIST, call("list_directory", path=folder), call("directory_tree", path=folder)]
    for build in ("2025.11.25", "2025.12.18"):
        use(f"filesystem {build}", logs, steps, 8, *["--build", build] * is_given)
    server = diagnose(logs)
    build = "2025.11.25" if is_given else "@modelcontextprotocol/server-filesystem@2025.11.25"
    assert_fields(only_cause(server), verdict="cutover", dimension="build", value=build)
    assert server["contract_changes"] == []
    assert "The contract is the same on both sides" in " ".join(server["account"])
    assert not only_cause(server)["ongoing"]


def test_zod_4_fails_no_call_and_is_named_as_the_dependency_that_moved(logs):
    use("filesystem 2025.8.21", logs, [LIST], 1)
    with pytest.raises(AssertionError, match="inputSchema"):
        use("filesystem 2025.8.21, zod 4", logs, [LIST], 1)
    server = diagnose(logs)
    (finding,) = server["findings"]
    assert_fields(finding, rule="invalid-contract", count=13)
    cause = only_cause(server)
    assert_fields(cause, verdict="cutover", symptom="start", dimension="dependencies_hash")
    assert_fields(cause["dependencies"][0], name="zod", likely=True)
    assert "npx -y -p zod@3." in server["next_steps"][0]


def test_a_search_that_now_takes_a_glob_and_finds_nothing_is_named_from_one_session(logs):
    for word in ("apple", "barley", "cocoa", "dates"):
        (logs.parent / f"about-{word}.txt").touch()
    steps = [
        call("search_files", path=str(logs.parent), pattern=it)
        for it in ("apple", "barley", "cocoa", "dates")
    ]
    use("filesystem 2025.8.21", logs, [LIST, *steps], 3)
    use("filesystem 2025.12.18", logs, [LIST, *steps], 1)
    cause = only_cause(diagnose(logs))
    assert_fields(cause, verdict="cutover", symptom="empty", tools=["search_files"], failed=4)

    views = """
        SELECT count(packages) AS calls, count(DISTINCT paths) AS shapes,
            min(result_items) AS items
        FROM calls JOIN shapes USING (result_shape)
        JOIN (SELECT dependencies_hash, packages FROM dependencies) USING (dependencies_hash);"""
    assert query_views(logs, views) == [{"calls": 16, "shapes": 2, "items": 0}]


def test_a_build_that_hangs_and_never_errs_is_blamed(logs):
    impatient = step("impatient", "crm_search", query="deals")
    with (
        node_server("fleet.js", "legacy", *["crm-4.1.6"] * 3, "crm-4.4.0") as url,
        proxied(http_target(url), logs, "--timeout-after", "300ms") as target,
    ):
        run_client("ts1-legacy", [connection(target, [LIST, impatient])] * 24)
    server = diagnose(logs)
    assert_fields(only_cause(server), verdict="fleet", value="4.4.0", failed=6, total=6)
    assert_fields(server["findings"][0], rule="no-reply", server_version="4.4.0")


def test_a_build_whose_errors_have_no_version_is_inferred(logs):
    steps = [
        call("crm_search", query=f"page {n}", **({"include_archived": True} if n % 2 else {}))
        for n in range(200)
    ]
    with (
        node_server("fleet.js", "modern", *["crm-4.1.6"] * 4, "crm-4.3.1") as url,
        proxied(http_target(url), logs) as target,
    ):
        run_client("ts2-auto", [connection(target, steps)])
    server = diagnose(logs)
    cause = only_cause(server)
    assert_fields(cause, verdict="fleet", value="4.3.1", inferred=True, failed=20, total=20)
    assert {"dimension": "argument", "value": "include_archived"} in cause["with"]
    assert server["failed_without_version"] == 20


def test_a_long_read_shows_progress_on_a_terminal_only():
    row = b'{"event":"mcp_session","server":"crm","outcome":"ok"}\n'
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [binary(), "diagnose", "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        process.stdin.write(row * 100)
        process.stdin.flush()
        assert b"reading" in os.read(screen, 1000)
        assert b"reading" not in process.communicate()[0]
    os.close(screen)

"""Contracts of real servers, and of real releases that broke their callers."""

import json
from pathlib import Path

import pytest
from jsonschema.validators import validator_for

from harness.clients import LEGACY, MODERN, call, connection, run_client
from harness.processes import environment, run
from harness.proxy import binary, proxied
from harness.queries import CLEAN, COULD_NOT_RUN, EXAMPLES, FINDINGS, compact, query_views
from harness.records import Records, assert_fields
from harness.releases import release
from harness.servers import COMMANDS, IDENTITY, stdio_target, target_flags


def snapshot(target: dict, file: Path, *flags) -> dict:
    run(binary(), "snapshot", "-o", file, *flags, *target_flags(target))
    return json.loads(file.read_text())


def diff(folder: Path, status: int, *flags) -> dict:
    files = (folder / "old.json", folder / "new.json")
    result = run(binary(), "diff", *files, "--format", "json", *flags, status=[status])
    return json.loads(result.stdout)


def diff_releases(folder: Path, old: str, new: str, status: int) -> dict:
    snapshot(release(old, folder), folder / "old.json")
    snapshot(release(new, folder), folder / "new.json")
    return diff(folder, status)


def under(rule: str, compared: dict) -> dict:
    return {change["name"]: change for change in compared["changes"] if change["rule"] == rule}


@pytest.mark.parametrize(("server", "transport"), COMMANDS)
def test_a_snapshot_has_what_a_client_sees_and_the_proxy_records(
    servers, tmp_path, logs, server, transport
):
    target = servers.target(server, transport)
    newest = snapshot(target, tmp_path / "newest.json")
    speaks_modern = server in ("ts2", "py") and transport != "sse"
    assert newest["protocolVersion"] == (MODERN if speaks_modern else LEGACY)
    assert newest["serverInfo"]["version"] == IDENTITY[server][1]
    assert all(newest[part] for part in ("tools", "prompts", "resources"))

    legacy = snapshot(target, tmp_path / "old.json", "--protocol", "legacy")
    assert legacy["protocolVersion"] == LEGACY
    with proxied(target, logs) as through_proxy:
        steps = [{"op": "list"}, call("echo", message="hi"), call("echo", mesage="hi")]
        (seen,) = run_client("ts1-legacy", [connection(through_proxy, steps)])
    assert [tool["name"] for tool in legacy["tools"]] == sorted(
        tool["name"] for tool in seen["results"][0]["tools"]
    )
    run(binary(), "snapshot", "--from-logs", logs, "-o", tmp_path / "new.json")
    compared = diff(tmp_path, CLEAN, "--fail-on", "info")
    assert compared["old"]["contract_hash"] == compared["new"]["contract_hash"]

    good, misspelt = Records(logs).calls(counted=True)
    assert_fields(good, violations=None, flags=None)
    # Without a session or a stamp, nothing ties a call to the server that gave the list.
    if good["version_source"] == "inferred":
        assert_fields(misspelt, contract_hash=None, violations=None)
    else:
        assert_fields(misspelt, contract_hash=compared["old"]["contract_hash"])
        assert "arguments/message:required" in misspelt["violations"]
        assert misspelt["flags"] == ["undeclared_argument"]
    run(binary(), "check", tmp_path / "old.json", "--fail-on", "info", *target_flags(target))


def test_the_same_tools_on_another_sdk_break_nothing(servers, tmp_path):
    old = snapshot(servers.target("ts1", "stdio"), tmp_path / "old.json")
    new = snapshot(servers.target("ts2", "stdio"), tmp_path / "new.json")
    shared = {tool["name"] for tool in old["tools"]} & {tool["name"] for tool in new["tools"]}
    assert len(shared) >= 5
    changes = diff(tmp_path, CLEAN, "--fail-on", "never")["changes"]
    assert [each for each in changes if each["name"] in shared - {"job"}] == []


def test_everything_renamed_its_tools(tmp_path):
    compared = diff_releases(tmp_path, "everything 2025.12.18", "everything 2026.1.14", FINDINGS)
    removed = under("tool-removed", compared)
    assert (len(removed), removed["add"]["renamed_to"]) == (10, "get-sum")
    old, new = compared["old"], compared["new"]
    assert (old["server_version"], new["server_version"]) == ("1.0.0", "2.0.0")
    assert old["server_name"] != new["server_name"]

    server = release("everything 2026.1.14", tmp_path)
    capable = snapshot(server, tmp_path / "capable.json", "--client-capabilities", "sampling,roots")
    assert len(capable["tools"]) > new["tools"]


def test_filesystem_narrowed_an_input_under_the_same_version(tmp_path, logs):
    old, new = "filesystem 2025.8.21", "filesystem 2025.11.25"
    compared = diff_releases(tmp_path, old, new, FINDINGS)
    assert compared["old"]["server_version"] == compared["new"]["server_version"] == "0.2.0"
    (broken,) = [change for change in compared["changes"] if change["severity"] == "breaking"]
    assert_fields(broken, name="read_multiple_files", witness={"paths": []})
    assert "glob" in under("description-changed", compared)["search_files"]["message"]
    assert {"directory_tree", "move_file"} <= set(under("output-schema-added", compared))
    for file, is_accepted in (("old.json", True), ("new.json", False)):
        tools = json.loads((tmp_path / file).read_text())["tools"]
        (schema,) = [tool["inputSchema"] for tool in tools if tool["name"] == broken["name"]]
        assert validator_for(schema)(schema).is_valid(broken["witness"]) == is_accepted

    # The witness really works on the one, and fails on the other.
    steps = [{"op": "list"}, call("read_multiple_files", **broken["witness"])]
    for name in (old, new):
        with proxied(release(name, tmp_path), logs) as target:
            run_client("ts1-legacy", [connection(target, steps)])
    before, after = Records(logs).calls(counted=True)
    assert_fields(before, outcome="ok", violations=None)
    assert_fields(after, error_class="invalid_arguments", violations=["arguments/paths:minItems"])
    for _ in ("as JSONL", "as Parquet"):
        (drift,) = query_views(logs, "FROM drifts;")
        assert_fields(drift, severity="breaking", previous_hash=before["contract_hash"])
        assert len(query_views(logs, "SELECT contract_hash FROM contracts;")) == 2
        compact(logs)


def test_zod_4_made_the_schemas_invalid_and_not_relaxed(tmp_path):
    old, new = "filesystem 2025.8.21", "filesystem 2025.8.21, zod 4"
    compared = diff_releases(tmp_path, old, new, FINDINGS)
    assert compared["old"]["server_version"] == compared["new"]["server_version"]
    assert (len(under("input-schema-invalid", compared)), compared["new"]["tools"]) == (13, 14)
    assert {change["severity"] for change in compared["changes"]} == {"breaking"}


def test_the_silent_pair_has_an_empty_diff_that_clears_nobody(tmp_path, logs):
    pair = ("filesystem 2025.11.25", "filesystem 2025.12.18")
    compared = diff_releases(tmp_path, *pair, CLEAN)
    assert compared["changes"] == []
    assert "does not clear the server" in compared["note"]

    for name in pair:
        with proxied(release(name, tmp_path), logs) as target:
            steps = [{"op": "list"}, call("directory_tree", path=str(tmp_path))]
            run_client("ts1-legacy", [connection(target, steps)])
    records = Records(logs)
    first, second = records.calls(counted=True)
    assert_fields(first, error_code=-32602, error_class="invalid_output")
    assert_fields(second, outcome="ok", violations=None, contract_hash=first["contract_hash"])
    assert records.of("mcp_drift") == []


def test_the_ci_recipe_tells_clean_from_broken_from_unreachable(tmp_path):
    (tmp_path / "mcpblame").symlink_to(Path(binary()).resolve())
    env = {"PATH": f"{tmp_path}:{environment()['PATH']}"}

    def recipe(target: dict, status: int) -> None:
        command = (EXAMPLES / "ci/check-contract.sh", "files.json", *target_flags(target))
        run(*command, status=[status], env=env, cwd=tmp_path)

    old, new = (release(f"filesystem {name}", tmp_path) for name in ("2025.8.21", "2025.11.25"))
    snapshot(old, tmp_path / "files.json")
    recipe(old, CLEAN)
    recipe(stdio_target("false"), COULD_NOT_RUN)
    recipe(new, FINDINGS)
    assert "| breaking |" in (tmp_path / "contract.md").read_text()
    first = json.loads((tmp_path / "contract.sarif").read_text())["runs"][0]["results"][0]
    (tmp_path / "files.accepted").write_text(first["partialFingerprints"]["mcpblameChange/v1"])
    recipe(new, CLEAN)

"""`probe` on real releases that changed what they return, and on real servers that did not."""

import json
from xml.etree import ElementTree

import pytest

from harness.processes import run
from harness.proxy import binary
from harness.releases import release
from harness.servers import node_server, target_flags


def probe(folder, target: dict, *flags, status=0) -> str:
    files = (folder / "plan.toml", "--baseline", folder / "base.json")
    return run(binary(), "probe", *files, *flags, *target_flags(target), status=[status]).stdout


def plan(folder, tool: str, **arguments) -> None:
    text = f"[[call]]\ntool = '{tool}'\narguments = '{json.dumps(arguments)}'\ncanaries = true\n"
    (folder / "plan.toml").write_text(text)


def breaking(printed: str) -> list[tuple]:
    changes = json.loads(printed)["calls"][0]["changes"]
    return [(it["rule"], it["path"]) for it in changes if it["severity"] == "breaking"]


def test_the_silent_pair(tmp_path):
    plan(tmp_path, "directory_tree", path=str(tmp_path))
    probe(tmp_path, release("filesystem 2025.12.18", tmp_path), "--approve")
    broken = release("filesystem 2025.11.25", tmp_path)
    assert breaking(probe(tmp_path, broken, "--format=json", status=1)) == [
        ("outcome-changed", None)
    ]
    suite = ElementTree.fromstring(probe(tmp_path, broken, "--format=junit", status=1))[0]
    assert suite.find("testcase/failure").get("type") == "outcome-changed"


def test_search_files_went_from_substring_to_glob(tmp_path):
    (tmp_path / "report-2026.txt").touch()
    plan(tmp_path, "search_files", path=str(tmp_path), pattern="report")
    probe(tmp_path, release("filesystem 2025.8.21", tmp_path), "--approve")
    printed = probe(tmp_path, release("filesystem 2025.11.25", tmp_path), "--format=json", status=1)
    assert breaking(printed) == [("now-empty", "content/*/text")]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_twenty_runs_with_fresh_ids_and_times_raise_no_alarm(tmp_path, era):
    plan(tmp_path, "crm_search", query="größe")
    with node_server("fleet.js", era, "crm-4.5.0") as url:
        calls = json.loads(probe(tmp_path, {"url": url}, "--approve", "--format=json"))["calls"]
        assert [call["outcome"] for call in calls] == ["ok", "tool_error", "tool_error", "ok"]
        for _ in range(20):
            assert probe(tmp_path, {"url": url}).endswith("As approved: 4 calls.\n")


@pytest.mark.parametrize(("server", "transport"), [("py", "http"), ("py", "sse"), ("ts2", "stdio")])
def test_a_plan_from_the_tool_list_can_be_run(tmp_path, servers, server, transport):
    target = servers.target(server, transport)
    run(binary(), "probe", tmp_path / "all.toml", "--init", *target_flags(target))
    (echo,) = (it for it in (tmp_path / "all.toml").read_text().split("\n\n") if '"echo"' in it)
    (tmp_path / "plan.toml").write_text(echo.replace("\n#", "\n"))
    assert "pass  echo: ok" in probe(tmp_path, target, "--approve")
    probe(tmp_path, target)

"""Upgrades of published servers as on a laptop: three sessions before, and one after."""

import json

import pytest
from releases.agent import session
from releases.install import pairs, program

from harness.processes import run
from harness.proxy import binary


def diagnosis(name, logs):
    (pair,) = (it for it in pairs() if it.name == name and it.is_in_ci)
    wrapper = [str(binary()), "stdio", "--server", name, "--log-dir", str(logs), "--"]
    for number, release in enumerate([pair.old] * 3 + [pair.new]):
        session(pair.workload, [*wrapper, str(program(release))], f"{name}.laptop {number}", 24)
    printed = run(binary(), "diagnose", logs, "--format", "json", status=(0, 1)).stdout
    return json.loads(printed)["servers"][0]


@pytest.mark.parametrize(
    ("name", "symptom", "tool"),
    [
        ("editor-file-hash", "error", "edit_text_file_contents"),
        ("fs-search-glob", "empty", "search_files"),
        ("fs-zod-dep", "start", None),
    ],
)
def test_a_release_that_breaks_something_is_blamed(tmp_path, name, symptom, tool):
    server = diagnosis(name, tmp_path)
    assert (server["state"], server["verdict"]) == ("regressed", "cutover"), server["summary"]
    assert server["causes"][0]["symptom"] == symptom
    assert tool is None or tool in server["causes"][0]["tools"]


def test_a_release_that_only_adds_a_field_is_not(tmp_path):
    server = diagnosis("time-field-added", tmp_path)
    assert (server["state"], server["causes"]) == ("steady", []), server["summary"]

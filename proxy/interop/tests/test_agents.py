"""Real clients with a scripted model: the laptop's story, from `wrap` to `pin`."""

import json
import sys

import pytest

from harness.agents import COMMANDS, Laptop
from harness.servers import SERVERS

NOTES = ["npx", "-y", "notes-mcp@latest"]
SLOW = [
    "sh",
    "-c",
    f"sleep 5; exec {sys.executable} {SERVERS / 'py_server.py'} stdio",
]
HOSTED = "http://127.0.0.1:18001/mcp"


def day(number):
    """No two runs make the same calls, and each has one of an agent's ordinary mistakes."""
    searches = [["search_notes", {"query": f"topic-{number}-{it}"}] for it in range(4)]
    edits = [["edit_note", {"title": f"plan-{number}-{it}"}] for it in range(4)]
    return [*searches, ["edit_note", {"title": f"missing-{number}"}], *edits]


def hosting(version, fault=""):
    script = f"(await import('{SERVERS / 'notes.js'}')).host('{version}', '{fault}', 18001)"
    return [["node", "--input-type=module", "-e", script]]


def stored(laptop):
    return "".join(it.read_text() for it in laptop.home.glob(".local/state/mcpblame/*.jsonl"))


@pytest.mark.parametrize("client", COMMANDS)
def test_each_client_calls_wrapped_servers_and_nothing_goes_wrong(tmp_path, client):
    laptop = Laptop(tmp_path, client, {"notes": NOTES, "slow": SLOW})
    laptop.publish("1.0.0")
    assert "Wrapped 2 servers" in laptop.mcpblame("wrap", "--yes")
    heard = laptop.work([["search_notes", {"query": "tides"}], ["echo", {"message": "marmalade"}]])
    assert "On tides" in heard
    servers = laptop.servers()
    assert servers["notes"]["build"] == "notes-mcp@1.0.0"
    assert all(servers[it]["last_call"] and servers[it]["context_tokens"] for it in servers)
    assert sorted(servers) == ["notes", "slow"]
    assert "Nothing has gone wrong so far" in laptop.mcpblame("status")
    assert laptop.mcpblame("status", "--hook") == ""


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [("empty", "found nothing"), ("dies", "starts failed")],
)
def test_a_bad_upgrade_is_named_by_the_hook_and_undone_by_pin(tmp_path, fault, symptom):
    laptop = Laptop(tmp_path, "claude", {"notes": NOTES})
    laptop.publish("1.0.0")
    laptop.mcpblame("wrap", "--hook", "--yes")
    for number in range(3):
        assert "mcpblame:" not in laptop.work(day(number))
    laptop.publish("1.1.0", fault)
    laptop.work(day(3))
    if fault == "empty":
        # One session that finds nothing may only have another task.
        assert laptop.mcpblame("status", "--hook") == ""
        laptop.work(day(5))

    said = laptop.mcpblame("status", "--hook")
    for part in ["notes is worse since", "from 1.0.0 to 1.1.0", symptom, "mcpblame pin notes"]:
        assert part in said
    assert laptop.servers(status=(1,))["notes"]["state"] == "regressed"
    assert "from 1.0.0 to 1.1.0" in laptop.work([])
    assert "Write notes-mcp@1.0.0." in laptop.mcpblame("audit", status=(1,))

    assert "+ npx -y notes-mcp@1.0.0" in laptop.mcpblame("pin", "notes", "--yes")
    heard = laptop.work(day(4))
    assert "On topic-4-3" in heard
    assert "Saved." in heard
    assert "mcpblame:" not in heard
    notes = laptop.servers()["notes"]
    assert (notes["state"], notes["build"]) == ("steady", "notes-mcp@1.0.0")
    assert "All is well." in laptop.mcpblame("status")


def test_with_nothing_wrapped_the_breakage_is_named_after_an_import(tmp_path):
    laptop = Laptop(tmp_path, "claude", {"notes": NOTES})
    laptop.publish("1.0.0")
    for number in range(3):
        laptop.work(day(number))
    laptop.publish("1.1.0", "refuses")
    laptop.work(day(3))

    def imported():
        answer = json.loads(laptop.mcpblame("import", "claude-code", "--format", "json"))
        return [answer[it] for it in ("calls", "calls_without_transcript", "unknown_lines")]

    assert imported() == [36, 0, 0]
    assert "when it went from 1.0.0 to 1.1.0" in laptop.mcpblame("status", status=(1,))
    assert "file_hash" in laptop.mcpblame("diagnose", "notes", status=(1,))
    assert "missing-" not in stored(laptop)
    assert all(
        json.loads(it)["imported_from"] == "claude-code" for it in stored(laptop).splitlines()
    )

    laptop.mcpblame("pin", "--yes")
    laptop.mcpblame("wrap", "--yes")
    laptop.work(day(4))
    assert imported() == [0, 0, 0]
    assert (
        json.loads(laptop.mcpblame("report", "--format", "json", status=(0, 1)))["servers"][0][
            "calls"
        ]
        == 45
    )
    assert "All is well." in laptop.mcpblame("status")


def test_a_hosted_server_is_imported_and_then_recorded_through_the_bridge(tmp_path):
    entry = {"type": "http", "url": HOSTED, "headers": {"X-Team": "blue"}}
    laptop = Laptop(tmp_path, "claude", {"notes": entry})
    laptop.work(day(0), beside=hosting("1.0.0"))
    answer = json.loads(laptop.mcpblame("import", "claude-code", "--format", "json"))
    assert (answer["calls"], answer["unknown_lines"]) == (9, 0)

    laptop.install("mcp-remote")
    laptop.mcpblame("wrap", "--bridge", "--yes")
    assert "On topic-1-0" in laptop.work(day(1), beside=hosting("1.0.1"))
    assert laptop.servers()["notes"]["server_version"] == "1.0.1"
    laptop.mcpblame("unwrap", "--yes")
    assert json.loads(laptop.settings.read_text())["mcpServers"] == {"notes": entry}

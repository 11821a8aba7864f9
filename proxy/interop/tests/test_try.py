"""`try` with real clients' transcripts, and the real npm and uv."""

import json

from harness.agents import Laptop
from harness.proxy import binary
from harness.wheels import OFFLINE, Index

NOTES = ["npx", "-y", "notes-mcp@latest"]
STORE = {"notes-store": "^1.0.0", "notes-theme": "^1.0.0"}


def day(number):
    searches = [["search_notes", {"query": f"topic-{number}-{it}"}] for it in range(4)]
    return searches + [["edit_note", {"title": f"plan-{number}-{it}"}] for it in range(4)]


def tried(laptop, *flags, status):
    command = (binary(), "try", "notes", "--yes", *flags)
    return laptop.sandboxed(*command, status=[status]).stdout


def test_after_a_pin_a_broken_release_is_refused_and_the_fixed_one_is_taken(tmp_path):
    laptop = Laptop(tmp_path, "claude", {"notes": NOTES})
    laptop.publish("1.0.0")
    laptop.mcpblame("wrap", "--yes")
    for number in range(3):
        laptop.work(day(number))
    laptop.publish("1.1.0", "refuses")
    laptop.work(day(3))
    laptop.mcpblame("pin", "--yes")

    laptop.publish("1.2.0", "empty")
    assert "1.0.0, pinned  1.2.0" in laptop.sandboxed(binary(), "try").stdout
    said = tried(laptop, "--allow", "search_notes,edit_note", "--sessions=1", "--pin", status=1)
    assert "1.2.0 is worse than 1.0.0" in said
    assert 'search_notes {"query":"topic-3-' in said
    laptop.mcpblame("pin", "notes", "1.2.0", "--yes", status=[1])
    assert "notes-mcp@1.0.0" in laptop.settings.read_text()

    laptop.publish("1.3.0")
    assert "1.3.0 is the same as 1.0.0" in tried(laptop, "--sessions=1", "--pin", status=0)
    assert "Saved." in laptop.work(day(4))
    assert laptop.servers()["notes"]["build"] == "notes-mcp@1.3.0"
    assert "All is well." in laptop.mcpblame("status")
    kept = laptop.home.glob(".local/state/mcpblame*/*.json*")
    assert not any("topic-" in it.read_text() for it in kept)


def test_with_codexs_transcript_bisect_names_the_dependency_that_moved(tmp_path):
    laptop = Laptop(tmp_path, "codex", {"notes": NOTES})
    for name in STORE:
        laptop.publish_package(name, "1.0.0", "")
    laptop.publish("1.0.0", needs=STORE)
    laptop.mcpblame("wrap", "--yes")
    laptop.work(day(0))
    # It cuts every title short, in the usual shape.
    cutting = "const all = JSON.stringify; JSON.stringify = (it) => all(it).replace('On ', '');"
    laptop.publish_package("notes-store", "1.1.0", cutting)
    laptop.publish_package("notes-theme", "1.1.0", "")

    flags = ("--allow", "search_notes", "--bisect", "--format", "json")
    answer = json.loads(tried(laptop, *flags, status=1))
    assert (answer["verdict"], answer["tools"]) == ("changed", ["search_notes"])
    assert answer["first"]["dependency"] == ["notes-store", "1.0.0", "1.1.0"]
    assert (
        "9.0.0 does not install"
        in laptop.sandboxed(binary(), "try", "notes", "9.0.0", "--yes", status=[2]).stderr
    )


def test_uv_finds_the_newest_and_the_first_bad_release_of_a_plans_call(tmp_path):
    laptop = Laptop(tmp_path, "claude", {"notes": ["uvx", "acme-crm==4.1.0"]})
    laptop.bare += OFFLINE
    index = Index(laptop.home)
    for version, is_broken in {"4.1.0": False, "4.2.0": True, "4.3.0": True}.items():
        index.publish(version, is_broken)
    plan = laptop.write("plan.toml", "[[call]]\ntool = 'find'\narguments = { name = 'Ana' }")

    said = tried(laptop, "--plan", plan, "--allow", "find", "--bisect", status=1)
    assert "4.3.0 is worse than 4.1.0" in said
    assert "The first release that differs is 4.2.0." in said


def test_data_that_a_server_keeps_beside_its_code_is_told_of_and_not_left_there(tmp_path):
    laptop = Laptop(tmp_path, "claude", {"notes": ["npx", "-y", "notes-mcp@1.0.0"]})
    keeping = "import fs from 'fs'; fs.writeFileSync(new URL('notes.db', import.meta.url), 'Ana');"
    laptop.publish_package("notes-store", "1.0.0", keeping)
    for version in ("1.0.0", "1.1.0"):
        laptop.publish(version, needs={"notes-store": "1.0.0"})
    assert "another release starts without yours" in tried(laptop, "--pin", status=1)
    assert "notes-mcp@1.0.0" in laptop.settings.read_text()
    assert not list(laptop.home.rglob("notes.db"))

"""Two weeks of a laptop in one story, with real Claude Code, npx and uvx, in two projects."""

import json
import os
import shutil

from harness.agents import Laptop
from harness.wheels import OFFLINE, Index

RULES = """{
  "enableAllProjectMcpServers": true,
  "permissions": {
    "deny": ["mcp__notes__delete_note"]
  }
}
"""
STORE = {"notes-store": "^1.0.0"}
DIES = "throw new Error('the index is in an unknown format');"


def servers(command, *arguments):
    entry = {"command": command, "args": arguments}
    return json.dumps({"mcpServers": {"notes": entry}}, indent="\t")


class Fortnight(Laptop):
    """Both projects have a server with the key `notes`, and each runs another package."""

    def __init__(self, folder):
        super().__init__(folder, "claude", {})
        self.bare += OFFLINE
        self.index, self.days = Index(self.home), 0
        self.shop, self.blog = self.project, self.home / "blog"
        self.files = {
            ".claude/settings.json": RULES,
            "project/.mcp.json": servers("npx", "-y", "notes-mcp@latest"),
            "blog/.mcp.json": servers("uvx", "acme-crm"),
        }
        for name, text in self.files.items():
            self.write(name, text)
        projects = {str(it): {} for it in (self.shop, self.blog)}
        self.settings.write_text(json.dumps({"projects": projects}))

    def day_in(self, project, *more):
        self.days += 1
        steps = [["search_notes", {"query": f"topic-{self.days}-{it}"}] for it in range(4)]
        steps += [["edit_note", {"title": f"plan-{self.days}-{it}"}] for it in range(4)]
        if project == self.blog:
            steps = [["find", {"name": f"name-{self.days}-{it}"}] for it in range(8)]
        self.project = project
        heard = self.work([*steps, *more])
        self.project = self.shop
        return heard

    def hook_in(self, project):
        self.project = project
        said = self.mcpblame("status", "--hook")
        self.project = self.shop
        return said

    def states(self, status=0):
        answer = json.loads(self.mcpblame("status", "--format", "json", status=[status]))
        return {it["build"]: it["state"] for it in answer["servers"]}

    def edit(self, name, old, new):
        self.write(name, (self.home / name).read_text().replace(old, new))
        self.files[name] = self.files[name].replace(old, new)

    def clear_npx_cache(self):
        shutil.rmtree(self.home / ".npm")


def a_denied_tool_is_renamed(laptop):
    laptop.publish("1.1.0", deleting="delete_note_forever", needs=STORE)
    deleting = ["delete_note_forever", {"title": "plan"}]
    assert "Deleted." in laptop.day_in(laptop.shop, deleting)
    said = laptop.mcpblame("status", status=[1])
    assert "~/.claude/settings.json, line 5 names `delete_note`" in said
    assert "be `delete_note_forever` now" in said
    assert "All is well" not in said
    assert "line 5" in laptop.mcpblame("diff", "notes", status=[1])
    assert "the deny rule in ~/.claude/settings.json, line 5 has lapsed" in laptop.work([])
    assert laptop.hook_in(laptop.blog) == ""

    laptop.edit(".claude/settings.json", "delete_note", "delete_note_forever")
    heard = laptop.day_in(laptop.shop, deleting)
    assert "Deleted." not in heard
    assert "mcpblame:" not in heard
    assert "All is well." in laptop.mcpblame("status")


def a_release_breaks_and_is_pinned(laptop):
    laptop.publish("1.2.0", "refuses", deleting="delete_note_forever", needs=STORE)
    laptop.day_in(laptop.shop)
    assert laptop.states(status=1)["notes-mcp@1.2.0"] == "regressed"
    for part in ["from 1.1.0 to 1.2.0", "calls of 1 tool failed", "mcpblame pin notes"]:
        assert part in laptop.hook_in(laptop.shop)
    assert laptop.hook_in(laptop.blog) == ""
    report = laptop.mcpblame("diagnose", "notes", "--format", "markdown", status=[1])
    assert "| Release | `notes-mcp@1.1.0` | `notes-mcp@1.2.0` |" in report
    assert "`npx -y notes-mcp@latest`" in report

    laptop.mcpblame("pin", "notes", "--yes")
    laptop.publish_package("notes-store", "1.1.0", DIES)
    laptop.clear_npx_cache()
    assert "Saved." in laptop.day_in(laptop.shop)
    said = laptop.mcpblame("status")
    assert "All is well." in said
    assert "is pinned to 1.1.0 since" in said


def a_dependency_breaks_the_pin(laptop):
    # A mirror may give a release another date than its own.
    os.utime(laptop.publish_package("notes-store", "1.2.0", DIES), (0, 1e9))
    laptop.clear_npx_cache()
    laptop.day_in(laptop.shop)
    said = laptop.mcpblame("status", status=[1])
    assert "when its dependency notes-store went from 1.0.0 to 1.2.0" in said
    assert "`mcpblame pin notes` goes back" in said
    assert "starts failed" in laptop.hook_in(laptop.shop)

    assert "notes-store@1.0.0" in laptop.mcpblame("pin", "notes", "--yes")
    heard = laptop.day_in(laptop.shop)
    assert "Saved." in heard
    assert "mcpblame:" not in heard
    assert laptop.states()["notes-mcp@1.1.0"] == "steady"


def a_broken_server_is_removed(laptop):
    laptop.index.publish("4.2.0", is_broken=True)
    laptop.day_in(laptop.blog)
    assert laptop.states(status=1) == {"acme-crm@4.2.0": "regressed", "notes-mcp@1.1.0": "steady"}
    assert "from 4.1.6 to 4.2.0" in laptop.hook_in(laptop.blog)
    assert laptop.hook_in(laptop.shop) == ""

    laptop.files["blog/.mcp.json"] = '{"mcpServers": {}}'
    laptop.write("blog/.mcp.json", laptop.files["blog/.mcp.json"])
    assert laptop.states() == {"notes-mcp@1.1.0": "steady"}
    assert "No longer in your settings" in laptop.mcpblame("status")
    assert laptop.hook_in(laptop.blog) == ""


def test_status_is_right_after_each_step_and_unwrap_leaves_only_the_logs(tmp_path):
    laptop = Fortnight(tmp_path)
    laptop.publish_package("notes-store", "1.0.0", "")
    laptop.publish("1.0.0", deleting="delete_note", needs=STORE)
    laptop.index.publish("4.1.6", is_broken=False)
    assert "Wrapped 2 servers" in laptop.mcpblame("wrap", "--hook", "--yes")
    for project in [laptop.shop, laptop.blog] * 3:
        assert "mcpblame:" not in laptop.day_in(project)
    assert sorted(laptop.states()) == ["acme-crm@4.1.6", "notes-mcp@1.0.0"]

    a_denied_tool_is_renamed(laptop)
    a_release_breaks_and_is_pinned(laptop)
    a_dependency_breaks_the_pin(laptop)
    a_broken_server_is_removed(laptop)

    laptop.mcpblame("unwrap", "--all", "--yes")
    assert {name: (laptop.home / name).read_text() for name in laptop.files} == laptop.files
    assert [it.name for it in laptop.home.glob(".local/*/mcpblame*")] == ["mcpblame"]

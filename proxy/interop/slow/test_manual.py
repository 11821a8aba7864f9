"""Run by scripts/manual. It plays each `console` block, after the stage that is named before it."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from releases.agent import session

from harness.bucket import seaweedfs
from harness.cluster import cluster
from harness.processes import REPO, run
from harness.proxy import binary

PAGES = ["README.md", "docs/laptop.md", "docs/kubernetes.md", "docs/querying.md"]
PART = re.compile(r"<!-- stage: (\w+) -->|(?<=```console\n)(.*?)(?=```)", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
SERVER = "mcp-text-editor"
# uvx resolves as it would have on these days.
BEFORE, AFTER = "2024-12-16", "2025-01-20"


class World:
    def __init__(self, folder: Path, stack: ExitStack):
        self.folder, self.stack, self.home = folder, stack, folder / "home"
        (commands := self.home / ".cargo/bin").mkdir(parents=True)
        shutil.copy(binary(), commands / "mcpblame")
        run("git", "clone", "-q", REPO, self.home / "mcpblame")
        self.variables = {"HOME": self.home, "PATH": f"{commands}:{os.environ['PATH']}"}
        self.variables |= {"LANG": "C.UTF-8", "COLUMNS": 100}
        self.sessions = 0

    def env(self) -> list[str]:
        return ["env", "-i", *(f"{name}={value}" for name, value in self.variables.items())]

    def shell(self, line: str) -> str:
        command = (*self.env(), "bash", "-c", f"exec 2>&1; {line}")
        ran = run(*command, cwd=self.home / "mcpblame", status=(0, 1))
        assert not re.search(r"^(mcpblame: )?error", ran.stdout, re.MULTILINE | re.IGNORECASE), (
            ran.stdout
        )
        return ran.stdout.replace(str(self.home), "~")

    def play(self, day: str) -> None:
        """One session of an agent that makes mistakes, with the command in the settings."""
        entry = json.loads((self.home / ".cursor/mcp.json").read_text())["mcpServers"]["editor"]
        uv = [f"UV_CACHE_DIR={self.folder}/uv", f"UV_EXCLUDE_NEWER={day}"]
        # The session has no network, so what it launches is fetched first.
        run("env", *uv, *entry["args"][entry["args"].index("uvx") :], status=(0, 1))
        command = [*self.env(), *uv, "UV_OFFLINE=1", entry["command"], *entry["args"]]
        self.sessions += 1
        assert session("editor", command, f"manual {self.sessions}", 24)

    def stage_settings(self):
        (self.home / ".cursor").mkdir()
        servers = {"mcpServers": {"editor": {"command": "uvx", "args": [SERVER]}}}
        (self.home / ".cursor/mcp.json").write_text(json.dumps(servers))

    def stage_upgrade(self):
        for day in [BEFORE, BEFORE, BEFORE, AFTER]:
            self.play(day)

    def stage_session(self):
        self.play(AFTER)

    def stage_cluster(self):
        (folder := self.folder / "cluster").mkdir()
        api = self.stack.enter_context(cluster(folder))
        self.variables |= {"KUBECONFIG": api.config, "WEBHOOK_URL": "http://127.0.0.1:1/"}
        self.variables |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}

    def stage_bucket(self):
        (folder := self.folder / "s3").mkdir()
        self.variables |= self.stack.enter_context(seaweedfs(folder, "my-bucket")).secret
        spool = self.folder / "spool"
        self.shell(f"mcpblame demo --log-dir {spool}; mcpblame ship {spool} s3://my-bucket/mcp")


def gist(transcript: str) -> list[str]:
    """Without the times, ids and counts that differ between runs, or the widths of tables."""
    return re.sub(r"\S*\d\S*|[─━-]+", "", transcript).split()


@pytest.mark.parametrize("page", PAGES)
def test_the_page_shows_what_its_commands_print(tmp_path, page):
    def played(part: re.Match) -> str:
        if part[1]:
            getattr(world, f"stage_{part[1]}")()
            return part[0]
        return "".join(it[0] + world.shell(it[1]) for it in COMMAND.finditer(part[2]))

    with ExitStack() as stack:
        world, shown = World(tmp_path, stack), (REPO / page).read_text()
        real = PART.sub(played, shown)
    if "WRITE_MANUAL" in os.environ:
        (REPO / page).write_text(real)
    else:
        assert gist(real) == gist(shown)

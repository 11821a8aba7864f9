"""Run by scripts/manual. It plays each `console` block, after the stage that is named before it."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from releases.agent import MISTAKE_SHARE, furnish, session_in

from harness.bucket import seaweedfs
from harness.cluster import cluster
from harness.processes import REPO, run
from harness.proxy import binary
from harness.records import Records

PAGES = ["README.md", "docs/laptop.md", "docs/kubernetes.md", "docs/querying.md"]
PART = re.compile(r"<!-- stage: (\w+) -->|(?<=```console\n)(.*?)(?=```)", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
SERVER = "mcp-text-editor"
# uvx resolves as it would have on these days.
BEFORE, AFTER = "2024-12-16", "2025-01-20"


class World:
    def __init__(self, folder: Path, stack: ExitStack):
        self.folder, self.stack, self.home = folder, stack, folder / "home"
        self.work = self.home / "work"
        (commands := self.home / ".cargo/bin").mkdir(parents=True)
        shutil.copy(binary(), commands / "mcpblame")
        run("git", "clone", "-q", REPO, self.home / "mcpblame")
        self.variables = {"HOME": self.home, "PATH": f"{commands}:{os.environ['PATH']}"}
        self.variables |= {"LANG": "C.UTF-8", "COLUMNS": 100}
        self.sessions, self.isolation = 0, []

    def env(self) -> list[str]:
        return ["env", "-i", *(f"{name}={value}" for name, value in self.variables.items())]

    def shell(self, line: str) -> str:
        command = (*self.isolation, *self.env(), "bash", "-c", f"exec 2>&1; {line}")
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
        if not self.work.exists():
            furnish(self.work)
        calls = []
        seed, size = f"manual {self.sessions}", (24, MISTAKE_SHARE)
        assert session_in(self.work, "editor", command, seed, size, calls.append)
        self.transcribe(calls)

    def transcribe(self, calls: list) -> None:
        """As Claude Code would have."""
        (folder := self.home / ".claude/projects/work").mkdir(parents=True, exist_ok=True)
        with (folder / f"{self.sessions}.jsonl").open("w") as file:
            for number, (tool, arguments) in enumerate(calls):
                asking = {"id": f"{number}", "name": f"mcp__editor__{tool}", "input": arguments}
                for block in (asking, {"tool_use_id": f"{number}"}):
                    line = {"timestamp": datetime.now(UTC).isoformat()}
                    print(json.dumps(line | {"message": {"content": [block]}}), file=file)

    def stage_demo(self):
        self.shell("mcpblame demo --log-dir logs")

    def stage_settings(self):
        (self.home / ".cursor").mkdir()
        servers = {"mcpServers": {"editor": {"command": "uvx", "args": [SERVER]}}}
        (self.home / ".cursor/mcp.json").write_text(json.dumps(servers))

    def stage_upgrade(self):
        for day in [BEFORE, BEFORE, BEFORE, AFTER]:
            self.play(day)

    def stage_session(self):
        self.play(AFTER)

    def stage_newest(self):
        """The servers get no network, so uv's cache is filled first."""
        cache = f"UV_CACHE_DIR={self.folder}/uv"
        packages = Records(self.home / ".local/state/mcpblame").of("mcp_dependencies")
        for installed in [*(it["packages"] for it in packages), []]:
            held = (f"--with={it.replace('@', '==')}" for it in installed)
            run("env", cache, "uvx", *held, "--from", SERVER, "python", "-c", "")
        self.variables |= {"UV_CACHE_DIR": self.folder / "uv", "UV_OFFLINE": 1}
        self.isolation = ["unshare", "--map-root-user", "--net"]

    def stage_cluster(self):
        (folder := self.folder / "cluster").mkdir()
        api = self.stack.enter_context(cluster(folder))
        self.variables |= {"KUBECONFIG": api.config, "WEBHOOK_URL": "http://127.0.0.1:1/"}
        self.variables |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}

    def stage_bucket(self):
        self.isolation = []
        (folder := self.folder / "s3").mkdir()
        self.variables |= self.stack.enter_context(seaweedfs(folder, "my-bucket")).secret
        spool = self.folder / "spool"
        self.shell(f"mcpblame demo --log-dir {spool}; mcpblame ship {spool} s3://my-bucket/mcp")


def photograph(report: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1000, "height": 1000})
        page.goto(report.as_uri())
        page.screenshot(path=picture)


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
        for report in world.home.glob("mcpblame/incident.html"):
            photograph(report, REPO / "docs/diagnose.png")
    else:
        assert gist(real) == gist(shown)

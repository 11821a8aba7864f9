#!/usr/bin/env python3
"""Scores `mcpblame try` on upgrades of real, published servers.

    trial_benchmark.py [PAIR... | seen | unseen]     With KEEP=DIR, each answer stays in DIR.

Two sessions of the old release are recorded with `--capture all`, and `try` may replay all their
tools. What an upgrade really broke is found as in release_benchmark.py, without mcpblame.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from common import REPO, Checks, binary
from release_benchmark import truth
from releases.agent import MISTAKE_SHARE, furnish, launch, session_in
from releases.client import ISOLATED
from releases.install import Pair, pairs, program

SESSIONS, CALLS = 2, 16


def contents(home: Path) -> dict[Path, str]:
    files = (it for it in home.rglob("*") if it.is_file() and "mcpblame" not in str(it.parent))
    return {it: hashlib.sha256(it.read_bytes()).hexdigest() for it in files}


def score(pair: Pair, mcpblame: str, home: Path) -> tuple[bool, str, bool]:
    """Whether it broke something, the verdict, and whether that is right."""
    old, new = (str(program(it)) for it in (pair.old, pair.new))
    kind, tools = truth(pair, old, new)
    furnish(home)
    args, env = launch(pair.workload, home)
    settings = {"mcpServers": {"it": {"command": old, "args": args, "env": env}}}
    (home / ".claude.json").write_text(json.dumps(settings))
    wrapper = [mcpblame, "stdio", "--server", "it", "--capture", "all", "--", old]
    size, started = (CALLS, MISTAKE_SHARE), time.monotonic()
    sessions = [session_in(home, pair.workload, wrapper, f"{it}", size) for it in range(SESSIONS)]
    one_run = time.monotonic() - started
    allowed = ",".join({tool for replies in sessions for tool, _ in replies or []})

    command = [*ISOLATED, mcpblame, "try", "it", "--yes"]
    command += ["--allow", allowed, "--format", "json", "--", new, *args]
    variables = {"HOME": str(home), "PATH": os.environ["PATH"], "TMPDIR": tempfile.gettempdir()}
    before, started = contents(home), time.monotonic()
    ran = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
    ratio = (time.monotonic() - started) / (3 * one_run)
    if contents(home) != before or not ran.stdout:
        raise RuntimeError(f"{pair.name}: it changed the user's files, or failed: {ran.stderr}")
    if "KEEP" in os.environ:
        (Path(os.environ["KEEP"]) / f"{pair.name}.json").write_text(ran.stdout)

    answer = json.loads(ran.stdout)
    verdict, is_broken = answer["verdict"], kind != "harmless"
    is_named = verdict in ("worse", "changed") and (not tools or tools & set(answer["tools"]))
    is_right = bool(is_named) if is_broken else verdict == "same"
    mark, named = "right" if is_right else "WRONG", answer["tools"][:3]
    print(f"{pair.name:20}{kind:9}{verdict:9}{mark} {ratio:.2f} of three runs", *named, flush=True)
    return is_broken, verdict, is_right


def main() -> None:
    every = [replace(it, is_unseen=False) for it in pairs()] + pairs("trial_pairs.toml")
    wanted = set(sys.argv[1:]) or {"seen", "unseen"}
    chosen = [it for it in every if wanted & {it.name, "unseen" if it.is_unseen else "seen"}]
    mcpblame, check = str(Path(binary()).resolve()), Checks()
    # obsidian-mcp refuses a vault under /tmp.
    with tempfile.TemporaryDirectory(dir=REPO / "target") as scratch:
        tempfile.tempdir = scratch
        scores = [score(it, mcpblame, Path(scratch) / it.name) for it in chosen]

    breaks = [is_right for is_broken, _, is_right in scores if is_broken]
    harmless = [verdict for is_broken, verdict, _ in scores if not is_broken]
    check(sum(breaks) >= 0.9 * len(breaks), f"breaks named: {sum(breaks)} of {len(breaks)}")
    for verdict, share in (("worse", 0), ("changed", 0.2)):
        count = harmless.count(verdict)
        check(count <= share * len(harmless), f"harmless but {verdict}: {count} of {len(harmless)}")
    check.exit()


if __name__ == "__main__":
    main()

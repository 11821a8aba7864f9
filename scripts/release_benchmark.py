#!/usr/bin/env python3
"""Scores `mcpblame diagnose` on upgrades of real, published servers.

    release_benchmark.py [PAIR...]      With KEEP=DIR, the logs stay in DIR/PAIR.PROFILE.

Each pair is run through the wrapper as on a laptop and as in a team. No two sessions make the same
calls. What an upgrade really broke is found without mcpblame, by making the same good calls of
both releases. It needs Linux, git, npm, and the uv that the interop suite installs.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from common import Checks, binary
from releases.agent import session
from releases.client import Json
from releases.install import Pair, pairs, program

# Sessions on the old release, sessions on the new one, and calls in each.
PROFILES = {"laptop": (3, 1, 24), "team": (12, 12, 10)}
REFERENCE_CALLS = 80


def has_failed(reply: Json) -> bool:
    """Many servers send their errors as successes."""
    if "error" in reply or reply["result"].get("isError"):
        return True
    opening = "".join(it.get("text", "") for it in reply["result"].get("content", []))[:40].lower()
    return any(word in opening for word in ("error", "failed"))


def fields(value: object, path: str = "") -> set[str]:
    """The paths in a result that have something in them, JSON inside text included."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        parts = [(key if key.isidentifier() else "*", it) for key, it in value.items()]
    else:
        parts = [("*", it) for it in value] if isinstance(value, list) else []
    own = set() if value in (None, [], "") else {path}
    return own.union(*(fields(it, f"{path}/{key}") for key, it in parts))


def with_lost_fields(before: list[tuple[str, Json]], after: list[tuple[str, Json]]) -> set[str]:
    def of_tool(replies: list[tuple[str, Json]], tool: str) -> list[set[str]]:
        good = (it["result"] for name, it in replies if name == tool and not has_failed(it))
        return [
            fields([block.get("text") for block in it["content"]])
            | fields(it.get("structuredContent"), "structured")
            for it in good
        ]

    sides = {tool: (of_tool(before, tool), of_tool(after, tool)) for tool, _ in before}
    return {
        tool
        for tool, (then, now) in sides.items()
        if then and now and set.intersection(*then) - set.union(*now)
    }


def truth(pair: Pair, old: str, new: str) -> tuple[str, set[str]]:
    """The kind of upgrade, and the tools that it hurts."""
    before, after = (session(pair.workload, [it], "truth", REFERENCE_CALLS, 0) for it in (old, new))
    if before is None:
        raise RuntimeError(f"{pair.name}: the old release does not start")
    if after is None:
        return "start", set()
    broken = {
        tool
        for (tool, then), (_, now) in zip(before, after, strict=False)
        if has_failed(now) and not has_failed(then)
    }
    silent = with_lost_fields(before, after) | set(pair.silent)
    if broken or silent:
        return ("loud" if broken else "silent"), broken | silent
    return ("reformed" if pair.reformed else "harmless"), set(pair.reformed)


def is_right(server: Json, kind: str, tools: set[str]) -> bool:
    if kind in ("harmless", "reformed"):
        is_blamed = any(it["verdict"] in ("cutover", "fleet") for it in server["causes"])
        is_told = tools <= {it["tool"] for it in server["form_changes"]}
        return server["state"] != "regressed" and not is_blamed and is_told
    if server["state"] != "regressed" or server["verdict"] != "cutover":
        return False
    cause = server["causes"][0]
    return cause["symptom"] == "start" if kind == "start" else bool(tools & set(cause["tools"]))


def score(pair: Pair, mcpblame: str, root: Path) -> tuple[str, dict[str, bool]]:
    old, new = (str(program(it)) for it in (pair.old, pair.new))
    kind, tools = truth(pair, old, new)
    results, words = {}, []
    for profile, (before, after, calls) in PROFILES.items():
        logs = root / f"{pair.name}.{profile}"
        wrapper = [mcpblame, "stdio", "--server", pair.name, "--log-dir", str(logs), "--"]
        for number, release in enumerate([old] * before + [new] * after):
            session(pair.workload, [*wrapper, release], f"{logs.name} {number}", calls)
        command = [mcpblame, "diagnose", str(logs), "--format", "json"]
        (server,) = json.loads(subprocess.run(command, capture_output=True, env={}).stdout)[
            "servers"
        ]
        results[profile] = is_right(server, kind, tools)
        words.append(f"{profile} {'right' if results[profile] else 'WRONG'} {server['state']:10}")
    print(f"{pair.name:20}{kind:9}", *words, *sorted(tools)[:3], flush=True)
    return kind, results


def main() -> None:
    chosen = [it for it in pairs() if it.name in sys.argv[1:] or not sys.argv[1:]]
    mcpblame, check = str(Path(binary()).resolve()), Checks()
    # One at a time, since a busy machine would make releases look slow.
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(os.environ.get("KEEP", scratch)).resolve()
        scores = [score(pair, mcpblame, root) for pair in chosen]

    for group in ("all", "unseen"):
        own = [
            it for pair, it in zip(chosen, scores, strict=True) if group == "all" or pair.is_unseen
        ]
        for kind, count in sorted(Counter(kind for kind, _ in own).items()):
            right = {name: sum(it[name] for of, it in own if of == kind) for name in PROFILES}
            line = f"{group} pairs, {kind}: " + ", ".join(
                f"{k} {v}/{count}" for k, v in right.items()
            )
            check(min(right.values()) == count, line)
    check.exit()


if __name__ == "__main__":
    main()

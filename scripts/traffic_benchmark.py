#!/usr/bin/env python3
"""Scores `mcpblame diagnose` and `gate` on real agents' traffic, with a release put into it.

    traffic_benchmark.py [--aside] [--server NAME] [--trials N] [--seed N] CHECKOUT...

Each CHECKOUT is a clone of sierra-research/tau-bench, icip-cas/LiveMCPBench or
eval-sys/mcpmark-community-experiments. Seven servers are kept aside, and only --aside uses those.
Never tune on them: they give the figures that the docs quote.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random

from common import binary
from traffic.breaks import Break, breaks_of
from traffic.corpora import Json, Session, servers_in
from traffic.replay import NEW, laid_out, recorded, tool_list

ASIDE = (
    "github-klavis postgres-supabase desktop-commander osm-mcp-server wikipedia hackernews retail"
)
TEAM_SESSIONS = 70
# For each session in turn: its index, and whether it runs the new release.
Plan = list[tuple[int, bool]]


def plan(profile: str, sessions: list[Session], dice: Random) -> Plan:
    order, count = list(range(len(sessions))), len(sessions)
    if profile == "new work":
        order.sort(key=lambda index: sessions[index].task)
    elif profile == "canary" or dice.random() < 0.5:
        dice.shuffle(order)
    if profile == "laptop":
        after = dice.randint(1, min(3, count - 3))
        before = dice.randint(3, min(20, count - after))
        own = order[dice.randint(0, count - before - after) :][: before + after]
        return [(index, turn >= before) for turn, index in enumerate(own)]
    if profile == "canary":
        return [(it, turn > count / 10 and dice.random() < 0.5) for turn, it in enumerate(order)]
    first = dice.randrange(count)
    return [(it, 2 * turn >= count) for turn, it in enumerate(order[first:] + order[:first])]


@dataclass
class Server:
    name: str
    sessions: list[Session]
    recordings: dict[tuple[int, str], list[Json]] = field(default_factory=dict)

    def records(self, index: int, fault: Break | None) -> list[Json]:
        key = index, fault.name if fault else ""
        if key not in self.recordings:
            calls, tools = self.sessions[index].calls, tool_list(self.sessions)
            if fault:
                calls = [it for it in map(fault.apply, calls) if it]
                tools = [it for it in tools if (fault.name, fault.tool) != ("removed", it["name"])]
            self.recordings[key] = recorded(self.name, tools, calls)
        return self.recordings[key]

    def tools_hit(self, turns: Plan, fault: Break) -> set[str]:
        """A removed tool is missed if it was in use before."""
        own = (self.sessions[it] for it, is_new in turns if is_new != (fault.name == "removed"))
        return {call.tool for it in own for call in it.calls if fault.apply(call) != call}

    def answers(self, profile: str, turns: Plan, fault: Break | None) -> tuple[Json, Json]:
        played = [(self.records(it, fault if is_new else None), is_new) for it, is_new in turns]
        gap = timedelta(hours=3) if profile == "laptop" else timedelta(minutes=10)
        with tempfile.TemporaryDirectory() as home:
            log = Path(home, "log.jsonl")
            log.write_text("".join(json.dumps(it) + "\n" for it in laid_out(played, gap)))

            def ask(*words: str) -> Json:
                command = [binary(), *words, str(log), "--format", "json"]
                done = subprocess.run(command, capture_output=True, env={"HOME": home})
                return dict(json.loads(done.stdout))

            gate = ask("gate", "--candidate", NEW) if profile == "canary" else {}
            return ask("diagnose")["servers"][0], gate


def blames_release(cause: Json, tools: set[str] | None = None) -> bool:
    is_new = str(cause["value"]).endswith(NEW) or cause["dimension"] == "contract_hash"
    return is_new and (tools is None or not tools.isdisjoint(cause["tools"]))


def trials(server: Server, profile: str, count: int, dice: Random) -> Iterator[tuple[str, bool]]:
    """Each is a figure's name, and whether the trial counts towards it."""
    for _ in range(count):
        found, gate = server.answers(profile, plan(profile, server.sessions, dice), None)
        is_blamed = any(map(blames_release, found["causes"]))
        yield "harmless: an alarm", found["state"] in ("regressed", "failing")
        yield "harmless: blamed", is_blamed
        yield "harmless: blamed or a lead", is_blamed or any(map(blames_release, found["suspects"]))
        yield from [("harmless: stopped", gate["verdict"] == "worse")] if gate else []
    for fault in breaks_of(server.sessions) if profile != "new work" else ():
        for _ in range(max(1, count // 8)):
            turns = plan(profile, server.sessions, dice)
            if tools := server.tools_hit(turns, fault):
                found, gate = server.answers(profile, turns, fault)
                fitting = (it for it in found["causes"] if it["symptom"] in fault.symptoms)
                is_named = any(blames_release(it, tools) for it in fitting)
                has_lead = any(blames_release(it, tools) for it in found["suspects"])
                yield "broken: named", is_named
                yield "broken: named or a lead", is_named or has_lead
                yield f"{fault.name}: named", is_named
                yield from [("broken: stopped", gate["verdict"] == "worse")] if gate else []


def results(count: int, seed: int, server: Server) -> list[tuple[str, str, bool]]:
    dice, counts = Random(f"{seed} {server.name}"), {"laptop": count}
    if len(server.sessions) >= TEAM_SESSIONS:
        counts |= dict.fromkeys(("team", "new work", "canary"), count // 2)
    return [(it, *result) for it in counts for result in trials(server, it, counts[it], dice)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--server", help="only this one")
    parser.add_argument("--trials", type=int, default=80, help="harmless ones for each laptop")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    every = servers_in(given.checkouts).items()
    servers = [Server(name, own) for name, own in every if (name in ASIDE.split()) == given.aside]
    servers = [server for server in servers if given.server in (None, server.name)]
    for server in servers:
        calls = sum(len(session.calls) for session in server.sessions)
        print(f"{server.name}: {len(server.sessions)} sessions, {calls} calls", flush=True)
    binary()
    figures = defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for own in pool.map(partial(results, given.trials, given.seed), servers):
            for profile, name, is_so in own:
                figures[profile, name].append(is_so)
    for (profile, name), each in sorted(figures.items()):
        print(f"{profile:9}{name:28}{sum(each):5} of {len(each):4} {sum(each) / len(each):7.1%}")


if __name__ == "__main__":
    main()

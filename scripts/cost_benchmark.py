#!/usr/bin/env python3
"""What the proxy costs, beside socat, nginx and two MCP taps. It installs them, and needs Linux.

Each round runs every relay once, in a new order. A figure is the median of the rounds, with the
range of the middle half in brackets. A ratio is the median of those within each round.
Name cases to run only those, as in `stdio-1k http`.
"""

import argparse
import random
import socket
import statistics
import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from math import inf
from pathlib import Path

from common import Checks
from cost.relays import ADMIN, DIRECT, NGINX_RELAY, OURS, PARQUET, SOCAT, TAPS, Relay, install
from cost.rounds import Figures, over_http, over_stdio, starts

KB, MB = 1000, 1_000_000
# It has seen the tool list, so it checks each call against the contract.
CHECKING = Relay("mcpblame checking")
UNITS = {
    "median": "µs",
    "p99": "µs",
    "cpu": "µs/call",
    "rate": "calls/s",
    "throughput": "MB/s",
    "memory": "MB",
    "reply": "ms",
    "exit": "ms",
}
check = Checks()


class Results:
    def __init__(self, relays: list[Relay], measure: Callable[[Relay], Figures], rounds: int):
        self.rounds: dict[Relay, list[Figures]] = {relay: [] for relay in relays}
        for number in range(rounds):
            for relay in random.Random(number).sample(relays, len(relays)):
                self.rounds[relay].append(measure(relay))
        self.ours = [relay for relay in relays if relay.is_ours]

    def subtract_direct(self, *names: str) -> None:
        direct = {name: self.median(DIRECT, name) for name in names}
        print("  beyond the direct", ", ".join(f"{k} of {v:.1f}" for k, v in direct.items()))
        del self.rounds[DIRECT]
        for figures in (it for rounds in self.rounds.values() for it in rounds):
            figures |= {name: figures[name] - direct[name] for name in names}

    def median(self, relay: Relay, name: str) -> float:
        return statistics.median(it[name] for it in self.rounds[relay])

    def show(self, *names: str) -> None:
        def cell(rounds: list[Figures], name: str) -> str:
            low, middle, high = statistics.quantiles(
                [it[name] for it in rounds], method="inclusive"
            )
            places = int(middle < 100)
            return f"{middle:.{places}f} [{low:.{places}f}, {high:.{places}f}]"

        print(" " * 20 + "".join(f"{f'{name}, {UNITS[name]}':>24}" for name in names))
        for relay, rounds in self.rounds.items():
            print(f"  {relay.name:18}" + "".join(f"{cell(rounds, it):>24}" for it in names))
        counted = [it for rounds in self.rounds.values() for it in rounds if "missing" in it]
        if counted:
            missing = sum(it["missing"] for it in counted)
            check(missing == 0, f"records differ from the calls made by {missing:.0f}")

    def ratio(self, name: str, peer: Relay, low: float = 0, high: float = inf) -> None:
        """The target is for the default format, and 10% wider with `--admin`."""
        for relay in self.ours:
            pairs = zip(self.rounds[relay], self.rounds[peer], strict=True)
            ratio = statistics.median(ours[name] / theirs[name] for ours, theirs in pairs)
            what = f"{relay.name}: {name} is {ratio:.2f} times {peer.name}'s"
            if relay == PARQUET or (low, high) == (0, inf):
                print("    ", what)
            else:
                slack = 1.1 if relay == ADMIN else 1
                check(low / slack <= ratio <= high * slack, what)

    def against_taps(self, lead: float, megabytes: float) -> None:
        """The least lead is in CPU a call."""
        for tap in TAPS:
            leads = [self.median(tap, it) / self.median(OURS, it) for it in ["cpu", "median"]]
            leads.append(self.median(OURS, "rate") / self.median(tap, "rate"))
            shown = ", ".join(f"{it:.1f}" for it in leads)
            what = f"ahead of {tap.name} in CPU, latency and rate by {shown} times"
            check(leads[0] >= lead and min(leads) > 1, what)
        peak = max(self.median(relay, "memory") for relay in self.ours if relay != PARQUET)
        check(peak <= megabytes, f"peak memory is {peak:.1f} MB")


def small_stdio(rounds: int) -> None:
    relays = [DIRECT, SOCAT, *TAPS, OURS, CHECKING, PARQUET]
    results = Results(relays, lambda it: over_stdio(it, KB, 5000, it == CHECKING), 2 * rounds)
    results.subtract_direct("median", "p99")
    results.show("median", "p99", "cpu", "rate", "memory")
    results.ratio("median", SOCAT)
    results.ratio("cpu", SOCAT, high=1)
    results.against_taps(1, 16)


def large_stdio(size: int, rounds: int) -> None:
    results = Results(
        [SOCAT, OURS], lambda it: over_stdio(it, size, 400 * MB // size, True), rounds
    )
    results.show("throughput", "cpu", "memory")
    results.ratio("throughput", SOCAT, low=0.8)


def small_http(kind: str, tls: bool, rounds: int) -> None:
    taps = TAPS if kind == "json" else []
    # Longer with TLS, so that the handshakes are a small part.
    seconds = 3 if tls else 1
    relays = [NGINX_RELAY, *taps, OURS, CHECKING, ADMIN, PARQUET]
    results = Results(
        relays,
        lambda it: over_http(it, f"/{kind}/{KB}", 32, seconds, it == CHECKING, tls=tls),
        rounds,
    )
    results.show("cpu", "median", "p99", "rate", "memory")
    results.ratio("cpu", NGINX_RELAY, high=1.3)
    if taps:
        results.against_taps(5, 32)


def large_http(kind: str, size: int, rounds: int) -> None:
    results = Results(
        [NGINX_RELAY, OURS, ADMIN], lambda it: over_http(it, f"/{kind}/{size}", 1, 1, True), rounds
    )
    results.show("throughput", "cpu", "memory")
    results.ratio("throughput", NGINX_RELAY, low=0.8)


def start(files: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        for number in range(files):
            day = date.today() - timedelta(days=1 + number // 25)
            (Path(name) / f"server{number % 25}-{day}-1.jsonl").write_text('{"event":"mcp_call"}\n')
        results = Results([DIRECT, OURS], lambda it: starts(it, Path(name), 20), rounds)
    results.subtract_direct("reply", "exit")
    results.show("reply", "exit")
    check(
        results.median(OURS, "reply") < 5,
        f"{results.median(OURS, 'reply'):.1f} ms to the first reply",
    )


def idle(_rounds: int) -> None:
    for relay in [OURS, PARQUET]:
        stdio = over_stdio(relay, KB, 100, True, idle=10)["wake_ups"]
        http = over_http(relay, f"/json/{KB}", 4, 1, True, idle=10)["wake_ups"]
        check(
            stdio + http == 0, f"{relay.name}: {stdio} and {http} wake-ups in 10 s, stdio and HTTP"
        )


def outage(rounds: int) -> None:
    """The bucket and the collector take connections and never answer, or refuse them."""
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cut_off = []
        for name, listener in [("silent", silent), ("down", closed)]:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            keys = (("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"))
            flags = ("--ship", "s3://logs", "--otlp", url, "--grace", "0")
            cut_off.append(Relay(f"mcpblame {name}", flags, (*keys, ("AWS_ENDPOINT_URL", url))))
        path, relays = f"/json/{KB}", [PARQUET, *cut_off]
        results = Results(relays, lambda it: over_http(it, path, 32, 3, False), max(2, rounds // 3))
        results.show("median", "p99", "rate", "memory")
        for relay in cut_off:
            ratio = results.median(relay, "median") / results.median(PARQUET, "median")
            check(ratio < 1.2, f"{relay.name}: latency is {ratio:.2f} times that with neither")
            short, long = (
                results.median(relay, "memory"),
                over_http(relay, path, 32, 45, False)["memory"],
            )
            check(
                long < 1.5 * short, f"{relay.name}: {short:.0f} MB after 3 s, {long:.0f} after 45 s"
            )


def against(program: str, rounds: int) -> None:
    """Both builds check each call, and so do all the work that they can."""
    earlier = Relay("mcpblame before", program=program)
    measures: dict[str, Callable[[Relay], Figures]] = {
        "stdio, 1 KB": lambda it: over_stdio(it, KB, 5000, True),
        "stdio, 1 MB": lambda it: over_stdio(it, MB, 400, True),
        "HTTP, 1 KB": lambda it: over_http(it, f"/json/{KB}", 32, 1, True),
    }
    for name, measure in measures.items():
        print(f"\n{name}", flush=True)
        results = Results([earlier, OURS], measure, rounds)
        results.ours.remove(earlier)
        results.show("cpu", "median", "memory")
        results.ratio("cpu", earlier, high=1.1)


CASES: dict[str, Callable[[int], None]] = {
    "stdio-1k": small_stdio,
    **{f"stdio-{size}m": partial(large_stdio, size * MB) for size in [1, 16]},
    **{
        f"{scheme}-{kind}-1k": partial(small_http, kind, scheme == "https")
        for scheme in ["http", "https"]
        for kind in ["json", "sse"]
    },
    **{
        f"http-{kind}-{size}m": partial(large_http, kind, size * MB)
        for kind in ["json", "sse"]
        for size in [1, 16]
    },
    "start-empty": partial(start, 0),
    "start-10000-files": partial(start, 10_000),
    "idle": idle,
    "outage": outage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[""], help=f"starts of: {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=15, choices=range(2, 100), metavar="N")
    parser.add_argument("--against", metavar="BINARY", help="only compare with an earlier build")
    arguments = parser.parse_args()
    cases = [name for name in CASES if name.startswith(tuple(arguments.cases))]
    if not cases:
        parser.error("no case starts like that")
    install(with_taps=not arguments.against)
    if arguments.against:
        against(arguments.against, arguments.rounds)
    for name in [] if arguments.against else cases:
        print(f"\n{name}", flush=True)
        CASES[name](arguments.rounds)
    check.exit()


main()

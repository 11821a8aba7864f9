#!/usr/bin/env python3
"""Times the commands that read logs, beside DuckDB on the same files.

The logs take 20 GB, and are kept in FOLDER for the next run. Each time is the median of three
rounds, with the files in the page cache. Name cases to run only those, as in `jsonl hook`.
"""

import argparse
import importlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import reading_logs
from common import REPO, Checks, binary
from reading_logs import MILLION, compact
from sample_logs import DAYS, session

ROUNDS = 3
COLUMNS = "{event: 'VARCHAR', server: 'VARCHAR', server_version: 'VARCHAR', failed: 'BOOLEAN'}"
BY_VERSION = "SELECT server, server_version, count(*), count_if(failed) FROM calls GROUP BY ALL;"
SPLITS = "".join(
    (REPO / f"examples/duckdb/{it}.sql").read_text() for it in ["fleet", "data", "tenant", "time"]
)
check = Checks()


@dataclass
class Run:
    seconds: float
    mib: float
    printed: str


def once(*command: str | Path, stdin: str = "") -> Run:
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as printed:
        given.write(stdin)
        given.seek(0)
        began = time.perf_counter()
        _, _, usage = os.wait4(subprocess.Popen(command, stdin=given, stdout=printed).pid, 0)
        seconds = time.perf_counter() - began
        printed.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, printed.read())


Job = Callable[[], Run]


def in_turns(*jobs: Job) -> list[Run]:
    """What is compared takes turns, since a machine's speed drifts."""
    rounds = [[job() for job in jobs] for _ in range(ROUNDS)]
    return [
        Run(
            statistics.median(it.seconds for it in runs),
            max(it.mib for it in runs),
            runs[0].printed,
        )
        for runs in zip(*rounds, strict=True)
    ]


def command(*words: str | Path) -> Job:
    return partial(once, binary(), *words)


def ours(name: str, logs: Path | str, *flags: str) -> Job:
    return command(name, logs, "--format", "json", *flags)


def status(*words: str | Path) -> Job:
    """In an empty home, since `status` also reads the clients' settings."""
    cache = Path(os.environ["MCPBLAME_CACHE_DIR"])
    home = cache.with_name("home")
    home.mkdir(exist_ok=True)
    variables = [f"HOME={home}", f"MCPBLAME_CACHE_DIR={cache}"]
    return partial(once, "env", "-i", *variables, binary(), "status", *words)


def duckdb(logs: Path, query: str) -> Job:
    """The fastest that it can be: unlike our views, this looks for no repeated rows."""
    files = f"'{logs}/mcp_call/*/*.parquet'"
    if not (logs / "mcp_call").exists():
        files = f"read_ndjson('{logs}/*.jsonl', columns = {COLUMNS}) WHERE event = 'mcp_call'"
    return partial(once, "duckdb", stdin=f"CREATE VIEW calls AS FROM {files};\n{query}")


def ratio(what: str, run: Run, peer: Run, most: float | None = None) -> None:
    times = run.seconds / peer.seconds
    line = f"{what}: {run.seconds:.2f} s against {peer.seconds:.2f} s, {times:.2f} times"
    if most is None:
        print(f"      {line}, {run.mib:.0f} MiB", flush=True)
    else:
        check(times <= most, f"{line} (at most {most}), {run.mib:.0f} MiB")


def forget() -> None:
    shutil.rmtree(os.environ["MCPBLAME_CACHE_DIR"], ignore_errors=True)


def afresh(job: Job) -> Job:
    """As a first read, with nothing in the readers' cache."""

    def first() -> Run:
        forget()
        return job()

    return first


def assert_found(report: Run, diagnose: Run, millions: int) -> None:
    (counted,), (server,) = (json.loads(it.printed)["servers"] for it in (report, diagnose))
    found = [(it["value"], it["tools"]) for it in server["causes"]]
    assert counted["calls"] == server["calls"] == millions * MILLION * 8 // 10
    assert found == [("4.2.0", ["crm_search"])], found


def compacted(title: str, logs: Path, millions: int) -> list[Run]:
    """The readers' cache is empty, so all that they have is what `compact` has stored."""
    compact(logs)
    report, diagnose = ours("report", logs), ours("diagnose", logs)
    peers = duckdb(logs, BY_VERSION), duckdb(logs, SPLITS)
    *runs, count, splits = in_turns(afresh(report), report, afresh(diagnose), diagnose, *peers)
    first, later = runs[::2], runs[1::2]
    assert_found(later[0], later[1], millions)
    for name, runs in [("first", first), ("later", later)]:
        ratio(f"report, {title}, {name}", runs[0], count, 0.5)
        ratio(f"diagnose, {title}, {name}", runs[1], splits, 0.5)
    summaries, whole = (
        sum(it.stat().st_size for it in folder.rglob("*") if it.is_file())
        for folder in (logs / "_summaries", logs)
    )
    check(
        summaries <= whole / 10, f"summaries, {title}: {summaries / whole:.1%} of {whole:,} bytes"
    )
    return later


def of_parquet(root: Path) -> None:
    small = compacted("10 million", reading_logs.parquet(root, 10), 10)
    compacted("10 million in long sessions", reading_logs.long_sessions(root), 10)
    large = compacted("100 million", reading_logs.hundred_million(root), 100)
    for name, ten, hundred in zip(["report", "diagnose"], small, large, strict=True):
        figures = f"{hundred.mib:.0f} MiB for 100 million, and {ten.mib:.0f} MiB for 10"
        check(hundred.mib <= min(512, 2 * ten.mib), f"memory of {name}: {figures}")


def of_jsonl(root: Path) -> None:
    for millions in (1, 10):
        logs = reading_logs.jsonl(root, millions)
        report, diagnose = ours("report", logs), ours("diagnose", logs)
        peer = duckdb(logs, BY_VERSION)
        count, *runs = in_turns(peer, afresh(report), report, afresh(diagnose), diagnose)
        first, later = runs[::2], runs[1::2]
        assert_found(later[0], later[1], millions)
        for number, (name, most) in enumerate([("report", 1.0), ("diagnose", 1.5)]):
            ratio(f"{name}, JSONL, {millions} million, first", first[number], count, most)
            ratio(f"{name}, JSONL, {millions} million, later", later[number], count, 0.1)


def of_hook(root: Path) -> None:
    logs = reading_logs.full_laptop(root)
    hook = status("--hook", logs)

    def after_a_session() -> Run:
        number, at = random.getrandbits(40), DAYS * 86400 - 100
        with max(logs.glob("server-0-*")).open("a") as file:
            file.writelines(session("server-0", number, at, random.Random(0), is_laptop=True))
        return hook()

    first, later = in_turns(afresh(hook), after_a_session)
    ratio("status --hook after a session, against the first", later, first, 0.05)


def of_bucket(root: Path) -> None:
    sys.path.append(str(REPO / "proxy/interop"))
    seaweedfs = importlib.import_module("harness.bucket").seaweedfs

    few, many = (reading_logs.small_tables(root, files) for files in (10, 5000))
    with tempfile.TemporaryDirectory() as scratch, seaweedfs(Path(scratch)) as service:
        bucket = service.fresh()
        os.environ.update(bucket.secret)
        once(binary(), "ship", shutil.copytree(many, Path(scratch, "spool"), copy_function=os.link))
        for turn in ("5,000 files", "them again"):
            run = once(binary(), "compact", bucket.url, "--older-than", "0s")
            print(f"      compact on {turn}: {run.seconds:.1f} s, {run.mib:.0f} MiB")
        for name in ("report", "diagnose"):
            forget()
            jobs = [ours(name, bucket.url), ours(name, few)]
            ratio(f"{name}, a day in S3 against 10 files, first", jobs[0](), jobs[1]())
            remote, local = in_turns(*jobs)
            ratio(f"{name}, a day in S3 against 10 files, later", remote, local, 2)


def of_other_readers(root: Path) -> None:
    """Each beside DuckDB's count on the same files."""
    for logs, millions in [(reading_logs.jsonl(root, 1), 1), (reading_logs.parquet(root, 10), 10)]:
        with max(reading_logs.jsonl(root, millions).glob("*.jsonl")).open() as lines:
            session_id = json.loads(next(lines))["session_id"]
        jobs = {
            "show": command("show", session_id, logs, "--format", "json"),
            "gate": command("gate", logs, "--candidate", "4.2.0", "--since", f"2026-03-{DAYS}"),
            "status": status(logs),
            # These logs hold no tool list, so this ends with an error after it has read them.
            "snapshot --from-logs": command("snapshot", "--from-logs", logs),
            "sql": command("sql", logs),
            "a mistyped name": command("report", "--log-dir", logs, "crn"),
            "report --by tool": ours("report", logs, "--by", "tool"),
        }
        *runs, count = in_turns(*jobs.values(), duckdb(logs, BY_VERSION))
        for name, run in zip(jobs, runs, strict=True):
            ratio(f"{name}, {logs.name}", run, count)


CASES = {
    "parquet": of_parquet,
    "jsonl": of_jsonl,
    "hook": of_hook,
    "bucket": of_bucket,
    "others": of_other_readers,
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
arguments = parser.parse_args()
os.environ["MCPBLAME_CACHE_DIR"] = str(arguments.folder.absolute() / "cache")
for case in arguments.cases or CASES:
    CASES[case](arguments.folder.absolute())
check.exit()

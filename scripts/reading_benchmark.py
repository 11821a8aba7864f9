#!/usr/bin/env python3
"""Times `report`, `diagnose`, `status` and the SQL views, beside DuckDB on the same files.

    reading_benchmark.py [FOLDER] [--small]

The logs take 16 GB, and are kept in FOLDER for the next run. --small leaves out those with ten
million calls. Each time is the median of three rounds, with the files in the page cache.
"""

import json
import os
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

from common import REPO, Checks, binary
from sample_logs import DAYS, write_logs

MILLION, MANY, FEW, ROUNDS = 1_000_000, 5000, 10, 3
COLUMNS = "{event: 'VARCHAR', server: 'VARCHAR', server_version: 'VARCHAR', failed: 'BOOLEAN'}"
BY_VERSION = "SELECT server, server_version, count(*), count_if(failed) FROM calls GROUP BY ALL;"
SPLITS = ["fleet", "data", "tenant", "time"]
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
    """What is compared takes turns, since a machine's speed drifts. One round fills the cache."""
    rounds = [[job() for job in jobs] for _ in range(1 + ROUNDS)][1:]
    return [
        Run(
            statistics.median(it.seconds for it in runs),
            max(it.mib for it in runs),
            runs[0].printed,
        )
        for runs in zip(*rounds, strict=True)
    ]


def ours(command: str, logs: Path, *flags: str) -> Job:
    return partial(once, binary(), command, logs, "--format", "json", *flags)


def duckdb(logs: Path, query: str) -> Job:
    """The fastest that it can be: unlike our views, this looks for no repeated rows."""
    files = f"'{logs}/mcp_call/*/*.parquet'"
    if not (logs / "mcp_call").exists():
        files = f"read_ndjson('{logs}/*.jsonl', columns = {COLUMNS}) WHERE event = 'mcp_call'"
    return partial(once, "duckdb", stdin=f"CREATE VIEW calls AS FROM {files};\n{query}")


def ratio(what: str, run: Run, peer: Run, most: float) -> None:
    times = run.seconds / peer.seconds
    figures = f"{run.seconds:.2f} s against {peer.seconds:.2f} s, {times:.2f} times"
    check(times <= most, f"{what}: {figures} (at most {most}), {run.mib:.0f} MiB")


def made(folder: Path, make: Callable[[Path], None]) -> Path:
    if not folder.exists():
        shutil.rmtree(draft := folder.with_suffix(".new"), ignore_errors=True)
        make(draft)
        draft.rename(folder)
    return folder


def compact(jsonl: Path, folder: Path) -> None:
    shutil.copytree(jsonl, folder, copy_function=os.link)
    subprocess.run([binary(), "compact", folder], stdout=subprocess.DEVNULL, check=True)


def seal_apart(folder: Path, files: int) -> None:
    """As in a bucket: each stretch has its own three tables, and nothing has merged them."""
    write_logs(folder, MILLION, files // 3)
    for log in list(folder.glob("*.jsonl")):
        (own := folder / "own").mkdir()
        log.rename(own / log.name)
        subprocess.run([binary(), "compact", own], stdout=subprocess.DEVNULL, check=True)
        for table in own.glob("*/*/*.parquet"):
            (place := folder / table.relative_to(own)).parent.mkdir(parents=True, exist_ok=True)
            table.rename(place)
        shutil.rmtree(own)


def beside_duckdb(root: Path, millions: int) -> dict[str, Run]:
    jsonl = made(root / f"jsonl-{millions}", partial(write_logs, calls=millions * MILLION))
    parquet = made(root / f"parquet-{millions}", partial(compact, jsonl))
    splits = "".join((REPO / f"examples/duckdb/{it}.sql").read_text() for it in SPLITS)
    runs: dict[str, Run] = {}
    for name, logs in [("JSONL", jsonl), ("Parquet", parquet)]:
        title, last_day = f"{name}, {millions} million", ("--since", f"2026-03-{DAYS}")
        jobs = [ours("report", logs), ours("diagnose", logs), ours("report", logs, *last_day)]
        queries = [BY_VERSION] if logs == jsonl else [BY_VERSION, splits]
        report, diagnose, day, *peers = in_turns(*jobs, *(duckdb(logs, it) for it in queries))
        assert all("4.2.0" in it.printed for it in peers)
        runs |= {f"report, {name}": report, f"diagnose, {name}": diagnose}
        ratio(f"report, {title}", report, peers[0], 1.0)
        ratio(f"diagnose, {title}", diagnose, peers[-1], 1.5 if logs == jsonl else 1.0)
        (server,) = json.loads(diagnose.printed)["servers"]
        found = [(it["value"], it["tools"]) for it in server["causes"]]
        assert (server["calls"], found) == (millions * 800_000, [("4.2.0", ["crm_search"])])
        ratio(f"report --since, {title}", day, report, 0.15)
    return runs


def in_many_files(root: Path) -> None:
    makers: dict[str, Callable[..., None]] = {
        "JSONL": partial(write_logs, calls=MILLION),
        "Parquet": seal_apart,
    }
    for name, make in makers.items():
        sets = [made(root / f"{name}-in-{it}", partial(make, files=it)) for it in (MANY, FEW)]
        for command in ("report", "diagnose"):
            many, few = in_turns(*(ours(command, it) for it in sets))
            ratio(f"{command}, {name}, {MANY} files against {FEW}", many, few, 2)
        views = (once(binary(), "sql", it).printed for it in sets)
        many, few = in_turns(*(partial(once, "duckdb", stdin=it + BY_VERSION) for it in views))
        assert sorted(many.printed.splitlines()) == sorted(few.printed.splitlines()) != []
        ratio(f"the SQL views, {name}, {MANY} files against {FEW}", many, few, 2)


def ten_servers(folder: Path) -> None:
    for number in range(10):
        write_logs(folder, 10_000, server=f"server-{number}")


def compare(root: Path) -> None:
    os.environ["MCPBLAME_CACHE_DIR"] = str(root / "cache")
    (status,) = in_turns(ours("status", made(root / "ten-servers", ten_servers)))
    check(status.seconds <= 1 / 3, f"status, 100,000 calls of ten servers: {status.seconds:.2f} s")
    small = beside_duckdb(root, 1)
    in_many_files(root)
    for what, run in ({} if "--small" in sys.argv else beside_duckdb(root, 10)).items():
        ratio(f"{what}, ten times the calls", run, small[what], 11)
        check(run.mib <= 1024, f"{what}, 10 million: {run.mib:.0f} MiB")
    check.exit()


with tempfile.TemporaryDirectory() as scratch:
    compare(Path(next((it for it in sys.argv[1:] if it != "--small"), scratch)).absolute())

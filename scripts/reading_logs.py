"""Makes the folders of logs that the reading benchmark times. Each is made once, and kept."""

import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import binary
from sample_logs import write_logs

MILLION = 1_000_000
TABLES = ["mcp_call", "mcp_session_start", "mcp_session"]
# Ten fleets, each with ids and pods of its own.
TEN_TIMES = """SELECT own.* REPLACE (copy || id[2:] AS id, copy || session_id[2:] AS session_id,
    run_id || '-' || copy AS run_id, instance || '-' || copy % 5 AS instance)
FROM {table} AS own, range(10) AS copies(copy) ORDER BY own.ts"""
# Each tenant keeps one session on each pod for a week. The first start and end stand for it.
WEEK = "instance || '-' || tenant[4:] || '-' || (day(ts) - 1) // 7"
LONG_CALLS = f"SELECT * REPLACE ({WEEK} AS session_id, NULL::VARCHAR AS run_id) FROM {{table}}"
LONG_SESSIONS = f"""SELECT * REPLACE (NULL::VARCHAR AS run_id{{more}}) FROM ({LONG_CALLS})
QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY ts) = 1"""


def made(folder: Path, make: Callable[[Path], None]) -> Path:
    if not folder.exists():
        shutil.rmtree(draft := folder.with_suffix(".new"), ignore_errors=True)
        make(draft)
        draft.rename(folder)
    return folder


def compact(logs: Path | str, *flags: str) -> None:
    subprocess.run([binary(), "compact", logs, *flags], stdout=subprocess.DEVNULL, check=True)


def jsonl(root: Path, millions: int) -> Path:
    return made(root / f"jsonl-{millions}", partial(write_logs, calls=millions * MILLION))


def parquet(root: Path, millions: int) -> Path:
    def convert(folder: Path) -> None:
        shutil.copytree(jsonl(root, millions), folder, copy_function=os.link)
        compact(folder)

    return made(root / f"parquet-{millions}", convert)


def duckdb(script: str) -> None:
    settings = "SET TimeZone = 'UTC'; SET memory_limit = '6GB';"
    subprocess.run(["duckdb", "-bail"], input=settings + script, text=True, check=True)


def files_of(logs: Path, table: str, date: str = "*") -> str:
    return f"read_parquet('{logs}/{table}/{date}/*.parquet', hive_partitioning = false)"


def hundred_million(root: Path) -> Path:
    """DuckDB multiplies the tables of ten million calls. As JSONL they would take 100 GB."""

    def multiply(folder: Path) -> None:
        source = parquet(root, 10)
        for day in (it for table in TABLES for it in (source / table).iterdir()):
            (place := folder / day.relative_to(source)).mkdir(parents=True)
            query = TEN_TIMES.format(table=files_of(source, day.parent.name, day.name))
            duckdb(f"COPY ({query}) TO '{place}/day.parquet' (COMPRESSION zstd);")

    return made(root / "parquet-100", multiply)


def long_sessions(root: Path) -> Path:
    def regroup(folder: Path) -> None:
        folder.mkdir()
        queries = [LONG_CALLS, LONG_SESSIONS, LONG_SESSIONS]
        for table, query in zip(TABLES, queries, strict=True):
            more = ", 7 * 86400e3 AS duration_ms" * (table == "mcp_session")
            rows = query.format(table=files_of(parquet(root, 10), table), more=more)
            duckdb(
                f"COPY (SELECT *, ts::DATE AS date FROM ({rows})) TO '{folder}/{table}' "
                "(FORMAT parquet, COMPRESSION zstd, PARTITION_BY date);"
            )

    return made(root / "long-sessions", regroup)


def full_laptop(root: Path) -> Path:
    """Ten stdio servers that fill the 2 GiB of a log folder."""

    def fill(folder: Path) -> None:
        for number in range(10):
            write_logs(folder, 200_000, server=f"server-{number}", is_laptop=True)

    return made(root / "laptop", fill)


def small_tables(root: Path, files: int) -> Path:
    """A million calls of one day, as pods ship them: each stretch has its own three tables."""

    def seal(folder: Path) -> None:
        write_logs(folder, MILLION, files // 3, days=1)
        for log in list(folder.glob("*.jsonl")):
            (own := folder / "own").mkdir()
            log.rename(own / log.name)
            compact(own, "--exact-up-to", str(100 * MILLION))
            for table in own.glob("*/*/*.parquet"):
                (place := folder / table.relative_to(own)).parent.mkdir(parents=True, exist_ok=True)
                table.rename(place)
            shutil.rmtree(own)

    return made(root / f"day-in-{files}", seal)

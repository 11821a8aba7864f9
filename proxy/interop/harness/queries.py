"""Asks questions of a log folder: with `report`, with DuckDB and with jq."""

import csv
import json
from pathlib import Path

from harness.processes import REPO, run
from harness.proxy import binary

EXAMPLES = REPO / "examples"
CLEAN, FINDINGS, COULD_NOT_RUN = 0, 1, 2


def report(folder: Path, status: int, *flags, env=None) -> dict:
    command = (binary(), "report", folder, "--format", "json", *flags)
    return json.loads(run(*command, status=[status], env=env).stdout)


def only_server(document: dict) -> dict:
    (server,) = document["servers"]
    return server


def by_version(server: dict) -> dict:
    """A report's rows, as version: (failed calls, calls)."""
    return {
        row["by"]["server_version"]: (row["failed_calls"], row["calls"]) for row in server["rows"]
    }


def compact(folder: Path, *flags) -> None:
    run(binary(), "compact", folder, *flags)


def duckdb(script: str, env=None) -> list[dict]:
    """Runs a script whose last statement is its only query."""
    result = run("duckdb", "-no-init", "-bail", "-json", stdin=script, env=env)
    return json.loads(result.stdout or "[]")


def query_views(folder: Path, query: str, env=None) -> list[dict]:
    """Does what `(mcpblame sql DIR; echo QUERY) | duckdb` does."""
    return duckdb(run(binary(), "sql", folder, env=env).stdout + query, env=env)


def duckdb_example(split: str, folder: Path) -> list[dict]:
    return query_views(folder, (EXAMPLES / f"duckdb/{split}.sql").read_text())


def jq_example(split: str, folder: Path) -> list[dict]:
    """The example's table, in the shape that DuckDB gives."""
    files = sorted(folder.glob("*.jsonl"))
    table = run("jq", "-nr", "-f", EXAMPLES / f"jq/{split}.jq", *files).stdout
    return [
        row | {"failed": int(row["failed"]), "total": int(row["total"]), "pct": float(row["pct"])}
        for row in csv.DictReader(table.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    ]


def tuples(rows: list[dict]) -> list[tuple]:
    return [tuple(row.values()) for row in rows]

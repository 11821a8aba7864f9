#!/usr/bin/env python3
"""Runs one of these recipes from Python, and prints its rows as JSON lines.

    query.py LOGS RECIPE.sql [RUN-OR-TRACE]

It needs `pip install duckdb`, and mcpblame on the PATH.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import duckdb


def connect(logs: str) -> duckdb.DuckDBPyConnection:
    """A connection that has the views `calls`, `sessions` and the rest."""
    views = subprocess.run(["mcpblame", "sql", logs], stdout=subprocess.PIPE, encoding="utf-8")
    # Exit code 1 only says that a line or a file was damaged. The view `unread` lists those.
    if views.returncode > 1:
        sys.exit(views.returncode)
    return duckdb.connect().execute(views.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a DuckDB recipe on mcpblame's logs.")
    parser.add_argument("logs")
    parser.add_argument("recipe", type=Path)
    parser.add_argument("id", nargs="?", help="for run.sql, the id of a run or a trace")
    arguments = parser.parse_args()

    connection = connect(arguments.logs).execute("SET VARIABLE id = ?", [arguments.id])
    result = connection.sql(arguments.recipe.read_text(encoding="utf-8"))
    for row in result.fetchall():
        print(json.dumps(dict(zip(result.columns, row, strict=True))))


if __name__ == "__main__":
    main()

"""Run by scripts/spark, which installs PySpark."""

import csv
import sys

from harness.processes import run
from harness.queries import EXAMPLES, FINDINGS, by_version, duckdb_example, only_server, report
from harness.rollout import roll_out

SPLITS = ["fleet", "data", "tenant", "time"]


def test_spark_duckdb_and_report_give_the_same_counts(bucket, tmp_path):
    failed = roll_out(bucket, tmp_path / "pods")
    files = bucket.download(tmp_path / "bucket")
    # A file that someone has copied twice changes nothing.
    first = next(files.glob("mcp_call/*/*.parquet"))
    first.with_name("again.parquet").write_bytes(first.read_bytes())

    env = {"SPARK_LOCAL_IP": "127.0.0.1", "TZ": "Asia/Kolkata"}
    printed = run(sys.executable, EXAMPLES / "spark/splits.py", files, env=env, cwd=tmp_path).stdout
    tables = {}
    for split, table in zip(SPLITS, printed.strip().split("\n\n"), strict=True):
        rows = csv.DictReader(table.splitlines(), delimiter="\t")
        tables[split] = [
            row
            | {"failed": int(row["failed"]), "total": int(row["total"]), "pct": float(row["pct"])}
            for row in rows
        ]
        assert tables[split] == duckdb_example(split, files)
        assert sum(row["total"] for row in tables[split]) == len(failed)
    counts = {row["version"]: (row["failed"], row["total"]) for row in tables["fleet"]}
    assert counts == by_version(only_server(report(files, FINDINGS)))

#!/usr/bin/env python3
"""Prints the four splits of a folder or bucket of mcpblame's Parquet, as tab-separated tables."""

import argparse
import csv
import sys
from datetime import date
from pathlib import Path

from pyspark.sql import SparkSession, functions

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", help="what holds mcp_call/, such as s3a://my-bucket/mcp")
    parser.add_argument("--since", type=date.fromisoformat, metavar="DATE")
    arguments = parser.parse_args()

    builder = SparkSession.builder.config("spark.sql.session.timeZone", "UTC")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    # Later releases add columns, and a fleet runs several releases at once.
    table = spark.read.option("mergeSchema", "true").parquet(f"{arguments.logs}/mcp_call")
    if arguments.since:
        table = table.where(functions.col("date") >= arguments.since)
    table.createOrReplaceTempView("mcp_call")
    spark.sql((HERE / "calls.sql").read_text())

    out = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    for split in ["fleet", "data", "tenant", "time"]:
        result = spark.sql((HERE / f"{split}.sql").read_text())
        out.writerow(result.columns)
        # A server names its tools and versions, and must not steer the terminal with them.
        out.writerows([repr(str(cell))[1:-1] for cell in row] for row in result.collect())
        out.writerow([])


main()

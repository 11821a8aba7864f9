"""`compact` on a real bucket, beside readers and kills."""

import time
from itertools import count

from harness.loopback import counting_relay
from harness.pods import Pod, manifest
from harness.processes import Background, run
from harness.proxy import binary
from harness.queries import duckdb, only_server, report
from harness.rows import call_row, write_jsonl

AT_ONCE, SUMMARISED = ("--older-than", "0s"), ("--exact-up-to", "0")
NUMBERS = count()


def ship(bucket, folder, times: list[str], pods: int) -> int:
    """Each pod ships a table for each date. Returns the number of calls."""
    for _ in range(pods):
        rows = [call_row(ts=ts) for ts in times for _ in range(10)]
        write_jsonl(folder, rows, f"crm-2026-03-01-{next(NUMBERS)}.jsonl")
    run(binary(), "ship", folder, env=bucket.secret)
    return 10 * pods * len(times)


def stored(bucket, folder) -> tuple[int, int]:
    """The tables, and their rows with any repeats, as DuckDB finds them."""
    files = bucket.download(folder) / "mcp_call/*/*.parquet"
    query = f"SELECT count(DISTINCT filename) AS tables, count(*) AS rows FROM '{files}';"
    return tuple(duckdb(query)[0].values())


def test_the_scheduled_job_merges_and_summarises_and_readers_then_fetch_no_table(bucket, tmp_path):
    calls = ship(bucket, tmp_path / "spool", [f"2026-03-0{day}T12:00:00Z" for day in (1, 2)], 5)
    pod = Pod(manifest("CronJob", "mcpblame-compact"), tmp_path / "pod", bucket.secret)

    def job(*flags) -> str:
        return run(*pod.command("compact"), *flags, env=pod.environment("compact")).stdout

    assert job() == "Nothing to do.\n"
    assert job(*AT_ONCE, *SUMMARISED) == "Merged 10 small files into 2.\nSummarised 2 days.\n"
    assert job(*AT_ONCE, *SUMMARISED) == "Nothing to do.\n"
    assert stored(bucket, tmp_path / "bucket") == (2, calls)

    def read(cache) -> tuple[int, int]:
        env = bucket.secret | {"MCPBLAME_CACHE_DIR": str(cache)}
        found = only_server(report(bucket.url, 0, *SUMMARISED, env=env))["calls"]
        return found, sum(it.read_bytes().startswith(b"PAR1") for it in cache.glob("*.copy"))

    assert read(tmp_path / "first") == (calls, 0)
    late = ship(bucket, tmp_path / "spool", ["2026-03-02T13:00:00Z"], 1)
    assert read(tmp_path / "second") == (calls + late, 2)
    assert job(*AT_ONCE, *SUMMARISED) == "Merged 2 small files into 1.\nSummarised 1 day.\n"
    assert read(tmp_path / "third") == (calls + late, 0)


def test_a_table_that_arrives_while_its_day_is_summarised_is_in_the_next_summary(bucket, tmp_path):
    def another_table():
        ship(bucket, tmp_path / "spool", ["2026-03-01T12:00:00Z"], 1)

    def compact(endpoint) -> str:
        env = bucket.secret | {"AWS_ENDPOINT_URL": endpoint}
        flags = ("--older-than", "1h", *SUMMARISED)
        return run(binary(), "compact", bucket.url, *flags, env=env).stdout

    another_table()
    with counting_relay(bucket.s3, b".parquet HTTP", another_table) as (endpoint, _):
        assert compact(endpoint) == "Summarised 1 day.\n"
    assert [compact(bucket.s3) for _ in range(2)] == ["Summarised 1 day.\n", "Nothing to do.\n"]
    assert len(list(bucket.download(tmp_path / "bucket").glob("_summaries/*"))) == 2


def test_an_object_with_another_kind_of_name_is_left_alone(bucket, tmp_path):
    keys = ["_summaries/2026-03-01-costs.csv", "mcp_call/date=2026-03-01/merged-2026-03.parquet"]
    bucket.put_empty(keys)
    ship(bucket, tmp_path / "spool", ["2026-03-01T12:00:00Z"], 2)
    merged = run(binary(), "compact", bucket.url, *AT_ONCE, env=bucket.secret)
    assert (merged.stdout, merged.stderr) == ("Merged 2 small files into 1.\n", "")
    assert all((bucket.download(tmp_path / "bucket") / key).exists() for key in keys)


def test_no_row_is_lost_or_counted_twice_beside_readers_kills_and_a_second_run(bucket, tmp_path):
    days, calls = [f"2026-03-0{day}T12:00:00Z" for day in (1, 2, 3)], 0
    env = bucket.secret | {"MCPBLAME_CACHE_DIR": str(tmp_path / "cache")}
    command = (binary(), "compact", bucket.url, *AT_ONCE, *SUMMARISED)
    for turn in range(6):
        calls += ship(bucket, tmp_path / "spool", days, 4)
        # Leaving the block kills both, at another step each turn.
        with Background(*command, env=env), Background(*command, env=env):
            time.sleep(turn / 20)
            flags = SUMMARISED * (turn % 2)
            assert only_server(report(bucket.url, 0, *flags, env=env))["calls"] == calls
    run(*command, env=env)
    assert stored(bucket, tmp_path / "bucket") == (len(days), calls)

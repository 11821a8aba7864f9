"""Sidecars with the manifests' own arguments, and a real bucket."""

import json
import re
import shutil
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harness.clients import call, connection, run_client
from harness.pods import Pod, manifest
from harness.processes import run, wait_for
from harness.proxy import binary
from harness.queries import EXAMPLES, FINDINGS, by_version, duckdb, only_server, report
from harness.records import assert_fields
from harness.rollout import BAD, GOOD, call_crm, crm_pod, roll_out
from harness.rows import call_row
from harness.servers import COMMANDS, node_server, stdio_target


def reader(bucket, tmp_path) -> dict:
    return bucket.secret | {"MCPBLAME_CACHE_DIR": str(tmp_path / "cache")}


def test_a_rolling_restart_cuts_no_call_and_the_bucket_names_the_bad_build(bucket, tmp_path):
    failed = roll_out(bucket, tmp_path / "pods")
    shutil.rmtree(tmp_path / "pods")

    files = bucket.download(tmp_path / "bucket") / "mcp_call/*/*.parquet"
    rows = duckdb(f"SELECT request_id::INT AS id, failed FROM read_parquet('{files}') ORDER BY 1;")
    assert [(row["id"], row["failed"]) for row in rows] == sorted(failed.items())

    env = reader(bucket, tmp_path)
    command = (binary(), "diagnose", bucket.url, "--since", "1h")
    server = only_server(json.loads(run(*command, "--format=json", status=[1], env=env).stdout))
    assert_fields(server, verdict="fleet", calls=len(failed), failed_calls=sum(failed.values()))
    assert server["causes"][0]["value"] in ["4.2.0", BAD[1]]
    assert BAD[1] in run(*command, status=[1], env=env).stdout

    views = run(binary(), "sql", bucket.url, env=env).stdout
    split = duckdb(views + (EXAMPLES / "duckdb/fleet.sql").read_text())
    counts = by_version(only_server(report(bucket.url, FINDINGS, env=env)))
    assert {row["version"]: (row["failed"], row["total"]) for row in split} == counts


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "InvalidAccessKeyId"),
        ({"MCPBLAME_SHIP": "s3://no-such-bucket"}, "40"),
    ],
)
def test_a_mistake_loses_nothing_while_the_volume_lasts(bucket, tmp_path, mistake, cause):
    with node_server("fleet.js", "modern", GOOD[0]) as upstream:
        pod = crm_pod(tmp_path / "crm", bucket, upstream, GOOD[1])
        pod.secret |= mistake
        with pod.start_sidecar() as sidecar, closing(HTTPConnection(pod.address, 8808)) as client:
            assert not any(call_crm(client, number, {"query": "q"}) for number in range(20))
            wait_for(lambda: "\nmcpblame_ship_failing 1" in pod.metrics(), "the metric")
            journals = list(pod.folder.glob("*/journal/*.jsonl"))
            wait_for(lambda: journals[0].read_text().count('"mcp_call"') == 20, "the journal")
            assert pod.passes("readinessProbe")
            (warning,) = (line for line in sidecar.output().splitlines() if '"WARN"' in line)
            assert cause in warning

    # Leaving the block has killed it.
    pod.secret |= bucket.secret
    with pod.start_sidecar() as sidecar:
        sidecar.terminate()
    assert only_server(report(bucket.url, 0, env=reader(bucket, tmp_path)))["calls"] == 20


def test_a_reader_fetches_only_the_dates_asked_for_and_only_once(bucket, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    days = [f"2026-03-0{day}" for day in range(1, 6)]
    rows = (json.dumps(call_row(id=day, ts=f"{day}T12:00:00.000000Z")) + "\n" for day in days)
    (logs / "crm-2026-03-05-1.jsonl").write_text("".join(rows))
    env = reader(bucket, tmp_path)
    assert run(binary(), "ship", logs, env=env).stdout == "Shipped 5 files.\n"

    def read(*flags) -> tuple[int, set]:
        calls = only_server(report(bucket.url, 0, *flags, env=env))["calls"]
        return calls, {path.stat().st_ino for path in (tmp_path / "cache").iterdir()}

    calls, copies = read("--since", "2026-03-03T06:00Z", "--until", "2026-03-05")
    assert (calls, len(copies)) == (2, 2)
    calls, more = read()
    assert (calls, len(more - copies)) == (5, 3)

    for url, flags, cause in [
        (bucket.url, ["--since", "2026-04-01"], "no logs for those dates"),
        (bucket.url + "-other", [], "no calls or sessions in s3://"),
        ("s3://no-such-bucket", [], "cannot read s3://no-such-bucket: 40"),
        (bucket.url + "/*.parquet", [], "no glob"),
    ]:
        assert cause in run(binary(), "report", url, *flags, status=[2], env=env).stderr


@pytest.mark.parametrize("servers", [["search"], ["search", "tickets"]])
def test_the_sidecar_beside_an_agent(bucket, tmp_path, servers):
    workload = manifest("Deployment", "support-agent")
    notes = workload["spec"]["template"]["metadata"]["annotations"]
    with node_server("fleet.js", "modern", GOOD[0]) as upstream:
        notes["mcpblame/config"] = re.sub(r"https://[\w./]+", upstream, notes["mcpblame/config"])
        secret = bucket.secret
        if len(servers) == 1:
            del notes["mcpblame/config"]
            notes |= {"mcpblame/server": "search", "mcpblame/upstream": upstream}
            secret |= {"MCPBLAME_LISTEN": "127.0.0.1:8808"}
        pod = Pod(workload, tmp_path / "agent", secret)
        with pod.start_sidecar() as sidecar:
            for server in servers:
                address = pod.environment("agent")[f"{server.upper()}_MCP_URL"].split("/")[2]
                with closing(HTTPConnection(address)) as client:
                    named = {"X-Run-Id": "run-7", "X-Tenant": "blue"}
                    assert not call_crm(client, 1, {"query": "q"}, more_headers=named)
            assert pod.passes("livenessProbe")
            sidecar.terminate()
    flags = ("--by", "instance,labels.namespace", "--run", "run-7", "--tenant", "blue")
    found = report(bucket.url, 0, *flags, env=reader(bucket, tmp_path))["servers"]
    assert [it["server"] for it in found] == servers
    for server in found:
        assert_fields(server, side="client", calls=1)
        assert server["rows"][0]["by"] == {"instance": "agent", "labels.namespace": "mcp"}


def test_wrappers_from_the_init_container_are_shipped_by_the_sidecar(bucket, tmp_path):
    pod = Pod(manifest("Deployment", "coding-agent"), tmp_path / "agent", bucket.secret)
    run(*pod.command("mcpblame-copy"))
    wrapper = pod.environment("agent")["FILES_MCP_COMMAND"].partition(" -- ")[0].split()
    assert wrapper[0].startswith(str(pod.folder))
    with pod.start_sidecar() as sidecar:
        target = stdio_target(*wrapper, "--", *COMMANDS["everything", "stdio"])
        run_client("ts1-legacy", [connection(target, [call("echo", message="hi")])])
        sidecar.terminate()
    server = only_server(report(bucket.url, 0, env=reader(bucket, tmp_path)))
    assert_fields(server, server="files", calls=1, sessions=1)


@pytest.mark.parametrize(("release", "status"), [(GOOD[0], 0), (BAD[0], 1)])
def test_the_scheduled_check_fails_when_a_replica_breaks_the_baseline(tmp_path, release, status):
    pod = Pod(manifest("CronJob", "mcpblame-check-crm"), tmp_path, {})
    with node_server("fleet.js", "modern", *[GOOD[0]] * 4, release) as url:
        run(
            *(word.replace("http://crm/mcp", url) for word in pod.command("check")), status=[status]
        )

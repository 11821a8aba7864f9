"""`watch` with the real Alertmanager, a real S3 service, and Chromium."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from harness.loopback import counting_relay, get, loopback_address
from harness.processes import Background, run, wait_for
from harness.proxy import binary
from harness.watch import Watch, calls, receiver

BROKEN = {"outcome": "tool_error", "error_message": "Internal error: <b>no table</b>"}


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def ship(bucket, folder, text, age=0):
    """As a pod does that made its last call `age` seconds ago."""
    (folder / "spool").mkdir(exist_ok=True)
    journal = folder / "spool" / f"crm-{time.strftime('%F')}-1.jsonl"
    journal.write_text(text)
    os.utime(journal, (time.time() - age,) * 2)
    run(binary(), "ship", folder / "spool", bucket.url, env=bucket.secret)


def alertmanager(folder, address, hook):
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    settings = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": hook}]}]}
    (folder / "alertmanager.json").write_text(json.dumps(settings))
    flags = [f"--config.file={folder}/alertmanager.json", f"--storage.path={folder}/data"]
    listening = [f"--web.listen-address={address}", "--cluster.listen-address="]
    # Debian's build reads its templates from /usr/share, wherever it was unpacked.
    program = Path(shutil.which("prometheus-alertmanager"))
    namespace = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    script = ["sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"', program.parents[1] / "share"]
    return Background(*namespace, *script, program, *flags, *listening)


def test_alertmanager_routes_an_incident_from_its_start_to_its_end(tmp_path):
    address, logs = f"{loopback_address()}:9093", tmp_path / "crm.jsonl"
    flags = [f"--webhook=http://{address}", "--webhook-format=alertmanager", "--end-after=20s"]
    logs.write_text(calls("crm", range(2800, 1800, -1)))
    append(logs, calls("crm", range(1800, 1500, -1), lambda _: {"duration_ms": 3000}))

    def told():
        return [(it["status"], it["commonLabels"]["severity"]) for it in posts]

    with ExitStack() as stack:
        hook, posts = stack.enter_context(receiver())
        # The first message has to wait for it.
        stack.enter_context(Watch(logs, tmp_path, *flags))
        stack.enter_context(alertmanager(tmp_path, address, hook))
        wait_for(lambda: told() == [("firing", "warning")], "the warning")
        append(logs, calls("crm", range(1500, 1200, -1), lambda _: BROKEN))
        wait_for(lambda: len(posts) == 3, "the rise of its severity")
        assert sorted(told()[1:]) == [("firing", "critical"), ("resolved", "warning")]
        (alert,) = json.loads(get(f"http://{address}/api/v2/alerts"))
        assert alert["labels"]["server"] == "crm"
        assert "<b>no table</b>" in alert["annotations"]["description"]
        assert b"crm (server side): regressed" in get(alert["generatorURL"])

        append(logs, calls("crm", range(1200, 0, -1)))
        wait_for(lambda: told()[3:] == [("resolved", "critical")], "its end")
        assert len({it["commonLabels"]["incident"] for it in posts}) == 1


def test_a_restart_keeps_what_is_usual_and_the_command_of_a_message_reads_the_bucket(
    bucket, tmp_path
):
    env = bucket.secret | {"MCPBLAME_CACHE_DIR": str(tmp_path / "cache")}
    ship(bucket, tmp_path, calls("crm", range(144_000, 1000, -500)))
    with Watch(bucket.url, tmp_path, env=env) as watch:
        wait_for((tmp_path / "state.past").exists, "the stored window")
        first = watch.metric("calls_total")
    with (
        receiver() as (hook, posts),
        Watch(bucket.url, tmp_path, f"--webhook={hook}", env=env) as watch,
    ):
        assert watch.metric("calls_total") < first / 2
        ship(bucket, tmp_path, calls("crm", range(300, 0, -10), lambda _: BROKEN))
        wait_for(lambda: posts, "the message")
    (server,) = posts[0]["servers"]
    assert server["causes"][0]["rest_total"] == first
    command = re.sub("^mcpblame", str(binary()), server["incident"]["command"])
    shown = subprocess.run(command, shell=True, env=env, capture_output=True, text=True, check=True)
    assert "no table" in shown.stdout


def test_a_file_that_compact_has_merged_is_not_read_as_news(bucket, tmp_path):
    for ages in (range(90, 60, -1), range(60, 30, -1)):
        ship(bucket, tmp_path, calls("crm", ages), age=ages[0])
    with counting_relay(bucket.s3, b"/merged-") as (endpoint, fetches):
        env = bucket.secret | {"AWS_ENDPOINT_URL": endpoint}
        with Watch(bucket.url, tmp_path, env=env) as watch:
            merged = run(binary(), "compact", bucket.url, "--older-than=0s", env=bucket.secret)
            assert merged.stdout == "Merged 2 small files into 1.\n"
            ship(bucket, tmp_path, calls("crm", range(30, 0, -1)))
            wait_for(lambda: watch.metric("calls_total") == 90, "the next file")
        assert not fetches
    with Watch(bucket.url, tmp_path / "another", env=bucket.secret) as watch:
        assert watch.metric("calls_total") == 90


def test_a_file_that_is_merged_between_its_listing_and_its_fetch_is_still_read(bucket, tmp_path):
    for ages in (range(60, 30, -1), range(30, 0, -1)):
        ship(bucket, tmp_path, calls("crm", ages), age=ages[0])

    def merge():
        run(binary(), "compact", bucket.url, "--older-than=0s", env=bucket.secret)

    with (
        counting_relay(bucket.s3, b".parquet HTTP", merge) as (endpoint, fetches),
        Watch(bucket.url, tmp_path, env=bucket.secret | {"AWS_ENDPOINT_URL": endpoint}) as watch,
    ):
        assert (watch.metric("calls_total"), len(fetches)) == (60, 3)


def test_a_look_makes_at_most_ten_list_requests_and_finds_late_files_too(bucket, tmp_path):
    """Set TODAYS_FILES to 28800, and DAILY_FILES to 1100, for a month of 20 pods."""
    now, keys = int(time.time()), []
    for event, day in itertools.product(["call", "session", "session_start"], range(30)):
        count = os.environ.get("DAILY_FILES", 1)
        if day == 0 and event == "call":
            count = os.environ.get("TODAYS_FILES", 2100)
        date = time.strftime("%F", time.gmtime(now - day * 86_400))
        # With another ending they are listed and not fetched, as old uploads are.
        names = (f"{now - day * 86_400 - 600 - it:08x}{it:012x}-1.old" for it in range(int(count)))
        keys += [f"mcp_{event}/date={date}/{name}" for name in names]
    bucket.put_empty(keys)
    with counting_relay(bucket.s3, b"list-type=2") as (endpoint, lists):
        env = bucket.secret | {"AWS_ENDPOINT_URL": endpoint}
        with Watch(bucket.url, tmp_path, env=env) as watch:
            before, began = len(lists), time.monotonic()
            ship(bucket, tmp_path, calls("crm", range(50, 0, -1)))
            wait_for(lambda: watch.metric("calls_total") == 50, "the new file")
            soon = len(lists) - before
            ship(bucket, tmp_path, calls("crm", range(9030, 9000, -1)), age=900)
            wait_for(lambda: watch.metric("calls_total") == 80, "the late file")
            later, looks = len(lists) - before, int(2 * (time.monotonic() - began)) + 2
            peak = re.search(r"VmHWM:.*", Path(f"/proc/{watch.process.pid}/status").read_text())[0]
    print(f"{len(keys)} files. Lists: {before}, {soon} more, {later} in {looks} looks. {peak}")
    assert later <= 10 * looks


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_puts_live_incidents_first_and_each_server_has_its_own(tmp_path, width):
    logs, ages = tmp_path / "all.jsonl", range(2400, 0, -4)
    logs.write_text("".join(calls(f"calm-{number}", ages) for number in range(17)))
    append(logs, calls("crm", ages, lambda age: BROKEN if age < 600 else {}))
    append(logs, calls("wiki", ages, lambda age: {"duration_ms": 3000} if age < 600 else {}))
    append(logs, calls("mail", range(2400, 1800, -2), lambda age: BROKEN if age < 1900 else {}))
    with Watch(logs, tmp_path, "--end-after=20s") as watch, sync_playwright() as playwright:
        append(logs, calls("mail", range(1800, 0, -2)))
        wait_for(lambda: b"Ended in the last day" in get(watch.url), "the end of one")
        assert len(get(watch.url)) < 100_000
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.goto(watch.url)
        page.screenshot(path=tmp_path / "overview.png", full_page=True)
        assert page.locator("h1").inner_text() == "2 open incidents"
        assert page.locator(".incident h2").all_inner_texts() == ["crm critical", "wiki warning"]
        assert "Made at 20" in page.locator(".made").inner_text()
        assert page.locator("meta[http-equiv=refresh]").count() == 1
        assert page.locator(".incident.critical .tenants li").count() == 7
        assert page.locator(".incident.warning .bars .median").count() > 20
        colours = "all => all.map(it => getComputedStyle(it).backgroundColor)"
        assert len(set(page.locator(".tag.critical, .tag.over").evaluate_all(colours))) == 2
        assert page.locator(".servers li > :last-child").first.bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        page.locator(".incident h2 a").first.click()
        page.screenshot(path=tmp_path / "server.png", full_page=True)
        assert page.title().startswith("crm (server side): regressed")
        assert "<b>no table</b>" in page.inner_text("main")
        assert page.locator(".latency").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()

"""A good canary and a bad one, with the manifests' sidecars, `watch` and controllers' requests."""

import itertools
import json
import random
import re
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from harness.loopback import get
from harness.nginx import Nginx
from harness.pods import Pod, manifest
from harness.processes import REPO, run, wait_for
from harness.prometheus import RULES, Prometheus
from harness.proxy import binary
from harness.rollout import call_crm
from harness.servers import node_server
from harness.watch import receiver

EVERYDAY_ERRORS = 0.13
TOKEN = "for-this-test"
EVER_FIRED = 'last_over_time(ALERTS{alertstate="firing"}[1h])'
# A pod's name, release, build, and the label that Flagger gives it.
PODS = [
    ("stable-0", "crm-4.1.6", "6d4f9c7b8", "crm-primary"),
    ("stable-1", "crm-4.1.6", "6d4f9c7b8", "crm-primary"),
    ("good", "crm-4.1.6", "7b5d8c6f9", "crm"),
    ("bad", "crm-4.2.0", "85c9fd6b4", "crm"),
]
GOOD, BAD = PODS[2][2], PODS[3][2]


@contextmanager
def agents(address: str):
    """Gives a function that raises what has stopped them."""
    is_over = threading.Event()

    def load():
        dice = random.Random(1)
        for number in itertools.takewhile(lambda _: not is_over.wait(0.004), itertools.count()):
            arguments = {"query": "missing" if dice.random() < EVERYDAY_ERRORS else "deals"}
            if dice.random() < 0.7:
                arguments["include_archived"] = True
            with closing(HTTPConnection(address, timeout=60)) as connection:
                call_crm(connection, number, arguments, str(dice.randrange(200)))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load)
        try:
            yield lambda: running.done() and running.result()
        finally:
            is_over.set()
        running.result()


def send(watch: Pod, url: str, body: dict | None = None, headers=None) -> tuple[int, dict]:
    """To the pod, under the Service's name."""
    host, path = re.fullmatch(r"http://([^/]+)(.*)", url).groups()
    data = body and json.dumps(body).encode()
    headers = {"Host": host} | (headers or {})
    request = urllib.request.Request(f"http://{watch.address}:8809{path}", data, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as reply:
        with reply:
            return reply.status, json.load(reply)


def argo_measures(watch: Pod, build: str) -> str:
    template = manifest("AnalysisTemplate", "mcpblame")["spec"]
    values = {"server": "crm", "build": build}
    for argument in (it for it in template["args"] if "valueFrom" in it):
        values[argument["name"]] = watch.secret[argument["valueFrom"]["secretKeyRef"]["key"]]
    filled = re.sub(r"\{\{args\.(\w+)\}\}", lambda it: values[it[1]], json.dumps(template))
    (metric,) = json.loads(filled)["metrics"]
    web = metric["provider"]["web"]
    headers = {it["key"]: it["value"] for it in web["headers"]}
    status, result = send(watch, web["url"], headers=headers)
    assert status == 200
    for phase in ["failure", "success"]:
        key, value = re.fullmatch(r'result\.(\w+) == "(\w+)"', metric[f"{phase}Condition"]).groups()
        if result[key] == value:
            return phase
    return "inconclusive"


def flagger_hooks_that_pass(watch: Pod, checksum: str) -> list[str]:
    def passes(hook: dict) -> bool:
        body = {"name": "crm", "namespace": "mcp", "phase": "Progressing", "checksum": checksum}
        return send(watch, hook["url"], body | {"metadata": hook["metadata"]})[0] <= 202

    hooks = manifest("Canary", "crm")["spec"]["analysis"]["webhooks"]
    return [hook["type"] for hook in hooks if passes(hook)]


def test_a_good_canary_passes_and_a_bad_one_is_told_of_and_rolled_back(bucket, tmp_path):
    with ExitStack() as stack:
        ports = {}
        for name, release, build, app in PODS:
            upstream = stack.enter_context(node_server("fleet.js", "modern", release))
            fields = {
                "metadata.annotations['mcpblame/server']": "crm",
                "metadata.annotations['mcpblame/upstream']": upstream,
                "metadata.labels['rollouts-pod-template-hash']": build,
                "metadata.labels['app']": app,
            }
            pod = Pod(manifest("Rollout", "billing"), tmp_path / name, bucket.secret, fields)
            words = pod.container("mcpblame")["args"]
            words[words.index("--seal-after=1m")] = "--seal-after=2s"
            stack.enter_context(pod.start_sidecar())
            ports[name] = f"{pod.address}:8808"
        hook, posts = stack.enter_context(receiver())
        secret = bucket.secret | {"MCPBLAME_WEBHOOK": hook, "MCPBLAME_ADMIN_TOKEN": TOKEN}
        watch = Pod(manifest("Deployment", "mcpblame-watch"), tmp_path / "watch", secret)
        watch.container("mcpblame")["args"].extend(["--every=1s", "--end-after=5s"])
        stack.enter_context(watch.start_sidecar())
        targets = [
            it.replace(":8808", ":8809") for it in [*ports.values(), f"{watch.address}:8808"]
        ]
        prometheus = stack.enter_context(Prometheus(tmp_path, targets, TOKEN))
        stable = {ports["stable-0"]: 2, ports["stable-1"]: 2}
        nginx = stack.enter_context(Nginx(tmp_path, stable))
        has_stopped = stack.enter_context(agents(nginx.address))

        def wait(look, what: str) -> None:
            wait_for(lambda: has_stopped() or time.sleep(0.25) or look(), what)

        assert argo_measures(watch, GOOD) == "inconclusive"
        assert flagger_hooks_that_pass(watch, "good") == []
        nginx.reload(stable | {ports["good"]: 1})
        wait(lambda: argo_measures(watch, GOOD) == "success", "the good canary to pass")
        assert flagger_hooks_that_pass(watch, "good") == ["confirm-promotion"]
        wait(lambda: prometheus.series("sum(build:mcpblame_calls:increase10m) > 1000"), "scrapes")
        assert (posts, prometheus.series(EVER_FIRED)) == ([], [])

        assert argo_measures(watch, BAD) == "inconclusive"
        assert flagger_hooks_that_pass(watch, "bad") == []
        nginx.reload(stable | {ports["bad"]: 1})
        began = time.monotonic()
        wait(lambda: posts, "the message")
        print(f"The message came {time.monotonic() - began:.1f} s after the canary.")
        assert time.monotonic() - began < 30
        assert posts[0]["event"] == "regressed"
        assert "include_archived" in posts[0]["text"]
        assert "4.2.0" in posts[0]["text"] or BAD in posts[0]["text"]
        wait(lambda: argo_measures(watch, BAD) == "failure", "Argo's measurement to fail")
        assert flagger_hooks_that_pass(watch, "bad") == ["rollback"]
        env = bucket.secret | {"MCPBLAME_CACHE_DIR": str(tmp_path / "cache")}
        run(binary(), "gate", bucket.url, "--candidate", BAD, status=[1], env=env)
        assert BAD.encode() in get(f"http://{watch.address}:8809/?server=crm&token={TOKEN}")
        assert get(f"http://{watch.address}:8809/") is None

        def firing() -> set:
            alerts = prometheus.series('ALERTS{alertstate="firing"}')
            return {(it["alertname"], it.get("build")) for it in alerts}

        wait(lambda: len(firing()) > 1, "the alerts")
        assert firing() == {("McpBuildFailing", BAD), ("McpServerRegressed", None)}
        rules = prometheus.ask("rules")["groups"][0]["rules"]
        assert [it["name"] for it in rules if it["health"] != "ok"] == []
        used = set(re.findall(r"mcpblame_watch_\w+", RULES.read_text()))
        assert used <= set(prometheus.ask("label/__name__/values"))
        for panel in json.loads((REPO / "config/grafana/dashboard.json").read_text())["panels"]:
            query = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
            assert prometheus.series(query.replace("$server", "crm")), panel["title"]

        nginx.reload(stable)
        assert flagger_hooks_that_pass(watch, "fixed") == []
        wait(lambda: posts[-1]["event"] == "ended", "the message of its end")
        assert [it["event"] for it in posts if it["event"] != "updated"] == ["regressed", "ended"]


def test_argo_waits_out_a_restart_of_watch():
    """Argo asks again 10 s after an error, and aborts at more errors in a row than its limit."""
    (metric,) = manifest("AnalysisTemplate", "mcpblame")["spec"]["metrics"]
    assert 10 * metric["consecutiveErrorLimit"] >= 30 * metric["count"]

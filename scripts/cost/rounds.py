"""One round of one relay: what it cost, and whether it recorded every call."""

import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from common import binary

from cost.relays import PEER, PEERS_CORE, RELAY_CORE, TLS_FRONT, Relay

Figures = dict[str, float]
PIPE, QUIET = subprocess.PIPE, subprocess.DEVNULL
# For work that a relay has put off. It is charged for that too.
SETTLE_SECONDS = 0.25
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "Authorization": "Bearer 0f4c2b6e9a1d47c8b3e5d7f9a2c4e6b8",
    "Mcp-Session-Id": "5f0c1c9e-bench",
    "MCP-Protocol-Version": "2025-11-25",
    "User-Agent": "bench",
}
LUA = """local id, head = 10, nil
request = function()
  id = id + 1
  local body = '{"jsonrpc":"2.0","id":' .. id .. ',' .. [=[%s]=] .. '}'
  return head .. #body .. "\\r\\n\\r\\n" .. body
end
init = function() head = wrk.format("POST", nil, nil, "x"):gsub("Content%%-Length: 1\\r\\n", "")
  :gsub("\\r\\nx$", "Content-Length: ") end
done = function(sum, latency)
  local it = sum.errors
  print("figures", latency:percentile(50), latency:percentile(99), sum.duration, sum.bytes,
    sum.requests, it.connect + it.read + it.write + it.status)
end
"""


def cpu_seconds(pid: int) -> float:
    """Of all its threads, ended ones too. The number is that of `clock_getcpuclockid`."""
    return time.clock_gettime(~pid << 3 | 2)


def sum_of(pattern: str, files: list[Path]) -> int:
    return sum(int(it) for file in files for it in re.findall(pattern, file.read_text()))


def peak_megabytes(pid: int) -> float:
    return sum_of(r"VmHWM:\s*(\d+)", [Path(f"/proc/{pid}/status")]) * 1024 / 1e6


def wake_ups(pid: int, seconds: float) -> int:
    """Once it has had time to close its idle connections."""

    def switches() -> int:
        return sum_of(r"ctxt_switches:\s*(\d+)", list(Path(f"/proc/{pid}/task").glob("*/status")))

    time.sleep(3)
    before = switches()
    time.sleep(seconds)
    return switches() - before


def recorded(logs: Path) -> tuple[int, int, int]:
    """Calls that succeeded, calls that a gap counts, and calls with a known contract."""
    command = [binary(), "report", str(logs), "--format", "json", "--by", "outcome,contract_hash"]
    (server,) = json.loads(subprocess.run(command, capture_output=True).stdout)["servers"]
    rows = server["rows"]
    passed = sum(row["calls"] for row in rows if row["by"]["outcome"] == "ok")
    known = sum(row["calls"] for row in rows if row["by"]["contract_hash"])
    return passed, server["unrecorded"], known


def over_stdio(relay: Relay, size: int, count: int, lists: bool, idle: float = 0) -> Figures:
    relayed = [*RELAY_CORE, *relay.before([*PEERS_CORE, PEER, "stdio", str(size)])]
    command = [*PEERS_CORE, PEER, "call", str(count), str(lists), *relayed]
    with tempfile.TemporaryDirectory() as name:
        logs = Path(name)
        with subprocess.Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=QUIET, env=relay.environment(logs), bufsize=0
        ) as client:
            assert client.stdin
            assert client.stdout
            pid = int(client.stdout.readline())
            time.sleep(0.05)
            before = cpu_seconds(pid)
            client.stdin.write(b"\n")
            median, p99, seconds, sent = map(float, client.stdout.readline().split())
            time.sleep(SETTLE_SECONDS)
            figures = {
                "median": median * 1e6,
                "p99": p99 * 1e6,
                "cpu": (cpu_seconds(pid) - before) / count * 1e6,
                "rate": count / seconds,
                "throughput": sent / seconds / 1e6,
                "memory": peak_megabytes(pid),
                "wake_ups": wake_ups(pid, idle) if idle else 0,
            }
        if relay.is_ours:
            passed, lost, known = recorded(logs)
            figures["missing"] = abs(count + 1 - passed) + lost + (passed - known) * lists
        return figures


def starts(relay: Relay, logs: Path, count: int) -> Figures:
    command = [PEER, "start", str(count), *relay.before([PEER, "stdio", "1000"])]
    printed = subprocess.check_output(command, env=relay.environment(logs), stderr=QUIET)
    reply, end = map(float, printed.split())
    return {"reply": reply * 1e3, "exit": end * 1e3}


def post(port: int, path: str, members: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", path, f'{{"jsonrpc":"2.0",{members}}}'.encode(), HEADERS)
        return connection.getresponse().read()


@contextmanager
def started(
    relay: Relay, scheme: str, upstream: int, path: str, logs: Path
) -> Iterator[tuple[int, int]]:
    """The relay's pid and port, once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    core = PEERS_CORE if relay == TLS_FRONT else RELAY_CORE
    command = core + relay.listening(port, scheme, upstream, path, logs)
    with subprocess.Popen(command, stderr=QUIET, env=relay.environment(logs)) as process:
        try:
            deadline = time.monotonic() + 5
            while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{relay.name} does not listen on port {port}")
                time.sleep(0.01)
            yield process.pid, port
        finally:
            process.terminate()


@contextmanager
def listening(relay: Relay, path: str, logs: Path, tls: bool) -> Iterator[tuple[int, int, int]]:
    """The relay's pid, its port, and the server's port."""
    with ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen([*PEERS_CORE, PEER, "http"], stdin=PIPE, stdout=PIPE)
        )
        assert server.stdout
        upstream = front = int(server.stdout.readline())
        if tls:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            _, front = stack.enter_context(started(TLS_FRONT, "http", upstream, path, folder))
        with started(relay, "https" if tls else "http", front, path, logs) as (pid, port):
            yield pid, port, upstream


def over_http(
    relay: Relay,
    path: str,
    connections: int,
    seconds: int,
    lists: bool,
    idle: float = 0,
    tls: bool = False,
) -> Figures:
    opening, call = subprocess.check_output([PEER, "request"], text=True).splitlines()
    with tempfile.TemporaryDirectory() as name:
        logs = Path(name)
        (logs / "wrk.lua").write_text(LUA % call)
        with listening(relay, path, logs, tls) as (pid, port, upstream):
            for request in [opening] + ['"method":"tools/list"'] * lists:
                post(port, path, f'"id":1,{request}')
            post(upstream, path, '"method":"count"')
            load = [
                *PEERS_CORE,
                "wrk",
                "-t1",
                f"-c{connections}",
                f"-d{seconds}",
                "--timeout",
                "10",
            ]
            load += [f"-H{key}: {value}" for key, value in HEADERS.items()]
            load += ["-s", str(logs / "wrk.lua"), f"http://127.0.0.1:{port}{path}"]
            before = cpu_seconds(pid)
            printed = subprocess.check_output(load, text=True).rpartition("figures")[2]
            median, p99, micros, sent, calls, errors = map(float, printed.split())
            time.sleep(SETTLE_SECONDS)
            figures = {
                "median": median,
                "p99": p99,
                "cpu": (cpu_seconds(pid) - before) / max(calls, 1) * 1e6,
                "rate": calls / micros * 1e6,
                "throughput": sent / micros,
                "memory": peak_megabytes(pid),
                "errors": errors,
                "wake_ups": wake_ups(pid, idle) if idle else 0,
            }
            served = int(post(upstream, path, '"method":"count"'))
        if relay.is_ours:
            # wrk leaves in the middle of its last calls, which the server may have answered.
            passed, lost, known = recorded(logs)
            wrong = max(0, calls - passed) + max(0, passed - served)
            figures["missing"] = wrong + lost + errors + max(0, passed - known) * lists
        return figures

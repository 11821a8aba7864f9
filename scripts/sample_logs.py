"""Logs of 28 days for the reading benchmark, with every field that a call's record has.

There are 2,000 tenants and 20 tools. Each tool has everyday errors at a rate of its own, 13% in
all. From the twentieth day, one replica in five has a build that refuses an argument.
"""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

DAYS, CALLS_PER_SESSION = 28, 10
START = datetime(2026, 3, 1, tzinfo=UTC)
ERRORS = [
    "Record <arg:query> not found",
    'No field \\"name\\" in this view',
    "The query is too short",
]
RATES = [0.13, 0.0, 0.3, 0.02, 0.2]
TENANTS = [f"t1:{random.Random(number).getrandbits(64):016x}" for number in range(2000)]
TENANT_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(TENANTS) + 1)))
TOOLS = ["crm_search"] + [f"tool_{number}" for number in range(1, 20)]
TOOL_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(TOOLS) + 1)))
OPTIONAL = {"cursor": "string", "include_archived": "boolean", "limit": "integer"}
OK = '"outcome":"ok","failed":false'
REFUSED = (
    '"outcome":"tool_error","failed":true,"error_class":"invalid_arguments",'
    '"error_message":"Invalid arguments: unrecognized key include_archived"'
)


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def arguments(choice: int) -> tuple[list[str], str]:
    sent = {name: kind for bit, (name, kind) in enumerate(OPTIONAL.items()) if choice >> bit & 1}
    sent["query"] = "string"
    types = compact_json([f"{name}:{kind}" for name, kind in sent.items()])
    return list(sent), f'"args_present":{compact_json(list(sent))},"arg_types":{types}'


ARGUMENTS = [arguments(choice) for choice in range(2 ** len(OPTIONAL))]


def stamp(seconds: float) -> str:
    return (START + timedelta(seconds=seconds)).isoformat(timespec="microseconds")[:-6] + "Z"


def failure(dice: random.Random, tool: str) -> str | None:
    chance = dice.random()
    if chance < 0.003:
        text = f"The backend is busy, try again (ticket {dice.randrange(10**7)})"
    elif chance < RATES[TOOLS.index(tool) % len(RATES)]:
        text = dice.choice(ERRORS)
    else:
        return None
    return f'"outcome":"tool_error","failed":true,"error_class":"other","error_message":"{text}"'


def session(
    server: str, number: int, at: float, dice: random.Random, is_laptop: bool = False
) -> Iterator[str]:
    """Its start, a handshake, a list, eight tool calls, and its end."""
    began, is_bad = at, at > 19 * 86400 and not is_laptop and dice.random() < 0.2
    version, contract = ("4.2.0", "a9eceff96e3c") if is_bad else ("4.1.6", "281b997fca3c")
    pod, transport = (0, "stdio") if is_laptop else (number % 4, "http")
    nonce, serial = (
        f"f1cbf3eb845{server[-1].encode().hex()}33{pod}",
        number // (1 if is_laptop else 4) * 11,
    )
    (tenant,) = TENANTS[:1] if is_laptop else dice.choices(TENANTS, cum_weights=TENANT_WEIGHTS)
    shared = (
        f'"server":"{server}","side":"client","instance":"agent-{pod}",'
        f'"labels":{{"zone":"eu-{pod % 2}"}},"session_id":"{nonce}-{serial:x}",'
        f'"run_id":"run-{number // 3}","tenant":"{tenant}","server_name":"crm",'
        f'"server_version":"{version}","version_source":"handshake","build":"crm@{version}",'
        f'"contract_hash":"c1:{contract * 2}","dependencies_hash":"d1:{contract}0000",'
        f'"client_name":"agent","client_version":"1.{dice.randrange(3)}.0",'
        f'"protocol_version":"2025-11-25","transport":"{transport}"'
    )
    head = f'"schema":1,"ts":"{stamp(at)}","id":"{nonce}-{serial:x}'
    kind = '"session_kind":"protocol","server_capabilities":["tools"]'
    yield f'{{"event":"mcp_session_start",{head}-start",{shared},{kind}}}\n'
    requests = [f'"method":"{name}",{OK},"counted":false' for name in ("initialize", "tools/list")]
    tools, names, failures = dice.choices(TOOLS, cum_weights=TOOL_WEIGHTS, k=8), set(), 0
    for tool in tools:
        sent, fields = dice.choice(ARGUMENTS)
        names.update(sent)
        is_refused = is_bad and tool == "crm_search" and "include_archived" in sent
        ending = REFUSED if is_refused else failure(dice, tool)
        failures += ending is not None
        result = f'"result_items":{dice.randrange(1, 20)},"result_shape":"s1:{tool:0>16}"'
        ending = ending or f"{OK},{result}"
        requests.append(f'"method":"tools/call","tool":"{tool}",{ending},"counted":true,{fields}')
    trace = f"{dice.getrandbits(128):032x}"
    for index, request in enumerate(requests):
        yield (
            f'{{"event":"mcp_call","schema":1,"ts":"{stamp(at)}",'
            f'"id":"{nonce}-{serial + index + 1:x}",{shared},{request},"request_id":"{index}",'
            f'"requester":"client","duration_ms":{dice.random() * 90:.3f},"http_status":200,'
            f'"request_bytes":{dice.randrange(99, 999)},'
            f'"response_bytes":{dice.randrange(99, 9999)},"trace_id":"{trace}"}}\n'
        )
        at += dice.random() * 9
    yield (
        f'{{"event":"mcp_session",{head}-end",{shared},{kind},"end_ts":"{stamp(at)}",'
        f'"outcome":"{"error" if failures else "ok"}","failed":{compact_json(failures > 0)},'
        f'"duration_ms":{(at - began) * 1000:.3f},"end_reason":"deleted","calls":8,'
        f'"failed_calls":{failures},"tools":{compact_json(sorted(set(tools)))},'
        f'"args_present":{compact_json(sorted(names))},"server_versions":["{version}"]}}\n'
    )


def write_logs(
    folder: Path,
    calls: int,
    files: int = DAYS,
    *,
    days: int = DAYS,
    server: str = "crm",
    is_laptop: bool = False,
) -> None:
    """The same records, however many files they are dealt into."""
    folder.mkdir(parents=True, exist_ok=True)
    dice, sessions = random.Random(server), calls // CALLS_PER_SESSION
    for part in range(files):
        date = stamp(days * 86400 * part / files)[:10]
        with (folder / f"{server}-{date}-{part}.jsonl").open("w") as file:
            for number in range(sessions * part // files, sessions * (part + 1) // files):
                at = number * days * 86400 / sessions
                file.writelines(session(server, number, at, dice, is_laptop))

"""Every client, server, transport and era: the same results, and records that tell the truth."""

from dataclasses import dataclass, field

import pytest

from harness.clients import CLIENTS, LEGACY, MODERN, call, client_name, step, text_of
from harness.proxy import compare
from harness.records import assert_fields
from harness.servers import COMMANDS, IDENTITY

NON_ASCII = "Grüße, 世界 🌍 \u2028 end"
INVALID_PARAMS = -32602
METHODS = {"prompt": "prompts/get", "read": "resources/read"}

CELLS = [(client, server, transport) for client in CLIENTS for server, transport in COMMANDS]


@dataclass
class Case:
    step: dict
    outcome: str = "ok"
    error_code: int | None = None
    error_classes: list = field(default_factory=lambda: [None])


def scenario(server: str) -> dict[str, Case]:
    if server == "everything":
        throwing = call("get-resource-reference", resourceId=-5)
        prompt = step("prompt", "args-prompt", city="Lyon")
        uri = "demo://resource/static/document/features.md"
        progress = step("progress", "trigger-long-running-operation", duration=0.03, steps=3)
    else:
        throwing = call("explode", reason="too many books")
        prompt = step("prompt", "greet", name="the team")
        uri = "note://welcome"
        progress = step("progress", "count", steps=3)

    # Only the 1.x SDK, which server-everything uses too, puts a code into its `isError` text.
    code = INVALID_PARAMS if server in ("ts1", "everything") else None
    unknown_tool = ("protocol_error", INVALID_PARAMS) if server == "ts2" else ("tool_error", code)
    return {
        "good": Case(call("echo", message="hello")),
        "missing": Case(call("echo"), "tool_error", code, ["invalid_arguments"]),
        "mistyped": Case(call("echo", message=[7]), "tool_error", code, ["invalid_arguments"]),
        "unknown tool": Case(call("absent", b=1, a=2), *unknown_tool, ["unknown_tool"]),
        # Free text from a handler, and a missing resource, have no class of their own.
        "throwing": Case(throwing, "tool_error", None, ["internal", "other"]),
        "prompt": Case(prompt),
        "resource": Case({"op": "read", "uri": uri}),
        "unknown resource": Case(
            {"op": "read", "uri": "note://absent"},
            "protocol_error",
            INVALID_PARAMS,
            ["invalid_arguments", "other"],
        ),
        "non-ascii": Case(call("echo", message=NON_ASCII)),
        "progress": Case(progress),
    }


def agreed_version(client: str, server: str) -> str:
    return MODERN if client.endswith("auto") and server in ("ts2", "py") else LEGACY


def version_source(server: str, transport: str, protocol: str, outcome: str) -> str:
    if protocol == LEGACY:
        # The 2.x handler serves legacy clients without a session id.
        return "inferred" if (server, transport) == ("ts2", "http") else "handshake"
    if outcome != "protocol_error":
        return "result"
    # A JSON-RPC error has no stamp. Over HTTP, any replica could have sent it.
    return "process" if transport == "stdio" else "unknown"


def outcome_seen_by_client(result: dict) -> str:
    if "error" in result:
        return "protocol_error"
    return "tool_error" if result.get("isError") else "ok"


def check_results(cases: dict[str, Case], results: list[dict]) -> None:
    listing, *answers = results
    named = dict(zip(cases, answers, strict=True))
    assert "echo" in [tool["name"] for tool in listing["tools"]]
    assert {name: outcome_seen_by_client(result) for name, result in named.items()} == {
        name: case.outcome for name, case in cases.items()
    }
    assert text_of(named["non-ascii"]) == f"Echo: {NON_ASCII}"
    assert named["progress"]["progress"] == [1, 2, 3]


def check_call(record, case, client, server, transport, protocol) -> None:
    source = version_source(server, transport, protocol, case.outcome)
    name, version = IDENTITY[server]
    assert_fields(
        record,
        server="sample",
        side="client",
        requester="client",
        transport=transport,
        protocol_version=protocol,
        method=METHODS.get(case.step["op"], "tools/call"),
        tool=case.step.get("name"),
        outcome=case.outcome,
        failed=case.outcome != "ok",
        error_code=case.error_code,
        version_source=source,
        server_version=None if source == "unknown" else version,
    )
    assert record.get("error_class") in case.error_classes, record
    assert record.get("args_present", []) == sorted(case.step.get("arguments", {})), record
    if source != "unknown":
        assert_fields(record, server_name=name)
    if source == "inferred":
        # Without a session, only `initialize` says who the client is.
        assert record.get("client_name") in (None, client_name(client)), record
    else:
        assert_fields(record, client_name=client_name(client), client_version="0.1.0")


def check_negotiation(records, client, server, transport, protocol) -> None:
    probes = records.calls(method="server/discover")
    assert len(probes) == (1 if client.endswith("auto") else 0)
    for probe in probes:
        assert_fields(probe, failed=False, counted=False)
        assert records.session_of(probe)["outcome"] == "probe" or (
            probe["session_id"] == records.calls(counted=True)[0]["session_id"]
        )
        if (client, transport) == ("ts2-auto", "stdio"):
            # This client probes in a process of its own.
            assert_fields(records.session_of(probe), outcome="probe")

    handshakes = records.calls(method="initialize")
    assert len(handshakes) == (1 if protocol == LEGACY else 0)
    for handshake in handshakes:
        assert_fields(
            handshake,
            outcome="ok",
            counted=False,
            server_version=IDENTITY[server][1],
            version_source="handshake",
            client_name=client_name(client),
        )


@pytest.mark.parametrize(("client", "server", "transport"), CELLS)
def test_same_results_and_true_records(servers, logs, client, server, transport):
    cases = scenario(server)
    steps = [{"op": "list"}, *(case.step for case in cases.values())]
    seen = compare(client, servers.target(server, transport), steps, logs)

    protocol = agreed_version(client, server)
    assert seen.protocol_version == protocol
    check_results(cases, seen.results)

    records = seen.records
    counted = records.calls(counted=True)
    for record, case in zip(counted, cases.values(), strict=True):
        check_call(record, case, client, server, transport, protocol)
    assert_fields(records.calls(method="tools/list")[0], outcome="ok", counted=False)
    assert records.calls(failed=True, counted=False) == []
    check_negotiation(records, client, server, transport, protocol)

    session = records.session_of(counted[0])
    assert records.of("mcp_session", outcome="error") == [session]
    assert_fields(
        session,
        transport=transport,
        server_version=IDENTITY[server][1],
        calls=len(cases),
        failed_calls=sum(case.outcome != "ok" for case in cases.values()),
        error_class="invalid_arguments",
        error_code=cases["missing"].error_code,
    )

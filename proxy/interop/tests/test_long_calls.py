"""Calls that are more than one request and one reply."""

from uuid import uuid4

import pytest

from harness.clients import LEGACY, MODERN, call, step, text_of
from harness.proxy import compare
from harness.records import assert_fields
from harness.servers import IDENTITY, http_target, node_server

CELL = ("client", "server", "transport")

# Only the 2.x SDKs speak 2026-07-28.
MODERN_CELLS = [
    ("ts2-auto", "ts2", "stdio"),
    ("ts2-auto", "py", "http"),
    ("py-auto", "ts2", "http"),
    ("py-auto", "py", "stdio"),
]

# Not ts2 over HTTP: without a session, it can match neither an answer nor a cancel to its call.
LEGACY_CELLS = [
    ("ts1-legacy", "ts1", "stdio"),
    ("ts1-legacy", "py", "http"),
    ("ts2-legacy", "ts1", "sse"),
    ("ts2-legacy", "ts2", "stdio"),
    ("py-legacy", "ts1", "http"),
    ("py-legacy", "py", "sse"),
]

# The Python SDK has no tasks. 1.x has those of 2025-11-25, and 2.x has the extension.
TASK_CELLS = [
    ("ts1-legacy", "ts1", "stdio"),
    ("ts1-legacy", "ts1", "http"),
    ("ts2-auto", "ts2", "stdio"),
    ("ts2-auto", "ts2", "http"),
]


@pytest.mark.parametrize(CELL, LEGACY_CELLS)
def test_requests_from_the_server_are_paired(servers, logs, client, server, transport):
    target = servers.target(server, transport)
    seen = compare(client, target, [call("ask")], logs, interactive=True)
    assert text_of(seen.results[0]) == "operator word file:///project"

    asked = seen.records.calls(requester="server")
    assert [(each["method"], each["outcome"], each["counted"]) for each in asked] == [
        ("elicitation/create", "ok", False),
        ("sampling/createMessage", "ok", False),
        ("roots/list", "ok", False),
    ]
    # The two sides number their requests alike, so a mixed-up id would end this call early.
    (outer,) = seen.records.calls(counted=True)
    assert_fields(outer, tool="ask", requester="client", outcome="ok", args_present=[])
    session = seen.records.session_of(outer)
    assert_fields(session, outcome="ok", calls=1, failed_calls=0)
    assert {"elicitation", "roots", "sampling"} <= set(session["client_capabilities"])


@pytest.mark.parametrize(CELL, LEGACY_CELLS + MODERN_CELLS)
def test_an_early_cancel_arrives_and_is_no_failure(servers, logs, client, server, transport):
    def steps():
        # `await_cancel` answers only when the server has seen this very cancel.
        key = uuid4().hex
        return [step("cancel", "hang", key=key), call("await_cancel", key=key)]

    target = servers.target(server, transport)
    seen = compare(client, target, steps(), logs, proxied_steps=steps())
    assert seen.results[0] == {"cancelled": True}
    assert text_of(seen.results[1]) == "saw the cancel"

    (hung,) = seen.records.calls(tool="hang")
    assert_fields(hung, outcome="cancelled", failed=False, counted=False, args_present=["key"])
    assert seen.records.calls(failed=True) == []
    assert_fields(seen.records.session_of(hung), outcome="ok", calls=1)


@pytest.mark.parametrize(CELL, MODERN_CELLS)
def test_input_required_counts_as_one_call(servers, logs, client, server, transport):
    target = servers.target(server, transport)
    seen = compare(client, target, [call("confirm", action="restart")], logs, interactive=True)
    assert seen.protocol_version == MODERN
    assert text_of(seen.results[0]) == "restart confirmed by operator"

    first, second = seen.records.calls(tool="confirm")
    assert_fields(first, outcome="continued", failed=False, counted=False)
    assert_fields(second, outcome="ok", failed=False, counted=True)
    for record in (first, second):
        assert_fields(
            record,
            args_present=["action"],
            server_version=IDENTITY[server][1],
            version_source="result",
        )
    assert_fields(seen.records.session_of(second), outcome="ok", calls=1)


@pytest.mark.parametrize(CELL, TASK_CELLS)
def test_a_task_counts_once_with_its_final_outcome(servers, logs, client, server, transport):
    steps = [step("task", "job", succeed=True), step("task", "job", succeed=False)]
    seen = compare(client, servers.target(server, transport), steps, logs)
    assert [text_of(result) for result in seen.results] == ["job done", "job jammed"]

    handles = seen.records.calls(method="tools/call", outcome="continued")
    assert [(each["failed"], each["counted"]) for each in handles] == [(False, False)] * 2

    done, jammed = seen.records.calls(counted=True)
    assert_fields(done, outcome="ok", failed=False)
    assert_fields(jammed, outcome="tool_error", failed=True)
    for record in (done, jammed):
        assert_fields(
            record, tool="job", args_present=["succeed"], server_version=IDENTITY[server][1]
        )
    assert_fields(seen.records.session_of(done), outcome="error", calls=2, failed_calls=1)


@pytest.mark.parametrize(CELL, MODERN_CELLS)
def test_a_subscription_streams_and_its_end_is_no_failure(servers, logs, client, server, transport):
    target = servers.target(server, transport)
    seen = compare(client, target, [step("listen", "change_tools")], logs)
    assert seen.results == [{"heard": "tools changed"}]

    (subscription,) = seen.records.calls(method="subscriptions/listen")
    assert_fields(subscription, failed=False, counted=False)
    assert seen.records.of("mcp_notice", kind="list_changed")
    assert_fields(seen.records.session_of(subscription), outcome="ok", calls=1)


@pytest.mark.parametrize("client", ["ts1-legacy", "ts2-legacy", "py-legacy"])
def test_a_result_on_a_resumed_stream_ends_its_call(logs, client):
    with node_server("ts1_server.js", "resumable") as url:
        seen = compare(client, http_target(url), [call("hang_up", message="later")], logs)
    assert seen.protocol_version == LEGACY
    assert text_of(seen.results[0]) == "Resumed: later"

    (record,) = seen.records.calls(tool="hang_up")
    assert_fields(
        record, outcome="ok", counted=True, server_version="1.1.0", version_source="handshake"
    )
    assert seen.records.calls(failed=True) == []
    assert_fields(seen.records.session_of(record), outcome="ok", calls=1)

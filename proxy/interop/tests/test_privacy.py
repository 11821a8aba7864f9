"""Values, results, credentials and session ids pass through the proxy and into no file."""

import json
from urllib.parse import parse_qs

import pytest

from harness.clients import call, connection, run_client, step, text_of
from harness.proxy import proxied
from harness.queries import query_views
from harness.records import Records, files_holding

MARKERS = ["MARKvalue", "MARKnested", "MARKthrown", "MARKwrong", "MARKprompt", "MARKuri"]
HEADERS = {"authorization": "Bearer MARKbearer", "cookie": "sid=MARKcookie"}
QUERY = "?api_key=MARKquery"

STEPS = [
    call("echo", message="MARKvalue", extra={"deep": ["MARKnested"]}),
    # The server repeats this value in its error.
    call("explode", reason="MARKthrown"),
    call("count", steps="MARKwrong"),
    step("prompt", "greet", name="MARKprompt"),
    {"op": "read", "uri": "note://absent?token=MARKuri"},
]


def assert_nothing_leaked(logs, log_format: str, secrets: list[str]) -> None:
    for secret in secrets:
        assert files_holding(logs, secret) == [], secret
    if log_format == "parquet":
        # Compression hides text from a search of the bytes.
        stored = json.dumps(
            query_views(logs, f"FROM read_parquet('{logs}/**/*.parquet', union_by_name = true);")
        )
        assert "explode" in stored
        assert [secret for secret in secrets if secret.lower() in stored.lower()] == []


@pytest.mark.parametrize(
    ("client", "server", "transport"),
    [
        ("ts1-legacy", "ts1", "stdio"),
        ("ts1-legacy", "py", "sse"),
        ("ts2-auto", "ts2", "http"),
        ("py-auto", "py", "stdio"),
    ],
)
def test_argument_values_and_results_are_not_stored(servers, logs, client, server, transport):
    with proxied(servers.target(server, transport), logs) as target:
        (seen,) = run_client(client, [connection(target, STEPS)])
    echoed, thrown, *_ = seen["results"]
    assert text_of(echoed) == "Echo: MARKvalue"
    assert "MARKthrown" in text_of(thrown)

    records = Records(logs)
    assert len(records.calls(counted=True)) == len(STEPS)
    (failure,) = records.calls(tool="explode")
    assert "the shelf collapsed under <arg:reason>" in failure["error_message"]
    assert_nothing_leaked(logs, "jsonl", MARKERS)


@pytest.mark.parametrize("log_format", ["jsonl", "parquet"])
@pytest.mark.parametrize("transport", ["http", "sse"])
def test_credentials_and_session_ids_are_not_stored(servers, logs, transport, log_format):
    with proxied(servers.target("ts1", transport), logs, "--log-format", log_format) as target:
        target = target | {"url": target["url"] + QUERY, "headers": HEADERS}
        (seen,) = run_client("ts1-legacy", [connection(target, [call("whoami"), *STEPS])])

    arrived = json.loads(text_of(seen["results"][0]))
    assert {name: arrived[name] for name in HEADERS} == HEADERS
    if transport == "http":
        assert arrived["query"] == QUERY
    else:
        assert parse_qs(arrived["query"][1:]) == {"sessionId": [arrived["sessionId"]]}

    counted = query_views(logs, "SELECT tenant FROM calls WHERE counted;")
    assert len(counted) == len(STEPS) + 1
    assert all(row["tenant"] for row in counted)
    secrets = [*MARKERS, "MARKbearer", "MARKcookie", "MARKquery", arrived["sessionId"]]
    assert_nothing_leaked(logs, log_format, secrets)

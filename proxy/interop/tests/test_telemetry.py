"""Spans against OpenTelemetry's own protobuf definitions, and metrics against promtool."""

import base64
import gzip
import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf import json_format, unknown_fields
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness.clients import call, connection, run_client
from harness.loopback import get, serving
from harness.processes import REPO, run, wait_for
from harness.proxy import HttpProxy, binary
from harness.records import Records
from harness.servers import http_target, node_server

RULES = REPO / "config/prometheus"
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def decode(body: bytes, headers) -> ExportTraceServiceRequest:
    body = gzip.decompress(body) if headers["Content-Encoding"] == "gzip" else body
    if headers["Content-Type"] == "application/x-protobuf":
        return ExportTraceServiceRequest.FromString(body)

    # OTLP writes ids in hex, where protobuf's JSON has base64.
    def with_ids(members: dict) -> dict:
        for key in {"traceId", "spanId", "parentSpanId"} & members.keys():
            members[key] = base64.b64encode(bytes.fromhex(members[key])).decode()
        return members

    document = json.loads(body, object_hook=with_ids)
    return json_format.ParseDict(document, ExportTraceServiceRequest())


@contextmanager
def collector():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(decode(body, self.headers))
            self.send_response(200)
            self.end_headers()

    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url, requests


def attributes(owner) -> dict:
    def plain(value):
        inner = getattr(value, value.WhichOneof("value"))
        return [plain(it) for it in inner.values] if value.HasField("array_value") else inner

    return {attribute.key: plain(attribute.value) for attribute in owner.attributes}


def spans_of(requests) -> list:
    scopes = [scope for it in requests for each in it.resource_spans for scope in each.scope_spans]
    return [span for scope in scopes for span in scope.spans]


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_wrapper_exports_each_call_into_the_callers_trace(logs, protocol, compression):
    params = {"name": "search", "arguments": {"query": "private words"}}
    params["_meta"] = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    requests = [{"id": 7, "method": "tools/call", "params": params}, {"id": 8, "method": "ping"}]
    error = {"code": -32602, "message": "no match for private words"}
    replies = [{"id": 7, "error": error}, {"id": 8, "result": {}}]
    asked, answered = (
        "".join(json.dumps({"jsonrpc": "2.0"} | it) + "\n" for it in each)
        for each in [requests, replies]
    )
    with collector() as (url, received):
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
            "OTEL_SERVICE_NAME": "agent-tap",
            "OTEL_RESOURCE_ATTRIBUTES": "k8s.pod.name=a%2Cb,service.name=overridden",
        }
        server = ("sh", "-c", 'cat > /dev/null; printf %s "$0"', answered)
        flags = ("--log-dir", logs, "--build", "b7", "--label", "zone=eu")
        run(binary(), *flags, "--", *server, stdin=asked, env=env)
    failed, ping = spans_of(received)
    (record,) = Records(logs).calls(method="tools/call")

    resource = attributes(received[0].resource_spans[0].resource)
    assert (resource["service.name"], resource["k8s.pod.name"]) == ("agent-tap", "a,b")
    assert (failed.trace_id.hex(), failed.parent_span_id.hex()) == (TRACE, PARENT)
    assert (failed.name, failed.kind) == ("tools/call search", Span.SPAN_KIND_CLIENT)
    assert failed.status.code == Status.STATUS_CODE_ERROR
    assert failed.status.message == "no match for <arg:query>"
    lasted = (failed.end_time_unix_nano - failed.start_time_unix_nano) / 1e6
    assert lasted == pytest.approx(record["duration_ms"], abs=0.001)
    expected = {
        "mcp.method.name": "tools/call",
        "gen_ai.tool.name": "search",
        "gen_ai.operation.name": "execute_tool",
        "jsonrpc.request.id": "7",
        "error.type": "-32602",
        "rpc.response.status_code": "-32602",
        "network.transport": "pipe",
        "mcpblame.id": record["id"],
        "mcpblame.build": "b7",
        "mcpblame.args_present": ["query"],
        "mcpblame.labels.zone": "eu",
    }
    assert attributes(failed).items() >= expected.items()
    assert not unknown_fields.UnknownFieldSet(failed)
    assert "private" not in str(received)
    assert (ping.name, ping.parent_span_id, ping.status.code) == ("ping", b"", 0)
    assert (len(ping.trace_id), len(ping.span_id)) == (16, 8)


def test_a_sidecar_gives_server_spans_and_metrics_that_the_alerts_can_use(logs):
    steps = [call("crm_search", query="q", include_archived=True), call('a"\\\nb')]
    with node_server("fleet.js", "modern", "crm-4.2.0") as upstream, collector() as (url, received):
        flags = ("--upstream", upstream, "--listen", "0", "--admin", "0", "--side", "server")
        with HttpProxy(*flags, "--server", "crm", "--log-dir", logs, "--otlp", url) as proxy:
            run_client("ts2-auto", [connection(http_target(proxy.url("crm")), steps)])
            admin = proxy.wait_for_line(lambda line: "admin" in line)["admin"]
            wait_for(lambda: get(admin).count(b"\nmcpblame_failed_calls_total") == 2, "the calls")
            page = get(admin).decode()
    run("promtool", "check", "metrics", stdin=page)
    used = set(re.findall(r"(?<!:)mcpblame_\w+", (RULES / "alerts.yaml").read_text()))
    missing = {name for name in used if f"\n{name}" not in page}
    assert {it for it in missing if "_watch_" not in it} == {
        "mcpblame_ship_failing",
        "mcpblame_ship_backlog_age_seconds",
    }

    (span,) = (it for it in spans_of(received) if it.name == "tools/call crm_search")
    assert span.kind == Span.SPAN_KIND_SERVER
    expected = {"error.type": "tool_error", "mcpblame.server_version": "4.2.0"}
    expected |= {"server.address": "127.0.0.1", "network.transport": "tcp"}
    assert attributes(span).items() >= expected.items()


def test_the_alert_rules():
    run("promtool", "test", "rules", RULES / "alerts.test.yaml")

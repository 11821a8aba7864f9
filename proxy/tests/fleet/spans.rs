//! The interop suite holds the spans against OpenTelemetry's own protobuf definitions.

use serde_json::{Value, json};

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn exporting(collector: &Listener, more: &[(&str, &str)]) -> (Proxy, Listener) {
    let (upstream, endpoint) = (Listener::new(), format!("http://{}/", collector.address()));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.as_str()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
    ];
    (
        Proxy::to(&format!("http://{}/", upstream.address()), &ADMIN, &[&variables, more].concat()),
        upstream,
    )
}

/// The request's head, and its spans.
fn receive(collector: &Listener, answer: Vec<u8>) -> (String, Value) {
    let mut wire = collector.accept();
    let message = text(&wire.message());
    wire.send(answer);
    let (head, body) = message.split_once("\r\n\r\n").unwrap();
    let body: Value = serde_json::from_str(body).unwrap();
    (head.to_owned(), body["resourceSpans"][0]["scopeSpans"][0]["spans"].clone())
}

#[test]
fn a_batch_is_sent_again_unchanged_only_while_that_can_help() {
    let collector = Listener::new();
    let headers = [("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20k3y")];
    let (mut proxy, upstream) = exporting(&collector, &headers);
    proxy.pass_call(&upstream, &[], 1);
    let (head, first) = receive(&collector, response("503 Busy", &[], ""));
    assert_has(&head, &["POST /v1/traces ", "authorization: Bearer k3y"]);
    assert_eq!(receive(&collector, response("200 OK", &[], "{}")).1, first);
    let partly = json!({"partialSuccess": {"rejectedSpans": "1"}}).to_string();
    for (id, answer) in [(2, response("401 No", &[], "")), (3, response("200 OK", &[], partly))] {
        proxy.pass_call(&upstream, &[], id);
        assert_ne!(receive(&collector, answer).1, first);
    }
    let spans = |result| metric(&proxy.process, &["spans_total", result]);
    wait_until("all are counted", || [spans("exported"), spans("dropped")] == [1.0, 2.0]);
    let stderr = proxy.stop().stderr;
    assert!(
        stderr.matches("cannot export spans").count() == 2 && !stderr.contains("k3y"),
        "{stderr}"
    );
}

#[test]
fn a_collector_on_this_machine_is_not_reached_through_the_companys_proxy() {
    let (collector, company) = (Listener::new(), Listener::new());
    // Servers print this as their address. Windows cannot dial it.
    let host = if cfg!(windows) { "127.0.0.1" } else { "0.0.0.0" };
    let endpoint = format!("http://{}/", collector.address()).replace("127.0.0.1", host);
    let through = format!("http://{}", company.address());
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("HTTP_PROXY", &*through)];
    let (proxy, upstream) = exporting(&collector, &variables);
    proxy.pass_call(&upstream, &[], 1);
    assert_has(&receive(&collector, response("200 OK", &[], "{}")).0, &["POST /v1/traces "]);
}

#[test]
fn a_silent_collector_costs_spans_and_no_call_or_record() {
    let collector = Listener::new();
    let (mut proxy, upstream) = exporting(&collector, &[("OTEL_BSP_MAX_QUEUE_SIZE", "2")]);
    (0..20).for_each(|id| proxy.pass_call(&upstream, &[], id));
    wait_until("the rest is dropped", || {
        metric(&proxy.process, &["spans_total", "dropped"]) >= 16.0
    });
    proxy.stop();
    assert_eq!(proxy.logs.accounted(), (20, 0));
}

#[test]
fn a_trace_that_the_caller_did_not_sample_gets_no_span() {
    let collector = Listener::new();
    let (proxy, upstream) = exporting(&collector, &[]);
    proxy.pass_call(&upstream, &[&format!("traceparent: 00-{TRACE}-000000000000000a-00")], 1);
    proxy.pass_call(&upstream, &[&format!("traceparent: 00-{TRACE}-000000000000000b-01")], 2);
    let spans = receive(&collector, response("200 OK", &[], "{}")).1;
    assert_eq!([&spans[0]["traceId"], &spans[0]["parentSpanId"]], [TRACE, "000000000000000b"]);
    assert!(spans[1].is_null());
}

#[test]
fn wrong_variables_are_warned_of_and_the_off_switches_are_silent() {
    let collector = Listener::new();
    let cases = [
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), "use http/protobuf or http/json"),
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4318"), "starts with http://"),
        (("OTEL_EXPORTER_OTLP_CERTIFICATE", "/no/ca.pem"), "/no/ca.pem"),
        (("OTEL_TRACES_SAMPLER", "always_off"), ""),
        (("OTEL_SDK_DISABLED", "TRUE"), ""),
        (("OTEL_TRACES_EXPORTER", "none"), ""),
        (("MCPBLAME_OTLP", "off"), ""),
    ];
    for (variable, expected) in cases {
        let (mut proxy, upstream) = exporting(&collector, &[variable]);
        proxy.pass_call(&upstream, &[], 1);
        let stderr = proxy.stop().stderr;
        assert_has(&stderr, &[expected]);
        assert_eq!(
            stderr.matches("warning").count(),
            usize::from(!expected.is_empty()),
            "{stderr}"
        );
        assert!(collector.try_accept().is_none() && proxy.logs.accounted() == (1, 0));
    }
}

#[test]
fn a_callers_mistake_is_an_error_of_the_clients_span_only() {
    for (side, code, is_error) in
        [("client", -32602, true), ("server", -32602, false), ("server", -32603, true)]
    {
        let collector = Listener::new();
        let (proxy, upstream) = exporting(&collector, &[("MCPBLAME_SIDE", side)]);
        let refusal = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}});
        proxy.pass(&upstream, &post(&[], call(1)), &response("200 OK", &[], refusal.to_string()));
        let span = receive(&collector, response("200 OK", &[], "{}")).1[0].take();
        assert_eq!(
            [span["status"]["code"] == 2, span.to_string().contains("error.type")],
            [is_error; 2]
        );
    }
}

#[cfg(unix)]
use nix::sys::signal::Signal::SIGTERM;

use crate::support::*;

#[test]
#[cfg(unix)]
fn sigterm_lets_calls_finish_and_then_ends_open_streams() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--grace", "1h", "--log-format", "parquet"]);
    let (mut listener, _quiet) =
        proxy.open_stream(&upstream, &request("GET /mcp", &["Mcp-Session-Id: s"], ""));
    let (mut streamed, mut streaming) =
        proxy.open_stream(&upstream, &post(&["Mcp-Session-Id: s"], call(1)));
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(2)));

    proxy.process.signal(SIGTERM);
    wait_until("the port is closed", || std::net::TcpStream::connect(&proxy.address).is_err());
    server.send(response("200 OK", &[], ok(2)));
    assert_has(&text(&client.message()), &[&ok(2)]);
    // Time for a wrong proxy to cut the stream. A right one passes however long it is.
    std::thread::sleep(std::time::Duration::from_millis(300));
    streaming.send_chunk(format!("data: {}\n\n", ok(1)));
    streamed.expect_streamed(&format!("data: {}\n\n", ok(1)));

    assert!(listener.chunk().is_empty());
    assert_eq!(proxy.process.wait().code(), 0);
    assert_eq!(proxy.logs.failed_of_calls(), (0, 2));
    assert!(proxy.logs.files(".jsonl").is_empty());
}

#[test]
fn a_call_that_outlasts_the_grace_period_is_recorded_as_ours_to_blame() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--grace", "100ms"]);
    let _both_ends = proxy.forward(&upstream, post(&[], call(1)));
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome failed flags"), ["unanswered false [shutdown]"]);
}

#[test]
fn with_the_upstream_down_we_start_answer_502_and_recover() {
    // Bound and not listening: connections are refused, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mut proxy = Proxy::to(&format!("http://{address}/mcp"), &[], &[]);
    let large = call(2).replace("open deals", &"x".repeat(2 << 20));
    for sent in [call(1), large] {
        assert_has(
            &text(&proxy.send(post(&[], sent)).message()),
            &["502 Bad Gateway", "cannot reach", &address, "refused"],
        );
    }
    proxy.logs.wait_for_calls(2);
    drop(socket);
    proxy.pass_unchanged(
        &Listener::on(&address),
        &post(&[], call(3)),
        &response("200 OK", &[], ok(3)),
    );
    proxy.logs.wait_for_calls(3);
    assert_eq!(proxy.stop().stderr.matches("cannot reach").count(), 1);
    assert_eq!(
        proxy.logs.calls("outcome http_status"),
        ["transport_error 502", "transport_error 502", "ok 200"]
    );
}

#[test]
#[cfg(unix)]
fn an_upstream_that_never_completes_its_handshake_gives_a_504() {
    let silent = Listener::new();
    let logs = Logs::new();
    let authority = super::tls::Authority::new(&logs);
    let variables = [("SSL_CERT_FILE", authority.path.as_str())];
    let mut proxy = Proxy::to(
        &format!("https://{}", silent.address()),
        &["--connect-timeout", "200ms"],
        &variables,
    );
    assert_has(&text(&proxy.send(post(&[], call(1))).message()), &["504 ", "--connect-timeout"]);
    proxy.stop();
    assert_eq!(proxy.logs.calls("error_class http_status"), ["timeout 504"]);
}

#[test]
fn records_can_go_to_stdout() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--log-file", "-"]);
    proxy.pass_call(&upstream, &[], 1);
    let printed = Logs::with("stdout.jsonl", proxy.stop().stdout);
    assert_eq!(
        printed.calls("server outcome"),
        [format!("{} ok", upstream.address().replace("127.0.0.1", "localhost"))]
    );
    assert!(proxy.logs.files(".jsonl").is_empty());
}

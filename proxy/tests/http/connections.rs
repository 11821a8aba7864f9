use std::net::Shutdown;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

#[test]
fn a_client_that_drops_a_silent_stream_closes_it_upstream_and_can_resume() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (client, mut server) =
        proxy.open_stream(&upstream, &request("GET /mcp", &["Mcp-Session-Id: s"], ""));
    drop(client);
    server.expect_close();
    let _client = proxy.send(request("GET /mcp", &["Mcp-Session-Id: s", "Last-Event-ID: 7"], ""));
    assert_has(&upstream.accept().head(), &["Last-Event-ID: 7\r\n"]);
    proxy.stop();
    assert_has(&proxy.logs.notices("stream_closed")[0], &["the client closed", "idle"]);
}

#[test]
fn a_client_that_leaves_before_any_response_closes_the_request_upstream() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    drop(client);
    server.expect_close();
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome failed flags"), ["unanswered false [client_left]"]);
}

#[test]
fn a_response_has_no_deadline_of_ours() {
    let (mut proxy, upstream) =
        Proxy::with_upstream(&["--timeout-after", "50ms", "--connect-timeout", "1s"]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    std::thread::sleep(Duration::from_millis(1500));
    server.send(response("200 OK", &[], ok(1)));
    assert_eq!(client.message(), response("200 OK", &[], ok(1)));
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"]);
}

#[test]
fn each_client_keeps_its_own_upstream_connection_and_each_ends_with_the_other() {
    let (proxy, upstream) = Proxy::with_upstream(&[]);
    let reply = |id| response("200 OK", &[], ok(id));
    let mut pairs = [0, 1].map(|id| {
        let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(id)));
        server.send(reply(id));
        client.message();
        (client, server)
    });
    std::thread::sleep(Duration::from_secs(2));
    for (id, (client, server)) in pairs.iter_mut().enumerate() {
        client.send(post(&[], call(id)));
        assert_eq!(server.message(), post(&[], call(id)));
        server.send(reply(id));
        assert_eq!(client.message(), reply(id));
    }
    assert!(upstream.try_accept().is_none());
    let [(leaving, mut left_server), (mut left_client, closing)] = pairs;
    drop((leaving, closing));
    left_server.expect_close();
    left_client.expect_close();
}

#[test]
fn what_the_server_says_of_its_connection_reaches_the_client() {
    let (proxy, upstream) = Proxy::with_upstream(&[]);
    for said in ["Keep-Alive: timeout=5\r\n", "Connection: close\r\n"] {
        let reply = response("200 OK", &[said.trim_end()], ok(1));
        assert_has(&text(&proxy.pass(&upstream, &post(&[], call(1)), &reply).1), &[said]);
    }
}

#[test]
fn a_client_that_half_closes_gets_its_reply_and_the_server_sees_the_same() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let large = call(2).replace("open deals", &"x".repeat(2 << 20));
    for (id, sent) in
        [(1, post(&[], call(1))), (2, post(&[], large)), (3, request("GET /mcp", &[], ""))]
    {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut server = upstream.accept();
                assert!(server.message() == sent);
                server.expect_close();
                server.send(response("200 OK", &[], ok(id)));
            });
            let mut client = proxy.send(&sent);
            client.0.get_ref().shutdown(Shutdown::Write).unwrap();
            assert_has(&text(&client.message()), &["200 OK", &ok(id)]);
            client.expect_close();
        });
    }
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"; 2]);
}

#[test]
fn pipelined_requests_before_a_half_close_are_all_answered_however_long_each_takes() {
    let (proxy, upstream) = Proxy::with_upstream(&[]);
    for wait in [Duration::ZERO, Duration::from_millis(400)] {
        let mut client = proxy.send([1, 2, 3].map(|id| post(&[], call(id))).concat());
        client.0.get_ref().shutdown(Shutdown::Write).unwrap();
        let mut server = upstream.accept();
        for id in 1..=3 {
            assert_eq!(server.message(), post(&[], call(id)));
            std::thread::sleep(wait);
            server.send(response("200 OK", &[], ok(id)));
            assert_has(&text(&client.message()), &[&ok(id)]);
        }
        client.expect_close();
    }
}

#[test]
fn a_request_that_is_answered_early_and_never_finished_is_counted() {
    let (mut inner, upstream) = Proxy::with_upstream(&[]);
    let mut outer = Proxy::to(&format!("http://{}/mcp", inner.address), &[], &[]);
    let body = call(1);
    let whole = post(&["Content-Type: application/json"], &body);
    for sends_body in [true, false].repeat(5) {
        let (mut client, mut server) =
            (outer.send(&whole[..whole.len() - body.len()]), upstream.accept());
        server.head();
        server.send(response("429 Too Many Requests", &["Connection: close"], ""));
        assert_has(&client.head(), &["429 "]);
        client.send(if sends_body { &body } else { "" });
    }
    for proxy in [&mut outer, &mut inner] {
        proxy.stop();
        let (records, gaps) = proxy.logs.accounted();
        assert_eq!(records + gaps, 10);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_errors_of_a_replica_that_was_replaced_unnoticed_do_not_get_the_old_version() {
    let (mut proxy, old) = Proxy::with_upstream(&["--side", "server"]);
    let meta = json!({"io.modelcontextprotocol/serverInfo": {"name": "crm", "version": "1.0"}});
    let stamped = json!({"id": 1, "result": {"_meta": meta}}).to_string();
    let refusal = json!({"id": 1, "error": {"code": -32602, "message": "no"}}).to_string();
    let pass = |upstream: &Listener, reply: &str| {
        proxy.pass(upstream, &post(&[], call(1)), &response("200 OK", &[], reply));
    };
    pass(&old, &stamped);
    pass(&old, &refusal);
    proxy.logs.wait_for_calls(2);
    let address = old.address();
    drop(old);
    // No real server starts faster.
    std::thread::sleep(Duration::from_millis(100));
    let new = Listener::on(&address);
    pass(&new, &refusal);
    proxy.stop();
    assert_eq!(proxy.logs.calls("server_version"), ["1.0", "1.0", "-"]);
}

#[test]
fn a_connection_that_the_server_closed_causes_no_502() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    (0..20).for_each(|id| proxy.pass_call(&upstream, &[], id));
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"; 20]);
}

#[test]
fn a_post_that_may_have_arrived_is_never_sent_again() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    server.send(response("200 OK", &[], ok(1)));
    client.message();
    client.send(post(&[], call(2)));
    server.message();
    drop(server);
    // As it would directly, so that the client's own rule for a stale connection applies.
    client.expect_close();
    proxy.stop();
    assert!(upstream.try_accept().is_none());
    assert_eq!(proxy.logs.calls("outcome http_status"), ["ok 200", "transport_error -"]);
}

#[test]
fn past_the_connection_limit_the_refusal_names_the_flag_and_room_comes_back() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--max-connections", "2"]);
    let streams = [(); 2].map(|()| proxy.open_stream(&upstream, &request("GET /mcp", &[], "")));
    assert_has(&text(&proxy.send(post(&[], call(1))).message()), &["503 ", "--max-connections"]);
    for (client, mut server) in streams {
        drop(client);
        server.expect_close();
    }
    proxy.pass_call(&upstream, &[], 1);
    assert_has(&proxy.stop().stderr, &["--max-connections"]);
    assert_eq!(proxy.logs.notices("refused").len(), 1);
}

#[test]
fn past_the_header_limit_the_refusal_names_the_flag() {
    let (proxy, upstream) = Proxy::with_upstream(&[]);
    let token = |bytes: usize| format!("Authorization: Bearer {}", "x".repeat(bytes));
    proxy.pass_call(&upstream, &[&token(60_000)], 1);
    assert_has(
        &text(&proxy.send(post(&[&token(70_000)], call(1))).message()),
        &["431 ", "--max-header-bytes"],
    );
}

#[test]
fn garbage_on_the_port_harms_no_other_client() {
    let (proxy, upstream) = Proxy::with_upstream(&[]);
    assert_has(&proxy.send(b"\x16\x03\x01 not HTTP\r\n\r\n").head(), &["400 "]);
    assert_has(
        &proxy.send("CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n").head(),
        &["405 "],
    );
    let garbage = post(&["Mcp-Session-Id: s"], b"\xff{{");
    proxy.pass_unchanged(&upstream, &garbage, &response("400 Bad Request", &[], b"\xfe"));
    wait_until("it is noted", || !proxy.logs.notices("client_noise").is_empty());
}

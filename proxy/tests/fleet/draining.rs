use nix::sys::signal::Signal::SIGTERM;

use super::admin::get;
use crate::support::*;

const CLOSE: &[&str] = &["Connection: close"];

#[test]
fn a_request_on_a_kept_connection_is_still_served_and_told_to_close() {
    // The second field sends the connection through hyper.
    for lane in [&[][..], &["Connection: x-hop"]] {
        let (mut proxy, upstream) = Proxy::with_upstream(&["--grace", "50s"]);
        let (mut slow_client, mut slow_server) =
            (proxy.send(post(&[], call(1))), upstream.accept());
        slow_server.message();
        // Its head leaves before the signal, and so promises to keep the connection.
        let (mut client, mut server) = proxy.open_stream(&upstream, &post(lane, call(2)));
        proxy.process.signal(SIGTERM);
        wait_until("the port is closed", || std::net::TcpStream::connect(&proxy.address).is_err());
        server.send_chunk(format!("data: {}\n\n", ok(2))).send_chunk("");
        while !client.chunk().is_empty() {}
        server.expect_close();

        let mut server = {
            client.send(post(lane, call(3)));
            upstream.accept()
        };
        server.message();
        server.send(response("200 OK", CLOSE, ok(3)));
        assert_has(&text(&client.message()).to_lowercase(), &["200 ok", "connection: close"]);
        client.expect_close();
        slow_server.send(response("200 OK", &[], ok(1)));
        slow_client.message();
        assert_eq!(proxy.process.wait().code(), 0);
        assert_eq!(proxy.logs.calls("outcome"), ["ok"; 3]);
    }
}

#[test]
fn during_the_stop_delay_we_are_alive_and_not_ready_and_take_new_calls() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--admin", "0", "--stop-delay", "10m"]);
    assert_has(&get(&proxy.process, "/readyz", &[]), &["200 OK"]);
    proxy.process.signal(SIGTERM);
    wait_until("we are not ready", || get(&proxy.process, "/readyz", &[]).contains(" 503 "));
    assert_has(&get(&proxy.process, "/healthz", &[]), &["200 OK"]);
    proxy.pass_unchanged(&upstream, &post(&[], call(1)), &response("200 OK", &[], ok(1)));
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"]);
}
